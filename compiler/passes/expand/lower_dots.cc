// Brings every dot into one form, lhs [B,M,K] x rhs [B,K,N] -> [B,M,N], between transposes and
// reshapes that the planner folds into strides. Both operands get one type among f16, bf16, f32,
// f64 and the integers of 8 bits or more; the result has that type or a wider one of the same kind.
// kAlgorithm is kTF32 where TF32 is allowed, and no other precision is left.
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
  if ((is_half && to == Type::kF32) || (from == Type::kS8 && to == Type::kS32)) {
    lhs.value = lhs.value->operands[0];
    rhs.value = rhs.value->operands[0];
  }
}

// The s8 or u8 array whose values `x` has, or null.
Instruction* BytesBehind(Instruction* x) {
  if (x->opcode == Opcode::kConvert && x->type() == Type::kS32) x = x->operands[0];
  return x->type() == Type::kS8 || x->type() == Type::kU8 ? x : nullptr;
}

// Whether a product of bytes, some of them unsigned, is large enough to repay ShiftedProduct.
bool NeedsShift(const Instruction& dot, const Side& lhs, const Side& rhs) {
  constexpr int64_t kLeastExtent = 32;
  const Instruction* left = BytesBehind(lhs.value);
  const Instruction* right = BytesBehind(rhs.value);
  return IsInteger(dot.type()) && BitWidth(dot.type()) == 32 && left && right &&
         (left->type() == Type::kU8 || right->type() == Type::kU8) &&
         std::min({lhs.Size(lhs.free), rhs.Size(rhs.free), lhs.Size(lhs.contracting)}) >=
             kLeastExtent;
}

// Tensor cores are given signed bytes. An unsigned one is 128 more than a signed one, and what that
// adds to a sum of products is 128 times the sum of the other operand's terms.
Instruction* ShiftedProduct(Builder& b, Instruction* left, Instruction* right) {
  constexpr int kShift = 128;
  const auto shifted = [&](Instruction* x) {
    if (x->type() == Type::kS8) return x;
    return b.BitcastConvert(b.Xor(x, b.IntegerLike(x, kShift)), Type::kS8);
  };
  Instruction* signed_left = shifted(left);
  Instruction* product = b.Dot(Type::kS32, signed_left, shifted(right), {{2}, {1}, {0}, {0}});
  const auto add_sums = [&](Instruction* other, int64_t along) {
    Instruction* sums = b.Sum(b.Convert(other, Type::kS32), {along});
    sums = b.Mul(sums, b.IntegerLike(sums, kShift));
    product = b.Add(product, b.Broadcast(sums, product->dims(), OtherDims(3, Dims{along})));
  };
  if (right->type() == Type::kU8) add_sums(signed_left, 2);
  if (left->type() == Type::kU8) add_sums(right, 1);
  return product;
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

Instruction* MatrixProduct(Builder& b, const Instruction& dot, Side lhs, Side rhs,
                           Precision precision) {
  if (NeedsShift(dot, lhs, rhs)) {
    lhs.value = BytesBehind(lhs.value);
    rhs.value = BytesBehind(rhs.value);
    Instruction* left = AsMatrices(b, lhs, lhs.free, lhs.contracting);
    return ShiftedProduct(b, left, AsMatrices(b, rhs, rhs.contracting, rhs.free));
  }
  SkipWidening(lhs, rhs);
  const bool has_floats =
      IsFloat(dot.type()) || IsFloat(lhs.value->type()) || IsFloat(rhs.value->type());
  const Type type = (has_floats ? ConvertToFloats : ConvertToIntegers)(b, dot, lhs, rhs);
  Attributes attributes;
  if (lhs.value->type() == Type::kF32 && AllowsTf32(dot, precision)) {
    attributes.Set(Attr::kAlgorithm, DotAlgorithm::kTF32);
  }
  Instruction* left = AsMatrices(b, lhs, lhs.free, lhs.contracting);
  Instruction* right = AsMatrices(b, rhs, rhs.contracting, rhs.free);
  return b.Dot(type, left, right, {{2}, {1}, {0}, {0}}, std::move(attributes));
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
      std::ranges::any_of(product.operands, is_long_integer)) {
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
  return Rewrite(module, {Opcode::kDot}, [&](Instruction& dot, Builder& b) {
    return LowerDot(dot, to_swap.contains(&dot), precision, b);
  });
}

}  // namespace hlod::passes
