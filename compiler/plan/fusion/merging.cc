// Tries each task with its producers and siblings, and checks that one kernel can hold both.
#include "compiler/plan/fusion/merging.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/costs.h"
#include "compiler/plan/kernels/domain.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/tiling.h"
#include "compiler/plan/kernels/traffic.h"
#include "compiler/timing/rates.h"

namespace hlod::plan {
namespace {

// Beyond these a kernel compiles slowly and runs out of registers.
constexpr size_t kMaxMembers = 96;
constexpr size_t kMaxInputs = 24;
constexpr int64_t kMaxNodes = 3000;
constexpr int64_t kMaxReductions = 32;
// How many earlier readers of an array a task tries to join.
constexpr size_t kSiblingsTried = 3;
constexpr int64_t kLargeArrayBytes = 32 << 20;

// How an instruction, by itself, reads memory at its own element, or for a reduce at its term.
struct Accesses {
  struct Read {
    BufferId buffer;
    Index index;
    bool is_guarded;
  };
  std::vector<Read> reads;
  IndexPool indices;
  Index own;
  int64_t nodes = 0;
  int64_t instructions = 0;
  bool transposes = false;

  bool IsAtOwnIndex(const Read& read) const { return !read.is_guarded && read.index == own; }
  bool IsAtOwnLine(const Read& read, const Axis& axis) {
    const Position split = indices.Unflatten(own, Dims{axis.outer, axis.along, axis.inner});
    return !read.is_guarded && read.index == split[0] * axis.inner + split[2];
  }
};

Accesses AccessesOf(const Instruction& member, const Scope& scope) {
  const int64_t points = Points(member);
  KernelBuilder builder(scope, {points});
  const Index own = builder.variable(0);
  if (IsReduce(member)) {
    for (const Instruction* operand : member.operands) {
      builder.AddStore(0, own, builder.FlatElement(*operand, operand->dims().empty() ? 0 : own));
    }
  } else if (IsSliceUpdate(member)) {
    builder.StoreUpdate(member, own);
  } else {
    builder.AddStore(0, own, builder.Computed(member, own));
  }
  Accesses accesses{.own = own,
                    .nodes = std::ssize(builder.graph().nodes()),
                    .instructions = PointCost(builder.kernel(), /*access=*/4)};
  for (const NodeId id : Loads(builder.kernel())) {
    const Node& load = builder.graph()[id];
    accesses.reads.push_back(
        {builder.inputs()[load.immediate], load.index, load.operands[0] != kTrue});
  }
  accesses.transposes = !IsReduce(member) && WantsTranspose(builder.kernel(), points);
  accesses.indices = std::move(builder.indices());
  return accesses;
}

class Fuser {
 public:
  Fuser(Tasks& tasks, const Scope& scope) : tasks_(tasks), scope_(scope) {}

  void Run(const BufferIds& results) {
    std::vector<Task> unfused = tasks_.all;
    for (TaskId id = 0; id < std::ssize(unfused); ++id) {
      if (IsMergeable(*unfused[id].members[0])) JoinNeighbours(*unfused[id].members[0], id);
    }
    // What is left of the small tasks is bound by launching them.
    for (const Task& task : unfused) JoinSmallWriters(task.reads, points_of_a_launch_);
    JoinSmallWriters(results, 1);
  }

 private:
  void JoinNeighbours(const Instruction& member, TaskId id) {
    const Accesses& accesses = accesses_[member.id] = AccessesOf(member, scope_);
    // The latest producer first: an earlier one often cannot be reached but through it.
    std::vector<TaskId> producers;
    producers.reserve(accesses.reads.size());
    for (const Accesses::Read& read : accesses.reads)
      producers.push_back(tasks_.WriterOf(read.buffer));
    std::ranges::sort(producers, std::greater());
    for (const TaskId producer : producers) {
      if (producer != kNoTask) TryFuse(producer, id);
    }
    for (const Accesses::Read& read : accesses.reads) {
      if (accesses.IsAtOwnIndex(read) || IsSliceUpdate(member)) JoinSiblings(read.buffer, id);
    }
  }

  // Merges the tasks that write these buffers, if they have at most `points`. A task that reads
  // nothing joins one of any size.
  void JoinSmallWriters(const BufferIds& buffers, int64_t points) {
    absl::flat_hash_map<int64_t, TaskId> by_lines;
    absl::flat_hash_map<int64_t, TaskId> by_elements;
    for (const BufferId buffer : buffers) {
      const TaskId writer = tasks_.WriterOf(buffer);
      if (writer == kNoTask || !IsMergeable(*tasks_.all[writer].members[0])) continue;
      const Axis axis = Domain::Of(tasks_.all[writer].members, scope_.target)->axis();
      const auto reads_nothing = [&](TaskId id) {
        return tasks_.all[tasks_.graph.Find(id)].reads.empty();
      };
      const TaskId alike = by_elements.try_emplace(axis.elements(), writer).first->second;
      if (reads_nothing(writer) || reads_nothing(alike)) TryFuse(alike, writer);
      if (axis.elements() > points && axis.lines() > 1) continue;
      const auto [earlier, is_first] = by_lines.try_emplace(axis.lines(), writer);
      if (!is_first) TryFuse(std::exchange(earlier->second, writer), writer);
    }
  }

