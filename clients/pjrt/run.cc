// Checks the arguments, finds memory for the results, donates, and queues the program.
#include "clients/pjrt/run.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "clients/pjrt/buffer.h"
#include "clients/pjrt/event.h"
#include "clients/pjrt/loaded_executable.h"
#include "clients/pjrt/shapes.h"
#include "clients/pjrt/transfer.h"
#include "support/diagnostic.h"

namespace hlod::pjrt {
namespace {

using Storages = absl::InlinedVector<std::shared_ptr<Storage>, 4>;

// It holds every share that the run needs, and so drops them only after its turn on the queue.
class Run {
 public:
  Run(PJRT_LoadedExecutable& executable, std::span<PJRT_Buffer* const> arguments,
      const PJRT_ExecuteOptions& options)
      : executable_(executable),
        compiled_(*executable.compiled),
        backend_(executable.client.backend),
        calls_(backend_, executable.call_sites, options.context),
        arguments_(arguments),
        kept_(options.non_donatable_input_indices, options.num_non_donatable_input_indices),
        inputs_(arguments.size()),
        outputs_(compiled_.results.size()) {}

  StatusOr<Moment> Submit() {
    if (arguments_.size() != compiled_.parameters.size()) {
      return InvalidArgument("{} takes {} arguments, not {}", compiled_.name,
                             compiled_.parameters.size(), arguments_.size());
    }
    for (size_t i = 0; i < arguments_.size(); ++i) RETURN_IF_ERROR(TakeArgument(i));
    RETURN_IF_ERROR(CheckDonations());
    RETURN_IF_ERROR(calls_.Instantiate());
    return backend_.queue.Submit([this](Device& device) { return InTurn(device); });
  }

  PJRT_Buffer* TakeResult(size_t i, const Moment& ready) {
    return new PJRT_Buffer(executable_.client, compiled_.results[i].shape, std::move(outputs_[i]),
                           ready);
  }

 private:
  bool IsDonated(size_t i) const {
    return compiled_.parameters[i].partner >= 0 && !Contains(kept_, i);
  }

  Status TakeArgument(size_t i) {
    const Port& port = compiled_.parameters[i];
    if (port.slot < 0) return OkStatus();
    const PJRT_Buffer& buffer = *arguments_[i];
    const Shape& given = buffer.shape();
    if (given.type != port.shape->type || given.dims != port.shape->dims) {
      return InvalidArgument("argument {} of {} is {}, where it takes {}", i, compiled_.name,
                             ToString(given), ToString(*port.shape));
    }
    ASSIGN_OR_RETURN(inputs_[i], buffer.Share());
    if (given.layout != port.shape->layout && !LiesAs(*port.shape, ByteStrides(given))) {
      ASSIGN_OR_RETURN(inputs_[i], Rearrange(buffer, *port.shape));
    }
    if (IsDonated(i)) donors_.push_back(i);
    return OkStatus();
  }

  // An array that is passed twice has more shares than the buffer's and this run's.
  Status CheckDonations() const {
    for (const size_t donor : donors_) {
      if (inputs_[donor].use_count() <= 2) continue;
      if (std::ranges::count(arguments_, arguments_[donor]) == 1) continue;
      return WithHint(InvalidArgument("argument {} of {} is donated, and the same array is another "
                                      "argument too",
                                      donor, compiled_.name),
                      "pass a copy in one of the two places");
    }
    return OkStatus();
  }

  Status InTurn(Device& device) {
    if (executable_.program == nullptr) RETURN_IF_ERROR(Load(device));
    const std::shared_ptr<Program> program = executable_.program;
    const launch::Plan& plan = program->plan();
    RunBuffers slots;
    slots.parameters.resize(plan.parameters_size());
    slots.results.resize(plan.results_size());

    for (size_t i = 0; i < outputs_.size(); ++i) RETURN_IF_ERROR(AllocateResult(device, i, slots));
    if (plan.temp_bytes() != 0) {
      ASSIGN_OR_RETURN(slots.scratch, Temporary(device, plan.temp_bytes()));
    }
    for (size_t i = 0; i < inputs_.size(); ++i) RETURN_IF_ERROR(PlaceArgument(device, i));
    // Another thread may have taken a share before the buffer was gone.
    for (const size_t donor : donors_) {
      arguments_[donor]->Delete();
      if (inputs_[donor].use_count() > 1) RETURN_IF_ERROR(ReplaceByCopy(device, donor));
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (const int slot = compiled_.parameters[i].slot; slot >= 0) {
        slots.parameters[slot] = inputs_[i]->span();
      }
    }

    calls_.Begin(device, plan);
    RETURN_IF_ERROR(program->Run(slots, {.handlers = &calls_}));
    for (size_t i = 0; i < outputs_.size(); ++i) RETURN_IF_ERROR(DeliverResult(device, i, slots));
    return OkStatus();
  }

