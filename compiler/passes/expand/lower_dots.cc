// Brings every dot into one form, lhs [B,M,K] x rhs [B,K,N] -> [B,M,N], between transposes and
// reshapes that the planner folds into strides. Both operands get one type among f16, bf16, f32,
// f64 and the integers of 8 bits or more; the result has that type or a wider one of the same kind.
// For a result of 32 bits, bytes stay signed or unsigned as they are. kAlgorithm is kTF32 where
// TF32 is allowed, or one that splits f32 operands, and no other precision is left.
#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "compiler/hlo/dot_algorithm.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

constexpr int64_t kHighestOperandPrecision = 2;

// One operand of a dot, and the roles of its dimensions.
struct Side {
  Instruction* value;
  Dims batch;
  Dims contracting;
  Dims free;

  Dims Sizes(const Dims& role) const { return Pick(value->dims(), role); }
  int64_t Size(const Dims& role) const { return Product(Sizes(role)); }
};

Side SideOf(const Instruction& dot, int operand) {
  const Dims& batch = dot.list(operand == 0 ? Attr::kLhsBatchDims : Attr::kRhsBatchDims);
  const Dims& contracting =
      dot.list(operand == 0 ? Attr::kLhsContractingDims : Attr::kRhsContractingDims);
  Instruction* value = dot.operands[operand];
  return {value, batch, contracting, OtherDims(value->shape.rank(), batch, contracting)};
}

// A sum may run in any order, so it takes the one that leaves the larger operand as it lies.
void OrderContraction(Side& lhs, Side& rhs) {
  const Side& larger =
      lhs.value->shape.element_count() >= rhs.value->shape.element_count() ? lhs : rhs;
  Dims order = Iota(std::ssize(larger.contracting));
  std::ranges::sort(order, {}, [&](int64_t i) { return larger.contracting[i]; });
  lhs.contracting = Pick(lhs.contracting, order);
  rhs.contracting = Pick(rhs.contracting, order);
}

Instruction* AsMatrices(Builder& b, const Side& side, const Dims& rows, const Dims& columns) {
  return b.Reshape(b.Transpose(side.value, Concat(side.batch, rows, columns)),
                   {side.Size(side.batch), side.Size(rows), side.Size(columns)});
}

// The narrowest type that products take and that holds every value of `type`.
Type Supported(Type type) {
  if (IsFloat(type)) return BitWidth(type) < 16 ? Type::kBF16 : type;
  if (type == Type::kPred) return Type::kS32;
  if (BitWidth(type) >= 8) return type;
  return IsSigned(type) ? Type::kS8 : Type::kU8;
}

Type WiderFloat(Type a, Type b) {
  if (a == b) return a;
  return a == Type::kF64 || b == Type::kF64 ? Type::kF64 : Type::kF32;
}

// A product can widen its operands itself, and reads fewer bytes that way.
void SkipWidening(Side& lhs, Side& rhs) {
  if (lhs.value->opcode != Opcode::kConvert || rhs.value->opcode != Opcode::kConvert) return;
  const Type from = lhs.value->operands[0]->type();
  const Type to = lhs.value->type();
  if (from != rhs.value->operands[0]->type() || to != rhs.value->type()) return;
  const bool is_half = from == Type::kF16 || from == Type::kBF16;
  if (is_half && to == Type::kF32) {
    lhs.value = lhs.value->operands[0];
    rhs.value = rhs.value->operands[0];
  }
}

// The integers of at most 8 bits whose values `x` has, or null.
Instruction* BytesBehind(Instruction* x) {
  if (x->opcode == Opcode::kConvert && IsInteger(x->type()) && BitWidth(x->type()) == 32)
    x = x->operands[0];
  return IsInteger(x->type()) && BitWidth(x->type()) <= 8 ? x : nullptr;
}

// Both convert the operands, and return the type of the product.

