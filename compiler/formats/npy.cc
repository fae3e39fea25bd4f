// Reads and writes the header of a .npy file, which is a Python dictionary.
#include "compiler/formats/npy.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/common/scanner.h"
#include "support/diagnostic.h"

namespace hlod::formats {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  std::string_view descr;  // Such as "<f4".
  bool fortran_order = false;
  Dims dims;
  std::string_view data;
};

// NumPy's name for a type, without the byte order: "f4".
std::string TypeCode(Type type) {
  char kind = 'V';
  if (type == Type::kPred) kind = 'b';
  if (IsInteger(type) && BitWidth(type) >= 8) kind = IsSigned(type) ? 'i' : 'u';
  if (type == Type::kF16 || type == Type::kF32 || type == Type::kF64) kind = 'f';
  if (IsComplex(type)) kind = 'c';
  return fmt::format("{}{}", kind, ByteWidth(type));
}

std::string Descr(Type type) { return (ByteWidth(type) == 1 ? '|' : '<') + TypeCode(type); }

// Python allows a comma after the last item.
template <typename ReadItem>
void ReadPythonItems(Scanner& in, char open, char close, ReadItem read_item) {
  in.List(open, close, [&] {
    if (in.Peek() != close) read_item();
  });
}

// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
Status ReadDictionary(std::string_view text, Header& header) {
  Scanner in(text, /*max_nesting=*/0);
  bool has_shape = false;
  ReadPythonItems(in, '{', '}', [&] {
    const std::string_view key = in.PlainString();
    in.Expect(':');
    if (key == "descr") {
      header.descr = in.PlainString();
    } else if (key == "fortran_order") {
      header.fortran_order = in.AcceptWord("True");
      if (!header.fortran_order && !in.AcceptWord("False")) in.FailExpected("`True` or `False`");
    } else if (key == "shape" && !std::exchange(has_shape, true)) {
      ReadPythonItems(in, '(', ')', [&] {
        header.dims.push_back(in.Integer());
        in.AcceptTouching('L');  // Python 2 wrote these.
      });
    } else {
      in.Check(in.position(), InvalidArgument("{} is out of place", Excerpt(key)));
    }
  });
  if (!in.ok()) return InvalidArgument("the .npy header is malformed: {}", Message(in.status()));
  if (header.descr.empty() || !has_shape) {
    return InvalidArgument("the .npy header lacks `descr` or `shape`");
  }
  return OkStatus();
}

StatusOr<Header> ReadHeader(std::string_view bytes) {
  if (!bytes.starts_with(kMagic) || bytes.size() < kMagic.size() + 2) {
    return WithHint(InvalidArgument("this is not a .npy file"), "write it with numpy.save");
  }
  const int version = static_cast<unsigned char>(bytes[kMagic.size()]);
  if (version < 1 || version > 3) {
    return Unimplemented("the .npy file has version {}; hlod reads 1 to 3", version);
  }
  bytes.remove_prefix(kMagic.size() + 2);
  const size_t length_size = version == 1 ? 2 : 4;
  size_t length = 0;
  std::memcpy(&length, bytes.data(), std::min(length_size, bytes.size()));
  if (bytes.size() < length_size + length) return InvalidArgument("the .npy header is cut short");

  Header header = {.data = bytes.substr(length_size + length)};
  RETURN_IF_ERROR(ReadDictionary(bytes.substr(length_size, length), header));
  return header;
}

Status CheckType(std::string_view descr, Type type) {
  std::string_view code = descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  // ml_dtypes saves this one type under a code that NumPy itself cannot load.
  if (code == TypeCode(type) || (code == "f1" && type == Type::kF8E5M2)) return OkStatus();
  return WithHint(InvalidArgument("the array has dtype {}, but {} is `{}`", Excerpt(descr),
                                  Name(type), Descr(type)),
                  "convert it with astype() before saving it");
}

Status CheckDims(const Dims& dims, const Shape& expected) {
  bool fits = dims.size() == expected.dims.size();
  for (int64_t i = 0; fits && i < expected.rank(); ++i) {
    fits = dims[i] >= 0 && (dims[i] == expected.dims[i] ||
                            (dims[i] < expected.dims[i] && Contains(expected.dynamic_dims, i)));
  }
  if (fits) return OkStatus();
  return InvalidArgument("the array has shape ({}), but {} is expected", Join(dims, ", "),
                         ToString(expected));
}

void SwapByteOrder(Literal& array) {
  const std::span<char> bytes = array.mutable_bytes();
  const size_t width = ByteWidth(RealPart(array.type()));
  for (size_t at = 0; at < bytes.size(); at += width)
    std::ranges::reverse(bytes.subspan(at, width));
}

}  // namespace

StatusOr<Literal> ReadNpy(std::string_view bytes, const Shape& expected) {
  if (!expected.is_array()) {
    return InvalidArgument("a .npy file holds an array, not {}", ToString(expected));
  }
  ASSIGN_OR_RETURN(const Header header, ReadHeader(bytes));
  RETURN_IF_ERROR(CheckType(header.descr, expected.type));
  RETURN_IF_ERROR(CheckDims(header.dims, expected));
  const Shape shape = Shape::Array(expected.type, header.dims);
  if (std::ssize(header.data) != shape.byte_size()) {
    return InvalidArgument("the .npy file holds {} bytes of data, but {} takes {}",
                           header.data.size(), ToString(shape), shape.byte_size());
  }

  Literal array = header.fortran_order
                      ? FromBytesInLayout(shape.type, shape.dims, Iota(shape.rank()), header.data)
                      : Literal::FromBytes(shape.type, shape.dims, header.data);
  if (header.descr.starts_with('>')) SwapByteOrder(array);
  ClearUnusedBits(array);
  return array;
}

std::string WriteNpy(const Literal& array) {
  std::string dictionary = fmt::format(
      "{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", Descr(array.type()),
      Join(array.dims(), ", "), array.dims().size() == 1 ? "," : "");
  // The data starts at a multiple of 64 bytes. Version 1 has two bytes for the header's length.
  constexpr int64_t kAlignment = 64;
  const bool is_long = dictionary.size() + kAlignment > 0xFFFF;
  const int64_t length_size = is_long ? 4 : 2;
  const int64_t preamble = std::ssize(kMagic) + 2 + length_size;
  const int64_t length = RoundUp(preamble + std::ssize(dictionary) + 1, kAlignment) - preamble;
  dictionary.resize(length - 1, ' ');

  std::string out(kMagic);
  out.reserve(preamble + length + array.bytes().size());
  out += {is_long ? '\2' : '\1', '\0'};
  out.append(reinterpret_cast<const char*>(&length), length_size);
  out += dictionary + '\n';
  out += array.bytes();
  return out;
}

}  // namespace hlod::formats
