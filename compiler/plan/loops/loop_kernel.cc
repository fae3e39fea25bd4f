// Builds a resident loop's parts, barriers and parameters.
#include "compiler/plan/loops/loop_kernel.h"

#include <algorithm>
#include <numeric>

#include "compiler/plan/kernels/tiling.h"
#include "compiler/plan/kernels/traffic.h"
#include "compiler/plan/loops/loop_bands.h"
#include "compiler/plan/loops/loop_prefetch.h"

namespace hlod::plan {
namespace {

constexpr size_t kMaxArrays = 400;
// Bounds the code of one part.
constexpr int64_t kMaxUnrolledCost = 200;

int64_t UnrollFor(int64_t turns, int64_t most, int64_t cost) {
  return std::min({turns, most, std::max<int64_t>(kMaxUnrolledCost / cost, 1)});
}

// Divides a block's threads among the lines and the terms. Returns the bytes that it pools through.
int64_t ShareTerms(const Kernel& part, const WorkCost& cost, PartSchedule& s) {
  int64_t total_bytes = 0;
  for (const Reduction& reduction : part.reductions) {
    for (const NodeId id : reduction.results)
      total_bytes += RoundUp(ByteWidth(part.graph[id].type), 4);
  }
  const int64_t points = s.lines * s.terms;
  const int64_t spare = std::max<int64_t>(part.threads / PowerOfTwoAtLeast(s.lines), 1);
  s.across_lines = s.lines > 1 && part.threads * total_bytes <= kMaxPoolBytes &&
                   ContiguousBytes(part, points, 0) > ContiguousBytes(part, points, 1);
  int64_t pooled = 0;
  if (s.across_lines) {
    s.team = std::min({spare, PowerOfTwoAtLeast(CeilDiv(s.terms, 8)), int64_t{16}});
    if (s.team > 1) pooled = part.threads;
  } else {
    // A barrier costs as much as a few terms more for each thread.
    const bool takes_warps = spare > kWarpSize && s.terms > 8 * kWarpSize &&
                             part.threads / kWarpSize * total_bytes <= kMaxPoolBytes;
    const int64_t coalesced = PowerOfTwoAtLeast(CeilDiv(s.terms, 16));
    s.team = takes_warps ? spare : std::min<int64_t>(std::max(spare, coalesced), kWarpSize);
    if (s.lines > 1) s.team = std::min(s.team, PowerOfTwoAtLeast(s.terms));
    if (s.team > kWarpSize) pooled = part.threads / kWarpSize;
  }
  // Over several turns, each pass would repeat the work of those before it, and take more code.
  const int64_t turns = PowerOfTwoAtLeast(CeilDiv(s.terms, s.team));
  const bool holds_line = 2 * turns <= std::ranges::max(ReductionDepths(part));
  s.unroll = holds_line ? turns : PowerOfTwoAtMost(UnrollFor(turns, 16, cost.per_term));
  s.vector = std::gcd(std::gcd(s.unroll, s.terms), 4);
  return RoundUp(pooled, 4) * total_bytes;
}

class LoopKernelBuilder {
 public:
  LoopKernelBuilder(Draft& draft, LoopExcerpt loop, LoopBands bands, const Target& target)
      : draft_(draft), target_(target), loop_(std::move(loop)), bands_(std::move(bands)) {}

  StatusOr<DraftSequence> Build(const DraftSequence& steps) && {
    DraftSequence result;
    DraftSequence as_launches;
    std::vector<Phase> leaving;
    for (const LoopExcerpt::State& state : loop_.state) {
      const bool is_on_chip = IsOnChip(state.array);
      (is_on_chip ? as_launches : result).push_back(steps[state.copy]);
      if (!is_on_chip) continue;
      kernel_.phases.push_back(AddCopy(state.source, state.array, state.array));
      leaving.push_back(AddCopy(state.array, AddResult(state.array), state.array));
    }
    as_launches.push_back(steps.back());
    if (!bands_.by_threads) kernel_.phases.push_back({Phase::kBarrier});
    kernel_.phases.push_back(WithBarriers(loop_.phases)[0]);
    std::ranges::move(leaving, back_inserter(kernel_.phases));

    for (const RowWork& work : bands_.rows.work) kernel_.parts.push_back(PartOf(work));
    DraftStep step = Finish();
    if (step.inputs.size() + step.outputs.size() > kMaxArrays)
      return FailedPrecondition("one kernel would take over {} arrays", kMaxArrays);
    CollectOrigins(as_launches, step.origins);
    std::get<KernelStep>(step.action).as_launches =
        std::make_shared<const DraftSequence>(std::move(as_launches));
    result.push_back(std::move(step));
    return result;
  }

