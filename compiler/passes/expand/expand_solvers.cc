// Writes `triangular-solve` and `cholesky` as loops, for when NVIDIA's libraries are not to be
// used. Each step of the inner loop finishes one row or column of a block, across the whole batch
// at once; each step of the outer one then updates the rest of the matrix with one product. Only
// the named triangle bears on the result. It may hold complex arithmetic, for ExpandComplex.
#include <limits>

#include "compiler/passes/expand/expand.h"
#include "compiler/passes/expand/matrices.h"
#include "compiler/passes/expand/small_matrices.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

using namespace matrices;  // NOLINT(google-build-using-namespace)

constexpr int64_t kBlock = 64;

// Pads to whole blocks. Later rows and columns never bear on earlier ones, so any value will do.
Instruction* PadToBlocks(Builder& b, Instruction* x, bool columns_too) {
  const int64_t extra = RoundUp(x->dims()[kRows], kBlock) - x->dims()[kRows];
  return b.Pad(x, b.Scalar(x->type(), 1), {0, 0, 0}, {0, extra, columns_too ? extra : 0});
}

// Solves a x = rhs for a lower triangular `a`, a row at a time.
Instruction* Substitute(Builder& outer, Instruction* a, Instruction* rhs, bool unit_diagonal) {
  const Dims dims = rhs->dims();
  const auto step = [&](Builder& b, Instruction* j, const Instructions& state) -> Instructions {
    const Formula x(b, state[0]);
    Instruction* column = Strip(b, state[1], kColumns, j, 1);
    Formula row(b, Strip(b, x.value(), kRows, j, 1));
    if (!unit_diagonal) row = row / Spread(b, Strip(b, column, kRows, j, 1), row.dims());
    const Formula solved = Spread(b, row.value(), dims);
    const Formula below = Distance(b, dims, kRows, j);
    const Formula reduced = x - Spread(b, column, dims) * solved;
    return {Select(below > 0, reduced, Select(below < 0, x, solved)).value(), state[1]};
  };
  return outer.For(dims[kRows], {rhs, a}, step)[0];
}

Instruction* SolveLower(Builder& outer, Instruction* a, Instruction* rhs, bool unit_diagonal) {
  const int64_t n = a->dims()[kRows];
  if (IsSmall(a)) return UnrolledSubstitution(outer, a, rhs, unit_diagonal);
  if (n <= kBlock) return Substitute(outer, a, rhs, unit_diagonal);
  const auto step = [&](Builder& b, Instruction* block, const Instructions& state) -> Instructions {
    const Formula x(b, state[0]);
    Instruction* start = b.Mul(block, b.Index(kBlock));
    Instruction* panel = Strip(b, state[1], kColumns, start, kBlock);
    Instruction* diagonal = Strip(b, panel, kRows, start, kBlock);
    Instruction* solved =
        Substitute(b, diagonal, Strip(b, x.value(), kRows, start, kBlock), unit_diagonal);
    const Formula is_later = Distance(b, x.dims(), kRows, start) >= kBlock;
    Instruction* rest = Select(is_later, x - MatrixProduct(b, panel, solved), x).value();
    return {b.DynamicUpdateSlice(rest, solved, StartAt(b, kRows, start)), state[1]};
  };
  const Instructions padded = {PadToBlocks(outer, rhs, false), PadToBlocks(outer, a, true)};
  return outer.SliceInDim(outer.For(CeilDiv(n, kBlock), padded, step)[0], kRows, 0, n);
}

// Every form is a lower solve from the left, after transposing and reversing.
Instruction* ExpandTriangularSolve(Builder& b, const Instruction& op) {
  const auto transpose = op.attributes.as<TransposeA>(Attr::kTransposeA);
  const bool from_right = !op.flag(Attr::kLeftSide);
  const bool flips = (transpose != TransposeA::kNoTranspose) != from_right;
  const bool is_upper = op.flag(Attr::kLower) == flips;
  Instruction* a = AsMatrices(b, op.operands[0]);
  Instruction* x = AsMatrices(b, op.operands[1]);
  if (transpose == TransposeA::kAdjoint) a = Conjugate({b, a}).value();
  if (flips) a = Transposed(b, a);
  if (from_right) x = Transposed(b, x);
  if (is_upper) {
    a = b.Reverse(a, {kRows, kColumns});
    x = b.Reverse(x, {kRows});
  }
  x = SolveLower(b, a, x, op.flag(Attr::kUnitDiagonal));
  if (is_upper) x = b.Reverse(x, {kRows});
  return from_right ? Transposed(b, x) : x;
}

