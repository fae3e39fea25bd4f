// What has been decided about one computation, which all its kernels are built from.
#pragma once

#include <vector>

#include "compiler/hlo/module.h"
#include "compiler/kernel/views.h"
#include "compiler/plan/draft/draft.h"
#include "compiler/rewrite/users.h"
#include "config/module_config.h"
#include "config/target.h"

namespace hlod::plan {

struct Scope {
  Draft& draft;
  const ModuleConfig& config;
  const Target& target;
  Users users;
  // By instruction id.
  const std::vector<bool>& decides;  // See DecidingValues.
  std::vector<bool> stored;
  std::vector<BufferIds> buffers;  // One for each leaf of a stored value.

  const BufferIds& BuffersOf(const Instruction& value) const {
    return buffers[SkipReshapes(value).id];
  }
  BufferId BufferOf(const Instruction& array) const { return BuffersOf(array)[0]; }
};

}  // namespace hlod::plan
