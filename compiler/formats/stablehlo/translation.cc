// The checks and helpers that the rules of all operations share.
#include "compiler/formats/stablehlo/translation.h"

#include <algorithm>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/stablehlo/types.h"
#include "compiler/hlo/shape_rules.h"
#include "compiler/hlo/verifier.h"
#include "support/ranges.h"

namespace hlod::formats::stablehlo {
namespace {

// Gives an instruction the sizes that follow from its operands.
Status InferSizes(Instruction& instruction) {
  using enum Opcode;
  constexpr Opcode kSizedByResult[] = {kAllGather,     kCustomCall, kDynamicReshape,  kIota,
                                       kReduceScatter, kReshape,    kRngBitGenerator, kRng};
  Shape declared = instruction.shape;
  if (std::ranges::count(kSizedByResult, instruction.opcode) == 0) {
    // The rules of the others read only the types of the declared shape.
    for (Shape* leaf : MutableLeaves(instruction.shape))
      std::ranges::replace(leaf->dims, kUnbounded, 0);
    ASSIGN_OR_RETURN(const Shape inferred, InferShape(instruction));
    TakeSizes(declared, inferred);
    REQUIRE(Compatible(inferred, declared), "`{}` gives {}, but the result is declared as {}",
            Name(instruction.opcode), ToString(inferred), ToString(declared));
  }
  instruction.shape = std::move(declared);
  return CheckSizesAreKnown(instruction.shape);
}

}  // namespace

std::vector<Shape> ShapesOf(const Instructions& values) {
  return Mapped(values, &Instruction::shape);
}

StatusOr<Instructions> Translation::Emit(std::vector<Computation*> called) {
  Instruction* all = b.Add(opcode, OneOrTuple({types.begin(), types.end()}), std::move(operands),
                           std::move(attributes), std::move(called));
  Normalize(*all);
  if (HasUnknownSize(all->shape)) RETURN_IF_ERROR(InferSizes(*all));
  return ResultsOf(all);
}

Instructions Translation::ResultsOf(Instruction* all) {
  if (types.size() == 1) return {all};
  Instructions results(types.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (i < all->shape.elements.size()) TakeSizes(types[i], all->shape.elements[i]);
    results[i] =
        b.Add(Opcode::kGetTupleElement, types[i], {all}, Attributes().Set(Attr::kIndex, i));
  }
  return results;
}

Status Translation::ExpectArrays(size_t operand_count, size_t result_count) const {
  REQUIRE(operands.size() == operand_count && types.size() == result_count,
          "{} has {} operands and {} results, where it takes {} and gives {}", Excerpt(source.name),
          operands.size(), types.size(), operand_count, result_count);
  REQUIRE(std::ranges::all_of(operands, &Shape::is_array, &Instruction::shape) &&
              std::ranges::all_of(types, &Shape::is_array),
          "{} takes and gives only tensors", Excerpt(source.name));
  return OkStatus();
}

StatusOr<Dims> Translation::Known(const Instruction& value) const {
  if (const Dims* known = frame.known.Find(value)) return *known;
  return WithHint(Unimplemented("{} takes sizes from {}, which is not known until the program runs",
                                Excerpt(source.name), Excerpt(value.name())),
                  "sizes must follow from constants and from the shapes of the arguments");
}

StatusOr<Dims> Translation::TakeKnown() {
  REQUIRE(!operands.empty(), "{} has too few operands", Excerpt(source.name));
  const Instruction& last = *operands.back();
  operands.pop_back();
  return Known(last);
}

Status Translation::TakeSizesOf(Shape& type) {
  const StatusOr<Dims> sizes = TakeKnown();
  if (sizes.ok()) return SetSizes(type, *sizes);
  return HasUnknownSize(type) ? sizes.status() : OkStatus();
}

std::vector<ValueId> Translation::Passed(std::span<const Region> regions) const {
  std::vector<ValueId> passed;
  for (const Region& region : regions) {
    std::ranges::copy_if(region.captures, std::back_inserter(passed), [&](ValueId id) {
      return !translator.CanRemake(frame, *translator.ValueOf(id));
    });
  }
  std::ranges::sort(passed);
  passed.erase(std::ranges::unique(passed).begin(), passed.end());
  return passed;
}

Instructions Translation::ValuesOf(std::span<const ValueId> ids) const {
  return Mapped(ids, [&](ValueId id) { return translator.ValueOf(id); });
}

StatusOr<Computation*> Translation::Outline(const Region& region, Convention convention,
                                            std::span<const ValueId> passed) {
  const std::vector<Shape> like =
      translator.has_unknown_sizes() ? ShapesOf(operands) : std::vector<Shape>();
  return translator.Outline(frame, {region, source.place, convention, passed, like});
}

StatusOr<std::vector<Computation*>> Translation::OutlineClosed(std::span<const Shape> like) {
  if (const std::vector<ValueId> passed = Passed(source.regions); !passed.empty()) {
    return WithHint(Unimplemented("a region of {} uses {} from outside", Excerpt(source.name),
                                  Excerpt(translator.ValueOf(passed[0])->name())),
                    "such a region can use its arguments, and constants of one value");
  }
  std::vector<Computation*> called;
  called.reserve(source.regions.size());
  for (const Region& region : source.regions) {
    ASSIGN_OR_RETURN(
        called.emplace_back(),
        translator.Outline(frame, {.region = region, .owner = source.place, .like = like}));
  }
  return called;
}

StatusOr<Instructions> Translation::Call(std::string_view key) {
  given.Open(key);
  const std::string name = given.String(key);
  if (translator.has_unknown_sizes()) return translator.InlineCall(frame, name, operands);
  ASSIGN_OR_RETURN(Computation* const callee, translator.Callee(name));
  return Emit({callee});
}

}  // namespace hlod::formats::stablehlo
