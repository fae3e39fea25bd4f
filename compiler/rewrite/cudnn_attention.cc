// Reads a call's options and operands, and writes out the scores, the softmax and their gradients.
#include "compiler/rewrite/cudnn_attention.h"

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "support/diagnostic.h"

namespace hlod {
namespace {

// The score of a masked key. It is finite so that a row without keys is not NaN.
constexpr double kFill = -1e30;

// The dimensions of the scores. Those of a matrix are the same up to its positions, and then come
// its features. Keys and values have no kMember.
enum : int64_t { kBatch, kGroup, kMember, kQuery, kKey };

// What the call is given, and the matrices with their heads before their positions.
struct Operands {
  Instruction* queries = nullptr;
  Instruction* keys = nullptr;
  Instruction* values = nullptr;
  Instruction* bias = nullptr;
  Instruction* query_lengths = nullptr;
  Instruction* key_lengths = nullptr;
  // Of a gradient.
  Instruction* log_totals = nullptr;
  Instruction* cotangent = nullptr;
  Instruction* output = nullptr;
};

struct Options {
  bool is_gradient = false;
  bool has_bias = false;
  bool has_lengths = false;
  bool is_causal = false;
  bool has_heads_first = false;
  int64_t window = 0;  // How many keys a query sees, up to its own position; 0 for all.
  double scale = 1;
};

Status Unsupported(std::string_view what) {
  return WithHint(
      Unimplemented("cuDNN's attention is not supported with {}", what),
      "write it in plain operations, as `implementation=\"xla\"` does; hlod fuses those");
}

StatusOr<Options> ReadOptions(const Instruction& call, const BackendConfig& config) {
  const std::string& target = call.attributes.bytes(Attr::kCustomCallTarget);
  const auto mentions = [&](std::string_view word) { return target.find(word) != target.npos; };
  const std::string mask = config.Text("mask_type");
  Options options = {.is_gradient = mentions("Backward"),
                     .has_bias = mentions("Bias"),
                     .has_lengths = mask == "PADDING" || mask == "PADDING_CAUSAL",
                     .is_causal = mask == "CAUSAL" || mask == "PADDING_CAUSAL",
                     .scale = config.Number("fmha_scale", 1)};
  if (mentions("Dropout")) return Unsupported("dropout");
  if (mentions("F8")) return Unsupported("8-bit floats");
  if (target != fmt::format("__cudnn$fmha{}Softmax{}", options.has_bias ? "ScaleBias" : "",
                            options.is_gradient ? "Backward" : "")) {
    return Unsupported(fmt::format("the form `{}`", target));
  }
  if (!options.has_lengths && !options.is_causal && !mask.empty() && mask != "NO_MASK") {
    return Unsupported(fmt::format("the mask {}", mask));
  }
  if (config.Number("max_seg_per_batch", 1) > 1) return Unsupported("packed sequences");
  if (config.Flag("is_paged_attention")) return Unsupported("page tables");
  if (!call.called.empty()) return Unsupported("`score_mod`");

  const double window = config.Number("sliding_window_length", 0);
  options.window =
      static_cast<int64_t>(std::clamp<double>(window, 0, std::numeric_limits<int32_t>::max()));
  options.is_causal |= options.window > 0;
  const char* product =
      options.is_gradient ? "bmm2_grad_gemm2_dot_dimension_numbers" : "bmm1_dot_dimension_numbers";
  const Dims batch = config.Field(product).Integers("lhs_batch_dimensions");
  if (batch != Dims{0, 1} && batch != Dims{0, 2}) return Unsupported("this order of dimensions");
  options.has_heads_first = batch == Dims{0, 1};
  return options;
}

StatusOr<Operands> TakeOperands(Builder& b, const Instruction& call, const Options& options) {
  Operands in;
  std::vector<Instruction**> order = {&in.queries, &in.keys, &in.values};
  if (options.is_gradient) order.insert(order.end(), {&in.log_totals, &in.cotangent});
  if (options.has_bias) order.push_back(&in.bias);
  if (options.is_gradient) order.push_back(&in.output);
  if (options.has_lengths) order.insert(order.end(), {&in.query_lengths, &in.key_lengths});
  if (order.size() != call.operands.size()) {
    return InvalidArgument("this attention takes {} operands, not {}", order.size(),
                           call.operands.size());
  }
  for (size_t i = 0; i < order.size(); ++i) *order[i] = call.operands[i];

  for (Instruction** matrix : {&in.queries, &in.keys, &in.values, &in.cotangent, &in.output}) {
    if (*matrix == nullptr) continue;
    const Shape& shape = (*matrix)->shape;
    if (shape.rank() != 4 || !IsFloat(shape.type) || shape.type != in.queries->type()) {
      return InvalidArgument("attention takes matrices of rank 4 and one type of float, not {}",
                             ToString(shape));
    }
    if (!options.has_heads_first) *matrix = b.Transpose(*matrix, {0, 2, 1, 3});
  }
  return in;
}

Status CheckSizes(const Operands& in) {
  const Dims& q = in.queries->dims();
  const Dims& v = in.values->dims();
  const auto is = [](const Instruction* x, const Dims& dims) { return !x || x->dims() == dims; };
  const auto is_length = [&](const Instruction* x) {
    return !x || (is(x, {q[0]}) && x->type() == Type::kS32);
  };
  const auto spreads = [](int64_t size, int64_t to) { return size == to || size == 1; };
  const Dims output = {q[0], q[1], q[2], v[3]};
  const bool fit =
      v[0] == q[0] && v[1] > 0 && q[1] % v[1] == 0 && is(in.keys, {q[0], v[1], v[2], q[3]}) &&
      is(in.cotangent, output) && is(in.output, output) && is(in.log_totals, {q[0], q[1], q[2]}) &&
      is_length(in.query_lengths) && is_length(in.key_lengths) &&
      (!in.bias || std::ranges::equal(in.bias->dims(), Dims{q[0], q[1], q[2], v[2]}, spreads));
  return fit ? OkStatus() : InvalidArgument("the sizes of attention's operands do not agree");
}

class Attention {
 public:
  Attention(Builder& b, const Operands& in, const Options& options)
      : b_(b), in_(in), options_(options), type_(in.queries->type()) {
    const Dims& q = in.queries->dims();
    const Dims& k = in.keys->dims();
    rows_ = {q[0], k[1], q[1] / k[1], q[2]};
    by_head_ = {q[0], q[1], q[2], k[2]};
    all_ = Concat(rows_, Dims{k[2]});
    Instruction* scores = Scores();
    maxima_ = b.Reduce(scores, b.Scalar(Type::kF32, -std::numeric_limits<double>::infinity()),
                       {kKey}, Opcode::kMaximum);
    exponentials_ = b.Unary(Opcode::kExp, b.Sub(scores, ByRow(maxima_, all_)));
  }

