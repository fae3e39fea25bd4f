// A table of second spellings, each with the rewrite that gives the first.
#include "compiler/formats/respell.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "compiler/formats/common/assemble.h"
#include "compiler/hlo/formula.h"
#include "compiler/hlo/shape_rules.h"
#include "compiler/hlo/verifier.h"
#include "support/ranges.h"

namespace hlod::formats {
namespace {

using enum Opcode;

bool HasIndexVector(const Instruction& op) {
  const bool is_candidate = (op.opcode == kDynamicSlice && op.operands.size() == 2) ||
                            (op.opcode == kDynamicUpdateSlice && op.operands.size() == 3);
  if (!is_candidate) return false;
  const Shape& starts = op.operands.back()->shape;
  return IsInteger(starts.type) && starts.dims == Dims{op.operands[0]->shape.rank()};
}

Status SplitIndexVector(Instruction& op, Builder& b) {
  Instruction* starts = op.operands.back();
  op.operands.pop_back();
  for (int64_t d = 0; d < starts->dims()[0]; ++d) {
    op.operands.push_back(b.Reshape(b.SliceInDim(starts, 0, d, d + 1), {}));
  }
  return OkStatus();
}

// Users keep the instruction that they have, and Verify still holds its declared shape to the
// value.
Status Become(Instruction& op, Opcode opcode, Instructions operands, Attributes attributes = {}) {
  op.opcode = opcode;
  op.operands = std::move(operands);
  op.attributes = std::move(attributes);
  op.called.clear();
  return OkStatus();
}

Status RotateBySlices(Instruction& op, Builder& b) {
  RETURN_IF_ERROR(InferShape(op).status());
  Instruction* x = op.operands[0];
  if (x->shape.is_dynamic()) return Unimplemented("`shuffle` of a dynamic array is not supported");
  const Dims& dimensions = op.list(Attr::kDimensions);
  for (size_t i = 0; i < dimensions.size(); ++i) {
    const int64_t d = dimensions[i];
    const int64_t size = x->dims()[d];
    const int64_t first = size == 0 ? 0 : (op.list(Attr::kShifts)[i] % size + size) % size;
    if (first == 0) continue;
    x = b.Concatenate({b.SliceInDim(x, d, first, size), b.SliceInDim(x, d, 0, first)}, d);
  }
  return Become(op, kCopy, {x});
}

bool IsWeakOrder(const Instruction& op) {
  return op.opcode == kCompare && op.attributes.as<Order>(Attr::kTotalOrder) == Order::kWeak;
}

// As JAX writes it for its sorts, which is the form that they are planned from.
Status MergeZerosAndNans(Instruction& op, Builder& b) {
  RETURN_IF_ERROR(InferShape(op).status());
  for (Instruction*& operand : op.operands) {
    const Formula x(b, operand);
    operand = Select(IsNan(x), std::numeric_limits<double>::quiet_NaN(), Select(Equal(x, 0), 0, x))
                  .value();
  }
  op.attributes.Set(Attr::kTotalOrder, Order::kTotal);
  return OkStatus();
}

bool CastsPred(const Instruction& op) {
  return op.opcode == kBitcastConvert && op.operands.size() == 1 &&
         op.operands[0]->shape.is_array() && op.shape.is_array() &&
         (op.operands[0]->type() == Type::kPred) != (op.type() == Type::kPred);
}

// A pred is a byte to HLO and a bit to StableHLO. The shapes tell which is meant.
Status CastPredAsInteger(Instruction& op, Builder& b) {
  Instruction* x = op.operands[0];
  const bool from_pred = x->type() == Type::kPred;
  const Shape& preds = from_pred ? x->shape : op.shape;
  const Shape& other = from_pred ? op.shape : x->shape;
  const bool is_packed = preds.rank() > other.rank()
                             ? preds.dims.back() == BitWidth(other.type)
                             : BitWidth(other.type) == 1 && preds.rank() == other.rank();
  const Type integer = is_packed ? Type::kU1 : Type::kU8;
  if (from_pred)
    return Become(op, kBitcastConvert, {b.Add(kConvert, WithType(preds, integer), {x})});
  return Become(op, kConvert, {b.Add(kBitcastConvert, WithType(preds, integer), {x})});
}

// A computation that gives what `finish` makes of the result of `callee`.
Computation* Wrap(Computation& callee, Builder& b,
                  absl::FunctionRef<Instruction*(Builder&, Instruction*)> finish) {
  const std::vector<Shape> parameters = Mapped(callee.parameters, &Instruction::shape);
  return b.NewComputation(callee.name, parameters, [&](Builder& nested, const Instructions& in) {
    return finish(nested, nested.Add(kCall, callee.root->shape, in, {}, {&callee}));
  });
}

bool ReducesToTupleOfOne(const Instruction& op) {
  constexpr Opcode kReductions[] = {kAllReduce,     kAllReduceStart, kCollectiveReduce, kReduce,
                                    kReduceScatter, kReduceWindow,   kScatter};
  return op.called.size() == 1 && op.called[0]->root->shape.elements.size() == 1 &&
         std::ranges::count(kReductions, op.opcode) > 0;
}

Status UnwrapReducer(Instruction& op, Builder& b) {
  op.called[0] = Wrap(*op.called[0], b, [](Builder& nested, Instruction* tuple) {
    return nested.GetTupleElement(tuple, 0);
  });
  if (op.shape.elements.size() != 1) return OkStatus();
  return Become(op, kTuple,
                {b.Add(op.opcode, op.shape.elements[0], op.operands, op.attributes, op.called)});
}

bool ScansOneArray(const Instruction& op) {
  return op.opcode == kScan && op.called.size() == 1 &&
         (op.shape.is_array() || op.called[0]->root->shape.is_array());
}

Status WrapScan(Instruction& op, Builder& b) {
  if (op.called[0]->root->shape.is_array()) {
    op.called[0] =
        Wrap(*op.called[0], b, [](Builder& nested, Instruction* x) { return nested.Tuple({x}); });
  }
  if (op.shape.is_tuple()) return OkStatus();
  return Become(op, kGetTupleElement,
                {b.Add(kScan, Shape::Tuple({op.shape}), op.operands, op.attributes, op.called)});
}

// Nothing is approximated in f64, and its errors vanish in the rounding to a narrower type.
Status ComputeInDoublePrecision(Instruction& op, Builder& b) {
  op.attributes.Set(Attr::kHighestAccuracy, false);
  ASSIGN_OR_RETURN(const Shape shape, InferShape(op));
  if (RealPart(shape.type) == Type::kF64 || shape.type != op.type()) return OkStatus();
  const Shape wide = WithType(shape, IsComplex(shape.type) ? Type::kC128 : Type::kF64);
  return Become(op, kConvert, {b.Add(op.opcode, wide, {b.Add(kConvert, wide, op.operands)})});
}

bool Calls(const Instruction& op, std::string_view target) {
  return op.opcode == kCustomCall && op.attributes.bytes(Attr::kCustomCallTarget) == target;
}

struct Renaming {
  std::string_view old_target;
  std::string_view target;
};

// What older versions of JAX and XLA called the same custom calls.
constexpr Renaming kRenamings[] = {
    {"ProductOfElementaryHouseholderReflectors", "cusolver_orgqr_ffi"},
    {"Qr", "cusolver_geqrf_ffi"},
    {"cu_threefry2x32", "cu_threefry2x32_ffi"},
    {"cublas_getrf_batched", "cusolver_getrf_ffi"},
    {"cuda_threefry2x32", "cu_threefry2x32_ffi"},
    {"cusolver_getrf", "cusolver_getrf_ffi"},
};

const Renaming* RenamingOf(const Instruction& op) {
  return std::ranges::find_if(kRenamings,
                              [&](const Renaming& row) { return Calls(op, row.old_target); });
}

Status Rename(Instruction& op, Builder& b) {
  op.attributes.SetBytes(Attr::kCustomCallTarget, std::string(RenamingOf(op)->target));
  // The old LU calls also give their workspace, which holds nothing of use.
  std::vector<Shape> results = op.shape.elements;
  if (!Calls(op, "cusolver_getrf_ffi") || results.size() != 4 || !results[3].is_array())
    return OkStatus();
  Instruction* workspace = b.Full(results[3].type, results[3].dims, 0);
  results.pop_back();
  Instructions parts =
      b.Untuple(b.Add(kCustomCall, Shape::Tuple(results), op.operands, op.attributes));
  parts.push_back(workspace);
  return Become(op, kTuple, std::move(parts));
}

Status BecomeTopK(Instruction& op, Builder& /*b*/) {
  REQUIRE(!op.shape.elements.empty() && !op.shape.elements[0].dims.empty(),
          "TopK gives (values, indices), not {}", ToString(op.shape));
  const int64_t k = op.shape.elements[0].dims.back();
  return Become(op, kTopK, op.operands, Attributes().Set(Attr::kK, k).Set(Attr::kLargest, true));
}

struct Spelling {
  bool (*applies)(const Instruction& op);
  // Adds what `op` is to use, and changes `op` itself.
  Status (*respell)(Instruction& op, Builder& b);
};

constexpr Spelling kSpellings[] = {
    {HasIndexVector, SplitIndexVector},
    {[](const Instruction& op) { return op.opcode == kShuffle; }, RotateBySlices},
    {IsWeakOrder, MergeZerosAndNans},
    {CastsPred, CastPredAsInteger},
    {ReducesToTupleOfOne, UnwrapReducer},
    {ScansOneArray, WrapScan},
    {[](const Instruction& op) { return op.flag(Attr::kHighestAccuracy); },
     ComputeInDoublePrecision},
    {[](const Instruction& op) {
       return op.opcode == kCustomCall && RenamingOf(op) != std::end(kRenamings);
     },
     Rename},
    {[](const Instruction& op) { return Calls(op, "TopK"); }, BecomeTopK},
};

const Spelling* SpellingOf(const std::unique_ptr<Instruction>& op) {
  const auto* found =
      std::ranges::find_if(kSpellings, [&](const Spelling& row) { return row.applies(*op); });
  return found == std::end(kSpellings) ? nullptr : found;
}

Status RespellComputation(Module& module, Computation& computation) {
  auto& instructions = computation.instructions;
  if (std::ranges::none_of(instructions, SpellingOf)) return OkStatus();
  Builder b(module, computation);
  for (std::unique_ptr<Instruction>& op : std::exchange(instructions, {})) {
    if (const Spelling* spelling = SpellingOf(op)) {
      b.MadeFrom(*op);
      RETURN_IF_ERROR(ErrorAt(*op, spelling->respell(*op, b)));
    }
    Append(computation, std::move(op));
  }
  return OkStatus();
}

}  // namespace

Status Respell(Module& module) {
  // A wrapper is added before its caller goes back, so callees stay first.
  for (std::unique_ptr<Computation>& computation : std::exchange(module.computations, {})) {
    RETURN_IF_ERROR(RespellComputation(module, *computation));
    computation->id = static_cast<int32_t>(module.computations.size());
    module.computations.push_back(std::move(computation));
  }
  return OkStatus();
}

}  // namespace hlod::formats