Type ConvertToFloats(Builder& b, const Instruction& dot, Side& lhs, Side& rhs) {
  for (Side* side : {&lhs, &rhs}) {
    side->value = b.Convert(side->value, RoundedType(dot, side->value->type()));
  }
  const Type left = lhs.value->type();
  const Type right = rhs.value->type();
  const Type result = dot.type();
  const Type sum =
      std::max({BitWidth(left), BitWidth(right), BitWidth(result)}) == 64 ? Type::kF64 : Type::kF32;
  // Every float that products take holds the integers of 8 bits.
  const auto holding = [&](Type type, Type other) {
    if (IsFloat(type)) return Supported(type);
    if (BitWidth(type) > 8) return sum;
    return IsFloat(other) ? Supported(other) : Type::kBF16;
  };
  const Type type = WiderFloat(holding(left, right), holding(right, left));
  lhs.value = b.Convert(lhs.value, type);
  rhs.value = b.Convert(rhs.value, type);
  return WiderFloat(type, IsFloat(result) ? result : sum);
}

// Sums wrap, so the operands may be cut to the result's width first. A pred asks for all the bits.
Type ConvertToIntegers(Builder& b, const Instruction& dot, Side& lhs, Side& rhs) {
  const Type left = lhs.value->type();
  const Type right = rhs.value->type();
  Type result = dot.type();
  if (BitWidth(result) == 32 && BytesBehind(lhs.value) && BytesBehind(rhs.value)) {
    for (Side* side : {&lhs, &rhs}) {
      Instruction* bytes = BytesBehind(side->value);
      side->value = b.Convert(bytes, Supported(bytes->type()));
    }
    return result;
  }
  if (result == Type::kPred)
    result = SignedOfWidth(std::max({BitWidth(left), BitWidth(right), 32}));
  const bool widens =
      left == right && Info(left).kind == Info(result).kind && BitWidth(left) <= BitWidth(result);
  for (Side* side : {&lhs, &rhs}) {
    if (!widens) side->value = b.Convert(side->value, result);
    side->value = b.Convert(side->value, Supported(side->value->type()));
  }
  return Supported(result);
}

// Whether a transpose of a dot puts all free dimensions of its rhs before those of its lhs.
bool SwapsSides(const Instruction& transpose) {
  const Instruction& dot = *transpose.operands[0];
  const int64_t first_lhs = std::ssize(dot.list(Attr::kLhsBatchDims));
  const int64_t first_rhs = first_lhs + std::ssize(SideOf(dot, 0).free);
  bool saw_lhs = false;
  bool saw_rhs = false;
  for (const int64_t d : Pick(transpose.list(Attr::kDimensions), NonUnitDims(transpose.dims()))) {
    if (d >= first_rhs && saw_lhs) return false;
    saw_rhs |= d >= first_rhs;
    saw_lhs |= d >= first_lhs && d < first_rhs;
  }
  return saw_lhs && saw_rhs;
}

// The dots that are used only with their sides swapped.
absl::flat_hash_set<const Instruction*> DotsToSwap(const Module& module) {
  absl::flat_hash_set<const Instruction*> swapped;
  absl::flat_hash_set<const Instruction*> unswapped;
  for (const auto& computation : module.computations) {
    for (const auto& user : computation->instructions) {
      for (const Instruction* operand : user->operands) {
        if (operand->opcode != Opcode::kDot) continue;
        const bool swaps = user->opcode == Opcode::kTranspose && SwapsSides(*user);
        (swaps ? swapped : unswapped).insert(operand);
      }
    }
  }
  absl::erase_if(swapped, [&](const Instruction* dot) { return unswapped.contains(dot); });
  return swapped;
}

// Converts the operands, and returns the type of the product.
Type ConvertOperands(Builder& b, const Instruction& dot, Side& lhs, Side& rhs) {
  SkipWidening(lhs, rhs);
  const bool has_floats =
      IsFloat(dot.type()) || IsFloat(lhs.value->type()) || IsFloat(rhs.value->type());
  return (has_floats ? ConvertToFloats : ConvertToIntegers)(b, dot, lhs, rhs);
}

