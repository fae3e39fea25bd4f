// Reads a tensor's elements from nested lists, a splat or hexadecimal bytes.
#include "compiler/formats/stablehlo/dense.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/stablehlo/tokens.h"
#include "compiler/formats/stablehlo/types.h"
#include "compiler/formats/text/literal_reader.h"

namespace hlod::formats::stablehlo {
namespace {

using Position = Scanner::Position;

// MLIR writes the bits of a number that has no short decimal form, such as an infinity.
void ReadReal(Scanner& in, Type type, char* out) {
  const Position start = in.position();
  if (!in.Accept("0x")) return ReadElement(in, type, out);
  uint64_t bits = 0;
  const auto [stop, error] = std::from_chars(in.position(), in.end(), bits, 16);
  if (error != std::errc() || std::bit_width(bits) > static_cast<uint64_t>(BitWidth(type))) {
    in.Check(start,
             InvalidArgument("{} is not the bits of one {}", Excerpt({start, stop}), Name(type)));
  }
  in.MoveTo(stop);
  std::memcpy(out, &bits, ByteWidth(type));
}

void ReadNumber(Scanner& in, Type type, char* out) {
  if (!IsComplex(type)) return ReadReal(in, type, out);
  const Type part = RealPart(type);
  in.Expect('(');
  ReadReal(in, part, out);
  in.Expect(',');
  ReadReal(in, part, out + ByteWidth(part));
  in.Expect(')');
}

// Nested brackets, with a counter for each level in place of recursion.
Literal ReadLists(Scanner& in, const Shape& shape, size_t text_size) {
  if (shape.rank() == 0 || shape.element_count() > static_cast<int64_t>(text_size)) {
    in.Check(in.position(), InvalidArgument("these values do not fill {}", ToString(shape)));
    return {};
  }
  Literal array = Literal::Uninitialized(shape.type, shape.dims);
  char* next = array.mutable_bytes().data();
  in.Expect('[');
  Dims seen = {0};
  while (!seen.empty() && in.ok()) {
    const int64_t d = std::ssize(seen) - 1;
    const bool is_full = seen[d] == shape.dims[d];
    if (is_full != (in.Peek() == ']')) {
      in.Check(in.position(),
               InvalidArgument("dimension {} of {} takes {} values, found {}", d, ToString(shape),
                               shape.dims[d], is_full ? "more" : std::to_string(seen[d])));
    } else if (in.Accept(']')) {
      seen.pop_back();
    } else {
      if (seen[d]++ > 0) in.Expect(',');
      if (d + 1 < shape.rank()) {
        in.Expect('[');
        seen.push_back(0);
      } else {
        ReadNumber(in, shape.type, next);
        next += ByteWidth(shape.type);
      }
    }
  }
  return array;
}

// Returns whether all were digits.
bool DecodeHex(std::string_view digits, std::span<char> bytes) {
  static const auto values = [] {
    std::array<int16_t, 256> table{};
    for (size_t c = 0; c < table.size(); ++c) table[c] = HexDigit(static_cast<char>(c));
    return table;
  }();
  int all = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const int high = values[static_cast<uint8_t>(digits[2 * i])];
    const int low = values[static_cast<uint8_t>(digits[2 * i + 1])];
    all |= high | low;
    bytes[i] = static_cast<char>(high * 16 + low);
  }
  return all >= 0;
}

// Older MLIR packs booleans eight to a byte.
Literal UnpackBits(const Literal& packed, const Dims& dims) {
  Literal array = Literal::Uninitialized(Type::kPred, dims);
  const std::span<uint8_t> bits = array.mutable_data<uint8_t>();
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = (packed.data<uint8_t>()[i / 8] >> (i % 8)) & 1;
  return array;
}

// "0x0000803F": the bytes of all elements or of one, after `header_bytes` that say nothing of them.
Literal ReadBlob(Scanner& in, const Shape& shape, size_t header_bytes) {
  const std::string_view blob = ReadQuoted(in);
  const std::string_view digits = blob.substr(std::min(2 + 2 * header_bytes, blob.size()));
  const int64_t size = std::ssize(digits) / 2;
  Literal bytes = Literal::Uninitialized(Type::kU8, {size});
  if (!blob.starts_with("0x") || digits.size() % 2 != 0 ||
      !DecodeHex(digits, bytes.mutable_bytes())) {
    in.Check(blob, InvalidArgument("expected `0x` and pairs of hexadecimal digits"));
    return {};
  }
  const bool has_all = size == shape.byte_size();
  if (!has_all && shape.type == Type::kPred && size == CeilDiv(shape.element_count(), 8)) {
    return UnpackBits(bytes, shape.dims);
  }
  if (!has_all && size != ByteWidth(shape.type)) {
    in.Check(blob, InvalidArgument("{} takes {} bytes, found {}", ToString(shape),
                                   shape.byte_size(), size));
    return {};
  }
  Literal array = bytes.Reinterpret(shape.type, has_all ? shape.dims : Dims{});
  ClearUnusedBits(array);
  return array;
}

Literal ReadResource(Scanner& in, const Shape& shape, const Definitions& resources,
                     ExpansionBudget& budget) {
  constexpr size_t kAlignmentBytes = 4;
  const std::string_view name = ReadKey(in);
  const auto found = resources.find(name);
  if (found == resources.end()) {
    in.Check(name, WithHint(InvalidArgument("the file lacks the data of {}", Excerpt(name)),
                            "print the module without eliding large constants or resources"));
    return {};
  }
  in.Check(name, budget.Spend(std::ssize(found->second) / 2, 1));
  Revisit(in, found->second);
  return ReadBlob(in, shape, kAlignmentBytes);
}

Literal ReadElements(Scanner& in, const Shape& shape, size_t text_size) {
  Literal elements;
  if (in.Peek() == '"') {
    elements = ReadBlob(in, shape, /*header_bytes=*/0);
  } else if (in.Peek() == '[') {
    elements = ReadLists(in, shape, text_size);
  } else if (in.Peek() == '>' && shape.element_count() == 0) {
    elements = Literal::Uninitialized(shape.type, shape.dims);
  } else {
    elements = ReadScalar(in, shape.type);
  }
  in.Expect('>');
  return elements;
}

}  // namespace

Literal ReadScalar(Scanner& in, Type type) {
  Literal scalar = Literal::Zeros(Shape::Scalar(type));
  ReadNumber(in, type, scalar.mutable_bytes().data());
  return scalar;
}

Dense ReadDense(Scanner& in, const Definitions& resources, ExpansionBudget& budget) {
  const bool is_resource = in.AcceptWord("dense_resource");
  if (!is_resource && !in.AcceptWord("dense")) in.FailExpected("`dense<...>`");
  // The type comes after the values, and says how to read them.
  const std::string_view values = SkipTerm(in);
  in.Expect(':');
  const Shape shape = ReadTensorType(in);
  in.Check(values, CheckSizesAreKnown(shape));
  const Position end = in.position();
  Revisit(in, values);
  in.Expect('<');
  if (!in.ok()) return {};
  Literal elements = is_resource ? ReadResource(in, shape, resources, budget)
                                 : ReadElements(in, shape, values.size());
  in.MoveTo(end);
  return {shape.dims, std::move(elements)};
}

}  // namespace hlod::formats::stablehlo