 private:
  bool IsOnChip(int64_t array) const { return bands_.arrays[array].space != Placement::kGlobal; }

  // The array in global memory that state goes to after the loop.
  int64_t AddResult(int64_t state) {
    loop_.arrays.push_back(loop_.arrays[state]);
    bands_.arrays.emplace_back();
    return std::ssize(loop_.arrays) - 1;
  }

  // A copy onto the chip or off it, divided as the array `state` is.
  Phase AddCopy(int64_t from, int64_t to, int64_t state) {
    const LoopWork& copy = loop_.work.emplace_back(loop_.Copy(from, to));
    const int64_t stride = bands_.rows.strides[state];
    if (stride == 0) {
      bands_.rows.work.emplace_back(copy, 1, copy.lines);
    } else {
      bands_.rows.work.emplace_back(copy, bands_.rows.count, stride / loop_.arrays[state].width());
    }
    return {Phase::kPart, std::ssize(loop_.work) - 1};
  }

  // Whether the work touches memory that the block's other threads may touch too.
  bool NeedsBarrier(const LoopWork& work) const {
    const auto is_exposed = [&](int64_t array) {
      return loop_.arrays[array].is_written && bands_.arrays[array].space != Placement::kPrivate;
    };
    return !bands_.by_threads && std::ranges::any_of(Concat(work.inputs, work.outputs), is_exposed);
  }

  std::vector<Phase> WithBarriers(const std::vector<Phase>& phases) const {
    std::vector<Phase> result;
    for (const Phase& phase : phases) {
      result.push_back({phase.kind, phase.number});
      for (const std::vector<Phase>& nested : phase.nested)
        result.back().nested.push_back(WithBarriers(nested));
      if (phase.kind == Phase::kPart && NeedsBarrier(loop_.work[phase.number]))
        result.push_back({Phase::kBarrier});
    }
    return result;
  }

  // Where an element is in an array on chip, which has the band's rows and no others.
  void Localize(const RowWork& work, MemoryAccess& access) const {
    if (!IsOnChip(access.array) || bands_.rows.strides[access.array] == 0) return;
    const int64_t stride = bands_.rows.strides[access.array];
    const Index layer = *LayerOf(work, access, loop_.arrays[access.array].bytes, stride);
    const Index rows_skipped = layer * (bands_.rows.count - bands_.band) +
                               work.variables[RowWork::kRow] - work.variables[RowWork::kPlace];
    access.index = access.index - rows_skipped * (stride / ByteWidth(access.type));
  }

  Kernel PartOf(const RowWork& work) {
    const int64_t pool = std::ssize(bands_.arrays);
    Kernel part{.inputs = pool + 1, .outputs = pool + 1, .threads = bands_.threads};
    Graph& graph = part.graph;
    const int64_t rows = work.is_common() ? 1 : bands_.band;
    PartSchedule schedule{
        .lines = bands_.LinesOf(work),
        .terms = work.extents[RowWork::kTerm],
        .band = graph.Given(FitsS32({0, bands_.count()}) ? Type::kS32 : Type::kS64, 0),
        .is_serial = bands_.IsSerial(work),
        .pool = pool};
    const Index band = graph.RuntimeIndex(schedule.band, bands_.count() - 1);
    const Position line = graph.indices().Unflatten(
        graph.indices().NewVariable(schedule.lines),
        Dims{work.extents[RowWork::kOuter], rows, work.extents[RowWork::kInner]});
    const Index term = graph.indices().NewVariable(schedule.terms);
    Transcribe(work.kernel, part,
               std::array{line[0], band * rows + line[1], line[2], term, line[1]},
               [&](MemoryAccess& access) { Localize(work, access); });
    // Every band has the same common state, and the first hands it over.
    for (Store& store : part.stores) {
      if (work.is_common() && !IsOnChip(store.output))
        store.guard = graph.And(store.guard, graph.IsBelow(band, 1));
    }
    Tile(part, CostOf(work), schedule);
    part.schedule = schedule;
    // With enough threads, some always have work while others wait.
    if (2 * bands_.blocks() * bands_.threads < target_.resident_threads()) {
      AddPrefetches(
          part, [&](int64_t array) { return !loop_.arrays[array].is_written; },
          [&](int64_t array) { return IsOnChip(array) && bands_.rows.strides[array] == 0; });
    }
    return part;
  }

