// The table of each target's rates.
#include "compiler/timing/rates.h"

#include <algorithm>

namespace hlod::timing {
namespace {

struct Device {
  int sm;
  double megahertz;  // Under load.
  double memory_gb_per_s;
  double cache_mib;
  double cache_bytes_per_cycle;  // For each multiprocessor.
  double f32_lanes;
  double f64_lanes;
  double f64_products;
  double half_products;
  double mma_share;
};

// From NVIDIA's data sheets, but for the cache's rate and the share of `mma.sync`, which are
// guesses.
constexpr Device kDevices[] = {
    {75, 1300, 320, 4, 24, 64, 2, 2, 512, 1},             // T4
    {80, 1410, 2039, 40, 26, 64, 32, 64, 1024, 1},        // A100
    {86, 1695, 936, 6, 18, 128, 2, 2, 256, 1},            // RTX 3090
    {87, 1300, 205, 4, 24, 128, 2, 2, 1024, 1},           // Jetson Orin
    {89, 2520, 1008, 72, 16, 128, 2, 2, 256, 1},          // RTX 4090
    {90, 1755, 3350, 50, 24, 128, 64, 128, 2048, 0.6},    // H100
    {100, 1860, 8000, 126, 40, 128, 64, 64, 4096, 0.25},  // B200
    {103, 1860, 8000, 126, 40, 128, 2, 2, 4096, 0.25},    // B300
    {120, 2407, 1792, 96, 20, 128, 2, 2, 256, 1},         // RTX 5090
};

// What a copy of 256 MiB reaches on an H100, beside its launch.
constexpr double kMemoryEfficiency = 0.9;
// The large caches have two halves, and what is read from both is kept in both.
constexpr double kCacheShare = 0.5;

}  // namespace

double Rates::ProductsPerCycle(Type operand, bool on_tensor_cores) const {
  const Type part = RealPart(operand);
  const double parts = IsComplex(operand) ? 4 : 1;
  if (BitWidth(part) == 64) return (on_tensor_cores ? f64_products : f64_lanes) / parts;
  if (on_tensor_cores) return half_products * 2 / ByteWidth(part) / parts;
  return (IsInteger(part) ? std::min(f32_lanes, 64.0) : f32_lanes) / parts;
}

Rates RatesOf(const Target& target) {
  const Device& device = *std::ranges::find(kDevices, target.sm, &Device::sm);
  const Target& whole = *std::ranges::find(KnownTargets(), target.sm, &Target::sm);
  const double share = 1.0 * target.multiprocessors / whole.multiprocessors;
  return {.sm = target.sm,
          .multiprocessors = 1.0 * target.multiprocessors,
          .cycles_per_us = device.megahertz,
          .memory_bytes_per_us = 1e3 * device.memory_gb_per_s * kMemoryEfficiency * share,
          .cache_bytes_per_us =
              device.cache_bytes_per_cycle * device.megahertz * target.multiprocessors,
          .cache_bytes = device.cache_mib * (1 << 20) * kCacheShare * share,
          .f32_lanes = device.f32_lanes,
          .f64_lanes = device.f64_lanes,
          .f64_products = device.f64_products,
          .half_products = device.half_products,
          .mma_share = device.mma_share};
}

}  // namespace hlod::timing
