// All that the code generator knows of a kernel. It holds no names and no addresses, so equal work
// has an equal description wherever it occurs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/kernel/attention_parts.h"
#include "compiler/kernel/graph.h"
#include "compiler/kernel/schedule.h"
#include "compiler/kernel/tiles.h"
#include "support/status.h"

namespace hlod {

// A reducer or a comparator: nodes that depend on nothing but its parameters, which are kGiven.
struct Function {
  std::vector<NodeId> parameters;
  std::vector<NodeId> results;
};

// Work that threads do together along a variable. The schedule says what it is: a reduction, a
// scan, a sort or a sum of products. `results` are kGiven nodes for the rest of the graph to use.
struct Reduction {
  Function function;
  std::vector<NodeId> terms;
  std::vector<NodeId> inits;
  std::vector<NodeId> results;
  // In a row schedule: it runs over the block's rows, and has a result for each term.
  bool across_rows = false;
};

struct Store {
  int64_t output = 0;
  Index index;
  NodeId value = kNoNode;
  NodeId guard = kTrue;
  // If it has results, the element atomically becomes combiner(element, value).
  Function combiner;
};

// Work on scalars that is not worth a launch of its own. A kernel's first thread does it, whatever
// the schedule.
struct Riders {
  std::vector<Store> stores;
  // How many of the kernel's arrays are theirs. Those are the last, and no schedule sees them.
  int64_t inputs = 0;
  int64_t outputs = 0;
};

// In a kernel's general form: where a variable ends in a launch, if the schedule has to know.
// Either index is 0 where it need not.
struct Limit {
  int64_t variable = 0;
  Index extent;  // For a guard.
  Index turns;   // Of the loop along it.
};

struct Kernel {
  int64_t inputs = 0;
  int64_t outputs = 0;
  Graph graph;
  std::vector<Reduction> reductions;  // Each after those that it depends on.
  std::vector<Store> stores;
  Riders riders;

  // Loads that the schedule treats specially.
  std::vector<NodeId> transposed;  // They pass through a tile of shared memory.
  std::vector<NodeId> held;  // A row of each waits in shared memory from one pass to the next.
  std::vector<NodeId> prefetches;  // Nothing uses them: they fill the cache for a later iteration.

  std::optional<AttentionParts> attention;

  // Of a kernel that runs a whole loop.
  std::vector<Phase> phases;
  std::vector<Kernel> parts;
  std::vector<Placement> arrays;

  int64_t arguments = 0;  // Words of 32 bits, after the addresses.
  std::vector<Limit> limits;

  Schedule schedule;
  int64_t blocks = 1;
  int64_t threads = 1;
  int64_t dynamic_shared_bytes = 0;
  // One launch can do the same work on several sets of buffers, one for each y of its grid. It
  // takes every copy's inputs and then every copy's outputs, as one table.
  int64_t copies = 1;

  // A kernel that uses Hopper's own instructions has both. The other kernel does the same work, on
  // the same arrays, for the GPUs that came later.
  std::optional<Warpgroups> warpgroups;
  std::vector<Kernel> portable;
};

// From Hopper on, a kernel begins by waiting for the one before it. So it can be launched while
// that is still running, which hides the time that a launch takes.
constexpr bool StartsEarly(int sm) { return sm >= 90; }

// The nodes whose values leave the graph: into stores and reductions.
std::vector<NodeId> Roots(const Kernel& kernel);
// Those, the reducers' and all that they need, in ascending order. That keeps the results of a
// reduction behind its terms.
std::vector<NodeId> NeededNodes(const Kernel& kernel);
// The nodes that a store needs.
std::vector<NodeId> Roots(const Graph& graph, const Store& store);

// For each node: how many reductions, one after another, its value has to wait for.
std::vector<int> ReductionDepths(const Kernel& kernel);
// The pass over the terms in which a store or a reduction can be done.
int DepthOf(std::span<const NodeId> roots, const std::vector<int>& depths);

// Whether anything that varies along the terms, the second variable, waits for a reduction.
bool RevisitsTerms(const Kernel& kernel);

// The distinct operations of its graph, in order, such as "f32 exponential".
std::vector<std::string> OperationNames(const Kernel& kernel);

// Descriptions are keyed by the compiler's identity, so only their writer ever reads them.
std::string Serialize(const Kernel& kernel);
StatusOr<Kernel> ParseKernel(std::string_view description);

// The name of the entry point: the schedule, and the start of the description's digest.
std::string KernelName(const Schedule& schedule, std::string_view description);

}  // namespace hlod
