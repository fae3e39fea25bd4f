// The checks and defaults that every reader applies to shapes, aliases and attributes.
#include "compiler/formats/common/assemble.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "compiler/formats/common/scanner.h"
#include "support/ranges.h"

namespace hlod::formats {
namespace {

void AppendLeafPaths(const Shape& shape, Dims& path, std::vector<Dims>& paths) {
  if (shape.is_array()) paths.push_back(path);
  path.push_back(0);
  for (const Shape& element : shape.elements) {
    AppendLeafPaths(element, path, paths);
    ++path.back();
  }
  path.pop_back();
}

// Pairs the leaves of each alias. One without an output has -1 for it.
StatusOr<std::vector<Donation>> PairLeaves(std::span<const Alias> aliases, const Shape& output,
                                           const LeafNumbering& inputs) {
  const LeafNumbering outputs({&output});
  std::vector<Donation> pairs;
  for (const Alias& alias : aliases) {
    ASSIGN_OR_RETURN(const Dims from, inputs.Find(alias.input, alias.input_index));
    Dims to(from.size(), -1);
    if (alias.output_index) {
      ASSIGN_OR_RETURN(to, outputs.Find(0, *alias.output_index));
    }
    if (from.size() != to.size()) {
      return InvalidArgument("an alias pairs {} arrays of the result with {} of input {}",
                             to.size(), from.size(), alias.input);
    }
    for (size_t i = 0; i < from.size(); ++i) pairs.push_back({from[i], to[i]});
  }
  std::ranges::sort(pairs, {}, [](const Donation& pair) {
    return std::pair(pair.parameter_leaf, pair.result_leaf);
  });
  return pairs;
}

}  // namespace

Status NoComputation() { return InvalidArgument("the module has no computation"); }

Status UnknownOperation(std::string_view name) {
  if (name == "dot-general") return UnsupportedProduct();
  Status error = InvalidArgument("{} is not an HLO operation", Excerpt(name));
  constexpr std::string_view kOldComparisons[] = {
      "equal-to",  "not-equal-to",          "greater-than",
      "less-than", "less-than-or-equal-to", "greater-than-or-equal-to"};
  if (std::ranges::count(kOldComparisons, name) == 0) return error;
  return WithHint(error, "a comparison is now written `compare(a, b), direction=LT`");
}

Status NewerThanHlod(std::string_view what) {
  return WithHint(Unimplemented("hlod does not know {}", what),
                  "the module may come from a newer JAX or XLA than this hlod reads");
}

Status CheckSizes(const Shape& array) {
  if (!array.is_array()) {
    return array.dims.empty() ? OkStatus()
                              : InvalidArgument("{} has no dimensions", Name(array.type));
  }
  // Leaves room to add sizes up, and to widen any type to any other. A dimension of 0 does not
  // excuse the others, whose strides are still computed.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t size : array.dims) {
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxElements) {
      return InvalidArgument("{} has too many elements to address", Excerpt(ToString(array)));
    }
  }
  return OkStatus();
}

Status SetCheckedLayout(Shape& array, Dims minor_to_major) {
  if (!IsPermutation(minor_to_major, array.rank())) {
    return InvalidArgument("layout {{{}}} does not name each dimension of {} once",
                           Join(minor_to_major), ToString(array));
  }
  array.SetLayout(std::move(minor_to_major));
  return OkStatus();
}

LeafNumbering::LeafNumbering(std::vector<const Shape*> shapes) : shapes_(std::move(shapes)) {
  Dims path = {0};
  for (const Shape* shape : shapes_) {
    AppendLeafPaths(*shape, path, paths_);
    ++path.back();
  }
}

