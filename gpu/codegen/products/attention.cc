// Emits attention's pass over the tiles: products, the online softmax, sums and stores.
#include <algorithm>
#include <limits>
#include <numbers>
#include <utility>

#include "compiler/hlo/shape.h"
#include "compiler/kernel/attention_parts.h"
#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/products/attention_block.h"
#include "gpu/codegen/products/tensor_cores.h"
#include "gpu/codegen/schedules/schedules.h"
#include "support/format.h"

namespace hlod::codegen {
namespace {

using enum AttentionSchedule::Variable;
using Coordinate = Point::Coordinate;

// Combines the values of the four lanes that hold a row.
Value AcrossRow(Opcode combine, Value x) {
  IrBuilder& ir = *x.builder;
  for (const int distance : {1, 2}) {
    x = ir.Binary(combine, x,
                  ir.ShuffleValue(Shuffle::kButterfly, x, ir.Integer(Type::kU32, distance)));
  }
  return x;
}

// From now on the point takes `condition`, and what follows from that, to be `holds`.
void Assume(Point& point, const Graph& graph, NodeId condition, bool holds) {
  const Node& node = graph[condition];
  if (node.kind == Node::kConstant) return;
  point.Give(condition, holds ? kTrue : kFalse);
  if (node.kind != Node::kOp) return;
  if (node.opcode == Opcode::kNot) Assume(point, graph, node.operands[0], !holds);
  if (node.opcode == (holds ? Opcode::kAnd : Opcode::kOr)) {
    Assume(point, graph, node.operands[0], holds);
    Assume(point, graph, node.operands[1], holds);
  }
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The hardware's quick exponential flushes what is below 2^-126, so it is asked for this many
// times the result.
constexpr int kHeadroomBits = 24;
constexpr double kUnit = 1.0 / (1 << kHeadroomBits);
// A forward pass scales its sums afterwards by no more than this. Its weights would otherwise be
// smaller than the module's, and might underflow sooner.
constexpr double kMaxScale = 2;

// What a thread carries from tile to tile, for each of its rows.
struct Running {
  Values maxima;  // Only in the forward pass.
  Values totals;  // During a pass these cover only the thread's own columns.

  Values Pack() const {
    Values values = maxima;
    std::ranges::copy(totals, back_inserter(values));
    return values;
  }
  void Unpack(std::span<const Value> values) {
    auto next = values.begin();
    for (Value& maximum : maxima) maximum = *next++;
    for (Value& total : totals) total = *next++;
  }
};

class AttentionEmitter {
 public:
  AttentionEmitter(Emitter& emitter, const AttentionSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        graph_(emitter.graph()),
        schedule_(schedule),
        parts_(*emitter.kernel().attention),
        streamed_(parts_.Streamed()),
        block_(emitter, schedule, parts_),
        ring_(AllocateTiles()) {
    AllocateAccumulators();
  }

  void Emit() {
    if (!by_warpgroups()) ir_.ShareRegistersAmong(schedule_.resident_blocks);
    const Steps steps = block_.StepsToVisit();
    ring_.SplitRoles(
        [&] { Produce(steps); },
        [&] {
          EmitRowInvariants();
          if (parts_.is_forward()) return StoreResults(Forward(steps));
          StoreResults(Pass(steps, {.totals = parts_.term == kNoNode ? Values() : ForEachRow(0)}));
        });
  }

 private:
  bool by_warpgroups() const { return emitter_.kernel().warpgroups.has_value(); }

  void AllocateAccumulators() {
    for (size_t i = 0; i < parts_.products.size(); ++i) {
      products_.emplace_back(ir_, fmt::format("product{}", i), schedule_.warp_rows,
                             schedule_.tile_columns);
    }
    for (size_t i = 0; i < parts_.sums.size(); ++i) {
      sums_.emplace_back(ir_, fmt::format("sum{}", i), schedule_.warp_rows,
                         RoundUp(parts_.sums[i].by_column.features, kFeatureStep));
    }
  }

  // The block's own tiles come first, and then the ring.
  TileRing AllocateTiles() {
    const auto layout_of = [&](const AttentionMatrix& matrix, int64_t positions) {
      const TileLayout layout = LayoutOf(graph_, matrix, positions);
      return by_warpgroups() ? layout.Swizzled() : layout;
    };
    Pointer next = by_warpgroups() ? ir_.SwizzledShared() : ir_.DynamicShared();
    for (const AttentionParts::Product& product : parts_.products) {
      const TileLayout layout = layout_of(product.by_row, schedule_.tile_rows());
      own_tiles_.emplace_back(emitter_, layout, next);
      next = ir_.Offset(next, layout.bytes());
    }
    std::vector<TileRing::Matrix> matrices;
    for (const AttentionMatrix& matrix : streamed_) {
      const auto element = [this, matrix](const Index& step, const Index& column,
                                          const Index& feature) {
        return ElementOf(matrix, {}, block_.Column(step, column), feature);
      };
      const auto corner = [this](const Index& step) {
        return block_.At({}, block_.Column(step, 0));
      };
      matrices.push_back({layout_of(matrix, schedule_.tile_columns), element, corner});
    }
    return {emitter_, next, std::move(matrices), {.step_count = block_.most_steps()}};
  }

  SharedTile StreamedTile(const AttentionMatrix& matrix) const {
    return ring_.Tile(std::ranges::find(streamed_, matrix) - streamed_.begin());
  }

  // Coordinates.

  int64_t thread_rows() const { return schedule_.warp_rows / 8; }
  int64_t thread_columns() const { return schedule_.tile_columns / 4; }
  Coordinate ThreadRow(int64_t row) const {
    return block_.Row(ring_.warp() * schedule_.warp_rows + WarpMatrix::RowOf(emitter_, row));
  }
  Value Real(double value) const { return ir_.Real(Type::kF32, value); }
  Values ForEachRow(double value) const { return Values(thread_rows(), Real(value)); }

  // Zero outside the matrix.
  NodeId ElementOf(const AttentionMatrix& matrix, const Coordinate& row, const Coordinate& column,
                   const Index& feature) const {
    const Coordinate checked = emitter_.Below(feature, matrix.features);
    const NodeId element = block_.At(row, column, checked)(matrix.element);
    return ZeroOutside(graph_, element,
                       graph_.And(graph_.And(row.guard, column.guard), checked.guard));
  }

  // What does not change along a row is computed before the branches that would repeat it.
  void EmitRowInvariants() {
    std::vector<NodeId> invariants;
    for (const NodeId id : graph_.Reachable(parts_.Formula())) {
      const Node& node = graph_[id];
      if (node.kind == Node::kGiven) continue;
      if ((node.variables & OnlyVariable(kColumn)) == 0) {
        invariants.push_back(id);
      } else if (node.kind == Node::kLoad && (node.variables & OnlyVariable(kRow)) == 0) {
        column_loads_.push_back(id);
      }
    }
    for (int64_t row = 0; row < thread_rows(); ++row)
      emitter_.Emit(block_.At(ThreadRow(row))(invariants));
  }

  // The forward pass runs up to three times. If a row turns out to need its masked scores, as when
  // it has no others, the block starts again and skips nothing. If a row comes out other than
  // finite, the block goes over every tile knowing the maxima and totals, so that each weight is
  // the module's own and overflows or becomes NaN just where that does.
  Running Forward(const Steps& first_steps) {
    // A finite start keeps a tile of -inf from making NaN.
    const Running unknown = {ForEachRow(std::numeric_limits<float>::lowest()), ForEachRow(1)};
    // After the maxima and totals come any shifts and scales, which start as those do.
    const auto state = [&](const Steps& steps, Value is_known, const Values& statistics,
                           const Values& scaling) {
      Values values = {steps.first, steps.last, is_known};
      std::ranges::copy(statistics, back_inserter(values));
      if (is_scaled()) std::ranges::copy(scaling, back_inserter(values));
      return values;
    };
    const Value no = ir_.Bits(Type::kPred, 0);
    Running result;
    emitter_.DoWhile(
        state(first_steps, no, unknown.Pack(), unknown.Pack()), [&](const Values& current) {
          const Steps steps = {current[0], current[1]};
          is_known_ = current[2];
          Running start = unknown;
          start.Unpack(std::span(current).subspan(3));
          Values shifts = start.maxima;
          reciprocals_.clear();
          if (is_scaled()) {
            shifts.assign(current.end() - 2 * thread_rows(), current.end() - thread_rows());
            reciprocals_.assign(current.end() - thread_rows(), current.end());
          } else {
            for (const Value total : start.totals) reciprocals_.push_back(Reciprocal(total));
          }
          result = Pass(steps, {shifts, ForEachRow(0)});

          const auto needs_masked = [&](int64_t row) {
            return Le(result.maxima[row], emitter_.Emit(parts_.threshold));
          };
          const Value lacks =
              parts_.may_keep == kTrue ? no : InAnyRow(needs_masked) & block_.Skips(steps);
          Settle(result);
          Values scaling;
          if (is_scaled()) {
            result.Unpack(Select(is_known_, start.Pack(), result.Pack()));
            shifts = OfRows(parts_.shift, result);
            scales_ = OfRows(parts_.scale, result);
            scaling = Running{shifts, scales_}.Pack();
          }
          const auto is_odd = [&](int64_t row) {
            const Value is_finite = sums_[0].IsFinite(row) & Ge(result.totals[row], 0);
            if (!is_scaled()) return ir_.Not(is_finite);
            return ir_.Not(is_finite & Eq(shifts[row], result.maxima[row]) &
                           Le(ir_.Overloaded("fabs", {scales_[row]}), Real(kMaxScale)));
          };
          const Value repeats = sums_.empty() ? no : InAnyRow(is_odd) & ir_.Not(is_known_ | lacks);
          if (is_scaled()) scaling = Select(repeats, scaling, unknown.Pack());
          Values next = state(block_.AllSteps(), repeats,
                              Select(repeats, result.Pack(), unknown.Pack()), scaling);
          next.push_back(Uniform(ring_.Announce(lacks | repeats)));
          return next;
        });
    return result;
  }

  bool is_scaled() const { return parts_.scale != kNoNode; }

  // A function of a row's maximum and total, for each of the thread's rows.
  Values OfRows(NodeId function, const Running& statistics) {
    std::vector<NodeId> nodes;
    for (int64_t row = 0; row < thread_rows(); ++row) {
      Point point = block_.At(ThreadRow(row));
      point.Give(parts_.maximum, emitter_.Wrap(statistics.maxima[row]));
      point.Give(parts_.total, emitter_.Wrap(statistics.totals[row]));
      nodes.push_back(point(function));
    }
    return emitter_.Emit(nodes);
  }

  // Of all the block's rows.
  Value InAnyRow(absl::FunctionRef<Value(int64_t row)> holds) {
    Value any = ir_.Bits(Type::kPred, 0);
    for (int64_t row = 0; row < thread_rows(); ++row) {
      any = any | (emitter_.Emit(ThreadRow(row).guard) & holds(row));
    }
    return BarrierAny(emitter_, any);
  }

  // Only a row of -inf has no total. That is then its maximum too, in place of the finite start.
  static Value TrueMaximum(Value maximum, Value total) {
    return Select(Eq(total, 0), maximum.builder->Real(Type::kF32, -kInfinity), maximum);
  }

  // The total of a row of -inf is NaN. In a split it may be part of another row, and stays zero.
  void Settle(Running& running) const {
    for (int64_t row = 0; row < thread_rows(); ++row) {
      Value& total = running.totals[row];
      total = total * Real(kUnit);
      if (schedule_.splits > 1) continue;
      running.maxima[row] = TrueMaximum(running.maxima[row], total);
      total = Select(Eq(total, 0), Real(std::numeric_limits<double>::quiet_NaN()), total);
    }
  }

  // Only a split's total can be zero, and its weights are then zero too.
  Value Reciprocal(Value total) const {
    return ir_.Asm("rcp.approx.ftz.f32 $0, $1;", {Type::kF32},
                   {ir_.Binary(Opcode::kMaximum, total, Real(0.5))})[0];
  }

  // The pass over the columns.

  // A producer goes through the passes of the others.
  void Produce(const Steps& steps) {
    if (!parts_.is_forward()) return ring_.Produce(steps);
    emitter_.DoWhile({steps.first, steps.last}, [&](const Values& current) -> Values {
      ring_.Produce({current[0], current[1]});
      const Steps all = block_.AllSteps();
      return {all.first, all.last, ring_.Announce(ir_.Bits(Type::kPred, 0))};
    });
  }

  void FillOwnTiles() {
    for (size_t i = 0; i < parts_.products.size(); ++i) {
      own_tiles_[i].Fill([&](const Index& row, const Index& feature) {
        return ElementOf(parts_.products[i].by_row, block_.Row(row), {}, feature);
      });
    }
  }

  Running Pass(const Steps& steps, Running running) {
    const auto prepare = [&] {
      // Their addresses would take registers all through a pass that is seldom repeated.
      emitter_.WithoutHoisting([&] { FillOwnTiles(); });
      // The ring waits only for its own, unless it waits for every copy in each step.
      if (by_warpgroups()) AwaitTiles(emitter_);
      for (const Accumulator& sum : sums_) sum.Clear();
    };
    ring_.Consume(steps, running.Pack(), prepare, [&](const Index& step, const Values& current) {
      running.Unpack(current);
      Multiply(step);
      AddToSums(Weights(step, running));
      return running.Pack();
    });
    for (Value& total : running.totals) total = AcrossRow(Opcode::kAdd, total);
    return running;
  }

  void Multiply(const Index& step) {
    if (!by_warpgroups()) ring_.Refill();
    std::vector<NodeId> loads;
    for (int64_t column = 0; column < thread_columns(); ++column) {
      Point point = block_.At({}, block_.Column(step, WarpMatrix::ColumnOf(emitter_, column)));
      std::ranges::copy(point(column_loads_), back_inserter(loads));
    }
    emitter_.Emit(loads);  // They arrive while the tensor cores work.
    for (size_t i = 0; i < own_tiles_.size(); ++i) {
      const AttentionMatrix& matrix = parts_.products[i].by_column;
      if (by_warpgroups()) {
        own_tiles_[i].StartProduct(StreamedTile(matrix), ring_.warp(), products_[i],
                                   /*adds=*/false);
      } else {
        own_tiles_[i].TimesTransposeOf(StreamedTile(matrix), ring_.warp(), products_[i],
                                       F32Of(matrix));
      }
    }
    if (!by_warpgroups()) return;
    ring_.Refill();
    AwaitProducts(ir_);
  }

  // For each of the sums in turn, packed.
  Values Weights(const Index& step, Running& running) {
    std::vector<WarpMatrix> products;
    std::ranges::transform(products_, back_inserter(products), &Accumulator::Read);
    const auto weigh = [&](bool is_plain) {
      Elements elements = ElementsOf(step, products, is_plain);
      if (parts_.is_forward()) return Scores(elements);
      GiveExponentials(elements);
      return parts_.term == kNoNode ? PackedWeights(elements) : WithTerms(running.totals, elements);
    };
    Values values = emitter_.IfElse(
        block_.IsPlain(step), [&] { return weigh(true); }, [&] { return weigh(false); });
    if (parts_.is_forward()) {
      return ForwardWeights(step, OnlineSoftmax({schedule_.warp_rows, values}, running));
    }
    if (parts_.term == kNoNode) return values;
    running.totals = values;
    return {};
  }

  Values ForwardWeights(const Index& step, const WarpMatrix& exponentials) {
    if (parts_.sums.empty()) return {};
    // A quotient of just these two shares the multiplication that takes the headroom away.
    const NodeId quotient = graph_.Binary(Opcode::kMultiply, parts_.exponential, parts_.reciprocal);
    const bool has_quotient =
        std::ranges::binary_search(graph_.Reachable(parts_.Formula()), quotient);
    const NodeId base = has_quotient ? quotient : parts_.exponential;
    Elements elements = ElementsOf(step, {}, /*is_plain=*/false);
    auto element = elements.begin();
    for (int64_t row = 0; row < thread_rows(); ++row) {
      const Value unit = has_quotient ? reciprocals_[row] * Real(kUnit) : Real(kUnit);
      const NodeId reciprocal = emitter_.Wrap(reciprocals_[row]);
      for (int64_t column = 0; column < thread_columns(); ++column, ++element) {
        element->point.Give(base, emitter_.Wrap(exponentials(row, column) * unit));
        element->point.Give(parts_.reciprocal, reciprocal);
        // Past the last column the exponential is zero already, unless the whole row is NaN.
        if (parts_.sums[0].weight == base && !is_scaled()) element->exists = kTrue;
      }
    }
    return PackedWeights(elements);
  }

  // `wgmma` cannot widen a matrix, so weights in f32 stay with `mma.sync`.
  void AddToSums(std::span<const Value> weights) {
    bool has_started = false;
    for (size_t i = 0; i < parts_.sums.size(); ++i) {
      const AttentionMatrix& matrix = parts_.sums[i].by_column;
      const Type type = parts_.sums[i].type;
      if (by_warpgroups() && type != Type::kF32) {
        StreamedTile(matrix).StartWeightedSum(weights, sums_[i]);
        has_started = true;
      } else {
        StreamedTile(matrix).AddWeighted(weights, type, sums_[i], F32Of(matrix));
      }
      weights = weights.subspan(thread_rows() * thread_columns() * ByteWidth(type) / 4);
    }
    if (has_started) AwaitProducts(ir_);
  }

  F32Operands F32Of(const AttentionMatrix& matrix) const {
    return F32OperandsOf(schedule_.rows, schedule_.columns, matrix.features);
  }

  // A thread's part of a tile, row by row.
  struct Element {
    Point point;
    NodeId exists;
  };
  using Elements = std::vector<Element>;

  Elements ElementsOf(const Index& step, const std::vector<WarpMatrix>& products, bool is_plain) {
    Elements elements;
    for (int64_t row = 0; row < thread_rows(); ++row) {
      for (int64_t column = 0; column < thread_columns(); ++column) {
        const Coordinate place = block_.Column(step, WarpMatrix::ColumnOf(emitter_, column));
        Point point = block_.At(ThreadRow(row), place);
        if (is_plain) Assume(point, graph_, parts_.keep, true);
        for (size_t i = 0; i < products.size(); ++i) {
          point.Give(parts_.products[i].result, emitter_.Wrap(products[i](row, column)));
        }
        elements.push_back({std::move(point), is_plain ? kTrue : place.guard});
      }
    }
    return elements;
  }

  Values EmitEach(Elements& elements, NodeId node, double beyond_columns) {
    const NodeId filler = graph_.Constant(Type::kF32, EncodeFloat(Type::kF32, beyond_columns));
    std::vector<NodeId> nodes;
    for (auto& [point, exists] : elements) {
      nodes.push_back(graph_.Select(exists, point(node), filler));
    }
    return emitter_.Emit(nodes);
  }

  Values Scores(Elements& elements) { return EmitEach(elements, parts_.score, -kInfinity); }

  // In units of kUnit. Subtracting before scaling is exact at the maximum, however large that is.
  Value Exponential(Value score, Value maximum) {
    const Value scale = emitter_.Emit(parts_.factor) * Real(std::numbers::log2e);
    return ir_.Call("llvm.nvvm.ex2.approx.ftz.f32", Type::kF32,
                    {ir_.Overloaded("fma", {score - maximum, scale, Real(kHeadroomBits)})});
  }

  void GiveExponentials(Elements& elements) {
    const Values scores = Scores(elements);
    for (size_t i = 0; i < elements.size(); ++i) {
      Point& point = elements[i].point;
      const Value maximum = emitter_.Emit(point(parts_.maximum));
      point.Give(parts_.exponential, emitter_.Wrap(Exponential(scores[i], maximum) * Real(kUnit)));
    }
  }

  Values WithTerms(Values totals, Elements& elements) {
    const WarpMatrix terms(schedule_.warp_rows, EmitEach(elements, parts_.term, 0));
    for (int64_t row = 0; row < terms.rows(); ++row) {
      Value sum = terms(row, 0);
      for (int64_t column = 1; column < terms.columns(); ++column) sum = sum + terms(row, column);
      totals[row] = totals[row] + sum;
    }
    return totals;
  }

  Values PackedWeights(Elements& elements) {
    Values packed;
    for (const AttentionParts::Sum& sum : parts_.sums) {
      const WarpMatrix weights(schedule_.warp_rows, EmitEach(elements, sum.weight, 0));
      std::ranges::copy(weights.Packed(sum.type), back_inserter(packed));
    }
    return packed;
  }

  // Raises the maxima to cover the scores, rescales what was summed under the old ones, and returns
  // the exponentials. They and the totals are in units of kUnit.
  WarpMatrix OnlineSoftmax(WarpMatrix scores, Running& running) {
    for (int64_t row = 0; row < scores.rows(); ++row) {
      Value maximum = running.maxima[row];
      for (int64_t column = 0; column < scores.columns(); ++column) {
        maximum = ir_.Binary(Opcode::kMaximum, maximum, scores(row, column));
      }
      maximum = AcrossRow(Opcode::kMaximum, maximum);
      // A shift may be below the maximum.
      if (is_scaled()) maximum = Select(is_known_, running.maxima[row], maximum);
      const Value old = std::exchange(running.maxima[row], maximum);
      const Value shrink =
          Select(is_known_ | Eq(old, maximum), Real(1), Exponential(old, maximum) * Real(kUnit));
      Value& total = running.totals[row];
      total = total * shrink;
      for (int64_t column = 0; column < scores.columns(); ++column) {
        scores(row, column) = Exponential(scores(row, column), maximum);
        total = total + scores(row, column);
      }
      for (const Accumulator& sum : sums_) sum.Scale(row, shrink);
    }
    return scores;
  }

  // The results.

  Store SumStore(size_t number, int64_t row, const Index& feature, Value sum, Point& statistics) {
    const AttentionParts::Sum& part = parts_.sums[number];
    Point point = block_.At(ThreadRow(row), {}, emitter_.Below(feature, part.by_column.features));
    if (parts_.is_forward()) {
      for (const NodeId node : {parts_.total, parts_.reciprocal})
        point.Give(node, statistics(node));
    }
    point.Give(part.result, emitter_.Wrap(sum));
    return point(emitter_.kernel().stores[number]);
  }

  // Of four 16-bit results, a lane keeps two and gets two of its neighbour's, so that they lie side
  // by side and a row fills its sectors.
  Values TradePairs(const Values& four, Value is_odd) {
    const auto pair = [&](int i) {
      return ir_.Asm("mov.b32 $0, {$1, $2};", {Type::kU32}, {four[i], four[i + 1]})[0];
    };
    const Value low = pair(0);
    const Value high = pair(2);
    const Value traded = ir_.ShuffleValue(Shuffle::kButterfly, Select(is_odd, low, high),
                                          ir_.Integer(Type::kU32, 1));
    Values results;
    for (const Value word : {Select(is_odd, traded, low), Select(is_odd, high, traded)}) {
      std::ranges::copy(ir_.Asm("mov.b32 {$0, $1}, $2;", std::vector(2, four[0].type), {word}),
                        back_inserter(results));
    }
    return results;
  }

  void AddSumStores(size_t number, const WarpMatrix& sums, int64_t row, Point& statistics,
                    std::vector<Store>& stores) {
    const Position lane =
        graph_.indices().Unflatten(emitter_.Remainder(emitter_.thread(), 4), Dims{2, 2});
    const bool trades = BitWidth(graph_[emitter_.kernel().stores[number].value].type) == 16;
    for (int64_t column = 0; column < sums.columns(); column += 4) {
      Values four;
      for (int i = 0; i < 4; ++i) {
        const Index feature = trades ? lane[1] * 8 + lane[0] * 4 + column * 4 + i
                                     : WarpMatrix::ColumnOf(emitter_, column + i);
        stores.push_back(SumStore(number, row, feature, sums(row, column + i), statistics));
        four.push_back(emitter_.Emit(stores.back().value));
      }
      if (!trades) continue;
      four = TradePairs(four, emitter_.Emit(graph_.IsNonNegative(lane[1] - 1)));
      for (int i = 0; i < 4; ++i) stores[stores.size() - 4 + i].value = emitter_.Wrap(four[i]);
    }
  }

  void StoreResults(const Running& running) {
    std::vector<WarpMatrix> sums;
    std::ranges::transform(sums_, back_inserter(sums), &Accumulator::Read);
    for (int64_t row = 0; row < thread_rows(); ++row) {
      Point statistics = block_.At(ThreadRow(row));
      if (!running.totals.empty())
        statistics.Give(parts_.total, emitter_.Wrap(running.totals[row]));
      if (parts_.is_forward()) {
        statistics.Give(parts_.maximum,
                        emitter_.Wrap(TrueMaximum(running.maxima[row], running.totals[row])));
        const Value scale = is_scaled() ? scales_[row] : Reciprocal(running.totals[row]);
        statistics.Give(parts_.reciprocal, emitter_.Wrap(Select(is_known_, Real(1), scale)));
      }
      std::vector<Store> stores;
      for (size_t i = 0; i < parts_.sums.size(); ++i) {
        AddSumStores(i, sums[i], row, statistics, stores);
      }
      const NodeId leads_row = graph_.IsBelow(emitter_.Remainder(emitter_.thread(), 4), 1);
      for (const Store& store : std::span(emitter_.kernel().stores).subspan(parts_.sums.size())) {
        stores.push_back(statistics(store));
        stores.back().guard = graph_.And(stores.back().guard, leads_row);
      }
      emitter_.EmitStores(stores);
    }
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  Graph& graph_;
  const AttentionSchedule& schedule_;
  const AttentionParts parts_;
  const std::vector<AttentionMatrix> streamed_;
  const AttentionBlock block_;
  // Whether this run of the forward pass knows the rows' maxima and totals, and the reciprocals of
  // those totals, or the scales, if it does. Otherwise they are 1.
  Value is_known_;
  Values reciprocals_;
  Values scales_;  // As the last run has found them.
  std::vector<SharedTile> own_tiles_;
  TileRing ring_;
  std::vector<Accumulator> products_;
  std::vector<Accumulator> sums_;
  std::vector<NodeId> column_loads_;  // Those of the weights that are the same for every row.
};

}  // namespace

void EmitSchedule(Emitter& emitter, const AttentionSchedule& schedule) {
  AttentionEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
