// What the program takes and gives: which device buffer holds each array, in which layout, and
// which results take over the memory of parameters.
#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/launch/signature.h"
#include "compiler/passes/boundary/boundary.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Whether a layout has tiles, tail padding, or a width of elements that is not their type's.
bool IsUnsupportedLayout(const Shape& leaf) {
  const std::string& properties = leaf.layout_properties;
  const bool is_resized = BitWidth(leaf.type) < 8 && properties.find("E(") != std::string::npos &&
                          properties.find("E(8)") == std::string::npos && !IsPacked(leaf);
  return is_resized || properties.find_first_of("TL") != std::string::npos;
}

// `role` is "parameter" or "result".
Status ApplyLayouts(const std::map<int64_t, Dims>& layouts, std::string_view role, Shape& shape) {
  const std::vector<Shape*> leaves = MutableLeaves(shape);
  for (const auto& [number, layout] : layouts) {
    if (number < 0 || number >= std::ssize(leaves)) {
      return InvalidArgument("a layout is given for {} {}, but the module has {} {} arrays", role,
                             number, leaves.size(), role);
    }
    Shape& leaf = *leaves[number];
    if (!IsPermutation(layout, leaf.rank())) {
      return WithHint(InvalidArgument("layout {{{}}} does not fit {} {}, which is {}", Join(layout),
                                      role, number, ToString(leaf)),
                      "a layout names every dimension once, from minor to major");
    }
    leaf.SetLayout(layout);
    leaf.layout_properties.clear();
  }
  for (size_t number = 0; number < leaves.size(); ++number) {
    if (!IsUnsupportedLayout(*leaves[number])) continue;
    return WithHint(Unimplemented("{} {} has the unsupported layout {}", role, number,
                                  ToStringWithLayout(*leaves[number])),
                    fmt::format("choose a plain layout with --{}-layout {}={}", role, number,
                                Join(leaves[number]->minor_to_major())));
  }
  return OkStatus();
}

void DescribeLeaves(const Shape& shape, PlanLeaves& described) {
  uint32_t slot = 0;
  for (const Shape* array : Leaves(shape)) {
    launch::Leaf& leaf = *described.Add();
    *leaf.mutable_array() = DescribeArray(*array);
    leaf.mutable_dynamic_dims()->Add(array->dynamic_dims.begin(), array->dynamic_dims.end());
    leaf.set_slot(slot);
    slot += array->dynamic_dims.empty() ? 1 : 2;
  }
}

// `next` is the position of the shape's first array or token.
void DescribeTokens(const Shape& shape, uint32_t& next,
                    google::protobuf::RepeatedField<uint32_t>& positions) {
  if (shape.is_token()) positions.Add(next);
  if (!shape.is_tuple()) ++next;
  for (const Shape& element : shape.elements) DescribeTokens(element, next, positions);
}

uint64_t BytesOf(const launch::Leaf& leaf) { return BufferBytes(ShapeOf(leaf)); }

// Gives each donor the first free result with the same key, and leaves the others in `donors`.
void MatchDonors(std::vector<const launch::Leaf*>& donors, PlanLeaves& results,
                 absl::FunctionRef<std::string(const launch::Leaf&)> key) {
  if (donors.empty()) return;
  std::map<std::string, std::deque<launch::Leaf*>> free;
  for (launch::Leaf& result : results) {
    if (!result.has_donor_slot()) free[key(result)].push_back(&result);
  }
  std::erase_if(donors, [&](const launch::Leaf* donor) {
    std::deque<launch::Leaf*>& candidates = free[key(*donor)];
    if (candidates.empty()) return false;
    candidates.front()->set_donor_slot(donor->slot());
    candidates.pop_front();
    return true;
  });
}

