// Flattens a plan's steps, and finds when each buffer is alive.
#include "clients/hloc/timeline.h"

#include <algorithm>

#include "compiler/launch/library_support.h"
#include "support/format.h"

namespace hlod {
namespace {

// `place` has the depth, part and runs that the sequence's steps share.
void Append(const launch::Sequence& sequence, const TimelineStep& place,
            std::vector<TimelineStep>& steps) {
  for (const launch::Step& step : sequence.steps()) {
    const size_t position = steps.size();
    steps.emplace_back(place).step = &step;
    std::optional<double> runs;
    if (place.runs && step.loop().has_trip_count()) runs = *place.runs * step.loop().trip_count();
    const auto append = [&](const launch::Sequence& inner, std::string part) {
      Append(inner, {.depth = place.depth + 1, .part = std::move(part), .runs = runs}, steps);
    };
    if (step.has_loop()) {
      append(step.loop().condition(), "condition");
      append(step.loop().body(), "body");
    }
    for (int i = 0; i < step.branch().branches_size(); ++i) {
      append(step.branch().branches(i), fmt::format("case {}", i));
    }
    steps[position].last = std::ssize(steps) - 1;
  }
}

std::vector<std::optional<StepRange>> Lifetimes(const std::vector<TimelineStep>& steps,
                                                int64_t buffers) {
  std::vector<std::optional<StepRange>> lifetimes(buffers);
  std::vector<StepRange> loops;  // Around the current step, the outermost first.
  for (int64_t position = 0; position < std::ssize(steps); ++position) {
    const launch::Step& step = *steps[position].step;
    while (!loops.empty() && loops.back().last < position) loops.pop_back();
    const auto use = [&](uint32_t buffer) {
      std::optional<StepRange>& life = lifetimes[buffer];
      if (!life) life = StepRange{position, position};
      const auto entered = std::ranges::upper_bound(loops, life->first, {}, &StepRange::first);
      life->last = std::max(life->last, entered == loops.end() ? position : entered->last);
    };
    std::ranges::for_each(step.outputs(), use);
    if (step.has_loop()) {
      loops.push_back({position, steps[position].last});
    } else {  // A loop's one input is written by its condition, and read at once.
      std::ranges::for_each(step.inputs(), use);
    }
  }
  return lifetimes;
}

}  // namespace

Timeline MakeTimeline(const launch::Plan& plan) {
  Timeline timeline;
  Append(plan.steps(), {.runs = 1}, timeline.steps);
  timeline.lifetimes = Lifetimes(timeline.steps, plan.buffers_size());
  return timeline;
}

std::string ActionName(const launch::Step& step) {
  constexpr std::string_view kCollectives[] = {"all-gather", "all-to-all", "broadcast", "permute"};
  switch (step.action_case()) {
    case launch::Step::kKernel:
      return "kernel";
    case launch::Step::kLibrary:
      return LibraryCallName(step.library());
    case launch::Step::kLoop:
      return step.loop().has_trip_count() ? fmt::format("loop, {} times", step.loop().trip_count())
                                          : "loop";
    case launch::Step::kCollective:
      return std::string(kCollectives[step.collective().kind() % std::size(kCollectives)]);
    case launch::Step::kCopy:
      return "copy";
    case launch::Step::kBranch:
      return "branch";
    case launch::Step::kInfeed:
      return "infeed";
    case launch::Step::kOutfeed:
      return "outfeed";
    case launch::Step::kReplicaId:
      return "replica-id";
    case launch::Step::kCall:
      return "call " + step.call().target();
    case launch::Step::ACTION_NOT_SET:
      break;
  }
  return "unknown";
}

}  // namespace hlod