  void Tile(const Kernel& part, const WorkCost& cost, PartSchedule& schedule) {
    schedule.team = schedule.vector = 1;
    if (schedule.is_serial) {
      schedule.unroll = part.reductions.empty() ? schedule.lines : schedule.terms;
    } else if (part.reductions.empty()) {
      schedule.unroll = UnrollFor(CeilDiv(schedule.lines, part.threads), 4, cost.per_line);
    } else {
      pool_bytes_ = std::max(pool_bytes_, ShareTerms(part, cost, schedule));
    }
  }

  // Gives the kernel a parameter for each array in global memory that it touches.
  void AddParameters(DraftStep& step) {
    std::vector<bool> is_used(loop_.arrays.size());
    for (const LoopWork& work : loop_.work) {
      for (const int64_t array : Concat(work.inputs, work.outputs)) is_used[array] = true;
    }
    for (const LoopExcerpt::State& state : loop_.state) is_used[state.array] = true;
    for (const bool are_written : {false, true}) {
      for (size_t i = 0; i < loop_.arrays.size(); ++i) {
        const LoopArray& array = loop_.arrays[i];
        if (IsOnChip(i) || array.is_written != are_written || !(is_used[i] || array.steers))
          continue;
        bands_.arrays[i].start = std::ssize(step.inputs) + std::ssize(step.outputs);
        (are_written ? step.outputs : step.inputs)
            .push_back(array.buffer == kNoBuffer ? draft_.Temp(array.bytes) : array.buffer);
      }
    }
  }

  // A band may write its rows of the state over those that it began with, if nothing else reads
  // them.
  void OfferSources(DraftStep& step) const {
    std::vector<int> readers(loop_.arrays.size());
    for (const LoopWork& work : loop_.work) {
      for (const int64_t array : work.inputs) ++readers[array];
    }
    for (const auto& [array, source, dims, copy] : loop_.state) {
      const bool is_exclusive = bands_.rows.strides[array] != 0 || bands_.count() == 1;
      if (IsOnChip(array) && is_exclusive && readers[source] == 1 && !loop_.arrays[source].steers)
        step.shareable.emplace_back(loop_.arrays[source].buffer, loop_.arrays[array].buffer);
    }
  }

  int64_t GlobalBytes(const LoopWork& work) const {
    const auto sizes = [&](Dims arrays) {
      for (int64_t& array : arrays) array = IsOnChip(array) ? 0 : loop_.arrays[array].bytes;
      return arrays;
    };
    return BytesMoved(*work.kernel, {work.lines, work.terms}, sizes(work.inputs),
                      sizes(work.outputs));
  }

  DraftStep Finish() {
    DraftStep step;
    AddParameters(step);
    OfferSources(step);
    for (const LoopWork& work : loop_.work) step.bytes_moved += GlobalBytes(work);
    kernel_.inputs = std::ssize(step.inputs);
    kernel_.outputs = std::ssize(step.outputs);
    kernel_.arrays = bands_.arrays;
    kernel_.arrays.push_back({Placement::kShared, bands_.shared_bytes, pool_bytes_});
    kernel_.schedule = ResidentSchedule{bands_.count(), bands_.by_threads};
    kernel_.blocks = bands_.blocks();
    kernel_.threads = bands_.threads;
    kernel_.dynamic_shared_bytes = bands_.shared_bytes + pool_bytes_;
    step.action = KernelStep(std::move(kernel_), {});
    return step;
  }

  static void CollectOrigins(const DraftSequence& steps, std::vector<int32_t>& all) {
    for (const DraftStep& step : steps) {
      std::ranges::copy(step.origins, back_inserter(all));
      for (const DraftSequence* nested : step.nested()) CollectOrigins(*nested, all);
    }
  }

  Draft& draft_;
  const Target& target_;
  LoopExcerpt loop_;
  LoopBands bands_;
  Kernel kernel_;
  int64_t pool_bytes_ = 0;
};

}  // namespace

StatusOr<DraftSequence> ResidentLoop(Draft& draft, const DraftSequence& steps,
                                     const std::vector<Shape>& shapes, const Target& target) {
  ASSIGN_OR_RETURN(LoopExcerpt loop, ExcerptOf(draft, steps, shapes));
  if (loop.state.empty()) return FailedPrecondition("it has no state");
  std::optional<LoopBands> bands = ChooseBands(loop, target);
  if (!bands) return FailedPrecondition("no division into rows should be faster");
  return LoopKernelBuilder(draft, std::move(loop), *std::move(bands), target).Build(steps);
}

}  // namespace hlod::plan
