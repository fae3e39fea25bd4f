// Carries run-time sizes through computations, and packs them at their boundaries.
#include "compiler/rewrite/dynamic_sizes.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "compiler/rewrite/dynamic_rules.h"

namespace hlod {
namespace {

// For each dimension of each leaf of a value, whether its size travels with it.
using Mask = std::vector<bool>;

Mask MaskOf(const Padded& value) { return {value.sizes.begin(), value.sizes.end()}; }

Mask Union(Mask a, const Mask& b) {
  for (size_t i = 0; i < b.size(); ++i) a[i] = a[i] || b[i];
  return a;
}

int64_t CountSizes(const Mask& mask) { return std::count(mask.begin(), mask.end(), true); }

Shape StaticShape(Shape shape) {
  for (Shape* leaf : MutableLeaves(shape)) leaf->dynamic_dims.clear();
  return shape;
}

// A value enters or leaves a computation as it is, or as (data, size...) if it has sizes.
Shape PackedShape(const Shape& shape, const Mask& mask) {
  if (CountSizes(mask) == 0) return StaticShape(shape);
  Shape packed = Shape::Tuple({StaticShape(shape)});
  packed.elements.resize(1 + CountSizes(mask), Shape::Scalar(Type::kS32));
  return packed;
}

Instruction* Pack(Builder& b, const Padded& value, const Mask& mask) {
  Instructions parts = {value.data};
  size_t i = 0;
  for (const Shape* leaf : Leaves(value.data->shape)) {
    for (const int64_t bound : leaf->dims) {
      if (mask[i]) parts.push_back(value.sizes[i] ? value.sizes[i] : b.Index(bound));
      ++i;
    }
  }
  return parts.size() == 1 ? value.data : b.Tuple(parts);
}

Padded Unpack(Builder& b, Instruction* packed, const Mask& mask) {
  if (CountSizes(mask) == 0) return Padded::Static(packed);
  Padded value = {b.GetTupleElement(packed, 0)};
  int64_t next = 1;
  for (const bool travels : mask) {
    value.sizes.push_back(travels ? b.GetTupleElement(packed, next++) : nullptr);
  }
  return value;
}

Padded Element(Builder& b, const Padded& tuple, int64_t index) {
  Padded element = Padded::Static(b.GetTupleElement(tuple.data, index));
  auto first = tuple.sizes.begin();
  for (int64_t i = 0; i < index; ++i) first += CountDimensions(tuple.data->shape.elements[i]);
  std::copy_n(first, element.sizes.size(), element.sizes.begin());
  return element;
}

Instructions AllSizes(const std::vector<Padded>& values) {
  Instructions sizes;
  for (const Padded& value : values)
    sizes.insert(sizes.end(), value.sizes.begin(), value.sizes.end());
  return sizes;
}

// Null if `size` is known to be the bound.
Instruction* ClampSize(Builder& b, Instruction* size, int64_t bound) {
  const bool is_known = size->opcode == Opcode::kConstant && size->literal;
  if (is_known && size->literal->IntegerAt(0) >= bound) return nullptr;
  Instruction* zero = b.Index(0);
  return b.Clamp(zero, size, b.Index(bound));
}

// The entry's side: a dynamic leaf is a tuple of its data and a vector of its sizes.

Shape BoundaryShape(Shape shape) {
  for (Shape& element : shape.elements) element = BoundaryShape(element);
  if (shape.dynamic_dims.empty()) return shape;
  return Shape::Tuple({StaticShape(shape), Shape::Array(Type::kS32, {shape.rank()})});
}

Padded FromBoundary(Builder& b, Instruction* value, const Shape& shape) {
  if (!shape.is_dynamic()) return Padded::Static(value);
  const Instructions parts = b.Untuple(value);
  if (shape.is_array()) {
    Padded array = Padded::Static(parts[0]);
    for (const int64_t d : shape.dynamic_dims) {
      array.sizes[d] =
          ClampSize(b, b.Reshape(b.SliceInDim(parts[1], 0, d, d + 1), {}), shape.dims[d]);
    }
    return array;
  }
  std::vector<Padded> elements;
  Instructions data;
  for (size_t i = 0; i < parts.size(); ++i) {
    data.push_back(elements.emplace_back(FromBoundary(b, parts[i], shape.elements[i])).data);
  }
  return {b.Tuple(data), AllSizes(elements)};
}

Instruction* ToBoundary(Builder& b, const Padded& value, const Shape& shape) {
  if (!shape.is_dynamic()) return value.data;
  Instructions parts;
  for (int64_t d = 0; d < shape.rank(); ++d)
    parts.push_back(b.Reshape(value.SizeOrBound(b, d), {1}));
  if (shape.is_array()) return b.Tuple({value.data, b.Concatenate(parts, 0)});
  for (size_t i = 0; i < shape.elements.size(); ++i) {
    parts.push_back(ToBoundary(b, Element(b, value, i), shape.elements[i]));
  }
  return b.Tuple(parts);
}

// For each leaf of `shape`, the number of the leaf that holds its data at the boundary.
Dims BoundaryLeaves(const Shape& shape) {
  Dims numbers;
  int64_t next = 0;
  for (const Shape* leaf : Leaves(shape)) {
    numbers.push_back(next);
    next += leaf->is_dynamic() ? 2 : 1;
  }
  return numbers;
}

// The operations that read or set a size.

bool IsSizeOperation(const Instruction& op) {
  const std::string& target = op.attributes.bytes(Attr::kCustomCallTarget);
  return op.opcode == Opcode::kGetDimensionSize || op.opcode == Opcode::kSetDimensionSize ||
         op.opcode == Opcode::kDynamicReshape || target == "PadToStatic" ||
         target == "SliceToDynamic" || target == "SetBound";
}

StatusOr<Padded> ResizeCustomCall(DynamicOp& d) {
  Builder& b = d.b;
  const std::string& target = d.op.attributes.bytes(Attr::kCustomCallTarget);
  if (!IsSizeOperation(d.op)) return d.Unsupported("dynamic dimensions");
  if (d.operands.empty() || !d.operands[0].data->shape.is_array()) {
    return InvalidArgument("the first operand of `{}` must be an array", target);
  }
  Padded x = d.operands[0];
  const Shape& shape = x.data->shape;
  Shape with_sizes = Shape::Tuple({shape});
  with_sizes.elements.resize(1 + shape.rank(), Shape::Scalar(Type::kS32));
  const Shape takes = target == "SliceToDynamic" ? with_sizes : Shape::Tuple({shape});
  const Shape& gives = target == "PadToStatic" ? with_sizes : shape;
  const auto matches = [](const Padded& x, const Shape& s) { return Compatible(x.data->shape, s); };
  if (!std::ranges::equal(d.operands, takes.elements, matches) || !Compatible(d.op.shape, gives)) {
    return InvalidArgument("`{}` must take {} and give {}", target, ToString(takes),
                           ToString(gives));
  }
  if (target == "PadToStatic") {
    Instructions parts = {
        FillTails(b, x.data, x.sizes, Iota(shape.rank()), b.Scalar(shape.type, 0))};
    for (int64_t dim = 0; dim < shape.rank(); ++dim) parts.push_back(x.SizeOrBound(b, dim));
    return Padded::Static(b.Tuple(parts));
  }
  if (target == "SliceToDynamic") {
    for (const int64_t dim : d.op.shape.dynamic_dims) {
      x.sizes[dim] = ClampSize(b, d.operands[dim + 1].data, shape.dims[dim]);
    }
  }
  return x;
}

StatusOr<Padded> ResizeBitcastConvert(DynamicOp& d) {
  Instructions sizes = d.operands[0].sizes;
  if (std::ssize(sizes) > d.op.shape.rank() && sizes.back()) {
    return d.Unsupported("joining the elements of a dynamic dimension");
  }
  sizes.resize(d.op.shape.rank());
  return d.EmitWithSizes(sizes);
}

// Every operation but those that pass whole values to a callee.
StatusOr<Padded> Resize(DynamicOp& d) {
  if (!IsSizeOperation(d.op) && std::ranges::none_of(d.operands, &Padded::is_dynamic)) {
    const bool is_outside = d.op.opcode == Opcode::kInfeed || d.op.opcode == Opcode::kCustomCall;
    if (is_outside && d.op.shape.is_dynamic()) {
      return Unimplemented("`{}` does not support a dynamic result", Name(d.op.opcode));
    }
    return Padded::Static(d.Emit());
  }
  if (Has(d.op.opcode, kElementwise) || d.op.opcode == Opcode::kMap) {
    return d.EmitWithSizes(d.CommonSizes(0, d.operands.size()));
  }
  using enum Opcode;
  switch (d.op.opcode) {
    case kAddDependency:
    case kAllReduce:
    case kCopy:
    case kDomain:
    case kOptBarrier:
    case kTuple:
      return Padded{d.Emit(), AllSizes(d.operands)};
    case kGetTupleElement:
      return Element(d.b, d.operands[0], d.op.integer(Attr::kIndex));
    case kGetDimensionSize:
      return Padded{d.operands[0].SizeOrBound(d.b, d.op.list(Attr::kDimensions)[0])};
    case kSetDimensionSize: {
      const int64_t dim = d.op.list(Attr::kDimensions)[0];
      d.operands[0].sizes[dim] = ClampSize(d.b, d.operands[1].data, d.op.dims()[dim]);
      return d.operands[0];
    }
    case kBitcastConvert:
      return ResizeBitcastConvert(d);
    case kBroadcast:
      return ResizeBroadcast(d);
    case kConcatenate:
      return ResizeConcatenate(d);
    case kConvolution:
      return ResizeConvolution(d);
    case kCustomCall:
      return ResizeCustomCall(d);
    case kDot:
      return ResizeDot(d);
    case kDynamicReshape:
      return ResizeDynamicReshape(d);
    case kDynamicSlice:
      return ResizeDynamicSlice(d);
    case kDynamicUpdateSlice:
      return ResizeDynamicUpdateSlice(d);
    case kGather:
      return ResizeGather(d);
    case kPad:
      return ResizePad(d);
    case kReduce:
      return ResizeReduce(d);
    case kReduceWindow:
      return ResizeReduceWindow(d);
    case kReshape:
      return ResizeReshape(d);
    case kReverse:
      return ResizeReverse(d);
    case kScatter:
      return ResizeScatter(d);
    case kSelectAndScatter:
      return ResizeSelectAndScatter(d);
    case kSlice:
      return ResizeSlice(d);
    case kSort:
      return ResizeSort(d);
    case kTopK:
      return ResizeTopK(d);
    case kTranspose:
      return ResizeTranspose(d);
    default:
      return d.Unsupported("dynamic dimensions");
  }
}

// Copies a module's computations into a new one, once for each choice of dynamic arguments.
class Rewriter {
 public:
  // Builds the entry of `target`, but for its root, and returns what the entry computes.
  StatusOr<Padded> RewriteEntry(const Module& source, Module& target) {
    target.entry = target.AddComputation(source.entry->name);
    Builder b(target, *target.entry);
    std::vector<Padded> arguments;
    for (const Shape& shape : source.parameter_shapes) {
      const size_t number = arguments.size();
      const Instruction& parameter = *source.entry->parameters[number];
      b.MadeFrom(parameter);
      const Shape taken = shape.is_dynamic() ? BoundaryShape(shape) : StaticShape(parameter.shape);
      arguments.push_back(FromBoundary(b, b.Parameter(number, taken), shape));
    }
    return RewriteBody(b, *source.entry, arguments);
  }

