// Multiplies in tiles that fit the registers and the caches, or by rows where those do not pay.
#include "compiler/eval/matmul.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>
#include <vector>

#include "compiler/eval/elements/conversion.h"

// A second copy of a function for processors with AVX and FMA, chosen when the program loads.
#ifdef __x86_64__
#define HLOD_ALSO_FOR_FMA __attribute__((target_clones("fma", "default")))
#else
#define HLOD_ALSO_FOR_FMA
#endif

namespace hlod::eval {
namespace {

// A tile of the result fills twelve 32-byte registers, and the panels that feed it the caches.
constexpr int64_t kTileRows = 6;
template <typename T>
constexpr int64_t kTileColumns = 64 / sizeof(T);
constexpr int64_t kPanelDepth = 256;
constexpr int64_t kPanelRows = 16 * kTileRows;
constexpr int64_t kPanelColumns = 2048;

template <typename T>
using Tile = std::array<std::array<T, kTileColumns<T>>, kTileRows>;

template <typename T>
[[gnu::always_inline]] inline void MultiplyStrips(const T* a, const T* b, int64_t depth,
                                                  Tile<T>& result) {
  Tile<T> sums = {};
  for (int64_t k = 0; k < depth; ++k, a += kTileRows, b += kTileColumns<T>) {
#pragma GCC unroll 6
    for (int64_t i = 0; i < kTileRows; ++i) {
#pragma GCC unroll 16
      for (int64_t j = 0; j < kTileColumns<T>; ++j) sums[i][j] = std::fma(a[i], b[j], sums[i][j]);
    }
  }
  result = sums;
}

HLOD_ALSO_FOR_FMA void MultiplyTile(const float* a, const float* b, int64_t depth,
                                    Tile<float>& tile) {
  MultiplyStrips(a, b, depth, tile);
}

HLOD_ALSO_FOR_FMA void MultiplyTile(const double* a, const double* b, int64_t depth,
                                    Tile<double>& tile) {
  MultiplyStrips(a, b, depth, tile);
}

// Lays `lines` rows or columns out in strips of kWidth, each in the order in which a tile reads it.
template <int64_t kWidth, typename T>
void Pack(const T* from, int64_t lines, int64_t line_stride, int64_t depth, int64_t depth_stride,
          std::vector<T>& panel) {
  panel.assign(RoundUp(lines, kWidth) * depth, 0);
  for (int64_t first = 0; first < lines; first += kWidth) {
    const int64_t width = std::min(kWidth, lines - first);
    T* strip = panel.data() + first * depth;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t i = 0; i < width; ++i) {
        strip[k * kWidth + i] = from[(first + i) * line_stride + k * depth_stride];
      }
    }
  }
}

template <typename T>
void MultiplyPanels(const T* a, int64_t rows, const T* b, int64_t columns, int64_t depth, T* c,
                    int64_t c_stride) {
  Tile<T> tile;
  for (int64_t column = 0; column < columns; column += kTileColumns<T>) {
    const int64_t width = std::min(kTileColumns<T>, columns - column);
    for (int64_t row = 0; row < rows; row += kTileRows) {
      MultiplyTile(a + row * depth, b + column * depth, depth, tile);
      for (int64_t i = 0; i < std::min(kTileRows, rows - row); ++i) {
        T* out = c + (row + i) * c_stride + column;
        for (int64_t j = 0; j < width; ++j) out[j] += tile[i][j];
      }
    }
  }
}

