// The conditions of each kind of library call, and the sizes of its buffers.
#include "compiler/launch/library_support.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <limits>

#include "compiler/hlo/shape.h"
#include "compiler/hlo/type.h"

namespace hlod {
namespace {

using launch::Convolution;
using launch::Fft;
using launch::Matmul;
using launch::Matrix;
using launch::Solver;

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();
// A batch becomes a grid's third dimension.
constexpr int64_t kMaxMatmulBatch = 65535;

bool IsOneOf(uint32_t number, std::initializer_list<Type> types) {
  const std::optional<Type> type = TypeFromNumber(number);
  return type && std::ranges::find(types, *type) != types.end();
}

int64_t Width(uint32_t type) { return ByteWidth(static_cast<Type>(type)); }

bool InRange(int64_t value, int64_t low, int64_t high) { return low <= value && value <= high; }

// Whether all are positive and their product is an `int`, which is what the libraries count in.
bool CountFitsInt(const Dims& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) {
    if (!InRange(dim, 1, kMaxInt / count)) return false;
    count *= dim;
  }
  return true;
}

// From a matrix's first element to just past its last.
int64_t Extent(const Matrix& matrix, int64_t rows, int64_t columns) {
  return (rows - 1) * matrix.row_stride() + (columns - 1) * matrix.column_stride() + 1;
}

bool SupportsTypes(const Matmul& matmul, int sm) {
  const uint32_t in = matmul.lhs().type();
  const uint32_t out = matmul.result().type();
  if (TakesScale(matmul)) {
    const uint32_t other = matmul.rhs().type();
    return sm >= 89 && IsOneOf(other, {Type::kF8E4M3FN, Type::kF8E5M2}) &&
           (in != other || IsOneOf(in, {Type::kF8E4M3FN})) &&
           IsOneOf(out, {Type::kF16, Type::kBF16, Type::kF32});
  }
  if (in != matmul.rhs().type()) return false;
  if (IsOneOf(in, {Type::kF32, Type::kF64})) return out == in;
  if (IsOneOf(in, {Type::kS8})) return IsOneOf(out, {Type::kS32}) && sm >= 80;
  const bool half = IsOneOf(in, {Type::kF16}) || (IsOneOf(in, {Type::kBF16}) && sm >= 80);
  return half && (out == in || IsOneOf(out, {Type::kF32}));
}

// `alignment` is in bytes, and holds for the start of every row or column of every matrix.
bool SupportsMatrix(const Matrix& matrix, int64_t batch, int64_t rows, int64_t columns,
                    int64_t alignment) {
  const std::optional<MatrixOrder> order = OrderOf(matrix, rows, columns);
  if (!order || !CountFitsInt({order->leading_dimension, order->row_major ? rows : columns})) {
    return false;
  }
  const int64_t batch_stride = batch == 1 ? 0 : matrix.batch_stride();
  return std::ranges::all_of(Dims{matrix.offset(), batch_stride, order->leading_dimension},
                             [&](int64_t elements) {
                               return InRange(elements, 0, int64_t{1} << 40) &&
                                      elements * Width(matrix.type()) % alignment == 0;
                             });
}

// Results may lie one after another, or side by side within the leading dimension.
bool ResultsAreDisjoint(const Matmul& matmul) {
  const int64_t stride = matmul.result().batch_stride();
  if (matmul.batch() == 1 || stride >= Extent(matmul.result(), matmul.m(), matmul.n())) return true;
  const MatrixOrder order = *OrderOf(matmul.result(), matmul.m(), matmul.n());
  const int64_t contiguous = order.row_major ? matmul.n() : matmul.m();
  return stride >= contiguous &&
         (matmul.batch() - 1) * stride + contiguous <= order.leading_dimension;
}

// The kernels for bytes sum along contiguous memory in both operands, and want whole vectors. With
// so few terms no sum of integers overflows.
bool SuitsByteKernels(const Matmul& matmul) {
  return matmul.lhs().column_stride() == 1 && matmul.rhs().row_stride() == 1 &&
         matmul.result().column_stride() == 1 && matmul.m() % kLibraryAlignment == 0 &&
         matmul.n() % kLibraryAlignment == 0 && matmul.k() % kLibraryAlignment == 0 &&
         (TakesScale(matmul) || matmul.k() < (1 << 17));
}

// The dimensions of x, w and y.
std::array<Dims, 3> ArraysOf(const Convolution& convolution) {
  Dims x = {convolution.batch(), convolution.input_features()};
  Dims w = {convolution.output_features(), convolution.input_features() / convolution.groups()};
  Dims y = {convolution.batch(), convolution.output_features()};
  for (const Convolution::Dimension& dimension : convolution.dimensions()) {
    x.push_back(dimension.input_size());
    w.push_back(dimension.window());
    y.push_back(dimension.output_size());
  }
  return {x, w, y};
}

bool SupportsDimension(const Convolution::Dimension& d) {
  constexpr int64_t kMaxWindow = 8192;  // And stride and dilation.
  if (!InRange(d.stride(), 1, kMaxWindow) || !InRange(d.dilation(), 1, kMaxWindow) ||
      !InRange(d.window(), 1, kMaxWindow) || !InRange(d.input_size(), 1, kMaxInt)) {
    return false;
  }
  const int64_t reach = (d.window() - 1) * d.dilation() + 1;
  if (!InRange(d.padding(), 0, reach - 1)) return false;
  const int64_t padded = d.input_size() + 2 * d.padding();
  return padded >= reach && d.output_size() == (padded - reach) / d.stride() + 1;
}

LibraryBufferSizes SizesOf(const Matmul& matmul) {
  const auto bytes = [&](const Matrix& matrix, int64_t rows, int64_t columns) {
    return Width(matrix.type()) * (matrix.offset() + (matmul.batch() - 1) * matrix.batch_stride() +
                                   Extent(matrix, rows, columns));
  };
  LibraryBufferSizes sizes = {
      {bytes(matmul.lhs(), matmul.m(), matmul.k()), bytes(matmul.rhs(), matmul.k(), matmul.n())},
      {bytes(matmul.result(), matmul.m(), matmul.n()), 0}};
  if (matmul.has_bias()) sizes.inputs.push_back(matmul.n() * Width(matmul.result().type()));
  if (TakesScale(matmul)) sizes.inputs.push_back(ByteWidth(Type::kF32));
  return sizes;
}

LibraryBufferSizes SizesOf(const Convolution& convolution) {
  const auto [x, w, y] = ArraysOf(convolution);
  const auto bytes = [&](const Dims& dims) { return Product(dims) * Width(convolution.type()); };
  switch (convolution.kind()) {
    case Convolution::DATA_GRADIENT:
      return {{bytes(y), bytes(w)}, {bytes(x), 0}};
    case Convolution::FILTER_GRADIENT:
      return {{bytes(x), bytes(y)}, {bytes(w), 0}};
    default:
      return {{bytes(x), bytes(w)}, {bytes(y), 0}};
  }
}

LibraryBufferSizes SizesOf(const Fft& fft) {
  const Dims length(fft.length().begin(), fft.length().end());
  const int64_t real = fft.batch() * Product(length) * Width(fft.real_type());
  const int64_t half_spectrum = real / length.back() * (length.back() / 2 + 1) * 2;
  switch (fft.kind()) {
    case Fft::REAL_TO_COMPLEX:
      return {{real}, {half_spectrum}};
    case Fft::COMPLEX_TO_REAL:
      return {{}, {real, half_spectrum}};
    default:
      return {{2 * real}, {2 * real}};
  }
}

LibraryBufferSizes SizesOf(const Solver& solver) {
  const int64_t m = solver.m();
  const int64_t n = solver.n();
  const int64_t r = std::min(m, n);
  const int64_t order = solver.left_side() ? m : n;
  const int64_t element = solver.batch() * Width(solver.type());
  const int64_t real = solver.batch() * ByteWidth(RealPart(static_cast<Type>(solver.type())));
  const int64_t info = solver.batch() * 4;
  const int64_t a = m * n * element;
  switch (solver.routine()) {
    case Solver::TRSM:
      return {{order * order * element}, {a}};
    case Solver::POTRF:
      return {{}, {a, info}};
    case Solver::GETRF:
      return {{}, {a, r * info, info}};
    case Solver::GEQRF:
      return {{}, {a, r * element}};
    case Solver::ORGQR:
      return {{solver.k() * element}, {a}};
    case Solver::ORMQR:
      return {{order * solver.k() * element, solver.k() * element}, {a}};
    case Solver::SYEVD:
      return {{}, {a, n * real, info}};
    case Solver::GEEV:
      return {{}, {a, 2 * n * real, a, info}};
    case Solver::GTSV:
      return {{m * element, m * element, m * element}, {a}};
    default: {
      const bool full = solver.full_matrices();
      return {{}, {a, r * real, m * (full ? m : r) * element, n * (full ? n : r) * element, info}};
    }
  }
}

std::string InWords(std::string name) {
  for (char& c : name) c = c == '_' ? ' ' : static_cast<char>(std::tolower(c));
  return name;
}

}  // namespace