// Factors some columns of a matrix, whose part of the diagonal starts at row `start`.
Instruction* FactorPanel(Builder& outer, Instruction* columns, Instruction* start) {
  const Dims dims = columns->dims();
  const auto step = [&](Builder& b, Instruction* j, const Instructions& state) -> Instructions {
    const Formula panel(b, state[0]);
    Instruction* diagonal = b.Add(state[1], j);
    const Formula column(b, Strip(b, panel.value(), kColumns, j, 1));
    const Formula pivot =
        Formula(b, Strip(b, column.value(), kRows, diagonal, 1)).As(RealPart(panel.type()));
    const Formula root = Spread(b, Sqrt(pivot).As(panel.type()).value(), column.dims());
    Instruction* done =
        Select(Equal(Distance(b, column.dims(), kRows, diagonal), 0), root, column / root).value();
    Instruction* row = Transposed(b, Strip(b, done, kRows, state[1], dims[kColumns]));
    const Formula finished = Spread(b, done, dims);
    const Formula reduced = panel - finished * Conjugate(Spread(b, row, dims));
    const Formula right = Distance(b, dims, kColumns, j);
    return {Select(right > 0, reduced, Select(right < 0, panel, finished)).value(), state[1]};
  };
  return outer.For(dims[kColumns], {columns, start}, step)[0];
}

// The lower factor, with anything above the diagonal.
Instruction* FactorLower(Builder& outer, Instruction* matrices) {
  const int64_t n = matrices->dims()[kRows];
  if (IsSmall(matrices)) return UnrolledCholesky(outer, matrices)[0];
  if (n <= kBlock) return FactorPanel(outer, matrices, outer.Index(0));
  const auto step = [&](Builder& b, Instruction* block, const Instructions& state) -> Instructions {
    const Formula a(b, state[0]);
    Instruction* start = b.Mul(block, b.Index(kBlock));
    Instruction* panel = FactorPanel(b, Strip(b, a.value(), kColumns, start, kBlock), start);
    const Formula update = MatrixProduct(b, panel, Conjugate({b, Transposed(b, panel)}).value());
    Instruction* rest =
        Select(Distance(b, a.dims(), kColumns, start) >= kBlock, a - update, a).value();
    return {b.DynamicUpdateSlice(rest, panel, StartAt(b, kColumns, start))};
  };
  Instruction* factor =
      outer.For(CeilDiv(n, kBlock), {PadToBlocks(outer, matrices, true)}, step)[0];
  return outer.Slice(factor, {0, 0, 0}, matrices->dims());
}

// The other triangle is zero. A matrix that is not positive definite gives NaN throughout.
Instruction* ExpandCholesky(Builder& b, const Instruction& op) {
  const bool is_lower = op.flag(Attr::kLower);
  Instruction* a = AsMatrices(b, op.operands[0]);
  const Formula factor(b, FactorLower(b, is_lower ? a : Transposed(b, a)));
  const Dims& dims = factor.dims();
  // A pivot that is not positive spoils every later one.
  const int64_t last = dims[kRows] - 1;
  const Formula last_root(b, b.Slice(factor.value(), {0, last, last}, dims));
  const Formula is_definite = Spread(b, (last_root.As(RealPart(a->type())) > 0).value(), dims);
  const Formula row(b, b.Iota(Type::kS32, dims, kRows));
  const Formula triangle = Select(row < Formula(b, b.Iota(Type::kS32, dims, kColumns)), 0, factor);
  Instruction* result =
      Select(!is_definite, std::numeric_limits<double>::quiet_NaN(), triangle).value();
  return is_lower ? result : Transposed(b, result);
}

}  // namespace

Status ExpandSolvers(Module& module) {
  return Rewrite(
      module, {Opcode::kCholesky, Opcode::kTriangularSolve}, [](Instruction& op, Builder& b) {
        if (op.shape.element_count() == 0) return b.Like(&op, 0);
        Instruction* result =
            op.opcode == Opcode::kCholesky ? ExpandCholesky(b, op) : ExpandTriangularSolve(b, op);
        return b.Convert(b.Reshape(result, op.dims()), op.type());
      });
}

}  // namespace hlod::passes
