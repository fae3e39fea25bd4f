// The bodies of matrix products, and what they share.
#pragma once

#include "compiler/kernel/product_schedule.h"
#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

void EmitSchedule(Emitter& emitter, const ProductSchedule& schedule);
void EmitSchedule(Emitter& emitter, const TensorProductSchedule& schedule);
void EmitSchedule(Emitter& emitter, const SkinnyProductSchedule& schedule);

// Asks for the start of the block's share to be brought into the L2 cache. It reads nothing, so it
// may run while the kernel before is still at work.
void PrefetchWideOperand(Emitter& emitter, const SkinnyProductSchedule& schedule);

// An element of operand 0 or 1, where `free` is its m or n. Beyond the end of k it is zero, and
// beyond the end of `free` it is anything.
NodeId ProductTerm(Emitter& emitter, int operand, const Index& batch, const Point::Coordinate& free,
                   const Point::Coordinate& k);

// The point at which the kernel's stores write this sum.
Point ProductResult(Emitter& emitter, const Index& batch, Point::Coordinate m, Point::Coordinate n,
                    Value sum);

}  // namespace hlod::codegen
