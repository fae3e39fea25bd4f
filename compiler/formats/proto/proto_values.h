// Shapes and literals from XLA's messages.
#pragma once

#include <cstdint>
#include <string_view>

#include "compiler/formats/common/limits.h"
#include "compiler/formats/proto/large_arrays.h"
#include "compiler/formats/proto/xla_data.pb.h"
#include "compiler/hlo/literal.h"
#include "support/status.h"

namespace hlod::formats {

template <typename Repeated>
Dims ToDims(const Repeated& values) {
  return {values.begin(), values.end()};
}

// How deep messages may lie in each other, for tuples to nest as deep as the limits allow.
int MessageDepthLimit(const ReadLimits& limits);

// Whether the bytes are a well-formed message, of no more than that depth.
bool ParseMessage(std::string_view bytes, const ReadLimits& limits,
                  google::protobuf::MessageLite& message);

StatusOr<Shape> ShapeFromProto(const xla::ShapeProto& proto, const ReadLimits& limits);
StatusOr<Literal> LiteralFromProto(const xla::LiteralProto& proto, const ReadLimits& limits);
// Of a proto from which `elements` were taken.
StatusOr<Literal> LiteralFromProto(const xla::LiteralProto& proto, const LargeArray& elements,
                                   Input input, const ReadLimits& limits);

}  // namespace hlod::formats
