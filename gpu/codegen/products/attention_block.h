// Where a block of an attention kernel lies in the scores, and which of its tiles it may skip.
#pragma once

#include <cstdint>

#include "compiler/kernel/attention_parts.h"
#include "gpu/codegen/emitter/emitter.h"
#include "gpu/codegen/products/tensor_cores.h"
#include "gpu/codegen/products/tile_ring.h"

namespace hlod::codegen {

class AttentionBlock {
 public:
  using Coordinate = Point::Coordinate;

  AttentionBlock(Emitter& emitter, const AttentionSchedule& schedule, const AttentionParts& parts);

  int64_t most_steps() const { return graph_.indices().RangeOf(step_count_).high; }
  Coordinate Row(const Index& in_tile) const;
  Coordinate Column(const Index& step, const Index& in_tile) const;
  Point At(Coordinate row, Coordinate column = {}, Coordinate feature = {}) const;
  // Whether the step's tile lies within the columns, and the mask keeps all of it.
  NodeId IsPlain(const Index& step) const;

  Steps AllSteps() const;
  // Those that the mask may keep something of, or all if the others fail an inspection. Every
  // thread of the block must get here.
  Steps StepsToVisit() const;
  Value Skips(const Steps& steps) const { return Lt(steps.last - steps.first, AllSteps().last); }

 private:
  Index ColumnTile(const Index& step) const;
  // `verdict` is may_keep or must_keep.
  NodeId OfTile(NodeId verdict, const Coordinate& tile) const;
  Steps KeptSteps() const;
  Value Passes(const AttentionParts::Inspection& inspection, const Steps& kept) const;

  Emitter& emitter_;
  Graph& graph_;
  const AttentionSchedule& schedule_;
  const AttentionParts& parts_;
  const Index column_tiles_;
  const Index splits_;
  Index step_count_;
  Index batch_;
  Index row_tile_;
  Index split_;
};

// The same condition, of which the assembler now knows that no warp diverges on it.
Value Uniform(Value condition);

// A matrix's element, or zero where it is not inside. A load stays one, so that it can be copied.
NodeId ZeroOutside(Graph& graph, NodeId element, NodeId is_inside);

// A product with a vector is not rounded to TF32 anywhere else either. Every kernel must find the
// same scores, since one that is an ulp above a huge maximum would weigh infinitely much.
F32Operands F32OperandsOf(int64_t rows, int64_t columns, int64_t features);

}  // namespace hlod::codegen
