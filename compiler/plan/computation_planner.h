// From a computation of the core to steps: what is stored, what is fused, and in which order.
#pragma once

#include <functional>
#include <vector>

#include "compiler/hlo/module.h"
#include "compiler/plan/draft/draft.h"
#include "compiler/plan/fusion/fusion.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::plan {

struct PlanContext {
  Draft& draft;
  const ModuleConfig& config;
  const Target& target;
  std::vector<bool> effects;               // From ComputationsWithEffects.
  std::vector<std::vector<bool>> decides;  // From DecidingValues.
  std::function<Status(const Fusion&)> after_fusion;
};

struct PlannedComputation {
  DraftSequence steps;
  BufferIds results;  // Where the leaves of the root are after the steps.
};

// `arguments` has a buffer for each leaf of the parameters. `destinations`, unless it is empty,
// has the buffers that the results are going to be copied to, or kNoBuffer for one that is not
// wanted.
StatusOr<PlannedComputation> PlanComputation(const PlanContext& context,
                                             const Computation& computation,
                                             const BufferIds& arguments,
                                             const BufferIds& destinations);

}  // namespace hlod::plan
