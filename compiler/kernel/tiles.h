// How the operands of tensor cores lie in shared memory, and how they get there.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "compiler/hlo/shape.h"
#include "compiler/kernel/graph.h"
#include "config/target.h"

namespace hlod {

// Tensor cores take a matrix's features in multiples of this.
inline constexpr int64_t kFeatureStep = 16;
// In a portable kernel, a streamed matrix has one tile in use and one on its way.
inline constexpr int64_t kStreamStages = 2;

// A matrix of positions by features, as lines whose neighbours start in different banks. For
// `mma.sync` the lines are padded. For `wgmma` they are cut into panels of `swizzle_bytes`, within
// which each line has its pieces of 16 bytes in another order.
struct TileLayout {
  TileLayout(Type type, int64_t positions, int64_t features, bool is_transposed);
  TileLayout Swizzled() const;

  int64_t bytes() const;
  int64_t panel_length() const { return swizzle_bytes / ByteWidth(type); }

  Type type;
  bool is_transposed;  // Whether a line holds one feature, rather than one position.
  int64_t lines;
  int64_t length;
  int64_t pitch;
  int64_t swizzle_bytes = 0;
};

// A matrix that a block passes over a tile at a time.
struct StreamedMatrix {
  // One of the kernel's variables. From `extent` on, the matrix is zero or of no account.
  struct Side {
    int64_t variable;
    int64_t extent;
  };

  NodeId element;
  TileLayout layout;
  Side positions;
  Side features;
};

// An input from which the copy engine takes a streamed matrix's tiles, a panel at a time.
// Dimensions count from the one along a line, and the next is the one across the lines.
struct BulkSource {
  int64_t matrix = 0;  // Its place among the streamed.
  int64_t input = 0;
  int64_t offset = 0;  // In bytes, like the strides.
  int64_t element_bytes = 0;
  Dims extents;
  Dims strides;  // Of all but the first.
  Position coordinates;
  int64_t panel_length = 0;
  int64_t lines = 0;
};

// Those of the matrices that lie plainly in memory, with lines at multiples of 16 bytes.
std::vector<BulkSource> BulkSources(const Graph& graph, std::span<const StreamedMatrix> matrices);

// The shape of a kernel that multiplies with `wgmma`, which only sm_90 has. Its streamed tiles pass
// through a ring of `stages`. A group of four warps, a consumer, has 64 rows of each product.
struct Warpgroups {
  static constexpr int kOnlySm = 90;
  static constexpr int64_t kThreads = 128;
  static constexpr int64_t kRows = 64;
  // Two for each stage, which follow the ring in shared memory.
  static constexpr int64_t kMbarrierBytes = 8;

  static bool CanMultiply(Type type, const Target& target) {
    return target.sm == kOnlySm && (type == Type::kBF16 || type == Type::kF16);
  }

  int64_t consumers = 1;
  int64_t stages = 2;
  int64_t resident_blocks = 1;
  // One more warp does nothing but start copies, and the consumers need not keep in step. Only if
  // the copy engine takes every streamed matrix.
  bool has_producer = false;
  std::vector<BulkSource> bulk_sources;

  int64_t consumer_threads() const { return consumers * kThreads; }
  int64_t threads() const { return consumer_threads() + (has_producer ? kWarpSize : 0); }
  int64_t registers() const;  // For each thread.
  int64_t RingBytes(std::span<const StreamedMatrix> matrices) const;
  // Whether `resident_blocks` blocks can each have so much.
  bool HasRoomFor(int64_t shared_bytes, const Target& target) const;
};

}  // namespace hlod
