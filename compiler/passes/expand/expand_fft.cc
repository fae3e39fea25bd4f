// Writes each `fft` as products with small DFT matrices, for when cuFFT is not to be used.
// A length of r * m becomes an r-point DFT, a multiplication by roots of unity and transforms of
// length m. A length with a large prime factor becomes a convolution, done by transforms of a
// power of two (Bluestein's method). The result holds complex arithmetic, for ExpandComplex.
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <optional>

#include "compiler/hlo/formula.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

constexpr int64_t kLargestRadix = 32;
constexpr int64_t kLargestPrimeRadix = 127;  // Past this, Bluestein's three transforms cost less.
constexpr int64_t kLargestTable = 4096;
constexpr int64_t kLongestTransform = int64_t{1} << 30;  // Squares of positions must fit in s64.

// The sizes of the DFTs that make up one of length `n`, if all can be small.
std::optional<Dims> Radices(int64_t n) {
  Dims radices;
  while (n > 1) {
    int64_t radix = kLargestRadix;
    while (n % radix != 0) --radix;
    if (radix == 1) {
      radix = kLargestRadix;
      while (radix <= kLargestPrimeRadix && n % radix != 0) ++radix;
      if (radix > kLargestPrimeRadix) return std::nullopt;
    }
    radices.push_back(radix);
    n /= radix;
  }
  return radices;
}

// exp(2 pi i k / n), exact at the quarter turns.
std::complex<long double> RootOfUnity(int64_t k, int64_t n) {
  std::complex<long double> root =
      std::polar(1.0L, std::numbers::pi_v<long double> / 2 * (4 * k % n) / n);
  for (int64_t turn = 0; turn < 4 * k / n; ++turn) root = {-root.imag(), root.real()};
  return root;
}

class Transformer {
 public:
  Transformer(Builder& b, Type type, bool is_inverse)
      : b_(b), type_(type), is_inverse_(is_inverse) {}

  // The unscaled transform along one dimension.
  Instruction* Along(Instruction* x, int64_t dimension) const {
    const Dims order = Concat(OtherDims(x->shape.rank(), Dims{dimension}), Dims{dimension});
    Instruction* moved = b_.Transpose(x, order);
    const int64_t n = x->dims()[dimension];
    Instruction* rows = OfRows(b_.Reshape(moved, {x->shape.element_count() / n, n}));
    return b_.Transpose(b_.Reshape(rows, moved->dims()), InversePermutation(order));
  }

 private:
  Instruction* OfRows(Instruction* x) const {
    const std::optional<Dims> radices = Radices(x->dims()[1]);
    return radices ? InStages(x, *radices) : AsConvolution(x);
  }

  // Between stages `x` is [rows, length still to transform, frequencies found so far].
  Instruction* InStages(Instruction* x, const Dims& radices) const {
    const Dims dims = x->dims();
    int64_t length = dims[1];
    for (const int64_t radix : radices) {
      const int64_t rest = length / radix;
      Instruction* matrix = Roots(Products(radix, radix) % radix, radix);
      x = b_.Reshape(x, {dims[0], radix, rest, dims[1] / length});
      x = b_.Transpose(b_.Dot(x, matrix, {{1}, {0}}, HighestPrecision()), {0, 1, 3, 2});
      if (rest > 1) {
        x = b_.Mul(x, b_.Broadcast(Roots(Products(rest, radix), length), x->dims(), {1, 2}));
      }
      length = rest;
    }
    return b_.Reshape(x, dims);
  }

