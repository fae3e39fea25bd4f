// Gives each task of a fusion its steps.
#include "compiler/plan/computation_planner.h"

#include <algorithm>
#include <set>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/fusible.h"
#include "compiler/plan/control_flow.h"
#include "compiler/plan/fusion/epilogues.h"
#include "compiler/plan/fusion/merging.h"
#include "compiler/plan/fusion/storage.h"
#include "compiler/plan/kernels/domain.h"
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/order.h"
#include "compiler/plan/runtime_steps.h"

namespace hlod::plan {
namespace {

template <typename T>
void SortAndDeduplicate(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

class ComputationPlanner {
 public:
  ComputationPlanner(const PlanContext& context, const Computation& computation)
      : context_(context),
        computation_(computation),
        scope_{context.draft, context.config, context.target, Users(computation)} {}

  StatusOr<PlannedComputation> Plan(const BufferIds& arguments, const BufferIds& destinations) && {
    ChooseStorage();
    TakeArguments(arguments);
    for (const auto& instruction : computation_.instructions) {
      if (scope_.stored[instruction->id] && GiveBuffers(*instruction)) AddTask(*instruction);
    }
    const BufferIds results = scope_.BuffersOf(*computation_.root);
    BufferIds wanted;
    for (size_t i = 0; i < results.size(); ++i) {
      if (destinations.empty() || destinations[i] != kNoBuffer) wanted.push_back(results[i]);
    }
    results_.insert(wanted.begin(), wanted.end());

    Fuse(tasks_, scope_, wanted);
    FuseEpilogues(tasks_, scope_);
    for (TaskId id = 0; id < std::ssize(tasks_.all); ++id) {
      Task& task = tasks_.all[id];
      if (task.members.empty() || task.is_barrier()) continue;
      ASSIGN_OR_RETURN(task.steps, StepsOf(id));
      if (context_.config.profile) RecordOrigins(task);
      for (const DraftStep& step : task.steps) {
        if (step.step.has_copy()) ReadBeforeOverwriting(step.inputs[0], id);
      }
    }
    for (size_t i = 0; i < destinations.size(); ++i) {
      if (destinations[i] == kNoBuffer) continue;
      ReadBeforeOverwriting(context_.draft.buffers[destinations[i]].same_as,
                            tasks_.WriterOf(results[i]));
    }
    return PlannedComputation{OrderTasks(tasks_, context_.draft, wanted), results};
  }

 private:
  void ChooseStorage() {
    const size_t count = computation_.instructions.size();
    scope_.decides = context_.decides[computation_.id];
    scope_.buffers.resize(count);
    for (const auto& instruction : computation_.instructions) {
      if (instruction->opcode == Opcode::kGetTupleElement) {
        used_elements_[instruction->operands[0]->id].insert(instruction->integer(Attr::kIndex));
      }
    }
    scope_.stored = ChooseStored(computation_);
  }

  void TakeArguments(const BufferIds& arguments) {
    auto next = arguments.begin();
    for (const Instruction* parameter : computation_.parameters) {
      const size_t leaves = Leaves(parameter->shape).size();
      scope_.buffers[parameter->id].assign(next, next + leaves);
      next += leaves;
    }
  }

  BufferIds ElementBuffers(const Instruction& tuple, int64_t index) {
    Dims& starts = leaf_starts_[tuple.id];
    if (starts.empty()) {
      starts.push_back(0);
      for (const Shape& element : tuple.shape.elements)
        starts.push_back(starts.back() + Leaves(element).size());
    }
    const BufferIds& all = scope_.buffers[tuple.id];
    return {all.begin() + starts[index], all.begin() + starts[index + 1]};
  }

  // Returns whether it takes a task to fill them.
  bool GiveBuffers(const Instruction& instruction) {
    BufferIds& buffers = scope_.buffers[instruction.id];
    switch (instruction.opcode) {
      case Opcode::kAfterAll:
      case Opcode::kParameter:
        return false;
      case Opcode::kConstant:
        buffers = {context_.draft.Constant(instruction.literal)};
        return false;
      case Opcode::kGetTupleElement:
        buffers = ElementBuffers(*instruction.operands[0], instruction.integer(Attr::kIndex));
        return false;
      case Opcode::kTuple:
        for (const Instruction* operand : instruction.operands) {
          std::ranges::copy(scope_.BuffersOf(*operand), back_inserter(buffers));
        }
        return false;
      case Opcode::kOptBarrier:
        buffers = scope_.BuffersOf(*instruction.operands[0]);
        return true;
      case Opcode::kWhile:
        buffers = LoopBuffers(scope_, instruction, used_elements_[instruction.id]);
        return true;
      default:
        for (const Shape* leaf : Leaves(instruction.shape))
          buffers.push_back(context_.draft.Temp(leaf->byte_size()));
        if (instruction.opcode == Opcode::kUninitialized) return false;
        return !instruction.shape.is_array() || instruction.shape.element_count() > 0;
    }
  }

  // A barrier's results are its operands' buffers, so the buffers do not say who waits for it.
  void AppendBarriers(const Instruction& value, std::vector<TaskId>& barriers) const {
    if (value.opcode == Opcode::kTuple) {
      for (const Instruction* element : value.operands)
        AppendBarriers(SkipReshapes(*element), barriers);
    } else if (value.opcode == Opcode::kGetTupleElement) {
      const auto barrier = barriers_.find(value.operands[0]->id);
      if (barrier != barriers_.end()) barriers.push_back(barrier->second);
    }
  }

  void AddTask(const Instruction& instruction) {
    Task task{{&instruction}};
    std::vector<TaskId> predecessors;
    ForEachInvolved(instruction.operands, scope_.stored, [&](const Instruction& part) {
      std::ranges::copy(scope_.buffers[part.id], back_inserter(task.reads));
      AppendBarriers(part, predecessors);
    });
    SortAndDeduplicate(task.reads);
    for (const BufferId buffer : task.reads) predecessors.push_back(tasks_.WriterOf(buffer));
    const bool has_effect = HasEffect(instruction, context_.effects);
    if (has_effect) predecessors.push_back(last_effect_);
    std::erase(predecessors, kNoTask);

    const TaskId id = tasks_.graph.Add(predecessors);
    if (has_effect) last_effect_ = id;
    for (const BufferId buffer : scope_.buffers[instruction.id]) {
      if (!std::ranges::binary_search(task.reads, buffer)) tasks_.writers[buffer] = id;
    }
    for (const TaskId before : predecessors)
      task.barrier = std::max(task.barrier, tasks_.all[before].barrier);
    if (task.is_barrier()) {
      task.barrier = barriers_[instruction.id] = id;
      task.reads.clear();  // It only waits for them.
    }
    for (const BufferId buffer : task.reads) tasks_.readers[buffer].push_back(id);
    tasks_.all.push_back(std::move(task));
  }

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
      return AfterCopies(members, FusedKernel(scope_, members, is_needed));
    switch (instruction.opcode) {
      case Opcode::kDot:
        return DraftSequence{DotKernel(scope_, members, is_needed)};
      case Opcode::kScatter:
        return AfterCopies(members, ScatterKernel(scope_, instruction));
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

  // The kernel, after the copies that its updates in place start from.
  DraftSequence AfterCopies(const std::vector<const Instruction*>& members, DraftStep kernel) {
    DraftSequence steps;
    for (const Instruction* member : members) {
      auto result = scope_.buffers[member->id].begin();
      for (const Instruction* array : UpdatedOperands(*member))
        context_.draft.AppendCopy(steps, scope_.BufferOf(*array), *result++);
    }
    steps.push_back(std::move(kernel));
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
    for (DraftStep& step : task.steps)
      step.step.mutable_origins()->Add(origins.begin(), origins.end());
  }

  const PlanContext& context_;
  const Computation& computation_;
  Scope scope_;
  absl::flat_hash_map<int32_t, Dims> leaf_starts_;
  absl::flat_hash_map<int32_t, std::set<int64_t>> used_elements_;  // Of tuples, by id.
  absl::flat_hash_map<int32_t, TaskId> barriers_;                  // By id.
  Tasks tasks_;
  TaskId last_effect_ = kNoTask;
  absl::flat_hash_set<BufferId> results_;
  absl::flat_hash_set<BufferId> claimed_;
};

}  // namespace

StatusOr<PlannedComputation> PlanComputation(const PlanContext& context,
                                             const Computation& computation,
                                             const BufferIds& arguments,
                                             const BufferIds& destinations) {
  return ComputationPlanner(context, computation).Plan(arguments, destinations);
}

}  // namespace hlod::plan
