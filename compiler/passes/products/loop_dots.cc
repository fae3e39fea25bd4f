// Estimates what a loop's dots would take on one multiprocessor.
#include "compiler/passes/products/loop_dots.h"

#include "compiler/kernel/graph.h"
#include "compiler/kernel/views.h"
#include "compiler/passes/loops/loop_iterations.h"
#include "compiler/passes/simplify/barriers.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/timing/work.h"

namespace hlod::passes {
namespace {

// For one multiprocessor. Rows can share out the batch, and the side opposite a weight.
double Multiplications(const Instruction& dot, const std::vector<Dependence>& dependences,
                       const Target& target) {
  const auto is_weight = [&](int side) {
    Instruction* value = dot.operands[side];
    while (IsView(*value)) value = value->operands[0];
    return dependences[BehindBarriers(value)->id] == Dependence::kInvariant;
  };
  const Dims& dims = dot.dims();
  const int64_t rows = dims[0] > 1 ? dims[0] : is_weight(1) ? dims[1] : is_weight(0) ? dims[2] : 1;
  const int64_t per_row = dot.shape.element_count() / rows;
  return 1.0 * CeilDiv(rows, target.multiprocessors) * per_row * dot.operands[0]->dims()[2];
}

}  // namespace

bool HasOnlySmallDots(const Computation& body, const Target& target) {
  using enum Opcode;
  if (!Occurs(body, {kDot}) ||
      Occurs(body, {kAttention, kLibraryCall, kPrefix, kRaggedDot, kSort, kTopK}))
    return false;
  const std::vector<Dependence> dependences = DependencesOf(body);
  const timing::Rates rates = timing::RatesOf(target);
  double saved_us = 0;
  for (const auto& dot : body.instructions) {
    if (dot->opcode != kDot) continue;
    // A reduction loads both factors. A product is a launch, and so is the work that follows it.
    const double cycles_each = 2 / rates.InstructionsPerCycle() +
                               1 / rates.ProductsPerCycle(ComputeType(dot->type()), false);
    saved_us += 2 * timing::kSmallStepUs -
                Multiplications(*dot, dependences, target) * cycles_each / rates.cycles_per_us;
  }
  return saved_us >= 0;
}

}  // namespace hlod::passes
