// Jacobi's method rotates pairs of rows until all are orthogonal. Their lengths are then the
// singular values, their directions are v, and an identity matrix that was rotated along with them
// is u.
#include "compiler/passes/libraries/svd_loops.h"

#include <cmath>
#include <utility>

#include "compiler/passes/expand/matrices.h"
#include "compiler/passes/libraries/solver_loops.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using namespace matrices;  // NOLINT(google-build-using-namespace)

// About ten are usual.
constexpr int64_t kMaxSweeps = 100;

Formula Part(Formula x, int64_t dimension, int64_t start, int64_t limit) {
  return {x.builder(), x.builder().SliceInDim(x.value(), dimension, start, limit)};
}

Formula Position(Builder& b, const Dims& dims, int64_t dimension) {
  return {b, b.Iota(Type::kS32, dims, dimension)};
}

// Of each row of x with the same row of y.
Formula InnerProducts(Formula x, Formula y) {
  return Reduced(x * Conjugate(y), Opcode::kAdd, 0, {kColumns});
}
Formula SquaredLengths(Formula x) {
  const Formula re = x.Apply(Opcode::kReal);
  const Formula im = x.Apply(Opcode::kImag);
  return Reduced(IsComplex(x.type()) ? re * re + im * im : re * re, Opcode::kAdd, 0, {kColumns});
}

// Rotates each row of one half with that of the other, and gives them their next partners as in a
// round-robin tournament. A row is one of the matrix, whose largest element is 1, and then one of
// the identity. The state is (upper half, lower half, whether each place has seen a rotation).
Instructions RotatePairs(Builder& b, Instruction* /*round*/, const Instructions& state) {
  const Formula p(b, state[0]);
  const Formula q(b, state[1]);
  const int64_t pairs = p.dims()[kRows];
  const int64_t n = p.dims()[kColumns] / 2;
  const Formula alpha = SquaredLengths(Part(p, kColumns, 0, n));
  const Formula beta = SquaredLengths(Part(q, kColumns, 0, n));
  const Formula gamma = InnerProducts(Part(p, kColumns, 0, n), Part(q, kColumns, 0, n));
  const Formula size = Abs(gamma);
  // A row that is all rounding errors may never settle, and bears on nothing.
  const double epsilon = std::ldexp(1, -Info(size.type()).mantissa_bits);
  const Formula rotates = (size > Sqrt(alpha) * Sqrt(beta) * (epsilon * std::sqrt(n + 4))) &
                          (Minimum(alpha, beta) > epsilon * epsilon / 256);
  const Formula zeta = (beta - alpha) / (size * 2);
  const Formula tangent = CopySign(1 / (Abs(zeta) + Sqrt(zeta * zeta + 1)), zeta);
  const Formula cosine = Select(!rotates, 1, 1 / Sqrt(tangent * tangent + 1));
  const Formula c = Beside(cosine.As(p.type()), p);
  const Formula s = Beside(Select(!rotates, 0, (cosine * tangent / size).As(p.type()) * gamma), p);
  const Formula upper = c * p - s * q;
  const Formula lower = Conjugate(s) * p + c * q;

  Instruction* rotated = (Formula(b, state[2]) | rotates).value();
  if (pairs == 1) return {upper.value(), lower.value(), rotated};
  const auto rows = [](Formula x, int64_t start, int64_t limit) {
    return Part(x, kRows, start, limit).value();
  };
  return {b.Concatenate({rows(upper, 0, 1), rows(lower, 0, 1), rows(upper, 1, pairs - 1)}, kRows),
          b.Concatenate({rows(lower, 1, pairs), rows(upper, pairs - 1, pairs)}, kRows), rotated};
}

// Sweeps until nothing rotates. In a sweep every row meets every other, and returns to its place.
// Gives the rows, and whether each matrix is still unsettled.
std::pair<Formula, Formula> Orthogonalize(Formula rows) {
  Builder& outer = rows.builder();
  const int64_t n = rows.dims()[kRows];
  const int64_t pairs = CeilDiv(n, 2);
  const Formula even(outer,
                     outer.PadInDim(rows.value(), outer.Scalar(rows.type(), 0), kRows, 0, n % 2));
  Instruction* start = outer.Tuple({outer.Index(0), Part(even, kRows, 0, pairs).value(),
                                    Part(even, kRows, pairs, 2 * pairs).value(),
                                    outer.Full(Type::kPred, {rows.dims()[0], pairs, 1}, 1)});
  Computation* goes_on =
      outer.NewComputation("unsettled", {start->shape}, [](Builder& b, const Instructions& in) {
        const Instructions state = b.Untuple(in[0]);
        return b.And(b.Lt(state[0], b.Index(kMaxSweeps)),
                     b.Reduce(state[3], b.Scalar(Type::kPred, 0), Iota(3), Opcode::kOr));
      });
  Computation* sweep =
      outer.NewComputation("sweep", {start->shape}, [&](Builder& b, const Instructions& in) {
        const Instructions state = b.Untuple(in[0]);
        return b.Tuple(
            Joined({b.Add(state[0], b.Index(1))},
                   b.For(2 * pairs - 1, {state[1], state[2], b.Like(state[3], 0)}, RotatePairs)));
      });
  const Instructions last = outer.Untuple(outer.While(start, goes_on, sweep));
  return {Part({outer, outer.Concatenate({last[1], last[2]}, kRows)}, kRows, 0, n),
          Reduced({outer, last[3]}, Opcode::kOr, 0, {kRows})};
}

