// Chooses an operation's loop and conversions, and runs them over arrays a block at a time.
#include "compiler/eval/elementwise.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "compiler/eval/elements/strided.h"
#include "compiler/eval/interpreter.h"
#include "compiler/eval/ops.h"

namespace hlod::eval {
namespace {

// For operations that are no more than their conversions.
void Copy(const LoopInputs& in, void* out, int64_t count, const LoopOptions& options) {
  std::memmove(out, in[0], count * ByteWidth(options.stored->type));
}

void Zero(const LoopInputs&, void* out, int64_t count, const LoopOptions& options) {
  std::memset(out, 0, count * ByteWidth(options.stored->type));
}

// The unsigned type in which a float's bits are stored.
Type BitsType(Type type) { return UnsignedOfWidth(8 * ByteWidth(type)); }

Type ResultComputeType(Opcode opcode, Type compute) {
  if (opcode == Opcode::kIsFinite) return Type::kPred;
  if (opcode == Opcode::kComplex) return Type::kC128;
  const bool gives_part =
      opcode == Opcode::kAbs || opcode == Opcode::kReal || opcode == Opcode::kImag;
  return gives_part ? RealPart(compute) : compute;
}

// An operand whose bytes nobody else reads, and which can become the result.
std::optional<size_t> SpareOperand(const Operation& op) {
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const Literal& operand = op.operands[i];
    if (!operand.is_shared() && operand.dims() == op.dims() &&
        ByteWidth(operand.type()) == ByteWidth(op.type())) {
      return i;
    }
  }
  return std::nullopt;
}

}  // namespace

ElementwiseOp::ElementwiseOp(ArithmeticLoop loop, std::span<const Route> operands, Route result)
    : loop_(loop),
      options_{.stored = &Info(operands.back().stored)},
      output_(result.compute, result.stored),
      converts_(!output_.is_identity()) {
  for (size_t i = 0; i < operands.size(); ++i) {
    inputs_[i] = Conversion(operands[i].stored, operands[i].compute);
    converts_ |= !inputs_[i].is_identity();
  }
}

ElementwiseOp ElementwiseOp::Uniform(ArithmeticLoop loop, int64_t arity, Route operand,
                                     Route result) {
  const std::array routes = {operand, operand, operand};
  return {loop, std::span(routes).first(arity), result};
}

ElementwiseOp ElementwiseOp::Arithmetic(Opcode opcode, int64_t arity, Type operand, Type result) {
  if (const ArithmeticLoop loop = ByteLogicLoop(opcode); loop && ByteWidth(operand) == 1) {
    return Uniform(loop, arity, {operand, operand}, {result, result});
  }
  if (!IsComplex(operand) && (opcode == Opcode::kReal || opcode == Opcode::kImag)) {
    return Uniform(opcode == Opcode::kReal ? Copy : Zero, 1, {operand, operand}, {result, operand});
  }
  if (opcode == Opcode::kFma && BitWidth(operand) < 32) {
    return Uniform(NarrowFmaLoop(), arity, {operand, Type::kF64}, {result, Type::kF64});
  }
  const Type compute = EvaluationType(operand);
  ArithmeticLoop loop = nullptr;
  if (IsComplex(compute)) {
    loop = ComplexLoop(opcode);
  } else {
    loop = IsFloat(compute) ? FloatLoop(opcode, compute) : IntegerLoop(opcode, compute);
  }
  return Uniform(loop, arity, {operand, compute}, {result, ResultComputeType(opcode, compute)});
}

ElementwiseOp ElementwiseOp::Binary(Opcode opcode, Type type) {
  return Arithmetic(opcode, 2, type, type);
}

ElementwiseOp ElementwiseOp::Compare(const Instruction& instruction) {
  const Type type = instruction.operands[0]->type();
  const auto direction = instruction.attributes.as<Direction>(Attr::kDirection);
  const Route pred = {Type::kPred, Type::kPred};
  if (!IsFloat(type) || !instruction.flag(Attr::kTotalOrder)) {
    return Uniform(CompareLoop(direction, EvaluationType(type)), 2, {type, EvaluationType(type)},
                   pred);
  }
  ElementwiseOp op = Uniform(TotalOrderLoop(direction), 2, {BitsType(type), Type::kU64}, pred);
  op.options_.stored = &Info(type);
  return op;
}

