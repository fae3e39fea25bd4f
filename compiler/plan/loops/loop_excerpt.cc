// Isolates a loop's steps, and reads its arrays and phases off them.
#include "compiler/plan/loops/loop_excerpt.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "compiler/kernel/transcribe.h"
#include "compiler/plan/memory/buffer_assignment.h"

namespace hlod::plan {
namespace {

// What a loop whose count depends on the data is assumed to do.
constexpr int64_t kUsualTripCount = 8;

// Whether the kernel means the same under any schedule: it has lines, and at most reduces each.
bool CanBePart(const Kernel& kernel) {
  const auto* rows = std::get_if<RowSchedule>(&kernel.schedule);
  return (rows != nullptr && rows->band == 0) ||
         std::holds_alternative<ColumnSchedule>(kernel.schedule) ||
         std::holds_alternative<WindowSchedule>(kernel.schedule) ||
         std::holds_alternative<ElementwiseSchedule>(kernel.schedule) ||
         std::holds_alternative<TransposeSchedule>(kernel.schedule);
}

Status CheckPhases(const DraftSequence& steps) {
  for (const DraftStep& step : steps) {
    if (step.as<RuntimeStep>()) return FailedPrecondition("it calls a library or the runtime");
    const auto* launch = step.as<KernelStep>();
    if (launch != nullptr && !launch->as_launches && !CanBePart(*launch->kernel))
      return FailedPrecondition("a `{}` kernel cannot be a part", Name(launch->kernel->schedule));
    for (const DraftSequence* nested : step.nested()) RETURN_IF_ERROR(CheckPhases(*nested));
  }
  return OkStatus();
}

// Copies steps into a draft of their own, in which what they only read comes from outside.
class Isolator {
 public:
  explicit Isolator(const Draft& whole) : whole_(whole) {}

  DraftSequence Isolate(const DraftSequence& steps) {
    DraftSequence copies;
    for (const DraftStep& step : steps) {
      if (const auto* launch = step.as<KernelStep>(); launch != nullptr && launch->as_launches) {
        std::ranges::move(Isolate(*launch->as_launches), back_inserter(copies));
        continue;
      }
      DraftStep copy = Isolate(step);
      copy.outputs = Written(step.outputs);
      for (const auto& [input, output] : step.shareable)
        copy.shareable.emplace_back(Own(input), Own(output));
      copies.push_back(std::move(copy));
    }
    return copies;
  }

  Draft draft;
  BufferIds originals;
  bool writes_only_scratch = true;

 private:
  // Its action and its inputs.
  DraftStep Isolate(const DraftStep& step) {
    if (const auto* loop = step.as<LoopStep>()) {
      LoopStep own{.trip_count = loop->trip_count, .state = Written(loop->state)};
      const bool has_rows = loop->running_rows != kNoBuffer;
      BufferIds inputs = Own(has_rows ? BufferIds{loop->running_rows} : step.inputs);
      if (!has_rows) own.condition = Isolate(loop->condition);
      own.body = Isolate(loop->body);
      return {std::move(own), std::move(inputs)};
    }
    DraftStep copy{step.action, Own(step.inputs)};
    if (auto* branch = std::get_if<BranchStep>(&copy.action)) {
      branch->state = Written(branch->state);
      for (BufferIds& twins : branch->twins) twins = Written(twins);
      for (DraftSequence& taken : branch->branches) taken = Isolate(taken);
    }
    return copy;
  }

  BufferIds Own(BufferIds buffers) {
    for (BufferId& buffer : buffers) buffer = Own(buffer);
    return buffers;
  }

  BufferId Own(BufferId buffer) {
    const auto [known, is_new] = own_.try_emplace(buffer, std::ssize(originals));
    if (is_new) {
      originals.push_back(buffer);
      draft.Add({whole_.bytes(buffer), launch::Buffer::PARAMETER, 0, 0, false});
    }
    return known->second;
  }

  BufferId Written(BufferId buffer) {
    const DraftBuffer& original = whole_.buffers[buffer];
    if (original.space != launch::Buffer::TEMP) writes_only_scratch = false;
    const BufferId twin = original.same_as == kNoBuffer ? kNoBuffer : Written(original.same_as);
    const BufferId own = Own(buffer);
    draft.buffers[own] = {.bytes = original.bytes, .same_as = twin};
    return own;
  }

  BufferIds Written(BufferIds buffers) {
    for (BufferId& buffer : buffers) buffer = Written(buffer);
    return buffers;
  }

  const Draft& whole_;
  absl::flat_hash_map<BufferId, BufferId> own_;
};

class Excerpter {
 public:
  Excerpter(const Isolator& isolated, std::vector<BufferId> homes)
      : isolated_(isolated), homes_(std::move(homes)) {}

  LoopExcerpt Run(const DraftSequence& steps, const std::vector<Shape>& shapes) && {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const int64_t array = ArrayOf(steps[i].outputs[0]);
      excerpt_.state.push_back({array, ArrayOf(steps[i].inputs[0]), shapes[i].dims, i});
      excerpt_.arrays[array].type = shapes[i].type;
    }
    const DraftStep& loop = steps.back();
    for (const BufferId last : loop.outputs)
      excerpt_.arrays[ArrayOf(last)].buffer = isolated_.originals[last];
    AddControl(loop, 1.0 / TripsOf(loop), excerpt_.phases);
    DescribeCopies();
    return std::move(excerpt_);
  }

 private:
  static int64_t TripsOf(const DraftStep& step) {
    const auto* loop = step.as<LoopStep>();
    return loop == nullptr ? 1 : std::max<int64_t>(loop->trip_count.value_or(kUsualTripCount), 1);
  }

