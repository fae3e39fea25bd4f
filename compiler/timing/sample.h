// The values of a kernel's indices at a few points, which show how a warp meets memory.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/hlo/shape.h"
#include "compiler/kernel/graph.h"

namespace hlod::timing {

// An index that is loaded from memory is taken to be random.
class Sample {
 public:
  // Each point has a value for the first variables. The others are 0.
  Sample(const Graph& graph, const std::vector<Dims>& points);

  // At each point.
  Dims Values(const Index& index) const;
  // At each point, whether a guard may hold.
  std::vector<bool> MayHold(NodeId guard) const;

 private:
  Dims RuntimeValues(const Atom& atom) const;

  const Graph& graph_;
  size_t count_;
  std::vector<Dims> atoms_;
};

}  // namespace hlod::timing
