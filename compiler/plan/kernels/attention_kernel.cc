// Builds the kernel of a kAttention instruction.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/kernel/attention_operands.h"
#include "compiler/kernel/attention_tiling.h"
#include "compiler/plan/kernels/attention_bounds.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/kernels/scalar_ops.h"
#include "compiler/plan/kernels/traffic.h"

namespace hlod::plan {
namespace {

using enum AttentionSchedule::Variable;

// Counting the tiles that a mask keeps looks at no more than this many along each side.
constexpr int64_t kMaxSampledTiles = 64;

Dims Extents(const AttentionOperands& operands) {
  int64_t features = 1;
  for (const Instruction* x : operands.by_row) features = std::max(features, x->dims()[2]);
  for (const Instruction* x : operands.weighed) features = std::max(features, x->dims()[2]);
  return {operands.batch() / operands.repeats(), operands.rows(), operands.columns(), features,
          operands.splits * operands.repeats()};
}

class AttentionKernelBuilder {
 public:
  AttentionKernelBuilder(const Scope& scope, const Instruction& attention)
      : scope_(scope),
        operands_(AttentionOperands::Of(attention)),
        outputs_(scope.BuffersOf(attention)),
        builder_(scope, Extents(operands_)),
        graph_(builder_.graph()),
        batch_(operands_.gives_terms() ? variable(kBatch) * operands_.repeats() + variable(kSplit)
                                       : variable(kBatch)) {}

  DraftStep Build() && {
    const NodeId is_tame = AddParts();
    schedule_ = TileAttention(operands_, graph_, parts_, scope_.target);
    builder_.kernel().threads = schedule_.warps * kWarpSize;
    builder_.kernel().dynamic_shared_bytes = SharedBytes(schedule_, graph_, parts_);
    return std::move(*this).Finish(is_tame);
  }

  // Hopper's form of what Build has given. Its tiles are others, and so are the bounds on its mask.
  std::optional<DraftStep> BuildForWarpgroups(const DraftStep& portable) && {
    for (const BufferId input : portable.inputs) builder_.Input(input);
    const NodeId is_tame = AddParts();
    const auto tiling = TileForWarpgroups(operands_, graph_, parts_, scope_.target);
    if (!tiling) return std::nullopt;
    schedule_ = tiling->schedule;
    Kernel& kernel = builder_.kernel();
    kernel.warpgroups = tiling->groups;
    kernel.threads = tiling->groups.threads();
    kernel.dynamic_shared_bytes = tiling->shared_bytes;
    kernel.portable = {*portable.as<KernelStep>()->kernel};
    return std::move(*this).Finish(is_tame);
  }

  DraftStep BuildTerms() && {
    AddProducts();
    AddSoftmaxAndSums();
    const NodeId below = graph_.Binary(Opcode::kSubtract, parts_.score, parts_.maximum);
    const NodeId scale = graph_.Binary(Opcode::kMultiply, parts_.factor, Real(std::numbers::log2e));
    parts_.exponential = graph_.Op(Opcode::kExp2, Type::kF32,
                                   std::array{graph_.Binary(Opcode::kMultiply, below, scale)},
                                   static_cast<int64_t>(Accuracy::kFewUlps));
    parts_.term = FormulaAt(variable(kRow), variable(kColumn))[AttentionOperands::kFirstWeight];
    parts_.total = Given(kRow, kColumn);
    const Index line = variable(kBatch) * operands_.rows() + variable(kRow);
    AddResult(0, line * operands_.columns() + variable(kColumn), parts_.total);

    const AttentionTermsSchedule schedule = TileTerms(operands_, graph_, parts_, scope_.target);
    Kernel& kernel = builder_.kernel();
    kernel.attention = parts_;
    kernel.schedule = schedule;
    kernel.threads = schedule.warps * kWarpSize;
    kernel.blocks = schedule.batch * schedule.row_tiles() * schedule.column_tiles();
    kernel.dynamic_shared_bytes = SharedBytes(schedule, graph_, parts_);
    const int64_t bytes_moved = BytesMoved(schedule);
    DraftStep step = std::move(builder_).Finish();
    step.bytes_moved = bytes_moved;
    return step;
  }

 private:
  // Returns the formula's kIsTame.
  NodeId AddParts() {
    AddProducts();
    const NodeId is_tame = AddSoftmaxAndSums();
    AddStores();
    return is_tame;
  }