  void JoinSiblings(BufferId buffer, TaskId id) {
    std::vector<TaskId>& siblings = whole_readers_[buffer];
    const auto barrier = [&](TaskId task) { return tasks_.all[tasks_.graph.Find(task)].barrier; };
    for (const TaskId sibling : siblings) {
      if (barrier(sibling) == barrier(id)) TryFuse(sibling, id);
    }
    std::erase_if(siblings,
                  [&](TaskId s) { return tasks_.graph.Find(s) == tasks_.graph.Find(id); });
    siblings.insert(siblings.begin(), id);
    if (siblings.size() > kSiblingsTried) siblings.pop_back();
  }

  void TryFuse(TaskId first, TaskId second) {
    first = tasks_.graph.Find(first);
    second = tasks_.graph.Find(second);
    Task& kept = tasks_.all[first];
    Task& other = tasks_.all[second];
    if (first == second || !IsMergeable(*kept.members[0])) return;
    if (PicksFromOtherArray(kept, other) && PicksFromOtherArray(other, kept)) return;
    std::vector<const Instruction*> members;
    std::ranges::merge(kept.members, other.members, back_inserter(members), {}, &Instruction::id,
                       &Instruction::id);
    if (!CanShareKernel(members) || !tasks_.graph.TryMerge(first, second)) return;
    kept.members = std::move(members);
    kept.Absorb(other);
  }

  // Whether the task takes a little of a large intermediate array that `other` does not read. One
  // kernel for two such tasks would keep both arrays alive, to save a launch that hardly counts.
  bool PicksFromOtherArray(const Task& task, const Task& other) {
    const auto is_large_and_own = [&](BufferId buffer) {
      return scope_.draft.bytes(buffer) >= kLargeArrayBytes && tasks_.WriterOf(buffer) != kNoTask &&
             !std::ranges::binary_search(other.reads, buffer);
    };
    return std::ranges::any_of(task.reads, is_large_and_own) &&
           std::ranges::all_of(task.members, [&](const Instruction* m) {
             return Points(*m) <= points_of_a_launch_;
           });
  }

  bool CanShareKernel(const std::vector<const Instruction*>& members) {
    const auto reductions = std::ranges::count_if(members, [](auto* x) { return IsReduce(*x); });
    if (members.size() > kMaxMembers || reductions > kMaxReductions) return false;
    const std::optional<Domain> domain = Domain::Of(members, scope_.target);
    if (!domain || DisturbsUpdate(members)) return false;
    absl::flat_hash_map<BufferId, Domain::Role> roles;
    absl::flat_hash_set<BufferId> inputs;
    int64_t nodes = 0;
    int64_t instructions = 0;
    for (const Instruction* member : members) {
      Accesses& accesses = accesses_[member->id];
      nodes += accesses.nodes;
      instructions += accesses.instructions;
      if (nodes > kMaxNodes || instructions > kLongKernel) return false;
      if (accesses.transposes && domain->reduces()) return false;
      const Domain::Role role = domain->RoleOf(*member);
      for (const Accesses::Read& read : accesses.reads) {
        const auto source = roles.find(read.buffer);
        if (source == roles.end()) inputs.insert(read.buffer);
        if (source != roles.end() &&
            !HasInRegister(accesses, read, role, source->second, domain->axis()))
          return false;
      }
      for (const BufferId buffer : scope_.buffers[member->id]) roles[buffer] = role;
    }
    return inputs.size() <= kMaxInputs;
  }

  // An array that is updated in place has to be complete before the kernel, and left alone in it.
  bool DisturbsUpdate(const std::vector<const Instruction*>& members) {
    for (const Instruction* update : members) {
      if (!IsSliceUpdate(*update)) continue;
      const BufferIds array = {scope_.BufferOf(*update->operands[0]), scope_.BufferOf(*update)};
      const auto is_array = [&](BufferId buffer) { return std::ranges::count(array, buffer) > 0; };
      for (const Instruction* other : members) {
        if (other != update &&
            (std::ranges::any_of(scope_.buffers[other->id], is_array) ||
             std::ranges::any_of(accesses_[other->id].reads, is_array, &Accesses::Read::buffer))) {
          return true;
        }
      }
    }
    return false;
  }

  // Whether the thread that makes this read is one that has computed the element.
  static bool HasInRegister(Accesses& accesses, const Accesses::Read& read, Domain::Role reader,
                            Domain::Role source, const Axis& axis) {
    using enum Domain::Role;
    if (source == kAcrossRows) return false;
    if (source == kPerTerm) return reader != kPerResult && accesses.IsAtOwnIndex(read);
    return reader == kPerResult ? accesses.IsAtOwnIndex(read) : accesses.IsAtOwnLine(read, axis);
  }

  Tasks& tasks_;
  const Scope& scope_;
  // So many elements of two arrays and a result take as long to move as a launch does.
  const int64_t points_of_a_launch_ = PowerOfTwoAtLeast(
      timing::kLaunchUs / timing::RatesOf(scope_.target).MemoryUs(3 * sizeof(float)));
  absl::flat_hash_map<int32_t, Accesses> accesses_;  // By instruction id.
  absl::flat_hash_map<BufferId, std::vector<TaskId>> whole_readers_;
};

}  // namespace

void MergeTasks(Tasks& tasks, const Scope& scope, const BufferIds& results) {
  Fuser(tasks, scope).Run(results);
}

}  // namespace hlod::plan
