// Which batches of matrices the libraries take in one call. The runtime makes its calls by this,
// and the compiler counts on it.
#pragma once

#include <cstdint>

#include "compiler/launch/library_call.pb.h"

namespace hlod {

// The largest that cuSOLVER's batched Jacobi methods are made for.
inline constexpr int64_t kMaxBatchedJacobiOrder = 32;

// If not, there is a call for each matrix.
bool HasBatchedRoutine(const launch::Solver& solver);

}  // namespace hlod
