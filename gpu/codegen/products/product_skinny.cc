// The wide operand is the left one of each tensor-core instruction, whichever it is in the dot. An
// instruction only needs both operands to agree on the order of k, and the order of its rows is
// ours to choose, so every thread can take its elements as whole 16-byte vectors of memory.
#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/products/matrix_instructions.h"
#include "gpu/codegen/products/product.h"
#include "gpu/codegen/schedules/reduction_passes.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

constexpr int64_t kGroups = 8;  // Of four lanes, in a warp.
constexpr int64_t kTermsEach = SkinnyProductSchedule::kWarpDepth / 4;
constexpr int64_t kSumsEach = 4;  // In one instruction.
// What the memory delivers in a few microseconds, and the L2 cache easily holds.
constexpr int64_t kPrefetchedBytes = 12 << 20;
constexpr int64_t kPrefetchStep = 64;  // The bytes that the cache fetches at once.

// Operands as tensor cores take them: f16 and bf16 two to a word, f32 rounded to TF32.
Values OperandWords(const Values& elements) {
  Values words;
  for (auto x = elements.begin(); x != elements.end(); x += 4 / ByteWidth(x->type)) {
    words.push_back(x->type == Type::kF32
                        ? RoundToTf32(*x)
                        : x->builder->Asm("mov.b32 $0, {$1, $2};", {Type::kU32}, {x[0], x[1]})[0]);
  }
  return words;
}

std::vector<NodeId> LoadsBehind(const Graph& graph, std::span<const NodeId> nodes) {
  std::vector<NodeId> loads = graph.Reachable(nodes);
  std::erase_if(loads, [&](NodeId id) { return graph[id].kind != Node::kLoad; });
  return loads;
}

void Prefetch(Emitter& emitter, NodeId element) {
  const Graph& graph = emitter.graph();
  for (const NodeId id : LoadsBehind(graph, {&element, 1})) {
    // An address that is read from memory may not be there yet.
    if (LoadsBehind(graph, {&id, 1}).size() > 1) continue;
    const Node load = graph[id];
    emitter.If(load.operands[0], [&] {
      const Pointer address = emitter.Element(emitter.Input(load.immediate), load.index, load.type);
      emitter.ir().Asm("prefetch.global.L2 [$0];", {}, {emitter.ir().Address(address)});
    });
  }
}

