// Gives each stored value its buffers and a task, and then has the tasks merged.
#include "compiler/plan/fusion/fusion.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/plan/fusion/epilogues.h"
#include "compiler/plan/fusion/merging.h"
#include "compiler/plan/fusion/overwriting.h"
#include "compiler/plan/fusion/storage.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/trip_count.h"

namespace hlod::plan {
namespace {

// Whether an element of the state serves for nothing in the body but its own next value.
bool FeedsOnlyItself(const Computation& body, const Users& users, int64_t index) {
  const Instruction& next = *body.root->operands[index];
  return Has(next.opcode, kElementwise) && users.Count(&next) == 1 &&
         std::ranges::any_of(next.operands, [&](const Instruction* operand) {
           return StateIndex(*operand) == index && users.Count(operand) == 1;
         });
}

// The buffers of a loop's result, of which the `used` elements are read afterwards. What the body
// hands on unchanged stays where it is, and so does a counter that only the runtime needs.
BufferIds LoopBuffers(const Scope& scope, const Instruction& loop, const std::set<int64_t>& used) {
  const Computation& body = *loop.called[1];
  const Users users(body);
  const bool is_counted = TripCount(loop).has_value();
  BufferIds buffers = scope.BuffersOf(*loop.operands[0]);
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (PassesThrough(body, i) ||
        (is_counted && !used.contains(i) && FeedsOnlyItself(body, users, i)))
      continue;
    buffers[i] = scope.draft.SameAs(scope.draft.Holding(loop, loop.shape.elements[i]));
  }
  return buffers;
}

class TaskMaker {
 public:
  TaskMaker(Fusion& fusion, const std::vector<bool>& effects)
      : computation_(fusion.computation),
        scope_(fusion.scope),
        tasks_(fusion.tasks),
        effects_(effects) {
    for (const auto& instruction : computation_.instructions) {
      if (instruction->opcode == Opcode::kGetTupleElement)
        used_elements_[instruction->operands[0]->id].insert(instruction->integer(Attr::kIndex));
    }
  }

  void Run(const BufferIds& arguments) {
    scope_.buffers.resize(computation_.instructions.size());
    TakeArguments(arguments);
    for (const auto& instruction : computation_.instructions) {
      if (scope_.stored[instruction->id] && GiveBuffers(*instruction)) AddTask(*instruction);
    }
  }

 private:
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
        buffers = {scope_.draft.Constant(instruction.literal)};
        scope_.draft.buffers[buffers[0]].shape = &instruction.shape;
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
      case Opcode::kUninitialized:
        buffers = {scope_.draft.Holding(instruction, instruction.shape)};
        scope_.draft.buffers[buffers[0]].is_uninitialized = true;
        return false;
      default:
        for (const Shape* leaf : Leaves(instruction.shape))
          buffers.push_back(scope_.draft.Holding(instruction, *leaf));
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
    const bool has_effect = HasEffect(instruction, effects_);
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

  const Computation& computation_;
  Scope& scope_;
  Tasks& tasks_;
  const std::vector<bool>& effects_;
  absl::flat_hash_map<int32_t, Dims> leaf_starts_;
  absl::flat_hash_map<int32_t, std::set<int64_t>> used_elements_;  // Of tuples, by id.
  absl::flat_hash_map<int32_t, TaskId> barriers_;                  // By id.
  TaskId last_effect_ = kNoTask;
};

}  // namespace

Fusion FuseComputation(const Computation& computation, Scope scope,
                       const std::vector<bool>& effects, const BufferIds& arguments,
                       const BufferIds& destinations) {
  Fusion fusion{computation, std::move(scope)};
  fusion.scope.stored = ChooseStored(computation, fusion.scope.target);
  StoreOldValues(computation, fusion.scope);
  TaskMaker(fusion, effects).Run(arguments);
  OrderOverwriting(fusion.tasks, fusion.scope);
  const BufferIds& results = fusion.scope.BuffersOf(*computation.root);
  for (size_t i = 0; i < results.size(); ++i) {
    if (destinations.empty() || destinations[i] != kNoBuffer) fusion.wanted.push_back(results[i]);
  }
  MergeTasks(fusion.tasks, fusion.scope, fusion.wanted);
  FuseEpilogues(fusion.tasks, fusion.scope);
  return fusion;
}

}  // namespace hlod::plan
