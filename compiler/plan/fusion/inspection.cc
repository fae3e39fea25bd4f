// Prints a fusion, and checks it without the graph that made it.
#include <fmt/ranges.h>

#include "compiler/kernel/fusible.h"
#include "compiler/plan/draft/printer.h"
#include "compiler/plan/fusion/fusion.h"
#include "compiler/plan/fusion/storage.h"
#include "compiler/plan/kernels/domain.h"

namespace hlod::plan {
namespace {

// Whether a stored instruction only names buffers that are given, or that others write.
bool NeedsNoTask(const Instruction& value) {
  using enum Opcode;
  constexpr Opcode kFree[] = {kAfterAll,  kConstant, kGetTupleElement,
                              kParameter, kTuple,    kUninitialized};
  return std::ranges::count(kFree, value.opcode) > 0 ||
         (value.shape.is_array() && value.shape.element_count() == 0);
}

// Takes tasks whose producers have all been taken, and tells whether that reaches every one.
bool CanBeOrdered(const std::vector<std::vector<TaskId>>& consumers) {
  std::vector<int> waits_for(consumers.size());
  for (const std::vector<TaskId>& tasks : consumers) {
    for (const TaskId task : tasks) ++waits_for[task];
  }
  std::vector<TaskId> taken;
  for (TaskId id = 0; id < std::ssize(consumers); ++id) {
    if (waits_for[id] == 0) taken.push_back(id);
  }
  for (size_t next = 0; next < taken.size(); ++next) {
    for (const TaskId task : consumers[taken[next]]) {
      if (--waits_for[task] == 0) taken.push_back(task);
    }
  }
  return taken.size() == consumers.size();
}

}  // namespace

Status VerifyFusion(const Fusion& fusion) {
  const Scope& scope = fusion.scope;
  const std::vector<Task>& tasks = fusion.tasks.all;
  std::vector<TaskId> task_of(scope.stored.size(), kNoTask);
  for (TaskId id = 0; id < std::ssize(tasks); ++id) {
    const std::vector<const Instruction*>& members = tasks[id].members;
    for (const Instruction* member : members) {
      if (!scope.stored[member->id] || std::exchange(task_of[member->id], id) != kNoTask)
        return ErrorAt(*member, Internal("a task has a value that is not stored, or is another's"));
    }
    if (!members.empty() && IsMergeable(*members[0]) && !Domain::Of(members, scope.target))
      return ErrorAt(*members[0], Internal("a task's members fit no one iteration space"));
  }
  std::vector<std::vector<TaskId>> consumers(tasks.size());
  for (const auto& value : fusion.computation.instructions) {
    const TaskId task = task_of[value->id];
    if (task == kNoTask) {
      if (scope.stored[value->id] ? NeedsNoTask(*value) : IsFusible(*value)) continue;
      return ErrorAt(*value, Internal("no task computes it"));
    }
    // Tuples and their elements stand for the tasks behind them.
    for (std::vector<const Instruction*> users = {value.get()}; !users.empty();) {
      const Instruction& user = *users.back();
      users.pop_back();
      ForEachInvolved(user.operands, scope.stored, [&](const Instruction& part) {
        const TaskId producer = task_of[part.id];
        if (producer == kNoTask && scope.stored[part.id]) users.push_back(&part);
        if (producer != kNoTask && producer != task) consumers[producer].push_back(task);
      });
    }
  }
  return CanBeOrdered(consumers) ? OkStatus() : Internal("the tasks wait for one another");
}

std::string PrintFusion(const Fusion& fusion) {
  const Scope& scope = fusion.scope;
  std::string text = fusion.computation.name + '\n';
  for (const Task& task : fusion.tasks.all) {
    if (task.members.empty()) continue;
    BufferIds reads = task.reads;
    for (const Instruction* member : task.members) {
      for (const BufferId own : scope.buffers[member->id]) {
        if (task.members.size() > 1) std::erase(reads, own);
      }
    }
    text += fmt::format("  task({})\n", NamesOf(scope.draft, reads));
    for (const Instruction* member : task.members) {
      std::vector<std::string_view> inside;
      ForEachInvolved(member->operands, scope.stored, [&](const Instruction& part) {
        if (!scope.stored[part.id] && std::ranges::count(inside, Name(part.opcode)) == 0)
          inside.push_back(Name(part.opcode));
      });
      text +=
          fmt::format("    {} = {}{}{}\n", NamesOf(scope.draft, scope.buffers[member->id]),
                      Name(member->opcode), inside.empty() ? "" : " of ", fmt::join(inside, ", "));
    }
  }
  return text;
}

}  // namespace hlod::plan