StatusOr<Dims> LeafNumbering::Find(int64_t position, std::span<const int64_t> index) const {
  if (position < 0 || position >= std::ssize(shapes_)) {
    return InvalidArgument("an alias names input {}, but there are {}", position, shapes_.size());
  }
  const Shape* shape = shapes_[position];
  for (const int64_t element : index) {
    if (element < 0 || element >= std::ssize(shape->elements)) {
      return InvalidArgument("an alias names {{{}}}, which is not in {}", Join(index),
                             ToString(*shapes_[position]));
    }
    shape = &shape->elements[element];
  }
  Dims path = Concat({&position, 1}, index);
  const auto first = std::ranges::lower_bound(paths_, path);
  ++path.back();
  Dims leaves(std::ranges::lower_bound(paths_, path) - first);
  std::iota(leaves.begin(), leaves.end(), first - paths_.begin());
  return leaves;
}

LeafNumbering NumberOperandLeaves(const Instruction& instruction) {
  return LeafNumbering(
      Mapped(instruction.operands, [](const Instruction* x) { return &x->shape; }));
}

LeafNumbering NumberParameterLeaves(const Module& module) {
  return LeafNumbering(Mapped(module.parameter_shapes, [](const Shape& shape) { return &shape; }));
}

Status SetAliases(Instruction& instruction, std::span<const Alias> aliases) {
  if (aliases.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const std::vector<Donation> pairs,
                   PairLeaves(aliases, instruction.shape, NumberOperandLeaves(instruction)));
  Dims leaves;
  for (const Donation& pair : pairs) {
    leaves.insert(leaves.end(), {pair.result_leaf, pair.parameter_leaf});
  }
  instruction.attributes.SetList(Attr::kAliases, std::move(leaves));
  return OkStatus();
}

Status SetDonations(Module& module, std::span<const Alias> aliases) {
  if (aliases.empty()) return OkStatus();
  ASSIGN_OR_RETURN(module.donations,
                   PairLeaves(aliases, module.result_shape, NumberParameterLeaves(module)));
  return OkStatus();
}

Status SetComparisonType(Instruction& compare, std::string_view name) {
  if (name == "TOTALORDER") return SetComparisonOrder(compare, "TOTAL");
  if (name == "WEAKORDER") return SetComparisonOrder(compare, "WEAK");
  if (name != "FLOAT" && name != "SIGNED" && name != "UNSIGNED") {
    return InvalidArgument("{} is not one of FLOAT, TOTALORDER, WEAKORDER, SIGNED, UNSIGNED",
                           Excerpt(name));
  }
  if (compare.operands.empty()) return OkStatus();
  const Type type = compare.operands[0]->type();
  const bool is_inexact = IsFloat(type) || IsComplex(type);
  if ((name == "SIGNED" && (IsUnsigned(type) || is_inexact)) ||
      (name == "UNSIGNED" && (IsSigned(type) || is_inexact))) {
    return InvalidArgument("{} values cannot be compared as {}", Name(type), name);
  }
  return OkStatus();
}

Status SetComparisonOrder(Instruction& compare, std::string_view name) {
  constexpr std::string_view kOrders[] = {"PARTIAL", "TOTAL", "WEAK"};
  const auto* order = std::ranges::find(kOrders, name);
  if (order == std::end(kOrders)) {
    return InvalidArgument("{} is not one of PARTIAL, TOTAL, WEAK", Excerpt(name));
  }
  if (compare.operands.empty()) return OkStatus();
  const Type type = compare.operands[0]->type();
  if (IsFloat(type) || IsComplex(type)) compare.attributes.Set(Attr::kTotalOrder, order - kOrders);
  return OkStatus();
}

Status SetTolerance(Instruction& function, const Tolerance& tolerance) {
  function.attributes.Set(Attr::kHighestAccuracy, true);
  if (function.operands.empty()) return OkStatus();
  const Type type = function.operands[0]->type();
  // The bounds of docs/numerics.md. A narrower type is rounded from these.
  const int64_t ulps = type == Type::kC128 ? 16 : type == Type::kF64 ? 4 : 1;
  const double error = std::ldexp(ulps, -Info(RealPart(type)).mantissa_bits);
  constexpr Opcode kAtMostOne[] = {Opcode::kCos, Opcode::kLogistic, Opcode::kSin, Opcode::kTanh};
  const bool is_bounded = !IsComplex(type) && std::ranges::count(kAtMostOne, function.opcode) > 0;
  if (tolerance.ulps >= ulps || tolerance.rtol >= error ||
      (is_bounded && tolerance.atol >= error)) {
    return OkStatus();
  }
  return WithHint(Unimplemented("`{}` on {} cannot be held to this `result_accuracy`",
                                Name(function.opcode), Name(type)),
                  fmt::format("allow ulps={}, or ask for the mode `highest`", ulps));
}

