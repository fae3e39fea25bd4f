// What a single instruction does, in attention's own coordinates.
#pragma once

#include <optional>

#include "compiler/passes/attention/attention_pattern.h"

namespace hlod::passes {

// Kernels compute in f32, which must lose nothing that the program asked for.
bool FitsF32(Type type);
// Whether a kernel could compute the dot, and the elementwise operation.
bool SuitsTensorCores(const Instruction& dot);
bool IsComputable(const Instruction& member);

// A matrix may lack some of the batch's digits, which the other then has beside its positions.
std::optional<AttentionPattern::Product> AsProduct(const Placed& dot);
// The dot, if it sums its operand `weights` over all of the coordinate `summed`.
std::optional<AttentionPattern::Sum> AsSum(Instruction& dot, const Placed& weights, Role summed);

// If the instruction combines whole digits of its operand by this operation.
std::optional<AttentionPattern::Terms> AsReduction(Instruction& reduce, const Placed& operand,
                                                   Opcode combine);
bool IsOverKeys(const AttentionPattern::Terms& reduction);
// The result, if the instruction reduces its operand over the keys and nothing else.
std::optional<Placed> AsRowReduction(Instruction& reduce, const Placed& operand, Opcode combine);

// A `select` between a value and a constant.
struct Gate {
  Placed condition;
  int open_side;  // The number of the operand that is not the constant.

  bool operator==(const Gate&) const = default;
};
std::optional<Gate> AsGate(const Placed& value, double fill);

// The narrow types that SkipViewsAndConverts meets on its way, as a set of bits.
int NarrowTypes(const Placed& placed);

}  // namespace hlod::passes
