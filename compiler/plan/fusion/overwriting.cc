// Finds the reads of old values that cannot run before the update.
#include "compiler/plan/fusion/overwriting.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/fusible.h"
#include "compiler/plan/fusion/storage.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/values.h"

namespace hlod::plan {
namespace {

// Copying less takes no longer than the launch that it would take to avoid the copy.
constexpr int64_t kLeastBytes = 32 << 10;

// The large arrays whose memory the instruction would like for its results.
std::vector<const Instruction*> Overwritten(const Instruction& x) {
  std::vector<const Instruction*> arrays;
  const auto add = [&](const Instruction& array) {
    if (array.shape.is_array() && array.shape.byte_size() >= kLeastBytes)
      arrays.push_back(&SkipReshapes(array));
  };
  for (const Instruction* array : UpdatedOperands(x)) add(*array);
  if (x.opcode != Opcode::kWhile) return arrays;
  const Instructions& state = x.operands[0]->operands;
  for (int64_t i = 0; i < std::ssize(state); ++i) {
    if (!PassesThrough(*x.called[1], i)) add(*state[i]);
  }
  return arrays;
}

bool Reads(std::span<Instruction* const> values, const Instruction& array,
           const std::vector<bool>& stored) {
  bool reads = false;
  ForEachInvolved(values, stored, [&](const Instruction& x) { reads |= &x == &array; });
  return reads;
}

// An update that reads its array anywhere else gets what it read from memory.
void SeparateFromUpdate(const Instruction& update, std::vector<bool>& stored) {
  if (ReadsOwnWindow(update, stored)) return;
  for (const Instruction* array : UpdatedOperands(update)) {
    for (Instruction* const& part : FusedOperands(update)) {
      if (Reads({&part, 1}, SkipReshapes(*array), stored)) stored[SkipReshapes(*part).id] = true;
    }
  }
}

// Update number n, counted by ids, happens at time 2n, and what depends on it no sooner than 2n
// + 1. That may seem to tie a value to an earlier update, in which case merging undoes the storing.
struct Times {
  Times(const Computation& computation, const std::vector<bool>& stored)
      : ready(stored.size(), -1), needed(stored.size(), -1) {
    for (const auto& x : computation.instructions) {
      for (const Instruction* operand : x->operands)
        ready[x->id] = std::max(ready[x->id], ready[operand->id] | 1);
      if (!Overwritten(*x).empty()) ready[x->id] = int64_t{2} * x->id;
    }
    for (size_t id = stored.size(); id-- > 0;) {
      for (const Instruction* operand : computation.instructions[id]->operands)
        needed[operand->id] = std::max(needed[operand->id], stored[id] ? ready[id] : needed[id]);
    }
  }

  std::vector<int64_t> ready;
  std::vector<int64_t> needed;  // By the last kernel that computes or loads it.
};

void StoreLateReads(const Instruction& array, int64_t time, const Times& times, Scope& scope) {
  absl::flat_hash_set<const Instruction*> seen;
  for (std::vector<const Instruction*> pending = {&array}; !pending.empty();) {
    const Instruction* value = pending.back();
    pending.pop_back();
    for (const Instruction* user : scope.users.Of(value)) {
      if (user == nullptr || scope.stored[user->id] || times.ready[user->id] >= time ||
          times.needed[user->id] <= time || !seen.insert(user).second) {
        continue;
      }
      if (2 * user->shape.byte_size() <= array.shape.byte_size()) {
        scope.stored[user->id] = true;
      } else {
        pending.push_back(user);
      }
    }
  }
}

}  // namespace

bool ReadsOwnWindow(const Instruction& update, const std::vector<bool>& stored) {
  if (update.opcode != Opcode::kDynamicUpdateSlice || IsFusible(update)) return false;
  const Instruction& array = SkipReshapes(*update.operands[0]);
  const std::span starts = std::span(update.operands).subspan(2);
  const auto is_window = [&](const Instruction& x) {
    return x.opcode == Opcode::kDynamicSlice && x.operands[0] == update.operands[0] &&
           x.dims() == update.operands[1]->dims() &&
           std::ranges::equal(std::span(x.operands).subspan(1), starts);
  };
  bool reads_window = false;
  Instructions elsewhere(starts.begin(), starts.end());
  absl::flat_hash_set<const Instruction*> seen;
  for (Instructions pending = {update.operands[1]}; !pending.empty();) {
    Instruction* x = pending.back();
    pending.pop_back();
    if (!seen.insert(x).second) continue;
    if (!stored[x->id] && is_window(*x)) {
      reads_window = true;
    } else if (!stored[x->id] && (IsElementwise(*x) || x->opcode == Opcode::kReshape)) {
      pending.insert(pending.end(), x->operands.begin(), x->operands.end());
    } else {
      elsewhere.push_back(x);
    }
  }
  return reads_window && !Reads(elsewhere, array, stored);
}

void StoreOldValues(const Computation& computation, Scope& scope) {
  bool overwrites = false;
  for (const auto& x : computation.instructions) {
    SeparateFromUpdate(*x, scope.stored);
    overwrites |= !Overwritten(*x).empty();
  }
  if (!overwrites) return;
  const Times times(computation, scope.stored);
  absl::flat_hash_set<const Instruction*> claimed;
  for (const auto& x : computation.instructions) {
    for (const Instruction* array : Overwritten(*x)) {
      if (claimed.insert(array).second) StoreLateReads(*array, times.ready[x->id], times, scope);
    }
  }
}

void OrderOverwriting(Tasks& tasks, const Scope& scope) {
  absl::flat_hash_set<BufferId> claimed;
  for (TaskId id = 0; id < std::ssize(tasks.all); ++id) {
    for (const Instruction* array : Overwritten(*tasks.all[id].members[0])) {
      const BufferId buffer = scope.BufferOf(*array);
      if (!scope.draft.buffers[buffer].is_reusable || !claimed.insert(buffer).second) continue;
      for (const TaskId reader : tasks.readers[buffer]) tasks.graph.TryOrder(reader, id);
    }
  }
}

}  // namespace hlod::plan
