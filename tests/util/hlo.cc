// Parses and prints for tests, and aborts on text that does not read.
#include "tests/util/hlo.h"

#include <cstdio>
#include <cstdlib>

#include "compiler/formats/text/printer.h"
#include "compiler/formats/text/text_reader.h"
#include "compiler/hlo/verifier.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

void DieUnlessOk(const Status& status, std::string_view text) {
  if (status.ok()) return;
  fmt::print(stderr, "{}\n", Render(status, "<test>", text));
  std::abort();
}

template <typename T>
T ValueOrDie(StatusOr<T> result, std::string_view text) {
  DieUnlessOk(result.status(), text);
  return *std::move(result);
}

}  // namespace

Module ParseOrDie(std::string_view hlo) {
  Module module = ParseUnverifiedOrDie(hlo);
  DieUnlessOk(Verify(module), hlo);
  return module;
}

Module ParseUnverifiedOrDie(std::string_view hlo) {
  return ValueOrDie(formats::ParseHloText(hlo), hlo);
}

Shape ShapeOrDie(std::string_view text) { return ValueOrDie(formats::ParseShape(text), text); }

Literal LiteralOrDie(std::string_view text) {
  return ValueOrDie(formats::ParseLiteral(text), text);
}

void PrintTo(const Shape& shape, std::ostream* out) { *out << ToStringWithLayout(shape); }

void PrintTo(const Literal& literal, std::ostream* out) { *out << formats::PrintLiteral(literal); }

}  // namespace hlod
