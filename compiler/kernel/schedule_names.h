// What a schedule tells the printer about itself.
#pragma once

#include <string_view>

namespace hlod {

// Each list has spaces between its words.
struct ScheduleNames {
  std::string_view name;
  std::string_view variables;  // In the order of their numbers.
  std::string_view fields;     // All of them, or the printer does not compile.
};

}  // namespace hlod
