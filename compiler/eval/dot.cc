// dot and its ragged and scaled forms, as batches of matrix products.
#include <algorithm>
#include <utility>

#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/eval/elementwise.h"
#include "compiler/eval/matmul.h"
#include "compiler/eval/ops.h"
#include "compiler/hlo/dot_algorithm.h"
#include "compiler/hlo/ragged_dot.h"

namespace hlod::eval {
namespace {

// The operands as [batch, m, k] and [group, batch, k, n], in the accumulator's type.
struct Matrices {
  Literal lhs;
  Literal rhs;
  Literal sums;
  Dims lhs_order;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;

  // A product of parts, at these offsets in elements.
  MatrixProduct Part(int64_t rows, int64_t depth, int64_t a, int64_t b, int64_t c) {
    const int64_t width = ByteWidth(sums.type());
    return {sums.type(),
            rows,
            n,
            depth,
            lhs.bytes().data() + a * width,
            rhs.bytes().data() + b * width,
            sums.mutable_bytes().data() + c * width,
            k};
  }
};

StatusOr<Matrices> Arrange(const Operation& op) {
  const Literal& lhs = op.operands[0];
  const Literal& rhs = op.operands[1];
  const Dims& lhs_batch = op.list(Attr::kLhsBatchDims);
  const Dims& lhs_contracting = op.list(Attr::kLhsContractingDims);
  const Dims lhs_free = OtherDims(lhs.shape().rank(), lhs_batch, lhs_contracting);
  const Dims rhs_bound = Concat(op.list(Attr::kRhsGroupDims), op.list(Attr::kRhsBatchDims),
                                op.list(Attr::kRhsContractingDims));
  const Dims rhs_free = OtherDims(rhs.shape().rank(), rhs_bound);
  const Type type = AccumulatorType(lhs.type(), rhs.type(), op.type());

  Matrices matrices = {.lhs_order = Concat(lhs_batch, lhs_free, lhs_contracting),
                       .batch = Product(Pick(lhs.dims(), lhs_batch)),
                       .m = Product(Pick(lhs.dims(), lhs_free)),
                       .n = Product(Pick(rhs.dims(), rhs_free)),
                       .k = Product(Pick(lhs.dims(), lhs_contracting))};
  const auto widened_bytes = [type](const Shape& shape) {
    return shape.type == type ? 0.0 : 1.0 * shape.element_count() * ByteWidth(type);
  };
  RETURN_IF_ERROR(op.budget().Fit(widened_bytes(lhs.shape()) + widened_bytes(rhs.shape()) +
                                  widened_bytes(op.instruction.shape)));
  RETURN_IF_ERROR(op.budget().Spend(1.0 * lhs.element_count() * matrices.n));
  const auto prepare = [&](const Literal& operand, const Dims& order) {
    return Convert(Convert(Transpose(operand, order), RoundedType(op.instruction, operand.type())),
                   type);
  };
  matrices.lhs = prepare(lhs, matrices.lhs_order);
  matrices.rhs = prepare(rhs, Concat(rhs_bound, rhs_free));
  matrices.sums = Literal::Zeros(Shape::Array(type, op.dims()));
  return matrices;
}

bool HasNoTerms(const Operation& op) {
  return op.operands[0].element_count() == 0 || op.operands[1].element_count() == 0;
}

// A stretch of the ragged dimension that is one group. It counts within the batch dimensions
// followed by the free or by the contracting ones, whichever has the ragged one.
struct Stretch {
  int64_t group;
  int64_t begin;
  int64_t end;
};

std::vector<Stretch> Stretches(const Literal& group_sizes, const Dims& dims, int64_t ragged) {
  const int64_t groups = group_sizes.dims().back();
  const int64_t outer = Product(std::span(dims).first(ragged));
  const int64_t inner = Product(std::span(dims).subspan(ragged + 1));
  std::vector<Stretch> stretches;
  for (int64_t o = 0; o < outer; ++o) {
    int64_t used = 0;
    for (int64_t group = 0; group < groups && used < dims[ragged]; ++group) {
      // One list of sizes may serve every batch.
      const int64_t given =
          group_sizes.IntegerAt((o * groups + group) % group_sizes.element_count());
      const int64_t size = std::clamp<int64_t>(given, 0, dims[ragged] - used);
      const int64_t begin = (o * dims[ragged] + used) * inner;
      if (size > 0) stretches.push_back({group, begin, begin + size * inner});
      used += size;
    }
  }
  return stretches;
}

// Multiplies an operand by scales that each cover a block of it. A scalar stands for no scale.
StatusOr<Literal> Scaled(const Literal& operand, const Literal& scales, const Budget& budget) {
  if (scales.dims().empty()) return operand;
  const Type type = AccumulatorType(operand.type(), scales.type(), Type::kF32);
  const int64_t width = ByteWidth(type);
  RETURN_IF_ERROR(budget.Fit(2.0 * operand.element_count() * width));
  Dims blocked;
  Dims kept;
  for (size_t d = 0; d < scales.dims().size(); ++d) {
    kept.push_back(std::ssize(blocked));
    blocked.insert(blocked.end(), {scales.dims()[d], operand.dims()[d] / scales.dims()[d]});
  }
  const Literal factors = Broadcast(Convert(scales, type), blocked, kept);
  Literal result = Convert(operand, type);
  char* values = result.mutable_bytes().data();
  const ElementwiseOp multiply = ElementwiseOp::Binary(Opcode::kMultiply, type);
  for (int64_t i = 0; i < factors.element_count(); i += kBlock) {
    multiply.Run({values + i * width, factors.bytes().data() + i * width}, values + i * width,
                 std::min(kBlock, factors.element_count() - i));
  }
  return result;
}

}  // namespace

StatusOr<Literal> EvalDot(Operation& op) {
  if (HasNoTerms(op)) return Literal::Zeros(op.instruction.shape);
  ASSIGN_OR_RETURN(Matrices x, Arrange(op));
  for (int64_t b = 0; b < x.batch; ++b) {
    RETURN_IF_ERROR(
        MultiplyAdd(x.Part(x.m, x.k, b * x.m * x.k, b * x.k * x.n, b * x.m * x.n), op.budget()));
  }
  return Convert(x.sums, op.type());
}

// What no group covers contributes zeros.
StatusOr<Literal> EvalRaggedDot(Operation& op) {
  const RaggedDotForm::Mode mode = FormOfRaggedDot(op.instruction).mode;
  if (mode == RaggedDotForm::Mode::kBatch) return EvalDot(op);
  if (HasNoTerms(op) || op.operands[2].element_count() == 0) {
    return Literal::Zeros(op.instruction.shape);
  }
  ASSIGN_OR_RETURN(Matrices x, Arrange(op));
  const int64_t ragged = op.list(Attr::kLhsRaggedDims)[0];
  const Dims& batch = op.list(Attr::kLhsBatchDims);
  const Dims& contracting = op.list(Attr::kLhsContractingDims);
  const bool splits_sums = mode == RaggedDotForm::Mode::kContracting;
  const Dims counted = splits_sums
                           ? Concat(batch, contracting)
                           : Dims(x.lhs_order.begin(), x.lhs_order.end() - std::ssize(contracting));
  const int64_t place = std::ranges::find(counted, ragged) - counted.begin();

  const int64_t per_batch = splits_sums ? x.k : x.m;
  for (auto [group, begin, end] :
       Stretches(op.operands[2], Pick(op.operands[0].dims(), counted), place)) {
    while (begin < end) {
      const int64_t b = begin / per_batch;
      const int64_t size = std::min(end, (b + 1) * per_batch) - begin;
      const int64_t matrix = group * x.batch + b;
      const MatrixProduct product =
          splits_sums
              ? x.Part(x.m, size, b * x.m * x.k + begin % x.k, begin * x.n, matrix * x.m * x.n)
              : x.Part(size, x.k, begin * x.k, matrix * x.k * x.n, begin * x.n);
      RETURN_IF_ERROR(MultiplyAdd(product, op.budget()));
      begin += size;
    }
  }
  return Convert(x.sums, op.type());
}

// The operands are lhs, rhs and the scales of each.
StatusOr<Literal> EvalScaledDot(Operation& op) {
  if (HasNoTerms(op)) return Literal::Zeros(op.instruction.shape);
  for (const int side : {0, 1}) {
    ASSIGN_OR_RETURN(op.operands[side],
                     Scaled(op.operands[side], op.operands[side + 2], op.budget()));
  }
  return EvalDot(op);
}

}  // namespace hlod::eval