void ResolveDonations(const std::vector<Donation>& donations, launch::Plan& plan) {
  std::vector<const launch::Leaf*> undecided;
  for (const auto [parameter_leaf, result_leaf] : donations) {
    const launch::Leaf& donor = plan.parameters(parameter_leaf);
    if (BytesOf(donor) == 0) continue;
    if (result_leaf < 0) {
      undecided.push_back(&donor);
    } else if (BytesOf(plan.results(result_leaf)) == BytesOf(donor)) {
      plan.mutable_results(result_leaf)->set_donor_slot(donor.slot());
    }
  }
  // A result of the same shape is the likeliest to be an update of the donor.
  MatchDonors(undecided, *plan.mutable_results(),
              [](const launch::Leaf& leaf) { return ToStringWithLayout(ShapeOf(leaf)); });
  MatchDonors(undecided, *plan.mutable_results(),
              [](const launch::Leaf& leaf) { return std::to_string(BytesOf(leaf)); });
}

// The logical shape and the layout of what each slot holds.
std::vector<Shape> SlotShapes(const PlanLeaves& leaves) {
  std::vector<Shape> shapes;
  for (const launch::Leaf& leaf : leaves) {
    shapes.push_back(ShapeOf(leaf.array()));
    if (!leaf.dynamic_dims().empty()) {
      shapes.push_back(Shape::Array(Type::kS32, {leaf.array().dims_size()}));
    }
  }
  return shapes;
}

Status FlattenParameters(Module& module, const std::vector<Shape>& slots) {
  Computation& entry = *module.entry;
  Dims first_slots;
  int64_t next_slot = 0;
  for (const Instruction* parameter : std::exchange(entry.parameters, {})) {
    first_slots.push_back(next_slot);
    next_slot += std::ssize(Leaves(parameter->shape));
  }
  return Rewrite(module, entry, [&](Instruction& parameter, Builder& b) -> Instruction* {
    if (parameter.opcode != Opcode::kParameter) return nullptr;
    Instructions arrays(Leaves(parameter.shape).size());
    int64_t slot = first_slots[parameter.integer(Attr::kIndex)];
    for (Instruction*& array : arrays) {
      array = FromBuffer(b, b.Parameter(slot, BufferShape(slots[slot])), slots[slot]);
      ++slot;
    }
    return Assemble(b, parameter.shape, arrays);
  });
}

void FlattenResult(Module& module, const std::vector<Shape>& slots) {
  Computation& entry = *module.entry;
  Builder b(module, entry);
  b.MadeFrom(*entry.root);
  Instructions arrays = TakeApart(b, entry.root);
  for (size_t i = 0; i < arrays.size(); ++i) arrays[i] = ToBuffer(b, arrays[i], slots[i]);
  entry.root = b.Tuple(std::move(arrays));
}

}  // namespace

Status DescribeEntry(const Module& module, const ModuleConfig& config, launch::Plan& plan) {
  Shape parameters = Shape::Tuple(module.parameter_shapes);
  Shape result = module.result_shape;
  RETURN_IF_ERROR(ApplyLayouts(config.parameter_layouts, "parameter", parameters));
  RETURN_IF_ERROR(ApplyLayouts(config.result_layouts, "result", result));
  DescribeLeaves(parameters, *plan.mutable_parameters());
  DescribeLeaves(result, *plan.mutable_results());
  uint32_t next_parameter = 0;
  uint32_t next_result = 0;
  DescribeTokens(parameters, next_parameter, *plan.mutable_parameter_tokens());
  DescribeTokens(result, next_result, *plan.mutable_result_tokens());
  plan.set_result_shape(ToString(result));
  ResolveDonations(module.donations, plan);
  return OkStatus();
}

Status FlattenEntry(Module& module, const launch::Plan& plan) {
  RETURN_IF_ERROR(FlattenParameters(module, SlotShapes(plan.parameters())));
  FlattenResult(module, SlotShapes(plan.results()));

  module.parameter_shapes.clear();
  for (const Instruction* parameter : module.entry->parameters) {
    module.parameter_shapes.push_back(parameter->shape);
  }
  module.result_shape = module.entry->root->shape;
  module.donations.clear();
  for (const launch::Leaf& result : plan.results()) {
    if (result.has_donor_slot()) module.donations.push_back({result.donor_slot(), result.slot()});
  }
  std::ranges::sort(module.donations, {}, &Donation::parameter_leaf);
  return OkStatus();
}

}  // namespace hlod::passes
