// Operands reach shared memory through registers, so they may be any fused expression. Each has two
// tiles there, which lets a turn of the loop get by with one barrier.
#include <algorithm>
#include <array>

#include "config/target.h"
#include "gpu/codegen/products/matrix_instructions.h"
#include "gpu/codegen/products/product.h"
#include "gpu/codegen/schedules/reduction_passes.h"
#include "gpu/codegen/schedules/schedules.h"
#include "gpu/codegen/schedules/warp_matrix.h"

namespace hlod::codegen {
namespace {

constexpr int64_t kStepBytes = 32;  // Of one instruction, along k.
constexpr int64_t kStrip = 16;      // The places of m or n whose operands are read together.

// One operand's two tiles in shared memory.
class OperandTiles {
 public:
  struct Place {
    Index free;
    Index k;
  };

  OperandTiles(Emitter& emitter, const TensorProductSchedule& schedule, int operand, Pointer shared)
      : emitter_(emitter),
        is_rhs_(operand == 1),
        type_(emitter.graph()[emitter.kernel().reductions[0].terms[operand]].type),
        lines_(schedule.LinesOf(operand)),
        vector_(kVectorBytes / schedule.width),
        memory_(emitter.ir().Offset(
            shared, operand * 2 * schedule.LinesOf(0).elements() * schedule.width)) {
    const bool runs_along_k =
        (operand == 0 ? schedule.lhs_runs_along_k : schedule.rhs_runs_along_k) != 0;
    if (runs_along_k == lines_.run_along_k) {
      TakeVectors(schedule.threads());
    } else {
      TakeVectorsOfNeighbouringLines(schedule.threads());
    }
  }

  Type type() const { return type_; }

  // The elements that this thread puts into a tile.
  std::vector<Place> OwnElements() const {
    std::vector<Place> elements;
    for (const auto& [free, k] : places_) {
      for (int64_t i = 0; i < vector_; ++i)
        elements.push_back(lines_.run_along_k ? Place{free, k + i} : Place{free + i, k});
    }
    return elements;
  }

  void Write(const Index& tile, Values own_elements) const {
    if (type_ == Type::kF32)
      std::ranges::transform(own_elements, own_elements.begin(), RoundToTf32);
    for (size_t i = 0; i < places_.size(); ++i)
      emitter_.ir().Store(At(tile, places_[i]), Part(own_elements, i, vector_));
  }

  // A strip's words for one instruction, in the order of its registers. For the lhs that is the
  // upper and lower half for each half of the step, and for the rhs the other way round.
  Values Read(const Index& tile, const Index& strip, int64_t step) const {
    const int64_t k = step * 2 * vector_;
    Position lane = emitter_.graph().indices().Unflatten(
        emitter_.Remainder(emitter_.thread(), kWarpSize), Dims{2, 2, 8});
    if (is_rhs_) std::swap(lane[0], lane[1]);
    const Place corner = {strip + lane[1] * 8, lane[0] * vector_ + k};
    if (lines_.run_along_k)
      return LoadTiles(emitter_.ir(), At(tile, {corner.free + lane[2], corner.k}), false);
    if (type_ != Type::kF32)
      return LoadTiles(emitter_.ir(), At(tile, {corner.free, corner.k + lane[2]}), true);

    // Only halves of words can be transposed on the way.
    const Index group = emitter_.Remainder(emitter_.Quotient(emitter_.thread(), 4), 8);
    const Index member = emitter_.Remainder(emitter_.thread(), 4);
    Values words;
    for (int64_t i = 0; i < 4; ++i) {
      const Place place = {strip + group + i % 2 * 8, member + k + i / 2 * vector_};
      words.push_back(emitter_.ir().Load(At(tile, place), Type::kU32));
    }
    if (is_rhs_) std::swap(words[1], words[2]);
    return words;
  }

