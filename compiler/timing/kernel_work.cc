// Has the schedule count one block, and lays the blocks over the GPU in waves.
#include "compiler/timing/kernel_work.h"

#include <algorithm>
#include <cmath>

#include "compiler/kernel/costs.h"
#include "compiler/timing/launch_counter.h"

namespace hlod::timing {
namespace {

// A thread finds its place, reads its parameters and ends.
constexpr double kThreadInstructions = 10;

// Every copy has its own inputs, and then every copy its own outputs.
std::vector<Traffic> ForEachCopy(const std::vector<Traffic>& arrays, const Kernel& kernel) {
  std::vector<Traffic> all;
  const auto outputs = arrays.begin() + kernel.inputs;
  for (int64_t i = 0; i < kernel.copies; ++i) all.insert(all.end(), arrays.begin(), outputs);
  for (int64_t i = 0; i < kernel.copies; ++i) all.insert(all.end(), outputs, arrays.end());
  return all;
}

}  // namespace

ThreadWork LaunchCounter::Add(const Sweep& sweep, double turns) {
  const ThreadWork thread = AddSweep(kernel, extents, sweep, rates, work);
  cycles += thread.instructions * kDependentCycles;
  round_trips += thread.load_depth * std::max(turns * std::min(4 * thread.missed_share, 1.0), 1.0);
  return thread;
}

void LaunchCounter::AddInstructions(double count) {
  work.instructions += threads * count;
  cycles += count * kDependentCycles;
}

void LaunchCounter::AddShuffles(double count) {
  AddSharedAccesses(count);
  cycles += count * kSharedRoundTripCycles / std::max(TotalWords(), 1.0);
}

void LaunchCounter::AddSharedAccesses(double count, double bytes) {
  AddInstructions(count);
  work.request_cycles +=
      threads / kWarpSize * count * std::max(bytes * kWarpSize / kLineBytes, 1.0);
}

double LaunchCounter::CombinerInstructions() const {
  double instructions = 0;
  for (const Reduction& reduction : kernel.reductions)
    instructions += InstructionsOf(kernel.graph, reduction.function, rates);
  return instructions;
}

double LaunchCounter::TotalWords() const {
  double words = 0;
  for (const Reduction& reduction : kernel.reductions) {
    for (const NodeId id : reduction.results) words += CeilDiv(ByteWidth(kernel.graph[id].type), 4);
  }
  return words;
}

double LaunchCounter::ResidentBlocks() const {
  constexpr double kMostBlocks = 32;
  constexpr double kMostRegisters = 255;
  const double block_threads = RoundUp(kernel.threads, kWarpSize);
  const double shared = std::max<double>(kernel.dynamic_shared_bytes + shared_bytes, 1);
  return std::max(
      std::floor(std::min({kMostBlocks, target.threads_per_multiprocessor / block_threads,
                           kRegisters / std::min(registers, kMostRegisters) / block_threads,
                           target.shared_bytes_per_block / shared})),
      1.0);
}

Work WorkOf(const Kernel& kernel, const Dims& extents, const Target& target) {
  LaunchCounter launch{kernel, extents, target, RatesOf(target),
                       1.0 * kernel.blocks * RoundUp(kernel.threads, kWarpSize)};
  Work& work = launch.work;
  work.arrays.resize(kernel.inputs + kernel.outputs);
  launch.AddInstructions(kThreadInstructions);
  std::visit([&](const auto& schedule) { Count(launch, schedule); }, kernel.schedule);

  const double blocks_each = 1.0 * kernel.blocks * kernel.copies / target.multiprocessors;
  const double waves = std::max(std::ceil(blocks_each) / launch.ResidentBlocks(), 1.0);
  work.busy = std::max(blocks_each, 1e-9) / std::max(std::ceil(blocks_each), 1.0);
  work.round_trips = std::max(waves * launch.round_trips,
                              launch.round_trips + (kernel.riders.stores.empty() ? 0 : 1));
  work.serial_cycles = waves * launch.cycles + (waves - 1) * kBlockStartCycles;
  work.registers = launch.registers;
  work.arrays = ForEachCopy(work.arrays, kernel);
  for (double* count : {&work.cache_bytes, &work.sectors, &work.request_cycles, &work.instructions,
                        &work.tensor_cycles, &work.least_cycles, &work.atomic_cycles}) {
    *count *= kernel.copies;
  }
  return std::move(work);
}

int64_t PointInstructions(const Kernel& kernel) {
  return std::max<int64_t>(PointCost(kernel, 1), 1);
}

double KernelUs(const Kernel& kernel, const Dims& extents, const Target& target) {
  return TimeOf(WorkOf(kernel, extents, target), RatesOf(target)).us;
}

}  // namespace hlod::timing
