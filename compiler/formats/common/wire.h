// A look at the start of a serialized message, to learn what it is before it is parsed.
#pragma once

#include <optional>
#include <string_view>

namespace hlod::formats {

// Field 1 of an HloSnapshot is an HloProto, whose field 1 is a module, whose field 1 is its name.
inline constexpr int kMaxWrappers = 2;

struct FirstField {
  std::string_view contents;  // As much of them as there is.
  std::string_view rest;
  bool is_whole = false;
};

// Gives nothing unless the bytes start with field 1, and that has a length.
std::optional<FirstField> FindFirstField(std::string_view bytes);

// Whether the first byte is one that no text holds. The tags of fields 2 and 3 are such bytes.
bool StartsWithControl(std::string_view bytes);

}  // namespace hlod::formats
