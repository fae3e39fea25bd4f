// The terms and results of every product, and each block's share of a tiled one.
#include "gpu/codegen/products/product.h"

#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"

namespace hlod::codegen {
namespace {

using enum ProductExtents::Variable;

// A group, and where it begins and ends along the ragged dimension.
struct Group {
  Value number;
  Value begin;
  Value end;
};

// The last group that `is_reached`, which the first always is. What the sizes leave of `extent`
// counts as one more group, and what they ask beyond it is cut off. Each lane takes a group.
Group LastGroup(Emitter& emitter, const Index& batch, int64_t groups, int64_t extent,
                absl::FunctionRef<Value(Value number, Value begin)> is_reached) {
  IrBuilder& ir = emitter.ir();
  const NodeId size = emitter.kernel().reductions[0].terms[2];
  const Type type = emitter.graph()[size].type;
  const Value zero = ir.Integer(type, 0);
  const Value limit = ir.Integer(type, extent);
  const auto add = [&](Value a, Value b) { return ir.Binary(Opcode::kMinimum, a + b, limit); };
  const auto from_below = [&](Value x, int distance) {
    const Value lane = emitter.EmitIndex(emitter.Remainder(emitter.thread(), kWarpSize));
    return Select(Ge(lane, distance),
                  ir.ShuffleValue(Shuffle::kUp, x, ir.Bits(Type::kU32, distance)), zero);
  };
  const auto search = [&](const Index& turn, const Values& so_far) {
    const Value passed = so_far[3];
    const Index own = turn * kWarpSize + emitter.Remainder(emitter.thread(), kWarpSize);
    const Point::Coordinate group = emitter.Below(own, groups);
    const NodeId own_size = emitter.At({{batch}, {}, {}, {}, group})(size);
    Value sum = Select(emitter.Emit(group.guard), emitter.Emit(own_size), limit);
    for (int distance = 1; distance < kWarpSize; distance *= 2)
      sum = add(sum, from_below(sum, distance));
    const Value number = ir.Cast(emitter.EmitIndex(own), type);
    const Values mine = {number, add(passed, from_below(sum, 1)), add(passed, sum)};
    const Value reached =
        ir.Overloaded("ctpop", {Ballot(Le(number, groups) & is_reached(number, mine[1]))});
    Values found;
    for (size_t i = 0; i < mine.size(); ++i) {
      found.push_back(
          Select(Eq(reached, 0), so_far[i], FromLane(mine[i], (reached - 1) & (kWarpSize - 1))));
    }
    found.push_back(FromLane(mine[2], ir.Bits(Type::kU32, kWarpSize - 1)));
    return found;
  };
  const Values found =
      emitter.Loop(CeilDiv(groups + 1, kWarpSize), Values(4, zero), search, Unrolling::kNever);
  return {found[0], found[1], found[2]};
}

}  // namespace

Point ProductPoint(Emitter& emitter, const ProductMatrix& matrix, Point::Coordinate m,
                   Point::Coordinate n, Point::Coordinate k) {
  return emitter.At({matrix.batch, std::move(m), std::move(n), std::move(k), {matrix.group}});
}

NodeId ProductTerm(Emitter& emitter, int operand, const ProductMatrix& matrix,
                   const Point::Coordinate& free, const Point::Coordinate& k) {
  Graph& graph = emitter.graph();
  const NodeId term = emitter.kernel().reductions[0].terms[operand];
  const NodeId value = ProductPoint(emitter, matrix, free, free, k)(term);
  const bool is_guarded_load =
      graph[term].kind == Node::kLoad && (graph[term].variables & OnlyVariable(kK)) != 0;
  return is_guarded_load ? value : graph.Select(k.guard, value, graph.Zero(graph[term].type));
}

Point ProductResult(Emitter& emitter, const ProductMatrix& matrix, Point::Coordinate m,
                    Point::Coordinate n, const Values& totals) {
  Point point = ProductPoint(emitter, matrix, std::move(m), std::move(n), {});
  point.Give(emitter.kernel().reductions[0].results, emitter.Wrap(totals));
  return point;
}

ProductBlock::ProductBlock(Emitter& emitter, const ProductExtents& extents, int64_t tile_m,
                           int64_t tile_n, int64_t matrices)
    : emitter_(emitter), extents_(extents) {
  Graph& graph = emitter.graph();
  const ProductTiles tiles = extents.Tiles(tile_m, tile_n);
  const bool rows_first = extents.RowsComeFirst(tiles);
  Position at = graph.indices().Unflatten(
      emitter.block(),
      Dims{CeilDiv(extents.batch, matrices), extents.results() / extents.batch,
           rows_first ? tiles.along_n : tiles.along_m, rows_first ? tiles.along_m : tiles.along_n});
  if (rows_first) std::swap(at[2], at[3]);
  batch_ = at[0] * matrices;
  group_ = at[1];
  free_ = {Stretch{&graph, at[2] * tile_m, extents.m - at[2] * tile_m},
           Stretch{&graph, at[3] * tile_n, extents.n - at[3] * tile_n}};
  terms_ = {&graph, 0, extents.k};
  if (extents.ragged == kM) FindRows(at[2], tile_m);
  if (extents.ragged == kK) FindTerms();
}

// Group g has the tiles from begin / tile_m + g on. That is enough for each, and a few stay empty.
void ProductBlock::FindRows(const Index& tile, int64_t tile_m) {
  IrBuilder& ir = emitter_.ir();
  const auto tiles_before = [&](Value number, Value begin) {
    return ir.Cast(emitter_.EmitIndex(tile), begin.type) - begin / tile_m - number;
  };
  const Group group =
      LastGroup(emitter_, batch_, extents_.groups, extents_.m,
                [&](Value number, Value begin) { return Ge(tiles_before(number, begin), 0); });
  const Value first = ir.Binary(
      Opcode::kMinimum, group.begin + tiles_before(group.number, group.begin) * tile_m, group.end);
  const Value is_group = Lt(group.number, extents_.groups);
  free_[0].first = emitter_.Variable(first, extents_.m + 1);
  free_[0].length = emitter_.Variable(group.end - first, extents_.m + 1);
  group_ =
      emitter_.Variable(Select(is_group, group.number, ir.Integer(first.type, 0)), extents_.groups);
  has_terms_ = emitter_.Wrap(is_group & Lt(first, group.end));
}

void ProductBlock::FindTerms() {
  const Group group =
      LastGroup(emitter_, batch_, extents_.groups, extents_.k, [&](Value number, Value) {
        return Le(number, emitter_.ir().Cast(emitter_.EmitIndex(group_), number.type));
      });
  terms_.first = emitter_.Variable(group.begin, extents_.k + 1);
  terms_.length = emitter_.Variable(group.end - group.begin, extents_.k + 1);
  has_terms_ = terms_.At(0).guard;
}

ProductMatrix ProductBlock::Matrix(const Index& number) const {
  return {emitter_.Below(batch_ + number, extents_.batch), group_};
}

Index ProductBlock::Turns(int64_t depth) const {
  return emitter_.Quotient(terms_.length + (depth - 1), depth);
}

Values ProductBlock::Loop(const Index& count, const Values& state,
                          absl::FunctionRef<Values(const Index&, const Values&)> body) const {
  const int64_t most = emitter_.graph().indices().RangeOf(count).high;
  if (most == 0) return state;
  if (count.is_constant()) return emitter_.Loop(most, state, body);
  const auto loop = [&] {
    const Value end = emitter_.EmitIndex(count);
    Values first = state;
    first.push_back(emitter_.ir().Integer(end.type, 0));
    Values last = emitter_.DoWhile(first, [&](Values current) {
      const Value counter = current.back();
      current.pop_back();
      current = body(emitter_.Variable(counter, most), current);
      current.push_back(counter + 1);
      current.push_back(Lt(current.back(), end));
      return current;
    });
    last.pop_back();
    return last;
  };
  return emitter_.IfElse(emitter_.graph().IsNonNegative(count - 1), loop, [&] { return state; });
}

}  // namespace hlod::codegen
