// Looks each kernel up, shares those in flight, and orders the rest, the longest first.
#include "daemon/jobs/kernel_service.h"

#include <algorithm>
#include <memory>
#include <numeric>

namespace hlod {

Task<StatusOr<std::vector<BuiltKernel>>> KernelService::GetAll(std::vector<Bytes> descriptions,
                                                               Recipe recipe, int64_t job,
                                                               const Urgency& urgency) {
  // Longest first, so that the workers finish together.
  std::vector<size_t> order(descriptions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](size_t i) { return descriptions[i].size(); });

  std::vector<Task<StatusOr<BuiltKernel>>> tasks(order.size());
  const auto line = std::make_shared<AssemblyLine>(context_, recipe, job);
  for (int64_t place = 0; place < std::ssize(order); ++place) {
    const Bytes& description = descriptions[order[place]];
    AssemblyLine::Order wanted{AssemblyLine::Ticket(line), KernelKey(description.view(), recipe),
                               description, place};
    tasks[order[place]] = recipe.config.seed != 0
                              ? AssemblyLine::Generate(std::move(wanted), urgency)
                              : Share(std::move(wanted), urgency);
  }
  std::vector<BuiltKernel> kernels;
  for (const auto& task : tasks) {
    CO_ASSIGN_OR_RETURN(BuiltKernel kernel, co_await task);
    kernels.push_back(std::move(kernel));
  }
  co_return kernels;
}

// One that joins gives its ticket back here, with the order.
Task<StatusOr<BuiltKernel>> KernelService::Share(AssemblyLine::Order order,
                                                 const Urgency& urgency) {
  const Digest key = order.key;
  auto [kernel, joined] = co_await in_flight_.Do(
      key, urgency, [this, order = std::move(order)](const Urgency& shared) mutable {
        return LoadOrGenerate(std::move(order), shared);
      });
  if (joined && kernel.ok())
    co_return BuiltKernel{kernel->ptx, kernel->cubin, kernel->portable_ptx};
  co_return kernel;
}

// Looking and storing both happen while it is in flight, so no second job can miss in between.
Task<StatusOr<BuiltKernel>> KernelService::LoadOrGenerate(AssemblyLine::Order order,
                                                          const Urgency& urgency) {
  AssemblyLine::Order held = std::move(order);  // A parameter would outlive an early return.
  if (const auto record = co_await context_.store.GetWithOthers({RecordKind::kKernel, held.key})) {
    if (StatusOr<BuiltKernel> kernel = UnpackKernel(record->body); kernel.ok()) {
      context_.store.Count("kernels_reused");
      co_return kernel;
    }
  }
  co_return co_await AssemblyLine::Generate(std::move(held), urgency);
}

}  // namespace hlod