std::optional<MatrixOrder> OrderOf(const Matrix& matrix, int64_t rows, int64_t columns) {
  // The stride of a dimension of one element means nothing.
  if (columns == 1 || matrix.column_stride() == 1) {
    const int64_t leading = rows == 1 ? columns : matrix.row_stride();
    if (leading >= columns) return MatrixOrder{true, leading};
  }
  if (rows == 1 || matrix.row_stride() == 1) {
    const int64_t leading = columns == 1 ? rows : matrix.column_stride();
    if (leading >= rows) return MatrixOrder{false, leading};
  }
  return std::nullopt;
}

bool TakesScale(const Matmul& matmul) {
  return IsOneOf(matmul.lhs().type(), {Type::kF8E4M3FN, Type::kF8E5M2});
}

bool LibrarySupports(const Matmul& matmul, int sm) {
  const int64_t batch = matmul.batch();
  if (!SupportsTypes(matmul, sm) || !InRange(batch, 1, kMaxMatmulBatch) ||
      !Matmul::Activation_IsValid(matmul.activation())) {
    return false;
  }
  // Only the kernels for aligned matrices are sure to have epilogues.
  const bool epilogue = matmul.has_bias() || matmul.activation() != Matmul::NONE;
  const bool has_bytes = Width(matmul.lhs().type()) == 1;
  if (has_bytes && !SuitsByteKernels(matmul)) return false;
  const int64_t alignment = epilogue || has_bytes ? kLibraryAlignment : 1;
  if (!SupportsMatrix(matmul.lhs(), batch, matmul.m(), matmul.k(), alignment) ||
      !SupportsMatrix(matmul.rhs(), batch, matmul.k(), matmul.n(), alignment) ||
      !SupportsMatrix(matmul.result(), batch, matmul.m(), matmul.n(), alignment) ||
      !CountFitsInt({matmul.m(), matmul.k()}) || !CountFitsInt({matmul.k(), matmul.n()}) ||
      !ResultsAreDisjoint(matmul)) {
    return false;
  }
  return !epilogue ||
         (OrderOf(matmul.result(), matmul.m(), matmul.n())->row_major && matmul.m() > 1 &&
          matmul.n() > 1 && matmul.lhs().type() == matmul.result().type() &&
          !IsOneOf(matmul.result().type(), {Type::kF64}));
}

