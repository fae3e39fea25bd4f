// Rules for the operations that take sizes as operands. HLO takes them as attributes, so their
// values must be known.
#include <algorithm>
#include <functional>
#include <ranges>

#include <absl/strings/str_replace.h>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/stablehlo/translation.h"
#include "compiler/formats/stablehlo/types.h"
#include "compiler/hlo/shape_rules.h"

namespace hlod::formats::stablehlo {
namespace {

// Moves the last operands to these attributes.
Status TakeLists(Translation& op, std::initializer_list<Attr> attrs) {
  for (const Attr attr : std::views::reverse(attrs)) {
    ASSIGN_OR_RETURN(Dims values, op.TakeKnown());
    op.attributes.SetList(attr, std::move(values));
  }
  return OkStatus();
}

// `limits` less `starts`, where a program adds the sizes to starts that depend on its data.
const Dims* AddedSizes(Translation& op, const Instruction& starts, const Instruction& limits) {
  if (limits.opcode != Opcode::kAdd || limits.operands.size() != 2) return nullptr;
  if (limits.operands[0] == &starts) return op.frame.known.Find(*limits.operands[1]);
  return limits.operands[1] == &starts ? op.frame.known.Find(*limits.operands[0]) : nullptr;
}

}  // namespace

Status SetSizes(Shape& type, const Dims& sizes) {
  const Shape given = Shape::Array(type.type, sizes);
  REQUIRE(type.is_array() && std::ranges::none_of(sizes, [](int64_t size) { return size < 0; }),
          "[{}] are not the sizes of {}", Join(sizes), ToString(type));
  RETURN_IF_ERROR(CheckSizes(given));
  TakeSizes(type, given);
  return CheckShape("the result", given, type);
}

// The last operand holds the result's sizes.
StatusOr<Instructions> TranslateDynamicShape(Translation& op) {
  constexpr std::string_view kPrefix = "dynamic_";
  REQUIRE(!op.operands.empty() && op.types.size() == 1, "{} takes the sizes of its result",
          Excerpt(op.source.name));
  if (op.types[0].is_dynamic()) {
    return WithHint(Unimplemented("{} gives a tensor of dynamic size", Excerpt(op.source.name)),
                    "make the tensor at its bound, and apply `set_dimension_size`");
  }
  RETURN_IF_ERROR(op.TakeSizesOf(op.types[0]));
  return Translate(Mnemonic(op.source.name).substr(kPrefix.size()), op);
}

StatusOr<Instructions> TranslateDynamicReshape(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(2));
  if (!op.types[0].is_dynamic()) return TranslateDynamicShape(op);
  const int64_t rank = op.types[0].rank();
  REQUIRE(op.operands[1]->dims() == Dims{rank}, "{} cannot hold the sizes of {}",
          ToString(op.operands[1]->shape), ToString(op.types[0]));
  Instruction* sizes = op.b.Convert(op.operands[1], Type::kS32);
  op.operands.pop_back();
  for (int64_t d = 0; d < rank; ++d) {
    op.operands.push_back(op.b.Reshape(op.b.SliceInDim(sizes, 0, d, d + 1), {}));
  }
  op.opcode = Opcode::kDynamicReshape;
  return op.Emit();
}

// The operands are the array, and its starts, limits and strides.
StatusOr<Instructions> TranslateRealDynamicSlice(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(4));
  Instruction* starts = op.operands[1];
  if (op.frame.known.Find(*starts)) {
    RETURN_IF_ERROR(TakeLists(op, {Attr::kSliceStarts, Attr::kSliceLimits, Attr::kSliceStrides}));
    return op.Emit();
  }
  ASSIGN_OR_RETURN(const Dims strides, op.TakeKnown());
  if (std::ranges::count(strides, 1) != std::ssize(strides)) {
    return Unimplemented("a slice whose start depends on data cannot have strides");
  }
  if (const Dims* sizes = AddedSizes(op, *starts, *op.operands[2])) {
    RETURN_IF_ERROR(SetSizes(op.types[0], *sizes));
  }
  RETURN_IF_ERROR(CheckSizesAreKnown(op.types[0]));
  op.opcode = Opcode::kDynamicSlice;
  op.operands.pop_back();
  op.attributes.SetList(Attr::kSliceSizes, op.types[0].dims);
  return op.Emit();
}

