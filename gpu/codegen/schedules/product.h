// What the schedules of matrix products share.
#pragma once

#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

// An element of operand 0 or 1, where `free` is its m or n. Beyond the end of k it is zero, and
// beyond the end of `free` it is anything.
NodeId ProductTerm(Emitter& emitter, int operand, const Index& batch, const Point::Coordinate& free,
                   const Point::Coordinate& k);

// The point at which the kernel's stores write this sum.
Point ProductResult(Emitter& emitter, const Index& batch, Point::Coordinate m, Point::Coordinate n,
                    Value sum);

}  // namespace hlod::codegen
