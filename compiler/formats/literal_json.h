// Values for clients that read JSON.
#pragma once

#include <string>

#include "compiler/hlo/literal.h"

namespace hlod::formats {

// A literal as one line of JSON. `shape` is compatible with the literal's, and gives the layouts.
//   an array   {"type":"f32","dims":[2,2],"layout":[1,0],"values":[[1,2],[3,"nan"]]}
//   a tuple    {"type":"tuple","elements":[...]}
//   a token    {"type":"token"}
// Values are nested in logical order whatever the layout; a complex one is [real, imaginary].
// "nan", "inf", "-inf" and all 64-bit integers are strings, which no JSON reader rounds.
std::string LiteralToJson(const Literal& literal, const Shape& shape);

}  // namespace hlod::formats
