// fmt, which formats every message. Its out-of-line part is compiled once, in format.cc, because
// Debian ships no static build of it.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <utility>

#include <fmt/core.h>

namespace hlod {

// "1,2,3". Each item is shown as `print`, which may be a pointer to a member, makes it.
template <typename Items = std::span<const int64_t>, typename Print = std::identity>
std::string Join(const Items& items, std::string_view separator = ",", Print print = {}) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += fmt::format("{}{}", std::exchange(before, separator), std::invoke(print, item));
  }
  return text;
}

}  // namespace hlod
