// Stores that combine with what is in memory.
#pragma once

#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

// Makes each element from `pointer` on combiner(element, update) in one indivisible step. Several
// updates are an aligned vector that AtomicOf allows. In shared memory, elements are whole words.
void EmitAtomicUpdate(Emitter& emitter, const Function& combiner, Pointer pointer,
                      const Values& updates);

}  // namespace hlod::codegen
