// A sort whose comparator has no key takes a bitonic network, which is one kernel if a row fits in
// shared memory. Longer rows are sorted tile by tile, and then merged by steps between tiles, each
// round of which ends with a kernel that works within them.
#include <algorithm>
#include <bit>

#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/kernels/scalar_ops.h"
#include "compiler/plan/kernels/sort_by_key.h"

namespace hlod::plan {
namespace {

// Of a network, whose elements have `bytes` each.
int64_t LargestTile(int64_t bytes, const Target& target) {
  constexpr int64_t kTileBytes = 48 << 10;
  return PowerOfTwoAtMost(
      std::clamp<int64_t>(kTileBytes / bytes, 2, 4 * target.max_threads_per_block));
}

bool CountsAlong(const Instruction& value, int64_t dimension) {
  const Dims& listed = value.list(Attr::kDimensions);
  if (value.opcode == Opcode::kBroadcast && listed == Dims{dimension})
    return CountsAlong(*value.operands[0], 0);
  return value.opcode == Opcode::kIota && listed[0] == dimension && IsInteger(value.type()) &&
         BitWidth(value.type()) >= 32;
}

class NetworkPlanner {
 public:
  NetworkPlanner(const Scope& scope, const Instruction& sort)
      : scope_(scope),
        sort_(sort),
        axis_(AxisOf(sort)),
        places_(PowerOfTwoAtLeast(axis_.along)),
        buffers_(scope.BuffersOf(sort)) {
    for (const Instruction* operand : sort.operands) types_.push_back(operand->type());
    if (sort.flag(Attr::kIsStable)) ChooseTieBreaker();
    int64_t bytes = 0;
    for (const Type type : types_) bytes += ByteWidth(type);
    tile_ = LargestTile(bytes, scope.target);
  }

  DraftSequence Plan(absl::FunctionRef<bool(BufferId)> is_needed) {
    if (places_ <= tile_) return {TileKernel(false, is_needed)};
    const auto all = [](BufferId) { return true; };
    DraftSequence steps = {TileKernel(false, all)};
    const DraftStep merge = TileKernel(true, all);
    for (int64_t half = tile_; half < places_; half *= 2) {
      for (int64_t distance = half; distance >= tile_; distance /= 2) {
        steps.push_back(ExchangeKernel(distance, distance == half ? 2 * half - 1 : distance));
      }
      steps.push_back(merge);
    }
    return steps;
  }

 private:
  // The network is not stable, so equal elements are told apart by where they came from.
  void ChooseTieBreaker() {
    const int64_t dimension = sort_.list(Attr::kDimensions)[0];
    const auto counts = [&](const Instruction* operand) {
      return CountsAlong(*operand, dimension);
    };
    tie_breaker_ = std::ranges::find_if(sort_.operands, counts) - sort_.operands.begin();
    if (tie_breaker_ < std::ssize(types_)) return;
    types_.push_back(FitsS32({0, axis_.along}) ? Type::kS32 : Type::kS64);
    buffers_.push_back(scope_.draft.Temp(axis_.elements() * ByteWidth(types_.back())));
  }

  // Takes all of one element's parts and then all of the other's.
  Function Comparator(Graph& graph) const {
    Function function;
    for (size_t i = 0; i < 2 * types_.size(); ++i)
      function.parameters.push_back(graph.Given(types_[i % types_.size()], 0));
    const std::span first(function.parameters.data(), types_.size());
    const std::span second(function.parameters.data() + types_.size(), types_.size());
    const auto precedes = [&](std::span<const NodeId> a, std::span<const NodeId> b) {
      std::vector<NodeId> arguments;
      for (size_t i = 0; i < sort_.operands.size(); ++i)
        arguments.insert(arguments.end(), {a[i], b[i]});
      return Apply(graph, *sort_.called[0], arguments)[0];
    };
    NodeId result = precedes(first, second);
    if (tie_breaker_ >= 0) {
      const NodeId differ = graph.Binary(Opcode::kXor, result, precedes(second, first));
      result = graph.Select(
          differ, result, graph.Compare(Direction::kLt, first[tie_breaker_], second[tie_breaker_]));
    }
    function.results = {result};
    return function;
  }

  void Describe(KernelBuilder& builder, bool reads_results,
                absl::FunctionRef<bool(BufferId)> is_needed) const {
    Graph& graph = builder.graph();
    const Index index = axis_.Element(builder.variable(0), builder.variable(1), builder.indices());
    std::vector<NodeId> terms;
    for (size_t i = 0; i < types_.size(); ++i) {
      if (reads_results) {
        terms.push_back(builder.Load(buffers_[i], types_[i], index));
      } else if (i < sort_.operands.size()) {
        terms.push_back(builder.FlatElement(*sort_.operands[i], index));
      } else {
        terms.push_back(graph.Convert(graph.IndexValue(builder.variable(1)), types_[i]));
      }
    }
    const Reduction& sorted =
        builder.AddReduction({Comparator(graph), terms}, terms, OnlyVariable(0) | OnlyVariable(1));
    for (size_t i = 0; i < types_.size(); ++i) {
      if (is_needed(buffers_[i])) builder.AddStore(buffers_[i], index, sorted.results[i]);
    }
  }

