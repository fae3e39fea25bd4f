// The values of a kernel's indices at a few points, which show how a warp meets memory.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/hlo/shape.h"
#include "compiler/kernel/graph.h"
#include "compiler/timing/sweep.h"

namespace hlod::timing {

// An index that is loaded from memory is taken to be random.
class Sample {
 public:
  // The points, in this order: both ends of each lane's vector, the same a step later, some from
  // all over the kernel's space, and the first lane's whole vector.
  static constexpr int64_t kEnds = int64_t{2} * kWarpSize;
  static constexpr int64_t kSpread = 16;
  static constexpr int64_t kFirstSpread = 2 * kEnds;
  static constexpr int64_t kFirstOfVector = kFirstSpread + kSpread;

  Sample(const Graph& graph, const Sweep& sweep, const Dims& extents);

  // How many different values the first lane's vector has.
  static int64_t InVector(const Dims& values);

  // At each point.
  Dims Values(const Index& index) const;
  // For how many neighbours in a vector its values are known to be a constant apart, so that they
  // can share work.
  int64_t RunLength(const Index& index) const;
  // At each point, whether a guard may hold.
  std::vector<bool> MayHold(NodeId guard) const;

 private:
  Dims RuntimeValues(const Atom& atom) const;

  const Graph& graph_;
  const int64_t vector_;
  const std::vector<Dims> points_;
  std::vector<Dims> atoms_;
  Dims run_lengths_;  // By atom.
};

int64_t Distinct(Dims values);

// A hash that is the same in every process.
uint64_t Scrambled(uint64_t x);

}  // namespace hlod::timing
