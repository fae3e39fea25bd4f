// Turns complex arithmetic into real arithmetic, so that the code generator needs none.
//   before:  p = c64[4] multiply(a, b)
//   after:   p = c64[4] complex(real(a) * real(b) - imag(a) * imag(b), ...)
// Afterwards complex values occur only in `complex`, `real`, `imag`, `select`, constants, data
// movement and the operations that apply a computation. FFTs and solvers must be gone before.
#include <algorithm>

#include "compiler/passes/expand/complex_math.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

bool HoldsComplex(const Instruction& op) { return IsComplex(op.type()); }

// A real array has an imaginary part of zero.
ComplexFormula Parts(Builder& b, Instruction* value) {
  if (value->opcode == Opcode::kComplex) return {{b, value->operands[0]}, {b, value->operands[1]}};
  const Formula whole(b, value);
  if (!HoldsComplex(*value)) return {whole, whole.Splat(0)};
  return {whole.Apply(Opcode::kReal), whole.Apply(Opcode::kImag)};
}

Instruction* Join(ComplexFormula z) { return Apply(Opcode::kComplex, z.re, z.im).value(); }

Instruction* ExpandConvert(Builder& b, Instruction* x, Type type) {
  const ComplexFormula z = Parts(b, x);
  const Formula real = z.re.As(RealPart(type));
  if (!IsComplex(type)) return real.value();
  return Join({real, HoldsComplex(*x) ? z.im.As(RealPart(type)) : real.Splat(0)});
}

// A dot or a convolution is linear in each operand: four real ones, or fewer if an operand is real.
Instruction* ExpandProduct(Builder& b, const Instruction& op) {
  const Type part = RealPart(op.type());
  const auto product = [&](Formula x, Formula y) {
    Instructions operands = op.operands;
    operands[0] = x.As(part).value();
    operands[1] = y.As(part).value();
    return Formula(b, b.Add(op.opcode, Shape::Array(part, op.dims()), operands, op.attributes));
  };
  const bool complex_lhs = HoldsComplex(*op.operands[0]);
  const bool complex_rhs = HoldsComplex(*op.operands[1]);
  const ComplexFormula x = Parts(b, op.operands[0]);
  const ComplexFormula y = Parts(b, op.operands[1]);
  const Formula real = product(x.re, y.re);
  if (complex_lhs && complex_rhs) {
    return Join({real - product(x.im, y.im), product(x.re, y.im) + product(x.im, y.re)});
  }
  if (complex_lhs) return Join({real, product(x.im, y.re)});
  return Join({real, complex_rhs ? product(x.re, y.im) : real.Splat(0)});
}

Instruction* ExpandElementwise(Builder& b, const Instruction& op) {
  const auto operand = [&](size_t i) { return Parts(b, b.Broadcast(op.operands[i], op.dims())); };
  const ComplexFormula z = operand(0);
  switch (op.opcode) {
    case Opcode::kAbs:
      return Modulus(z).value();
    case Opcode::kCompare:
      return CompareComplex(op.attributes.as<Direction>(Attr::kDirection), z, operand(1)).value();
    case Opcode::kClamp: {
      const ComplexFormula raised = ApplyComplex(Opcode::kMaximum, operand(1), z);
      return Join(ApplyComplex(Opcode::kMinimum, raised, operand(2)));
    }
    default:
      return Join(op.operands.size() == 1 ? ApplyComplex(op.opcode, z)
                                          : ApplyComplex(op.opcode, z, operand(1)));
  }
}

Instruction* Expand(const Instruction& op, Builder& b) {
  if (!HoldsComplex(op) && (op.operands.empty() || !HoldsComplex(*op.operands[0]))) return nullptr;
  switch (op.opcode) {
    case Opcode::kComplex:
    case Opcode::kSelect:
      return nullptr;
    case Opcode::kReal:
    case Opcode::kImag: {
      const Instruction& z = *op.operands[0];
      if (z.opcode != Opcode::kComplex) return nullptr;
      return z.operands[op.opcode == Opcode::kReal ? 0 : 1];
    }
    case Opcode::kConvert:
      return ExpandConvert(b, op.operands[0], op.type());
    case Opcode::kIota:
      return ExpandConvert(b, b.Iota(RealPart(op.type()), op.dims(), op.list(Attr::kDimensions)[0]),
                           op.type());
    case Opcode::kConvolution:
    case Opcode::kDot:
    case Opcode::kRaggedDot:
      return ExpandProduct(b, op);
    default:
      return Has(op.opcode, kElementwise) ? ExpandElementwise(b, op) : nullptr;
  }
}

}  // namespace

Shape Interleaved(const Shape& shape) {
  if (!IsComplex(shape.type)) return shape;
  return Shape::Array(RealPart(shape.type), Concat(shape.dims, Dims{2}));
}

Instruction* Interleave(Builder& b, Instruction* x) {
  if (!IsComplex(x->type())) return x;
  const auto part = [&](Opcode opcode) {
    return b.Reshape(b.Unary(opcode, x), Concat(x->dims(), Dims{1}));
  };
  return b.Concatenate({part(Opcode::kReal), part(Opcode::kImag)}, x->shape.rank());
}

Instruction* Deinterleave(Builder& b, Instruction* pairs, const Shape& shape) {
  if (!IsComplex(shape.type)) return pairs;
  const auto part = [&](int64_t i) {
    return b.Reshape(b.SliceInDim(pairs, shape.rank(), i, i + 1), shape.dims);
  };
  return b.Add(Opcode::kComplex, shape, {part(0), part(1)});
}

Status ExpandComplex(Module& module) {
  for (const auto& computation : module.computations) {
    const auto is_complex = [](const auto& op) { return HoldsComplex(*op); };
    if (std::ranges::none_of(computation->instructions, is_complex)) continue;
    RETURN_IF_ERROR(
        Rewrite(module, *computation, [](Instruction& op, Builder& b) { return Expand(op, b); }));
  }
  return OkStatus();
}

}  // namespace hlod::passes
