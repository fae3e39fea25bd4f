// The order in which the interpreter runs a computation, and when each value dies.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/hlo/module.h"

namespace hlod::eval {

struct Schedule {
  struct Read {
    int32_t id;
    bool is_last;  // The reader takes the value, and so may write to its bytes.
  };
  struct Step {
    const Instruction* instruction;
    std::vector<Read> operands;
  };

  // Only what the root depends on. Elements leave a tuple as soon as it exists, so that the tuple
  // does not keep them shared, and elementwise users of a broadcast scalar read the scalar.
  std::vector<Step> steps;
  int32_t root;
  std::vector<bool> is_needed;  // By instruction id.
};

Schedule MakeSchedule(const Computation& computation);

}  // namespace hlod::eval
