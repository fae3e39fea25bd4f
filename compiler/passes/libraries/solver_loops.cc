// The steps of each factorization that is written as a loop.
#include "compiler/passes/libraries/solver_loops.h"

#include <algorithm>
#include <limits>

#include "compiler/passes/expand/matrices.h"
#include "compiler/passes/expand/small_matrices.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using namespace matrices;  // NOLINT(google-build-using-namespace)

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The squared moduli of a matrix in a unit that keeps the largest in range. The unit is a power of
// two, so sums that are equal stay so.
struct Squares {
  Formula elements;
  Formula unit;
};

// Of the magnitudes of each matrix's real and imaginary parts.
Formula Largest(Formula x) {
  const Formula re = Abs(x.Apply(Opcode::kReal));
  return Reduced(IsComplex(x.type()) ? Maximum(re, Abs(x.Apply(Opcode::kImag))) : re,
                 Opcode::kMaximum, 0, {kRows, kColumns});
}

Squares SquaresOf(Formula x) {
  const Formula re = x.Apply(Opcode::kReal);
  const Formula im = x.Apply(Opcode::kImag);
  const int mirror = 2 * Info(re.type()).exponent_bias;
  const Formula field = Minimum(Maximum(ExponentAbove(Largest(x)), 1), mirror - 1);
  const Formula inverse = Beside(WithExponent(mirror - field, re.type()), x);
  const auto square = [&](Formula part) { return part * inverse * (part * inverse); };
  return {IsComplex(x.type()) ? square(re) + square(im) : square(re),
          WithExponent(field, re.type())};
}

// The square root of each matrix's sum of squares.
Formula Norm(Formula x) {
  const Squares squares = SquaresOf(x);
  return squares.unit * Sqrt(Reduced(squares.elements, Opcode::kAdd, 0, {kRows, kColumns}));
}

// Rotates row k of the factor with the vector, so that the vector's element k becomes zero.
Instructions RotateRow(Builder& b, Instruction* k, const Instructions& state) {
  const Formula row(b, Strip(b, state[0], kRows, k, 1));
  const Formula vector(b, state[1]);
  Instruction* pivot = Strip(b, row.value(), kColumns, k, 1);
  Instruction* other = Strip(b, vector.value(), kColumns, k, 1);
  const Formula length =
      Spread(b, Norm({b, b.Concatenate({pivot, other}, kRows)}).value(), row.dims());
  const Formula cosine = Spread(b, pivot, row.dims()) / length;
  const Formula sine = Spread(b, other, row.dims()) / length;
  const Formula stays = (Distance(b, row.dims(), kColumns, k) < 0) | Equal(length, 0);
  Instruction* rotated = Select(stays, row, cosine * row + sine * vector).value();
  return {b.DynamicUpdateSlice(state[0], rotated, StartAt(b, kRows, k)),
          Select(stays, vector, cosine * vector - sine * row).value()};
}

// LAPACK's larfg: the H = I - tau v adjoint(v) whose adjoint clears a column below a row.
struct Reflection {
  Formula v;
  Formula tau;
  Formula kept;  // The column, with v in the part that was cleared.
};

// The v that a column keeps below a row.
Formula ReflectorOf(Formula column, Instruction* row) {
  const Formula below = Distance(column.builder(), column.dims(), kRows, row);
  return Select(below < 0, 0, Select(below < 1, 1, column));
}

Reflection ReflectionOf(Formula column, Instruction* row) {
  Builder& b = column.builder();
  const Formula below = Distance(b, column.dims(), kRows, row);
  const Formula head(b, Strip(b, column.value(), kRows, row, 1));
  const Formula real_head = head.As(RealPart(head.type()));
  const Formula is_clear =
      Equal(Largest(Select(below < 1, 0, column)), 0) & Equal(head, real_head.As(head.type()));
  const Formula norm = Norm(Select(below < 0, 0, column));
  const Formula beta = Select(is_clear, head, (-CopySign(norm, real_head)).As(head.type()));
  const Formula tail = column / Beside(Select(is_clear, 1, head - beta), column);
  return {ReflectorOf(tail, row), Select(is_clear, 0, (beta - head) / beta),
          Select(below < 0, column, Select(below < 1, Beside(beta, column), tail))};
}

