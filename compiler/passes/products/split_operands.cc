// The algorithms BF16_BF16_F32_X3, _X6 and TF32_TF32_F32_X3 write each f32 as a sum of two or three
// narrower parts, and add the largest products of those. Side by side along k, that is one dot:
//   x y  =  [low(x), high(x), high(x)] [high(y), low(y), high(y)]
// A dot that would be no quicker for it stays in f32, which is at least as accurate.
#include <cmath>

#include "compiler/hlo/formula.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/passes/products/operand_source.h"
#include "compiler/passes/products/product_time.h"
#include "compiler/passes/products/products.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

struct Splitting {
  Type type;
  int mantissa_bits;
  int parts;

  int products() const { return parts * (parts + 1) / 2; }
};

std::optional<Splitting> SplittingOf(const Instruction& dot) {
  switch (dot.attributes.as<DotAlgorithm>(Attr::kAlgorithm)) {
    case DotAlgorithm::kBF16F32X3:
      return Splitting{Type::kBF16, 7, 2};
    case DotAlgorithm::kBF16F32X6:
      return Splitting{Type::kBF16, 7, 3};
    case DotAlgorithm::kTF32X3:
      return Splitting{Type::kF32, 10, 2};
    default:
      return std::nullopt;
  }
}

// An infinity or a NaN is all in `leading`, which meets only the other operand's. Times a smaller
// part, which may be zero or of the other sign, an infinity would become a NaN.
struct Parts {
  Instruction* leading;
  Instructions finite;  // From the largest on.
};

Parts Split(Formula x, const Splitting& splitting) {
  Builder& b = x.builder();
  const double largest = std::ldexp(2 - std::ldexp(1, -splitting.mantissa_bits), 127);
  const auto rounded = [&](Formula value) {
    if (splitting.type != Type::kF32) return value.As(splitting.type);
    const Attributes bits =
        Attributes().Set(Attr::kExponentBits, 8).Set(Attr::kMantissaBits, splitting.mantissa_bits);
    return Formula(b, b.AddInferred(Opcode::kReducePrecision, {value.value()}, bits));
  };
  Formula rest = Select(IsFinite(x), x, x.Splat(0));
  Formula part(b, b.Clamp(x.Splat(-largest).value(), rest.value(), x.Splat(largest).value()));
  Parts parts = {rounded(Select(IsFinite(x), part, x)).value()};
  for (int i = 0; i < splitting.parts; ++i) {
    if (i > 0) part = rest = rest - part.As(Type::kF32);
    part = rounded(part);
    parts.finite.push_back(part.value());
  }
  return parts;
}

// The parts of one operand side by side, which lie as its source does.
Instruction* SideBySide(Instruction* operand, int side, const Splitting& splitting, Builder& b) {
  const bool is_transposed = SourceOf(*operand).is_row_major == false;
  const Dims order = is_transposed ? Dims{0, 2, 1} : Dims{0, 1, 2};
  const Parts parts = Split({b, b.Transpose(operand, order)}, splitting);
  // The smallest products come first, while the sum still has room for them.
  Instructions row;
  for (int rank = splitting.parts - 1; rank > 0; --rank) {
    for (int i = 0; i <= rank; ++i) row.push_back(parts.finite[side == 0 ? rank - i : i]);
  }
  row.push_back(parts.leading);
  return b.Transpose(b.Concatenate(row, order[2 - side]), order);
}

Instruction* ProductOfParts(const Instruction& dot, const Splitting& splitting, Builder& b) {
  Instruction* lhs = SideBySide(dot.operands[0], 0, splitting, b);
  Instruction* rhs = SideBySide(dot.operands[1], 1, splitting, b);
  Attributes attributes = dot.attributes;
  attributes.Set(Attr::kAlgorithm,
                 splitting.type == Type::kF32 ? DotAlgorithm::kTF32 : DotAlgorithm::kUnset);
  return b.Add(Opcode::kDot, dot.shape, {lhs, rhs}, attributes);
}

bool IsQuickerInParts(const Instruction& dot, const Splitting& splitting, const Target& target) {
  const ProductExtents whole = ExtentsOf(dot);
  ProductExtents parts = whole;
  parts.k *= splitting.products();
  double us = LibraryUs(parts, splitting.type, /*allow_tf32=*/true, target);
  for (const Instruction* operand : dot.operands) {
    const int64_t width = ByteWidth(Type::kF32) + splitting.products() * ByteWidth(splitting.type);
    us += PassUs(1.0 * operand->shape.element_count() * width, target);
  }
  return target.sm >= 80 && us < LibraryUs(whole, Type::kF32, /*allow_tf32=*/false, target);
}

}  // namespace

Status SplitOperands(Module& core, const Target& target) {
  return Rewrite(core, {Opcode::kDot}, [&](Instruction& dot, Builder& b) -> Instruction* {
    const std::optional<Splitting> splitting = SplittingOf(dot);
    if (!splitting || !IsQuickerInParts(dot, *splitting, target)) return nullptr;
    return ProductOfParts(dot, *splitting, b);
  });
}

}  // namespace hlod::passes
