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

}  // namespace hlod::passes::matrices
