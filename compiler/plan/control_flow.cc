// Plans bodies and branches, and the copies that carry their state.
#include "compiler/plan/control_flow.h"

#include <algorithm>

#include "compiler/kernel/fusible.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/tiling.h"
#include "compiler/plan/loops/loop_kernel.h"
#include "compiler/plan/riders.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/trip_count.h"

namespace hlod::plan {
namespace {

// Whether the step that computes `next` can write it over `current`.
bool CanOverwrite(const DraftSequence& steps, BufferId current, BufferId next) {
  const auto reads = [&](const DraftStep& step) {
    return std::ranges::count(step.inputs, current) > 0;
  };
  const auto writes = [&](const DraftStep& step) {
    return std::ranges::count(step.outputs, next) > 0;
  };
  const auto writer = std::ranges::find_if(steps, writes);
  if (writer == steps.end() || std::any_of(writer + 1, steps.end(), reads)) return false;
  return !reads(*writer) || std::ranges::count(writer->shareable, std::pair(current, next)) > 0;
}

// The buffer from outside that a branch's result is, or is an update of; else kNoBuffer.
BufferId SourceOf(const Scope& scope, const Instruction& conditional, size_t branch, size_t leaf) {
  const Instruction* value = &SkipReshapes(*conditional.called[branch]->root->operands[leaf]);
  while (!UpdatedOperands(*value).empty()) value = &SkipReshapes(*value->operands[0]);
  const std::optional<int64_t> index = StateIndex(*value);
  return index ? scope.BuffersOf(*conditional.operands[branch + 1])[*index] : kNoBuffer;
}

// The arrays that every branch hands on or updates. Each branch would have to copy one for as long
// as a later branch still needs it, so one copy goes before them all, where it can disappear.
BufferIds StateOfBranches(const Scope& scope, const Instruction& conditional) {
  BufferIds state;
  for (size_t leaf = 0; leaf < conditional.shape.elements.size(); ++leaf) {
    const BufferId source = SourceOf(scope, conditional, 0, leaf);
    const auto agrees = [&](int64_t i) { return SourceOf(scope, conditional, i, leaf) == source; };
    if (source != kNoBuffer && scope.draft.bytes(source) > 0 &&
        std::ranges::count(state, source) == 0 &&
        std::ranges::all_of(Iota(std::ssize(conditional.called)), agrees)) {
      state.push_back(source);
    }
  }
  return state;
}

class LoopPlanner {
 public:
  LoopPlanner(const PlanContext& context, const Scope& scope, const Instruction& loop)
      : context_(context),
        scope_(scope),
        draft_(scope.draft),
        loop_(loop),
        first_(scope.BuffersOf(*loop.operands[0])),
        state_(first_),
        last_(scope.BuffersOf(loop)) {
    for (size_t i = 0; i < first_.size(); ++i) {
      if (last_[i] == first_[i]) {
        last_[i] = kNoBuffer;
      } else {
        state_[i] = draft_.buffers[last_[i]].same_as;
      }
    }
  }

  StatusOr<DraftSequence> Plan() {
    DraftSequence body;
    PlannedComputation condition;
    ASSIGN_OR_RETURN(BufferIds next, Iterate(state_, body));
    std::optional<int64_t> count = TripCount(loop_);
    if (!count) {
      ASSIGN_OR_RETURN(condition, PlanComputation(context_, *loop_.called[0], state_, {}));
    }
    DraftSequence steps;
    AppendLoop(steps, first_, count, condition, body, next);
    StatusOr<DraftSequence> resident =
        ResidentLoop(draft_, steps, ChangingShapes(), context_.target);
    if (resident.ok()) return resident;
    steps.clear();
    BufferIds start = first_;
    if (count > 1 && (IsBoundByCopies(body, next) || LacksSeat(body))) {
      // Of two iterations, the second can write where the first has read.
      ASSIGN_OR_RETURN(next, Iterate(next, body));
      if (*count % 2 != 0) {
        ASSIGN_OR_RETURN(start, Iterate(first_, steps));
      }
      *count /= 2;
    } else {
      MoveScalarsTogether(body, next);
    }
    AppendLoop(steps, start, count, std::move(condition), std::move(body), next);
    std::get<LoopStep>(steps.back().action).why_not_resident = Message(resident.status());
    return steps;
  }

 private:
  // The state is copied from `start` before the loop, and from `next` after each `body`.
  void AppendLoop(DraftSequence& steps, const BufferIds& start, std::optional<int64_t> count,
                  PlannedComputation condition, DraftSequence body, const BufferIds& next) const {
    LoopStep loop{count, std::move(condition.steps), std::move(body), Changing(state_)};
    if (const std::optional<int64_t> flags = passes::RunningRows(loop_))
      loop.running_rows = state_[*flags];
    draft_.AppendCopies(steps, Changing(start), loop.state);
    draft_.AppendCopies(loop.body, Changing(next), Changing(last_));
    steps.push_back({std::move(loop), std::move(condition.results), Changing(last_)});
  }