StatusOr<Instructions> TranslateDynamicPad(Translation& op) {
  RETURN_IF_ERROR(TakeLists(op, {Attr::kPadLow, Attr::kPadHigh, Attr::kPadInterior}));
  return op.Emit();
}

StatusOr<Instructions> TranslateDynamicGather(Translation& op) {
  RETURN_IF_ERROR(TakeLists(op, {Attr::kSliceSizes}));
  return op.Emit();
}

StatusOr<Instructions> TranslateDynamicReduceWindow(Translation& op,
                                                    std::vector<Computation*> reducer) {
  ASSIGN_OR_RETURN(const Dims padding, op.TakeKnown());
  RETURN_IF_ERROR(TakeLists(
      op, {Attr::kWindowSize, Attr::kWindowStride, Attr::kBaseDilation, Attr::kWindowDilation}));
  RETURN_IF_ERROR(SetPadding(op, padding));
  op.attributes.SetList(Attr::kWindowReversal, Dims(padding.size() / 2, 0));
  op.opcode = Opcode::kReduceWindow;
  return op.Emit(std::move(reducer));
}

StatusOr<Instructions> TranslateDynamicTopK(Translation& op) {
  ASSIGN_OR_RETURN(const Dims k, op.TakeKnown());
  REQUIRE(k.size() == 1, "`k` is one number, not {}", k.size());
  op.attributes.Set(Attr::kK, k[0]).Set(Attr::kLargest, true);
  op.opcode = Opcode::kTopK;
  return op.Emit();
}

StatusOr<Instructions> TranslateDynamicRandomBits(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(2, 2));
  RETURN_IF_ERROR(op.TakeSizesOf(op.types[1]));
  return Translate("rng_bit_generator", op);
}

// The operands are what must hold, and the numbers that the message calls {0}, {1} and so on.
StatusOr<Instructions> TranslateShapeAssertion(Translation& op) {
  std::vector<std::pair<std::string, std::string>> numbers;
  while (op.operands.size() > 1) {
    ASSIGN_OR_RETURN(const Dims number, op.TakeKnown());
    numbers.emplace_back(fmt::format("{{{}}}", op.operands.size() - 1), Join(number));
  }
  ASSIGN_OR_RETURN(const Dims holds, op.TakeKnown());
  REQUIRE(holds == Dims{1}, "the shapes do not suit the exported function: {}",
          Quoted(absl::StrReplaceAll(op.given.String("error_message"), numbers)));
  return Instructions();
}

Status TakeShapeOperands(Translation& op) {
  Dims positions = op.given.Integers("indices_of_shape_operands");
  if (positions.empty()) return OkStatus();
  std::vector<Shape*> results;
  for (Shape& type : op.types) std::ranges::copy(MutableLeaves(type), std::back_inserter(results));
  REQUIRE(positions.size() == results.size(), "{} operands give the sizes of {} results",
          positions.size(), results.size());
  RETURN_IF_ERROR(
      CheckDimensions("`indices_of_shape_operands`", positions, std::ssize(op.operands)));
  for (size_t i = 0; i < results.size(); ++i) {
    ASSIGN_OR_RETURN(const Dims sizes, op.Known(*op.operands[positions[i]]));
    RETURN_IF_ERROR(SetSizes(*results[i], sizes));
  }
  std::vector<Shape> layouts = op.attributes.shapes(Attr::kOperandLayouts);
  std::ranges::sort(positions, std::greater());
  for (const int64_t position : positions) {
    op.operands.erase(op.operands.begin() + position);
    if (!layouts.empty()) layouts.erase(layouts.begin() + position);
  }
  op.attributes.SetShapes(Attr::kOperandLayouts, std::move(layouts));
  return OkStatus();
}

}  // namespace hlod::formats::stablehlo
