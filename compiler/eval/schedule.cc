// Finds what the root needs, looks through tuples, and marks each value's last read.
#include "compiler/eval/schedule.h"

#include <utility>

namespace hlod::eval {
namespace {

// For each instruction, the one that computes its value: itself, unless it takes an element out of
// a tuple that was put together here.
std::vector<const Instruction*> FindSources(const Computation& computation) {
  std::vector<const Instruction*> sources(computation.instructions.size());
  for (const auto& instruction : computation.instructions) {
    sources[instruction->id] = instruction.get();
    if (instruction->opcode != Opcode::kGetTupleElement) continue;
    const Instruction* tuple = sources[instruction->operands[0]->id];
    if (tuple->opcode != Opcode::kTuple) continue;
    sources[instruction->id] = sources[tuple->operands[instruction->integer(Attr::kIndex)]->id];
  }
  return sources;
}

std::vector<Schedule::Read> ReadsOf(const Instruction& user,
                                    const std::vector<const Instruction*>& sources) {
  std::vector<Schedule::Read> reads;
  // A size that is known needs no value.
  if (user.opcode == Opcode::kGetDimensionSize) return reads;
  for (const Instruction* operand : user.operands) {
    const Instruction* source = sources[operand->id];
    if (Has(user.opcode, kElementwise) && source->opcode == Opcode::kBroadcast &&
        source->operands[0]->dims().empty()) {
      source = sources[source->operands[0]->id];
    }
    reads.push_back({.id = source->id});
  }
  return reads;
}

void MarkLastReads(Schedule& schedule) {
  std::vector<bool> is_read_later(schedule.is_needed.size());
  is_read_later[schedule.root] = true;
  for (int64_t step = std::ssize(schedule.steps) - 1; step >= 0; --step) {
    std::vector<Schedule::Read>& reads = schedule.steps[step].operands;
    for (int64_t i = std::ssize(reads) - 1; i >= 0; --i) {
      reads[i].is_last = !is_read_later[reads[i].id];
      is_read_later[reads[i].id] = true;
    }
  }
}

}  // namespace

Schedule MakeSchedule(const Computation& computation) {
  const int64_t count = std::ssize(computation.instructions);
  const std::vector<const Instruction*> sources = FindSources(computation);
  Schedule schedule = {.root = sources[computation.root->id]->id,
                       .is_needed = std::vector<bool>(count)};

  std::vector<std::vector<Schedule::Read>> reads(count);
  std::vector<std::vector<int32_t>> elements_taken(count);
  schedule.is_needed[schedule.root] = true;
  for (int32_t id = schedule.root; id >= 0; --id) {
    if (!schedule.is_needed[id]) continue;
    const Instruction& instruction = *computation.instructions[id];
    reads[id] = ReadsOf(instruction, sources);
    for (const Schedule::Read& read : reads[id]) schedule.is_needed[read.id] = true;
    if (instruction.opcode == Opcode::kGetTupleElement)
      elements_taken[reads[id][0].id].push_back(id);
  }

  std::vector<int32_t> ready;
  for (int32_t id = 0; id < count; ++id) {
    if (schedule.is_needed[id] &&
        computation.instructions[id]->opcode != Opcode::kGetTupleElement) {
      ready.push_back(id);
    }
    while (!ready.empty()) {
      const Instruction& next = *computation.instructions[ready.back()];
      ready.pop_back();
      if (next.opcode != Opcode::kParameter) {
        schedule.steps.push_back({&next, std::move(reads[next.id])});
      }
      ready.insert(ready.end(), elements_taken[next.id].begin(), elements_taken[next.id].end());
    }
  }
  MarkLastReads(schedule);
  return schedule;
}

}  // namespace hlod::eval