bool LibrarySupports(const Convolution& convolution, int sm) {
  const bool type_ok = IsOneOf(convolution.type(), {Type::kF16, Type::kF32}) ||
                       (IsOneOf(convolution.type(), {Type::kBF16}) && sm >= 80);
  return type_ok && Convolution::Kind_IsValid(convolution.kind()) &&
         InRange(convolution.dimensions_size(), 2, 3) && convolution.groups() >= 1 &&
         convolution.input_features() % convolution.groups() == 0 &&
         convolution.output_features() % convolution.groups() == 0 &&
         std::ranges::all_of(convolution.dimensions(), SupportsDimension) &&
         std::ranges::all_of(ArraysOf(convolution), CountFitsInt);
}

bool LibrarySupports(const Fft& fft, int /*sm*/) {
  Dims dims(fft.length().begin(), fft.length().end());
  if (!InRange(std::ssize(dims), 1, 3) || std::ranges::min(dims) < 2) return false;
  dims.push_back(fft.batch());
  return Fft::Kind_IsValid(fft.kind()) && IsOneOf(fft.real_type(), {Type::kF32, Type::kF64}) &&
         CountFitsInt(dims);
}

bool LibrarySupports(const Solver& solver, int /*sm*/) {
  const int64_t m = solver.m();
  const int64_t n = solver.n();
  const int64_t order = solver.left_side() ? m : n;
  if (!IsOneOf(solver.type(), {Type::kF32, Type::kF64, Type::kC64, Type::kC128}) ||
      !Solver::Transpose_IsValid(solver.transpose()) || !CountFitsInt({solver.batch(), m, n})) {
    return false;
  }
  const bool vectors_fit = !solver.full_matrices() || (CountFitsInt({solver.batch(), m, m}) &&
                                                       CountFitsInt({solver.batch(), n, n}));
  switch (solver.routine()) {
    case Solver::TRSM:
      return CountFitsInt({solver.batch(), order, order});
    case Solver::POTRF:
    case Solver::SYEVD:
    case Solver::GEEV:
      return m == n;
    case Solver::GETRF:
    case Solver::GEQRF:
      return true;
    case Solver::ORGQR:
      return m >= n && InRange(solver.k(), 1, n);
    case Solver::ORMQR:
      return solver.k() <= order && CountFitsInt({solver.batch(), order, solver.k()});
    case Solver::GESVDJ:
      return vectors_fit;
    case Solver::GESVD:
      return vectors_fit && m >= n;
    case Solver::GTSV:
      return m >= 3;
    default:
      return false;
  }
}