DotAlgorithm AlgorithmFor(const Instruction& dot, Type operands, Precision precision) {
  using enum DotAlgorithm;
  if (operands != Type::kF32) return kUnset;
  if (AllowsTf32(dot, precision)) return kTF32;
  const auto asked = dot.attributes.as<DotAlgorithm>(Attr::kAlgorithm);
  const bool splits = asked == kBF16F32X3 || asked == kBF16F32X6 || asked == kTF32X3;
  return splits && precision == Precision::kDefault && dot.type() == Type::kF32 ? asked : kUnset;
}

Instruction* MatrixProduct(Builder& b, const Instruction& dot, Side lhs, Side rhs,
                           Precision precision) {
  const Type type = ConvertOperands(b, dot, lhs, rhs);
  Instruction* left = AsMatrices(b, lhs, lhs.free, lhs.contracting);
  Instruction* right = AsMatrices(b, rhs, rhs.contracting, rhs.free);
  return b.Dot(type, left, right, {{2}, {1}, {0}, {0}},
               Attributes().Set(Attr::kAlgorithm, AlgorithmFor(dot, left->type(), precision)));
}

// It has its form already.
Instruction* LowerRaggedDot(const Instruction& dot, Precision precision, Builder& b) {
  Side lhs = {dot.operands[0]};
  Side rhs = {dot.operands[1]};
  const Type type = ConvertOperands(b, dot, lhs, rhs);
  Instruction* product = CopyWithOperands(b, dot, {lhs.value, rhs.value, dot.operands[2]});
  product->shape.type = type;
  product->attributes.SetList(Attr::kOperandPrecision, {})
      .Set(Attr::kAlgorithm, AlgorithmFor(dot, lhs.value->type(), precision));
  return b.Convert(product, dot.type());
}

Instruction* LowerDot(const Instruction& dot, bool swap, Precision precision, Builder& b) {
  Side lhs = SideOf(dot, swap ? 1 : 0);
  Side rhs = SideOf(dot, swap ? 0 : 1);
  OrderContraction(lhs, rhs);
  Instruction* product = MatrixProduct(b, dot, lhs, rhs, precision);
  product =
      b.Reshape(product, Concat(lhs.Sizes(lhs.batch), lhs.Sizes(lhs.free), rhs.Sizes(rhs.free)));
  if (swap) {
    Dims order = Iota(dot.shape.rank());
    const auto first_free = order.begin() + std::ssize(lhs.batch);
    std::rotate(first_free, first_free + std::ssize(lhs.free), order.end());
    product = b.Transpose(product, std::move(order));
  }
  return b.Convert(product, dot.type());
}

}  // namespace

bool AllowsTf32(const Instruction& product, Precision precision) {
  if (precision != Precision::kDefault) return false;
  // Integers and f64 results are asked for because their last bits count.
  const auto is_long_integer = [](const Instruction* x) {
    return IsInteger(x->type()) && BitWidth(x->type()) > 8;
  };
  if (!IsFloat(product.type()) || product.type() == Type::kF64 ||
      is_long_integer(product.operands[0]) || is_long_integer(product.operands[1])) {
    return false;
  }
  const auto algorithm = product.attributes.as<DotAlgorithm>(Attr::kAlgorithm);
  if (algorithm != DotAlgorithm::kUnset) return algorithm == DotAlgorithm::kTF32;
  return !Contains(product.list(Attr::kOperandPrecision), kHighestOperandPrecision);
}

bool IsBetterAsReduction(const Instruction& dot) {
  constexpr int64_t kFew = 8;
  const int64_t k = dot.operands[0]->dims()[2];
  const int64_t narrow = std::min(dot.dims()[1], dot.dims()[2]);
  return narrow == 1 || k <= 2 || (k <= kFew && narrow <= kFew);
}

Status LowerDots(Module& module, Precision precision) {
  const absl::flat_hash_set<const Instruction*> to_swap = DotsToSwap(module);
  return Rewrite(module, {Opcode::kDot, Opcode::kRaggedDot}, [&](Instruction& dot, Builder& b) {
    if (dot.opcode == Opcode::kRaggedDot) return LowerRaggedDot(dot, precision, b);
    return LowerDot(dot, to_swap.contains(&dot), precision, b);
  });
}

}  // namespace hlod::passes
