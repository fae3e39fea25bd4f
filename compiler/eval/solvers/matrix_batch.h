// Batches of matrices as Eigen sees them. For the solvers' own files: Eigen is slow to compile.
#pragma once

#include <cstdint>
#include <type_traits>

#include <Eigen/Core>

#include "compiler/eval/elements/conversion.h"
#include "compiler/hlo/literal.h"

namespace hlod::eval {

template <typename T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

// Calls `function` with a double or a Complex, whichever holds `type`.
template <typename Function>
auto WithScalar(Type type, Function function) {
  return IsComplex(type) ? function(Complex{}) : function(double{});
}

// The dimensions of an array before its last two, followed by `last`.
inline Dims BatchDims(const Literal& matrices, const Dims& last = {}) {
  return Concat(std::span(matrices.dims()).first(matrices.dims().size() - 2), last);
}

// An array whose last `rank` dimensions make a matrix (2), a column (1) or a single number (0).
template <typename T>
class MatrixBatch {
 public:
  explicit MatrixBatch(const Literal& array, int rank = 2)
      : array_(Convert(array, std::is_same_v<T, double> ? Type::kF64 : Type::kC128)),
        type_(array.type()),
        size_(Product(std::span(array.dims()).first(array.dims().size() - rank))),
        rows_(rank == 0 ? 1 : array.dims().end()[-rank]),
        columns_(rank == 2 ? array.dims().back() : 1) {}
  // Zeros.
  MatrixBatch(Type type, const Dims& dims, int rank)
      : MatrixBatch(Literal::Zeros(Shape::Array(type, dims)), rank) {}

  int64_t size() const { return size_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }

  Matrix<T> Get(int64_t i) const {
    const T* first = array_.data<T>().data() + i * rows_ * columns_;
    return Eigen::Map<const Matrix<T>>(first, columns_, rows_).transpose();
  }
  void Set(int64_t i, const Matrix<T>& matrix) {
    T* first = array_.mutable_data<T>().data() + i * rows_ * columns_;
    Eigen::Map<Matrix<T>>(first, columns_, rows_) = matrix.transpose();
  }
  T& at(int64_t i, int64_t row = 0) { return array_.mutable_data<T>()[i * rows_ + row]; }

  // In the type that it was given.
  Literal ToLiteral() const { return Convert(array_, type_); }

 private:
  Literal array_;
  Type type_;
  int64_t size_;
  int64_t rows_;
  int64_t columns_;
};

// A factorisation A = Q R in place, and the product of its Q or adjoint(Q) with c, in place.
// `tau` is a column. Defined in householder.cc for double and Complex.
template <typename T>
Matrix<T> HouseholderQr(Matrix<T>& a);
template <typename T>
void ApplyQ(const Matrix<T>& packed, const Matrix<T>& tau, bool adjoint, Matrix<T>& c);

}  // namespace hlod::eval
