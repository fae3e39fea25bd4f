// Emits a block's coordinates, and its search for the tiles that the mask keeps.
#include "gpu/codegen/products/attention_block.h"

#include <algorithm>
#include <utility>

#include "compiler/hlo/shape.h"
#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"

namespace hlod::codegen {
namespace {

using enum AttentionSchedule::Variable;

// In one turn of an inspection a thread takes this many neighbours, on this many lines of a matrix.
constexpr int64_t kInspectedRun = 8;
constexpr int64_t kInspectedLines = 4;

}  // namespace

Value Uniform(Value condition) { return Ne(Ballot(condition), 0); }

NodeId ZeroOutside(Graph& graph, NodeId element, NodeId is_inside) {
  const Node node = graph[element];
  if (node.kind != Node::kLoad) return graph.Select(is_inside, element, graph.Zero(node.type));
  if (node.operands[0] == is_inside) return element;
  return graph.Load(node.type, node.immediate, node.index, graph.And(node.operands[0], is_inside));
}

F32Operands F32OperandsOf(int64_t rows, int64_t columns, int64_t features) {
  if (std::min({rows, columns, features}) > 1) return F32Operands::kRound;
  return rows > columns ? F32Operands::kKeepMirrored : F32Operands::kKeep;
}

AttentionBlock::AttentionBlock(Emitter& emitter, const AttentionSchedule& schedule,
                               const AttentionParts& parts)
    : emitter_(emitter),
      graph_(emitter.graph()),
      schedule_(schedule),
      parts_(parts),
      column_tiles_(emitter.StepsAlong(kColumn, schedule.column_tiles())),
      splits_(emitter.StepsAlong(kSplit, schedule.splits)) {
  const Index group = emitter.StepsAlong(kMember, schedule.batch_group);
  const Index row_tiles = emitter.StepsAlong(kRow, schedule.row_tiles());
  Index block = emitter.block();
  const Index member = emitter.TakeDigit(block, group);
  const Index split = emitter.TakeDigit(block, splits_);
  const Index tile = emitter.TakeDigit(block, row_tiles);
  // As variables of their own they stay simple in the indices of grouped heads.
  const auto own = [&](const Index& index, int64_t extent) {
    return emitter.Variable(emitter.EmitIndex(index), extent);
  };
  batch_ = own(emitter.Times(block, group, schedule.batch) + member, schedule.batch);
  row_tile_ =
      own(schedule.last_rows_first != 0 ? row_tiles - 1 - tile : tile, schedule.row_tiles());
  split_ = own(split, std::min(schedule.splits, schedule.column_tiles()));
  step_count_ = column_tiles_ + splits_ - 1;
  emitter.TakeDigit(step_count_, splits_);
  if (!splits_.is_constant()) step_count_ = own(step_count_, schedule.column_tiles() + 1);
}

Index AttentionBlock::ColumnTile(const Index& step) const {
  return emitter_.Times(step, splits_, schedule_.column_tiles()) + split_;
}

Point::Coordinate AttentionBlock::Row(const Index& in_tile) const {
  return emitter_.Along(kRow, row_tile_ * schedule_.tile_rows() + in_tile, schedule_.rows);
}

Point::Coordinate AttentionBlock::Column(const Index& step, const Index& in_tile) const {
  return emitter_.Along(kColumn, ColumnTile(step) * schedule_.tile_columns + in_tile,
                        schedule_.columns);
}

Point AttentionBlock::At(Coordinate row, Coordinate column, Coordinate feature) const {
  return emitter_.At({{batch_}, std::move(row), std::move(column), std::move(feature), {split_}});
}

NodeId AttentionBlock::OfTile(NodeId verdict, const Coordinate& tile) const {
  Point point = emitter_.At({{batch_}, {}, {}, {}, {}, {row_tile_}, tile});
  return graph_.And(tile.guard, point(verdict));
}

NodeId AttentionBlock::IsPlain(const Index& step) const {
  return OfTile(parts_.must_keep,
                {ColumnTile(step), Column(step, schedule_.tile_columns - 1).guard});
}

Steps AttentionBlock::AllSteps() const {
  IrBuilder& ir = emitter_.ir();
  return {ir.Integer(Type::kS32, 0), emitter_.EmitIndex(step_count_ - 1)};
}

Steps AttentionBlock::StepsToVisit() const {
  const Steps all = AllSteps();
  if (parts_.may_keep == kTrue || step_count_ == 1) return all;
  const Steps kept = KeptSteps();
  if (parts_.inspections.empty()) return kept;
  IrBuilder& ir = emitter_.ir();
  Value fails = ir.Bits(Type::kPred, 0);
  for (const AttentionParts::Inspection& inspection : parts_.inspections) {
    fails = fails | ir.Not(Passes(inspection, kept));
  }
  fails = Uniform(BarrierAny(fails));
  return {Select(fails, all.first, kept.first), Select(fails, all.last, kept.last)};
}

// If the mask keeps nothing, the last step alone. A lane looks at each.
Steps AttentionBlock::KeptSteps() const {
  IrBuilder& ir = emitter_.ir();
  const Index lane = emitter_.Remainder(emitter_.thread(), kWarpSize);
  const Steps all = AllSteps();
  const auto look = [&](const Index& turn, const Values& so_far) {
    const Index step = turn * kWarpSize + lane;
    const Value number = emitter_.EmitIndex(step);
    const NodeId may_keep =
        OfTile(parts_.may_keep, emitter_.Below(ColumnTile(step), column_tiles_));
    return Select(emitter_.Emit(may_keep),
                  {ir.Binary(Opcode::kMinimum, so_far[0], number),
                   ir.Binary(Opcode::kMaximum, so_far[1], number)},
                  so_far);
  };
  const Values found = emitter_.Loop(emitter_.Quotient(step_count_ + (kWarpSize - 1), kWarpSize),
                                     {all.last, all.first}, look, Unrolling::kNever);
  const Value first = ir.Asm("redux.sync.min.s32 $0, $1, -1;", {Type::kS32}, {found[0]})[0];
  const Value last = ir.Asm("redux.sync.max.s32 $0, $1, -1;", {Type::kS32}, {found[1]})[0];
  return {first, ir.Binary(Opcode::kMaximum, first, last)};
}

// Whether it holds at this thread's share of the places that go with the skipped tiles.
Value AttentionBlock::Passes(const AttentionParts::Inspection& inspection,
                             const Steps& kept) const {
  const VariableSet variables = graph_[inspection.holds].variables;
  const bool by_column = (variables & OnlyVariable(kColumn)) != 0;
  // A tile is a matrix of lines, along which neighbours lie side by side.
  struct Side {
    AttentionSchedule::Variable variable;
    int64_t extent;
  };
  Side across = {kRow, (variables & OnlyVariable(kRow)) != 0 ? schedule_.tile_rows() : 1};
  Side along = {kColumn, by_column ? schedule_.tile_columns : 1};
  if (inspection.features > 1) {
    if (by_column) across = along;
    along = {kFeature, RoundUp(inspection.features, kInspectedRun)};
    if (inspection.is_transposed) std::swap(across, along);
  }
  const int64_t run = std::min(kInspectedRun, along.extent);
  const int64_t lines = inspection.features > 1 ? std::min(kInspectedLines, across.extent) : 1;
  const Dims dims = {by_column ? most_steps() : 1, across.extent / lines, along.extent / run};
  const Index places = (by_column ? step_count_ : 1) * (dims[1] * dims[2]);

  const auto holds_from = [&](const Position& place) {
    NodeId all = kTrue;
    for (int64_t i = 0; i < lines * run; ++i) {
      Position in_tile(kFeature + 1);
      in_tile[across.variable] = place[1] * lines + i / run;
      in_tile[along.variable] = place[2] * run + i % run;
      const Coordinate row = Row(in_tile[kRow]);
      const Coordinate column = by_column ? Column(place[0], in_tile[kColumn]) : Coordinate{};
      const Coordinate feature = emitter_.Below(in_tile[kFeature], inspection.features);
      const NodeId exists = graph_.And(graph_.And(row.guard, column.guard), feature.guard);
      all =
          graph_.And(all, graph_.Select(exists, At(row, column, feature)(inspection.holds), kTrue));
    }
    return emitter_.Emit(std::span(&all, 1));
  };
  const int64_t threads = emitter_.kernel().threads;
  const auto take_turn = [&](const Index& turn, const Values& so_far) {
    const Coordinate number = emitter_.Below(turn * threads + emitter_.thread(), places);
    const Position place = graph_.indices().Unflatten(number.index, dims);
    const Value step = emitter_.EmitIndex(place[0]);
    const Value is_skipped = by_column ? Lt(step, kept.first) | Gt(step, kept.last) : Skips(kept);
    return emitter_.IfElse(
        graph_.And(number.guard, emitter_.Wrap(is_skipped)),
        [&] { return Values{so_far[0] & holds_from(place)[0]}; }, [&] { return so_far; });
  };
  return emitter_.Loop(emitter_.Quotient(places + (threads - 1), threads),
                       {emitter_.ir().Bits(Type::kPred, 1)}, take_turn, Unrolling::kNever)[0];
}

}  // namespace hlod::codegen