  // The output, and the logarithm of each row's sum of exp(score).
  Instructions Forward() {
    Instruction* totals = b_.Sum(exponentials_, {kKey});
    // Dividing last leaves the largest weight exact, which the gradient's difference needs.
    Instruction* sums = Dot(Type::kF32, exponentials_, in_.values, {kKey}, {2});
    Instruction* output = b_.Convert(b_.Div(sums, ByRow(totals, sums->dims())), type_);
    Instruction* log_totals = b_.Add(maxima_, b_.Unary(Opcode::kLog, totals));
    return {Ungrouped(ZeroInEmptyRows(output)),
            b_.Reshape(log_totals, {by_head_[0], by_head_[1], by_head_[2]})};
  }

  // Those of the queries, keys, values and bias. The output and the totals are the ones given,
  // since they may be those of more keys than these.
  Instructions Gradients() {
    Instruction* log_totals = b_.Reshape(Widened(in_.log_totals), rows_);
    Instruction* shares = ZeroInEmptyRows(b_.Unary(Opcode::kExp, b_.Sub(maxima_, log_totals)));
    Instruction* weights = b_.Mul(exponentials_, ByRow(shares, all_));
    Instruction* cotangent = Grouped(in_.cotangent);
    Instruction* means = b_.Sum(b_.Mul(Widened(cotangent), Widened(Grouped(in_.output))), {kKey});
    Instruction* of_scores =
        b_.Mul(weights, b_.Sub(Product(cotangent, in_.values), ByRow(means, all_)));
    Instruction* of_product = Scaled(of_scores);
    Instructions gradients = {Ungrouped(OverKeys(of_product, in_.keys)),
                              OverQueries(of_product, Grouped(in_.queries)),
                              OverQueries(weights, cotangent)};
    if (in_.bias != nullptr) {
      Instruction* sum = b_.Sum(b_.Reshape(of_scores, by_head_), OtherDims(4, BiasDims()));
      gradients.push_back(b_.Reshape(sum, in_.bias->dims()));
    }
    return gradients;
  }