 private:
  void TakeVectors(int64_t threads) {
    IndexPool& indices = emitter_.graph().indices();
    const int64_t each = lines_.length / vector_;
    // Eight threads write at once. Two short lines miss each other's banks if they are four apart.
    const int64_t apart = each == 4 ? 4 : 1;
    for (int64_t first = 0; first < lines_.count * each; first += threads) {
      const Position p = indices.Unflatten(emitter_.thread() + first,
                                           Dims{lines_.count / 2 / apart, apart, 2, each});
      const Index line = (p[0] * 2 + p[2]) * apart + p[1];
      places_.push_back(lines_.run_along_k ? Place{line, p[3] * vector_}
                                           : Place{p[3] * vector_, line});
    }
  }

  // A thread loads words across up to four lines, and so transposes bytes in its registers.
  void TakeVectorsOfNeighbouringLines(int64_t threads) {
    IndexPool& indices = emitter_.graph().indices();
    const int64_t each = lines_.length / vector_;
    const int64_t together = std::min<int64_t>(lines_.count * each / threads, 4);
    for (int64_t first = 0; first < lines_.count * each / together; first += threads) {
      const Position p = indices.Unflatten(emitter_.thread() + first,
                                           Dims{each / 4, lines_.count / together / 2, 4, 2});
      for (int64_t i = 0; i < together; ++i)
        places_.push_back({(p[1] * 2 + p[3]) * together + i, (p[0] * 4 + p[2]) * vector_});
    }
  }

  Pointer At(const Index& tile, const Place& place) const {
    const Index offset = lines_.run_along_k ? place.free * lines_.pitch + place.k
                                            : place.k * lines_.pitch + place.free;
    return emitter_.Element(memory_, tile * lines_.elements() + offset, type_);
  }

  Emitter& emitter_;
  const bool is_rhs_;
  const Type type_;
  const TensorProductSchedule::Lines lines_;
  const int64_t vector_;
  const Pointer memory_;
  std::vector<Place> places_;  // Where this thread's vectors start.
};

class TensorEmitter {
 public:
  TensorEmitter(Emitter& emitter, const TensorProductSchedule& schedule, Pointer shared)
      : emitter_(emitter),
        ir_(emitter.ir()),
        schedule_(schedule),
        sums_(ir_, "sums", schedule.warp_rows(), schedule.warp_columns()),
        block_(emitter, schedule, schedule.tile_m, schedule.tile_n),
        operands_{OperandTiles(emitter, schedule, 0, shared),
                  OperandTiles(emitter, schedule, 1, shared)} {
    const Position warp = emitter.graph().indices().Unflatten(
        emitter.Quotient(emitter.thread(), kWarpSize),
        Dims{schedule.tile_m / schedule.warp_rows(), schedule.tile_n / schedule.warp_columns()});
    warp_row_ = warp[0] * schedule.warp_rows();
    warp_column_ = warp[1] * schedule.warp_columns();
  }

  void Emit() {
    sums_.Clear();
    emitter_.If(block_.has_terms(), [&] { AddTerms(); });
    const WarpMatrix sums = sums_.Read();
    for (int64_t row = 0; row < sums.rows(); row += 2) StoreRows(sums, row);
  }

 private:
  using Terms = std::array<std::vector<NodeId>, 2>;

  bool are_bytes() const { return schedule_.width == 1; }

  void AddTerms() {
    const Index last = block_.Turns(schedule_.depth) - 1;
    Write(0, StartLoading(0));
    block_.Loop(last, {}, [&](const Index& turn, const Values&) {
      const Terms next = StartLoading(turn + 1);
      // Here it also keeps the assembler from starting those loads any later.
      ir_.Barrier();
      const Index tile = emitter_.Remainder(turn, 2);
      Multiply(tile);
      Write(1 - tile, next);
      return Values();
    });
    ir_.Barrier();
    Multiply(emitter_.Remainder(last, 2));
  }

