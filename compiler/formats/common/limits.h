// How much a reader accepts. Past a limit it answers ResourceExhausted, and names the limit.
#pragma once

#include <cstdint>

#include "support/status.h"

namespace hlod::formats {

struct ReadLimits {
  int64_t max_module_bytes = int64_t{2} << 30;  // After decompression.
  // Of tuples, of instructions and computations written inside each other, and of calls.
  int64_t max_nesting = 1000;
};

Status ModuleTooLarge(int64_t max_module_bytes);
Status NestedTooDeeply(int64_t max_nesting);

// A few characters can stand for a great deal: a shape left to inference, or replica groups given
// by a formula. What they expand to is held to the limit on a module's size.
class ExpansionBudget {
 public:
  explicit ExpansionBudget(const ReadLimits& limits) : limit_(limits.max_module_bytes) {}

  Status Spend(int64_t count, int64_t bytes_each);

 private:
  int64_t limit_;
  int64_t spent_ = 0;
};

}  // namespace hlod::formats