class SkinnyEmitter {
 public:
  SkinnyEmitter(Emitter& emitter, const SkinnyProductSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        schedule_(schedule),
        type_(emitter.graph()[emitter.kernel().reductions[0].terms[0]].type),
        rows_each_(schedule.tile / kGroups),
        columns_each_(CeilDiv(schedule.narrow, kGroups)),
        run_(is_along_k() ? kVectorBytes / ByteWidth(type_) : 4),
        warps_(emitter.kernel().threads / kWarpSize),
        pitch_(schedule.tile + 4),
        warp_(emitter.Quotient(emitter.thread(), kWarpSize)),
        group_(emitter.Remainder(emitter.Quotient(emitter.thread(), 4), kGroups)),
        member_(emitter.Remainder(emitter.thread(), 4)),
        matrix_{{emitter.Quotient(emitter.block(), schedule.tiles().count())}},
        tile_(emitter.Remainder(emitter.block(), schedule.tiles().count())),
        shared_(emitter, {Type::kF32}, warps_ * columns_each_ * kGroups * pitch_) {}

  void Emit() {
    Publish(Multiply());
    ir_.Barrier();
    PoolAndStore();
  }

 private:
  // One of the rows of the tile that a group of lanes has.
  struct Row {
    Index group;
    Index number;
  };

  bool is_along_k() const { return schedule_.wide_runs_along_k != 0; }

  Point::Coordinate Narrow(const Index& group, int64_t column) const {
    return emitter_.Along(schedule_.narrow_variable(), group * columns_each_ + column,
                          schedule_.narrow);
  }

  Index PlaceInTile(const Row& row) const {
    return is_along_k() ? row.group + row.number * kGroups : row.group * rows_each_ + row.number;
  }
  Row RowAt(const Index& place) const {
    const int64_t minor = is_along_k() ? kGroups : rows_each_;
    const Index high = emitter_.Quotient(place, minor);
    const Index low = emitter_.Remainder(place, minor);
    return is_along_k() ? Row{low, high} : Row{high, low};
  }

  // The sum for column `number` of a `group`. Neither a warp's writes nor its reads meet in a bank.
  Index SharedIndex(const Index& warp, const Index& group, int64_t number, const Row& row) const {
    return ((warp * columns_each_ + number) * kGroups + group) * pitch_ + row.number * kGroups +
           row.group + emitter_.Quotient(row.number, 4) * 4;
  }

  // Appends the thread's terms of one row or column.
  void AddLine(int64_t operand, const Point::Coordinate& free, const Index& turn,
               std::vector<NodeId>& nodes) {
    const Index first = (turn * warps_ + warp_) * SkinnyProductSchedule::kWarpDepth;
    for (int64_t j = 0; j < kTermsEach; ++j) {
      const Index k = first + (member_ + j / run_ * 4) * run_ + j % run_;
      nodes.push_back(
          ProductTerm(emitter_, operand, matrix_, free, emitter_.Below(k, schedule_.k)));
    }
  }

  // The thread's rows of the wide operand, if the tile is in this part or a later one.
  Values WideWords(const Index& turn, int part, int64_t first_tile) {
    const int64_t count = schedule_.part_tiles[part];
    const auto of_this_part = [&] {
      // With its range narrowed to one part, the tile's number rules out loads from the others.
      const Index tile =
          emitter_.Variable(emitter_.EmitIndex(tile_ - first_tile), count) + first_tile;
      std::vector<NodeId> nodes;
      for (int64_t i = 0; i < rows_each_; ++i) {
        const Index place = tile * schedule_.tile + PlaceInTile({group_, i});
        AddLine(schedule_.wide_operand, emitter_.Below(place, schedule_.wide), turn, nodes);
      }
      return OperandWords(emitter_.Emit(nodes));
    };
    return emitter_.IfElse(emitter_.graph().IsBelow(tile_, first_tile + count), of_this_part,
                           [&] { return WideWords(turn, part + 1, first_tile + count); });
  }

  Values Turn(const Index& turn, const Values& so_far) {
    std::vector<NodeId> narrow;
    for (int64_t j = 0; j < columns_each_; ++j) {
      AddLine(1 - schedule_.wide_operand, Narrow(group_, j), turn, narrow);
    }
    emitter_.Emit(LoadsBehind(emitter_.graph(), narrow));  // In flight along with the others.
    const Values rows = WideWords(turn, 0, 0);
    const Values columns = OperandWords(emitter_.Emit(narrow));
    const int64_t line = std::ssize(columns) / columns_each_;
    Values updated;
    for (int64_t n = 0; n < std::ssize(so_far) / kSumsEach; ++n) {
      const Value* upper = &rows[n / columns_each_ * 2 * line];
      const Value* lower = upper + line;
      const Value* column = &columns[n % columns_each_ * line];
      Values sums = Part(so_far, n, kSumsEach);
      for (int64_t w = 0; w < line; w += 2) {
        sums = MultiplyTiles(type_, {upper[w], lower[w], upper[w + 1], lower[w + 1]},
                             {column[w], column[w + 1]}, sums);
      }
      Append(updated, sums);
    }
    return updated;
  }

  // The sums of each pair of a group's rows with each of the groups' columns.
  Values Multiply() {
    const Values zeros(rows_each_ / 2 * columns_each_ * kSumsEach, ir_.Real(Type::kF32, 0));
    return emitter_.Loop(
        CeilDiv(schedule_.k, warps_ * SkinnyProductSchedule::kWarpDepth), zeros,
        [&](const Index& turn, const Values& so_far) { return Turn(turn, so_far); },
        Unrolling::kNever);
  }

  void Publish(const Values& sums) {
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const int64_t n = i / kSumsEach;
      const Row row = {group_, n / columns_each_ * 2 + i / 2 % 2};
      shared_.Write(SharedIndex(warp_, member_ * 2 + i % 2, n % columns_each_, row), {sums[i]});
    }
  }

