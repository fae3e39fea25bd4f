// Fills the cache with the kernels of common operations. It stores kernels and no artifacts, and
// makes them as any job does, so no later result depends on whether it has run.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/jobs/context.h"
#include "daemon/jobs/kernel_service.h"
#include "daemon/protocol/answer.h"
#include "daemon/protocol/requests.h"

namespace hlod {

class Warmer {
 public:
  Warmer(JobContext& context, KernelService& kernels) : context_(context), kernels_(kernels) {}

  Task<StatusOr<Answer>> Warm(WarmRequest request, const Urgency& urgency);
  // Warms the cache for the local GPU, unless that has been done or there is none.
  Task<> WarmWhenIdle();

 private:
  enum class Pace { kAtOnce, kWhenIdle };

  Task<Status> WarmForLocalGpu();
  // Gives the result of the method `warm`. No family stands for all.
  Task<StatusOr<Json>> Make(std::optional<std::string> family, Recipe recipe, Pace pace,
                            const Urgency& urgency);
  Task<StatusOr<Packet>> Plan(std::string module, const Recipe& recipe, int64_t job,
                              const Urgency& urgency);
  Task<> AwaitIdle();

  JobContext& context_;
  KernelService& kernels_;
  int64_t jobs_when_idle_ = -1;
};

}  // namespace hlod