bool LibrarySupports(const launch::LibraryCall& call, int sm) {
  if (call.has_matmul()) return LibrarySupports(call.matmul(), sm);
  if (call.has_convolution()) return LibrarySupports(call.convolution(), sm);
  if (call.has_fft()) return LibrarySupports(call.fft(), sm);
  return call.has_solver() && LibrarySupports(call.solver(), sm);
}

int64_t WorkspaceBytes(const Matmul& /*matmul*/, int /*sm*/) { return 4 * kMiB; }

int64_t WorkspaceBytes(const Convolution& /*convolution*/, int /*sm*/) { return 8 * kMiB; }

LibraryBufferSizes BufferSizes(const launch::LibraryCall& call) {
  if (call.has_matmul()) return SizesOf(call.matmul());
  if (call.has_convolution()) return SizesOf(call.convolution());
  if (call.has_fft()) return SizesOf(call.fft());
  return SizesOf(call.solver());
}

std::string LibraryCallName(const launch::LibraryCall& call) {
  if (call.has_matmul()) return "cuBLASLt matmul";
  if (call.has_convolution()) {
    return "cuDNN " + InWords(Convolution::Kind_Name(call.convolution().kind())) + " convolution";
  }
  if (call.has_fft()) return "cuFFT " + InWords(Fft::Kind_Name(call.fft().kind()));
  const Solver::Routine routine = call.solver().routine();
  const char* library = routine == Solver::TRSM   ? "cuBLAS "
                        : routine == Solver::GTSV ? "cuSPARSE "
                                                  : "cuSOLVER ";
  return library + InWords(Solver::Routine_Name(routine));
}

}  // namespace hlod
