// Stores that combine with what is in memory.
#pragma once

#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

// Makes the element at `address` combiner(element, update) in one indivisible step: with one
// instruction where one gives HLO's result, else by compare-and-swap. It has at most 64 bits.
void EmitAtomicUpdate(Emitter& emitter, const Function& combiner, Pointer address, Value update);

}  // namespace hlod::codegen
