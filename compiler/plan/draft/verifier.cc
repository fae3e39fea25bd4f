// Shares nothing with the liveness analysis, so that each checks the other.
#include "compiler/plan/draft/verifier.h"

#include <algorithm>
#include <map>
#include <tuple>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/verifier.h"
#include "compiler/plan/draft/printer.h"

namespace hlod::plan {
namespace {

using launch::Buffer;

class DraftVerifier {
 public:
  DraftVerifier(const Draft& draft, const Target& target, const BufferIds& homes)
      : draft_(draft), target_(target), homes_(homes), written_at_(draft.buffers.size(), kNever) {
    for (BufferId id = 0; id < std::ssize(draft.buffers); ++id) {
      const DraftBuffer& buffer = draft.buffers[id];
      // Scratch memory may come to lie in a result, and never in the others.
      if (buffer.space != Buffer::TEMP && buffer.space != Buffer::RESULT &&
          buffer.same_as == kNoBuffer)
        Hold(id);
    }
  }

  Status Walk(const DraftSequence& steps) {
    for (const DraftStep& step : steps) {
      if (const auto* loop = step.as<LoopStep>()) {
        RETURN_IF_ERROR(WalkLoop(*loop, step));
        continue;
      }
      RETURN_IF_ERROR(Read(step.inputs));
      if (const auto* branch = step.as<BranchStep>()) {
        RETURN_IF_ERROR(WalkBranches(*branch, step.outputs));
        continue;
      }
      if (const auto* launch = step.as<KernelStep>()) RETURN_IF_ERROR(CheckLaunch(*launch, step));
      RETURN_IF_ERROR(Write(step));
    }
    return OkStatus();
  }

  Status Read(const BufferIds& buffers) {
    for (const BufferId id : buffers) {
      if (draft_.buffers[id].is_uninitialized && written_at_[id] == kNever) Hold(id);
      if (!IsHeld(id))
        return Fault(id, written_at_[id] == kNever ? "is read before it is written"
                                                   : "is overwritten while it is needed");
      reads_.push_back(id);
    }
    return OkStatus();
  }

 private:
  static constexpr int64_t kNever = -1;
  // A memory, as a space and a slot, and an offset in it.
  using Place = std::tuple<int, int64_t, int64_t>;

  Status Fault(BufferId id, std::string_view what) const {
    return Internal("the plan is wrong: {} {}", NamesOf(draft_, {id}), what);
  }

  Place StartOf(BufferId id) const {
    while (draft_.buffers[id].same_as != kNoBuffer) id = draft_.buffers[id].same_as;
    if (!homes_.empty()) id = homes_[id];
    const DraftBuffer& home = draft_.buffers[id];
    if (homes_.empty() || home.space == Buffer::CONSTANT) return {-1, id, 0};
    return {home.space, home.slot, home.offset};
  }

  Place EndOf(BufferId id) const {
    const auto [space, slot, offset] = StartOf(id);
    return {space, slot, offset + draft_.bytes(id)};
  }

  bool IsHeld(BufferId id) const {
    const auto holder = holders_.find(StartOf(id));
    return draft_.bytes(id) == 0 || (holder != holders_.end() && holder->second == id);
  }

  // Returns the buffers that it displaces.
  BufferIds Hold(BufferId id) {
    BufferIds displaced;
    if (draft_.bytes(id) == 0) return displaced;
    auto next = holders_.lower_bound(EndOf(id));
    while (next != holders_.begin() && EndOf(std::prev(next)->second) > StartOf(id)) {
      displaced.push_back(std::prev(next)->second);
      next = holders_.erase(std::prev(next));
    }
    holders_[StartOf(id)] = id;
    if (written_at_[id] == kNever) written_at_[id] = ++now_;
    return displaced;
  }

  Status Write(const DraftStep& step) {
    for (const BufferId id : step.outputs) {
      const DraftBuffer& buffer = draft_.buffers[id];
      if (!buffer.is_reusable && buffer.space != Buffer::STATE && buffer.bytes > 0)
        return Fault(id, "is not the program's to write");
      // A second write updates the first in place.
      if (written_at_[id] != kNever) RETURN_IF_ERROR(Read({id}));
      for (const BufferId other : Hold(id)) {
        const bool is_in_use =
            std::ranges::count(step.inputs, other) + std::ranges::count(step.outputs, other) > 0;
        const bool may_share = StartOf(other) == StartOf(id) &&
                               std::ranges::count(step.shareable, std::pair(other, id)) > 0;
        if (other != id && is_in_use && !may_share)
          return Fault(other, "overlaps an output of its own step");
      }
    }
    return OkStatus();
  }

  Status CheckLaunch(const KernelStep& launch, const DraftStep& step) const {
    const Kernel& kernel = *launch.kernel;
    if (std::ssize(step.inputs) != kernel.inputs * kernel.copies ||
        std::ssize(step.outputs) != kernel.outputs * kernel.copies)
      return Internal("the plan is wrong: a `{}` kernel is given other arrays than it takes",
                      Name(kernel.schedule));
    return VerifyKernel(kernel, launch.extents, target_);
  }

  Status WalkLoop(const LoopStep& loop, const DraftStep& step) {
    const int64_t start = now_;
    const size_t first_read = reads_.size();
    RETURN_IF_ERROR(Walk(loop.condition));
    RETURN_IF_ERROR(Read(step.inputs));
    RETURN_IF_ERROR(Read(loop.state));
    RETURN_IF_ERROR(Walk(loop.body));
    // The next iteration reads again all that this one read from before the loop.
    const absl::flat_hash_set<BufferId> state(loop.state.begin(), loop.state.end());
    BufferIds again(reads_.begin() + first_read, reads_.end());
    std::erase_if(again,
                  [&](BufferId id) { return written_at_[id] > start || state.contains(id); });
    reads_.resize(first_read);
    RETURN_IF_ERROR(Read(again));
    for (size_t i = 0; i < loop.state.size(); ++i) {
      if (StartOf(loop.state[i]) != StartOf(step.outputs[i]))
        return Fault(loop.state[i], "moves in its loop");
    }
    return Read(step.outputs);
  }

  Status WalkBranches(const BranchStep& branch, const BufferIds& outputs) {
    RETURN_IF_ERROR(Read(branch.state));
    for (size_t i = 0; i < branch.branches.size(); ++i) {
      const int64_t start = now_;
      for (const BufferId twin : branch.twins[i]) Hold(twin);
      RETURN_IF_ERROR(Walk(branch.branches[i]));
      for (const BufferId id : outputs) {
        const auto twin = holders_.find(StartOf(id));
        const bool is_written = twin != holders_.end() &&
                                draft_.buffers[twin->second].same_as == id &&
                                written_at_[twin->second] > start;
        if (!is_written && draft_.bytes(id) > 0) return Fault(id, "is left unwritten by a branch");
      }
    }
    for (const BufferId id : outputs) Hold(id);
    return OkStatus();
  }

  const Draft& draft_;
  const Target& target_;
  const BufferIds& homes_;
  std::map<Place, BufferId> holders_;  // By their starts. They do not overlap.
  std::vector<int64_t> written_at_;    // When each buffer was first written.
  int64_t now_ = 0;
  BufferIds reads_;
};

}  // namespace

Status VerifyDraft(const Draft& draft, const DraftSequence& steps, const BufferIds& results,
                   const Target& target, const BufferIds& homes) {
  DraftVerifier verifier(draft, target, homes);
  RETURN_IF_ERROR(verifier.Walk(steps));
  return verifier.Read(results);
}

}  // namespace hlod::plan
