// Emits the pass that gives a value for each of attention's scores, such as a bias's gradient.
#include <vector>

#include "compiler/kernel/attention_parts.h"
#include "config/target.h"
#include "gpu/codegen/products/attention_block.h"
#include "gpu/codegen/products/tensor_cores.h"
#include "gpu/codegen/schedules/schedules.h"
#include "support/format.h"

namespace hlod::codegen {
namespace {

using enum AttentionSchedule::Variable;
using Coordinate = Point::Coordinate;

constexpr int64_t kWarpRows = AttentionTermsSchedule::kWarpRows;

// Its part of the batch, its tile of rows and its tile of columns.
Position PlaceOfBlock(Emitter& emitter, const AttentionTermsSchedule& schedule) {
  Index block = emitter.block();
  const Index column =
      emitter.TakeDigit(block, emitter.StepsAlong(kColumn, schedule.column_tiles()));
  const Index row = emitter.TakeDigit(block, emitter.StepsAlong(kRow, schedule.row_tiles()));
  return {emitter.Variable(emitter.EmitIndex(block), schedule.batch), row, column};
}

class TermsEmitter {
 public:
  TermsEmitter(Emitter& emitter, const AttentionTermsSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        graph_(emitter.graph()),
        schedule_(schedule),
        parts_(*emitter.kernel().attention),
        block_(PlaceOfBlock(emitter, schedule)),
        warp_(emitter.Quotient(emitter.thread(), kWarpSize)) {
    Pointer next = ir_.DynamicShared();
    const auto allocate = [&](const TileLayout& layout) {
      const SharedTile tile(emitter_, layout, next);
      next = ir_.Offset(next, layout.bytes());
      return tile;
    };
    for (const AttentionParts::Product& part : parts_.products) {
      products_.push_back({part, allocate(LayoutOf(graph_, part.by_row, schedule.tile_rows())),
                           allocate(LayoutOf(graph_, part.by_column, schedule.tile_columns)),
                           Accumulator(ir_, fmt::format("product{}", products_.size()), kWarpRows,
                                       schedule.tile_columns)});
    }
  }

  void Emit() {
    Fill(0);
    const Values totals = schedule_.repeats == 1 ? Terms(0) : Totals();
    std::vector<Point> points = Elements(0);
    for (size_t i = 0; i < points.size(); ++i)
      points[i].Give(parts_.total, emitter_.Wrap(totals[i]));
    emitter_.EmitStoresAt(points);
  }

 private:
  struct Product {
    AttentionParts::Product part;
    SharedTile by_row;
    SharedTile by_column;
    Accumulator result;
  };

  Coordinate Row(const Index& in_tile) const {
    return emitter_.Along(kRow, block_[1] * schedule_.tile_rows() + in_tile, schedule_.rows);
  }
  Coordinate Column(const Index& in_tile) const {
    return emitter_.Along(kColumn, block_[2] * schedule_.tile_columns + in_tile, schedule_.columns);
  }

  // The thread's part of the tile, row by row.
  std::vector<Point> Elements(const Index& repeat) const {
    std::vector<Point> points;
    for (int64_t row = 0; row < kWarpRows / 8; ++row) {
      for (int64_t column = 0; column < schedule_.tile_columns / 4; ++column) {
        points.push_back(emitter_.At({{block_[0]},
                                      Row(warp_ * kWarpRows + WarpMatrix::RowOf(emitter_, row)),
                                      Column(WarpMatrix::ColumnOf(emitter_, column)),
                                      {},
                                      {repeat}}));
      }
    }
    return points;
  }

  void Fill(const Index& repeat) {
    const auto element = [&](const AttentionMatrix& matrix, const Coordinate& row,
                             const Coordinate& column, const Index& feature) {
      const Coordinate checked = emitter_.Below(feature, matrix.features);
      Point point = emitter_.At({{block_[0]}, row, column, checked, {repeat}});
      return ZeroOutside(graph_, point(matrix.element),
                         graph_.And(graph_.And(row.guard, column.guard), checked.guard));
    };
    for (const Product& product : products_) {
      product.by_row.Fill([&](const Index& row, const Index& feature) {
        return element(product.part.by_row, Row(row), {}, feature);
      });
      product.by_column.Fill([&](const Index& column, const Index& feature) {
        return element(product.part.by_column, {}, Column(column), feature);
      });
    }
  }

  // The next repeat's tiles are on their way while this one's terms are computed.
  Values Terms(const Index& repeat) {
    AwaitTiles(emitter_);
    for (const Product& product : products_) {
      product.by_row.TimesTransposeOf(
          product.by_column, warp_, product.result,
          F32OperandsOf(schedule_.rows, schedule_.columns, product.part.by_row.features));
    }
    if (schedule_.repeats > 1) {
      ir_.Barrier();
      const Coordinate next = emitter_.Below(repeat + 1, schedule_.repeats);
      emitter_.If(next.guard, [&] { Fill(next.index); });
    }
    std::vector<Point> points = Elements(repeat);
    for (const Product& product : products_) {
      const std::vector<NodeId> values = emitter_.Wrap(product.result.Read().values());
      for (size_t i = 0; i < points.size(); ++i) points[i].Give(product.part.result, values[i]);
    }
    std::vector<NodeId> terms;
    terms.reserve(points.size());
    for (Point& point : points) terms.push_back(point(parts_.term));
    return emitter_.Emit(terms);
  }

  Values Totals() {
    const auto add_terms = [&](const Index& repeat, const Values& so_far) {
      Values totals = Terms(repeat);
      for (size_t i = 0; i < totals.size(); ++i) totals[i] = so_far[i] + totals[i];
      return totals;
    };
    const Values zeros(kWarpRows * schedule_.tile_columns / kWarpSize, ir_.Real(Type::kF32, 0));
    return emitter_.Loop(schedule_.repeats, zeros, add_terms, Unrolling::kNever);
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  Graph& graph_;
  const AttentionTermsSchedule& schedule_;
  const AttentionParts parts_;
  const Position block_;
  const Index warp_;
  std::vector<Product> products_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const AttentionTermsSchedule& schedule) {
  TermsEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