Status UnsupportedProduct() {
  return WithHint(Unimplemented("products of sparse or block-scaled operands are not supported"),
                  "expand or scale the operands first, or use `scaled-dot`");
}

Status SetChannelId(Attributes& attributes, int64_t id) {
  if (id < 0 || id == std::numeric_limits<int64_t>::max()) {
    return InvalidArgument("{} is not a channel's id", id);
  }
  attributes.Set(Attr::kChannelId, id + 1);
  return OkStatus();
}

void FrameTables::Resolve(int64_t frame_id, Provenance& provenance) const {
  constexpr size_t kMaxPath = 4096;  // Each instruction gets a copy.
  const auto frame = frame_locations.find(frame_id);
  if (frame == frame_locations.end()) return;
  const auto location = file_locations.find(frame->second);
  if (location == file_locations.end()) return;
  const auto file = file_names.find(location->second.file_name_id);
  if (file == file_names.end()) return;
  provenance.source_file = file->second.substr(0, kMaxPath);
  provenance.source_line = location->second.line;
}

void Normalize(Instruction& instruction) {
  Attributes& attributes = instruction.attributes;
  const Dims& precisions = attributes.list(Attr::kOperandPrecision);
  if (!precisions.empty() && std::ranges::max(precisions) == 0) {
    attributes.SetList(Attr::kOperandPrecision, {});
  }
  if (instruction.opcode == Opcode::kCustomCall) {
    for (const Attr attr : {Attr::kApiVersion, Attr::kFeatureGroupCount, Attr::kBatchGroupCount}) {
      if (attributes.integer(attr) == 1) attributes.Set(attr, 0);
    }
  }
  if (instruction.opcode == Opcode::kMap && attributes.list(Attr::kDimensions).empty()) {
    attributes.SetList(Attr::kDimensions, Iota(instruction.shape.rank()));
  }
  if (instruction.opcode == Opcode::kOutfeed && !instruction.operands.empty() &&
      attributes.shapes(Attr::kOperandLayouts).empty()) {
    attributes.SetShapes(Attr::kOperandLayouts, {instruction.operands[0]->shape});
  }
}

Instruction* Append(Computation& computation, std::unique_ptr<Instruction> instruction) {
  instruction->id = static_cast<int32_t>(computation.instructions.size());
  return computation.instructions.emplace_back(std::move(instruction)).get();
}

StatusOr<Computation*> FinishComputation(Module& module, std::unique_ptr<Computation> computation) {
  std::vector<Instruction*> found;
  for (const auto& instruction : computation->instructions) {
    if (instruction->opcode == Opcode::kParameter) found.push_back(instruction.get());
  }
  computation->parameters.assign(found.size(), nullptr);
  for (Instruction* parameter : found) {
    const int64_t number = parameter->integer(Attr::kIndex);
    if (number < 0 || number >= std::ssize(found)) {
      return ErrorAt(*parameter, InvalidArgument("parameters are numbered from 0 without gaps, but "
                                                 "this is number {} of {}",
                                                 number, found.size()));
    }
    if (const Instruction* other = std::exchange(computation->parameters[number], parameter)) {
      return ErrorAt(*parameter,
                     InvalidArgument("{} is already parameter {}", Excerpt(other->name()), number));
    }
  }
  computation->id = static_cast<int32_t>(module.computations.size());
  return module.computations.emplace_back(std::move(computation)).get();
}

void TakeSignatureFromEntry(Module& module) {
  for (const Instruction* parameter : module.entry->parameters) {
    module.parameter_shapes.push_back(parameter->shape);
  }
  module.result_shape = module.entry->root->shape;
}

}  // namespace hlod::formats
