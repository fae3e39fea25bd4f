// Copies what attention does between its products into a scalar computation, in f32.
#pragma once

#include <optional>
#include <vector>

#include "compiler/passes/attention/attention_pattern.h"

namespace hlod::passes {

// AttentionOperands describes the computation's parameters and results.
struct AttentionFormula {
  Computation* computation = nullptr;
  std::vector<Placed> extras;
  double factor = 1;  // The score is in these units.
  bool skips = false;
  // For each product, if skipping needs its operands to be no larger than 2 to some power.
  std::vector<std::optional<int>> product_exponents;
};

// `weights` are members of the pattern, and may use its first `products` products. A forward pass
// supplies the reciprocal of the total, or the output's scale, and any other loads what it needs.
AttentionFormula MakeFormula(Builder& b, const AttentionPattern& pattern, size_t products,
                             const std::vector<Placed>& weights, bool is_forward);

// Computes it from the row's maximum and total. `offset` gives an offset in f32, with their shape.
Instruction* FromStatistics(Builder& b, const AttentionPattern::ShiftedStatistic& wanted,
                            Instruction* maximum, Instruction* total,
                            absl::FunctionRef<Instruction*(const Placed&)> offset);

}  // namespace hlod::passes
