// Custom calls. Most stay custom calls, but JAX also spells as one what StableHLO has no word for.
#include <algorithm>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/stablehlo/translation.h"
#include "compiler/formats/stablehlo/types.h"
#include "compiler/hlo/placement.h"
#include "compiler/hlo/shape_rules.h"

namespace hlod::formats::stablehlo {
namespace {

std::vector<Alias> ReadAliases(AttributeValues& given) {
  constexpr std::string_view kKey = "output_operand_aliases";
  std::vector<Alias> aliases;
  for (AttributeValues& item : given.Items(kKey)) {
    item.Unpack(kKey);
    aliases.push_back({.output_index = item.Integers("output_tuple_indices"),
                       .input = item.Integer("operand_index", 0),
                       .input_index = item.Integers("operand_tuple_indices")});
  }
  return aliases;
}

// JAX gives the options of a typed call in an attribute of their own, and no version.
void SetBackendConfig(Translation& op) {
  constexpr int64_t kTypedFfi = 4;
  AttributeValues& given = op.given;
  const std::string_view own = given.Find("backend_config").value_or("");
  const std::string_view config = given.Find("mhlo.backend_config").value_or(own);
  const int64_t version = given.Integer("api_version", 1);
  const bool is_typed = config.starts_with('{');
  op.attributes
      .Set(Attr::kApiVersion, is_typed ? kTypedFfi : std::clamp<int64_t>(version, 0, kTypedFfi))
      .SetBytes(Attr::kBackendConfig,
                is_typed ? std::string(config) : given.String("backend_config"));
}

StatusOr<std::vector<Computation*>> CalledFunctions(Translation& op) {
  constexpr std::string_view kKey = "called_computations";
  std::vector<Computation*> called;
  for (AttributeValues& item : op.given.Items(kKey)) {
    ASSIGN_OR_RETURN(called.emplace_back(), op.translator.Callee(item.String(kKey)));
  }
  return called;
}

// The exact answer is a good approximation: a sort, of which the plan computes only the start.
StatusOr<Instructions> TranslateApproximateTopK(Translation& op,
                                                std::vector<Computation*> comparator) {
  const size_t count = op.types.size();
  RETURN_IF_ERROR(op.ExpectArrays(2 * count, std::max<size_t>(count, 1)));
  op.given.Unpack("mhlo.backend_config");
  const int64_t dimension = op.given.Integer("reduction_dim");
  op.operands.resize(count);  // The initial values follow.
  std::vector<Shape> shapes;
  for (size_t i = 0; i < count; ++i) {
    shapes.push_back(op.operands[i]->shape);
    RETURN_IF_ERROR(CheckSizesAreKnown(op.types[i]));
    const int64_t rank = std::min(shapes[i].rank(), op.types[i].rank());
    RETURN_IF_ERROR(CheckDimensions("`reduction_dim`", {dimension}, rank));
  }
  Instruction* sorted =
      op.b.Add(Opcode::kSort, OneOrTuple(std::move(shapes)), op.operands,
               Attributes().SetList(Attr::kDimensions, {dimension}).Set(Attr::kIsStable, true),
               std::move(comparator));
  Instructions results = count == 1 ? Instructions{sorted} : op.b.Untuple(sorted);
  for (size_t i = 0; i < count; ++i) {
    results[i] = op.b.SliceInDim(results[i], dimension, 0, op.types[i].dims[dimension]);
  }
  return results;
}

// The result, with the layouts that the call promises. Those of a lone tuple are its elements'.
StatusOr<Shape> ResultShape(Translation& op) {
  const Shape result = OneOrTuple({op.types.begin(), op.types.end()});
  std::vector<Shape> arrays = result.is_tuple() ? result.elements : std::vector{result};
  RETURN_IF_ERROR(SetLayouts(op.given, "result_layouts", arrays));
  return result.is_tuple() ? Shape::Tuple(std::move(arrays)) : arrays[0];
}

Status SetOperandLayouts(Translation& op) {
  if (!op.given.Find("operand_layouts")) return OkStatus();
  std::vector<Shape> shapes = op.syntax.TypesOf(op.source.operands);
  RETURN_IF_ERROR(SetLayouts(op.given, "operand_layouts", shapes));
  op.attributes.SetShapes(Attr::kOperandLayouts, std::move(shapes));
  return OkStatus();
}

}  // namespace

Status SetLayouts(AttributeValues& given, std::string_view key, std::vector<Shape>& shapes) {
  std::vector<AttributeValues> layouts = given.Items(key);
  REQUIRE(layouts.empty() || layouts.size() == shapes.size(), "`{}` has {} entries for {} values",
          key, layouts.size(), shapes.size());
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (shapes[i].is_array())
      RETURN_IF_ERROR(SetCheckedLayout(shapes[i], layouts[i].Integers(key)));
  }
  return OkStatus();
}

StatusOr<Instructions> TranslateCustomCall(Translation& op) {
  op.given.Open("call_target_name");
  const std::string target = op.given.String("call_target_name");
  op.attributes.SetBytes(Attr::kCustomCallTarget, target);
  SetBackendConfig(op);
  RETURN_IF_ERROR(SetOperandLayouts(op));
  RETURN_IF_ERROR(TakeShapeOperands(op));
  ASSIGN_OR_RETURN(Shape result, ResultShape(op));
  ASSIGN_OR_RETURN(std::vector<Computation*> called, CalledFunctions(op));
  const std::vector<Alias> aliases = ReadAliases(op.given);

  const Attributes attributes = std::exchange(op.attributes, {});
  if (target == "ApproxTopK") return TranslateApproximateTopK(op, std::move(called));
  if (target == "stablehlo.dynamic_approx_top_k") {
    RETURN_IF_ERROR(op.TakeKnown().status());  // The results' sizes say as much as k.
    return TranslateApproximateTopK(op, std::move(called));
  }
  if (target == "stablehlo.dynamic_reduce_window") {
    return TranslateDynamicReduceWindow(op, std::move(called));
  }
  if (target == "stablehlo.dynamic_rng_bit_generator") return TranslateDynamicRandomBits(op);
  if (target == "stablehlo.dynamic_top_k") return TranslateDynamicTopK(op);
  if (target == "shape_assertion") return TranslateShapeAssertion(op);
  if (target == "fused" || target == "__cudnn$fusion") {
    op.opcode = Opcode::kCall;
    return op.Emit(std::move(called));
  }
  if (target == "ragged_all_to_all") {
    op.given.Unpack("backend_config");
    return Translate(target, op);
  }
  if (target == "mhlo.topk" || target == "mhlo.erf" || target == "mhlo.tan") {
    op.given.Unpack("mhlo.attributes");
    return Translate(Mnemonic(target), op);
  }
  Instruction* call =
      op.b.Add(Opcode::kCustomCall, std::move(result), op.operands, attributes, std::move(called));
  if (HasUnknownSize(call->shape)) {
    if (op.operands.size() == 1) TakeSizes(call->shape, op.operands[0]->shape);
    if (!IsPlacement(*call))
      return CheckSizesAreKnown(OneOrTuple({op.types.begin(), op.types.end()}));
  }
  Normalize(*call);
  RETURN_IF_ERROR(SetAliases(*call, aliases));
  return op.ResultsOf(call);
}

}  // namespace hlod::formats::stablehlo
