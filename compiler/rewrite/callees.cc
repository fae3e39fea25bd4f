// One walk from callers to callees, which come before them in a module.
#include "compiler/rewrite/callees.h"

#include <ranges>

namespace hlod {

std::vector<bool> CalleesOf(const Module& module,
                            absl::FunctionRef<bool(const Instruction&)> is_such) {
  std::vector<bool> is_inside(module.computations.size());
  for (const auto& computation : module.computations | std::views::reverse) {
    for (const auto& caller : computation->instructions) {
      for (const Computation* callee : caller->called) {
        if (is_inside[computation->id] || is_such(*caller)) is_inside[callee->id] = true;
      }
    }
  }
  return is_inside;
}

}  // namespace hlod
