// The table of element types, and the strided copy.
#include "clients/pjrt/shapes.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace hlod::pjrt {
namespace {

using TypePair = std::pair<PJRT_Buffer_Type, Type>;

#define HLOD_SAME_NAME(name) TypePair(PJRT_Buffer_Type_##name, Type::k##name)
constexpr TypePair kTypes[] = {
    {PJRT_Buffer_Type_PRED, Type::kPred},
    {PJRT_Buffer_Type_TOKEN, Type::kToken},
    HLOD_SAME_NAME(F32),
    HLOD_SAME_NAME(BF16),
    HLOD_SAME_NAME(F16),
    HLOD_SAME_NAME(F64),
    HLOD_SAME_NAME(S32),
    HLOD_SAME_NAME(S64),
    HLOD_SAME_NAME(S16),
    HLOD_SAME_NAME(S8),
    HLOD_SAME_NAME(S4),
    HLOD_SAME_NAME(S2),
    HLOD_SAME_NAME(S1),
    HLOD_SAME_NAME(U32),
    HLOD_SAME_NAME(U64),
    HLOD_SAME_NAME(U16),
    HLOD_SAME_NAME(U8),
    HLOD_SAME_NAME(U4),
    HLOD_SAME_NAME(U2),
    HLOD_SAME_NAME(U1),
    HLOD_SAME_NAME(C64),
    HLOD_SAME_NAME(C128),
    HLOD_SAME_NAME(F8E5M2),
    HLOD_SAME_NAME(F8E4M3FN),
    HLOD_SAME_NAME(F8E4M3B11FNUZ),
    HLOD_SAME_NAME(F8E5M2FNUZ),
    HLOD_SAME_NAME(F8E4M3FNUZ),
    HLOD_SAME_NAME(F8E4M3),
    HLOD_SAME_NAME(F8E3M4),
    HLOD_SAME_NAME(F8E8M0FNU),
    HLOD_SAME_NAME(F6E2M3FN),
    HLOD_SAME_NAME(F6E3M2FN),
    HLOD_SAME_NAME(F4E2M1FN),
};
#undef HLOD_SAME_NAME

Status SetLayout(Shape& shape, const PJRT_Buffer_MemoryLayout& layout) {
  if (layout.type != PJRT_Buffer_MemoryLayout_Type_Tiled || layout.tiled.num_tiles != 0) {
    return Unimplemented("a layout must be an order of the dimensions, without tiles or strides");
  }
  const std::span order(layout.tiled.minor_to_major, layout.tiled.minor_to_major_size);
  if (!IsPermutation(order, shape.rank())) {
    return InvalidArgument("{{{}}} is not a layout of {}", Join(order), ToString(shape));
  }
  shape.SetLayout({order.begin(), order.end()});
  return OkStatus();
}

template <int kWidth>
void CopyRow(char* to, const char* from, int64_t count, int64_t stride) {
  if (stride == kWidth) return void(std::memcpy(to, from, count * kWidth));
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kWidth, from + i * stride, kWidth);
}

}  // namespace

PJRT_Buffer_Type BufferType(Type type) {
  const TypePair* found = std::ranges::find(kTypes, type, &TypePair::second);
  return found != std::end(kTypes) ? found->first : PJRT_Buffer_Type_INVALID;
}

StatusOr<Shape> ShapeFrom(PJRT_Buffer_Type type, std::span<const int64_t> dims,
                          const PJRT_Buffer_MemoryLayout* layout) {
  const TypePair* found = std::ranges::find(kTypes, type, &TypePair::first);
  if (found == std::end(kTypes)) {
    return Unimplemented("hlod does not know PJRT's element type {}", static_cast<int>(type));
  }
  if (found->second == Type::kToken) return Shape::Token();
  int64_t bytes = ByteWidth(found->second);
  for (const int64_t size : dims) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      return InvalidArgument("no array can have the dimensions [{}]", Join(dims));
    }
  }
  Shape shape = Shape::Array(found->second, {dims.begin(), dims.end()});
  if (layout != nullptr) RETURN_IF_ERROR(SetLayout(shape, *layout));
  return shape;
}

Dims ByteStrides(const Shape& shape) {
  Dims strides(shape.rank());
  int64_t stride = ByteWidth(shape.type);
  for (const int64_t d : shape.minor_to_major()) {
    strides[d] = std::exchange(stride, stride * shape.dims[d]);
  }
  return strides;
}

bool LiesAs(const Shape& shape, std::span<const int64_t> byte_strides) {
  const Dims own = ByteStrides(shape);
  for (int64_t d = 0; d < shape.rank(); ++d) {
    if (shape.dims[d] > 1 && own[d] != byte_strides[d]) return false;
  }
  return true;
}

void Gather(const Shape& shape, const char* from, std::span<const int64_t> byte_strides,
            std::span<char> to) {
  const int width = ByteWidth(shape.type);
  const auto copy_row = width == 1   ? CopyRow<1>
                        : width == 2 ? CopyRow<2>
                        : width == 4 ? CopyRow<4>
                        : width == 8 ? CopyRow<8>
                                     : CopyRow<16>;
  // From minor to major, and a scalar as one row.
  const Dims order = shape.minor_to_major();
  const Dims sizes = order.empty() ? Dims{1} : Pick(shape.dims, order);
  const Dims strides = order.empty() ? Dims{width} : Pick(byte_strides, order);
  Dims index(sizes.size(), 0);
  for (size_t done = 0; done < to.size(); done += sizes[0] * width) {
    copy_row(to.data() + done, from, sizes[0], strides[0]);
    for (size_t d = 1; d < sizes.size(); ++d) {
      from += strides[d];
      if (++index[d] < sizes[d]) break;
      from -= strides[d] * std::exchange(index[d], 0);
    }
  }
  if (shape.type == Type::kPred) {
    for (char& element : to) element = element != 0 ? 1 : 0;
  } else if (const int bits = BitWidth(shape.type); bits < 8) {
    for (char& element : to) element &= (1 << bits) - 1;
  }
}

}  // namespace hlod::pjrt
