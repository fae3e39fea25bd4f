// The eigenproblem of a matrix that is not Hermitian.
#include <Eigen/Eigenvalues>

#include "compiler/eval/solvers/matrix_batch.h"
#include "compiler/eval/solvers/solvers.h"

namespace hlod::eval {
namespace {

void Normalise(Matrix<Complex>& vectors) {
  for (auto vector : vectors.colwise()) {
    int64_t largest = 0;
    for (int64_t i = 1; i < vector.size(); ++i) {
      if (std::abs(vector(i)) > std::abs(vector(largest))) largest = i;
    }
    vector *= std::conj(vector(largest)) / (std::abs(vector(largest)) * vector.norm());
  }
}

template <typename T>
bool RightEigenpairs(const Matrix<T>& a, Matrix<Complex>& values, Matrix<Complex>& vectors) {
  using Solver = std::conditional_t<std::is_same_v<T, double>, Eigen::EigenSolver<Matrix<T>>,
                                    Eigen::ComplexEigenSolver<Matrix<T>>>;
  if (!a.allFinite()) return false;
  const Solver solver(a);
  if (solver.info() != Eigen::Success) return false;
  values = solver.eigenvalues();
  vectors = solver.eigenvectors();
  Normalise(vectors);
  return true;
}

// The conjugates of the transpose's right vectors, each beside the nearest of `values`. Inverting
// the right vectors would fail for a defective matrix.
template <typename T>
bool LeftVectors(const Matrix<T>& a, const Matrix<Complex>& values, Matrix<Complex>& left) {
  Matrix<Complex> own;
  if (!RightEigenpairs<T>(a.transpose(), own, left)) return false;
  left = left.conjugate();
  for (int64_t j = 0; j < a.rows(); ++j) {
    int64_t nearest = j;
    for (int64_t i = j + 1; i < a.rows(); ++i) {
      if (std::abs(own(i) - values(j)) < std::abs(own(nearest) - values(j))) nearest = i;
    }
    std::swap(own(j), own(nearest));
    left.col(j).swap(left.col(nearest));
  }
  return true;
}

}  // namespace

Eigenpairs SolveEigenproblem(const Literal& a, bool with_left) {
  const Type type = RealPart(a.type()) == Type::kF64 ? Type::kC128 : Type::kC64;
  MatrixBatch<Complex> values(type, BatchDims(a, {a.dims().back()}), 1);
  MatrixBatch<Complex> lefts(type, a.dims(), 2);
  MatrixBatch<Complex> rights(type, a.dims(), 2);
  MatrixBatch<double> info(Type::kS32, BatchDims(a), 0);
  WithScalar(a.type(), [&]<typename T>(T) {
    const MatrixBatch<T> batch(a);
    for (int64_t i = 0; i < batch.size() && batch.rows() > 0; ++i) {
      Matrix<Complex> w;
      Matrix<Complex> right;
      Matrix<Complex> left = Matrix<Complex>::Zero(batch.rows(), batch.rows());
      info.at(i) = !RightEigenpairs(batch.Get(i), w, right) ||
                   (with_left && !LeftVectors(batch.Get(i), w, left));
      if (info.at(i) != 0) continue;
      values.Set(i, w);
      lefts.Set(i, left);
      rights.Set(i, right);
    }
  });
  return {values.ToLiteral(), lefts.ToLiteral(), rights.ToLiteral(), info.ToLiteral()};
}

}  // namespace hlod::eval
