// The elements of an array as text, for the printer and for JSON.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "compiler/hlo/literal.h"

namespace hlod::formats {

// A value of a type that is not complex, so that it reads back to the same bits: "true", "-3",
// "0.1", "-inf", "nan(0x1)".
void AppendScalar(std::string& out, Type type, uint64_t bits);

struct ArrayPunctuation {
  std::string_view brackets;          // Around each dimension.
  std::string_view complex_brackets;  // Around the two parts of a complex number.
  std::string_view separator;
};

// The elements in nested brackets. An array without elements is one empty pair, whatever its rank.
void AppendArray(std::string& out, const Literal& array, const ArrayPunctuation& punctuation,
                 absl::FunctionRef<void(std::string&, Type, uint64_t)> append_scalar);

}  // namespace hlod::formats
