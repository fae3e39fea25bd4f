// What the writers of manuals share.
#pragma once

#include <string>
#include <string_view>

namespace hlod {

// With a backslash before each of the `special` characters.
inline std::string Escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char character : text) {
    if (special.find(character) != std::string_view::npos) escaped += '\\';
    escaped += character;
  }
  return escaped;
}

}  // namespace hlod
