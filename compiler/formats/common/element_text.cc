// Prints numbers so that they read back to the same bits, and nests them in brackets.
#include "compiler/formats/common/element_text.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <numbers>

namespace hlod::formats {
namespace {

template <typename... Args>
void AppendChars(std::string& out, Args... args) {
  char buffer[32];
  out.append(buffer, std::to_chars(std::begin(buffer), std::end(buffer), args...).ptr);
}

void AppendNan(std::string& out, const TypeInfo& type, uint64_t bits) {
  const bool has_sign = type.non_finite != NonFinite::kNanNegativeZero && HasSignBit(type.type);
  out += has_sign && (bits >> (type.bits - 1)) != 0 ? "-nan" : "nan";
  if (type.non_finite != NonFinite::kIeee) return;
  const uint64_t quiet = uint64_t{1} << (type.mantissa_bits - 1);
  const uint64_t payload = bits & (2 * quiet - 1);
  if (payload == quiet) return;
  out += "(0x";
  AppendChars(out, payload, 16);
  out += ')';
}

void AppendFloat(std::string& out, const TypeInfo& type, uint64_t bits) {
  const double value = DecodeFloat(type.type, bits);
  if (std::isnan(value)) {
    AppendNan(out, type, bits);
  } else if (type.type == Type::kF64) {
    AppendChars(out, value, std::chars_format::general);
  } else if (type.type == Type::kF32) {
    AppendChars(out, static_cast<float>(value), std::chars_format::general);
  } else {
    // As many digits as any value of the type may need, which is what XLA prints.
    constexpr double kDigitsPerBit = std::numbers::ln2 / std::numbers::ln10;
    const int digits = static_cast<int>((type.mantissa_bits + 1) * kDigitsPerBit) + 2;
    AppendChars(out, value, std::chars_format::general, digits);
  }
}

}  // namespace

void AppendScalar(std::string& out, Type type, uint64_t bits) {
  const TypeInfo& info = Info(type);
  if (info.kind == TypeKind::kFloat) {
    AppendFloat(out, info, bits);
  } else if (info.kind == TypeKind::kPred) {
    out += bits != 0 ? "true" : "false";
  } else if (info.kind == TypeKind::kSigned) {
    const int unused = 64 - info.bits;
    AppendChars(out, static_cast<int64_t>(bits << unused) >> unused);
  } else {
    AppendChars(out, bits);
  }
}

void AppendArray(std::string& out, const Literal& array, const ArrayPunctuation& punctuation,
                 absl::FunctionRef<void(std::string&, Type, uint64_t)> append_scalar) {
  const int64_t count = array.element_count();
  if (count == 0) {
    out += punctuation.brackets;
    return;
  }
  const Type part = RealPart(array.type());
  const int width = ByteWidth(part);
  const char* next = array.bytes().data();
  const auto append_part = [&] {
    uint64_t bits = 0;
    std::memcpy(&bits, next, width);
    next += width;
    append_scalar(out, part, bits);
  };

  const Dims& dims = array.dims();
  Dims index(dims.size(), 0);
  size_t closed = dims.size();  // How many dimensions the previous element completed.
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) out += punctuation.separator;
    out.append(closed, punctuation.brackets[0]);
    if (part == array.type()) {
      append_part();
    } else {
      out += punctuation.complex_brackets[0];
      append_part();
      out += punctuation.separator;
      append_part();
      out += punctuation.complex_brackets[1];
    }
    closed = 0;
    for (int64_t dim = std::ssize(dims) - 1; dim >= 0 && ++index[dim] == dims[dim]; --dim) {
      index[dim] = 0;
      ++closed;
    }
    out.append(closed, punctuation.brackets[1]);
  }
}

}  // namespace hlod::formats