  Status Load(Device& device) {
    return backend_.allocator.MakingRoom([&]() -> Status {
      ASSIGN_OR_RETURN(executable_.program, Program::Load(device, compiled_.artifact));
      return OkStatus();
    });
  }

  StatusOr<DeviceSpan> Temporary(Device& device, uint64_t bytes) {
    ASSIGN_OR_RETURN(others_.emplace_back(),
                     backend_.allocator.Allocate(device, MemoryKind::kDevice, bytes));
    return others_.back()->span();
  }

  // The program writes only device memory. A result for the host is copied there afterwards.
  Status AllocateResult(Device& device, size_t i, RunBuffers& slots) {
    const Port& port = compiled_.results[i];
    const bool is_for_host = port.memory == MemoryKind::kPinnedHost;
    if (port.partner < 0 || is_for_host) {
      ASSIGN_OR_RETURN(outputs_[i], backend_.allocator.Allocate(device, port.memory, port.bytes));
    }
    if (port.slot < 0 || port.partner >= 0) return OkStatus();
    ASSIGN_OR_RETURN(slots.results[port.slot],
                     is_for_host ? Temporary(device, port.bytes) : outputs_[i]->span());
    return OkStatus();
  }

  Status DeliverResult(Device& device, size_t i, const RunBuffers& slots) {
    const Port& port = compiled_.results[i];
    if (port.memory == MemoryKind::kDevice) {
      if (port.partner >= 0) outputs_[i] = inputs_[port.partner];
      return OkStatus();
    }
    if (port.bytes == 0) return OkStatus();
    return device.QueueCopyToHost(outputs_[i]->bytes(),
                                  ResultData(compiled_.artifact.plan.results(port.slot), slots));
  }

  // The program reads only aligned device memory, and may overwrite only what nobody else can see.
  Status PlaceArgument(Device& device, size_t i) {
    const Port& port = compiled_.parameters[i];
    if (port.slot < 0) return OkStatus();
    const Storage& storage = *inputs_[i];
    const bool is_readable =
        storage.kind() == MemoryKind::kDevice && storage.span().address % kSlotAlignment == 0;
    const bool is_as_needed =
        port.partner < 0 || (IsDonated(i) && storage.is_pooled() && inputs_[i].use_count() <= 2);
    return is_readable && is_as_needed ? OkStatus() : ReplaceByCopy(device, i);
  }

  Status ReplaceByCopy(Device& device, size_t i) {
    const Storage& original = *others_.emplace_back(std::move(inputs_[i]));
    ASSIGN_OR_RETURN(inputs_[i], backend_.allocator.Allocate(device, MemoryKind::kDevice,
                                                             original.span().bytes));
    return QueueCopy(device, *inputs_[i], original);
  }

  PJRT_LoadedExecutable& executable_;
  const Compiled& compiled_;
  Backend& backend_;
  CustomCalls calls_;
  const std::span<PJRT_Buffer* const> arguments_;
  const std::span<const int64_t> kept_;  // Arguments that the caller does not donate this time.
  std::vector<size_t> donors_;
  Storages inputs_;
  Storages outputs_;
  Storages others_;
};

}  // namespace

Status Execute(PJRT_LoadedExecutable_Execute_Args& args) {
  PJRT_LoadedExecutable& executable = *args.executable;
  if (executable.is_deleted) return FailedPrecondition("the executable has been deleted");
  if (args.num_devices != 1) {
    return InvalidArgument("the executable runs on one device, not on {}", args.num_devices);
  }
  Run run(executable, {args.argument_lists[0], args.num_args}, *args.options);
  ASSIGN_OR_RETURN(const Moment done, run.Submit());
  for (size_t i = 0; i < executable.compiled->results.size(); ++i) {
    args.output_lists[0][i] = run.TakeResult(i, done);
  }
  if (args.device_complete_events != nullptr) {
    args.device_complete_events[0] =
        new PJRT_Event{executable.client.backend.queue.watcher(), done};
  }
  return OkStatus();
}

}  // namespace hlod::pjrt
