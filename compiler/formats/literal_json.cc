// Writes a literal's JSON directly, without building a tree.
#include "compiler/formats/literal_json.h"

#include <cmath>

#include "compiler/formats/common/element_text.h"
#include "support/format.h"

namespace hlod::formats {
namespace {

void AppendJsonScalar(std::string& out, Type type, uint64_t bits) {
  const double value = IsFloat(type) ? DecodeFloat(type, bits) : 0;
  if (std::isnan(value)) {
    out += R"("nan")";
  } else if (value == 0 && std::signbit(value)) {
    out += "-0.0";  // Many readers take "-0" for an integer, and lose its sign.
  } else if (std::isinf(value) || type == Type::kS64 || type == Type::kU64) {
    out += '"';
    AppendScalar(out, type, bits);
    out += '"';
  } else {
    AppendScalar(out, type, bits);
  }
}

void AppendJson(std::string& out, const Literal& literal, const Shape& shape) {
  out += fmt::format(R"({{"type":"{}")", Name(literal.type()));
  if (shape.is_tuple()) {
    out += R"(,"elements":[)";
    for (size_t i = 0; i < shape.elements.size(); ++i) {
      if (i > 0) out += ',';
      AppendJson(out, literal.elements()[i], shape.elements[i]);
    }
    out += ']';
  } else if (shape.is_array()) {
    out += fmt::format(R"(,"dims":[{}],"layout":[{}],"values":)", Join(literal.dims()),
                       Join(shape.minor_to_major()));
    AppendArray(out, literal, {"[]", "[]", ","}, AppendJsonScalar);
  }
  out += '}';
}

}  // namespace

std::string LiteralToJson(const Literal& literal, const Shape& shape) {
  std::string out;
  AppendJson(out, literal, shape);
  return out;
}

}  // namespace hlod::formats
