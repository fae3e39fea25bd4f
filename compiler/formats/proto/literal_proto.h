// XLA's LiteralProto, serialized.
#pragma once

#include <string>
#include <string_view>

#include "compiler/formats/common/limits.h"
#include "compiler/hlo/literal.h"
#include "support/status.h"

namespace hlod::formats {

// Stores the elements in the order of `shape`'s layouts. `shape` is compatible with the literal's.
// Fails if the message would pass the 2 GiB that Protocol Buffers allow.
StatusOr<std::string> WriteLiteralProto(const Literal& literal, const Shape& shape);

StatusOr<Literal> ReadLiteralProto(std::string_view bytes, const ReadLimits& limits = {});

}  // namespace hlod::formats
