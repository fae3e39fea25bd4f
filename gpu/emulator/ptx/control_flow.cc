// Orders segments depth first, and allocates registers by a linear scan.
#include "gpu/emulator/ptx/control_flow.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace hlod::emulator {
namespace {

// In ascending order.
std::vector<int> Successors(const Program& program, int index) {
  const Segment& segment = program.segments[index];
  std::vector<int> successors = segment.targets;
  if (segment.guarded || (segment.flow != Flow::kBranch && segment.flow != Flow::kExit)) {
    successors.push_back(index + 1);
  }
  std::ranges::sort(successors);
  return successors;
}

// Each segment has a position before its operations, one for each of them, and one after.
int StartOf(const Program& program, int index) { return program.segments[index].begin + 2 * index; }
int EndOf(const Program& program, int index) { return program.segments[index].end + 2 * index + 1; }

// Calls visit(reg, segment, position, is_written) in program order, an operation's inputs first.
template <typename Visit>
void ForEachUse(Program& program, Visit visit) {
  for (int index = 0; index < program.segments.size(); ++index) {
    Segment& segment = program.segments[index];
    int position = StartOf(program, index);
    const auto use = [&](Reg& reg, bool is_written) {
      if (!reg.constant) visit(reg, index, position, is_written);
    };
    if (segment.guarded) use(segment.guard, false);
    if (segment.gathers) use(segment.operand, false);
    for (uint32_t at = segment.begin; at < segment.end; ++at) {
      Operation& operation = program.operations[at];
      ++position;
      for (int i = operation.reg_count - 1; i >= 0; --i) {
        use(operation.regs[i], i < operation.output_count);
      }
    }
    ++position;
    if (segment.indexed) use(segment.operand, false);
  }
}

struct Interval {
  int first = -1;
  int last = -1;
};

// For each segment, the positions of all the overlapping backward branches around it, if any.
std::vector<Interval> EnclosingLoops(const Program& program) {
  const int count = program.segments.size();
  std::vector<int> latch(count, -1);
  for (int index = 0; index < count; ++index) {
    for (const int target : program.segments[index].targets) {
      if (target <= index) latch[target] = index;
    }
  }
  std::vector<Interval> loops(count);
  for (int first = 0; first < count; ++first) {
    int last = latch[first];
    if (last < 0) continue;
    for (int index = first; index <= last; ++index) last = std::max(last, latch[index]);
    std::fill(loops.begin() + first, loops.begin() + last + 1,
              Interval{StartOf(program, first), EndOf(program, last)});
    first = last;
  }
  return loops;
}

struct Lifetime {
  Interval live;
  int first_segment = -1;
  int last_segment = -1;
  bool written_first = false;
  bool wide = false;
  uint32_t row = 0;
};

std::vector<Lifetime> Lifetimes(Program& program) {
  std::vector<Lifetime> lifetimes(program.rows);
  ForEachUse(program, [&](Reg reg, int segment, int position, bool is_written) {
    Lifetime& lifetime = lifetimes[reg.row];
    if (lifetime.first_segment < 0) {
      lifetime = {{position, position}, segment, segment, is_written, reg.wide != 0};
    }
    lifetime.live.last = position;
    lifetime.last_segment = segment;
  });
  const std::vector<Interval> loops = EnclosingLoops(program);
  for (Lifetime& lifetime : lifetimes) {
    if (lifetime.first_segment < 0) continue;
    if (lifetime.written_first && lifetime.first_segment == lifetime.last_segment) continue;
    // Its value may be carried around any loop that it is used in.
    if (const int start = loops[lifetime.first_segment].first; start >= 0) {
      lifetime.live.first = start;
    }
    lifetime.live.last = std::max(lifetime.live.last, loops[lifetime.last_segment].last);
  }
  return lifetimes;
}

}  // namespace

void RankSegments(Program& program) {
  struct Visit {
    int index;
    std::vector<int> successors;
  };
  std::vector<bool> seen(program.segments.size());
  std::vector<Visit> stack = {{0, Successors(program, 0)}};
  seen[0] = true;
  int rank = program.segments.size();
  while (!stack.empty()) {
    Visit& visit = stack.back();
    if (visit.successors.empty()) {
      program.segments[visit.index].rank = --rank;
      stack.pop_back();
      continue;
    }
    // Visiting the furthest successor first ranks a loop's exit after its body.
    const int next = visit.successors.back();
    visit.successors.pop_back();
    if (seen[next]) continue;
    seen[next] = true;
    stack.push_back({next, Successors(program, next)});
  }
}

void AllocateRegisters(Program& program) {
  std::vector<Lifetime> lifetimes = Lifetimes(program);
  program.rows = 0;
  for (const Reg reg : std::exchange(program.lent_registers, {})) {
    Lifetime& lifetime = lifetimes[reg.row];
    if (std::exchange(lifetime.first_segment, -1) >= 0) lifetime.row = program.rows++;
  }
  program.lent_rows = program.rows;

  // Position in the upper half and register in the lower, so that sorting orders them in time.
  std::vector<uint64_t> births;
  std::vector<uint64_t> deaths;
  for (uint32_t index = 0; index < lifetimes.size(); ++index) {
    if (lifetimes[index].first_segment < 0) continue;
    births.push_back(static_cast<uint64_t>(lifetimes[index].live.first) << 32 | index);
    deaths.push_back(static_cast<uint64_t>(lifetimes[index].live.last) << 32 | index);
  }
  std::ranges::sort(births);
  std::ranges::sort(deaths);

  std::array<std::vector<uint32_t>, 2> free_rows;  // Narrow and wide.
  auto death = deaths.begin();
  for (const uint64_t birth : births) {
    for (; *death >> 32 < birth >> 32; ++death) {
      const Lifetime& ended = lifetimes[static_cast<uint32_t>(*death)];
      free_rows[ended.wide].push_back(ended.row);
    }
    Lifetime& lifetime = lifetimes[static_cast<uint32_t>(birth)];
    std::vector<uint32_t>& rows = free_rows[lifetime.wide];
    if (rows.empty()) {
      rows.push_back(program.rows);
      program.rows += lifetime.wide ? 2 : 1;
    }
    lifetime.row = rows.back();
    rows.pop_back();
  }
  ForEachUse(program, [&](Reg& reg, int, int, bool) { reg.row = lifetimes[reg.row].row; });
}

}  // namespace hlod::emulator
