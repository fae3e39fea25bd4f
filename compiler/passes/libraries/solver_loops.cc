// The steps of each factorization that is written as a loop.
#include "compiler/passes/libraries/solver_loops.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/passes/expand/matrices.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using namespace matrices;  // NOLINT(google-build-using-namespace)

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Instruction* AsRows(Builder& b, Instruction* vectors) {
  const int64_t n = vectors->dims().back();
  return AsMatrices(b, b.Reshape(vectors, {vectors->shape.element_count() / n, 1, n}));
}

Instruction* ShapedLike(Builder& b, Instruction* x, const Instruction* model) {
  return b.Convert(b.Reshape(x, model->dims()), model->type());
}

Formula Beside(Formula x, Formula model) { return Spread(x.builder(), x.value(), model.dims()); }
Formula Adjoint(Formula x) { return Conjugate({x.builder(), Transposed(x.builder(), x.value())}); }
Formula Maximum(Formula a, Term b) { return Apply(Opcode::kMaximum, a, b); }
Formula Minimum(Formula a, Term b) { return Apply(Opcode::kMinimum, a, b); }
double MinNormal(Formula x) { return std::ldexp(1, 1 - Info(x.type()).exponent_bias); }

// The dimensions stay, with a size of 1.
Formula Reduced(Formula x, Opcode combine, double init, const Dims& dimensions) {
  Builder& b = x.builder();
  Dims dims = x.dims();
  for (const int64_t d : dimensions) dims[d] = 1;
  return {b, b.Reshape(b.Reduce(x.value(), b.Scalar(x.type(), init), dimensions, combine), dims)};
}

// The exponent field of a positive float that is rounded up to a power of two, and the reverse.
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

// The squared moduli of a matrix in a unit that keeps the largest in range. The unit is a power of
// two, so sums that are equal stay so.
struct Squares {
  Formula elements;
  Formula unit;
};

