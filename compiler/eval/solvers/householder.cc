// Solvers made of reflections H = I - tau v adjoint(v). The first element of v is 1, and the rest
// is stored in the part of a column that H has cleared.
#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "compiler/eval/solvers/matrix_batch.h"
#include "compiler/eval/solvers/solvers.h"

namespace hlod::eval {
namespace {

using Eigen::numext::conj;

// larfg: finds the H whose adjoint leaves only a real a(row, column) of the column from there down.
template <typename T>
T MakeReflection(Matrix<T>& a, int64_t row, int64_t column) {
  auto rest = a.col(column).tail(a.rows() - row - 1);
  const T head = a(row, column);
  double norm = 0;
  for (const T value : rest) norm = std::hypot(norm, std::abs(value));
  if (norm == 0 && std::imag(head) == 0) return 0;
  const double beta = -std::copysign(std::hypot(std::abs(head), norm), std::real(head));
  for (T& value : rest) value /= head - beta;
  a(row, column) = beta;
  return (beta - head) / beta;
}

// Multiplies the columns of c from `first` on by the H that is stored under packed(row, column).
template <typename T>
void Reflect(const Matrix<T>& packed, int64_t row, int64_t column, T tau, Matrix<T>& c,
             int64_t first) {
  if (tau == T{0}) return;
  const auto v = packed.col(column).tail(packed.rows() - row - 1);
  for (int64_t j = first; j < c.cols(); ++j) {
    const T amount = tau * (c(row, j) + v.dot(c.col(j).tail(v.size())));
    c(row, j) -= amount;
    c.col(j).tail(v.size()) -= amount * v;
  }
}

// Reduces the Hermitian matrix of a's lower triangle, stores the result there and gives tau.
template <typename T>
Matrix<T> Tridiagonalise(Matrix<T>& a) {
  const int64_t n = a.rows();
  Matrix<T> tau(std::max<int64_t>(n - 1, 0), 1);
  Matrix<T> rest = a.template selfadjointView<Eigen::Lower>();
  for (int64_t j = 0; j < n; ++j) rest(j, j) = std::real(rest(j, j));
  for (int64_t j = 0; j < n; ++j) {
    a.col(j).tail(n - j) = rest.col(j).tail(n - j);
    a(j, j) = std::real(a(j, j));
    if (j + 1 == n) break;
    tau(j) = MakeReflection(a, j + 1, j);
    Reflect(a, j + 1, j, conj(tau(j)), rest, j + 1);
    rest.adjointInPlace();
    Reflect(a, j + 1, j, conj(tau(j)), rest, j + 1);
  }
  return tau;
}

// The first of the columns from j on that are longest from row j down.
template <typename T>
int64_t LongestColumn(const Matrix<T>& a, int64_t j) {
  int64_t pivot = j;
  long double longest = 0;
  for (int64_t column = j; column < a.cols(); ++column) {
    long double squares = 0;
    for (int64_t i = j; i < a.rows(); ++i) {
      squares += std::norm(std::complex<long double>(a(i, column)));
    }
    if (squares > longest) std::tie(pivot, longest) = std::pair(column, squares);
  }
  return pivot;
}

}  // namespace

template <typename T>
Matrix<T> HouseholderQr(Matrix<T>& a) {
  Matrix<T> tau(std::min(a.rows(), a.cols()), 1);
  for (int64_t j = 0; j < tau.size(); ++j) {
    tau(j) = MakeReflection(a, j, j);
    Reflect(a, j, j, conj(tau(j)), a, j + 1);
  }
  return tau;
}

template <typename T>
void ApplyQ(const Matrix<T>& packed, const Matrix<T>& tau, bool adjoint, Matrix<T>& c) {
  for (int64_t step = 0; step < tau.size(); ++step) {
    const int64_t j = adjoint ? step : tau.size() - 1 - step;
    Reflect(packed, j, j, adjoint ? conj(tau(j)) : tau(j), c, 0);
  }
}

template Matrix<double> HouseholderQr(Matrix<double>&);
template Matrix<Complex> HouseholderQr(Matrix<Complex>&);
template void ApplyQ(const Matrix<double>&, const Matrix<double>&, bool, Matrix<double>&);
template void ApplyQ(const Matrix<Complex>&, const Matrix<Complex>&, bool, Matrix<Complex>&);

QrFactors FactorQr(const Literal& a) {
  return WithScalar(a.type(), [&]<typename T>(T) {
    MatrixBatch<T> batch(a);
    MatrixBatch<T> tau(a.type(), BatchDims(a, {std::min(batch.rows(), batch.columns())}), 1);
    for (int64_t i = 0; i < batch.size(); ++i) {
      Matrix<T> matrix = batch.Get(i);
      tau.Set(i, HouseholderQr(matrix));
      batch.Set(i, matrix);
    }
    return QrFactors{batch.ToLiteral(), tau.ToLiteral()};
  });
}

PivotedQrFactors FactorPivotedQr(const Literal& a, const Literal& leads) {
  return WithScalar(a.type(), [&]<typename T>(T) {
    MatrixBatch<T> batch(a);
    MatrixBatch<T> tau(a.type(), BatchDims(a, {std::min(batch.rows(), batch.columns())}), 1);
    MatrixBatch<double> order(leads, 1);
    for (int64_t i = 0; i < batch.size(); ++i) {
      Matrix<T> matrix = batch.Get(i);
      Dims leading;
      for (int64_t j = 0; j < matrix.cols(); ++j) {
        if (std::exchange(order.at(i, j), j + 1) != 0) leading.push_back(j);
      }
      for (int64_t j = 0; j < std::max<int64_t>(tau.rows(), std::ssize(leading)); ++j) {
        const int64_t pivot = j < std::ssize(leading) ? leading[j] : LongestColumn(matrix, j);
        matrix.col(j).swap(matrix.col(pivot));
        std::swap(order.at(i, j), order.at(i, pivot));
        if (j >= tau.rows()) continue;
        tau.at(i, j) = MakeReflection(matrix, j, j);
        Reflect(matrix, j, j, conj(tau.at(i, j)), matrix, j + 1);
      }
      batch.Set(i, matrix);
    }
    return PivotedQrFactors{{batch.ToLiteral(), tau.ToLiteral()}, order.ToLiteral()};
  });
}

Literal FormQ(const QrFactors& factors) {
  MatrixBatch<double> identities(RealPart(factors.packed.type()), factors.packed.dims(), 2);
  for (int64_t i = 0; i < identities.size(); ++i) {
    identities.Set(i, Matrix<double>::Identity(identities.rows(), identities.columns()));
  }
  return MultiplyByQ(factors, Convert(identities.ToLiteral(), factors.packed.type()), true, false);
}

Literal MultiplyByQ(const QrFactors& factors, const Literal& c, bool left, bool adjoint) {
  if (!left) return Adjoint(MultiplyByQ(factors, Adjoint(c), true, !adjoint));
  return WithScalar(c.type(), [&]<typename T>(T) {
    const MatrixBatch<T> packed(factors.packed);
    const MatrixBatch<T> tau(factors.tau, 1);
    MatrixBatch<T> products(c);
    for (int64_t i = 0; i < products.size(); ++i) {
      Matrix<T> product = products.Get(i);
      ApplyQ(packed.Get(i), tau.Get(i), adjoint, product);
      products.Set(i, product);
    }
    return products.ToLiteral();
  });
}

TridiagonalForm ReduceToTridiagonal(const Literal& a, bool lower) {
  return WithScalar(a.type(), [&]<typename T>(T) {
    MatrixBatch<T> batch(a);
    const int64_t n = batch.rows();
    MatrixBatch<double> diagonal(RealPart(a.type()), BatchDims(a, {n}), 1);
    const Dims shorter = BatchDims(a, {std::max<int64_t>(n - 1, 0)});
    MatrixBatch<double> off_diagonal(RealPart(a.type()), shorter, 1);
    MatrixBatch<T> tau(a.type(), shorter, 1);
    for (int64_t i = 0; i < batch.size(); ++i) {
      // The upper form is the lower form of the matrix with its rows and columns reversed.
      const auto reverse_if_upper = [lower](Matrix<T> matrix) {
        if (!lower) std::reverse(matrix.data(), matrix.data() + matrix.size());
        return matrix;
      };
      Matrix<T> matrix = reverse_if_upper(batch.Get(i));
      tau.Set(i, reverse_if_upper(Tridiagonalise(matrix)));
      matrix = reverse_if_upper(matrix);
      batch.Set(i, matrix);
      for (int64_t j = 0; j < n; ++j) {
        diagonal.at(i, j) = std::real(matrix(j, j));
        if (j > 0)
          off_diagonal.at(i, j - 1) = std::real(lower ? matrix(j, j - 1) : matrix(j - 1, j));
      }
    }
    return TridiagonalForm{batch.ToLiteral(), diagonal.ToLiteral(), off_diagonal.ToLiteral(),
                           tau.ToLiteral()};
  });
}

}  // namespace hlod::eval