  DraftStep Finish(NodeId is_tame) && {
    BoundMask();
    if (parts_.may_keep != kTrue) AddInspections(is_tame);
    schedule_.last_rows_first = KeptShare(schedule_.row_tiles() - 1) > KeptShare(0) ? 1 : 0;
    parts_.kept_share = KeptShare();

    Kernel& kernel = builder_.kernel();
    kernel.attention = parts_;
    kernel.schedule = schedule_;
    kernel.blocks = schedule_.batch * schedule_.row_tiles() * schedule_.splits;
    // One form may inspect arrays that the other has no need of.
    for (Kernel& portable : kernel.portable) portable.inputs = kernel.inputs;
    const int64_t bytes_moved = BytesMoved();
    DraftStep step = std::move(builder_).Finish();
    step.bytes_moved = bytes_moved;
    return step;
  }

  const Index& variable(int number) const { return builder_.variable(number); }
  NodeId Given(int first, int second) {
    return graph_.Given(Type::kF32,
                        OnlyVariable(kBatch) | OnlyVariable(first) | OnlyVariable(second));
  }

  AttentionMatrix Matrix(const Instruction& matrix, AttentionSchedule::Variable position) {
    const NodeId element =
        builder_.Element(matrix, {batch_, variable(position), variable(kFeature)});
    return MatrixOf(graph_, element, matrix.dims()[2], position);
  }

  void AddProducts() {
    for (size_t i = 0; i < operands_.by_row.size(); ++i) {
      parts_.products.push_back({Matrix(*operands_.by_row[i], kRow),
                                 Matrix(*operands_.by_column[i], kColumn), Given(kRow, kColumn)});
    }
  }

  // `unknown` stands for the products and the exponential, if it is a node.
  std::vector<NodeId> FormulaAt(const Index& row, const Index& column, NodeId unknown = kNoNode) {
    std::vector<NodeId> arguments;
    arguments.reserve(operands_.formula->parameters.size());
    for (const AttentionParts::Product& product : parts_.products)
      arguments.push_back(product.result);
    arguments.push_back(parts_.exponential);
    arguments.push_back(parts_.is_forward() ? parts_.reciprocal : Real(1));
    arguments.insert(arguments.end(), {parts_.maximum, parts_.total});
    if (unknown != kNoNode) std::ranges::fill(arguments, unknown);
    for (const Instruction* extra : operands_.extras) {
      arguments.push_back(builder_.Element(*extra, {batch_, row, column}));
    }
    return Apply(graph_, *operands_.formula, arguments,
                 operands_.rounds_correctly ? Accuracy::kFull : Accuracy::kFewUlps);
  }

  // Returns the formula's kIsTame.
  NodeId AddSoftmaxAndSums() {
    parts_.exponential = Given(kRow, kColumn);
    parts_.total = Given(kRow, kSplit);
    if (operands_.maxima == nullptr) {
      parts_.maximum = Given(kRow, kSplit);
      parts_.reciprocal = Given(kRow, kSplit);
    } else {
      parts_.maximum =
          builder_.Element(*operands_.maxima, {batch_, variable(kRow), variable(kColumn)});
    }
    const std::vector<NodeId> results = FormulaAt(variable(kRow), variable(kColumn));
    parts_.score = results[AttentionOperands::kScore];
    parts_.factor = results[AttentionOperands::kFactor];
    parts_.keep = results[AttentionOperands::kKeep];
    parts_.threshold = results[AttentionOperands::kThreshold];
    if (parts_.is_forward() && results[AttentionOperands::kScale] != parts_.reciprocal) {
      parts_.shift = results[AttentionOperands::kShift];
      parts_.scale = results[AttentionOperands::kScale];
    }
    for (size_t i = 0; i < operands_.weighed.size(); ++i) {
      parts_.sums.push_back({results[AttentionOperands::kFirstWeight + i],
                             Matrix(*operands_.weighed[i], kColumn), Given(kRow, kFeature),
                             operands_.widens[i] != 0 ? Type::kF32 : operands_.weighed[i]->type()});
    }
    if (parts_.sums.empty() && !parts_.is_forward()) {
      parts_.term = results[AttentionOperands::kFirstWeight];
    } else if (!parts_.sums.empty() && parts_.is_forward() && operands_.splits > 1) {
      parts_.sums[0].weight =
          graph_.Binary(Opcode::kMultiply, parts_.sums[0].weight, parts_.reciprocal);
    }
    return results[AttentionOperands::kIsTame];
  }

  NodeId Real(double value) { return graph_.Constant(Type::kF32, EncodeFloat(Type::kF32, value)); }

  // `number` is the element's in the order that the result's strides refer to.
  void AddResult(size_t result, const Index& number, NodeId value) {
    IndexPool& indices = builder_.indices();
    const auto& [shape, strides] = operands_.results[result];
    Position position;
    for (int64_t d = 0; d < shape.rank(); ++d) {
      position.push_back(indices.Remainder(indices.Quotient(number, strides[d]), shape.dims[d]));
    }
    builder_.AddStore(outputs_[result], indices.Flatten(position, shape.dims),
                      graph_.Convert(value, shape.type));
  }

