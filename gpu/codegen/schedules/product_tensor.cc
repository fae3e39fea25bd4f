// Operands reach shared memory through registers, so they may be any fused expression. Each has two
// tiles there, which lets a turn of the loop get by with one barrier.
#include <algorithm>
#include <array>

#include "config/target.h"
#include "gpu/codegen/schedules/matrix_instructions.h"
#include "gpu/codegen/schedules/product.h"
#include "gpu/codegen/schedules/reduction_passes.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

constexpr int64_t kThreads = TensorProductSchedule::kThreads;
constexpr int64_t kDepthBytes = 64;  // Of a tile, along k.
constexpr int64_t kStepBytes = 32;   // Of one instruction, along k.
constexpr int64_t kStrip = 16;       // The places of m or n whose operands are read together.
constexpr int64_t kWarpColumns = 32;
constexpr int64_t kColumnTiles = kWarpColumns / 8;
constexpr int64_t kSumsEach = 4;  // In one instruction.

// One operand in shared memory, as lines that run the way it does in global memory. Lines are
// padded so that eight of them start in different banks.
class OperandTiles {
 public:
  struct Place {
    Index free;
    Index k;
  };

  OperandTiles(Emitter& emitter, Type type, int64_t extent, bool runs_along_k)
      : emitter_(emitter),
        type_(type),
        runs_along_k_(runs_along_k),
        vector_(kVectorBytes / ByteWidth(type)),
        pitch_(runs_along_k ? depth() + vector_ : extent + 8),
        size_(pitch_ * (runs_along_k ? extent : depth())),
        memory_(emitter.ir().Shared(2 * size_ * ByteWidth(type))) {
    IndexPool& indices = emitter.graph().indices();
    for (int64_t first = 0; first < extent * depth() / vector_; first += kThreads) {
      const Index number = emitter.thread() + first;
      if (runs_along_k) {
        // Eight threads write two lines at once, which miss each other's banks if four apart.
        const Position p = indices.Unflatten(number, Dims{extent / 8, 4, 2, depth() / vector_});
        places_.push_back({p[0] * 8 + p[2] * 4 + p[1], p[3] * vector_});
      } else {
        const Position p = indices.Unflatten(number, Dims{depth(), extent / vector_});
        places_.push_back({p[1] * vector_, p[0]});
      }
    }
  }

  int64_t depth() const { return kDepthBytes / ByteWidth(type_); }

  // The elements that this thread puts into a tile.
  std::vector<Place> OwnElements() const {
    std::vector<Place> elements;
    for (const auto& [free, k] : places_) {
      for (int64_t i = 0; i < vector_; ++i)
        elements.push_back(runs_along_k_ ? Place{free, k + i} : Place{free + i, k});
    }
    return elements;
  }

  void Write(const Index& tile, Values own_elements) const {
    if (type_ == Type::kF32)
      std::ranges::transform(own_elements, own_elements.begin(), RoundToTf32);
    for (size_t i = 0; i < places_.size(); ++i)
      emitter_.ir().Store(At(tile, places_[i]), Part(own_elements, i, vector_));
  }

  // A strip's words for one instruction: its upper and lower half, for each half of the step.
  Values Read(const Index& tile, const Index& strip, int64_t step) const {
    const int64_t k = step * 2 * vector_;
    const Position lane = emitter_.graph().indices().Unflatten(
        emitter_.Remainder(emitter_.thread(), kWarpSize), Dims{2, 2, 8});
    const Place corner = {strip + lane[1] * 8, lane[0] * vector_ + k};
    if (runs_along_k_)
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
    return words;
  }

 private:
  Pointer At(const Index& tile, const Place& place) const {
    const Index offset =
        runs_along_k_ ? place.free * pitch_ + place.k : place.k * pitch_ + place.free;
    return emitter_.Element(memory_, tile * size_ + offset, type_);
  }

  Emitter& emitter_;
  const Type type_;
  const bool runs_along_k_;
  const int64_t vector_;
  const int64_t pitch_;
  const int64_t size_;
  const Pointer memory_;
  std::vector<Place> places_;  // Where this thread's vectors start.
};