 private:
  struct Callee {
    Computation* computation;
    Mask result;
  };

  StatusOr<Padded> RewriteBody(Builder& b, const Computation& source,
                               const std::vector<Padded>& arguments) {
    std::vector<Padded> values;  // By id.
    values.reserve(source.instructions.size());
    for (const auto& op : source.instructions) {
      if (op->opcode == Opcode::kParameter) {
        values.push_back(arguments[op->integer(Attr::kIndex)]);
        continue;
      }
      b.MadeFrom(*op);
      DynamicOp d = {b, *op};
      for (const Instruction* operand : op->operands) {
        // A bitcast reads its operand's layout, which a replaced operand may not have.
        Padded& value = d.operands.emplace_back(values[operand->id]);
        if (op->opcode != Opcode::kBitcast) continue;
        value.data = b.Add(Opcode::kCopy, StaticShape(operand->shape), {value.data});
      }
      StatusOr<Padded> value = RewriteInstruction(d);
      if (!value.ok()) return ErrorAt(*op, value.status());
      values.push_back(*std::move(value));
    }
    return std::move(values[source.root->id]);
  }

  StatusOr<Padded> RewriteInstruction(DynamicOp& d) {
    if (d.op.opcode == Opcode::kWhile) return RewriteWhile(d);
    if (d.op.opcode == Opcode::kConditional) return RewriteConditional(d);
    if (d.op.opcode == Opcode::kCall || d.op.opcode == Opcode::kFusion) return RewriteCall(d);
    for (const Computation* source : d.op.called) {
      std::vector<Mask> masks;
      masks.reserve(source->parameters.size());
      for (const Instruction* in : source->parameters) {
        masks.emplace_back(CountDimensions(in->shape));
      }
      ASSIGN_OR_RETURN(const Callee callee, Specialize(d.b, *source, masks));
      if (CountSizes(callee.result) > 0) return d.Unsupported("a callee with a dynamic result");
      d.called.push_back(callee.computation);
    }
    return Resize(d);
  }