  // Emits the loads alone: to compute with them now would be to wait for them.
  Terms StartLoading(const Index& turn) {
    Terms terms;
    std::vector<NodeId> loads;
    for (const int operand : {0, 1}) {
      for (const auto& [free, k] : operands_[operand].OwnElements()) {
        terms[operand].push_back(ProductTerm(emitter_, operand, block_.Matrix(),
                                             block_.Free(operand, free),
                                             block_.Term(turn * schedule_.depth + k)));
      }
      std::ranges::copy_if(emitter_.graph().Reachable(terms[operand]), back_inserter(loads),
                           [&](NodeId id) { return emitter_.graph()[id].kind == Node::kLoad; });
    }
    emitter_.Emit(loads);
    return terms;
  }

  void Write(const Index& tile, const Terms& terms) {
    for (const int operand : {0, 1}) operands_[operand].Write(tile, emitter_.Emit(terms[operand]));
  }

  void Multiply(const Index& tile) {
    const Type left = operands_[0].type();
    for (int64_t step = 0; step < schedule_.depth * schedule_.width / kStepBytes; ++step) {
      std::vector<Values> columns;
      for (int64_t first = 0; first < sums_.warp_columns(); first += kStrip) {
        const Values words = operands_[1].Read(tile, warp_column_ + first, step);
        columns.push_back({words[0], words[1]});
        columns.push_back({words[2], words[3]});
      }
      for (int64_t first = 0; first < sums_.warp_rows(); first += kStrip) {
        const Values rows = operands_[0].Read(tile, warp_row_ + first, step);
        for (size_t j = 0; j < columns.size(); ++j) {
          const std::string sums = sums_.Blocks(first, 8 * j, 1);
          if (are_bytes()) {
            MultiplyByteTilesInto(sums, left, operands_[1].type(), rows, columns[j]);
          } else {
            MultiplyTilesInto(sums, left, rows, columns[j]);
          }
        }
      }
    }
  }

  // A thread has two neighbours in a row of each of two tiles. It trades with the next thread for
  // four neighbours in one of them, so that a store of halves fills its sectors.
  Values Trade(const Values& left, const Values& right) {
    const Value is_odd = Ne(emitter_.EmitIndex(emitter_.Remainder(emitter_.thread(), 2)), 0);
    Values traded = Select(is_odd, left, right);
    for (Value& x : traded) x = ir_.ShuffleValue(Shuffle::kButterfly, x, ir_.Bits(Type::kU32, 1));
    Values run = Select(is_odd, traded, left);
    Append(run, Select(is_odd, right, traded));
    return run;
  }

  // Two of the thread's rows.
  void StoreRows(const WarpMatrix& sums, int64_t first) {
    const Position lane = emitter_.graph().indices().Unflatten(
        emitter_.Remainder(emitter_.thread(), kWarpSize), Dims{8, 2, 2});
    std::vector<Point> points;
    for (const int64_t row : {first, first + 1}) {
      const Point::Coordinate m = block_.Free(0, warp_row_ + lane[0] + row * 8);
      for (int64_t j = 0; j < sums.columns(); j += 4) {
        Index column = warp_column_ + j * 4 + lane[2] * 8 + lane[1] * 4;
        for (Value sum :
             Trade({sums(row, j), sums(row, j + 1)}, {sums(row, j + 2), sums(row, j + 3)})) {
          if (are_bytes()) sum = ir_.Bitcast(sum, Type::kS32);
          points.push_back(
              ProductResult(emitter_, block_.Matrix(), m, block_.Free(1, column), {sum}));
          column = column + 1;
        }
      }
    }
    emitter_.EmitStoresAt(points);
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const TensorProductSchedule& schedule_;
  const Accumulator sums_;
  const ProductBlock block_;
  const std::array<OperandTiles, 2> operands_;
  Index warp_row_;
  Index warp_column_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const TensorProductSchedule& schedule) {
  if (emitter.kernel().warpgroups) return EmitWarpgroupProduct(emitter, schedule);
  TensorEmitter(emitter, schedule, emitter.ir().DynamicShared()).Emit();
}

}  // namespace hlod::codegen
