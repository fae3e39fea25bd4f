// The table of what goes to NVIDIA's libraries (docs/libraries.md). It holds only what their
// manuals promise, because a compile has no GPU to ask. The planner generates everything else, and
// the emulator refuses it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/launch/library_call.pb.h"

namespace hlod {

// Every buffer of a library step starts at a multiple of this.
inline constexpr int64_t kLibraryAlignment = 16;

// Each matrix may be row- or column-major, and an operand's batch stride may be 0. A bias or an
// activation needs a row-major result.
// Whether it is a product of fp8, whose third input is an f32 that multiplies its sums.
bool TakesScale(const launch::Matmul& matmul);

bool LibrarySupports(const launch::Matmul& matmul, int sm);
bool LibrarySupports(const launch::Convolution& convolution, int sm);
bool LibrarySupports(const launch::Fft& fft, int sm);
bool LibrarySupports(const launch::Solver& solver, int sm);
bool LibrarySupports(const launch::LibraryCall& call, int sm);

// The size of the step's last output, which may be 0.
int64_t WorkspaceBytes(const launch::Matmul& matmul, int sm);
int64_t WorkspaceBytes(const launch::Convolution& convolution, int sm);

// How a matrix lies in memory, in the terms of BLAS.
struct MatrixOrder {
  bool row_major = true;
  int64_t leading_dimension = 0;
};
// Nullopt if neither its rows nor its columns are contiguous, or if they overlap.
std::optional<MatrixOrder> OrderOf(const launch::Matrix& matrix, int64_t rows, int64_t columns);

// The fewest bytes that each of a supported call's buffers must have.
struct LibraryBufferSizes {
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
};
LibraryBufferSizes BufferSizes(const launch::LibraryCall& call);

// The library and what it does, such as "cuBLASLt matmul".
std::string LibraryCallName(const launch::LibraryCall& call);

}  // namespace hlod