 private:
  Instruction* Scores() {
    Instruction* scores = Scaled(Product(Grouped(in_.queries), in_.keys));
    if (in_.bias != nullptr) {
      const Dims kept = BiasDims();
      Instruction* bias = b_.Reshape(Widened(in_.bias), Pick(by_head_, kept));
      scores = b_.Add(scores, b_.Reshape(b_.Broadcast(bias, by_head_, kept), all_));
    }
    Instruction* query = b_.Iota(Type::kS32, all_, kQuery);
    Instruction* key = b_.Iota(Type::kS32, all_, kKey);
    Instruction* keep = nullptr;
    const auto require = [&](Instruction* holds) { keep = keep ? b_.And(keep, holds) : holds; };
    if (options_.is_causal) require(b_.Le(key, query));
    if (options_.window > 0) require(b_.Gt(key, WindowBefore(query)));
    if (options_.has_lengths) require(b_.Lt(key, b_.Broadcast(in_.key_lengths, all_, {kBatch})));
    return keep ? b_.Select(keep, scores, b_.Like(scores, kFill)) : scores;
  }

  // A row is empty if it is padding, or if its window lies beyond the last key.
  Instruction* ZeroInEmptyRows(Instruction* x) {
    if (!options_.has_lengths && (options_.window == 0 || all_[kQuery] <= all_[kKey])) return x;
    Instruction* query = b_.Iota(Type::kS32, rows_, kQuery);
    const auto length = [&](Instruction* given, int64_t size) {
      Instruction* whole = b_.IntegerLike(query, size);
      return given ? b_.Min(b_.Broadcast(given, rows_, {kBatch}), whole) : whole;
    };
    Instruction* first_key = b_.IntegerLike(query, 0);
    if (options_.window > 0) {
      first_key = b_.Max(first_key, b_.Add(WindowBefore(query), b_.IntegerLike(query, 1)));
    }
    Instruction* has_keys = b_.And(b_.Lt(query, length(in_.query_lengths, all_[kQuery])),
                                   b_.Lt(first_key, length(in_.key_lengths, all_[kKey])));
    return b_.Select(ByRow(has_keys, x->dims()), x, b_.Like(x, 0));
  }

  Instruction* WindowBefore(Instruction* query) {
    return b_.Sub(query, b_.IntegerLike(query, options_.window));
  }

  // Those along which the bias is not repeated.
  Dims BiasDims() const {
    Dims kept = Iota(4);
    std::erase_if(kept, [&](int64_t d) { return in_.bias->dims()[d] != by_head_[d]; });
    return kept;
  }

  Instruction* Widened(Instruction* x) { return b_.Convert(x, Type::kF32); }
  Instruction* Scaled(Instruction* x) { return b_.Mul(x, b_.Like(x, options_.scale)); }
  Instruction* ByRow(Instruction* x, const Dims& dims) { return b_.Broadcast(x, dims, Iota(kKey)); }
  Instruction* Grouped(Instruction* matrix) {
    return b_.Reshape(matrix, Concat(rows_, Dims{matrix->dims().back()}));
  }
  Instruction* Ungrouped(Instruction* matrix) {
    return b_.Reshape(matrix, {by_head_[0], by_head_[1], by_head_[2], matrix->dims().back()});
  }

  Instruction* Dot(Type type, Instruction* lhs, Instruction* rhs, Dims lhs_terms, Dims rhs_terms) {
    const Dims batch = {kBatch, kGroup};
    return b_.Dot(type, b_.Convert(lhs, type_), rhs,
                  {std::move(lhs_terms), std::move(rhs_terms), batch, batch});
  }
  Instruction* Product(Instruction* by_query, Instruction* by_key) {
    return Dot(Type::kF32, by_query, by_key, {4}, {3});
  }
  Instruction* OverKeys(Instruction* weights, Instruction* by_key) {
    return Dot(type_, weights, by_key, {kKey}, {2});
  }
  Instruction* OverQueries(Instruction* weights, Instruction* by_query) {
    return Dot(type_, weights, by_query, {kMember, kQuery}, {kMember, kQuery});
  }

  Builder& b_;
  const Operands& in_;
  const Options& options_;
  const Type type_;
  Dims all_;      // Of the scores.
  Dims rows_;     // The same without kKey.
  Dims by_head_;  // The same with kGroup and kMember as one.
  Instruction* maxima_ = nullptr;
  Instruction* exponentials_ = nullptr;
};

}  // namespace

StatusOr<Instructions> BuildCudnnAttention(Builder& b, const Instruction& call,
                                           const BackendConfig& config) {
  ASSIGN_OR_RETURN(const Options options, ReadOptions(call, config));
  ASSIGN_OR_RETURN(const Operands operands, TakeOperands(b, call, options));
  RETURN_IF_ERROR(CheckSizes(operands));
  Attention attention(b, operands, options);
  Instructions results = options.is_gradient ? attention.Gradients() : attention.Forward();
  // The last of them is optional, and the workspace follows.
  results.resize(std::clamp<size_t>(call.shape.elements.size(), 2, results.size() + 1) - 1);
  return results;
}

}  // namespace hlod