ElementwiseOp ElementwiseOp::ReducePrecision(const Instruction& instruction) {
  // A type without infinities is rounded as a double, whose bits are already a u64.
  const Type type = instruction.type();
  const bool on_own_bits = Info(type).non_finite == NonFinite::kIeee;
  const Route route = on_own_bits ? Route{BitsType(type), Type::kU64} : Route{type, Type::kF64};
  ElementwiseOp op = Uniform(ReducePrecisionLoop(), 1, route, route);
  op.options_ = {.stored = &Info(on_own_bits ? type : Type::kF64),
                 .exponent_bits = instruction.integer(Attr::kExponentBits),
                 .mantissa_bits = instruction.integer(Attr::kMantissaBits)};
  if (op.options_.exponent_bits >= Info(type).exponent_bits) {
    op.options_.exponent_bits = op.options_.stored->exponent_bits;
  }
  return op;
}

ElementwiseOp ElementwiseOp::Choose(const Instruction& instruction) {
  const Type operand = instruction.operands[0]->type();
  const Type result = instruction.type();
  switch (instruction.opcode) {
    case Opcode::kCompare:
      return Compare(instruction);
    case Opcode::kReducePrecision:
      return ReducePrecision(instruction);
    case Opcode::kConvert:
      return Uniform(Copy, 1, {operand, operand}, {result, operand});
    case Opcode::kSelect:
      return Uniform(SelectLoop(ByteWidth(result)), 3, {result, result}, {result, result});
    case Opcode::kStochasticConvert: {
      const std::array routes = {Route{operand, Type::kF64},
                                 Route{instruction.operands[1]->type(), Type::kU64}};
      return {IsInteger(result) ? StochasticRoundLoop() : nullptr, routes, {result, Type::kF64}};
    }
    default:
      return Arithmetic(instruction.opcode, std::ssize(instruction.operands), operand, result);
  }
}

StatusOr<ElementwiseOp> ElementwiseOp::For(const Instruction& instruction) {
  ElementwiseOp op = Choose(instruction);
  if (op.loop_ != nullptr) return op;
  return Unimplemented("`{}` from {} to {} is not supported", Name(instruction.opcode),
                       Name(instruction.operands[0]->type()), Name(instruction.type()));
}

void ElementwiseOp::RunConverting(LoopInputs in, void* out, int64_t count) const {
  std::array<BlockBuffer, 3> widened;
  for (size_t i = 0; i < in.size(); ++i) {
    if (inputs_[i].is_identity()) continue;
    inputs_[i].Run(in[i], widened[i].bytes, count);
    in[i] = widened[i].bytes;
  }
  if (output_.is_identity()) return loop_(in, out, count, options_);
  BlockBuffer result;
  loop_(in, result.bytes, count, options_);
  output_.Run(result.bytes, out, count);
}

StatusOr<Literal> EvalElementwise(Operation& op) {
  ASSIGN_OR_RETURN(const ElementwiseOp elementwise, ElementwiseOp::For(op.instruction));
  const int64_t count = Product(op.dims());

  // A scalar operand is repeated to fill one block, which is read again and again.
  std::array<const char*, 3> in = {};
  std::array<int64_t, 3> in_step = {};
  for (size_t i = 0; i < op.operands.size(); ++i) {
    Literal& operand = op.operands[i];
    if (operand.element_count() == count) {
      in_step[i] = kBlock * ByteWidth(operand.type());
    } else {
      operand = Repeat(operand, {std::min(kBlock, count)});
    }
    in[i] = operand.bytes().data();
  }

  Literal result;
  if (const std::optional<size_t> spare = SpareOperand(op)) {
    result = std::exchange(op.operands[*spare], {}).Reinterpret(op.type(), op.dims());
  } else {
    result = Literal::Uninitialized(op.type(), op.dims());
  }
  char* out = result.mutable_bytes().data();
  const int64_t out_step = kBlock * ByteWidth(op.type());

  constexpr int64_t kBlocksBetweenChecks = 4096;
  for (int64_t block = 0; block * kBlock < count; ++block) {
    const auto input = [&](int i) { return in[i] + block * in_step[i]; };
    elementwise.Run({input(0), input(1), input(2)}, out + block * out_step,
                    std::min(kBlock, count - block * kBlock));
    if ((block + 1) % kBlocksBetweenChecks == 0) RETURN_IF_ERROR(op.budget().CheckClock());
  }
  return result;
}

}  // namespace hlod::eval