class TensorEmitter {
 public:
  TensorEmitter(Emitter& emitter, const TensorProductSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        schedule_(schedule),
        type_(emitter.graph()[emitter.kernel().reductions[0].terms[0]].type),
        block_(emitter.graph().indices().Unflatten(
            emitter.block(),
            Dims{schedule.batch, schedule.tiles().along_m, schedule.tiles().along_n})),
        operands_{OperandTiles(emitter, type_, schedule.tile_m, schedule.lhs_runs_along_k != 0),
                  OperandTiles(emitter, type_, schedule.tile_n, schedule.rhs_runs_along_k != 0)} {
    const int64_t warps_across = schedule.tile_n / kWarpColumns;
    strips_ = schedule.tile_m / kStrip * warps_across / (kThreads / kWarpSize);
    const Index warp = emitter.Quotient(emitter.thread(), kWarpSize);
    warp_row_ = emitter.Quotient(warp, warps_across) * (strips_ * kStrip);
    warp_column_ = emitter.Remainder(warp, warps_across) * kWarpColumns;
  }

  void Emit() {
    const int64_t turns = CeilDiv(schedule_.k, operands_[0].depth());
    Values sums(strips_ * kColumnTiles * kSumsEach, ir_.Real(Type::kF32, 0));
    Write(0, StartLoading(0));
    if (turns > 1) {
      sums = emitter_.Loop(turns - 1, sums, [&](const Index& turn, const Values& so_far) {
        const Terms next = StartLoading(turn + 1);
        const Index tile = emitter_.Remainder(turn, 2);
        Values updated = Multiply(tile, so_far);
        Write(1 - tile, next);
        return updated;
      });
    }
    sums = Multiply((turns - 1) % 2, sums);
    for (int64_t strip = 0; strip < strips_; ++strip)
      StoreStrip(strip, Part(sums, strip, kColumnTiles * kSumsEach));
  }

 private:
  using Terms = std::array<std::vector<NodeId>, 2>;

  // A place in the block's tile, along m for operand 0 and along n for operand 1.
  Point::Coordinate Free(int operand, const Index& place) const {
    return operand == 0 ? emitter_.Below(block_[1] * schedule_.tile_m + place, schedule_.m)
                        : emitter_.Below(block_[2] * schedule_.tile_n + place, schedule_.n);
  }

  // Emits the loads alone: to compute with them now would be to wait for them.
  Terms StartLoading(const Index& turn) {
    Terms terms;
    std::vector<NodeId> loads;
    for (const int operand : {0, 1}) {
      for (const auto& [free, k] : operands_[operand].OwnElements()) {
        terms[operand].push_back(
            ProductTerm(emitter_, operand, block_[0], Free(operand, free),
                        emitter_.Below(turn * operands_[operand].depth() + k, schedule_.k)));
      }
      std::ranges::copy_if(emitter_.graph().Reachable(terms[operand]), back_inserter(loads),
                           [&](NodeId id) { return emitter_.graph()[id].kind == Node::kLoad; });
    }
    emitter_.Emit(loads);
    return terms;
  }

  void Write(const Index& tile, const Terms& terms) {
    for (const int operand : {0, 1}) operands_[operand].Write(tile, emitter_.Emit(terms[operand]));
    ir_.Barrier();
  }

  Values Multiply(const Index& tile, Values sums) {
    for (int64_t step = 0; step < kDepthBytes / kStepBytes; ++step) {
      std::vector<Values> columns;
      for (int64_t first = 0; first < kWarpColumns; first += kStrip) {
        const Values words = operands_[1].Read(tile, warp_column_ + first, step);
        columns.push_back({words[0], words[2]});
        columns.push_back({words[1], words[3]});
      }
      Values updated;
      for (int64_t strip = 0; strip < strips_; ++strip) {
        const Values rows = operands_[0].Read(tile, warp_row_ + strip * kStrip, step);
        for (int64_t j = 0; j < kColumnTiles; ++j) {
          Append(updated, MultiplyTiles(type_, rows, columns[j],
                                        Part(sums, strip * kColumnTiles + j, kSumsEach)));
        }
      }
      sums = std::move(updated);
    }
    return sums;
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

  void StoreStrip(int64_t strip, const Values& sums) {
    const Position lane = emitter_.graph().indices().Unflatten(
        emitter_.Remainder(emitter_.thread(), kWarpSize), Dims{8, 2, 2});
    std::vector<Point> points;
    for (const int64_t half : {0, 1}) {
      const Point::Coordinate m = Free(0, warp_row_ + lane[0] + strip * kStrip + half * 8);
      for (int64_t j = 0; j < kColumnTiles; j += 2) {
        Index column = warp_column_ + (lane[2] + j) * 8 + lane[1] * 4;
        for (const Value& sum :
             Trade(Part(sums, 2 * j + half, 2), Part(sums, 2 * (j + 1) + half, 2))) {
          points.push_back(ProductResult(emitter_, block_[0], m, Free(1, column), sum));
          column = column + 1;
        }
      }
    }
    emitter_.EmitStoresAt(points);
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const TensorProductSchedule& schedule_;
  const Type type_;
  const Position block_;
  const std::array<OperandTiles, 2> operands_;
  int64_t strips_;  // Of m, for each warp.
  Index warp_row_;
  Index warp_column_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const TensorProductSchedule& schedule) {
  TensorEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
