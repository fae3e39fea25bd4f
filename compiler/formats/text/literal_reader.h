// Values in HLO text.
#pragma once

#include <optional>

#include "compiler/formats/common/scanner.h"
#include "compiler/hlo/literal.h"

namespace hlod::formats {

// What stands in `constant(...)`: "{{1, 2}, {3, 4}}", "(1, {2, 3})". Gives nothing if the data, or
// some of it, is `{...}`.
std::optional<Literal> ReadValue(Scanner& in, const Shape& shape);

// One element, whose bytes go to `out`: "-3", "true", "(1.5, nan)".
void ReadElement(Scanner& in, Type type, char* out);

// With its shape: "f32[2] {1, 2}", "(s32[] 1, pred[] true)".
Literal ReadLiteral(Scanner& in);

}  // namespace hlod::formats