  void AddStores() {
    const Index line = (variable(kBatch) * operands_.splits + variable(kSplit)) * operands_.rows() +
                       variable(kRow);
    for (size_t i = 0; i < parts_.sums.size(); ++i) {
      NodeId value = parts_.sums[i].result;
      if (operands_.divides_sum) {
        value = graph_.Binary(Opcode::kMultiply, value, Reciprocal(parts_.total));
      } else if (std::ranges::binary_search(graph_.Reachable({&parts_.sums[i].weight, 1}),
                                            parts_.reciprocal)) {
        value = graph_.Binary(Opcode::kMultiply, value, parts_.reciprocal);
      }
      AddResult(i, line * parts_.sums[i].by_column.features + variable(kFeature), value);
    }
    if (parts_.is_forward()) builder_.AddStore(outputs_[parts_.sums.size()], line, parts_.maximum);
    if (parts_.is_forward() || parts_.sums.empty()) {
      builder_.AddStore(outputs_.back(), line, parts_.total);
    }
  }

  NodeId Reciprocal(NodeId x) {
    return graph_.Op(Opcode::kDivide, Type::kF32, std::array{Real(1), x},
                     static_cast<int64_t>(Accuracy::kFewUlps));
  }

  void AddInspections(NodeId is_tame) {
    for (std::vector pending = {is_tame}; !pending.empty();) {
      const NodeId condition = pending.back();
      pending.pop_back();
      const Node& node = graph_[condition];
      if (node.kind == Node::kOp && node.opcode == Opcode::kAnd) {
        pending.insert(pending.end(), {node.operands[0], node.operands[1]});
      } else if (condition != kTrue) {
        Inspect({condition});
      }
    }
    if (!parts_.is_forward()) {
      Inspect({graph_.Compare(Direction::kGt, parts_.maximum, parts_.threshold)});
    }
    for (const auto& [instruction, is_by_column, exponent] : operands_.limits) {
      const AttentionSchedule::Variable position = is_by_column ? kColumn : kRow;
      const int64_t features = instruction->dims()[2];
      const Index feature = features == 1 ? Index(0) : variable(kFeature);
      const NodeId element =
          builder_.Element(*instruction, {variable(kBatch), variable(position), feature});
      const NodeId size =
          graph_.Op(Opcode::kAbs, Type::kF32, std::array{graph_.Convert(element, Type::kF32)});
      Inspect({graph_.Compare(Direction::kLe, size, Real(std::ldexp(1.0, exponent))), features,
               features > 1 && MatrixOf(graph_, element, features, position).is_transposed});
    }
  }

  // Tests that run over the same places become one.
  void Inspect(const AttentionParts::Inspection& inspection) {
    const auto places = [&](const AttentionParts::Inspection& x) {
      return std::tuple(graph_[x.holds].variables & (OnlyVariable(kRow) | OnlyVariable(kColumn)),
                        x.features, x.is_transposed);
    };
    const auto known = std::ranges::find(parts_.inspections, places(inspection), places);
    if (known == parts_.inspections.end()) return parts_.inspections.push_back(inspection);
    known->holds = graph_.And(known->holds, inspection.holds);
  }

  void BoundMask() {
    IndexPool& indices = builder_.indices();
    const Index row_tile = indices.NewVariable(schedule_.row_tiles());
    const Index column_tile = indices.NewVariable(schedule_.column_tiles());
    const auto within = [&](int64_t tile, int64_t length) {
      return indices.NewVariable(length > AttentionSchedule::kShort ? tile : length);
    };
    const Index row = within(schedule_.tile_rows(), schedule_.rows);
    const Index column = within(schedule_.tile_columns, schedule_.columns);
    const VariableSet in_tile = OnlyVariable(kVariableCount) | OnlyVariable(kVariableCount + 1);
    const NodeId keep = FormulaAt(row_tile * schedule_.tile_rows() + row,
                                  column_tile * schedule_.tile_columns + column,
                                  graph_.Given(Type::kF32, in_tile))[AttentionOperands::kKeep];
    const Verdict verdict = BoundCondition(graph_, keep, in_tile);
    parts_.may_keep = verdict.may_hold;
    parts_.must_keep = verdict.must_hold;
  }

