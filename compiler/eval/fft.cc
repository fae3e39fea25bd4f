// Fourier transforms of any length in O(n log n), in double precision.
#include <algorithm>
#include <bit>
#include <numbers>
#include <utility>

#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/eval/ops.h"

namespace hlod::eval {
namespace {

// exp(-2 pi i k / n), exact at the quarter turns.
Complex Root(int64_t k, int64_t n) {
  const int64_t quarters = (8 * k + n) / (2 * n);
  Complex root = std::polar(1.0, -std::numbers::pi / 2 * (4 * k - quarters * n) / n);
  for (int64_t i = 0; i < quarters % 4; ++i) root = {root.imag(), -root.real()};
  return root;
}

void Conjugate(std::span<Complex> values) {
  for (Complex& value : values) value = std::conj(value);
}

// The forward transform of one length. One that is no power of two is written as a convolution
// with a chirp (Bluestein), which is done at a length that is.
class Transform {
 public:
  explicit Transform(int64_t length) {
    const bool is_direct = std::has_single_bit<uint64_t>(length);
    const int64_t padded = is_direct ? length : std::bit_ceil<uint64_t>(2 * length - 1);
    for (int64_t k = 0; k < padded / 2; ++k) roots_.push_back(Root(k, padded));
    if (is_direct) return;
    filter_.resize(padded);
    for (int64_t k = 0; k < length; ++k) {
      chirp_.push_back(Root(__int128{k} * k % (2 * length), 2 * length));
      filter_[k] = filter_[(padded - k) % padded] =
          std::conj(chirp_[k]) / static_cast<double>(padded);
    }
    Butterflies(filter_);
  }

  void Run(std::span<Complex> x) {
    if (chirp_.empty()) return Butterflies(x);
    scratch_.assign(filter_.size(), 0);
    for (size_t k = 0; k < x.size(); ++k) scratch_[k] = x[k] * chirp_[k];
    Butterflies(scratch_);
    for (size_t k = 0; k < scratch_.size(); ++k) scratch_[k] = std::conj(scratch_[k] * filter_[k]);
    Butterflies(scratch_);
    for (size_t k = 0; k < x.size(); ++k) x[k] = std::conj(scratch_[k]) * chirp_[k];
  }

 private:
  void Butterflies(std::span<Complex> x) const {
    const size_t n = x.size();
    for (size_t i = 1, reversed = 0; i < n; ++i) {
      size_t bit = n / 2;
      for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
      reversed |= bit;
      if (i < reversed) std::swap(x[i], x[reversed]);
    }
    for (size_t half = 1; half < n; half *= 2) {
      const size_t step = n / (2 * half);
      for (size_t start = 0; start < n; start += 2 * half) {
        for (size_t k = 0; k < half; ++k) {
          const Complex odd = x[start + half + k] * roots_[k * step];
          x[start + half + k] = x[start + k] - odd;
          x[start + k] += odd;
        }
      }
    }
  }

  std::vector<Complex> roots_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
  std::vector<Complex> scratch_;
};

Status TransformAlong(Literal& array, int64_t dimension, bool is_inverse, Budget& budget) {
  const Dims order = ToBack(array.shape().rank(), dimension);
  const int64_t length = array.dims()[dimension];
  RETURN_IF_ERROR(budget.Fit(sizeof(Complex) * (2.0 * array.element_count() + 11.0 * length)));
  array = Transpose(array, order);
  Transform transform(length);
  for (int64_t start = 0; start < array.element_count(); start += length) {
    RETURN_IF_ERROR(budget.Spend(1.0 * length * std::bit_width<uint64_t>(length)));
    const std::span row = array.mutable_data<Complex>().subspan(start, length);
    if (is_inverse) Conjugate(row);
    transform.Run(row);
    if (!is_inverse) continue;
    for (Complex& value : row) value = std::conj(value) / static_cast<double>(length);
  }
  array = Transpose(array, InversePermutation(order));
  return OkStatus();
}

// The whole spectrum of a real signal, from its first half.
Literal Mirror(const Literal& half, const Dims& dims) {
  Literal whole = Literal::Uninitialized(Type::kC128, dims);
  const int64_t length = dims.back();
  const int64_t given = half.dims().back();
  for (int64_t row = 0; row < whole.element_count() / length; ++row) {
    const std::span in = half.data<Complex>().subspan(row * given, given);
    const std::span out = whole.mutable_data<Complex>().subspan(row * length, length);
    for (int64_t k = 0; k < length; ++k) out[k] = k < given ? in[k] : std::conj(in[length - k]);
  }
  return whole;
}

}  // namespace

StatusOr<Literal> EvalFft(Operation& op) {
  if (op.operands[0].element_count() == 0) return Literal::Zeros(op.instruction.shape);
  const auto kind = op.instruction.attributes.as<FftType>(Attr::kFftType);
  const bool is_inverse = kind == FftType::kIfft || kind == FftType::kIrfft;
  RETURN_IF_ERROR(op.budget().Fit(2.0 * sizeof(Complex) * op.operands[0].element_count()));
  Literal array = Convert(op.operands[0], Type::kC128);
  const int64_t rank = array.shape().rank();
  for (int64_t d = rank - std::ssize(op.list(Attr::kFftLength)); d < rank; ++d) {
    if (kind == FftType::kIrfft && d == rank - 1) array = Mirror(array, op.dims());
    RETURN_IF_ERROR(TransformAlong(array, d, is_inverse, op.budget()));
  }
  if (kind == FftType::kRfft) array = Extract(array, View::RowMajor(array.dims()), op.dims());
  return Convert(array, op.type());
}

}  // namespace hlod::eval