  int64_t ArrayOf(BufferId buffer) {
    const BufferId home = homes_[buffer];
    const auto [known, is_new] = arrays_.try_emplace(home, std::ssize(excerpt_.arrays));
    if (is_new) {
      const DraftBuffer& own = isolated_.draft.buffers[home];
      const bool is_written = own.space == launch::Buffer::TEMP;
      excerpt_.arrays.push_back({.bytes = own.bytes,
                                 .is_written = is_written,
                                 .buffer = is_written ? kNoBuffer : isolated_.originals[home]});
    }
    return known->second;
  }

  // The arrays of one of the `copies` that a launch does together.
  Dims ArraysOf(const BufferIds& buffers, int64_t copy, int64_t copies) {
    const size_t each = buffers.size() / copies;
    Dims arrays;
    for (size_t i = 0; i < each; ++i) arrays.push_back(ArrayOf(buffers[copy * each + i]));
    return arrays;
  }

  void AddControl(const DraftStep& step, double repeats, std::vector<Phase>& phases) {
    const auto* loop = step.as<LoopStep>();
    const bool is_counted = loop != nullptr && loop->trip_count;
    Phase phase = is_counted
                      ? Phase{Phase::kRepeat, *loop->trip_count}
                      : Phase{loop ? Phase::kWhile : Phase::kBranch, ArrayOf(step.inputs[0])};
    if (!is_counted)
      excerpt_.arrays[phase.number].is_read = excerpt_.arrays[phase.number].steers = true;
    for (const DraftSequence* nested : is_counted ? std::vector{&loop->body} : step.nested())
      phase.nested.push_back(PhasesOf(*nested, repeats * TripsOf(step)));
    phases.push_back(std::move(phase));
  }

  std::vector<Phase> PhasesOf(const DraftSequence& steps, double repeats) {
    std::vector<Phase> phases;
    for (const DraftStep& step : steps) {
      if (!step.nested().empty()) {
        AddControl(step, repeats, phases);
        continue;
      }
      const auto* launch = step.as<KernelStep>();
      const int64_t copies = launch ? launch->kernel->copies : 1;
      for (int64_t copy = 0; copy < copies; ++copy) {
        LoopWork work{launch ? launch->kernel : nullptr, ArraysOf(step.inputs, copy, copies),
                      ArraysOf(step.outputs, copy, copies)};
        if (!work.kernel && work.inputs == work.outputs) continue;
        work.repeats = repeats;
        if (launch != nullptr) {
          work.lines = launch->extents[0];
          if (launch->extents.size() > 1) work.terms = launch->extents[1];
          NoteAccesses(work);
        }
        phases.push_back({Phase::kPart, std::ssize(excerpt_.work)});
        excerpt_.work.push_back(std::move(work));
      }
    }
    return phases;
  }

  void NoteAccesses(const LoopWork& work) {
    for (const MemoryAccess& access : AccessesOf(*work.kernel)) {
      LoopArray& array =
          excerpt_.arrays[(access.is_store ? work.outputs : work.inputs)[access.array]];
      array.type = access.type;
      array.is_read |= !access.is_store;
      const VariableSet variables = work.kernel->graph.indices().VariablesOf(access.index);
      const int64_t points = work.lines * ((variables & OnlyVariable(1)) != 0 ? work.terms : 1);
      array.is_written_whole |= access.is_store && points * array.width() >= array.bytes;
    }
    for (const Store& store : work.kernel->stores)
      excerpt_.arrays[work.outputs[store.output]].has_atomics |= !store.combiner.results.empty();
  }

  // A copy has no type, so it takes one from what else uses its arrays.
  void DescribeCopies() {
    for (LoopWork& work : excerpt_.work) {
      if (work.kernel) continue;
      std::optional<Type>& from = excerpt_.arrays[work.inputs[0]].type;
      std::optional<Type>& to = excerpt_.arrays[work.outputs[0]].type;
      if (!to) to = from;
      const double repeats = work.repeats;
      work = excerpt_.Copy(work.inputs[0], work.outputs[0]);
      work.repeats = repeats;
      NoteAccesses(work);
    }
  }

  const Isolator& isolated_;
  const std::vector<BufferId> homes_;
  absl::flat_hash_map<BufferId, int64_t> arrays_;  // By home.
  LoopExcerpt excerpt_;
};

}  // namespace

LoopWork LoopExcerpt::Copy(int64_t from, int64_t to) const {
  // Memory may hold a pred and a u8 in turn, so single bytes are copied with all their bits.
  const Type type = arrays[to].width() == 1 ? Type::kU8 : *arrays[to].type;
  const int64_t elements = arrays[to].bytes / ByteWidth(type);
  Kernel kernel{.inputs = 1, .outputs = 1};
  const Index element = kernel.graph.indices().NewVariable(elements);
  kernel.stores.push_back({0, element, kernel.graph.Load(type, 0, element, kTrue)});
  return {std::make_shared<const Kernel>(std::move(kernel)), {from}, {to}, elements};
}

StatusOr<LoopExcerpt> ExcerptOf(const Draft& draft, const DraftSequence& steps,
                                const std::vector<Shape>& shapes) {
  RETURN_IF_ERROR(CheckPhases(steps));
  Isolator isolator(draft);
  const DraftSequence own = isolator.Isolate(steps);
  if (!isolator.writes_only_scratch)
    return FailedPrecondition("it changes the program's own state");
  BufferAssignment assignment = AssignBuffers(isolator.draft, own, own.back().outputs);
  return Excerpter(isolator, std::move(assignment.homes)).Run(own, shapes);
}

}  // namespace hlod::plan
