// A tensor product on `wgmma`. Threads compute the next tiles of the operands that are not plain
// while the tensor cores work, and a loop takes the sums through the epilogue.
#include <vector>

#include "compiler/kernel/product_tiles.h"
#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/products/hopper_instructions.h"
#include "gpu/codegen/products/product.h"
#include "gpu/codegen/products/tile_ring.h"

namespace hlod::codegen {
namespace {

constexpr int64_t kWarpRows = 16;
constexpr int64_t kRun = 4;  // Neighbouring results that a thread takes.
constexpr int64_t kRunsTogether = 4;

class WarpgroupEmitter {
 public:
  WarpgroupEmitter(Emitter& emitter, const TensorProductSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        schedule_(schedule),
        block_(emitter, schedule, schedule.tile_m, schedule.tile_n),
        memory_(ir_.SwizzledShared()),
        ring_(emitter, memory_, Operands(),
              {.step_count = CeilDiv(schedule.k, schedule.depth),
               .lags = true,
               .chunks_in_flight = 8}),
        sums_(ir_, "sums", kWarpRows, schedule.tile_n) {}

  void Emit() {
    const auto produce = [&] { WithSteps([&](const Steps& steps) { ring_.Produce(steps); }); };
    ring_.SplitRoles(produce, [&] {
      sums_.Clear();
      WithSteps([&](const Steps& steps) { AddTerms(steps); });
      StoreResults();
    });
  }

 private:
  std::vector<TileRing::Matrix> Operands() const {
    std::vector<TileRing::Matrix> matrices;
    for (const StreamedMatrix& matrix : StreamedOperands(emitter_.kernel(), schedule_)) {
      const int operand = std::ssize(matrices);
      const auto element = [this, operand](const Index& step, const Index& free, const Index& k) {
        return ProductTerm(emitter_, operand, block_.Matrix(), block_.Free(operand, free),
                           block_.Term(step * schedule_.depth + k));
      };
      const auto corner = [this](const Index& step) {
        return ProductPoint(emitter_, block_.Matrix(), block_.Free(0, 0), block_.Free(1, 0),
                            block_.Term(step * schedule_.depth));
      };
      matrices.push_back({matrix.layout, element, corner});
    }
    return matrices;
  }

  // Unless the block has no terms.
  void WithSteps(absl::FunctionRef<void(const Steps&)> use) const {
    emitter_.If(block_.has_terms(), [&] {
      const Value last = emitter_.EmitIndex(block_.Turns(schedule_.depth) - 1);
      use({ir_.Integer(Type::kS32, 0), ir_.Cast(last, Type::kS32)});
    });
  }

  void AddTerms(const Steps& steps) {
    ring_.Consume(
        steps, {}, [] {},
        [&](const Index&, const Values&) {
          ring_.Tile(0).StartProduct(ring_.Tile(1), ring_.warp(), sums_, /*adds=*/true);
          ring_.Refill();
          AwaitProducts(ir_, 1);
          return Values();
        });
    AwaitProducts(ir_);
  }

  // Each warp puts its sums where the ring was, from where a loop can take them along their rows.
  void StoreResults() {
    const auto place = [&](const Index& row, const Index& column) {
      const Index in_block = ring_.warp() * kWarpRows + row;
      return emitter_.Element(memory_, in_block * SumPitch(schedule_) + column, Type::kF32);
    };
    Barrier(emitter_);
    const WarpMatrix sums = sums_.Read();
    for (int64_t row = 0; row < sums.rows(); ++row) {
      for (int64_t column = 0; column < sums.columns(); column += 2) {
        ir_.Store(place(WarpMatrix::RowOf(emitter_, row), WarpMatrix::ColumnOf(emitter_, column)),
                  Values{sums(row, column), sums(row, column + 1)});
      }
    }
    WarpBarrier(ir_);

    const Index lane = emitter_.Remainder(emitter_.thread(), kWarpSize);
    const Dims runs = {kWarpRows, schedule_.tile_n / kRun};
    Repeat(emitter_, Product(runs) / kWarpSize / kRunsTogether, [&](const Index& turn) {
      std::vector<Point> points;
      for (int64_t i = 0; i < kRunsTogether; ++i) {
        const Position at = emitter_.graph().indices().Unflatten(
            (turn * kRunsTogether + i) * kWarpSize + lane, runs);
        const Point::Coordinate m = block_.Free(0, ring_.warp() * kWarpRows + at[0]);
        Index column = at[1] * kRun;
        for (const Value& sum : ir_.Load(place(at[0], column), Type::kF32, kRun)) {
          points.push_back(
              ProductResult(emitter_, block_.Matrix(), m, block_.Free(1, column), {sum}));
          column = column + 1;
        }
      }
      emitter_.EmitStoresAt(points);
    });
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const TensorProductSchedule& schedule_;
  const ProductBlock block_;
  const Pointer memory_;
  TileRing ring_;
  const Accumulator sums_;
};

}  // namespace

void EmitWarpgroupProduct(Emitter& emitter, const TensorProductSchedule& schedule) {
  WarpgroupEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