// H x, for a v that starts at `row`.
Formula Reflected(Formula x, Instruction* row, Formula v, Formula tau) {
  const Formula is_above = Distance(x.builder(), x.dims(), kRows, row) < 0;
  const Formula sums =
      Reduced(Beside(Conjugate(v), x) * Select(is_above, 0, x), Opcode::kAdd, 0, {kRows});
  const Formula amounts = Select(Beside(Equal(tau, 0), sums), 0, Beside(tau, sums) * sums);
  return Select(is_above, x, x - Beside(v, x) * Beside(amounts, x));
}

Formula Column(Builder& b, Instruction* x, Instruction* j) {
  return {b, Strip(b, x, kColumns, j, 1)};
}

// Clears column j below the diagonal, and reflects the later ones alike. The state is (a, tau).
Instructions ClearColumn(Builder& b, Instruction* j, const Instructions& state) {
  const Formula a(b, state[0]);
  const auto [v, tau, kept] = ReflectionOf(Column(b, a.value(), j), j);
  const Formula right = Distance(b, a.dims(), kColumns, j);
  const Formula later = Reflected(a, j, v, Conjugate(tau));
  return {Select(right < 0, a, Select(right < 1, Beside(kept, a), later)).value(),
          WithColumn(state[1], j, tau)};
}

// Clears column j of a Hermitian matrix below its subdiagonal, and takes the later rows and columns
// to adjoint(H) a H. The state is (a, tau).
Instructions ReflectColumn(Builder& b, Instruction* j, const Instructions& state) {
  const Formula a(b, state[0]);
  Instruction* next = b.Add(j, b.Index(1));
  const auto [v, tau, kept] = ReflectionOf(Column(b, a.value(), j), next);
  const Formula is_done =
      (Distance(b, a.dims(), kRows, next) < 0) | (Distance(b, a.dims(), kColumns, next) < 0);
  const Formula p = Beside(tau, v) * MatrixProduct(b, Select(is_done, 0, a).value(), v.value());
  const Formula w = p - v * Beside(tau * MatrixProduct(b, Adjoint(p).value(), v.value()) * 0.5, v);
  const Formula change =
      Beside(v, a) * Beside(Adjoint(w), a) + Beside(w, a) * Beside(Adjoint(v), a);
  return {WithColumn(Select(is_done, a, a - change).value(), j, kept),
          WithColumn(state[1], j, tau)};
}

// In each array, exchanges column j with the first one from there on that has the highest score.
Instructions BringBestColumn(Formula scores, Instruction* j, const Instructions& arrays) {
  Builder& b = scores.builder();
  const Formula ahead = Distance(b, scores.dims(), kColumns, j);
  const Formula open = Select((ahead < 0) | IsNan(scores), -kInfinity, scores);
  const Formula is_worse =
      open < Beside(Reduced(open, Opcode::kMaximum, -kInfinity, {kColumns}), open);
  constexpr int32_t kNone = std::numeric_limits<int32_t>::max();
  const Formula best =
      Reduced(Select(is_worse | (ahead < 0), kNone, ahead), Opcode::kMinimum, kNone, {kColumns});
  return Each(arrays, [&](Instruction* array) {
    const Formula x(b, array);
    const Formula is_best = Beside(Equal(ahead, Beside(best, ahead)), x);
    const Formula taken = Reduced(Select(!is_best, -0.0, x), Opcode::kAdd, -0.0, {kColumns});
    return WithColumn(Select(is_best, Beside(Column(b, array, j), x), x).value(), j, taken);
  });
}

