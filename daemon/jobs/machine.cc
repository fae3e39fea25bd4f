// Asks a worker once for each finding, however many jobs want it.
#include "daemon/jobs/machine.h"

#include <algorithm>

#include "daemon/jobs/log.h"

namespace hlod {

Task<StatusOr<Finding>> Machine::Ask(std::string task, Finding& known) {
  if (known) co_return known;
  const Urgency urgency{.interactive = true};
  auto outcome = co_await questions_.Do(Digest::Of(task), urgency, [&](const Urgency& shared) {
    return RunOnce(pool_, shared, {.json = {{"task", task}}});
  });
  CO_RETURN_IF_ERROR(outcome.value.status());
  if (!known) known = std::make_shared<const Json>(std::move(outcome.value->json));
  co_return known;
}

Task<StatusOr<Target>> Machine::DefaultTarget() {
  CO_ASSIGN_OR_RETURN(const Finding gpu, co_await Gpu());
  const std::span<const Target> targets = KnownTargets();
  const auto newer = std::ranges::upper_bound(targets, IntegerOf(*gpu, "sm"), {}, &Target::sm);
  if (newer != targets.begin()) co_return *std::prev(newer);
  co_return ParseTarget(settings_.default_target);
}

void Machine::Forget(const Finding& toolchain) {
  if (toolchain != toolchain_) return;
  LogWarning("the CUDA Toolkit has changed; replacing the workers");
  toolchain_ = nullptr;
  pool_.Renew();
}

}  // namespace hlod