  // The share of the column tiles that a block visits; 1 if that depends on data.
  double KeptShare(int64_t row_tile) const {
    const std::vector<NodeId> nodes = graph_.Reachable({&parts_.may_keep, 1});
    const int64_t samples = std::min(schedule_.column_tiles(), kMaxSampledTiles);
    Dims point(graph_.indices().variable_count());
    point[kRowTile] = row_tile;
    Dims kept;
    for (int64_t i = 0; i < samples; ++i) {
      point[kColumnTile] = i * schedule_.column_tiles() / samples;
      if (EvaluateVerdict(graph_, nodes, point).value_or(true)) kept.push_back(i);
    }
    // A split that the mask leaves nothing of goes through all of its tiles.
    if (std::ssize(kept) * schedule_.column_tiles() < schedule_.splits * samples) return 1;
    return static_cast<double>(kept.back() - kept.front() + 1) / samples;
  }

  double KeptShare() const {
    const int64_t samples = std::min(schedule_.row_tiles(), kMaxSampledTiles);
    double sum = 0;
    for (int64_t i = 0; i < samples; ++i) sum += KeptShare(i * schedule_.row_tiles() / samples);
    return sum / samples;
  }

  // Every block reads its own rows once, and all that goes with the tiles that it visits. It
  // inspects what goes with the others.
  int64_t BytesMoved() const {
    const auto row_blocks = static_cast<double>(schedule_.row_tiles());
    const double visited = parts_.kept_share * schedule_.columns;
    std::vector<double> read(builder_.inputs().size());
    const auto count = [&](const std::vector<NodeId>& roots, int64_t features, double columns) {
      for (const NodeId id : graph_.Reachable(roots)) {
        const Node& load = graph_[id];
        if (load.kind != Node::kLoad) continue;
        const auto varies = [&](int v) { return (load.variables & OnlyVariable(v)) != 0; };
        read[load.immediate] +=
            ByteWidth(load.type) * schedule_.batch * (varies(kRow) ? schedule_.rows : row_blocks) *
            (varies(kColumn) ? columns : schedule_.splits) * (varies(kFeature) ? features : 1);
      }
    };
    count(parts_.Formula(), 1, visited);
    for (const AttentionMatrix& matrix : parts_.Streamed())
      count({matrix.element}, matrix.features, visited);
    for (const AttentionParts::Product& product : parts_.products) {
      count({product.by_row.element}, product.by_row.features, visited);
    }
    for (const AttentionParts::Inspection& inspection : parts_.inspections) {
      if (visited == schedule_.columns) break;
      count({inspection.holds}, inspection.features, schedule_.columns - visited);
    }
    return BytesMoved(read);
  }

  // Every block reads what goes with its tile, and again for each repeat if that differs.
  int64_t BytesMoved(const AttentionTermsSchedule& schedule) const {
    std::vector<double> read(builder_.inputs().size());
    const auto count = [&](NodeId root, int64_t features) {
      for (const NodeId id : graph_.Reachable({&root, 1})) {
        const Node& load = graph_[id];
        if (load.kind != Node::kLoad) continue;
        const auto times = [&](int v, double if_varies, double otherwise) {
          return (load.variables & OnlyVariable(v)) != 0 ? if_varies : otherwise;
        };
        read[load.immediate] += ByteWidth(load.type) * schedule.batch *
                                times(kRow, schedule.rows, schedule.row_tiles()) *
                                times(kColumn, schedule.columns, schedule.column_tiles()) *
                                times(kFeature, features, 1) * times(kSplit, schedule.repeats, 1);
      }
    };
    count(parts_.term, 1);
    for (const AttentionParts::Product& product : parts_.products) {
      count(product.by_row.element, product.by_row.features);
      count(product.by_column.element, product.by_column.features);
    }
    return BytesMoved(read);
  }

  // Given what is read of each input.
  int64_t BytesMoved(const std::vector<double>& read) const {
    double total = 0;
    for (size_t i = 0; i < read.size(); ++i) {
      const int64_t size = scope_.draft.bytes(builder_.inputs()[i]);
      total += size < kCachedBytes ? std::min<double>(read[i], size) : read[i];
    }
    for (const BufferId output : outputs_) total += scope_.draft.bytes(output);
    return static_cast<int64_t>(std::min(total, 0x1p62));
  }

  const Scope& scope_;
  const AttentionOperands operands_;
  const BufferIds& outputs_;
  KernelBuilder builder_;
  Graph& graph_;
  const Index batch_;  // Of the operands.
  AttentionParts parts_;
  AttentionSchedule schedule_{};
};

}  // namespace

DraftSequence AttentionKernels(const Scope& scope, const Instruction& attention) {
  AttentionKernelBuilder builder(scope, attention);
  const AttentionOperands operands = AttentionOperands::Of(attention);
  if (operands.gives_terms()) return {std::move(builder).BuildTerms()};
  DraftStep portable = std::move(builder).Build();
  if (!SuitsWarpgroups(operands, scope.target)) return {std::move(portable)};
  return {AttentionKernelBuilder(scope, attention).BuildForWarpgroups(portable).value_or(portable)};
}

}  // namespace hlod::plan