// The state is (a, order, leads, tau). Beyond the last row a step only moves a leading column.
Instructions PivotAndReflect(Builder& b, Instruction* j, const Instructions& state) {
  const Dims& dims = state[0]->dims();
  const Formula is_done = (Distance(b, dims, kRows, j) < 0) | (Distance(b, dims, kColumns, j) < 0);
  const Formula squares = SquaresOf(Select(is_done, 0, {b, state[0]})).elements;
  const Formula scores =
      Select(!Equal({b, state[2]}, 0), kInfinity, Reduced(squares, Opcode::kAdd, 0, {kRows}));
  const Instructions moved = BringBestColumn(scores, j, {state[0], state[1], state[2]});
  const Instructions cleared = ClearColumn(b, j, {moved[0], state[3]});
  return {cleared[0], moved[1], moved[2], cleared[1]};
}

// `failures` keeps the first step, counted from 1, for which `fails` holds.
Instruction* WithFailure(Instruction* failures, Instruction* step, Formula fails) {
  Builder& b = fails.builder();
  const Formula known(b, failures);
  return Select(fails & Equal(known, 0), Formula(b, b.Broadcast(step, known.dims())) + 1, known)
      .value();
}

// The state is (the transposed matrix, pivots, failures), so rows and columns change places here.
Instructions EliminateBelow(Builder& b, Instruction* j, const Instructions& state) {
  const Formula candidates(b, Strip(b, state[0], kRows, j, 1));
  const Formula sizes = Abs(candidates.Apply(Opcode::kReal)) + Abs(candidates.Apply(Opcode::kImag));
  const Instructions moved =
      BringBestColumn(sizes, j, {state[0], b.Iota(Type::kS32, sizes.dims(), kColumns)});
  const Formula a(b, moved[0]);
  const Formula line(b, Strip(b, a.value(), kRows, j, 1));
  const Formula pivot = Column(b, line.value(), j);
  const Formula is_below = Distance(b, line.dims(), kColumns, j) > 0;
  const Formula factors =
      Select(is_below & !Equal(Beside(pivot, line), 0), line / Beside(pivot, line), line);
  const Formula is_open = Beside(is_below, a) & (Distance(b, a.dims(), kRows, j) > 0);
  const Formula rest = a - Beside(Column(b, a.value(), j), a) * Beside(factors, a);
  return {WithRow(Select(is_open, rest, a).value(), j, factors),
          WithColumn(state[1], j, Column(b, moved[1], j) + 1),
          WithFailure(state[2], j, Equal(pivot, 0))};
}

Instructions EliminateColumns(Builder& b, Instruction* a) {
  const Dims& dims = a->dims();
  const int64_t steps = std::min(dims[kRows], dims[kColumns]);
  const Instructions state = {Transposed(b, a), b.Full(Type::kS32, {dims[0], 1, steps}, 0),
                              b.Full(Type::kS32, {dims[0], 1, 1}, 0)};
  Instructions results = b.For(steps, state, EliminateBelow);
  results[0] = Transposed(b, results[0]);
  return results;
}

// Finishes column j of a lower Cholesky factor. The state is (a, failures).
Instructions FactorColumn(Builder& b, Instruction* j, const Instructions& state) {
  const Formula a(b, state[0]);
  const Formula column = Column(b, a.value(), j);
  const Formula pivot = Formula(b, Strip(b, column.value(), kRows, j, 1)).As(RealPart(a.type()));
  const Formula root = Beside(Sqrt(pivot).As(a.type()), column);
  const Formula below = Distance(b, column.dims(), kRows, j);
  const Formula done = Select(below < 0, column, Select(below < 1, root, column / root));
  const Formula right = Distance(b, a.dims(), kColumns, j);
  const Formula rest = a - Beside(done, a) * Beside(Adjoint(done), a);
  return {WithColumn(Select((right > 0) & (Beside(below, a) >= right), rest, a).value(), j, done),
          WithFailure(state[1], j, !(pivot > 0))};
}

