// Reads MLIR's element, tensor, tuple and function types.
#include "compiler/formats/stablehlo/types.h"

#include <algorithm>
#include <optional>
#include <string>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/stablehlo/tokens.h"
#include "compiler/hlo/shape_rules.h"

namespace hlod::formats::stablehlo {
namespace {

// HLO's names are MLIR's in lower case, but for the integers.
std::optional<Type> ScalarTypeFromName(std::string_view name) {
  if (name == "i1") return Type::kPred;
  std::string hlo(name);
  for (char& c : hlo) c = IsLetter(c) ? static_cast<char>(c | 0x20) : c;
  if (hlo.starts_with("ui") || hlo.starts_with("si")) return TypeFromName(hlo.erase(1, 1));
  if (hlo.starts_with('i')) return TypeFromName("s" + hlo.substr(1));
  return hlo.starts_with('f') || hlo == "bf16" ? TypeFromName(hlo) : std::nullopt;
}

// "#stablehlo.bounds<8, ?>", or the older "#stablehlo.type_extensions<bounds = [8, ?]>"
void ReadBounds(Scanner& in, Shape& shape) {
  const std::string_view name = ReadSigilName(in, '#');
  const bool is_older = name.ends_with(".type_extensions");
  if (!is_older && !name.ends_with(".bounds")) {
    return in.Check(name, Unimplemented("tensors encoded as {} are not supported", Excerpt(name)));
  }
  if (is_older) {
    for (const std::string_view token : {"<", "bounds", "="}) in.Expect(token);
  }
  int64_t dimension = 0;
  in.List(is_older ? '[' : '<', is_older ? ']' : '>', [&] {
    const Scanner::Position start = in.position();
    const int64_t d = dimension++;
    if (in.Accept('?')) return;
    const int64_t bound = in.Integer();
    if (d >= shape.rank() || shape.dims[d] != kUnbounded || bound < 0) {
      return in.Check(start,
                      InvalidArgument("a bound is a size, given for a dimension that is `?`"));
    }
    shape.dims[d] = bound;
    shape.dynamic_dims.push_back(d);
  });
  if (is_older) in.Expect('>');
}

// MLIR has integers of every width, and a few floats that HLO lacks.
bool IsTypeOfMlir(std::string_view name) {
  if (name == "tf32" || name == "f80" || name == "f128") return true;
  if (name.starts_with("si") || name.starts_with("ui")) name.remove_prefix(1);
  if (name.starts_with('f')) return name.size() > 2 && IsDigit(name[1]) && name[2] == 'E';
  return name.size() > 1 && name[0] == 'i' && std::ranges::all_of(name.substr(1), IsDigit);
}

Status UnsupportedType(std::string_view name) {
  return Unimplemented("the type {} is not supported", Excerpt(name));
}

Status UnknownSize() {
  return WithHint(Unimplemented("this tensor has a size that is neither known nor bounded"),
                  "lower the function, or a call of its export, for arguments of concrete shapes");
}

}  // namespace

Type ReadElementType(Scanner& in) {
  const Scanner::Position start = in.position();
  if (in.Accept("!quant.")) {
    in.Check(start, WithHint(Unimplemented("quantized types are not supported"),
                             "`stablehlo-opt --stablehlo-legalize-quant-to-math` removes them"));
  }
  if (in.Accept("complex<")) {
    const Scanner::Level level(in);
    const Type part = ReadElementType(in);
    in.Expect('>');
    if (part != Type::kF32 && part != Type::kF64) {
      in.Check(start, Unimplemented("complex numbers of {} are not supported", Name(part)));
    }
    return part == Type::kF64 ? Type::kC128 : Type::kC64;
  }
  const std::string_view name = ReadIdentifier(in);
  if (name == "index") return Type::kS64;
  const std::optional<Type> type = ScalarTypeFromName(name);
  if (!type) {
    if (IsTypeOfMlir(name) && !in.AtEnd()) in.Check(start, UnsupportedType(name));
    in.MoveTo(start);
    in.FailExpected("an element type");
  }
  return type.value_or(Type::kF32);
}

Shape ReadTensorType(Scanner& in) {
  const Scanner::Position start = in.position();
  if (in.Accept("memref<")) in.Check(start, UnsupportedType("memref"));
  if (!in.Accept("tensor<")) in.FailExpected("a type");
  if (in.Peek() == '*') in.Check(start, UnknownSize());
  Shape shape;
  while (IsDigit(in.Peek()) || in.Peek() == '?') {
    constexpr size_t kUsualRank = 4;
    shape.dims.reserve(kUsualRank);
    shape.dims.push_back(in.Accept('?') ? kUnbounded : in.Integer());
    in.Expect('x');
  }
  shape.type = ReadElementType(in);
  if (in.Accept(',')) ReadBounds(in, shape);
  in.Expect('>');
  in.Check(start, CheckSizes(shape));
  // Not left to Verify, since one operation can make hundreds of instructions of its shape.
  constexpr int64_t kMaxRank = 1000;
  if (shape.rank() > kMaxRank) {
    in.Check(start, ResourceExhausted("a tensor has {} dimensions; the limit is {}", shape.rank(),
                                      kMaxRank));
  }
  return in.ok() ? std::move(shape) : Shape::Scalar(shape.type);
}

bool HasUnknownSize(const Shape& type) {
  return Contains(type.dims, kUnbounded) || std::ranges::any_of(type.elements, HasUnknownSize);
}

void TakeSizes(Shape& type, const Shape& model) {
  if (type.rank() != model.rank() || type.elements.size() != model.elements.size()) return;
  for (size_t i = 0; i < type.elements.size(); ++i) TakeSizes(type.elements[i], model.elements[i]);
  for (int64_t d = 0; d < type.rank(); ++d) {
    if (type.dims[d] != kUnbounded) continue;
    type.dims[d] = model.dims[d];
    if (Contains(model.dynamic_dims, d)) {
      type.dynamic_dims.insert(std::ranges::upper_bound(type.dynamic_dims, d), d);
    }
  }
}

Status CheckSizesAreKnown(const Shape& type) {
  if (HasUnknownSize(type)) return UnknownSize();
  for (const Shape* array : Leaves(type)) RETURN_IF_ERROR(CheckSizes(*array));
  return OkStatus();
}

Status SpendOnShape(ExpansionBudget& budget, const Shape& shape, int64_t copies) {
  for (const Shape& element : shape.elements) {
    RETURN_IF_ERROR(SpendOnShape(budget, element, copies));
  }
  return budget.Spend(copies, sizeof(Shape) + shape.dims.size() * sizeof(int64_t));
}

Shape TypeReader::Read() {
  if (in_.Accept("tuple")) return Shape::Tuple(ReadElements());
  if (in_.Peek() != '!') return ReadTensorType(in_);
  const std::string_view name = ReadSigilName(in_, '!');
  if (name == "!stablehlo.token" || name == "!mhlo.token") return Shape::Token();
  if (name == "!stablehlo.future") return OneOrTuple(ReadElements());
  const auto alias = aliases_.find(name);
  if (alias == aliases_.end()) {
    const bool is_of_dialect = name.find('.') != std::string_view::npos && !in_.AtEnd();
    in_.Check(name, is_of_dialect ? UnsupportedType(name)
                                  : InvalidArgument("no type is named {}", Excerpt(name)));
    return {};
  }
  CheckNesting(alias->second);
  in_.Check(name, SpendOnShape(budget_, alias->second));
  return in_.ok() ? alias->second : Shape{};
}

std::vector<Shape> TypeReader::ReadElements() {
  const Scanner::Level level(in_);
  std::vector<Shape> elements;
  in_.List('<', '>', [&] { elements.push_back(Read()); });
  return elements;
}

void TypeReader::CheckNesting(const Shape& shape) {
  if (!shape.is_tuple()) return;
  const Scanner::Level level(in_);
  for (const Shape& element : shape.elements) CheckNesting(element);
}

std::vector<Shape> TypeReader::ReadList() {
  std::vector<Shape> types;
  if (in_.Peek() == '(') {
    in_.List('(', ')', [&] { types.push_back(Read()); });
    return types;
  }
  do {
    types.push_back(Read());
  } while (in_.Accept(','));
  return types;
}

void TypeReader::ReadAlias() {
  const std::string_view name = ReadSigilName(in_, '!');
  in_.Expect('=');
  Shape shape = Read();
  aliases_[name] = std::move(shape);
}

}  // namespace hlod::formats::stablehlo
