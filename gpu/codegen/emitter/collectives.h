// What the threads of a warp or a block do together.
#pragma once

#include <cstdint>

#include <absl/functional/function_ref.h>

#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

// A loop with no state, which the assembler leaves rolled: unrolling would multiply its time.
void Repeat(Emitter& emitter, int64_t count, absl::FunctionRef<void(const Index& counter)> body);
// Runs `body` once for each number below `count`, with the block's threads taking turns.
void ShareOut(Emitter& emitter, int64_t count, absl::FunctionRef<void(const Index&)> body);

// A u32 with the condition of each of the warp's lanes.
Value Ballot(Value condition);
// `x` as the given lane of the warp has it.
Value FromLane(Value x, Value lane);
void WarpBarrier(IrBuilder& ir);
// A barrier for the block, which also tells whether the condition holds in any thread.
Value BarrierAny(Value condition);
// Likewise for some of the block's warps, which may reach it in different places.
struct NamedBarrier {
  int64_t number;
  int64_t threads;
};
Value BarrierAny(Value condition, NamedBarrier barrier);
// These two are for the emitter's threads, whether or not those are the whole block.
void Barrier(Emitter& emitter);
Value BarrierAny(Emitter& emitter, Value condition);

// Adds to an s32 in shared memory, in one indivisible step.
void SharedAdd(Pointer counter, Value amount);
// Likewise where the condition holds, and returns the old value. Elsewhere it returns 0.
Value SharedFetchAdd(Value condition, Pointer counter, Value amount);

}  // namespace hlod::codegen
