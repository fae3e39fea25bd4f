// How the updates of a scatter share an element. The passes, the planner and the code generator all
// ask here.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/hlo/module.h"
#include "compiler/kernel/kernel.h"
#include "config/target.h"

namespace hlod {

// The elements of the updates that one index stands for.
int64_t WindowSize(const Instruction& scatter);

enum class Collisions : uint8_t {
  kNone,
  kAtomic,  // An element of the one array has at most 64 bits.
  kLocked,
};
Collisions CollisionsOf(const Instruction& scatter);

// The totals of a scatter, and its updates, as equal groups that have nothing to do with another.
struct Bins {
  int64_t groups;
  int64_t totals;   // Of each group.
  int64_t updates;  // Likewise.
};
// If a known reducer meets many updates of few totals, which fit a block's shared memory as words.
std::optional<Bins> BinsOf(const Instruction& scatter, const Target& target);

// How a store with a combiner is made indivisible.
struct Atomic {
  enum Form : uint8_t {
    kStore,        // The combiner returns the update.
    kInstruction,  // One instruction does `opcode`.
    kOrderedBits,  // The maximum or minimum of floats, by those of integers.
    kSwap,         // A loop of compare-and-swap.
  };
  Form form = kSwap;
  Opcode opcode = Opcode::kAdd;
  int64_t vector = 1;  // How many neighbours in global memory one instruction can take.
};
Atomic AtomicOf(const Graph& graph, const Function& combiner, int sm);

}  // namespace hlod
