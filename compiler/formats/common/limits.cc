// The errors that name a reader's limits.
#include "compiler/formats/common/limits.h"

#include "support/diagnostic.h"

namespace hlod::formats {

Status ModuleTooLarge(int64_t max_module_bytes) {
  return WithHint(
      ResourceExhausted("the module is larger than the limit of {} bytes", max_module_bytes),
      "pass large constants as parameters, or raise the daemon's `max_module_size`");
}

Status NestedTooDeeply(int64_t max_nesting) {
  return WithHint(ResourceExhausted("nesting is deeper than the limit of {}", max_nesting),
                  "raise the daemon's `max_nesting`");
}

Status ExpansionBudget::Spend(int64_t count, int64_t bytes_each) {
  if (count > (limit_ - spent_) / bytes_each) return ModuleTooLarge(limit_);
  spent_ += count * bytes_each;
  return OkStatus();
}

}  // namespace hlod::formats
