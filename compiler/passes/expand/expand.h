// The passes that write operations in terms of the core. Each is explained at the top of its file.
#pragma once

#include <cstdint>

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"
#include "compiler/passes/expand/device_grid.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandBatchNorms(Module& module);
Status ExpandBitcastConverts(Module& module);
Status ExpandConvolutions(Module& module);
Status ExpandCustomCalls(Module& module, uint64_t seed);
Status ExpandDotVariants(Module& module);
Status ExpandFfts(Module& module);
Status ExpandFilters(Module& module, const Target& target);
Status ExpandRandom(Module& module, uint64_t seed);
Status ExpandScans(Module& module);
Status ExpandSelectAndScatter(Module& module);
Status ExpandSolvers(Module& module);
Status ExpandStochasticConverts(Module& module);
Status LowerCollectives(Module& module, const DeviceGrid& grid);
Status SerializeCombiners(Module& module);

Status ExpandComplex(Module& module);

// A complex array as memory holds it: a real one with a last dimension of 2. Any other array stays.
Shape Interleaved(const Shape& shape);
Instruction* Interleave(Builder& b, Instruction* x);
Instruction* Deinterleave(Builder& b, Instruction* pairs, const Shape& shape);

// `precision` holds the attributes that the result gets besides its dimension numbers.
Instruction* ExpandRaggedDot(Builder& b, const Instruction& op, const DotDims& dims,
                             Attributes precision);

Status ExpandReduceWindows(Module& module);

// The running reduction of `inputs` along a dimension, with `inits`, arrays of the inputs'
// dimensions, in front of each result. Sums and products of narrow floats accumulate in f32.
Instructions RunningReduction(Builder& b, const Instructions& inputs, const Instructions& inits,
                              Computation& reducer, int64_t dimension, bool is_reverse);

Status LowerDots(Module& module, Precision precision);

// Whether an f32 dot or convolution may round its operands to TF32.
bool AllowsTf32(const Instruction& product, Precision precision);

// Of a lowered dot: whether it has a vector or hardly any terms, so that tiles would be nearly
// empty and reusing operands would save nothing. Such a product is never rounded to TF32.
bool IsBetterAsReduction(const Instruction& dot);

Status LowerReductions(Module& module);

// The type in which a known reducer accumulates values of `type`.
Type AccumulatorType(Opcode reducer, Type type);

}  // namespace hlod::passes