// The permutation matrix that puts the row with the largest of these first.
Formula FallingOrder(Formula column) {
  Builder& b = column.builder();
  const Dims dims = {column.dims()[0], column.dims()[kRows], column.dims()[kRows]};
  const Formula own = Spread(b, Transposed(b, column.value()), dims);
  const Formula other = Spread(b, column.value(), dims);
  const Formula row = Position(b, dims, kRows);
  const Formula is_ahead =
      (other > own) | (Equal(other, own) & (row < Position(b, dims, kColumns)));
  return Equal(Beside(Reduced(is_ahead.As(Type::kS32), Opcode::kAdd, 0, {kRows}), row), row);
}

// Orthonormal columns in the directions of these, even where they are too short to have one.
Instruction* Directions(Formula columns) {
  Builder& b = columns.builder();
  const Instructions qr = BuildQr(b, columns.value());
  const Formula identity(b, Identities(b, columns.value()->shape));
  const Formula diagonal = Reduced(Formula(b, qr[0]) * identity, Opcode::kAdd, 0, {kRows});
  const Formula signs =
      Select(Beside(diagonal.Apply(Opcode::kReal) < 0, identity), -identity, identity);
  return BuildProductWithQ(b, qr[0], qr[1], signs.value(), /*from_left=*/true, /*adjoint=*/false);
}

}  // namespace

SvdFactors BuildJacobiSvd(Builder& b, Instruction* a) {
  const Formula given(b, AsMatrices(b, a));
  const int64_t n = given.dims()[kRows];
  const Formula largest = Reduced(Abs(given), Opcode::kMaximum, 0, {kRows, kColumns});
  const Formula unit = Select(Equal(largest, 0), 1, largest);
  const Instructions halves = {(given / Beside(unit.As(given.type()), given)).value(),
                               Identities(b, given.value()->shape)};
  const auto [rows, is_unsettled] = Orthogonalize({b, b.Concatenate(halves, kColumns)});

  // Rounded rotations have stretched both halves of a row alike.
  const Formula stretch = Sqrt(SquaredLengths(Part(rows, kColumns, n, 2 * n)));
  const Formula lengths = Sqrt(SquaredLengths(Part(rows, kColumns, 0, n))) / stretch;
  const Formula order = FallingOrder(lengths);
  const Formula sorted = MatrixProduct(b, order.As(rows.type()).value(),
                                       (rows / Beside(stretch.As(rows.type()), rows)).value());
  const Formula values =
      Reduced(Select(!order, 0, Spread(b, Transposed(b, lengths.value()), order.dims())),
              Opcode::kAdd, 0, {kColumns});
  const Dims batch(a->dims().begin(), a->dims().end() - 2);
  return {b.Reshape((values * Beside(unit, values)).value(), Concat(batch, Dims{n})),
          ShapedLike(b, Adjoint(Part(sorted, kColumns, n, 2 * n)).value(), a),
          ShapedLike(b, Directions(Adjoint(Part(sorted, kColumns, 0, n))), a),
          b.Reshape((is_unsettled | !IsFinite(largest)).As(Type::kS32).value(), batch)};
}

// A wide matrix is the adjoint of a tall one.
SvdFactors BuildSvd(Builder& b, Instruction* a, bool full,
                    absl::FunctionRef<SvdFactors(Instruction*)> of_squares) {
  const Formula given(b, AsMatrices(b, a));
  const bool is_wide = given.dims()[kRows] < given.dims()[kColumns];
  const Formula tall = is_wide ? Adjoint(given) : given;
  const int64_t m = tall.dims()[kRows];
  const int64_t n = tall.dims()[kColumns];
  const Instructions qr = BuildQr(b, tall.value());
  const Formula top = Part({b, qr[0]}, kRows, 0, n);
  const Formula is_below = Position(b, top.dims(), kRows) > Position(b, top.dims(), kColumns);
  SvdFactors svd = of_squares(Select(is_below, 0, top).value());

  const auto times_q = [&](Instruction* c, int64_t first_row) {
    c = b.PadInDim(c, b.Scalar(c->type(), 0), kRows, first_row, m - first_row - c->dims()[kRows]);
    return BuildProductWithQ(b, qr[0], qr[1], c, /*from_left=*/true, /*adjoint=*/false);
  };
  svd.u = times_q(svd.u, 0);
  if (full && m > n) {
    // In a loop of their own, since JAX mostly asks for these only to drop them.
    const Shape rest = Shape::Array(tall.type(), {tall.dims()[0], m - n, m - n});
    svd.u = b.Concatenate({svd.u, times_q(Identities(b, rest), n)}, kColumns);
  }
  if (is_wide) std::swap(svd.u, svd.v);
  const Dims batch(a->dims().begin(), a->dims().end() - 2);
  for (Instruction** x : {&svd.values, &svd.u, &svd.v, &svd.info})
    *x = b.Reshape(*x, Concat(batch, std::span((*x)->dims()).subspan(1)));
  return svd;
}

}  // namespace hlod::passes
