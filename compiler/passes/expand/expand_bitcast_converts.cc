// Turns a bitcast-convert between types of different widths into shifts. The narrow elements lie
// along the last dimension, the lowest bits first.
#include "compiler/passes/expand/expand.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

Instruction* AsUnsigned(Builder& b, Instruction* x) {
  return b.BitcastConvert(x, UnsignedOfWidth(BitWidth(x->type())));
}

Instruction* Split(Builder& b, Instruction* x, const Shape& shape) {
  const int bits = BitWidth(shape.type);
  Instruction* whole = b.Broadcast(AsUnsigned(b, x), shape.dims, Iota(x->shape.rank()));
  Instruction* shift =
      b.Mul(b.Iota(whole->type(), shape.dims, x->shape.rank()), b.Like(whole, bits));
  Instruction* part = b.Binary(Opcode::kShiftRightLogical, whole, shift);
  return b.BitcastConvert(b.Convert(part, UnsignedOfWidth(bits)), shape.type);
}

Instruction* Merge(Builder& b, Instruction* x, const Shape& shape) {
  Instruction* parts = b.Convert(AsUnsigned(b, x), UnsignedOfWidth(BitWidth(shape.type)));
  Instruction* whole = b.Full(parts->type(), shape.dims, 0);
  for (int64_t i = 0; i < x->dims().back(); ++i) {
    Instruction* part = b.Reshape(b.SliceInDim(parts, shape.rank(), i, i + 1), shape.dims);
    whole = b.Or(whole,
                 b.Binary(Opcode::kShiftLeft, part, b.IntegerLike(part, i * BitWidth(x->type()))));
  }
  return b.BitcastConvert(whole, shape.type);
}

StatusOr<Instruction*> ExpandBitcastConvert(const Instruction& convert, Builder& b) {
  if (IsElementwise(convert)) return nullptr;
  Instruction* x = convert.operands[0];
  if (IsComplex(x->type()) || BitWidth(x->type()) == 6 || BitWidth(convert.type()) == 6) {
    return Unimplemented("`bitcast-convert` from {} to {} is not supported", Name(x->type()),
                         Name(convert.type()));
  }
  return BitWidth(x->type()) > BitWidth(convert.type()) ? Split(b, x, convert.shape)
                                                        : Merge(b, x, convert.shape);
}

}  // namespace

Status ExpandBitcastConverts(Module& module) {
  return Rewrite(module, {Opcode::kBitcastConvert}, ExpandBitcastConvert);
}

}  // namespace hlod::passes