  // A thread takes a row and one group's columns. Neighbours take what is near in memory.
  void PoolAndStore() {
    IndexPool& indices = emitter_.graph().indices();
    if (schedule_.wide_operand == 0) {
      ShareOut(emitter_, schedule_.tile * kGroups, [&](const Index& number) {
        const Position at = indices.Unflatten(number, Dims{rows_each_, kGroups, kGroups});
        StoreResults({at[1], at[0]}, at[2]);
      });
      return;
    }
    const Dims dims = {CeilDiv(schedule_.narrow, columns_each_), schedule_.tile};
    ShareOut(emitter_, Product(dims), [&](const Index& number) {
      const Position at = indices.Unflatten(number, dims);
      StoreResults(RowAt(at[1]), at[0]);
    });
  }

  void StoreResults(const Row& row, const Index& group) {
    std::vector<Point> points;
    for (int64_t j = 0; j < columns_each_; ++j) {
      Value sum = shared_.Read(SharedIndex(0, group, j, row))[0];
      for (int64_t warp = 1; warp < warps_; ++warp)
        sum = sum + shared_.Read(SharedIndex(warp, group, j, row))[0];
      Point::Coordinate m =
          emitter_.Below(tile_ * schedule_.tile + PlaceInTile(row), schedule_.wide);
      Point::Coordinate n = Narrow(group, j);
      if (schedule_.wide_operand == 1) std::swap(m, n);
      points.push_back(ProductResult(emitter_, matrix_, m, n, {sum}));
    }
    emitter_.EmitStoresAt(points);
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const SkinnyProductSchedule& schedule_;
  const Type type_;
  const int64_t rows_each_;     // Of the wide side, for a group.
  const int64_t columns_each_;  // Of the narrow side.
  const int64_t run_;           // How many of a thread's terms are neighbours along k.
  const int64_t warps_;
  const int64_t pitch_;
  const Index warp_;
  const Index group_;
  const Index member_;
  const ProductMatrix matrix_;
  const Index tile_;
  const SharedArrays shared_;
};

}  // namespace

void PrefetchWideOperand(Emitter& emitter, const SkinnyProductSchedule& schedule) {
  Graph& graph = emitter.graph();
  const Kernel& kernel = emitter.kernel();
  const int64_t width = ByteWidth(graph[kernel.reductions[0].terms[schedule.wide_operand]].type);
  const int64_t piece = kPrefetchStep / width;
  const int64_t depth =
      std::min(kPrefetchedBytes / (kernel.blocks * schedule.tile * width), schedule.k);
  if (depth < piece) return;
  const bool is_along_k = schedule.wide_runs_along_k != 0;
  const Dims dims =
      is_along_k ? Dims{schedule.tile, depth / piece} : Dims{depth, schedule.tile / piece};
  const Position block =
      graph.indices().Unflatten(emitter.block(), Dims{schedule.batch, schedule.tiles().count()});
  ShareOut(emitter, Product(dims), [&](const Index& number) {
    Position at = graph.indices().Unflatten(number, dims);
    at[1] = at[1] * piece;
    const Index place = block[1] * schedule.tile + at[is_along_k ? 0 : 1];
    Prefetch(emitter, ProductTerm(emitter, schedule.wide_operand, {{block[0]}},
                                  emitter.Below(place, schedule.wide), {at[is_along_k ? 1 : 0]}));
  });
}

void EmitSchedule(Emitter& emitter, const SkinnyProductSchedule& schedule) {
  SkinnyEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