  // Since jk = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution with a chirp.
  Instruction* AsConvolution(Instruction* x) const {
    const int64_t n = x->dims()[1];
    const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n - 1));
    const Formula position(b_, b_.Iota(Type::kS64, {1, n}, 1));
    Instruction* chirp = Roots(position * position % (2 * n), 2 * n);
    Instruction* zero = b_.Scalar(type_, 0);
    Instruction* taps = Conjugate({b_, chirp}).value();
    Instruction* first = b_.PadInDim(taps, zero, 1, 0, padded - 2 * n + 1);
    Instruction* filter =
        OfRows(b_.Concatenate({first, b_.Reverse(b_.SliceInDim(taps, 1, 1, n), {1})}, 1));
    Instruction* spectrum = OfRows(b_.PadInDim(TimesRow(x, chirp), zero, 1, 0, padded - n));
    Instruction* convolved =
        Transformer(b_, type_, !is_inverse_).OfRows(TimesRow(spectrum, filter));
    return (Formula(b_, TimesRow(b_.SliceInDim(convolved, 1, 0, n), chirp)) * (1.0 / padded))
        .value();
  }

  Instruction* TimesRow(Instruction* x, Instruction* row) const {
    return b_.Mul(x, b_.Broadcast(b_.Reshape(row, {x->dims()[1]}), x->dims(), {1}));
  }

  // result[i, j] = i * j
  Formula Products(int64_t rows, int64_t columns) const {
    const Type type = rows * columns <= INT32_MAX ? Type::kS32 : Type::kS64;
    const Formula row(b_, b_.Iota(type, {rows, columns}, 0));
    return row * Formula(b_, b_.Iota(type, {rows, columns}, 1));
  }

  // Powers, below `n`, of the transform's n-th root of unity. They come from tables made on the
  // host, since a device's sine of a rounded angle is less accurate; from two if one would be
  // large.
  Instruction* Roots(Formula exponents, int64_t n) const {
    if (n <= kLargestTable) return LookUp(Table(n, 1, n), exponents);
    const auto step = static_cast<int64_t>(std::sqrt(n));
    Instruction* coarse = LookUp(Table(CeilDiv(n, step), step, n), exponents / step);
    return b_.Mul(coarse, LookUp(Table(step, 1, n), exponents % step));
  }

  Instruction* Table(int64_t count, int64_t step, int64_t n) const {
    Literal table = Literal::Uninitialized(type_, {count});
    for (int64_t i = 0; i < count; ++i) {
      const std::complex<long double> root = RootOfUnity(i * step, n);
      const std::complex<double> entry(is_inverse_ ? root : std::conj(root));
      if (type_ == Type::kC128) {
        table.mutable_data<std::complex<double>>()[i] = entry;
      } else {
        table.mutable_data<std::complex<float>>()[i] = entry;
      }
    }
    return b_.Constant(std::move(table));
  }

  Instruction* LookUp(Instruction* table, Formula positions) const {
    return b_.AddInferred(Opcode::kGather, {table, positions.value()},
                          Attributes()
                              .SetList(Attr::kCollapsedDims, {0})
                              .SetList(Attr::kIndexMap, {0})
                              .SetList(Attr::kSliceSizes, {1})
                              .Set(Attr::kIndexVectorDim, std::ssize(positions.dims())));
  }

  Builder& b_;
  Type type_;
  bool is_inverse_;
};

// The whole spectrum of a real signal of length `n`, from its first half.
Instruction* Mirror(Builder& b, Instruction* half, int64_t n) {
  const int64_t last = half->shape.rank() - 1;
  if (n <= 2) return half;
  Instruction* mirrored = b.Reverse(b.SliceInDim(half, last, 1, n - n / 2), {last});
  return b.Concatenate({half, Conjugate({b, mirrored}).value()}, last);
}

StatusOr<Instruction*> Expand(const Instruction& fft, Builder& b) {
  if (fft.shape.element_count() == 0) return b.Like(&fft, 0);
  const auto kind = fft.attributes.as<FftType>(Attr::kFftType);
  const Dims& lengths = fft.list(Attr::kFftLength);
  if (std::ranges::max(lengths) > kLongestTransform) {
    return Unimplemented("a generated FFT has at most {} points in a dimension", kLongestTransform);
  }
  const bool is_inverse = kind == FftType::kIfft || kind == FftType::kIrfft;
  Instruction* x =
      kind == FftType::kRfft ? b.Convert(fft.operands[0], fft.type()) : fft.operands[0];
  const Transformer transformer(b, x->type(), is_inverse);
  const int64_t last = fft.shape.rank() - 1;

  // The real kinds transform the last dimension while it is whole, and the others while it is half.
  if (!is_inverse) x = b.SliceInDim(transformer.Along(x, last), last, 0, fft.dims().back());
  for (int64_t d = last + 1 - std::ssize(lengths); d < last; ++d) x = transformer.Along(x, d);
  if (!is_inverse) return x;
  if (kind == FftType::kIrfft) x = Mirror(b, x, lengths.back());
  const Formula signal(b, transformer.Along(x, last));
  const Formula real = signal.Apply(Opcode::kReal) / Product(lengths);
  if (kind == FftType::kIrfft) return real.value();
  return Apply(Opcode::kComplex, real, signal.Apply(Opcode::kImag) / Product(lengths)).value();
}

}  // namespace

Status ExpandFfts(Module& module) {
  return Rewrite(module, {Opcode::kFft},
                 [](Instruction& fft, Builder& b) { return Expand(fft, b); });
}

}  // namespace hlod::passes
