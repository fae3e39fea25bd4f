// Reducers, comparators and the like run inside a kernel if they hold only scalar arithmetic. Any
// other is called in a loop, for one element at a time.
#pragma once

#include <vector>

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// For each computation, by id: whether it runs inside a combiner. Calls have been inlined.
std::vector<bool> CombinersAndTheirCallees(const Module& module);

// Checks that a computation holds only parameters, scalar constants and their broadcasts,
// elementwise operations and a root tuple.
Status CheckElementwise(const Computation& computation);

// Builds what `combiner` does for every element of `arguments`, which have equal dimensions.
StatusOr<Instructions> ApplyToElements(Builder& b, const Computation& combiner,
                                       const Instructions& arguments);

// The same for any combiner: in a loop, if it is not elementwise.
Instructions MapCombiner(Builder& b, Computation& combiner, const Instructions& arguments);

// A reduction that passes over the elements for which `counts` is false. For reducers that have no
// known identity to stand in for them. The inits count once.
Instructions ReduceWhere(Builder& b, Instruction* counts, const Instructions& inputs,
                         const Instructions& inits, Dims dimensions, Computation& reducer);

// Turns the conditionals in combiners into selects among all their branches.
Status FlattenCombiners(Module& module);

// Turns `map` into elementwise operations, or into a loop if its computation holds anything else.
Status ExpandMaps(Module& module);

}  // namespace hlod::passes
