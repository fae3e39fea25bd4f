// The one copy of fmt's out-of-line part.
#include "support/format.h"

// Everywhere this would more than double the time that a small file takes to compile.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace hlod {

// All of fmt::format and fmt::print goes through these. Taking their addresses puts them here.
[[gnu::used]] std::string (*const kFormat)(fmt::string_view, fmt::format_args) = fmt::vformat;
[[gnu::used]] void (*const kPrint)(fmt::string_view, fmt::format_args) = fmt::vprint;
[[gnu::used]] void (*const kPrintTo)(std::FILE*, fmt::string_view, fmt::format_args) = fmt::vprint;

}  // namespace hlod
