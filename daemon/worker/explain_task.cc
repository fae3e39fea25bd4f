// Finds the earlier module that the worker's is most likely an edit of, and where they part.

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

#include "compiler/formats/text/printer.h"
#include "compiler/hlo/outline.h"
#include "daemon/worker/tasks.h"
#include "support/text.h"

namespace hlod {
namespace {

// Modules that share fewer of their operations than this have nothing to do with each other.
constexpr double kLeastLikeness = 0.5;

// An outline's lines, and their last words, which are opcodes. Both are sorted.
struct Census {
  explicit Census(std::string_view outline) : lines(Split(outline, '\n')) {
    for (const std::string_view line : lines) opcodes.push_back(line.substr(line.rfind(' ') + 1));
    std::ranges::sort(lines);
    std::ranges::sort(opcodes);
  }

  std::vector<std::string_view> lines;
  std::vector<std::string_view> opcodes;
};

// From 0 for nothing in common to 1 for the same.
double Likeness(const std::vector<std::string_view>& a, const std::vector<std::string_view>& b) {
  std::vector<std::string_view> common;
  std::ranges::set_intersection(a, b, std::back_inserter(common));
  return 2.0 * common.size() / (a.size() + b.size());
}

std::optional<size_t> Nearest(std::string_view outline, const std::vector<Bytes>& candidates) {
  const Census own(outline);
  std::optional<size_t> nearest;
  double best = 0;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Census other(candidates[i].view());
    const double opcodes = Likeness(own.opcodes, other.opcodes);
    const double score = opcodes + Likeness(own.lines, other.lines);
    if (opcodes < kLeastLikeness || score <= best) continue;
    nearest = i;
    best = score;
  }
  return nearest;
}

// The outline without `count` instructions, from the one with this origin on.
std::string Without(std::string_view outline, int64_t origin, int64_t count) {
  const auto skip = [&](size_t start, int64_t lines) {
    while (lines-- > 0) start = outline.find('\n', start) + 1;
    return start;
  };
  const size_t begin = skip(0, origin + 1);  // One line is the header.
  return std::string(outline).erase(begin, skip(begin, count) - begin);
}

// A computation that is added shifts all that follows, so its first parameter is what differs. If
// that is the case here, the instruction that calls it says more.
const Instruction* CallerOfNewComputation(const Module& module, std::string_view before,
                                          std::string_view now, int32_t origin) {
  for (const auto& computation : module.computations) {
    for (const auto& caller : computation->instructions) {
      for (const Computation* callee : caller->called) {
        if (callee->instructions.front()->origin != origin) continue;
        const auto next =
            FirstDifference(before, Without(now, origin, callee->instructions.size()));
        return !next || next->origin > origin ? caller.get() : nullptr;
      }
    }
  }
  return nullptr;
}

Json Describe(const Instruction& instruction, std::string_view what) {
  return {{"what", what},
          {"instruction", instruction.name()},
          {"line", instruction.provenance.location.line},
          {"now", formats::PrintInstruction(instruction)}};
}

Json Describe(const OutlineDifference& difference, const Module& module) {
  const Instruction* instruction = FindByOrigin(module, difference.origin);
  const bool same_kind = difference.before == difference.after;
  if (instruction == nullptr) {
    if (same_kind) return {{"what", "in " + difference.after}};
    return {{"what", "an instruction that is gone"}, {"before", difference.before}};
  }
  if (same_kind) {
    return Describe(*instruction, instruction->opcode == Opcode::kConstant
                                      ? "the value of a constant"
                                      : "in an instruction's operands, attributes or layout");
  }
  Json json = Describe(*instruction, "another operation or shape");
  json["before"] = difference.before;
  return json;
}

}  // namespace

StatusOr<Packet> CompareOutlines(WorkerState& state, const Packet& task) {
  const std::string outline = Outline(*state.module);
  const auto nearest = Nearest(outline, task.attachments);
  const std::string_view before = nearest ? task.attachments[*nearest].view() : "";
  const auto difference = FirstDifference(before, outline);
  if (!difference) return Packet{.json = Json::object()};
  const Module& module = *state.module;
  const Instruction* caller = CallerOfNewComputation(module, before, outline, difference->origin);
  const Json description =
      caller ? Describe(*caller, "a call of a new computation") : Describe(*difference, module);
  return Packet{.json = {{"nearest", *nearest}, {"difference", description}}};
}

}  // namespace hlod
