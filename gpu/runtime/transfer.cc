// Lays arrays out, pads dynamic ones and packs narrow elements, in both directions.
#include "gpu/runtime/transfer.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/launch/signature.h"

namespace hlod {
namespace {

bool Fits(const Shape& value, const Shape& shape) {
  if (value.type != shape.type || value.rank() != shape.rank()) return false;
  for (int64_t d = 0; d < shape.rank(); ++d) {
    const bool fits = Contains(shape.dynamic_dims, d) ? value.dims[d] <= shape.dims[d]
                                                      : value.dims[d] == shape.dims[d];
    if (!fits) return false;
  }
  return true;
}

// Crops each dimension, or extends it with zeros.
Literal Resize(const Literal& array, const Dims& dims) {
  if (array.dims() == dims) return array;
  Literal resized = Literal::Zeros(Shape::Array(array.type(), dims));
  Dims common(dims.size());
  for (size_t d = 0; d < dims.size(); ++d) common[d] = std::min(dims[d], array.dims()[d]);
  const Dims from_strides = RowMajorStrides(array.dims());
  const Dims to_strides = RowMajorStrides(dims);
  const int64_t width = ByteWidth(array.type());
  const int64_t count = Product(common);
  for (int64_t first = 0; first < count; first += common.back()) {
    int64_t from = 0;
    int64_t to = 0;
    for (int64_t d = std::ssize(dims) - 1, rest = first; d >= 0; rest /= common[d--]) {
      from += rest % common[d] * from_strides[d];
      to += rest % common[d] * to_strides[d];
    }
    std::memcpy(resized.mutable_bytes().data() + to * width, array.bytes().data() + from * width,
                common.back() * width);
  }
  return resized;
}

// From one element a byte to `bits` an element, and back.
std::string Pack(std::string_view elements, int bits) {
  std::string packed(CeilDiv(std::ssize(elements) * bits, 8), 0);
  for (size_t i = 0; i < elements.size(); ++i) {
    packed[i * bits / 8] |= elements[i] << (i * bits % 8);
  }
  return packed;
}

void UnpackInPlace(std::span<char> elements, int bits) {
  for (size_t i = elements.size(); i-- > 0;) {
    elements[i] = (elements[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
  }
}

StatusOr<Dims> DownloadSizes(Device& device, const Shape& shape, DeviceSpan from) {
  Dims dims = shape.dims;
  for (const int64_t d : shape.dynamic_dims) {
    ASSIGN_OR_RETURN(dims[d], ReadScalar<int32_t>(device, from.Slice(4 * d, 4)));
    if (dims[d] < 0 || dims[d] > shape.dims[d]) {
      return InvalidArgument("dimension {} of {} has the size {}", d, ToString(shape), dims[d]);
    }
  }
  return dims;
}

}  // namespace

Status Upload(Device& device, const Literal& value, const Shape& shape, DeviceSpan data,
              DeviceSpan sizes) {
  if (!Fits(value.shape(), shape)) {
    return InvalidArgument("the program takes {}, not {}", ToString(shape),
                           ToString(value.shape()));
  }
  if (shape.is_dynamic()) {
    const std::vector<int32_t> dims(value.dims().begin(), value.dims().end());
    RETURN_IF_ERROR(
        device.CopyToDevice(sizes.Slice(0, 4 * dims.size()),
                            {reinterpret_cast<const char*>(dims.data()), 4 * dims.size()}));
  }
  if (shape.byte_size() == 0) return OkStatus();
  const Literal padded = Resize(value, shape.dims);
  const std::string reordered = shape.layout.empty() ? "" : BytesInLayout(padded, shape.layout);
  const std::string_view bytes = shape.layout.empty() ? padded.bytes() : reordered;
  data = data.Slice(0, BufferBytes(shape));
  if (IsPacked(shape)) return device.CopyToDevice(data, Pack(bytes, BitWidth(shape.type)));
  return device.CopyToDevice(data, bytes);
}

StatusOr<Literal> Download(Device& device, const Shape& shape, DeviceSpan data, DeviceSpan sizes) {
  ASSIGN_OR_RETURN(const Dims dims, DownloadSizes(device, shape, sizes));
  Literal array = Literal::Uninitialized(shape.type, shape.dims);
  if (const uint64_t bytes = BufferBytes(shape); bytes != 0) {
    RETURN_IF_ERROR(device.CopyToHost(array.mutable_bytes().first(bytes), data.Slice(0, bytes)));
  }
  if (IsPacked(shape)) UnpackInPlace(array.mutable_bytes(), BitWidth(shape.type));
  if (!shape.layout.empty()) {
    array = FromBytesInLayout(shape.type, shape.dims, shape.layout, array.bytes());
  }
  return Resize(array, dims);
}

}  // namespace hlod
