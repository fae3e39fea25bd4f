// Reads numbers exactly, NaNs with their payloads, and nested braces without recursion.
#include "compiler/formats/text/literal_reader.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "compiler/formats/text/shape_reader.h"

namespace hlod::formats {
namespace {

using Position = Scanner::Position;

static_assert(std::endian::native == std::endian::little);

uint64_t LowBits(int count) { return count == 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

// Reads the elements of one array, and stores their bits one after another.
class ElementReader {
 public:
  ElementReader(Scanner& in, Type type, char* out)
      : in_(in),
        is_complex_(IsComplex(type)),
        type_(Info(RealPart(type))),
        width_(ByteWidth(type_.type)),
        out_(out) {}

  void Read() {
    if (is_complex_) {
      in_.Expect('(');
      Store(ReadFloat());
      in_.Expect(',');
      Store(ReadFloat());
      in_.Expect(')');
    } else {
      Store(type_.kind == TypeKind::kFloat ? ReadFloat() : ReadInteger());
    }
  }

 private:
  void Store(uint64_t bits) {
    if (width_ == sizeof(uint32_t)) {
      std::memcpy(out_, &bits, sizeof(uint32_t));  // A copy of a known size needs no call.
    } else {
      std::memcpy(out_, &bits, width_);
    }
    out_ += width_;
  }

  // Moves past a number, unless there is none or more of a word follows it.
  bool Finish(Position start, Position stop) {
    if (stop == start || (stop != in_.end() && IsNameCharacter(*stop))) {
      in_.FailExpected(fmt::format("a value of type {}", type_.name));
      return false;
    }
    in_.MoveTo(stop);
    return true;
  }

  void FailOutOfRange(std::string_view number) {
    in_.Check(number, InvalidArgument("{} is out of range for {}", Excerpt(number), type_.name));
  }

  uint64_t ReadInteger() {
    if (type_.kind == TypeKind::kPred && IsLetter(in_.Peek())) return in_.Boolean();
    const Position start = in_.position();
    const bool negative = in_.Peek() == '-';
    uint64_t magnitude = 0;
    const auto [stop, error] = std::from_chars(start + negative, in_.end(), magnitude);
    if (!Finish(start, error == std::errc::invalid_argument ? start : stop)) return 0;

    uint64_t largest = negative ? 0 : LowBits(type_.bits);
    if (type_.kind == TypeKind::kSigned) largest = LowBits(type_.bits - 1) + negative;
    if (error != std::errc() || magnitude > largest) FailOutOfRange({start, stop});
    return (negative ? -magnitude : magnitude) & LowBits(type_.bits);
  }

  uint64_t ReadFloat() {
    const Position start = in_.position();
    const Position after_sign = start + (in_.Peek() == '-');
    if (after_sign != in_.end() && IsLetter(*after_sign)) return ReadNonFinite();

    // Directly, since going through a double would round twice.
    if (type_.type == Type::kF32) {
      float value = 0;
      const auto [stop, error] = std::from_chars(start, in_.end(), value);
      if (error == std::errc()) return Finish(start, stop) ? std::bit_cast<uint32_t>(value) : 0;
    }
    double value = 0;
    const auto [stop, error] = std::from_chars(start, in_.end(), value);
    if (!Finish(start, stop)) return 0;
    const std::string_view number(start, stop);
    // from_chars does not tell too small, which is 0, from too large.
    if (error != std::errc()) value = std::strtod(std::string(number).c_str(), nullptr);
    const uint64_t bits = EncodeFloat(type_.type, value);
    if (!std::isfinite(value) || !std::isfinite(DecodeFloat(type_.type, bits))) {
      FailOutOfRange(number);
    }
    return bits;
  }

  // inf, -inf, nan, -nan, nan(0x1)
  uint64_t ReadNonFinite() {
    const Position start = in_.position();
    const double sign = in_.Accept('-') ? -1 : 1;
    if (in_.AcceptWord("inf")) {
      return EncodeFloat(type_.type, sign * std::numeric_limits<double>::infinity());
    }
    if (!in_.AcceptWord("nan")) {
      in_.MoveTo(start);
      in_.FailExpected(fmt::format("a value of type {}", type_.name));
    }
    const uint64_t nan =
        EncodeFloat(type_.type, std::copysign(std::numeric_limits<double>::quiet_NaN(), sign));
    if (!in_.AcceptTouching('(')) return nan;

    in_.Expect("0x");
    uint64_t payload = 0;
    in_.MoveTo(std::from_chars(in_.position(), in_.end(), payload, 16).ptr);
    in_.Expect(')');
    const uint64_t mantissa = LowBits(type_.mantissa_bits);
    if (payload == 0 || payload > mantissa) {
      in_.Check(start, InvalidArgument("no NaN of type {} has this payload", type_.name));
    }
    return type_.non_finite == NonFinite::kIeee ? (nan & ~mantissa) | payload : nan;
  }

  Scanner& in_;
  bool is_complex_;
  const TypeInfo& type_;
  int width_;
  char* out_;
};

// Whether the braces ahead start with `...`, however deep. If so, it moves past them.
bool AcceptElided(Scanner& in) {
  const Position start = in.position();
  while (in.Accept('{')) continue;
  const bool elided = in.Accept("...");
  in.MoveTo(start);
  if (elided) in.RawValue();
  return elided;
}

Status WrongLength(const Shape& shape, int64_t dim, std::string_view found) {
  return InvalidArgument("dimension {} of {} takes {} values, found {}", dim, ToString(shape),
                         shape.dims[dim], found);
}

// Nested braces, with a counter for each level in place of recursion. As in XLA, commas are free.
void ReadElements(Scanner& in, const Shape& shape, ElementReader& elements) {
  in.Expect('{');
  Dims seen = {0};
  while (!seen.empty() && in.ok()) {
    const int64_t dim = std::ssize(seen) - 1;
    while (in.Accept(',')) continue;
    const Position start = in.position();
    if (in.Accept('}')) {
      const bool is_empty_array = dim == 0 && seen[0] == 0 && shape.element_count() == 0;
      if (seen[dim] != shape.dims[dim] && !is_empty_array) {
        in.Check(start, WrongLength(shape, dim, std::to_string(seen[dim])));
      }
      seen.pop_back();
    } else if (seen[dim]++ == shape.dims[dim]) {
      if (in.AtEnd() || in.Peek() == ')') in.FailExpected("`}`");
      in.Check(start, WrongLength(shape, dim, "more"));
    } else if (dim + 1 < shape.rank()) {
      in.Expect('{');
      seen.push_back(0);
    } else {
      elements.Read();
    }
  }
}

std::optional<Literal> ReadArray(Scanner& in, const Shape& shape) {
  const Position start = in.position();
  if (!shape.is_array() || Contains(shape.dims, kUnbounded)) {
    in.Check(start, InvalidArgument("there are no constants of shape {}", ToString(shape)));
  } else if (shape.rank() > 0 && shape.element_count() > std::ssize(in.rest())) {
    // Found out before the memory is taken.
    in.Check(start, InvalidArgument("{} takes {} values, more than the rest of the file holds",
                                    ToString(shape), shape.element_count()));
  }
  if (!in.ok()) return std::nullopt;

  Literal array = Literal::Uninitialized(shape.type, shape.dims);
  ElementReader elements(in, shape.type, array.mutable_bytes().data());
  if (shape.rank() == 0) {
    elements.Read();
  } else {
    ReadElements(in, shape, elements);
  }
  return array;
}

std::optional<Literal> ReadTuple(Scanner& in, const Shape& shape) {
  std::vector<Literal> elements;
  in.Expect('(');
  for (const Shape& element : shape.elements) {
    if (&element != &shape.elements.front()) in.Expect(',');
    if (auto value = ReadValue(in, element)) elements.push_back(*std::move(value));
  }
  in.Expect(')');
  if (elements.size() != shape.elements.size()) return std::nullopt;
  return Literal::Tuple(std::move(elements));
}

}  // namespace

std::optional<Literal> ReadValue(Scanner& in, const Shape& shape) {
  if (AcceptElided(in)) return std::nullopt;
  if (shape.is_token()) {
    in.AcceptWord("token");
    return Literal::Token();
  }
  return shape.is_tuple() ? ReadTuple(in, shape) : ReadArray(in, shape);
}

void ReadElement(Scanner& in, Type type, char* out) { ElementReader(in, type, out).Read(); }

Literal ReadLiteral(Scanner& in) {
  if (in.Peek() == '(') {
    const Scanner::Level level(in);
    std::vector<Literal> elements;
    in.List('(', ')', [&] { elements.push_back(ReadLiteral(in)); });
    return Literal::Tuple(std::move(elements));
  }
  const Shape shape = ReadShapeBeforeValue(in);
  const Position start = in.position();
  std::optional<Literal> value = in.ok() ? ReadValue(in, shape) : std::nullopt;
  if (!value) in.Check(start, InvalidArgument("the data of this literal was left out"));
  return std::move(value).value_or(Literal());
}

}  // namespace hlod::formats
