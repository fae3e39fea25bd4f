// What the schedules of matrix products share.
#pragma once

#include <array>

#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

// Which of a product's matrices is meant.
struct ProductMatrix {
  Point::Coordinate batch;
  Index group;
};

Point ProductPoint(Emitter& emitter, const ProductMatrix& matrix, Point::Coordinate m,
                   Point::Coordinate n, Point::Coordinate k);

// An element of operand 0 or 1 of a dot, where `free` is its m or n. Beyond the end of k it is
// zero, and beyond the end of `free` it is anything.
NodeId ProductTerm(Emitter& emitter, int operand, const ProductMatrix& matrix,
                   const Point::Coordinate& free, const Point::Coordinate& k);

// The point at which the kernel's stores write these totals.
Point ProductResult(Emitter& emitter, const ProductMatrix& matrix, Point::Coordinate m,
                    Point::Coordinate n, const Values& totals);

// The share of a tiled product that a block has. A block of a ragged one finds it among the
// groups' sizes, which takes whole warps.
class ProductBlock {
 public:
  ProductBlock(Emitter& emitter, const ProductExtents& extents, int64_t tile_m, int64_t tile_n,
               int64_t matrices = 1);

  ProductMatrix Matrix(const Index& number = 0) const;
  // A place in the block's tile, along m for operand 0 and along n for operand 1.
  Point::Coordinate Free(int operand, const Index& place) const { return free_[operand].At(place); }
  // A place among the block's terms.
  Point::Coordinate Term(const Index& place) const { return terms_.At(place); }
  // How many turns of `depth` terms it takes.
  Index Turns(int64_t depth) const;

  NodeId has_terms() const { return has_terms_; }
  // As Emitter::Loop, for a count that may be 0 or known only at run time.
  Values Loop(const Index& count, const Values& state,
              absl::FunctionRef<Values(const Index& counter, const Values& state)> body) const;

 private:
  struct Stretch {
    Graph* graph = nullptr;
    Index first;
    Index length;

    Point::Coordinate At(const Index& place) const {
      return {first + place, graph->IsNonNegative(length - 1 - place)};
    }
  };

  void FindRows(const Index& tile, int64_t tile_m);
  void FindTerms();

  Emitter& emitter_;
  const ProductExtents& extents_;
  Index batch_;
  Index group_;
  std::array<Stretch, 2> free_;
  Stretch terms_;
  NodeId has_terms_ = kTrue;
};

// A tensor product whose kernel has warpgroups.
void EmitWarpgroupProduct(Emitter& emitter, const TensorProductSchedule& schedule);

}  // namespace hlod::codegen