Squares SquaresOf(Formula x) {
  const Formula re = x.Apply(Opcode::kReal);
  const Formula im = x.Apply(Opcode::kImag);
  const Formula largest =
      Reduced(Maximum(Abs(re), Abs(im)), Opcode::kMaximum, 0, {kRows, kColumns});
  const int mirror = 2 * Info(re.type()).exponent_bias;
  const Formula field = Minimum(Maximum(ExponentAbove(largest), 1), mirror - 1);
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

Reflection ReflectionOf(Formula column, Instruction* row) {
  Builder& b = column.builder();
  const Formula below = Distance(b, column.dims(), kRows, row);
  const Formula head(b, Strip(b, column.value(), kRows, row, 1));
  const Formula real_head = head.As(RealPart(head.type()));
  const Formula is_clear =
      Equal(Norm(Select(below < 1, 0, column)), 0) & Equal(head, real_head.As(head.type()));
  const Formula norm = Norm(Select(below < 0, 0, column));
  const Formula beta = Select(is_clear, head, (-CopySign(norm, real_head)).As(head.type()));
  const Formula tail = column / Beside(Select(is_clear, 1, head - beta), column);
  return {Select(below < 0, 0, Select(below < 1, 1, tail)),
          Select(is_clear, 0, (beta - head) / beta),
          Select(below < 0, column, Select(below < 1, Beside(beta, column), tail))};
}

Instruction* WithColumn(Instruction* x, Instruction* j, Formula column) {
  Builder& b = column.builder();
  return b.DynamicUpdateSlice(x, column.value(), StartAt(b, kColumns, j));
}

Formula Column(Builder& b, Instruction* x, Instruction* j) {
  return {b, Strip(b, x, kColumns, j, 1)};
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
  const Formula a(b, moved[0]);
  const auto [v, tau, kept] = ReflectionOf(Column(b, a.value(), j), j);
  const Formula amounts = MatrixProduct(b, Adjoint(v).value(), Select(is_done, 0, a).value());
  const Formula change = Beside(v, a) * Beside(Beside(Conjugate(tau), amounts) * amounts, a);
  return {WithColumn(Select(is_done, a, a - change).value(), j, kept), moved[1], moved[2],
          WithColumn(state[3], j, tau)};
}

// In a tridiagonal solve, a row of the system is three elements of the matrix and then the
// right-hand sides. The first is on the diagonal once the row is done, and before it until then.
constexpr int64_t kBandwidth = 3;

Formula Columns(Formula x, int64_t start, int64_t limit) {
  return {x.builder(), x.builder().SliceInDim(x.value(), kColumns, start, limit)};
}
Formula Entry(Formula row, int64_t i) { return Columns(row, i, i + 1); }
Formula RightSides(Formula row) { return Columns(row, kBandwidth, row.dims()[kColumns]); }
Formula BandSizes(Formula rows) { return Abs(Columns(rows, 0, kBandwidth)); }
Formula BandSum(Formula row) { return Reduced(BandSizes(row), Opcode::kAdd, 0, {kColumns}); }

// How good a pivot a row's first element is.
Formula Share(Formula row, Formula scale) {
  const Formula size = Abs(Entry(row, 0));
  return Select(Equal(size, 0), 0, size / scale);
}

// Drops a row's first element, which is zero.
Formula Advanced(Formula row) {
  Builder& b = row.builder();
  const Instructions parts = {Columns(row, 1, kBandwidth).value(), Entry(row, 0).Splat(0).value(),
                              RightSides(row).value()};
  return {b, b.Concatenate(parts, kColumns)};
}

Instruction* WithRow(Instruction* x, Instruction* i, Formula row) {
  Builder& b = row.builder();
  return b.DynamicUpdateSlice(x, row.value(), StartAt(b, kRows, i));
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

// Of the open row and the next one, the better pivot becomes row k, and the other stays open. The
// state is (system, the open row, its share).
Instructions EliminateRow(Builder& b, Instruction* k, const Instructions& state) {
  const Formula open(b, state[1]);
  const Formula next(b, Strip(b, state[0], kRows, b.Add(k, b.Index(1)), 1));
  const Formula swaps = Share(next, BandSum(next)) > Formula(b, state[2]);
  const Formula done = Select(Beside(swaps, open), next, open);
  const Formula other = Select(Beside(swaps, open), open, next);
  const Formula factor = Select(Equal(Entry(other, 0), 0), 0, Entry(other, 0) / Entry(done, 0));
  const Formula rest = Advanced(other - Beside(factor, done) * done);
  return {WithRow(state[0], k, done), rest.value(),
          Share(rest, Select(swaps, BandSum(rest), BandSum(next))).value()};
}

// Adds `nudge` to a pivot, then twice that and so on, until the row can be divided by it.
Formula Perturbed(Formula pivot, Formula row, Formula nudge) {
  const Formula size = Abs(pivot);
  const Formula least =
      Minimum(Reduced(Abs(row), Opcode::kMaximum, 0, {kColumns}) * MinNormal(size), 1);
  const Formula steps = Maximum((least - size) / nudge + 1, 2);
  const Formula amount = nudge * (WithExponent(ExponentAbove(steps), size.type()) - 1);
  const Formula moved = pivot + CopySign(amount, pivot.As(size.type())).As(pivot.type());
  return Select(Equal(size, 0) | (size < least), moved, pivot);
}

// The state is (system, the two solutions below, the nudge).
Instructions SubstituteRow(Builder& b, Instruction* step, const Instructions& state) {
  Instruction* k = b.Sub(b.Index(state[0]->dims()[kRows] - 1), step);
  const Formula row(b, Strip(b, state[0], kRows, k, 1));
  const Formula first(b, state[1]);
  const Formula rest = RightSides(row) - Beside(Entry(row, 1), first) * first -
                       Beside(Entry(row, 2), first) * Formula(b, state[2]);
  const Formula x = rest / Beside(Perturbed(Entry(row, 0), rest, {b, state[3]}), rest);
  return {b.DynamicUpdateSlice(state[0], x.value(), {b.Index(0), k, b.Index(kBandwidth)}),
          x.value(), state[1], state[3]};
}

}  // namespace

Instructions BuildLu(Builder& b, Instruction* a) {
  Instruction* turned = Transposed(b, AsMatrices(b, a));
  const Dims& dims = turned->dims();
  const int64_t steps = std::min(dims[kRows], dims[kColumns]);
  const Instructions results = b.For(
      steps,
      {turned, b.Full(Type::kS32, {dims[0], 1, steps}, 0), b.Full(Type::kS32, {dims[0], 1, 1}, 0)},
      EliminateBelow);
  const Dims batch(a->dims().begin(), a->dims().end() - 2);
  return {ShapedLike(b, Transposed(b, results[0]), a),
          b.Reshape(results[1], Concat(batch, Dims{steps})), b.Reshape(results[2], batch)};
}

// The transpose of a Hermitian matrix has the transposed factor, in the other triangle.
Instructions BuildCholesky(Builder& b, Instruction* a, bool lower) {
  const auto orient = [&](Instruction* x) { return lower ? x : Transposed(b, x); };
  Instruction* given = orient(AsMatrices(b, a));
  const Dims& dims = given->dims();
  const Instructions results =
      b.For(dims[kRows], {given, b.Full(Type::kS32, {dims[0], 1, 1}, 0)}, FactorColumn);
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

Instruction* BuildPerturbedSolve(Builder& b, const Instructions& diagonals, Instruction* rhs) {
  Instructions parts = Each(diagonals, [&](Instruction* x) { return Transposed(b, AsRows(b, x)); });
  const int64_t n = parts[0]->dims()[kRows];
  // The last element of the upper diagonal lies outside the matrix.
  const Formula above(b, parts[2]);
  parts[2] = Select(Distance(b, above.dims(), kRows, b.Index(n - 1)) >= 0, 0, above).value();
  Instruction* system = b.Concatenate(Joined(parts, {AsMatrices(b, rhs)}), kColumns);
  const Formula top = Advanced({b, b.SliceInDim(system, kRows, 0, 1)});
  Instructions state = {system, top.value(), Share(top, BandSum(top)).value()};
  if (n > 1) state = b.For(n - 1, state, EliminateRow);
  const Formula upper(b, WithRow(state[0], b.Index(n - 1), {b, state[1]}));

  // JAX's measure of the matrix takes in the first row as given, and skips the last but one.
  const Formula sizes = BandSizes(upper);
  const Formula counted =
      Maximum(Select(Equal(Distance(b, sizes.dims(), kRows, b.Index(n - 2)), 0), 0, sizes),
              Beside(BandSizes(top), sizes));
  const Formula largest = Reduced(counted, Opcode::kMaximum, 0, {kRows, kColumns});
  const Formula nudge =
      Maximum(largest * std::ldexp(1, -Info(sizes.type()).mantissa_bits), MinNormal(sizes));
  Instruction* none = RightSides(top).Splat(0).value();
  const Formula solved(b, b.For(n, {upper.value(), none, none, nudge.value()}, SubstituteRow)[0]);
  return ShapedLike(b, RightSides(solved).value(), rhs);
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
