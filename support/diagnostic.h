// Adds a place and a next step to an error, and shows it as a compiler does:
//
//   layer.hlo:7:24: error: operands of `add` differ in shape: f32[8,4] and f32[4]
//     sum = f32[8,4] add(x, bias)
//                    ^
//     hint: HLO does not broadcast implicitly
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/status.h"

namespace hlod {

// Counted from 1; the column is in bytes. Line 0 means that the place is unknown.
struct Location {
  int64_t line = 0;
  int64_t column = 0;
};

// Each leaves alone an OK status, and one that already has a place or a hint.
Status At(Location location, Status status);
Status WithHint(Status status, std::string_view hint);

// The error with "`context`: " before its message. Its code, place and hint stay, and so does OK.
Status Within(std::string_view context, const Status& error);

Location LocationOf(const Status& status);
std::string HintOf(const Status& status);

// `text` is the file's contents, or empty if it has no lines to quote.
std::string Render(const Status& status, std::string_view file, std::string_view text,
                   std::string_view severity = "error");

}  // namespace hlod
