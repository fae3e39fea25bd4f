// Walks the steps, and stretches lifetimes over the loops that need them.
#include "compiler/plan/memory/liveness.h"

#include <absl/container/flat_hash_set.h>

namespace hlod::plan {
namespace {

class LivenessWalk {
 public:
  explicit LivenessWalk(const Draft& draft) {
    liveness_.lifetimes.resize(draft.buffers.size());
    Advance(nullptr);
    for (BufferId id = 0; id < std::ssize(draft.buffers); ++id) {
      const DraftBuffer& buffer = draft.buffers[id];
      const bool is_given =
          buffer.space != launch::Buffer::TEMP && buffer.space != launch::Buffer::RESULT;
      if (is_given && buffer.same_as == kNoBuffer) Touch({id});
    }
  }

  Liveness Run(const DraftSequence& steps, const BufferIds& results) && {
    Walk(steps);
    Advance(nullptr);
    Touch(results);
    return std::move(liveness_);
  }

 private:
  struct OpenLoop {
    int32_t start;
    absl::flat_hash_set<BufferId> state;
    BufferIds from_outside;  // Every iteration needs these, so they last to the loop's end.
  };

  int32_t now() const { return std::ssize(liveness_.steps) - 1; }
  void Advance(const DraftStep* step) { liveness_.steps.push_back(step); }

  void Touch(const BufferIds& buffers) {
    for (const BufferId buffer : buffers) {
      Lifetime& lifetime = liveness_.lifetimes[buffer];
      if (lifetime.first < 0) lifetime.first = now();
      lifetime.last = now();
      for (OpenLoop& loop : loops_) {
        if (loop.start <= lifetime.first || loop.state.contains(buffer)) continue;
        loop.from_outside.push_back(buffer);
        break;
      }
    }
  }

  void Walk(const DraftSequence& steps) {
    for (const DraftStep& step : steps) {
      Advance(&step);
      if (const auto* loop = step.as<LoopStep>()) {
        WalkLoop(*loop, step.inputs);
      } else {
        Touch(step.inputs);
      }
      if (const auto* branch = step.as<BranchStep>()) {
        Touch(branch->state);
        for (size_t i = 0; i < branch->branches.size(); ++i) {
          Advance(nullptr);
          Touch(branch->twins[i]);
          Walk(branch->branches[i]);
        }
        Advance(nullptr);
      }
      Touch(step.outputs);
    }
  }

  void WalkLoop(const LoopStep& loop, const BufferIds& goes_on) {
    loops_.push_back({now(), {loop.state.begin(), loop.state.end()}});
    Walk(loop.condition);
    // The loop ends here, so the condition must leave all of the state alone.
    Advance(nullptr);
    Touch(goes_on);
    Touch(loop.state);
    Walk(loop.body);
    const BufferIds from_outside = std::move(loops_.back().from_outside);
    loops_.pop_back();
    Advance(nullptr);
    Touch(from_outside);
  }

  Liveness liveness_;
  std::vector<OpenLoop> loops_;
};

}  // namespace

Liveness FindLiveness(const Draft& draft, const DraftSequence& steps, const BufferIds& results) {
  return LivenessWalk(draft).Run(steps, results);
}

}  // namespace hlod::plan