  // The copy returns the sizes in `required` as well as those that it finds to be dynamic.
  StatusOr<Callee> Specialize(Builder& caller, const Computation& source,
                              const std::vector<Mask>& masks, const Mask& required = {}) {
    const auto key = std::tuple(source.id, masks, required);
    if (const auto found = callees_.find(key); found != callees_.end()) return found->second;
    Builder b(caller.module(), *caller.module().AddComputation(source.name));
    std::vector<Padded> arguments;
    for (size_t i = 0; i < masks.size(); ++i) {
      b.MadeFrom(*source.parameters[i]);
      Instruction* parameter = b.Parameter(i, PackedShape(source.parameters[i]->shape, masks[i]));
      arguments.push_back(Unpack(b, parameter, masks[i]));
    }
    ASSIGN_OR_RETURN(const Padded result, RewriteBody(b, source, arguments));
    const Mask mask = Union(MaskOf(result), required);
    b.computation().root = Pack(b, result, mask);
    return callees_[key] = {&b.computation(), mask};
  }

  StatusOr<Padded> RewriteCall(DynamicOp& d) {
    std::vector<Mask> masks;
    Instructions packed;
    for (const Padded& operand : d.operands) {
      packed.push_back(Pack(d.b, operand, masks.emplace_back(MaskOf(operand))));
    }
    ASSIGN_OR_RETURN(const Callee callee, Specialize(d.b, *d.op.called[0], masks));
    return Unpack(d.b, d.b.AddInferred(Opcode::kCall, packed, {}, {callee.computation}),
                  callee.result);
  }

