// Finds a kernel near each launch on scalars that it does not depend on. If kernels from there on
// read the counter that the rider overwrites, an earlier one saves a copy for them.
#include "compiler/plan/riders.h"

#include <algorithm>
#include <optional>

#include "compiler/kernel/transcribe.h"

namespace hlod::plan {
namespace {

// One thread does a rider before its own work, so it has to be short.
constexpr size_t kMaxNodes = 48;
// How many steps a rider may move, which keeps the search linear.
constexpr int64_t kMaxDistance = 16;

bool Has(const BufferIds& buffers, BufferId buffer) {
  return std::ranges::find(buffers, buffer) != buffers.end();
}

bool Meet(const BufferIds& a, const BufferIds& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

const Kernel* SingleKernel(const DraftStep& step) {
  const auto* launch = step.as<KernelStep>();
  const bool is_single = launch != nullptr && !launch->as_launches && launch->kernel->copies == 1;
  return is_single ? launch->kernel.get() : nullptr;
}

bool CanRide(const DraftStep& step) {
  const Kernel* kernel = SingleKernel(step);
  const auto* schedule = kernel ? std::get_if<ElementwiseSchedule>(&kernel->schedule) : nullptr;
  return schedule != nullptr && schedule->elements == 1 && kernel->riders.stores.empty() &&
         NeededNodes(*kernel).size() <= kMaxNodes;
}

bool CanHost(const DraftStep& step) { return SingleKernel(step) != nullptr && !CanRide(step); }

// Whether the step, which may be a loop or a branch, reads or writes any of the buffers.
bool Touches(const DraftStep& step, const BufferIds& buffers) {
  const auto touches = [&](const DraftSequence* steps) {
    return std::ranges::any_of(*steps, [&](const DraftStep& x) { return Touches(x, buffers); });
  };
  return Meet(step.inputs, buffers) || Meet(step.outputs, buffers) ||
         std::ranges::any_of(step.nested(), touches);
}

// Whether the step may put a result in the memory of one of the buffers.
bool MayOverwrite(const DraftStep& step, const BufferIds& buffers) {
  return std::ranges::any_of(step.shareable, [&](auto pair) { return Has(buffers, pair.first); });
}

void Seat(const DraftStep& rider, Kernel& kernel) {
  std::vector<Store> stores = std::exchange(kernel.stores, std::move(kernel.riders.stores));
  Transcribe(*rider.as<KernelStep>()->kernel, kernel, std::array{Index(0)},
             [&](MemoryAccess& x) { x.array += x.is_store ? kernel.outputs : kernel.inputs; });
  kernel.riders.stores = std::exchange(kernel.stores, std::move(stores));
  kernel.inputs += std::ssize(rider.inputs);
  kernel.outputs += std::ssize(rider.outputs);
  kernel.riders.inputs += std::ssize(rider.inputs);
  kernel.riders.outputs += std::ssize(rider.outputs);
  for (Kernel& portable : kernel.portable) Seat(rider, portable);
}

void Seat(const DraftStep& rider, DraftStep& host) {
  const KernelStep& launch = *host.as<KernelStep>();
  Kernel kernel = *launch.kernel;
  Seat(rider, kernel);
  host.action = KernelStep(std::move(kernel), launch.extents);
  for (const auto& pair : rider.shareable) {
    if (!Has(host.inputs, pair.first)) host.shareable.push_back(pair);
  }
  std::ranges::copy(rider.inputs, back_inserter(host.inputs));
  std::ranges::copy(rider.outputs, back_inserter(host.outputs));
  std::ranges::copy(rider.origins, back_inserter(host.origins));
  host.bytes_moved += rider.bytes_moved;
}

DraftStep ScalarCopy(BufferId from, BufferId to, int64_t bytes) {
  Kernel kernel{.inputs = 1, .outputs = 1, .schedule = ElementwiseSchedule{1, 1}};
  const Type type = bytes == 16 ? Type::kC128 : UnsignedOfWidth(8 * static_cast<int>(bytes));
  kernel.stores.push_back({0, 0, kernel.graph.Load(type, 0, 0, kTrue)});
  return {KernelStep(std::move(kernel), {1}), {from}, {to}, {}, 2 * bytes};
}

class Usher {
 public:
  Usher(Draft& draft, DraftSequence& body) : draft_(draft), body_(body) {
    for (const DraftStep& step : body) {
      if (IsAdvance(step))
        advances_.emplace_back(draft.buffers[step.outputs[0]].same_as, step.inputs[0]);
    }
    std::ranges::sort(advances_);
  }

  void Run() {
    for (int64_t at = std::ssize(body_) - 1; at >= 0; --at) {
      if (CanRide(body_[at]) && (SeatLater(at) || SeatEarlier(at))) body_.erase(body_.begin() + at);
    }
  }

 private:
  // Whether it is one of the copies into the state, with which the body ends.
  bool IsAdvance(const DraftStep& step) const {
    return step.as<CopyStep>() && draft_.buffers[step.outputs[0]].same_as != kNoBuffer;
  }

  // The loop's state that the rider has to overwrite, or a copy would take the launch's place.
  BufferIds OverwrittenBy(const DraftStep& rider) const {
    BufferIds state;
    for (const auto& pair : rider.shareable) {
      if (std::ranges::binary_search(advances_, pair)) state.push_back(pair.first);
    }
    return state;
  }

  bool SeatLater(int64_t at) {
    const DraftStep& rider = body_[at];
    for (int64_t i = at + 1; i < std::min(at + kMaxDistance, std::ssize(body_)); ++i) {
      DraftStep& step = body_[i];
      if (Touches(step, rider.outputs) || Touches(step, OverwrittenBy(rider)) ||
          MayOverwrite(step, rider.inputs) || Meet(step.outputs, rider.inputs) ||
          !step.nested().empty() || IsAdvance(step)) {
        return false;
      }
      if (!CanHost(step)) continue;
      Seat(rider, step);
      return true;
    }
    return false;
  }

  // The last step before `end` that can take riders which read these buffers.
  std::optional<int64_t> HostBefore(int64_t end, const BufferIds& read) const {
    for (int64_t i = end - 1; i >= std::max<int64_t>(end - kMaxDistance, 0); --i) {
      if (Meet(body_[i].outputs, read)) break;
      if (CanHost(body_[i]) && !MayOverwrite(body_[i], read)) return i;
    }
    return std::nullopt;
  }

  bool SeatEarlier(int64_t at) {
    const DraftStep& rider = body_[at];
    const std::optional<int64_t> host = HostBefore(at, rider.inputs);
    if (!host) return false;
    const std::span passed = std::span(body_).subspan(*host, at - *host);
    BufferIds still_read;
    for (const DraftStep& step : passed) {
      if (Touches(step, rider.outputs)) return false;
      for (const BufferId state : OverwrittenBy(rider)) {
        if (!Touches(step, {state})) continue;
        if (!step.nested().empty()) return false;
        if (!Has(still_read, state)) still_read.push_back(state);
      }
    }
    if (!still_read.empty()) {
      const std::optional<int64_t> saver = HostBefore(*host, still_read);
      if (!saver) return false;
      for (const BufferId state : still_read) Save(state, body_[*saver], passed);
    }
    Seat(rider, body_[*host]);
    return true;
  }

  void Save(BufferId state, DraftStep& saver, std::span<DraftStep> readers) {
    const BufferId saved = draft_.Temp(draft_.bytes(state));
    Seat(ScalarCopy(state, saved, draft_.bytes(state)), saver);
    for (DraftStep& step : readers) {
      std::ranges::replace(step.inputs, state, saved);
      for (auto& [input, output] : step.shareable) {
        if (input == state) input = saved;
      }
    }
  }

  Draft& draft_;
  DraftSequence& body_;
  // Each buffer of the loop's state, with the one that its next value is copied from.
  std::vector<std::pair<BufferId, BufferId>> advances_;
};

}  // namespace

void SeatRiders(Draft& draft, DraftSequence& steps) {
  for (DraftStep& step : steps) {
    if (auto* loop = std::get_if<LoopStep>(&step.action)) {
      SeatRiders(draft, loop->body);
      Usher(draft, loop->body).Run();
    } else if (auto* branch = std::get_if<BranchStep>(&step.action)) {
      for (DraftSequence& taken : branch->branches) SeatRiders(draft, taken);
    }
  }
}

bool LacksSeat(const DraftSequence& body) {
  const auto is_flat = [](const DraftStep& step) { return step.nested().empty(); };
  if (std::ranges::count_if(body, CanHost) != 1 || !std::ranges::all_of(body, is_flat))
    return false;
  const DraftStep& host = *std::ranges::find_if(body, CanHost);
  return std::ranges::any_of(body, [&](const DraftStep& step) {
    return CanRide(step) && MayOverwrite(step, host.inputs);
  });
}

}  // namespace hlod::plan