  // Scalars that cannot be updated in place would each take a copy. One kernel moves them all into
  // buffers that can be the state's own.
  void MoveScalarsTogether(DraftSequence& body, BufferIds& next) const {
    KernelBuilder builder(scope_, {1});
    std::vector<std::pair<BufferId, BufferId>> shareable;
    for (size_t i = 0; i < next.size(); ++i) {
      const Shape& shape = loop_.shape.elements[i];
      if (last_[i] == kNoBuffer || shape.element_count() != 1 ||
          CanOverwrite(body, state_[i], next[i]))
        continue;
      const NodeId value = builder.Load(next[i], shape.type, 0);
      next[i] = draft_.Temp(shape.byte_size());
      builder.AddStore(next[i], 0, value);
      shareable.emplace_back(state_[i], next[i]);
    }
    if (shareable.empty()) return;
    TileElementwise(builder.kernel(), 1, context_.target);
    body.push_back(std::move(builder).Finish());
    body.back().shareable = std::move(shareable);
  }

  // Of the state that takes memory.
  std::vector<Shape> ChangingShapes() const {
    std::vector<Shape> shapes;
    for (size_t i = 0; i < last_.size(); ++i) {
      if (last_[i] != kNoBuffer && draft_.bytes(last_[i]) > 0)
        shapes.push_back(loop_.shape.elements[i]);
    }
    return shapes;
  }

  BufferIds Changing(const BufferIds& state) const {
    BufferIds changing;
    for (size_t i = 0; i < state.size(); ++i) {
      if (last_[i] != kNoBuffer) changing.push_back(state[i]);
    }
    return changing;
  }

  // Appends the steps of one iteration, and returns where its state ends up.
  StatusOr<BufferIds> Iterate(BufferIds state, DraftSequence& steps) const {
    ASSIGN_OR_RETURN(PlannedComputation body,
                     PlanComputation(context_, *loop_.called[1], state, last_));
    std::ranges::move(body.steps, back_inserter(steps));
    for (size_t i = 0; i < state.size(); ++i) {
      if (last_[i] != kNoBuffer) state[i] = body.results[i];
    }
    return state;
  }

  // Whether copying the state back would be a good part of an iteration's launches or traffic.
  bool IsBoundByCopies(const DraftSequence& body, const BufferIds& next) const {
    int64_t bytes = 0;
    for (const DraftStep& step : body) {
      if (!step.nested().empty()) return false;
      if (!step.as<CopyStep>()) bytes += step.bytes_moved;
    }
    int64_t copies = 0;
    int64_t copied_bytes = 0;
    for (size_t i = 0; i < next.size(); ++i) {
      if (last_[i] == kNoBuffer || CanOverwrite(body, state_[i], next[i])) continue;
      ++copies;
      copied_bytes += 2 * draft_.bytes(next[i]);
    }
    return copies > 0 && (2 * copies >= std::ssize(body) || 4 * copied_bytes >= bytes);
  }

  const PlanContext& context_;
  const Scope& scope_;
  Draft& draft_;
  const Instruction& loop_;
  // The state before the loop, at the start of an iteration, and at its end if it changes.
  const BufferIds& first_;
  BufferIds state_;
  BufferIds last_;
};

}  // namespace

StatusOr<DraftSequence> LoopSteps(const PlanContext& context, const Scope& scope,
                                  const Instruction& loop) {
  return LoopPlanner(context, scope, loop).Plan();
}

StatusOr<DraftSequence> BranchSteps(const PlanContext& context, const Scope& scope,
                                    const Instruction& conditional) {
  Draft& draft = scope.draft;
  DraftSequence steps;
  BranchStep step;
  const BufferIds sources = StateOfBranches(scope, conditional);
  for (const BufferId source : sources)
    draft.AppendCopy(steps, source, step.state.emplace_back(draft.Temp(draft.bytes(source))));
  const BufferIds& results = scope.BuffersOf(conditional);
  for (size_t i = 0; i < conditional.called.size(); ++i) {
    BufferIds arguments = scope.BuffersOf(*conditional.operands[i + 1]);
    BufferIds& twins = step.twins.emplace_back();
    for (size_t s = 0; s < sources.size(); ++s)
      std::ranges::replace(arguments, sources[s], twins.emplace_back(draft.SameAs(step.state[s])));
    ASSIGN_OR_RETURN(PlannedComputation branch,
                     PlanComputation(context, *conditional.called[i], arguments, {}));
    for (size_t leaf = 0; leaf < results.size(); ++leaf)
      draft.AppendCopy(branch.steps, branch.results[leaf], draft.SameAs(results[leaf]));
    step.branches.push_back(std::move(branch.steps));
  }
  steps.push_back({std::move(step), {scope.BufferOf(*conditional.operands[0])}, results});
  return steps;
}

}  // namespace hlod::plan
