// The evaluator: what a module means. It shares no arithmetic with the code generator, so each
// checks the other. It runs as the only replica, and has no infeed and no source of random numbers.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "compiler/hlo/literal.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::eval {

// Past one of these an evaluation ends with ResourceExhausted and a message that names it.
struct EvalLimits {
  int64_t bytes = int64_t{4} << 30;  // Held at one time.
  double seconds = 60;
  // About one unit for each element that is computed, and for each term of a sum.
  int64_t work = std::numeric_limits<int64_t>::max();

  // For constant folding, whose outcome must not depend on the clock.
  static EvalLimits OfWork(int64_t work) {
    return {.seconds = std::numeric_limits<double>::infinity(), .work = work};
  }
};

// Runs a verified module without dynamic dimensions, on one argument for each parameter.
StatusOr<Literal> Evaluate(const Module& module, std::vector<Literal> arguments = {},
                           const EvalLimits& limits = {});

// Runs one verified instruction, and whatever it calls, on the values of its operands. It does not
// know how many replicas there are, so it refuses collectives and `replica-id`.
StatusOr<Literal> EvaluateInstruction(const Instruction& instruction, std::vector<Literal> operands,
                                      const EvalLimits& limits = {});

}  // namespace hlod::eval
