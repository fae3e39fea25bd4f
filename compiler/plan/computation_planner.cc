// Gives each task of a fusion its steps.
#include "compiler/plan/computation_planner.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/fusible.h"
#include "compiler/plan/control_flow.h"
#include "compiler/plan/fusion/overwriting.h"
#include "compiler/plan/fusion/storage.h"
#include "compiler/plan/kernels/domain.h"
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/order.h"
#include "compiler/plan/runtime_steps.h"

namespace hlod::plan {
namespace {

class StepMaker {
 public:
  StepMaker(const PlanContext& context, Fusion& fusion)
      : context_(context),
        scope_(fusion.scope),
        tasks_(fusion.tasks),
        results_(fusion.wanted.begin(), fusion.wanted.end()) {}

  Status GiveSteps(const BufferIds& results, const BufferIds& destinations) {
    for (TaskId id = 0; id < std::ssize(tasks_.all); ++id) {
      Task& task = tasks_.all[id];
      if (task.members.empty() || task.is_barrier()) continue;
      ASSIGN_OR_RETURN(task.steps, StepsOf(id));
      if (context_.config.profile) RecordOrigins(task);
      for (const DraftStep& step : task.steps) {
        if (step.as<CopyStep>()) ReadBeforeOverwriting(step.inputs[0], id);
      }
    }
    for (size_t i = 0; i < destinations.size(); ++i) {
      if (destinations[i] == kNoBuffer) continue;
      ReadBeforeOverwriting(context_.draft.buffers[destinations[i]].same_as,
                            tasks_.WriterOf(results[i]));
    }
    return OkStatus();
  }

 private:
  StatusOr<DraftSequence> StepsOf(TaskId id) {
    const std::vector<const Instruction*>& members = tasks_.all[id].members;
    const Instruction& instruction = *members[0];
    const auto is_needed = [&](BufferId buffer) {
      const auto is_other = [&](TaskId reader) { return tasks_.graph.Find(reader) != id; };
      return results_.contains(buffer) || std::ranges::any_of(tasks_.readers[buffer], is_other);
    };
    const auto is_written = [&](const Instruction* m) {
      return std::ranges::any_of(scope_.buffers[m->id], is_needed);
    };
    if (!HasEffect(instruction, context_.effects) && std::ranges::none_of(members, is_written))
      return DraftSequence();
    if (IsMergeable(instruction))
      return AfterCopies(members, {FusedKernel(scope_, members, is_needed)});
    switch (instruction.opcode) {
      case Opcode::kDot:
      case Opcode::kRaggedDot:
      case Opcode::kReduce:  // Over pairs.
        return DraftSequence{DotKernel(scope_, members, is_needed)};
      case Opcode::kScatter:
        return AfterCopies(members, ScatterKernels(scope_, instruction));
      case Opcode::kPrefix:
        return ScanKernels(scope_, members, is_needed);
      case Opcode::kTopK:
        return TopKKernels(scope_, instruction);
      case Opcode::kAttention:
        return AttentionKernels(scope_, instruction);
      case Opcode::kSort:
        return SortKernels(scope_, instruction, is_needed);
      case Opcode::kRngGetAndUpdateState:
        return DraftSequence{RngStateKernel(scope_, instruction)};
      case Opcode::kWhile:
        return LoopSteps(context_, scope_, instruction);
      case Opcode::kConditional:
        return BranchSteps(context_, scope_, instruction);
      default:
        return RuntimeSteps(scope_, instruction);
    }
  }

  // The kernels, after the copies that their updates in place start from. What they still read of
  // an old array is what they are about to overwrite, which they find in the copy too.
  DraftSequence AfterCopies(const std::vector<const Instruction*>& members, DraftSequence kernels) {
    DraftSequence steps;
    for (const Instruction* member : members) {
      auto result = scope_.buffers[member->id].begin();
      for (const Instruction* array : UpdatedOperands(*member)) {
        const BufferId old = scope_.BufferOf(*array);
        if (ReadsOwnWindow(*member, scope_.stored)) {
          std::ranges::replace(kernels.back().inputs, old, *result);
          std::erase_if(kernels.back().shareable, [&](auto pair) { return pair.first == old; });
        }
        context_.draft.AppendCopy(steps, old, *result++);
      }
    }
    std::ranges::move(kernels, back_inserter(steps));
    return steps;
  }

  // The task would like the buffer's memory, which it can have once the other readers are done.
  void ReadBeforeOverwriting(BufferId buffer, TaskId writer) {
    if (buffer == kNoBuffer || writer == kNoTask || !context_.draft.buffers[buffer].is_reusable)
      return;
    if (!claimed_.insert(buffer).second) return;
    for (const TaskId reader : tasks_.readers[buffer])
      tasks_.graph.TryOrder(tasks_.graph.Find(reader), writer);
  }

  void RecordOrigins(Task& task) const {
    std::vector<int32_t> origins;
    for (const Instruction* member : task.members) {
      origins.push_back(member->origin);
      ForEachInvolved(member->operands, scope_.stored, [&](const Instruction& part) {
        // A reshape does no work, and may be all that is left here of a product elsewhere.
        const bool is_free = part.opcode == Opcode::kConstant || part.opcode == Opcode::kReshape;
        if (!scope_.stored[part.id] && !is_free) origins.push_back(part.origin);
      });
    }
    std::erase(origins, -1);
    SortAndDeduplicate(origins);
    for (DraftStep& step : task.steps) step.origins = origins;
  }

  const PlanContext& context_;
  const Scope& scope_;
  Tasks& tasks_;
  const absl::flat_hash_set<BufferId> results_;
  absl::flat_hash_set<BufferId> claimed_;
};

}  // namespace

StatusOr<PlannedComputation> PlanComputation(const PlanContext& context,
                                             const Computation& computation,
                                             const BufferIds& arguments,
                                             const BufferIds& destinations) {
  Fusion fusion = FuseComputation(computation,
                                  {context.draft, context.config, context.target,
                                   Users(computation), context.decides[computation.id]},
                                  context.effects, arguments, destinations);
  RETURN_IF_ERROR(context.after_fusion(fusion));
  const BufferIds& results = fusion.scope.BuffersOf(*computation.root);
  RETURN_IF_ERROR(StepMaker(context, fusion).GiveSteps(results, destinations));
  return PlannedComputation{OrderTasks(fusion.tasks, context.draft, fusion.wanted), results};
}

}  // namespace hlod::plan