  DraftStep TileKernel(bool merge_only, absl::FunctionRef<bool(BufferId)> is_needed) const {
    KernelBuilder builder(scope_, {axis_.lines(), axis_.along});
    Describe(builder, merge_only, is_needed);
    TileNetwork(builder.kernel(), axis_, tile_, merge_only, scope_.target);
    return std::move(builder).Finish();
  }

  DraftStep ExchangeKernel(int64_t distance, int64_t partner_mask) const {
    KernelBuilder builder(scope_, {axis_.lines(), axis_.along});
    Describe(builder, true, [](BufferId) { return true; });
    Literal step = Literal::Uninitialized(Type::kS64, {2});
    std::ranges::copy(Dims{distance, partner_mask}, step.mutable_data<int64_t>().begin());
    builder.Input(scope_.draft.Constant(std::make_shared<Literal>(step)));
    Kernel& kernel = builder.kernel();
    kernel.schedule = ExchangeSchedule{axis_.lines(), axis_.along};
    kernel.threads = std::min<int64_t>(256, scope_.target.max_threads_per_block);
    kernel.blocks = CeilDiv(axis_.lines() * places_ / 2, kernel.threads);
    return std::move(builder).Finish();
  }

  const Scope& scope_;
  const Instruction& sort_;
  const Axis axis_;
  const int64_t places_;
  // Of the operands, and then of the tie breaker if it is not among them.
  BufferIds buffers_;
  std::vector<Type> types_;
  int64_t tie_breaker_ = -1;
  int64_t tile_ = 0;  // The largest that fits.
};

// A key of several words takes a pass over memory for each digit, which a short network beats.
bool IsBetterByKey(const Instruction& sort, const Target& target) {
  Graph graph;
  std::vector<NodeId> parts;
  int64_t bytes = 0;
  for (const Instruction* operand : sort.operands) {
    parts.push_back(graph.Given(operand->type(), 0));
    bytes += ByteWidth(operand->type());
  }
  const int64_t length = AxisOf(sort).along;
  if (bytes > kMaxKeyedBytes || !FitsS32({0, length})) return false;
  const std::vector<SortKey> key = ComparatorKey(graph, *sort.called[0], parts);
  if (key.size() <= 1) return !key.empty();
  int64_t digits = 0;
  for (const SortKey& word : key) digits += CeilDiv(word.bits, kRadixBits);
  const int64_t rounds = std::bit_width<uint64_t>((length - 1) / LargestTile(bytes, target));
  return 2 * digits < rounds * (rounds + 3) / 2;
}

KeyedSort AsKeyedSort(const Scope& scope, const Instruction& sort,
                      absl::FunctionRef<bool(BufferId)> is_needed) {
  const Axis axis = AxisOf(sort);
  // The end of a stable sort is the start of the opposite sort of the reversed row.
  const bool from_end = sort.flag(Attr::kKeptFromEnd);
  const auto key = [&sort, from_end](Graph& graph, std::span<const NodeId> parts) {
    std::vector<SortKey> words = ComparatorKey(graph, *sort.called[0], parts);
    for (SortKey& word : words) word = from_end ? Reversed(graph, word) : word;
    return words;
  };
  KeyedSort keyed{axis, {}, key, sort.integer(Attr::kKept), axis.along, from_end};
  auto result = scope.BuffersOf(sort).begin();
  for (const Instruction* operand : sort.operands) {
    const auto read = [=](KernelBuilder& builder, const Index& row, const Index& place) {
      const Index original = from_end ? axis.along - 1 - place : place;
      return builder.FlatElement(*operand, axis.Element(row, original, builder.indices()));
    };
    keyed.parts.push_back({operand->type(), read, is_needed(*result) ? *result : kNoBuffer});
    ++result;
  }
  return keyed;
}

}  // namespace

DraftSequence SortKernels(const Scope& scope, const Instruction& sort,
                          absl::FunctionRef<bool(BufferId)> is_needed) {
  if (IsBetterByKey(sort, scope.target))
    return KeyedSortKernels(scope, AsKeyedSort(scope, sort, is_needed));
  return NetworkPlanner(scope, sort).Plan(is_needed);
}

}  // namespace hlod::plan
