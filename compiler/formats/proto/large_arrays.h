// Takes the elements of large literals out of a serialized module before Protocol Buffers parses
// it, so that they go from the file straight into their arrays and are not held a third time.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "compiler/hlo/literal.h"
#include "support/pages.h"

namespace hlod::formats {

// A field of a LiteralProto, as it is serialized.
struct LargeArray {
  int field = 0;
  std::string_view elements;
};

struct SlimModule {
  std::string bytes;  // An HloModuleProto without the arrays.
  // By the place of a computation in the module, and of an instruction in that.
  std::map<std::pair<int, int>, LargeArray> arrays;
};

// Whatever is malformed is left in the bytes, for the parser to refuse.
SlimModule TakeLargeArrays(std::string_view module);

// The elements as a vector of bytes, or nothing if they are malformed. Integers that are stored as
// varints get `width` bytes each.
std::optional<Literal> DecodeElements(const LargeArray& array, int width, Input input);

}  // namespace hlod::formats
