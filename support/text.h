// Text on its way in from a file, and on its way out to a terminal.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/status.h"

namespace hlod {

bool HasByteOrderMark(std::string_view bytes);

// As UTF-8 without a mark. The bytes are in the encoding that their mark names, or else in UTF-8.
StatusOr<std::string> DecodeText(std::string_view bytes);
StatusOr<std::string> ReadTextFile(const std::string& path);

// The pieces between separators. One that ends the text starts no further piece.
std::vector<std::string_view> Split(std::string_view text, char separator);

// Nothing unless the whole text is a decimal number that fits.
template <typename Integer>
std::optional<Integer> ParseNumber(std::string_view text) {
  Integer number = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && stop == text.end() ? std::optional(number) : std::nullopt;
}

// With `?` for each control character but those in `kept`, so that it cannot steer a terminal.
std::string Printable(std::string_view text, std::string_view kept = "");

}  // namespace hlod
