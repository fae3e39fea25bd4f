// The compiler's entry: from a canonical module to all but the code of its kernels.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/hlo/literal.h"
#include "compiler/hlo/module.h"
#include "compiler/launch/launch_plan.pb.h"
#include "compiler/rewrite/pass.h"
#include "compiler/timing/work.h"
#include "config/module_config.h"
#include "config/target.h"
#include "support/status.h"

namespace hlod::plan {

struct PlacedConstant {
  int64_t offset = 0;  // In the plan's CONSTANT space.
  Literal value;
};

// A program without its code.
struct Plan {
  launch::Plan launch;
  // For each piece of code, all that EmitPtx needs to know. Equal kernels have equal descriptions,
  // in this module and in any other.
  std::vector<std::string> kernel_descriptions;
  // For each of launch.kernels(): which of those it runs, and its work.
  std::vector<int> kernel_code;
  std::vector<timing::Work> kernel_work;
  std::vector<PlacedConstant> constants;  // By ascending offset.
};

// Ways to watch a compile, none of which changes its result.
struct Checks {
  bool verify = true;  // The result of each stage.
  PassObserver after_pass;
  // Gets "fusion" for each computation, and then "kernels", "loops" and "memory". It may be empty.
  std::function<void(std::string_view stage, std::string text)> after_stage;
};

// Decides the kernels, steps and buffers of a canonical module. The result depends on nothing but
// the module's fingerprint, the config and the target.
StatusOr<Plan> MakePlan(Module module, const ModuleConfig& config, const Target& target,
                        const Checks& checks = {});

}  // namespace hlod::plan
