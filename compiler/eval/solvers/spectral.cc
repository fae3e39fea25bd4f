// Eigenvalues and singular values, from Eigen's iterations.
#include <algorithm>

#include <Eigen/Eigenvalues>
#include <Eigen/SVD>

#include "compiler/eval/solvers/matrix_batch.h"
#include "compiler/eval/solvers/solvers.h"

namespace hlod::eval {
namespace {

// For a matrix with at least as many rows as columns. The rotations work on R of its QR.
template <typename T>
bool TallSvd(Matrix<T> a, int64_t u_columns, Matrix<double>& values, Matrix<T>& u, Matrix<T>& v) {
  if (!a.allFinite()) return false;
  const int64_t n = a.cols();
  u = Matrix<T>::Identity(a.rows(), u_columns);
  if (n == 0) return true;
  const Matrix<T> tau = HouseholderQr(a);
  const Matrix<T> r = a.topRows(n).template triangularView<Eigen::Upper>();
  const Eigen::JacobiSVD<Matrix<T>, Eigen::NoQRPreconditioner> svd(
      r, Eigen::ComputeFullU | Eigen::ComputeFullV);
  if (svd.info() != Eigen::Success) return false;
  values = svd.singularValues();
  v = svd.matrixV();
  u.topLeftCorner(n, n) = svd.matrixU();
  ApplyQ(a, tau, false, u);
  return true;
}

}  // namespace

SymmetricEigenpairs SolveSymmetricEigenproblem(const Literal& a, bool lower) {
  return WithScalar(a.type(), [&]<typename T>(T) {
    MatrixBatch<T> vectors(lower ? a : Adjoint(a));
    MatrixBatch<double> values(RealPart(a.type()), BatchDims(a, {vectors.rows()}), 1);
    MatrixBatch<double> info(Type::kS32, BatchDims(a), 0);
    for (int64_t i = 0; i < vectors.size() && vectors.rows() > 0; ++i) {
      const Eigen::SelfAdjointEigenSolver<Matrix<T>> solver(vectors.Get(i));
      info.at(i) = solver.info() != Eigen::Success;
      vectors.Set(i, solver.eigenvectors());
      values.Set(i, solver.eigenvalues());
    }
    return SymmetricEigenpairs{vectors.ToLiteral(), values.ToLiteral(), info.ToLiteral()};
  });
}

SingularValues FactorSvd(const Literal& a, bool full) {
  if (a.dims().end()[-2] < a.dims().back()) {
    SingularValues of_adjoint = FactorSvd(Adjoint(a), full);
    std::swap(of_adjoint.u, of_adjoint.v);
    return of_adjoint;
  }
  return WithScalar(a.type(), [&]<typename T>(T) {
    const MatrixBatch<T> batch(a);
    const int64_t n = batch.columns();
    MatrixBatch<double> values(RealPart(a.type()), BatchDims(a, {n}), 1);
    MatrixBatch<T> us(a.type(), BatchDims(a, {batch.rows(), full ? batch.rows() : n}), 2);
    MatrixBatch<T> vs(a.type(), BatchDims(a, {n, n}), 2);
    MatrixBatch<double> info(Type::kS32, BatchDims(a), 0);
    for (int64_t i = 0; i < batch.size(); ++i) {
      Matrix<double> s(n, 1);
      Matrix<T> u;
      Matrix<T> v;
      info.at(i) = !TallSvd(batch.Get(i), us.columns(), s, u, v);
      if (info.at(i) != 0) continue;
      values.Set(i, s);
      us.Set(i, u);
      vs.Set(i, v);
    }
    return SingularValues{values.ToLiteral(), us.ToLiteral(), vs.ToLiteral(), info.ToLiteral()};
  });
}

}  // namespace hlod::eval
