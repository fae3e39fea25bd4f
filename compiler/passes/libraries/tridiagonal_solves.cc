// The steps of elimination and of cyclic reduction.
#include "compiler/passes/libraries/tridiagonal_solves.h"

#include <bit>
#include <cmath>
#include <limits>

#include "compiler/passes/expand/matrices.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using namespace matrices;  // NOLINT(google-build-using-namespace)

double MinNormal(Formula x) { return std::ldexp(1, 1 - Info(x.type()).exponent_bias); }

// The three diagonals as columns, with zeros outside the matrix.
Instructions BandOf(Builder& b, const Instructions& diagonals) {
  Instructions band = Each(diagonals, [&](Instruction* x) { return Transposed(b, AsRows(b, x)); });
  const Dims dims = band[0]->dims();
  const auto without = [&](Instruction* x, int64_t row) {
    return Select(Equal(Distance(b, dims, kRows, b.Index(row)), 0), 0, {b, x}).value();
  };
  return {without(band[0], 0), band[1], without(band[2], dims[kRows] - 1)};
}

// In an elimination, a row of the system is three elements of the matrix and then the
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

// The state is (system, the two solutions below), and the nudge if pivots are to be perturbed.
Instructions SubstituteRow(Builder& b, Instruction* step, const Instructions& state) {
  Instruction* k = b.Sub(b.Index(state[0]->dims()[kRows] - 1), step);
  const Formula row(b, Strip(b, state[0], kRows, k, 1));
  const Formula first(b, state[1]);
  const Formula rest = RightSides(row) - Beside(Entry(row, 1), first) * first -
                       Beside(Entry(row, 2), first) * Formula(b, state[2]);
  const Instructions nudge(state.begin() + 3, state.end());
  const Formula pivot =
      nudge.empty() ? Entry(row, 0) : Perturbed(Entry(row, 0), rest, {b, nudge[0]});
  Instruction* x = (rest / Beside(pivot, rest)).value();
  Instruction* system = b.DynamicUpdateSlice(state[0], x, {b.Index(0), k, b.Index(kBandwidth)});
  return Joined({system, x, state[1]}, nudge);
}

struct Eliminated {
  Formula top;  // The first row, as it was given.
  Formula upper;
};

Eliminated Eliminate(Builder& b, const Instructions& diagonals, Instruction* rhs) {
  Instruction* system = b.Concatenate(Joined(BandOf(b, diagonals), {AsMatrices(b, rhs)}), kColumns);
  const int64_t n = system->dims()[kRows];
  const Formula top = Advanced({b, b.SliceInDim(system, kRows, 0, 1)});
  Instructions state = {system, top.value(), Share(top, BandSum(top)).value()};
  if (n > 1) state = b.For(n - 1, state, EliminateRow);
  return {top, {b, WithRow(state[0], b.Index(n - 1), {b, state[1]})}};
}

Instruction* Substitute(const Eliminated& system, const Instructions& nudge) {
  Builder& b = system.upper.builder();
  Instruction* none = RightSides(system.top).Splat(0).value();
  const Instructions state = Joined({system.upper.value(), none, none}, nudge);
  return RightSides({b, b.For(system.upper.dims()[kRows], state, SubstituteRow)[0]}).value();
}

// Each row has 1 on the diagonal, and its other two elements 2^step columns away. It takes in the
// rows that far above and below, which doubles the distance. The state is (below, above, right
// sides).
Instructions DoubleDistance(Builder& b, Instruction* step, const Instructions& state) {
  const int64_t n = state[0]->dims()[kRows];
  Instruction* distance = b.Binary(Opcode::kShiftLeft, b.Index(1), step);
  const auto earlier = [&](Formula x) {
    Instruction* padded = b.PadInDim(x.value(), b.Scalar(x.type(), 0), kRows, n, 0);
    return Formula(b, Strip(b, padded, kRows, b.Sub(b.Index(n), distance), n));
  };
  const auto later = [&](Formula x) {
    Instruction* padded = b.PadInDim(x.value(), b.Scalar(x.type(), 0), kRows, 0, n);
    return Formula(b, Strip(b, padded, kRows, distance, n));
  };
  const Formula below(b, state[0]);
  const Formula above(b, state[1]);
  const Formula sides(b, state[2]);
  const Formula from_earlier = below * earlier(above);
  const Formula from_later = above * later(below);
  // Pivoting is there to keep a diagonal from being swamped. A row to which that happens gets NaN.
  const Formula diagonal =
      Select(Abs(from_earlier) + Abs(from_later) > 1, std::numeric_limits<double>::quiet_NaN(),
             1 - from_earlier - from_later);
  const Formula rest =
      sides - Beside(below, sides) * earlier(sides) - Beside(above, sides) * later(sides);
  return {(-below * earlier(below) / diagonal).value(), (-above * later(above) / diagonal).value(),
          (rest / Beside(diagonal, rest)).value()};
}

}  // namespace

Instruction* BuildElimination(Builder& b, const Instructions& diagonals, Instruction* rhs) {
  return ShapedLike(b, Substitute(Eliminate(b, diagonals, rhs), {}), rhs);
}

Instruction* BuildPerturbedSolve(Builder& b, const Instructions& diagonals, Instruction* rhs) {
  const Eliminated system = Eliminate(b, diagonals, rhs);
  // JAX's measure of the matrix takes in the first row as given, and skips the last but one.
  const Formula sizes = BandSizes(system.upper);
  Instruction* skipped = b.Index(sizes.dims()[kRows] - 2);
  const Formula counted =
      Maximum(Select(Equal(Distance(b, sizes.dims(), kRows, skipped), 0), 0, sizes),
              Beside(BandSizes(system.top), sizes));
  const Formula largest = Reduced(counted, Opcode::kMaximum, 0, {kRows, kColumns});
  const Formula nudge =
      Maximum(largest * std::ldexp(1, -Info(sizes.type()).mantissa_bits), MinNormal(sizes));
  return ShapedLike(b, Substitute(system, {nudge.value()}), rhs);
}

Instruction* BuildCyclicReduction(Builder& outer, const Instructions& diagonals, Instruction* rhs) {
  const Instructions band = BandOf(outer, diagonals);
  const Instructions state = Each({band[0], band[2], AsMatrices(outer, rhs)}, [&](Instruction* x) {
    return outer.Div(x, Spread(outer, band[1], x->dims()).value());
  });
  const int steps = std::bit_width(static_cast<uint64_t>(band[0]->dims()[kRows] - 1));
  const Formula x(outer, ShapedLike(outer, outer.For(steps, state, DoubleDistance)[2], rhs));

  Instruction* succeeded = outer.Reduce(IsFinite(Abs(x)).value(), outer.Scalar(Type::kPred, 1),
                                        Iota(rhs->shape.rank()), Opcode::kAnd);
  Instruction* problem = outer.Tuple(Joined(diagonals, {rhs}));
  Computation* keep = outer.NewComputation("keep", {x.value()->shape},
                                           [](Builder&, const Instructions& in) { return in[0]; });
  Computation* pivot =
      outer.NewComputation("pivot", {problem->shape}, [](Builder& b, const Instructions& in) {
        const Instructions parts = b.Untuple(in[0]);
        return BuildElimination(b, {parts.begin(), parts.end() - 1}, parts.back());
      });
  return outer.AddInferred(Opcode::kConditional, {succeeded, x.value(), problem}, {},
                           {keep, pivot});
}

}  // namespace hlod::passes
