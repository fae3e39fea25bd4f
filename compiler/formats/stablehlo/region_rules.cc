// Rules for the operations that have regions or call functions.
#include <algorithm>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/stablehlo/translation.h"
#include "compiler/hlo/shape_rules.h"

namespace hlod::formats::stablehlo {
namespace {

std::span<const Shape> ArgumentTypes(const Translation& op, const Region& region) {
  return op.syntax.TypesOf(region.first_argument, region.arguments.size());
}

// StableHLO lets a combiner work in a wider type than the operands have, and HLO does not.
void PromoteOperands(Translation& op) {
  const std::span<const Shape> wide = ArgumentTypes(op, op.source.regions.back());
  const size_t count = wide.size() / 2;
  // A scatter's indices stand between its inputs and its updates.
  const bool has_indices = op.opcode == Opcode::kScatter;
  const size_t data = op.operands.size() - op.attributes.flag(Attr::kHasDynamicRoot);
  for (size_t i = 0; i < std::min(data, op.operands.size()) && count > 0; ++i) {
    if (has_indices && i == count) continue;
    const Shape& scalar = wide[(has_indices && i > count ? i - 1 : i) % count];
    Instruction*& operand = op.operands[i];
    if (operand->shape.is_array() && Info(scalar.type).kind == Info(operand->type()).kind &&
        BitWidth(scalar.type) >= BitWidth(operand->type())) {
      operand = op.b.Convert(operand, scalar.type);
    }
  }
}

// A comparator of two narrow scalars, for the same after they have been promoted to `wide`.
Computation* Promoted(Builder& b, Computation& comparator, Type wide) {
  const Instructions& own = comparator.parameters;
  if (own.size() != 2 || !own[0]->shape.is_array() || own[0]->type() == wide) return &comparator;
  return b.NewComputation(comparator.name, {Shape::Scalar(wide), Shape::Scalar(wide)},
                          [&](Builder& nested, const Instructions& x) {
                            const Type narrow = own[0]->type();
                            return nested.Add(
                                Opcode::kCall, comparator.root->shape,
                                {nested.Convert(x[0], narrow), nested.Convert(x[1], narrow)}, {},
                                {&comparator});
                          });
}

Instructions OperandsAnd(const Translation& op, std::span<const ValueId> passed) {
  Instructions all = op.operands;
  std::ranges::copy(op.ValuesOf(passed), std::back_inserter(all));
  return all;
}

}  // namespace

StatusOr<Instructions> TranslateReduction(Translation& op) {
  const std::span<const Shape> arguments = ArgumentTypes(op, op.source.regions.back());
  if (std::ranges::any_of(arguments, [](const Shape& x) { return x.rank() > 0; })) {
    return Unimplemented("the region of {} takes arrays, and only scalars are supported",
                         Excerpt(op.source.name));
  }
  if (op.opcode != Opcode::kMap) PromoteOperands(op);
  ASSIGN_OR_RETURN(std::vector<Computation*> called, op.OutlineClosed());
  if (op.opcode == Opcode::kSelectAndScatter && !op.operands.empty()) {
    called[0] = Promoted(op.b, *called[0], op.operands[0]->type());
  }
  return op.Emit(std::move(called));
}

StatusOr<Instructions> TranslateReduceWindow(Translation& op) {
  if (!op.given.Find("window_dimensions") && !op.operands.empty()) {
    op.attributes.SetList(Attr::kWindowSize, Dims(op.operands[0]->shape.rank(), 1));
  }
  RETURN_IF_ERROR(SetWindow(op, "base_dilations", "window_dilations"));
  return TranslateReduction(op);
}

StatusOr<Instructions> TranslateSort(Translation& op) {
  int64_t dimension = op.given.Integer("dimension", -1);
  if (dimension < 0 && !op.operands.empty()) dimension += op.operands[0]->shape.rank();
  op.attributes.SetList(Attr::kDimensions, {dimension});
  ASSIGN_OR_RETURN(std::vector<Computation*> called, op.OutlineClosed());
  return op.Emit(std::move(called));
}

// The body takes a slice of each input, and each carry whole.
StatusOr<Instructions> TranslateScan(Translation& op) {
  const std::span<const Shape> arguments = ArgumentTypes(op, op.source.regions[0]);
  const int64_t d = op.attributes.list(Attr::kDimensions)[0];
  std::vector<Shape> like = ShapesOf(op.operands);
  int64_t carries = 0;
  for (size_t i = 0; i < std::min(arguments.size(), like.size()); ++i) {
    if (arguments[i].rank() == like[i].rank()) {
      ++carries;
    } else if (d >= 0 && d < like[i].rank()) {
      like[i] = Shape::Array(like[i].type, Pick(like[i].dims, OtherDims(like[i].rank(), Dims{d})));
    }
  }
  op.attributes.Set(Attr::kNumCarries, carries);
  ASSIGN_OR_RETURN(std::vector<Computation*> called, op.OutlineClosed(like));
  return op.Emit(std::move(called));
}

StatusOr<Instructions> TranslateWhile(Translation& op) {
  const std::vector<Region>& regions = op.source.regions;
  const std::vector<ValueId> passed = op.Passed(regions);
  ASSIGN_OR_RETURN(Computation* const condition,
                   op.Outline(regions[0], Convention::kTuple, passed));
  ASSIGN_OR_RETURN(Computation* const body, op.Outline(regions[1], Convention::kLoopBody, passed));
  Instruction* loop = op.b.While(op.b.Tuple(OperandsAnd(op, passed)), condition, body);
  Instructions results(op.operands.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = op.b.GetTupleElement(loop, i);
  return results;
}

StatusOr<Instructions> TranslateBranches(Translation& op) {
  REQUIRE(op.operands.size() == 1, "{} takes one selector, not {} operands",
          Excerpt(op.source.name), op.operands.size());
  // The other branches, such as those for other platforms, need not suit these sizes.
  const std::vector<Region>& regions = op.source.regions;
  const Dims* selector =
      op.translator.has_unknown_sizes() ? op.frame.known.Find(*op.operands[0]) : nullptr;
  if (selector != nullptr && selector->size() == 1 && !regions.empty()) {
    const auto index = static_cast<size_t>(
        op.operands[0]->type() == Type::kPred ? 1 - selector->front() : selector->front());
    return op.translator.Inline(op.frame, regions[std::min(index, regions.size() - 1)], {});
  }
  std::vector<Computation*> branches;
  for (const Region& region : regions) {
    const std::vector<ValueId> passed = op.Passed({&region, 1});
    op.operands.push_back(op.b.Tuple(op.ValuesOf(passed)));
    ASSIGN_OR_RETURN(
        branches.emplace_back(),
        op.translator.Outline(op.frame, {region, op.source.place, Convention::kTuple, passed}));
  }
  return op.Emit(std::move(branches));
}

StatusOr<Instructions> TranslateCall(Translation& op) { return op.Call("callee"); }

// A composite means what its decomposition does. Exporting wraps CHLO's operations in composites,
// and for those there may be a better way.
StatusOr<Instructions> TranslateComposite(Translation& op) {
  const std::string name = op.given.String("name");
  op.given.Find("composite_attributes");
  if (name == "chlo.top_k" || name == "chlo.erf" || name == "chlo.scan") {
    op.given.Find("decomposition");
    op.given.Unpack("composite_attributes");
    return Translate(Mnemonic(name), op);
  }
  return op.Call("decomposition");
}

// Runs the operation's one region on its operands.
StatusOr<Instructions> TranslateBody(Translation& op) {
  const std::vector<ValueId> passed = op.Passed(op.source.regions);
  ASSIGN_OR_RETURN(Computation* const body,
                   op.Outline(op.source.regions[0], Convention::kPlain, passed));
  op.operands = OperandsAnd(op, passed);
  return op.Emit({body});
}

StatusOr<Instructions> TranslateManualComputation(Translation& op) {
  // A module that was lowered for an abstract mesh says that it has one partition.
  int64_t devices = op.b.module().num_partitions;
  for (const auto& [name, mesh] : op.syntax.meshes) {
    RETURN_IF_ERROR(CheckSizes(Shape::Array(Type::kPred, mesh.axis_sizes)));
    if (std::ranges::all_of(mesh.axis_sizes, [](int64_t size) { return size > 0; })) {
      devices = std::max(devices, Product(mesh.axis_sizes));
    }
  }
  if (devices <= 1) return TranslateBody(op);
  return WithHint(
      Unimplemented("this `shard_map` runs on {} devices, and hlod does not split arrays "
                    "among devices",
                    devices),
      "lower it for a mesh of one device");
}

StatusOr<Instructions> TranslateBarrier(Translation& op) {
  if (op.operands.size() != 1) op.operands = {op.b.Tuple(std::move(op.operands))};
  return op.Emit();
}

StatusOr<Instructions> TranslateIdentity(Translation& op) {
  REQUIRE(op.operands.size() == 1, "{} takes 1 operand, not {}", Excerpt(op.source.name),
          op.operands.size());
  return op.ResultsOf(op.operands[0]);
}

}  // namespace hlod::formats::stablehlo
