// Between PJRT's descriptions of arrays and hlod's, and between orders of their elements.
#pragma once

#include <cstdint>
#include <span>

#include <xla/pjrt/c/pjrt_c_api.h>

#include "compiler/hlo/shape.h"
#include "support/status.h"

namespace hlod::pjrt {

PJRT_Buffer_Type BufferType(Type type);

// An array or a token. Without a layout it is row-major.
StatusOr<Shape> ShapeFrom(PJRT_Buffer_Type type, std::span<const int64_t> dims,
                          const PJRT_Buffer_MemoryLayout* layout);

// A token takes none. Every element takes whole bytes, here as in NumPy.
inline uint64_t BytesOf(const Shape& shape) { return shape.is_token() ? 0 : shape.byte_size(); }

// In bytes, for the shape's layout.
Dims ByteStrides(const Shape& shape);

// Whether elements with these strides lie as the shape's layout has them.
bool LiesAs(const Shape& shape, std::span<const int64_t> byte_strides);

// Copies elements with any strides into the shape's layout, and clears their unused bits.
void Gather(const Shape& shape, const char* from, std::span<const int64_t> byte_strides,
            std::span<char> to);

}  // namespace hlod::pjrt
