// Finds the entry function, and reads the attributes that bear on the whole program.
#include "compiler/formats/stablehlo/signature.h"

#include <algorithm>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/text/text_reader.h"
#include "compiler/hlo/shape_rules.h"

namespace hlod::formats::stablehlo {
namespace {

// "{0,1}" as in HLO text, or a word that leaves the layout to the compiler.
Status SetLayout(Shape& shape, AttributeValues& given) {
  const std::string mode = given.String("mhlo.layout_mode");
  if (mode.empty() || mode == "default" || mode == "auto") return OkStatus();
  const StatusOr<Shape> parsed = ParseShape(ToString(shape) + mode);
  REQUIRE(parsed.ok(), "{} is not a layout of {}", Excerpt(mode), ToString(shape));
  shape = *parsed;
  return OkStatus();
}

}  // namespace

StatusOr<const Function*> FindEntry(const Syntax& syntax) {
  const std::vector<Function>& functions = syntax.functions;
  auto entry = std::ranges::find(functions, "main", &Function::name);
  if (entry != functions.end()) return &*entry;
  if (std::ranges::count(functions, false, &Function::is_private) == 1) {
    return &*std::ranges::find(functions, false, &Function::is_private);
  }
  return WithHint(InvalidArgument("the module has no function `main`"),
                  "the program is `main`, or else the only public function");
}

Status SetSignature(Module& module, const Syntax& syntax, const Function& entry, const Text& text) {
  const std::span<const Shape> parameters =
      syntax.TypesOf(entry.body.first_argument, entry.body.arguments.size());
  module.parameter_shapes.assign(parameters.begin(), parameters.end());
  module.result_shape = OneOrTuple(syntax.TypesOf(entry.body.results));
  const size_t result_count = entry.body.results.size();
  REQUIRE(entry.argument_attributes.size() <= module.parameter_shapes.size() &&
              entry.result_attributes.size() <= result_count,
          "{} has attributes for more arguments or results than it has", Excerpt(entry.name));

  for (size_t i = 0; i < entry.result_attributes.size(); ++i) {
    AttributeValues given(text, entry.place.operation, entry.result_attributes[i]);
    Shape& result = module.result_shape;
    RETURN_IF_ERROR(SetLayout(result_count == 1 ? result : result.elements[i], given));
  }
  std::vector<Alias> donations;
  for (int64_t i = 0; i < std::ssize(entry.argument_attributes); ++i) {
    AttributeValues given(text, entry.place.operation, entry.argument_attributes[i]);
    RETURN_IF_ERROR(SetLayout(module.parameter_shapes[i], given));
    if (given.Find("tf.aliasing_output")) {
      const int64_t result = given.Integer("tf.aliasing_output");
      donations.push_back({result_count == 1 && result == 0 ? Dims{} : Dims{result}, i});
    } else if (given.Flag("jax.buffer_donor")) {
      donations.push_back({.input = i});
    }
  }
  return SetDonations(module, donations);
}

}  // namespace hlod::formats::stablehlo