  // A size travels out of every branch if it is dynamic in any.
  StatusOr<Padded> RewriteConditional(DynamicOp& d) {
    Mask result(CountDimensions(d.op.shape));
    Instructions packed = {d.operands[0].data};
    for (size_t i = 0; i < d.op.called.size(); ++i) {
      const Mask mask = MaskOf(d.operands[i + 1]);
      ASSIGN_OR_RETURN(const Callee branch, Specialize(d.b, *d.op.called[i], {mask}));
      result = Union(result, branch.result);
      packed.push_back(Pack(d.b, d.operands[i + 1], mask));
    }
    for (size_t i = 0; i < d.op.called.size(); ++i) {
      ASSIGN_OR_RETURN(const Callee branch,
                       Specialize(d.b, *d.op.called[i], {MaskOf(d.operands[i + 1])}, result));
      d.called.push_back(branch.computation);
    }
    return Unpack(d.b, d.b.AddInferred(Opcode::kConditional, packed, {}, d.called), result);
  }

  // Sizes join the state until the body makes no further one dynamic.
  StatusOr<Padded> RewriteWhile(DynamicOp& d) {
    Callee body = {nullptr, MaskOf(d.operands[0])};
    Mask state;
    do {
      state = body.result;
      ASSIGN_OR_RETURN(body, Specialize(d.b, *d.op.called[1], {state}, state));
    } while (body.result != state);
    ASSIGN_OR_RETURN(const Callee condition, Specialize(d.b, *d.op.called[0], {state}));
    Instruction* init = Pack(d.b, d.operands[0], state);
    return Unpack(d.b, d.b.While(init, condition.computation, body.computation), state);
  }