template <typename T>
Status MultiplyInTiles(const MatrixProduct& p, const Budget& budget) {
  const auto* a = reinterpret_cast<const T*>(p.a);
  const auto* b = reinterpret_cast<const T*>(p.b);
  auto* c = reinterpret_cast<T*>(p.c);
  std::vector<T> a_panel;
  std::vector<T> b_panel;
  for (int64_t column = 0; column < p.n; column += kPanelColumns) {
    const int64_t columns = std::min(kPanelColumns, p.n - column);
    for (int64_t k = 0; k < p.k; k += kPanelDepth) {
      const int64_t depth = std::min(kPanelDepth, p.k - k);
      Pack<kTileColumns<T>>(b + k * p.n + column, columns, 1, depth, p.n, b_panel);
      for (int64_t row = 0; row < p.m; row += kPanelRows) {
        const int64_t rows = std::min(kPanelRows, p.m - row);
        Pack<kTileRows>(a + row * p.a_row_stride + k, rows, p.a_row_stride, depth, 1, a_panel);
        MultiplyPanels(a_panel.data(), rows, b_panel.data(), columns, depth, c + row * p.n + column,
                       p.n);
        RETURN_IF_ERROR(budget.CheckClock());
      }
    }
  }
  return OkStatus();
}

template <typename Sum, typename T>
Sum InnerProduct(const T* a, const T* b, int64_t size) {
  std::array<Sum, 8> sums = {};
  int64_t i = 0;
  for (; i + std::ssize(sums) <= size; i += std::ssize(sums)) {
    for (size_t j = 0; j < sums.size(); ++j) sums[j] += Sum{a[i + j]} * Sum{b[i + j]};
  }
  Sum total = 0;
  for (const Sum sum : sums) total += sum;
  for (; i < size; ++i) total += Sum{a[i]} * Sum{b[i]};
  return total;
}

// For thin and small products, and for integers and complex numbers.
template <typename T, typename Sum = T>
Status MultiplyByRows(const MatrixProduct& p, const Budget& budget) {
  constexpr int64_t kLongRow = 1 << 12;
  const auto* b = reinterpret_cast<const T*>(p.b);
  std::vector<Sum> sums(p.n);
  for (int64_t i = 0; i < p.m; ++i) {
    const T* a = reinterpret_cast<const T*>(p.a) + i * p.a_row_stride;
    T* c = reinterpret_cast<T*>(p.c) + i * p.n;
    std::copy_n(c, p.n, sums.begin());
    if (p.n == 1) {
      sums[0] += InnerProduct<Sum>(a, b, p.k);
    } else {
      for (int64_t k = 0; k < p.k; ++k) {
        const Sum factor = a[k];
        for (int64_t j = 0; j < p.n; ++j) sums[j] += factor * Sum{b[k * p.n + j]};
      }
    }
    std::ranges::copy(sums, c);
    if (p.k * p.n >= kLongRow || i % kLongRow == kLongRow - 1) RETURN_IF_ERROR(budget.CheckClock());
  }
  return OkStatus();
}

}  // namespace

Type AccumulatorType(Type lhs, Type rhs, Type result) {
  const std::array types = {lhs, rhs, result};
  if (std::ranges::any_of(types, IsComplex)) return Type::kC128;
  const bool is_wide = std::ranges::any_of(types, [](Type type) { return BitWidth(type) == 64; });
  if (std::ranges::any_of(types, IsFloat)) return is_wide ? Type::kF64 : Type::kF32;
  return is_wide ? Type::kU64 : Type::kU32;
}

Status MultiplyAdd(const MatrixProduct& product, const Budget& budget) {
  const bool fills_tiles = product.m >= kTileRows && product.n >= 8 && product.k >= 16;
  switch (product.type) {
    case Type::kF32:
      return fills_tiles ? MultiplyInTiles<float>(product, budget)
                         : MultiplyByRows<float, double>(product, budget);
    case Type::kF64:
      return fills_tiles ? MultiplyInTiles<double>(product, budget)
                         : MultiplyByRows<double>(product, budget);
    case Type::kU32:
      return MultiplyByRows<uint32_t>(product, budget);
    case Type::kU64:
      return MultiplyByRows<uint64_t>(product, budget);
    default:
      return MultiplyByRows<Complex>(product, budget);
  }
}

}  // namespace hlod::eval
