// Collects a job's PTX, deals it into batches, and has workers assemble those.
#include "daemon/jobs/assembly_line.h"

#include <list>
#include <optional>

#include <absl/cleanup/cleanup.h>

#include "daemon/protocol/parts.h"
#include "daemon/scheduler/batches.h"
#include "support/ranges.h"

namespace hlod {
namespace {

// In bytes of PTX, of which the assembler does about 400 in a millisecond.
constexpr int64_t kLargestBatch = 160'000;
constexpr int64_t kLastBatch = 60'000;

}  // namespace

StatusOr<BuiltKernel> UnpackKernel(const Bytes& code) {
  const auto parts = UnpackParts(code);
  if (!parts || parts->size() != 3) return Internal("a kernel lacks its PTX or its cubin");
  return BuiltKernel{.ptx = (*parts)[0], .cubin = (*parts)[1], .portable_ptx = (*parts)[2]};
}

AssemblyLine::Ticket::Ticket(std::shared_ptr<AssemblyLine> line) : line_(std::move(line)) {
  ++line_->tickets_;
}

AssemblyLine::Ticket::~Ticket() {
  if (line_ && --line_->tickets_ == 0) line_->Start();
}

Task<StatusOr<BuiltKernel>> AssemblyLine::Generate(Order order, const Urgency& urgency) {
  const std::shared_ptr<AssemblyLine> line = order.ticket.line();
  std::optional<Ticket> held(
      std::move(order.ticket));  // A parameter would outlive an early return.
  std::list<const Urgency*>& waiters = line->urgency_.waiters;
  const absl::Cleanup leave = [&, waiter = waiters.insert(waiters.end(), &urgency)] {
    waiters.erase(waiter);
  };
  CO_ASSIGN_OR_RETURN(
      const Packet emitted,
      co_await line->RunOnWorker("emit", {order.description}, order.place, line->urgency_));
  const size_t item = line->items_.size();
  const Promise<size_t> dealt;
  line->items_.push_back({.key = order.key,
                          .kernel = {.ptx = emitted.attachments.front(),
                                     .portable_ptx = emitted.attachments.back(),
                                     .generated = true,
                                     .ptx_ms = NumberOf(emitted.json, "ms")},
                          .batch = dealt});
  held.reset();

  const size_t batch = co_await dealt;
  const auto assembled = co_await line->running_.Do(
      line->items_[line->batches_[batch].front()].key, urgency,
      [&](const Urgency& shared) { return line->AssembleBatch(batch, shared); });
  CO_RETURN_IF_ERROR(assembled.value);
  co_return line->items_[item].kernel;
}

void AssemblyLine::Start() {
  const auto costs =
      Mapped(items_, [](const Item& item) { return std::ssize(item.kernel.ptx.view()); });
  batches_ = DealBatches(costs, {.workers = static_cast<int>(context_.settings.workers),
                                 .most = kLargestBatch,
                                 .last = kLastBatch});
  for (size_t batch = 0; batch < batches_.size(); ++batch) {
    for (const size_t item : batches_[batch]) items_[item].batch.Set(batch);
  }
}

Task<Status> AssemblyLine::AssembleBatch(size_t batch, const Urgency& urgency) {
  const std::vector<size_t>& members = batches_[batch];
  Packet assembled{.attachments = std::vector<Bytes>(members.size())};
  if (recipe_.cubins) {
    auto modules = Mapped(members, [&](size_t item) { return items_[item].kernel.ptx; });
    CO_ASSIGN_OR_RETURN(assembled,
                        co_await RunOnWorker("assemble", std::move(modules), batch, urgency));
  }

  std::vector<Record> records;
  for (size_t i = 0; i < members.size(); ++i) {
    Item& item = items_[members[i]];
    item.kernel.cubin = assembled.attachments[i];
    item.kernel.cubin_ms = NumberOf(assembled.json, "ms") / members.size();
    records.push_back({.id = {RecordKind::kKernel, item.key},
                       .body = PackParts({{item.kernel.ptx.view(), item.kernel.cubin.view(),
                                           item.kernel.portable_ptx.view()}})});
  }
  if (recipe_.config.seed == 0) {
    context_.store.Count("kernels_compiled", std::ssize(records));
    co_await context_.store.Put(std::move(records));
  }
  co_return OkStatus();
}

Task<StatusOr<Packet>> AssemblyLine::RunOnWorker(std::string_view task, std::vector<Bytes> inputs,
                                                 int64_t place, const Urgency& urgency) {
  Lease lease(context_.pool, {Rank::Stage::kKernel, job_, place});
  StatusOr<Packet> result =
      co_await lease.Run(urgency, {.json = {{"task", task},
                                            {"target", recipe_.target.name()},
                                            {"toolchain", *recipe_.toolchain}},
                                   .attachments = std::move(inputs)});
  if (absl::IsAborted(result.status())) context_.machine.Forget(recipe_.toolchain);
  co_return result;
}

}  // namespace hlod