  std::map<std::tuple<int32_t, std::vector<Mask>, Mask>, Callee> callees_;
};

Status CheckBounds(const Shape& shape) {
  for (const Shape* leaf : Leaves(shape)) {
    if (Contains(leaf->dims, kUnbounded)) {
      return WithHint(Unimplemented("{} has an unbounded dimension", ToString(*leaf)),
                      "give it a size, or a bound such as `<=8`");
    }
    if (leaf->is_dynamic() && std::ranges::max(leaf->dims) > INT32_MAX) {
      return Unimplemented("the sizes of {} do not fit in s32", ToString(*leaf));
    }
  }
  return OkStatus();
}

bool IsStatic(const Shape& shape) {
  return shape.dynamic_dims.empty() && !Contains(shape.dims, kUnbounded) &&
         std::ranges::all_of(shape.elements, IsStatic);
}

// Fails if there is something to do that cannot be done.
StatusOr<bool> NeedsRewriting(const Module& module) {
  bool needed =
      !IsStatic(module.result_shape) || !std::ranges::all_of(module.parameter_shapes, IsStatic);
  for (const auto& computation : module.computations) {
    for (const auto& op : computation->instructions) {
      if (IsStatic(op->shape) && !IsSizeOperation(*op)) continue;
      RETURN_IF_ERROR(ErrorAt(*op, CheckBounds(op->shape)));
      needed = true;
    }
  }
  return needed;
}

}  // namespace

Status InferDynamicResult(Module& module) {
  ASSIGN_OR_RETURN(const bool needed, NeedsRewriting(module));
  if (!needed) return OkStatus();
  Module scratch;
  ASSIGN_OR_RETURN(const Padded result, Rewriter().RewriteEntry(module, scratch));
  auto size = result.sizes.begin();
  for (Shape* leaf : MutableLeaves(module.result_shape)) {
    const Dims declared = std::exchange(leaf->dynamic_dims, {});
    for (int64_t d = 0; d < leaf->rank(); ++d, ++size) {
      if (*size || Contains(declared, d)) leaf->dynamic_dims.push_back(d);
    }
  }
  return OkStatus();
}

Status RemoveDynamicDimensions(Module& module) {
  ASSIGN_OR_RETURN(const bool needed, NeedsRewriting(module));
  if (!needed) return OkStatus();
  Module rewritten;
  ASSIGN_OR_RETURN(const Padded result, Rewriter().RewriteEntry(module, rewritten));
  Builder b(rewritten, *rewritten.entry);
  b.MadeFrom(*module.entry->root);
  rewritten.entry->root = ToBoundary(b, result, module.result_shape);
  module.computations = std::move(rewritten.computations);
  module.entry = rewritten.entry;
  SortComputations(module);

  const Dims inputs = BoundaryLeaves(Shape::Tuple(module.parameter_shapes));
  const Dims outputs = BoundaryLeaves(module.result_shape);
  for (Donation& donation : module.donations) {
    donation.parameter_leaf = inputs[donation.parameter_leaf];
    if (donation.result_leaf >= 0) donation.result_leaf = outputs[donation.result_leaf];
  }
  for (Shape& shape : module.parameter_shapes) shape = BoundaryShape(shape);
  module.result_shape = BoundaryShape(module.result_shape);
  return OkStatus();
}

}  // namespace hlod
