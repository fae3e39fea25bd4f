// Places a program's constants and state, checks a run's buffers, and starts it.
#include "gpu/runtime/program.h"

#include <algorithm>

#include "compiler/launch/signature.h"
#include "gpu/runtime/footprint.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

// The message lacks its subject.
Status CheckSpan(DeviceSpan span, uint64_t bytes, uint64_t alignment) {
  if (span.bytes < bytes)
    return InvalidArgument("has {} bytes where it needs {}", span.bytes, bytes);
  if (bytes != 0 && (span.address == 0 || span.address % alignment != 0)) {
    return InvalidArgument("is null or not aligned to {} bytes", alignment);
  }
  return OkStatus();
}

Status CheckSlots(std::span<const DeviceSpan> spans, std::span<const uint64_t> bytes,
                  std::string_view what) {
  if (spans.size() != bytes.size()) {
    return InvalidArgument("the program has {} {} slots, not {}", bytes.size(), what, spans.size());
  }
  for (size_t slot = 0; slot < spans.size(); ++slot) {
    const Status status = CheckSpan(spans[slot], bytes[slot], kSlotAlignment);
    if (!status.ok()) return InvalidArgument("{} slot {} {}", what, slot, Message(status));
  }
  return OkStatus();
}

StatusOr<Allocation> AllocateWith(Device& device, std::string_view contents) {
  ASSIGN_OR_RETURN(Allocation allocation, Allocation::Create(device, contents.size()));
  if (!contents.empty()) RETURN_IF_ERROR(device.CopyToDevice(allocation.span(), contents));
  return allocation;
}

}  // namespace

DeviceSpan ResultData(const launch::Leaf& result, const RunBuffers& buffers) {
  return result.has_donor_slot() ? buffers.parameters[result.donor_slot()]
                                 : buffers.results[result.slot()];
}

Program::Program(Device& device, launch::Plan plan)
    : device_(device),
      plan_(std::move(plan)),
      parameter_bytes_(SlotBytes(plan_.parameters())),
      result_bytes_(SlotBytes(plan_.results())) {}

// Queued work may still use the code and the constants.
Program::~Program() { device_.Synchronize().IgnoreError(); }

StatusOr<std::unique_ptr<Program>> Program::Load(Device& device, const Artifact& artifact,
                                                 uint32_t replica) {
  // The caller's buffers may be there already, so what is free says nothing.
  if (FootprintBytes(artifact.plan) > device.memory_bytes()) {
    return DoesNotFit(
        artifact, fmt::format("{} has {}", device.name(), SizeForPeople(device.memory_bytes())));
  }
  std::unique_ptr<Program> program(new Program(device, artifact.plan));
  const Status status = program->LoadParts(artifact, replica);
  if (absl::IsResourceExhausted(status)) return DoesNotFit(artifact, Message(status));
  RETURN_IF_ERROR(status);
  return program;
}

Status Program::LoadParts(const Artifact& artifact, uint32_t replica) {
  ASSIGN_OR_RETURN(loaded_, LoadPlan(device_, plan_, artifact.kernels));
  history_.path = {.why_ptx = loaded_.why_ptx, .why_steps = "the program has not run yet"};
  ASSIGN_OR_RETURN(constants_, AllocateWith(device_, artifact.constants));
  ASSIGN_OR_RETURN(replica_id_, AllocateWith(device_, {reinterpret_cast<const char*>(&replica),
                                                       sizeof(replica)}));
  ASSIGN_OR_RETURN(state_, Allocation::Create(device_, plan_.state_bytes()));
  if (plan_.state_bytes() != 0) RETURN_IF_ERROR(device_.Fill(state_.span(), 0));
  if (!plan_.config().hybrid_result()) {
    ASSIGN_OR_RETURN(result_table_,
                     Allocation::Create(device_, plan_.results_size() * sizeof(uint64_t)));
  }
  return device_.Synchronize();
}

Status Program::Run(const RunBuffers& buffers, const RunOptions& options) {
  ASSIGN_OR_RETURN(const SharedPlacement placement, Place(buffers));
  if (plan_.temp_bytes() != 0) device_.Discard(buffers.scratch.Slice(0, plan_.temp_bytes()));
  for (size_t slot = 0; slot < result_bytes_.size(); ++slot) {
    const uint64_t bytes = result_bytes_[slot];
    if (bytes != 0) device_.Discard(buffers.results[slot].Slice(0, bytes));
  }
  return Execute(device_, plan_, loaded_, *placement, options, history_);
}

StatusOr<DeviceSpan> Program::ResultTable() {
  if (plan_.config().hybrid_result()) {
    return WithHint(FailedPrecondition("a program with a hybrid result has no table of results"),
                    "compile it without --hybrid-result");
  }
  if (placements_.empty()) return FailedPrecondition("the program has not run yet");
  std::vector<uint64_t> addresses;
  for (const launch::Leaf& result : plan_.results()) {
    addresses.push_back(ResultData(result, placements_.front().first).address);
  }
  const DeviceSpan table = result_table_.span();
  if (table.bytes != 0) {
    RETURN_IF_ERROR(device_.CopyToDevice(
        table, {reinterpret_cast<const char*>(addresses.data()), table.bytes}));
  }
  return table;
}

Status Program::Check(const RunBuffers& buffers) const {
  RETURN_IF_ERROR(CheckSlots(buffers.parameters, parameter_bytes_, "parameter"));
  RETURN_IF_ERROR(CheckSlots(buffers.results, result_bytes_, "result"));
  const Status scratch = CheckSpan(buffers.scratch, plan_.temp_bytes(), kAllocationAlignment);
  return scratch.ok() ? scratch : InvalidArgument("the scratch memory {}", Message(scratch));
}

DeviceSpan Program::SpaceOf(const launch::Buffer& buffer, const RunBuffers& buffers) const {
  switch (buffer.space()) {
    case launch::Buffer::PARAMETER:
      return buffers.parameters[buffer.slot()];
    case launch::Buffer::RESULT:
      return buffers.results[buffer.slot()];
    case launch::Buffer::CONSTANT:
      return constants_.span();
    case launch::Buffer::STATE:
      return state_.span();
    default:
      return buffers.scratch;
  }
}

StatusOr<Program::SharedPlacement> Program::Place(const RunBuffers& buffers) {
  const auto known =
      std::ranges::find(placements_, buffers, &std::pair<RunBuffers, SharedPlacement>::first);
  if (known != placements_.end()) {
    placements_.splice(placements_.begin(), placements_, known);
    known->second->addresses.recurs = true;
    return known->second;
  }
  RETURN_IF_ERROR(Check(buffers));
  if (placements_.size() == kMaxAddressSets) placements_.pop_back();
  BufferPlacement& placement =
      *placements_.emplace_front(buffers, std::make_shared<BufferPlacement>()).second;
  placement.addresses.id = placements_made_++;
  placement.replica_id = replica_id_.span();
  for (const launch::Buffer& buffer : plan_.buffers()) {
    placement.buffers.push_back(
        buffer.bytes() == 0 ? DeviceSpan()
                            : SpaceOf(buffer, buffers).Slice(buffer.offset(), buffer.bytes()));
  }
  return placements_.front().second;
}

}  // namespace hlod
