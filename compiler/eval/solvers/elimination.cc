// Solvers that eliminate. Eigen's own differ from LAPACK in what they leave after a failure and in
// how they choose complex pivots, so the steps are spelt out on its columns and rows.
#include <algorithm>
#include <cmath>

#include "compiler/eval/elements/strided.h"
#include "compiler/eval/solvers/matrix_batch.h"
#include "compiler/eval/solvers/solvers.h"

namespace hlod::eval {
namespace {

using Eigen::numext::conj;

// LAPACK's measure of a pivot.
template <typename T>
double PivotSize(T x) {
  return std::abs(std::real(x)) + std::abs(std::imag(x));
}

template <typename T>
int CholeskyLower(Matrix<T>& a) {
  const int64_t n = a.rows();
  for (int64_t j = 0; j < n; ++j) {
    const double square = std::real(a(j, j));
    if (!(square > 0)) return j + 1;
    a(j, j) = std::sqrt(square);
    for (T& value : a.col(j).tail(n - j - 1)) value /= std::sqrt(square);
    for (int64_t k = j + 1; k < n; ++k)
      a.col(k).tail(n - k) -= conj(a(k, j)) * a.col(j).tail(n - k);
  }
  return 0;
}

// Does the step of column j, and gives the row that became its pivot.
template <typename T>
int64_t EliminateColumn(Matrix<T>& a, int64_t j) {
  int64_t pivot = j;
  for (int64_t i = j + 1; i < a.rows(); ++i) {
    if (PivotSize(a(i, j)) > PivotSize(a(pivot, j))) pivot = i;
  }
  if (a(pivot, j) == T{0}) return pivot;
  if (pivot != j) a.row(j).swap(a.row(pivot));
  const int64_t below = a.rows() - j - 1;
  for (int64_t i = j + 1; i < a.rows(); ++i) a(i, j) /= a(j, j);
  for (int64_t k = j + 1; k < a.cols(); ++k) a.col(k).tail(below) -= a(j, k) * a.col(j).tail(below);
  return pivot;
}

// Solves a x = b in the place of b.
template <typename T>
void Substitute(const Matrix<T>& a, bool lower, bool unit_diagonal, Matrix<T>& b) {
  const int64_t n = a.rows();
  for (int64_t column = 0; column < b.cols(); ++column) {
    for (int64_t step = 0; step < n; ++step) {
      const int64_t j = lower ? step : n - 1 - step;
      if (!unit_diagonal) b(j, column) /= a(j, j);
      const int64_t first = lower ? j + 1 : 0;
      const int64_t count = n - 1 - step;
      b.col(column).segment(first, count) -= b(j, column) * a.col(j).segment(first, count);
    }
  }
}

// The three diagonals of the upper factor of a tridiagonal matrix. Swapping two rows puts an
// element on the last.
template <typename T>
struct UpperBand {
  Matrix<T> diagonal;
  Matrix<T> above;
  Matrix<T> fill;
};

// Clears `under`, the element below the pivot of row i.
template <typename T>
void EliminateBelow(UpperBand<T>& u, int64_t i, T under, bool swaps, Matrix<T>& b) {
  if (swaps) {
    std::swap(u.diagonal(i), under);
    std::swap(u.above(i), u.diagonal(i + 1));
    std::swap(u.fill(i), u.above(i + 1));
    b.row(i).swap(b.row(i + 1));
  }
  if (under == T{0}) return;
  const T factor = under / u.diagonal(i);
  u.diagonal(i + 1) -= factor * u.above(i);
  u.above(i + 1) -= factor * u.fill(i);
  b.row(i + 1) -= factor * b.row(i);
}

// `pivot` gives what a row is divided by, once the later ones have been taken from it.
template <typename T, typename Pivot>
void SubstituteBand(const UpperBand<T>& u, Matrix<T>& b, Pivot pivot) {
  const int64_t n = b.rows();
  for (int64_t i = n - 1; i >= 0; --i) {
    if (i + 1 < n) b.row(i) -= u.above(i) * b.row(i + 1);
    if (i + 2 < n) b.row(i) -= u.fill(i) * b.row(i + 2);
    const T divisor = pivot(i);
    for (T& value : b.row(i)) value /= divisor;
  }
}

template <typename T>
void SolveBanded(const Matrix<T>& below, UpperBand<T> u, Matrix<T>& b) {
  for (int64_t i = 0; i + 1 < b.rows(); ++i) {
    EliminateBelow(u, i, below(i + 1), PivotSize(below(i + 1)) > PivotSize(u.diagonal(i)), b);
  }
  SubstituteBand(u, b, [&](int64_t i) { return u.diagonal(i); });
}

// A pivot is judged by its share of its row. The sizes that matter are those of `real`.
template <typename T>
void SolvePerturbed(const Matrix<T>& below, UpperBand<T> u, const TypeInfo& real, Matrix<T>& b) {
  const auto row_sum = [&](int64_t i) { return std::abs(u.diagonal(i)) + std::abs(u.above(i)); };
  const auto row_maximum = [&](int64_t i) {
    return std::max({std::abs(u.diagonal(i)), std::abs(u.above(i)), std::abs(u.fill(i))});
  };
  const auto share = [](T x, double sum) { return x == T{0} ? 0 : std::abs(x) / sum; };
  const int64_t n = b.rows();
  double sum = row_sum(0);
  double largest = row_maximum(0);
  for (int64_t i = 0; i + 1 < n; ++i) {
    const double next_sum = std::abs(below(i + 1)) + row_sum(i + 1);
    const bool swaps = share(below(i + 1), next_sum) > share(u.diagonal(i), sum);
    EliminateBelow(u, i, below(i + 1), swaps, b);
    sum = swaps ? row_sum(i + 1) : next_sum;
    // JAX's measure skips the last row but one.
    largest = std::max(largest, row_maximum(i + 2 < n ? i : i + 1));
  }
  const double tiny = std::ldexp(1, 1 - real.exponent_bias);
  SubstituteBand(u, b, [&](int64_t i) {
    T pivot = u.diagonal(i);
    const double least = std::min(b.row(i).cwiseAbs().maxCoeff() * tiny, 1.0);
    double nudge = std::max(std::ldexp(largest, -real.mantissa_bits), tiny);
    while (pivot == T{0} || std::abs(pivot) < least) {
      pivot += std::copysign(nudge, std::real(pivot));
      nudge *= 2;
    }
    return pivot;
  });
}

template <typename Solve>
Literal SolveEachTridiagonal(const Literal& below, const Literal& diagonal, const Literal& above,
                             const Literal& b, Solve solve) {
  if (b.element_count() == 0) return b;
  return WithScalar(b.type(), [&]<typename T>(T) {
    const MatrixBatch<T> lows(below, 1);
    const MatrixBatch<T> middles(diagonal, 1);
    const MatrixBatch<T> highs(above, 1);
    MatrixBatch<T> solutions(b);
    for (int64_t i = 0; i < solutions.size(); ++i) {
      Matrix<T> x = solutions.Get(i);
      UpperBand<T> u = {middles.Get(i), highs.Get(i), Matrix<T>::Zero(x.rows(), 1)};
      u.above(x.rows() - 1) = 0;
      solve(lows.Get(i), u, x);
      solutions.Set(i, x);
    }
    return solutions.ToLiteral();
  });
}

}  // namespace

CholeskyFactors FactorCholesky(const Literal& a, bool lower) {
  return WithScalar(a.type(), [&]<typename T>(T) {
    MatrixBatch<T> batch(a);
    MatrixBatch<double> info(Type::kS32, BatchDims(a), 0);
    for (int64_t i = 0; i < batch.size(); ++i) {
      Matrix<T> matrix = batch.Get(i);
      if (!lower) matrix.transposeInPlace();
      info.at(i) = CholeskyLower(matrix);
      if (!lower) matrix.transposeInPlace();
      batch.Set(i, matrix);
    }
    return CholeskyFactors{batch.ToLiteral(), info.ToLiteral()};
  });
}

Literal UpdateCholesky(const Literal& r, const Literal& w) {
  MatrixBatch<double> factors(r);
  const MatrixBatch<double> vectors(w, 1);
  for (int64_t i = 0; i < factors.size(); ++i) {
    Matrix<double> factor = factors.Get(i);
    Matrix<double> vector = vectors.Get(i);
    // A rotation of each row with the vector clears one more of its elements.
    for (int64_t k = 0; k < factor.rows(); ++k) {
      const double length = std::hypot(factor(k, k), vector(k));
      if (length == 0) continue;
      const double cosine = factor(k, k) / length;
      const double sine = vector(k) / length;
      for (int64_t j = k; j < factor.cols(); ++j) {
        const double old = factor(k, j);
        factor(k, j) = cosine * old + sine * vector(j);
        vector(j) = cosine * vector(j) - sine * old;
      }
    }
    factors.Set(i, factor);
  }
  return factors.ToLiteral();
}

LuFactors FactorLu(const Literal& a) {
  return WithScalar(a.type(), [&]<typename T>(T) {
    MatrixBatch<T> batch(a);
    const int64_t steps = std::min(batch.rows(), batch.columns());
    MatrixBatch<double> pivots(Type::kS32, BatchDims(a, {steps}), 1);
    MatrixBatch<double> info(Type::kS32, BatchDims(a), 0);
    for (int64_t i = 0; i < batch.size(); ++i) {
      Matrix<T> matrix = batch.Get(i);
      for (int64_t j = 0; j < steps; ++j) {
        pivots.at(i, j) = EliminateColumn(matrix, j) + 1;
        if (matrix(j, j) == T{0} && info.at(i) == 0) info.at(i) = j + 1;
      }
      batch.Set(i, matrix);
    }
    return LuFactors{batch.ToLiteral(), pivots.ToLiteral(), info.ToLiteral()};
  });
}

Literal SolveTriangular(const Literal& a, const Literal& b, const TriangularOptions& options) {
  // x op(a) = b is transpose(op(a)) transpose(x) = transpose(b).
  const bool transposes = (options.transpose != TransposeA::kNoTranspose) == options.left_side;
  return WithScalar(b.type(), [&]<typename T>(T) {
    const MatrixBatch<T> triangles(a);
    MatrixBatch<T> solutions(b);
    for (int64_t i = 0; i < solutions.size(); ++i) {
      Matrix<T> triangle = triangles.Get(i);
      Matrix<T> x = solutions.Get(i);
      if (transposes) triangle.transposeInPlace();
      if (options.transpose == TransposeA::kAdjoint) triangle = triangle.conjugate();
      if (!options.left_side) x.transposeInPlace();
      Substitute(triangle, options.lower != transposes, options.unit_diagonal, x);
      if (!options.left_side) x.transposeInPlace();
      solutions.Set(i, x);
    }
    return solutions.ToLiteral();
  });
}

Literal SolveTridiagonal(const Literal& below, const Literal& diagonal, const Literal& above,
                         const Literal& b) {
  return SolveEachTridiagonal(below, diagonal, above, b,
                              [](const auto& lows, auto& u, auto& x) { SolveBanded(lows, u, x); });
}

Literal SolvePerturbedTridiagonal(const Literal& below, const Literal& diagonal,
                                  const Literal& above, const Literal& b) {
  const TypeInfo& real = Info(RealPart(b.type()) == Type::kF64 ? Type::kF64 : Type::kF32);
  return SolveEachTridiagonal(below, diagonal, above, b, [&](const auto& lows, auto& u, auto& x) {
    SolvePerturbed(lows, u, real, x);
  });
}

Literal Adjoint(const Literal& a) {
  const int64_t rank = a.shape().rank();
  Literal result = Transpose(a, ToBack(rank, rank - 2));
  if (!IsComplex(a.type())) return result;
  result = Convert(result, Type::kC128);
  for (Complex& value : result.mutable_data<Complex>()) value = std::conj(value);
  return Convert(result, a.type());
}

}  // namespace hlod::eval
