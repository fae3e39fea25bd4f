// The constants of the model of time. docs/internals/timing.md says which have been measured.
#pragma once

#include <algorithm>

#include "compiler/hlo/type.h"
#include "config/target.h"

namespace hlod::timing {

// Of a target's most common device. A shrunken Target has its share of the memory and the cache.
struct Rates {
  int sm = 0;
  double multiprocessors = 0;
  double cycles_per_us = 0;
  double memory_bytes_per_us = 0;
  double cache_bytes_per_us = 0;
  double cache_bytes = 0;  // How much of the L2 cache an array can count on.

  // For each cycle of one multiprocessor.
  double f32_lanes = 0;
  double f64_lanes = 0;
  double f64_products = 0;   // In a library, which may have tensor cores for them.
  double half_products = 0;  // Of the tensor cores, with sums in f32.
  double mma_share = 0;      // How much of that `mma.sync` can reach.

  // Four schedulers issue a warp's instruction each, and find one ready in four cycles of five.
  double InstructionsPerCycle() const { return f32_lanes < 128 ? 80 : 102; }
  // How many times as long as its count of instructions arithmetic on the type takes. That counts a
  // double for two, as on the GPUs that are built for them.
  double Slowness(Type type) const {
    return RealPart(type) == Type::kF64 ? std::max(f32_lanes / f64_lanes / 2, 1.0) : 1;
  }
  // For the whole GPU.
  double InstructionsUs(double count) const {
    return count / (InstructionsPerCycle() * multiprocessors * cycles_per_us);
  }
  double MemoryUs(double bytes) const { return bytes / memory_bytes_per_us; }
  // The multiplications that one multiprocessor can add up in a cycle, at the very most.
  double ProductsPerCycle(Type operand, bool on_tensor_cores) const;
};

Rates RatesOf(const Target& target);

// The rest is taken to be the same on every target.

// A tiny kernel inside a graph, timed on an H100.
inline constexpr double kLaunchUs = 1.04;
// A kernel fills the GPU and drains it in up to this long. From XLA's llama_decode on an H100,
// whose 312 launches take 3.5 us each beyond their traffic.
inline constexpr double kRampUs = 2.4;
// A guess at the host's wait for a condition, and at its launch of what follows.
inline constexpr double kHostTurnUs = 10;

// Guesses, of the size that microbenchmarks report. A round trip is one of a busy GPU.
inline constexpr double kMemoryRoundTripUs = 0.65;
inline constexpr double kCacheRoundTripUs = 0.2;
inline constexpr double kBlockStartCycles = 400;
inline constexpr double kBarrierCycles = 40;
inline constexpr double kSharedRoundTripCycles = 30;  // Or a shuffle.
inline constexpr double kDependentCycles = 2.5;       // From one instruction of a warp to its next.
inline constexpr double kLoneBytesPerCycle = 40;      // What one multiprocessor can fetch.
inline constexpr double kAtomicsPerCycle = 0.5;       // Sectors, for each multiprocessor.

// From NVIDIA's programming guide.
inline constexpr int64_t kSectorBytes = 32;
inline constexpr int64_t kLineBytes = 128;
inline constexpr double kNearCacheBytes = 64 << 10;  // The L1 cache, beside shared memory.
inline constexpr int64_t kRegisters = 64 << 10;      // Of a multiprocessor.

// Fitted to an H100's times. Memory and arithmetic overlap but for this share of the shorter one:
// XLA's softmax and bias_gelu against a copy.
inline constexpr double kUnhiddenShare = 0.2;
// The share of their peak at which a tuned product keeps tensor cores: cuBLAS in bf16 and TF32.
inline constexpr double kProductEfficiency = 0.78;

}  // namespace hlod::timing