// Follows each position back through the swaps. The state is (positions, pivots).
Instructions UndoSwap(Builder& b, Instruction* step, const Instructions& state) {
  const Formula position(b, state[0]);
  Instruction* j = b.Sub(b.Index(state[1]->dims()[kColumns] - 1), step);
  const Formula own(b, b.Broadcast(j, position.dims()));
  const Formula pivot = Beside(Column(b, state[1], j), position);
  const auto size = static_cast<double>(position.dims()[kColumns]);
  const Formula other = Select((pivot < 0) | (pivot >= size), own, pivot);
  return {
      Select(Equal(position, own), other, Select(Equal(position, other), own, position)).value(),
      state[1]};
}

}  // namespace

Instructions BuildLu(Builder& b, Instruction* a) {
  Instruction* given = AsMatrices(b, a);
  const Instructions results = IsSmall(given) ? UnrolledLu(b, given) : EliminateColumns(b, given);
  const Dims batch(a->dims().begin(), a->dims().end() - 2);
  return {ShapedLike(b, results[0], a),
          b.Reshape(results[1], Concat(batch, Dims{results[1]->dims()[kColumns]})),
          b.Reshape(results[2], batch)};
}

// The transpose of a Hermitian matrix has the transposed factor, in the other triangle.
Instructions BuildCholesky(Builder& b, Instruction* a, bool lower) {
  const auto orient = [&](Instruction* x) { return lower ? x : Transposed(b, x); };
  Instruction* given = orient(AsMatrices(b, a));
  const Dims& dims = given->dims();
  const Instructions results =
      IsSmall(given)
          ? UnrolledCholesky(b, given)
          : b.For(dims[kRows], {given, b.Full(Type::kS32, {dims[0], 1, 1}, 0)}, FactorColumn);
  return {ShapedLike(b, orient(results[0]), a),
          b.Reshape(results[1], Dims(a->dims().begin(), a->dims().end() - 2))};
}

Instruction* BuildCholeskyUpdate(Builder& b, Instruction* factor, Instruction* vector) {
  const Instructions state = {AsMatrices(b, factor), AsRows(b, vector)};
  return ShapedLike(b, b.For(vector->dims().back(), state, RotateRow)[0], factor);
}

// The upper form is the lower form of the matrix with its rows and columns reversed.
Instructions BuildTridiagonalForm(Builder& b, Instruction* a, bool lower) {
  const auto orient = [&](Instruction* x) { return lower ? x : b.Reverse(x, {kRows, kColumns}); };
  const Formula given(b, orient(AsMatrices(b, a)));
  const Dims& dims = given.dims();
  const int64_t n = dims[kRows];
  const Formula depth =
      Formula(b, b.Iota(Type::kS32, dims, kRows)) - Formula(b, b.Iota(Type::kS32, dims, kColumns));
  const auto with_real_diagonal = [&](Formula x, Formula above) {
    return Select(depth > 0, x, Select(depth < 0, above, x.As(RealPart(x.type())).As(x.type())));
  };
  Instructions state = {with_real_diagonal(given, Adjoint(given)).value(),
                        b.Full(given.type(), {dims[0], 1, n - 1}, 0)};
  if (n > 1) state = b.For(n - 1, state, ReflectColumn);
  Instruction* packed = with_real_diagonal({b, state[0]}, given).value();

  const auto as_vectors = [&](Instruction* x, Type type) {
    Dims vectors(a->dims().begin(), a->dims().end() - 1);
    vectors.back() = x->dims().back();
    return b.Convert(b.Reshape(orient(x), std::move(vectors)), type);
  };
  const auto diagonal = [&](int64_t first_row) {
    Instruction* flat = b.Reshape(packed, {dims[0], 1, n * n});
    return as_vectors(b.SliceInDim(flat, kColumns, first_row * n, n * n, n + 1),
                      RealPart(a->type()));
  };
  return {ShapedLike(b, orient(packed), a), diagonal(0), diagonal(1),
          as_vectors(state[1], a->type())};
}

