// `opt-barrier` lasts as far as the planner. What comes out of one is merged with nothing that went
// in, is used only once all its operands are complete, and has been rounded to its type.
//
// In the core a barrier takes a flat `tuple` of its own, and only get-tuple-element uses it.
#pragma once

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// Gives barriers that form. In a combiner, which has no memory, only the rounding is left.
Status FlattenBarriers(Module& module);

// A rule of Simplify. Operands of a barrier have to be in memory, so this takes out those that
// would only be copies: a view is taken of the barrier's result instead, and a mask that follows
// from positions goes round the barrier.
Instruction* SimplifyBarrier(const Instruction& barrier, Builder& b);

// Drops the operands that are computed for nothing but a result that nothing uses.
Status PruneBarriers(Module& module);

// What went into the barriers that `value` comes out of, or else `value`.
Instruction* BehindBarriers(Instruction* value);

}  // namespace hlod::passes
