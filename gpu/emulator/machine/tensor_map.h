// What tells the copy engine the shape of an array in global memory, and of the boxes to copy.
#pragma once

#include <cstdint>
#include <vector>

#include "support/status.h"

namespace hlod::emulator {

// As a kernel's parameter.
inline constexpr uint64_t kTensorMapBytes = 128;
inline constexpr uint64_t kTensorMapAlignment = 64;

// The arguments of cuTensorMapEncodeTiled. Dimensions count from the innermost.
struct TensorMap {
  int buffer = 0;  // Among the launch's inputs and then its outputs.
  uint64_t offset = 0;
  int element_bytes = 0;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;  // In bytes, of all but the innermost.
  std::vector<int64_t> box;
  int swizzle_bytes = 0;
};

// Whether the driver would take it, for a buffer at this address.
Status CheckTensorMap(const TensorMap& map, uint64_t buffer_address);

}  // namespace hlod::emulator
