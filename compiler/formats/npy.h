// NumPy's .npy files. bf16 is `<V2`; any other type that NumPy lacks is `|V1`, with an element in
// the low bits of each byte.
#pragma once

#include <string>
#include <string_view>

#include "compiler/hlo/literal.h"
#include "support/status.h"

namespace hlod::formats {

// Reads an array of `expected`'s type and dimensions; a dynamic dimension may be smaller than its
// bound. Takes versions 1 to 3, both byte orders and Fortran order.
StatusOr<Literal> ReadNpy(std::string_view bytes, const Shape& expected);

std::string WriteNpy(const Literal& array);

}  // namespace hlod::formats