Instructions BuildPivotedQr(Builder& b, Instruction* a, Instruction* leads) {
  Instruction* given = AsMatrices(b, a);
  const Dims& dims = given->dims();
  const Dims rows = {dims[0], 1, dims[kColumns]};
  const int64_t reflections = std::min(dims[kRows], dims[kColumns]);
  const int64_t steps = SplatOf(*leads) != nullptr ? reflections : dims[kColumns];
  const Formula order = Formula(b, b.Iota(leads->type(), rows, kColumns)) + 1;
  const Instructions results =
      b.For(steps,
            {given, order.value(), AsRows(b, leads), b.Full(given->type(), {dims[0], 1, steps}, 0)},
            PivotAndReflect);
  Dims vectors = leads->dims();
  vectors.back() = reflections;
  Instruction* tau = b.Reshape(b.SliceInDim(results[3], kColumns, 0, reflections), vectors);
  return {ShapedLike(b, results[0], a), ShapedLike(b, results[1], leads),
          b.Convert(tau, a->type())};
}

Instructions BuildQr(Builder& b, Instruction* a) {
  Instruction* given = AsMatrices(b, a);
  const Dims& dims = given->dims();
  const int64_t steps = std::min(dims[kRows], dims[kColumns]);
  const Instructions results =
      b.For(steps, {given, b.Full(given->type(), {dims[0], 1, steps}, 0)}, ClearColumn);
  Dims vectors(a->dims().begin(), a->dims().end() - 1);
  vectors.back() = steps;
  return {ShapedLike(b, results[0], a), b.Convert(b.Reshape(results[1], vectors), a->type())};
}

// c Q is the adjoint of adjoint(Q) adjoint(c).
Instruction* BuildProductWithQ(Builder& outer, Instruction* reflectors, Instruction* tau,
                               Instruction* c, bool from_left, bool adjoint) {
  const int64_t count = tau->dims().back();
  const bool is_inverse = adjoint == from_left;
  const auto step = [&](Builder& b, Instruction* i, const Instructions& state) -> Instructions {
    Instruction* j = is_inverse ? i : b.Sub(b.Index(count - 1), i);
    const Formula scale = Column(b, state[2], j);
    const Formula v = ReflectorOf(Column(b, state[1], j), j);
    return {Reflected({b, state[0]}, j, v, is_inverse ? Conjugate(scale) : scale).value(), state[1],
            state[2]};
  };
  const auto orient = [&](Instruction* x) { return from_left ? x : Adjoint({outer, x}).value(); };
  const Instructions state = {orient(AsMatrices(outer, c)), AsMatrices(outer, reflectors),
                              AsRows(outer, tau)};
  return ShapedLike(outer, orient(outer.For(count, state, step)[0]), c);
}

Instruction* BuildPermutation(Builder& b, Instruction* pivots, const Dims& dims) {
  const int64_t swaps = std::min(pivots->dims().back(), dims.back());
  if (swaps == 0 || Product(dims) == 0) return b.Iota(Type::kS32, dims, std::ssize(dims) - 1);
  Instructions state = {b.Iota(Type::kS32, {Product(dims) / dims.back(), 1, dims.back()}, kColumns),
                        b.SliceInDim(AsRows(b, pivots), kColumns, 0, swaps)};
  if (swaps > kMaxUnrolledOrder) return b.Reshape(b.For(swaps, state, UndoSwap)[0], dims);
  for (int64_t step = 0; step < swaps; ++step) state = UndoSwap(b, b.Index(step), state);
  return b.Reshape(state[0], dims);
}

Instruction* BuildMatchingColumns(Builder& outer, Instruction* vectors, Instruction* values,
                                  Instruction* wanted) {
  const auto step = [](Builder& b, Instruction* j, const Instructions& state) {
    const Formula own(b, state[1]);
    const Formula scores = -Abs(own - Beside(Column(b, state[2], j), own));
    return Joined(BringBestColumn(scores, j, {state[0], state[1]}), {state[2]});
  };
  const Instructions state = {AsMatrices(outer, vectors), AsRows(outer, values),
                              AsRows(outer, wanted)};
  return ShapedLike(outer, outer.For(values->dims().back(), state, step)[0], vectors);
}

}  // namespace hlod::passes
