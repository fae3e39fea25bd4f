// Reads types, dimensions and layouts, and tells a layout's brace from a body's.
#include "compiler/formats/text/shape_reader.h"

#include "compiler/formats/common/assemble.h"

namespace hlod::formats {
namespace {

void ReadDimension(Scanner& in, Shape& shape) {
  constexpr size_t kUsualRank = 4;
  shape.dims.reserve(kUsualRank);
  if (in.Accept('?')) {
    shape.dynamic_dims.push_back(shape.rank());
    shape.dims.push_back(kUnbounded);
    return;
  }
  if (in.Peek() == '<' && in.Accept("<=")) shape.dynamic_dims.push_back(shape.rank());
  if (!IsDigit(in.Peek())) in.FailExpected("the size of a dimension");
  shape.dims.push_back(in.Integer());
}

Shape ReadTypeAndDimensions(Scanner& in) {
  Shape shape;
  const Scanner::Position start = in.position();
  const std::string_view name = in.Word();
  const std::optional<Type> type = TypeFromName(name);
  if (name.empty()) {
    in.FailExpected("a shape");
  } else if (name == "b" && in.Peek() == '(') {
    in.Check(start, Unimplemented("buffer types are not supported"));
  } else if (!type || *type == Type::kTuple) {
    in.Check(start, InvalidArgument("{} is not an element type", Excerpt(name)));
  } else {
    shape.type = *type;
    in.List('[', ']', [&] { ReadDimension(in, shape); });
    in.Check(start, CheckSizes(shape));
  }
  return shape;
}

// Such as `T(8,128)(2,1)E(4)`, without blanks. Properties at their defaults are dropped, as they
// are when XLA prints.
std::string ReadLayoutProperties(Scanner& in) {
  std::string properties;
  while (in.ok() && in.Peek() != '}') {
    std::string property(in.Accept('#') ? "#" : in.Accept('*') ? "*" : in.Word());
    if (property.empty() || in.Peek() != '(') in.FailExpected("a layout property, such as `E(4)`");
    while (in.Peek() == '(') {
      const Scanner::Position start = in.position();
      const std::string_view arguments = in.RawValue();
      if (arguments.find_first_of("\"/") != std::string_view::npos) {
        in.Check(start, InvalidArgument("a layout property holds no strings or comments"));
      }
      for (const char c : arguments) {
        if (c > ' ' && c <= '~') property += c;
      }
    }
    if (property != "E(0)" && property != "S(0)" && property != "L(1)") properties += property;
  }
  return properties;
}

void ReadLayout(Scanner& in, Shape& shape) {
  const Scanner::Position start = in.position();
  in.Expect('{');
  Dims minor_to_major;
  minor_to_major.reserve(shape.dims.size());
  if (IsDigit(in.Peek())) {
    do {
      minor_to_major.push_back(in.Integer());
    } while (in.Accept(','));
  }
  if (in.Accept(':')) shape.layout_properties = ReadLayoutProperties(in);
  in.Expect('}');
  in.Check(start, SetCheckedLayout(shape, std::move(minor_to_major)));
}

// In `-> f32[2] {`, the brace opens a computation.
bool AtLayout(Scanner& in) {
  const Scanner::Position start = in.position();
  if (!in.Accept('{')) return false;
  const char first = in.Peek();
  in.MoveTo(start);
  return IsDigit(first) || first == ':' || first == '}';
}

}  // namespace

bool AtShape(Scanner& in) {
  if (in.Peek() == '(') return true;
  const Scanner::Position start = in.position();
  in.Accept("b(");  // A buffer.
  const bool found = !in.Word().empty() && in.Peek() == '[';
  in.MoveTo(start);
  return found;
}

Shape ReadShape(Scanner& in) {
  if (in.Peek() == '(') {
    const Scanner::Level level(in);
    Shape tuple;
    in.List('(', ')', [&] { tuple.elements.push_back(ReadShape(in)); });
    return tuple;
  }
  Shape shape = ReadTypeAndDimensions(in);
  if (AtLayout(in)) ReadLayout(in, shape);
  return shape;
}

Shape ReadShapeBeforeValue(Scanner& in) {
  Shape shape = ReadTypeAndDimensions(in);
  if (in.PeekTouching() == '{') ReadLayout(in, shape);
  return shape;
}

}  // namespace hlod::formats
