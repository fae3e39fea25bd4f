// Describes library calls, collectives and feeds to the runtime.
#include "compiler/plan/runtime_steps.h"

#include <algorithm>

#include "compiler/launch/library_call.h"
#include "compiler/launch/library_support.h"
#include "compiler/launch/signature.h"

namespace hlod::plan {
namespace {

void DescribeCollective(const Instruction& instruction, launch::Collective& collective) {
  const Dims* ids = &instruction.list(Attr::kReplicaIds);
  Dims sizes = instruction.list(Attr::kReplicaGroupSizes);
  if (instruction.opcode == Opcode::kCollectivePermute) {
    ids = &instruction.list(Attr::kSourceTargetPairs);
    sizes.assign(ids->size() / 2, 2);
    collective.set_kind(launch::Collective::PERMUTE);
  } else if (instruction.opcode == Opcode::kAllToAll) {
    collective.set_kind(launch::Collective::ALL_TO_ALL);
  } else if (instruction.opcode == Opcode::kCollectiveBroadcast) {
    collective.set_kind(launch::Collective::BROADCAST);
  }
  auto next = ids->begin();
  for (const int64_t size : sizes) {
    collective.add_groups()->mutable_replicas()->Add(next, next + size);
    next += size;
  }
}

void DescribeFeed(const Instruction& instruction, launch::Feed& feed) {
  feed.set_queue(instruction.attributes.bytes(Attr::kFeedConfig));
  for (const Shape& shape : instruction.attributes.shapes(Attr::kOperandLayouts)) {
    for (const Shape* leaf : Leaves(shape)) *feed.add_arrays() = DescribeArray(*leaf);
  }
}

// An operand may be larger than the part that is read of it, or be read for all of the batch.
int64_t BytesMoved(const launch::Matmul& matmul, const Instruction& call) {
  const int64_t elements_read[] = {matmul.batch() * matmul.m() * matmul.k(),
                                   matmul.batch() * matmul.k() * matmul.n(), matmul.n()};
  int64_t bytes = call.shape.byte_size();
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const Shape& operand = call.operands[i]->shape;
    bytes += std::min(elements_read[i] * ByteWidth(operand.type), operand.byte_size());
  }
  return bytes;
}

// Some results of a call start as a copy of an operand, which is then not an input.
void CopyAliased(const Scope& scope, const Instruction& call, DraftStep& step,
                 DraftSequence& steps) {
  const Dims& aliases = call.list(Attr::kAliases);
  for (size_t i = 0; i < aliases.size(); i += 2) {
    scope.draft.AppendCopy(steps, std::exchange(step.inputs[aliases[i + 1]], kNoBuffer),
                           step.outputs[aliases[i]]);
  }
  std::erase(step.inputs, kNoBuffer);
}

}  // namespace

StatusOr<DraftSequence> RuntimeSteps(const Scope& scope, const Instruction& instruction) {
  DraftSequence steps;
  DraftStep step{.outputs = scope.BuffersOf(instruction)};
  RuntimeStep& action = step.action.emplace<RuntimeStep>();
  for (const Instruction* operand : instruction.operands) {
    std::ranges::copy(scope.BuffersOf(*operand), back_inserter(step.inputs));
  }
  for (const BufferId buffer : step.inputs) step.bytes_moved += scope.draft.bytes(buffer);
  for (const BufferId buffer : step.outputs) step.bytes_moved += scope.draft.bytes(buffer);

  if (instruction.opcode == Opcode::kInfeed) {
    DescribeFeed(instruction, *action.mutable_infeed());
  } else if (instruction.opcode == Opcode::kOutfeed) {
    DescribeFeed(instruction, *action.mutable_outfeed());
  } else if (instruction.opcode == Opcode::kReplicaId) {
    action.mutable_replica_id();
  } else if (Has(instruction.opcode, kCollective)) {
    DescribeCollective(instruction, *action.mutable_collective());
  } else if (instruction.opcode == Opcode::kLibraryCall) {
    const launch::LibraryCall& call = *action.mutable_library() = LibraryCallOf(instruction);
    if (call.has_matmul()) {
      step.bytes_moved = BytesMoved(call.matmul(), instruction);
      step.outputs.push_back(scope.draft.Temp(WorkspaceBytes(call.matmul(), scope.target.sm)));
    } else if (call.has_convolution()) {
      step.bytes_moved -= scope.draft.bytes(step.outputs.back());  // The workspace.
    }
    CopyAliased(scope, instruction, step, steps);
  } else if (instruction.opcode == Opcode::kCustomCall &&
             action.mutable_call()->ParseFromString(
                 instruction.attributes.bytes(Attr::kBackendConfig))) {
    CopyAliased(scope, instruction, step, steps);
  } else {
    return ErrorAt(instruction, Unimplemented("`{}` cannot be compiled", Name(instruction.opcode)));
  }
  steps.push_back(std::move(step));
  return steps;
}

}  // namespace hlod::plan
