// How the emulator runs launches, and what it reports of them.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "gpu/emulator/checks/traffic.h"

namespace hlod {

struct LaunchReport {
  std::string kernel;
  int64_t blocks = 0;
  int64_t blocks_run = 0;
  emulator::Traffic traffic;  // Of the blocks that ran.
};

// Picks the blocks of a launch to run, by their position with x counting fastest.
using BlockSampler = std::function<std::vector<int64_t>(int64_t blocks)>;

// Up to `count` blocks, from the first to the last.
BlockSampler EvenlySpacedBlocks(int64_t count);

// Whether the variable is 1.
bool EnvironmentAsksFor(const char* variable);

struct EmulatorOptions {
  // Decides how blocks and warps interleave.
  uint64_t seed = 0;
  // How many blocks of a kernel with atomics or volatile accesses run side by side.
  int resident_blocks = 8;
  // A warp that takes more branches than this is in an endless loop.
  int64_t max_branches = int64_t{1} << 28;
  // With a sampler, memory that was never written reads as zero, and library steps are skipped.
  BlockSampler sample_blocks;
  // Traffic is only counted if this is set.
  std::function<void(const LaunchReport&)> on_launch;
  // Gains the mnemonic of every instruction that runs, and a line for each layout that a descriptor
  // or a tensor map gives.
  std::set<std::string>* forms = nullptr;
  // Threads that write one place by the same instruction are taken to write the same value.
  bool allows_repeated_stores = false;
  // Approximate instructions and tensor cores err as far as the PTX manual allows.
  bool worst_case = EnvironmentAsksFor("HLOD_EMULATOR_WORST_CASE");
  // As Mechanisms::portable_kernels.
  bool portable_kernels = EnvironmentAsksFor("HLOD_PORTABLE_KERNELS");
};

}  // namespace hlod
