// Gathers runs of copies that leave each other alone, and launches those of one size together.
#include "compiler/plan/copies.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "compiler/plan/kernels/tiling.h"
#include "compiler/plan/order.h"
#include "compiler/timing/rates.h"

namespace hlod::plan {
namespace {

// Fewer do not repay compiling a kernel.
constexpr size_t kLeastCopies = 3;
constexpr size_t kMostCopies = 128;

class CopyJoiner {
 public:
  CopyJoiner(const Draft& draft, const BufferIds& homes, const Target& target)
      : draft_(draft), homes_(homes), target_(target) {
    for (const DraftBuffer& buffer : draft.buffers) {
      if (buffer.is_uninitialized) unwritten_sizes_.insert(buffer.bytes);
    }
  }

  void Join(DraftSequence& steps, bool is_repeated) {
    DraftSequence joined;
    DraftSequence run;
    for (DraftStep& step : steps) {
      if (auto* loop = std::get_if<LoopStep>(&step.action)) {
        Join(loop->condition, true);
        Join(loop->body, true);
      } else if (auto* branch = std::get_if<BranchStep>(&step.action)) {
        for (DraftSequence& taken : branch->branches) Join(taken, is_repeated);
      }
      const bool is_copy = step.as<CopyStep>() != nullptr;
      if (is_copy && homes_[step.inputs[0]] == homes_[step.outputs[0]]) continue;
      const bool joins = is_repeated && is_copy && IsSmall(step);
      const auto disturbs = [&](const DraftStep& earlier) {
        return Overlap(earlier.outputs[0], step.inputs[0]) ||
               Overlap(earlier.inputs[0], step.outputs[0]) ||
               Overlap(earlier.outputs[0], step.outputs[0]);
      };
      if (!joins || run.size() == kMostCopies || std::ranges::any_of(run, disturbs))
        Launch(std::exchange(run, {}), joined);
      (joins ? run : joined).push_back(std::move(step));
    }
    Launch(std::move(run), joined);
    steps = std::move(joined);
  }

 private:
  // It takes less time than its launch. A kernel must not read what has never been written.
  bool IsSmall(const DraftStep& copy) const {
    return timing::RatesOf(target_).MemoryUs(copy.bytes_moved) < timing::kLaunchUs &&
           !unwritten_sizes_.contains(draft_.bytes(copy.inputs[0]));
  }

  bool Overlap(BufferId first, BufferId second) const {
    const DraftBuffer& a = draft_.buffers[homes_[first]];
    const DraftBuffer& b = draft_.buffers[homes_[second]];
    return a.space == b.space && a.slot == b.slot && a.offset < b.offset + b.bytes &&
           b.offset < a.offset + a.bytes;
  }

  void Launch(DraftSequence run, DraftSequence& steps) const {
    std::map<int64_t, std::vector<DraftStep*>> by_size;
    for (DraftStep& copy : run) by_size[draft_.bytes(copy.inputs[0])].push_back(&copy);
    for (const auto& [bytes, copies] : by_size) {
      if (copies.size() < kLeastCopies) {
        for (DraftStep* copy : copies) steps.push_back(std::move(*copy));
        continue;
      }
      const Type word = UnsignedOfWidth(8 * std::gcd(bytes, 4));
      const int64_t words = bytes / ByteWidth(word);
      Kernel kernel{.inputs = 1, .outputs = 1};
      const Index element = kernel.graph.indices().NewVariable(words);
      kernel.stores.push_back({0, element, kernel.graph.Load(word, 0, element, kTrue)});
      TileElementwise(kernel, words, target_);
      copies[0]->action = KernelStep(std::move(kernel), {words});
      steps.push_back(Together(copies));
    }
  }

  const Draft& draft_;
  const BufferIds& homes_;
  const Target& target_;
  std::set<int64_t> unwritten_sizes_;
};

}  // namespace

void JoinCopies(const Draft& draft, const BufferIds& homes, const Target& target,
                DraftSequence& steps) {
  CopyJoiner(draft, homes, target).Join(steps, false);
}

}  // namespace hlod::plan
