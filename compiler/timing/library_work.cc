// Guesses how the libraries tile their problems. Only the rates of large products are measured.
#include "compiler/timing/library_work.h"

#include <algorithm>
#include <cmath>

#include "compiler/hlo/shape.h"
#include "compiler/launch/library_support.h"
#include "compiler/launch/solver_batches.h"

namespace hlod::timing {
namespace {

// The libraries' kernels are large, and start slowly.
constexpr double kLaunchesOfACall = 2;
constexpr double kMemoryEfficiency = 0.85;

struct Problem {
  Type type;
  bool on_tensor_cores;
  double batch;
  double m;
  double n;
  double k;
};

// The library takes the tile that should be quickest, and cuts k where tiles are too few.
void AddProducts(Work& work, const Problem& problem, double efficiency, const Rates& rates) {
  struct Tile {
    double small;
    double large;
    double efficiency;
  };
  constexpr Tile kTiles[] = {{128, 256, 1},  {128, 128, 0.92}, {64, 128, 0.75},
                             {64, 64, 0.55}, {16, 64, 0.2},    {16, 16, 0.06}};
  constexpr double kLeastPiece = 512;
  // A tile's first loads and its stores take as long as this much more of k.
  constexpr double kIdleDepth = 32;
  const double peak = rates.ProductsPerCycle(problem.type, problem.on_tensor_cores);
  const auto [small, large] = std::minmax(problem.m, problem.n);
  double least = HUGE_VAL;
  for (const Tile& tile : kTiles) {
    const double tiles =
        problem.batch * std::ceil(small / tile.small) * std::ceil(large / tile.large);
    const double pieces = std::clamp(std::floor(rates.multiprocessors / tiles), 1.0,
                                     std::max(problem.k / kLeastPiece, 1.0));
    const double waves = std::ceil(tiles * pieces / rates.multiprocessors);
    // Without tensor cores, even a small tile has enough arithmetic for its loads.
    const double fed =
        problem.on_tensor_cores ? tile.efficiency : std::min(4 * tile.efficiency, 1.0);
    least =
        std::min(least, waves * tile.small * tile.large * (problem.k / pieces + kIdleDepth) / fed);
  }
  const double cycles = least * rates.multiprocessors / (peak * efficiency);
  if (problem.on_tensor_cores) {
    work.tensor_cycles += cycles;
  } else {
    work.instructions += cycles * rates.InstructionsPerCycle();
  }
  work.least_cycles += problem.batch * problem.m * problem.n * problem.k / peak;
}

bool UsesTensorCores(Type type, bool allow_tf32) {
  return RealPart(type) != Type::kF32 || allow_tf32;
}

void Count(Work& work, const launch::Matmul& call, const Rates& rates) {
  // Matrices whose lines do not start at multiples of 16 bytes get older, slower kernels.
  constexpr double kUnaligned = 0.3;
  const auto type = static_cast<Type>(call.lhs().type());
  bool is_aligned = true;
  const auto add = [&](size_t array, const launch::Matrix& matrix, double elements) {
    const int64_t width = ByteWidth(static_cast<Type>(matrix.type()));
    const double batch = matrix.batch_stride() == 0 ? 1 : call.batch();
    work.arrays[array] = Traffic::Of(batch * elements * width);
    is_aligned &= std::max(matrix.row_stride(), matrix.column_stride()) * width % 16 == 0;
  };
  add(0, call.lhs(), 1.0 * call.m() * call.k());
  add(1, call.rhs(), 1.0 * call.k() * call.n());
  add(work.arrays.size() - 2, call.result(), 1.0 * call.m() * call.n());
  work.arrays.back() = {};  // The workspace.
  const bool on_tensor_cores = UsesTensorCores(type, call.allow_tf32());
  AddProducts(
      work,
      {type, on_tensor_cores, 1.0 * call.batch(), 1.0 * call.m(), 1.0 * call.n(), 1.0 * call.k()},
      kProductEfficiency * (is_aligned || !on_tensor_cores ? 1 : kUnaligned), rates);
}

// As a product whose operand is gathered on the way.
void Count(Work& work, const launch::Convolution& call, const Rates& rates) {
  constexpr double kEfficiency = 0.55;
  work.arrays.back() = {};
  const auto type = static_cast<Type>(call.type());
  double places = call.batch();
  double window = 1;
  for (const launch::Convolution::Dimension& dimension : call.dimensions()) {
    places *= dimension.output_size();
    window *= dimension.window();
  }
  const double inputs = 1.0 * call.input_features() / call.groups();
  const double outputs = 1.0 * call.output_features() / call.groups();
  if (inputs == 1 && call.groups() > 1) {
    // A depthwise one has no reuse to speak of.
    constexpr double kInstructionsOfAProduct = 3;
    work.instructions += kInstructionsOfAProduct * places * window * call.output_features();
    return;
  }
  const double padded = RoundUp(inputs, 16 / ByteWidth(type));
  Problem problem{type,
                  UsesTensorCores(type, call.allow_tf32()),
                  1.0 * call.groups(),
                  places,
                  outputs,
                  window * padded};
  if (call.kind() == launch::Convolution::DATA_GRADIENT) {
    problem.n = padded;
    problem.k = window * outputs;
  } else if (call.kind() == launch::Convolution::FILTER_GRADIENT) {
    std::swap(problem.m, problem.k);
  }
  AddProducts(work, problem, kEfficiency, rates);
  work.least_cycles *= inputs / padded;
}

// cuFFT has kernels for the primes up to 127.
bool HasLargeFactor(int64_t length) {
  for (int64_t factor = 2; factor <= 127; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length > 1;
}

// A pass over the array for each dimension, and two for one that a block cannot hold. A length
// with a large factor becomes a convolution: two transforms of at least twice that length.
void Count(Work& work, const launch::Fft& call, const Rates&) {
  constexpr int64_t kBlockLength = 1 << 14;
  double passes = 0;
  double elements = call.batch();
  double levels = 0;
  for (const int64_t length : call.length()) {
    const double transforms = HasLargeFactor(length) ? 2 * 2 : 1;
    passes += transforms * (length > kBlockLength ? 2 : 1);
    elements *= length;
    levels += transforms * std::bit_width<uint64_t>(length);
  }
  work.launches *= passes;
  work.memory_efficiency /= passes;
  const bool is_real =
      call.kind() == launch::Fft::REAL_TO_COMPLEX || call.kind() == launch::Fft::COMPLEX_TO_REAL;
  work.instructions = (is_real ? 2 : 4) * elements * levels;
}

// Guesses, of the size that users of an A100 report.
struct SolverCosts {
  // A call, whether for one matrix or for a batch, goes from column to column.
  double launches;
  double column_us;
  double products;  // Of a large matrix, for each column and element.
  // The instructions of a batched routine for each column of a matrix: once, and for each element.
  double column_instructions = 0;
  double element_instructions = 0;
};

SolverCosts CostsOf(launch::Solver::Routine routine) {
  using launch::Solver;
  switch (routine) {
    case Solver::TRSM:
      return {6, 0.15, 0.5, 6e3, 2};
    case Solver::POTRF:
      return {12, 0.3, 1.0 / 6, 1e4, 2};
    case Solver::GETRF:
      return {16, 1.5, 1.0 / 3, 6e3, 10};
    case Solver::GEQRF:
      return {24, 2.5, 2.0 / 3, 4e4, 40};
    case Solver::ORGQR:
    case Solver::ORMQR:
      return {40, 1, 1};
    case Solver::SYEVD:
      return {100, 10, 4, 3e5, 400};
    case Solver::GESVDJ:
      return {80, 25, 40, 4e5, 600};
    case Solver::GESVD:
      return {120, 55, 12};
    case Solver::GTSV:
      return {40, 0, 20};
    default:
      return {400, 150, 20};
  }
}

// The runtime makes a call for each matrix, unless the library has a routine for the batch.
void Count(Work& work, const launch::Solver& call, const Rates& rates) {
  using launch::Solver;
  constexpr double kEfficiency = 0.3;
  // A batched routine stays on the chip from one column to the next.
  constexpr double kBatchedShare = 0.25;
  const SolverCosts costs = CostsOf(call.routine());
  double columns = std::min(call.m(), call.n());
  if (call.routine() == Solver::TRSM) columns = call.left_side() ? call.m() : call.n();
  if (call.routine() == Solver::ORGQR || call.routine() == Solver::ORMQR) columns = call.k();
  if (call.routine() == Solver::GTSV) columns = 1;
  const double elements = 1.0 * call.m() * call.n();
  const double peak = rates.ProductsPerCycle(static_cast<Type>(call.type()), false);
  const double cycles = costs.products * call.batch() * columns * elements / peak;
  work.least_cycles = cycles / std::max(costs.products, 1.0) / 2;
  const bool is_batched = HasBatchedRoutine(call);
  const double calls = is_batched ? kBatchedShare : call.batch();
  work.launches = calls * costs.launches;
  work.serial_cycles = calls * columns * costs.column_us * rates.cycles_per_us;
  work.instructions = cycles / kEfficiency * rates.InstructionsPerCycle();
  if (is_batched) {
    const double of_column = costs.column_instructions + costs.element_instructions * elements;
    work.instructions = std::max(work.instructions, call.batch() * columns * of_column);
  }
}

}  // namespace

Work WorkOf(const launch::LibraryCall& call, const Target& target) {
  const Rates rates = RatesOf(target);
  Work work{.launches = kLaunchesOfACall, .memory_efficiency = kMemoryEfficiency, .round_trips = 2};
  const LibraryBufferSizes sizes = BufferSizes(call);
  for (const int64_t bytes : Concat(sizes.inputs, sizes.outputs))
    work.arrays.push_back(Traffic::Of(bytes));
  if (call.has_matmul()) Count(work, call.matmul(), rates);
  if (call.has_convolution()) Count(work, call.convolution(), rates);
  if (call.has_fft()) Count(work, call.fft(), rates);
  if (call.has_solver()) Count(work, call.solver(), rates);
  return work;
}

double LibraryUs(const launch::LibraryCall& call, const Target& target) {
  return TimeOf(WorkOf(call, target), RatesOf(target)).us;
}

}  // namespace hlod::timing
