// Counts the instructions and the accesses of threads that go over a kernel's graph.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/hlo/shape.h"
#include "compiler/kernel/kernel.h"
#include "compiler/timing/work.h"

namespace hlod::timing {

// One pass of a schedule over some of the graph, and how it lays its threads over the variables.
struct Sweep {
  struct Move {
    int64_t variable = 0;
    int64_t step = 0;
  };

  // How many of a thread's vectors differ in something that depends on these variables.
  double Steps(VariableSet variables) const;

  std::vector<NodeId> roots;
  std::vector<const Store*> stores;
  std::vector<NodeId> on_chip;  // Loads that it finds in shared memory.
  double threads = 1;           // In all blocks.
  std::vector<double> each;     // For each variable, how many of its values a thread takes.

  // A thread takes `vector` neighbours along a variable, and `lanes` threads lie side by side.
  int64_t along = 0;
  int64_t vector = 1;
  int64_t lanes = kWarpSize;
  Move across;               // From those lanes to the next of the warp.
  Move next;                 // From a thread's vector to its next, if it has more than one.
  int64_t warps = 1;         // Of a block, each of which is a step of `next` after the one before.
  bool aligns_rows = false;  // Whether it skips to the first aligned element of each row.
  // Of a resident loop: the variable after the kernel's own is the band.
  bool is_phase = false;
  bool has_constant_indices = false;
  // Whether an array that it goes over several times is gone from the cache in between.
  bool repeats_late = true;
};

// Each of the threads takes one point of all that the kernel reduces and stores.
Sweep WholeGraph(const Kernel& kernel, double threads, const Dims& extents);

// What one thread of a sweep does.
struct ThreadWork {
  double instructions = 0;
  double arithmetic = 0;    // Those of them that the program asks for.
  double loaded_words = 0;  // For each point.
  int load_depth = 0;       // How many loads wait for one another.
  double missed_share = 0;  // Of its sectors, those that the L1 cache does not have.
};

// Adds a sweep's counts to `work`. In a part of a resident loop, `places` says where the arrays
// are.
ThreadWork AddSweep(const Kernel& kernel, const Dims& extents, const Sweep& sweep,
                    const Rates& rates, Work& work, std::span<const Placement> places = {});

// Of one call.
double InstructionsOf(const Graph& graph, const Function& function, const Rates& rates);

}  // namespace hlod::timing
