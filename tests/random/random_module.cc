// Grows a module from a seed, and shrinks one that fails.
#include "tests/random/random_module.h"

#include <algorithm>
#include <utility>

#include "compiler/hlo/builder.h"
#include "compiler/hlo/canonical.h"
#include "tests/random/scope.h"

namespace hlod {
namespace {

void ChooseLayouts(random::Dice& dice, Module& module) {
  std::vector<Shape*> shapes = MutableLeaves(module.result_shape);
  for (Shape& parameter : module.parameter_shapes) shapes.push_back(&parameter);
  for (Shape* shape : shapes) {
    if (dice.OneIn(2)) shape->SetLayout(dice.Permutation(shape->rank()));
  }
}

void ChooseDonations(random::Dice& dice, Module& module) {
  std::vector<const Shape*> results = Leaves(module.result_shape);
  for (int64_t i = 0; i < std::ssize(module.parameter_shapes); ++i) {
    const auto result = std::ranges::find_if(results, [&](const Shape* shape) {
      return shape != nullptr && *shape == module.parameter_shapes[i];
    });
    if (result == results.end() || dice.OneIn(3)) continue;
    module.donations.push_back({i, dice.OneIn(4) ? -1 : result - results.begin()});
    *result = nullptr;
  }
}

Instruction* Results(random::Scope& scope) {
  Instructions results;
  for (const random::Value& value : scope.Unused()) results.push_back(value.op);
  if (scope.dice.OneIn(4)) results.push_back(scope.Pick().op);
  return results.size() == 1 && !scope.dice.OneIn(8) ? results[0] : scope.b.Tuple(results);
}

RandomCase MakeCase(uint64_t seed, absl::FunctionRef<void(random::Scope&)> grow) {
  random::Dice dice(seed);
  RandomCase made;
  Module& module = made.module;
  module.name = fmt::format("random_{}", seed);
  module.entry = module.AddComputation("main");
  Builder builder(module, *module.entry);
  const int64_t most_elements = dice.OneIn(30) ? 70000 : dice.OneOf({64, 1000, 5000, 10000, 20000});
  random::Scope scope(dice, builder, most_elements, &made.arguments);

  Dims dims = dice.Shape(dice.OneOf({1, 2, 2, 2, 3, 3, 4}), most_elements);
  if (dice.OneIn(60)) dims[dice.Below(dims.size())] = 0;
  scope.Keep(scope.Input(dice.AnyType(), dims));
  grow(scope);
  module.entry->root = Results(scope);
  SortComputations(module);

  for (const Literal& argument : made.arguments)
    module.parameter_shapes.push_back(argument.shape());
  module.result_shape = module.entry->root->shape;
  if (dice.OneIn(5)) ChooseLayouts(dice, module);
  if (dice.OneIn(3)) ChooseDonations(dice, module);
  // This drops what was built for moves that turned out not to apply.
  module = Canonicalize(module);
  return made;
}

}  // namespace

RandomCase MakeRandomCase(uint64_t seed) {
  return MakeCase(seed, [](random::Scope& s) { s.Grow(s.dice.Between(1, 7), /*depth=*/2); });
}

RandomCase MakeRandomAttention(uint64_t seed) {
  return MakeCase(seed, [](random::Scope& s) { s.Keep(*Attention(s, s.Pick())); });
}

std::string Difference(const Literal& got, const Literal& want) {
  if (!Compatible(got.shape(), want.shape())) {
    return fmt::format("is {}, not {}", ToString(got.shape()), ToString(want.shape()));
  }
  for (size_t i = 0; i < want.elements().size(); ++i) {
    const std::string difference = Difference(got.elements()[i], want.elements()[i]);
    if (!difference.empty()) return fmt::format("result {}: {}", i, difference);
  }
  if (got == want || want.shape().is_tuple()) return "";
  for (int64_t i = 0; i < want.element_count(); ++i) {
    if (IsFloat(want.type()) && got.DoubleAt(i) != want.DoubleAt(i)) {
      return fmt::format("element {} is {}, not {}", i, got.DoubleAt(i), want.DoubleAt(i));
    }
    if (!IsFloat(want.type()) && got.IntegerAt(i) != want.IntegerAt(i)) {
      return fmt::format("element {} is {}, not {}", i, got.IntegerAt(i), want.IntegerAt(i));
    }
  }
  return "";
}

RandomCase Shrink(RandomCase failing, absl::FunctionRef<bool(const RandomCase&)> fails) {
  for (const auto& instruction : failing.module.entry->instructions) {
    if (!instruction->shape.is_array() || instruction->operands.empty()) continue;
    Module cut = Clone(failing.module);
    cut.entry->root = cut.entry->instructions[instruction->id].get();
    cut.result_shape = Shape::Array(instruction->type(), instruction->dims());
    cut.donations.clear();
    RandomCase candidate = {Canonicalize(cut), failing.arguments};
    if (fails(candidate)) return candidate;
  }
  return failing;
}

}  // namespace hlod
