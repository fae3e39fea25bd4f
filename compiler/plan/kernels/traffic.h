// How a kernel touches global memory.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/kernel/kernel.h"

namespace hlod::plan {

// An input smaller than this stays in the cache, and counts as read once.
inline constexpr int64_t kCachedBytes = 1 << 20;

// The loads that the kernel needs.
std::vector<NodeId> Loads(const Kernel& kernel);

// How far an index moves when the variable goes from 0 to 1.
int64_t Stride(const Graph& graph, const Index& index, int64_t variable);

// The bytes that it reads and writes, given the extents of its variables and its buffers' sizes.
// Every pass over an input counts, unless the input is small enough to stay in the cache.
int64_t BytesMoved(const Kernel& kernel, const Dims& extents, const Dims& input_bytes,
                   const Dims& output_bytes);

// Pairs of an input and an output, by number.
using Shareable = std::vector<std::pair<int64_t, int64_t>>;

// Those for which each thread reads just the elements
// that it then writes, at `index`.
Shareable ShareablePairs(const Kernel& kernel, const Index& index);
// Likewise for the elements at `index` that a reduction's kernel has one of for each result.
Shareable ShareableResults(const Kernel& kernel, const Index& index);

}  // namespace hlod::plan
