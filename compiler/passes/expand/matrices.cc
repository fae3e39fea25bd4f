// Small builders for batches of matrices.
#include "compiler/passes/expand/matrices.h"

namespace hlod::passes::matrices {

Instruction* AsMatrices(Builder& b, Instruction* x) {
  const Dims& dims = x->dims();
  const int64_t rows = dims[dims.size() - 2];
  return b.Reshape(b.Convert(x, WorkingType(x->type())),
                   {Product(dims) / (rows * dims.back()), rows, dims.back()});
}

Instruction* Transposed(Builder& b, Instruction* x) { return b.Transpose(x, {0, kColumns, kRows}); }

Formula Adjoint(Formula x) { return Conjugate({x.builder(), Transposed(x.builder(), x.value())}); }

Instruction* Identities(Builder& b, const Shape& shape) {
  const auto position = [&](int64_t d) { return b.Iota(Type::kS32, shape.dims, shape.rank() - d); };
  return b.Convert(b.Eq(position(1), position(2)), shape.type);
}

Instructions StartAt(Builder& b, int64_t dimension, Instruction* start) {
  Instructions starts(3, b.Index(0));
  starts[dimension] = start;
  return starts;
}

Instruction* Strip(Builder& b, Instruction* x, int64_t dimension, Instruction* start,
                   int64_t count) {
  Dims sizes = x->dims();
  sizes[dimension] = count;
  return b.DynamicSlice(x, StartAt(b, dimension, start), sizes);
}

Formula Spread(Builder& b, Instruction* x, const Dims& dims) {
  Dims kept;
  for (size_t d = 0; d < dims.size(); ++d) {
    if (x->dims()[d] == dims[d]) kept.push_back(d);
  }
  return {b, b.Broadcast(b.Reshape(x, Pick(dims, kept)), dims, kept)};
}

Formula Distance(Builder& b, const Dims& dims, int64_t dimension, Instruction* origin) {
  const Formula position(b, b.Iota(Type::kS32, dims, dimension));
  return position - Formula(b, b.Broadcast(origin, dims));
}

Formula MatrixProduct(Builder& b, Instruction* x, Instruction* y) {
  return {b, b.Dot(x, y, {{kColumns}, {kRows}, {0}, {0}}, HighestPrecision())};
}

Instruction* AsRows(Builder& b, Instruction* vectors) {
  const int64_t n = vectors->dims().back();
  return AsMatrices(b, b.Reshape(vectors, {vectors->shape.element_count() / n, 1, n}));
}

Instruction* ShapedLike(Builder& b, Instruction* x, const Instruction* model) {
  return b.Convert(b.Reshape(x, model->dims()), model->type());
}

Formula Beside(Formula x, Formula model) { return Spread(x.builder(), x.value(), model.dims()); }

Formula Reduced(Formula x, Opcode combine, double init, const Dims& dimensions) {
  Builder& b = x.builder();
  Dims dims = x.dims();
  for (const int64_t d : dimensions) dims[d] = 1;
  return {b, b.Reshape(b.Reduce(x.value(), b.Scalar(x.type(), init), dimensions, combine), dims)};
}

Formula ExponentAbove(Formula x) {
  Builder& b = x.builder();
  const Formula bits(b, b.BitcastConvert(x.value(), SignedOfWidth(BitWidth(x.type()))));
  return Apply(Opcode::kShiftRightArithmetic, bits - 1, Info(x.type()).mantissa_bits) + 1;
}
Formula WithExponent(Formula field, Type type) {
  Builder& b = field.builder();
  const Formula bits = Apply(Opcode::kShiftLeft, field, Info(type).mantissa_bits);
  return {b, b.BitcastConvert(bits.value(), type)};
}

Instruction* WithColumn(Instruction* x, Instruction* j, Formula column) {
  Builder& b = column.builder();
  return b.DynamicUpdateSlice(x, column.value(), StartAt(b, kColumns, j));
}

Instruction* WithRow(Instruction* x, Instruction* i, Formula row) {
  Builder& b = row.builder();
  return b.DynamicUpdateSlice(x, row.value(), StartAt(b, kRows, i));
}

}  // namespace hlod::passes::matrices
