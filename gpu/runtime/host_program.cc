// Allocates each replica's buffers, and moves arguments and results through them.
#include "gpu/runtime/host_program.h"

#include <algorithm>
#include <utility>

#include "compiler/launch/signature.h"
#include "gpu/runtime/footprint.h"
#include "gpu/runtime/transfer.h"

namespace hlod {
namespace {

DeviceSpan SizesOf(const launch::Leaf& leaf, const std::vector<DeviceSpan>& slots) {
  return leaf.dynamic_dims().empty() ? DeviceSpan() : slots[leaf.slot() + 1];
}

}  // namespace

StatusOr<HostProgram> HostProgram::Load(Device& device, const Artifact& artifact,
                                        int argument_sets) {
  HostProgram host(device);
  host.replicas_.resize(std::max(artifact.plan.config().replicas(), 1u));
  for (int i = 0; i < host.replica_count(); ++i) {
    ASSIGN_OR_RETURN(host.replicas_[i].program, Program::Load(device, artifact, i));
    const Status status = host.Allocate(host.replicas_[i], argument_sets);
    if (absl::IsResourceExhausted(status)) return DoesNotFit(artifact, Message(status));
    RETURN_IF_ERROR(status);
  }
  return host;
}

Status HostProgram::Allocate(Replica& replica, int argument_sets) {
  const auto allocate =
      [&](const std::vector<uint64_t>& sizes) -> StatusOr<std::vector<DeviceSpan>> {
    std::vector<DeviceSpan> spans;
    for (const uint64_t bytes : sizes) {
      ASSIGN_OR_RETURN(replica.memory.emplace_back(), Allocation::Create(*device_, bytes));
      spans.push_back(replica.memory.back().span());
    }
    return spans;
  };
  ASSIGN_OR_RETURN(const std::vector<DeviceSpan> results, allocate(SlotBytes(plan().results())));
  ASSIGN_OR_RETURN(const std::vector<DeviceSpan> scratch, allocate({plan().temp_bytes()}));
  for (int set = 0; set < argument_sets; ++set) {
    ASSIGN_OR_RETURN(std::vector<DeviceSpan> parameters, allocate(SlotBytes(plan().parameters())));
    replica.buffers.push_back({std::move(parameters), results, scratch[0]});
  }
  return OkStatus();
}

Status HostProgram::SetArguments(std::span<const Literal> arguments, int replica) {
  if (arguments.size() != plan().parameters_size()) {
    return InvalidArgument("the program takes {} arrays, not {}", plan().parameters_size(),
                           arguments.size());
  }
  for (const RunBuffers& buffers : replicas_[replica].buffers) {
    for (int i = 0; i < plan().parameters_size(); ++i) {
      const launch::Leaf& leaf = plan().parameters(i);
      const Status status =
          Upload(*device_, arguments[i], ShapeOf(leaf), buffers.parameters[leaf.slot()],
                 SizesOf(leaf, buffers.parameters));
      if (!status.ok()) return ErrorMaker{status.code()}("argument {}: {}", i, Message(status));
    }
  }
  return OkStatus();
}

Status HostProgram::Run() {
  latest_set_ = (latest_set_ + 1) % replicas_[0].buffers.size();
  return RunOnSharedDevice(*device_, replica_count(), [&](int i, Communicator& communicator) {
    RunOptions options = replicas_[i].options;
    options.communicator = &communicator;
    return replicas_[i].program->Run(replicas_[i].buffers[latest_set_], options);
  });
}

StatusOr<std::vector<Literal>> HostProgram::Results(int replica) {
  RETURN_IF_ERROR(device_->Synchronize());
  const RunBuffers& buffers = replicas_[replica].buffers[latest_set_];
  std::vector<Literal> results;
  for (const launch::Leaf& leaf : plan().results()) {
    StatusOr<Literal> array = Download(*device_, ShapeOf(leaf), ResultData(leaf, buffers),
                                       SizesOf(leaf, buffers.results));
    if (!array.ok()) {
      return ErrorMaker{array.status().code()}("result {}: {}", results.size(),
                                               Message(array.status()));
    }
    results.push_back(*std::move(array));
  }
  return results;
}

StatusOr<std::vector<Literal>> RunArtifact(Device& device, std::string_view artifact,
                                           std::span<const Literal> arguments, Feeds* feeds) {
  ASSIGN_OR_RETURN(const Artifact contents, ReadArtifact(artifact, device.sm()));
  ASSIGN_OR_RETURN(HostProgram program, HostProgram::Load(device, contents));
  if (program.replica_count() != 1) {
    return InvalidArgument("the program has {} replicas", program.replica_count());
  }
  program.options().feeds = feeds;
  RETURN_IF_ERROR(program.SetArguments(arguments));
  RETURN_IF_ERROR(program.Run());
  return program.Results();
}

}  // namespace hlod
