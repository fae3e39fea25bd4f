// Counts what the loads and stores of a sweep ask of the caches and of memory.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/timing/sample.h"
#include "compiler/timing/sweep.h"

namespace hlod::timing {

struct Access {
  int64_t array = 0;  // In Work::arrays, or less than 0 in shared memory.
  const Index* index = nullptr;
  Type type = Type::kF32;
  NodeId guard = kTrue;
  bool writes = false;
  int atomic_operations = 0;  // How many each update takes.
  bool looks_first = false;   // As the maximum of floats does, which has an atomic for each sign.
};

class AccessCounter {
 public:
  AccessCounter(const Graph& graph, const Dims& extents, const Sweep& sweep, const Sample& sample)
      : graph_(graph), extents_(extents), sweep_(sweep), sample_(sample) {}

  // Returns the share of the points at which its guard holds.
  double Add(const Access& access);
  // Adds the accesses' counts to the work and to the thread's.
  void Finish(const Rates& rates, Work& work, ThreadWork& thread);

 private:
  // Accesses whose indices differ by a constant. Aligned neighbours among them are one request.
  struct Bundle {
    Access first;
    Dims values;  // Of its index.
    std::vector<bool> holds;
    double share = 1;
    Dims elements;  // All that the first thread has in one vector.
  };
  // The accesses to one array that depend on the same variables, and so share sectors.
  struct Stream {
    Dims first_sectors;
    Dims both_sectors;  // With those of the second step.
    double steps = 0;   // For each thread.
    double share = 0;
    double asked = 0;
    std::optional<Range> reach;  // In bytes.
    bool writes = false;
    bool returns = false;  // Whether it comes back to where it has been, and not soon.
  };

  void AddToStream(const Bundle& bundle, const Index& index, const Dims& values);
  int64_t Requests(const Bundle& bundle) const;
  // Returns the bytes that the warps ask for.
  double CountBundle(const Bundle& bundle, const Rates& rates, Work& work,
                     ThreadWork& thread) const;
  // Returns the bytes that they fetch from the L2 cache.
  double CountStream(const Stream& stream, const Rates& rates, Traffic& traffic) const;

  const Graph& graph_;
  const Dims& extents_;
  const Sweep& sweep_;
  const Sample& sample_;
  std::vector<Bundle> bundles_;
  absl::flat_hash_map<std::tuple<int64_t, Index, NodeId>, size_t> bundle_numbers_;
  std::map<std::pair<int64_t, VariableSet>, Stream> streams_;
};

}  // namespace hlod::timing
