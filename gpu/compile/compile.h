// All stages in one process, for tests and dumps. The daemon spreads the same calls over its
// workers.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "compiler/plan/plan.h"

namespace hlod {

struct Backend {
  std::string_view libdevice;
  // From a kernel's PTX to its cubin. If it is empty, the artifact has only PTX.
  std::function<StatusOr<std::string>(std::string_view ptx)> assemble;
  // Gets KERNEL.ll and KERNEL.ptx. It may be empty.
  std::function<void(std::string file, std::string text)> after_emit;
};

StatusOr<std::string> CompileToArtifact(Module canonical, const ModuleConfig& config,
                                        const Target& target, const Backend& backend,
                                        const plan::Checks& checks = {});

}  // namespace hlod
