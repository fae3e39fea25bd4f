// cuBLASLt's matrix product. At best sums are kept in f64, since the library promises no order.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <span>
#include <vector>

#include "compiler/launch/library_support.h"
#include "gpu/emulator/libraries/library.h"

namespace hlod::emulator {
namespace {

using launch::Matmul;
using launch::Matrix;

int64_t IndexOf(const Matrix& matrix, int64_t batch, int64_t row, int64_t column) {
  return matrix.offset() + batch * matrix.batch_stride() + row * matrix.row_stride() +
         column * matrix.column_stride();
}

// One matrix of the batch in input `input`, row-major.
StatusOr<std::vector<double>> Gather(const Buffers& buffers, int input, const Matrix& matrix,
                                     int64_t batch, int64_t rows, int64_t columns) {
  std::vector<double> values;
  values.reserve(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t index = IndexOf(matrix, batch, row, column);
      const std::optional<double> value =
          ReadElement(buffers.inputs[input], static_cast<Type>(matrix.type()), index);
      if (!value) return Internal("uninitialised: element {} of input {}", index, input);
      values.push_back(*value);
    }
  }
  return values;
}

// Works through `rhs` a few rows at a time, so that they stay in the cache.
std::vector<double> Multiply(std::span<double> lhs, std::span<double> rhs, int64_t m, int64_t n,
                             int64_t k, ProductArithmetic arithmetic) {
  for (const std::span<double> operand : {lhs, rhs}) {
    for (double& value : operand) value = arithmetic.Operand(value);
  }
  constexpr int64_t kRowsAtOnce = 32;
  std::vector<double> product(m * n);
  for (int64_t first = 0; first < k; first += kRowsAtOnce) {
    for (int64_t row = 0; row < m; ++row) {
      double* __restrict sums = &product[row * n];
      for (int64_t inner = first; inner < std::min(first + kRowsAtOnce, k); ++inner) {
        const double factor = lhs[row * k + inner];
        const double* __restrict terms = &rhs[inner * n];
        for (int64_t column = 0; column < n; ++column) {
          arithmetic.Add(sums[column], factor * terms[column]);
        }
      }
    }
  }
  return product;
}

double Activate(Matmul::Activation activation, double x) {
  if (activation != Matmul::GELU) return x;
  const double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + std::tanh(scale * (x + 0.044715 * x * x * x)));
}

}  // namespace

Status RunMatmul(const Matmul& matmul, Hardware hardware, const Buffers& buffers) {
  const int64_t m = matmul.m();
  const int64_t n = matmul.n();
  const int64_t k = matmul.k();
  const auto result_type = static_cast<Type>(matmul.result().type());
  const ProductArithmetic arithmetic(static_cast<Type>(matmul.lhs().type()), matmul.allow_tf32(),
                                     hardware);
  std::vector<double> bias(n);
  if (matmul.has_bias()) {
    Matrix row;
    row.set_type(matmul.result().type());
    row.set_column_stride(1);
    ASSIGN_OR_RETURN(bias, Gather(buffers, 2, row, 0, 1, n));
  }
  std::vector<double> scale = {1};
  if (TakesScale(matmul)) {
    Matrix scalar;
    scalar.set_type(static_cast<uint32_t>(Type::kF32));
    ASSIGN_OR_RETURN(scale, Gather(buffers, 2, scalar, 0, 1, 1));
  }
  for (int64_t batch = 0; batch < matmul.batch(); ++batch) {
    ASSIGN_OR_RETURN(auto lhs, Gather(buffers, 0, matmul.lhs(), batch, m, k));
    ASSIGN_OR_RETURN(auto rhs, Gather(buffers, 1, matmul.rhs(), batch, k, n));
    const std::vector<double> product = Multiply(lhs, rhs, m, n, k, arithmetic);
    for (int64_t row = 0; row < m; ++row) {
      for (int64_t column = 0; column < n; ++column) {
        WriteElement(
            buffers.outputs[0], result_type, IndexOf(matmul.result(), batch, row, column),
            Activate(matmul.activation(), scale[0] * product[row * n + column] + bias[column]));
      }
    }
  }
  buffers.outputs[1].Mark(ByteState::kUndefined);
  return OkStatus();
}

}  // namespace hlod::emulator
