// Says what to do about a call without a handler.
#include "gpu/runtime/handlers.h"

#include "support/diagnostic.h"

namespace hlod {

Status NoHandler(const std::string& target) {
  return WithHint(FailedPrecondition("the program calls `{}`, which has no handler", target),
                  "run it through libhlod, after hlod_program_set_handler");
}

}  // namespace hlod
