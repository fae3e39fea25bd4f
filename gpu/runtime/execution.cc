// Launches steps, replays recordings, and carries out loops, branches and feeds.
#include "gpu/runtime/execution.h"

#include <algorithm>

#include <absl/container/inlined_vector.h>

#include "compiler/launch/calls.h"
#include "compiler/launch/signature.h"
#include "gpu/runtime/transfer.h"

namespace hlod {
namespace {

using launch::Step;
using Spans = absl::InlinedVector<DeviceSpan, 8>;

// A loop that is too long to record whole is replayed in pieces of about this many launches.
constexpr int64_t kLaunchesPerPiece = 256;

class Execution {
 public:
  Execution(Device& device, const launch::Plan& plan, const LoadedPlan& loaded,
            const BufferPlacement& placement, const RunOptions& options, RunHistory& history)
      : device_(device),
        plan_(plan),
        loaded_(loaded),
        placement_(placement),
        options_(options),
        history_(history),
        why_no_graphs_(options.profile != nullptr ? "a profile times each step by itself"
                                                  : options.why_no_graphs) {}

  Status Run() {
    Status status = RunSequence(loaded_.steps);
    history_.path.why_steps = WhySteps();
    history_.path.counts = counts_;
    return status;
  }

 private:
  std::string WhySteps() const {
    if (!why_no_graphs_.empty()) return std::string(why_no_graphs_);
    if (!refusal_.ok()) return fmt::format("a graph was refused: {}", Message(refusal_));
    if (has_replayed_) return "";
    return has_put_off_ ? "steps become a graph when they run a second time"
                        : "no two launches follow each other without the host";
  }

  Status RunSequence(const LoadedSequence& sequence) {
    for (const Stretch& stretch : sequence) {
      const auto run = [&] {
        for (const LoadedStep& step : stretch.steps) RETURN_IF_ERROR(RunStep(step));
        return OkStatus();
      };
      RETURN_IF_ERROR(stretch.launches > 1 ? RunOrReplay(&stretch, run) : run());
    }
    return OkStatus();
  }

  Status RunOrReplay(const void* key, Device::Work work) {
    if (is_recording_ || !why_no_graphs_.empty()) return work();
    Recordings& recordings = history_.recordings[key];
    is_recording_ = true;
    Recording* recording = recordings.For(placement_.addresses, device_, loaded_.mechanisms, work);
    is_recording_ = false;
    if (recording == nullptr) {
      has_put_off_ = true;
      refusal_.Update(recordings.refusal());
      return work();
    }
    has_replayed_ = true;
    counts_ += recording->counts();
    return recording->Replay();
  }

  Status RunStep(const LoadedStep& loaded) {
    const Step& step = *loaded.step;
    if (step.has_loop()) return RunLoop(loaded);
    if (step.has_branch()) {
      return device_.Switch(placement_.buffers[step.inputs(0)], std::ssize(loaded.sequences),
                            [&](int branch) { return RunSequence(loaded.sequences[branch]); });
    }
    if (options_.profile == nullptr) return RunAction(loaded);
    ASSIGN_OR_RETURN(const double seconds, device_.Time([&] { return RunAction(loaded); }));
    options_.profile->Add(loaded.number, seconds);
    return OkStatus();
  }

  Status RunLoop(const LoadedStep& loop) {
    const LoadedSequence& condition = loop.sequences[0];
    const LoadedSequence& body = loop.sequences[1];
    if (loop.step->loop().has_trip_count()) return RunCounted(body, loop.step->loop().trip_count());
    RETURN_IF_ERROR(RunSequence(condition));
    return device_.While(placement_.buffers[loop.step->inputs(0)], [&] {
      RETURN_IF_ERROR(RunSequence(body));
      return RunSequence(condition);
    });
  }

  Status RunCounted(const LoadedSequence& body, int64_t count) {
    const auto repeat = [&](int64_t times) {
      for (int64_t i = 0; i < times; ++i) RETURN_IF_ERROR(RunSequence(body));
      return OkStatus();
    };
    if (body.empty()) return OkStatus();
    if (body.size() == 1 && body[0].launches > 0) {
      const int64_t piece = CeilDiv(kLaunchesPerPiece, body[0].launches);
      for (; count >= piece; count -= piece) {
        RETURN_IF_ERROR(RunOrReplay(&body, [&] { return repeat(piece); }));
      }
    }
    return repeat(count);
  }

  Status RunAction(const LoadedStep& loaded) {
    const Step& step = *loaded.step;
    const Spans inputs = SpansOf(step.inputs());
    const Spans outputs = SpansOf(step.outputs());
    switch (step.action_case()) {
      case Step::kCopy:
        if (inputs[0].bytes == 0 || inputs[0] == outputs[0]) return OkStatus();
        return device_.Copy(outputs[0], inputs[0]);
      case Step::kReplicaId:
        return device_.Copy(outputs[0].Slice(0, sizeof(uint32_t)), placement_.replica_id);
      case Step::kCollective:
        if (options_.communicator == nullptr) {
          return FailedPrecondition("the program has collectives, and the run no communicator");
        }
        return options_.communicator->Exchange(step.collective(), inputs[0], outputs[0]);
      case Step::kInfeed:
        return Infeed(step.infeed(), outputs);
      case Step::kOutfeed:
        return Outfeed(step.outfeed(), inputs);
      case Step::kCall:
        return Call(step.call(), inputs, outputs);
      default:
        if (!is_recording_ && loaded.operation->starts_early()) ++counts_.early_launches;
        return InStep(loaded, loaded.operation->Launch(inputs, outputs));
    }
  }

  Status Infeed(const launch::Feed& feed, const Spans& buffers) {
    for (int i = 0; i < feed.arrays_size(); ++i) {
      if (options_.feeds == nullptr) return InfeedExhausted(feed.queue());
      const Shape shape = ShapeOf(feed.arrays(i));
      ASSIGN_OR_RETURN(const Literal array, options_.feeds->Infeed(feed.queue(), shape));
      RETURN_IF_ERROR(Upload(device_, array, shape, buffers[i]));
    }
    return OkStatus();
  }

  Status Outfeed(const launch::Feed& feed, const Spans& buffers) {
    for (int i = 0; i < feed.arrays_size(); ++i) {
      if (options_.feeds == nullptr) {
        return FailedPrecondition("the program has an outfeed, and the run no queues");
      }
      ASSIGN_OR_RETURN(Literal array, Download(device_, ShapeOf(feed.arrays(i)), buffers[i]));
      RETURN_IF_ERROR(options_.feeds->Outfeed(feed.queue(), std::move(array)));
    }
    return OkStatus();
  }

  Status Call(const launch::Call& call, const Spans& inputs, const Spans& outputs) const {
    if (options_.handlers == nullptr) return NoHandler(call.target());
    const auto take = [](const launch::Array& value, const DeviceSpan*& next) {
      return IsToken(value) ? DeviceSpan() : (next++)->Slice(0, BufferBytes(ShapeOf(value)));
    };
    Spans results;
    const DeviceSpan* output = outputs.data();
    for (const launch::Array& result : call.results()) results.push_back(take(result, output));
    Spans operands;
    const DeviceSpan* input = inputs.data();
    for (int i = 0; i < call.operands_size(); ++i) {
      const std::optional<int> result = AliasedResult(call, i);
      operands.push_back(result ? results[*result] : take(call.operands(i), input));
    }
    return options_.handlers->Call(call, operands, results);
  }

  Spans SpansOf(const google::protobuf::RepeatedField<uint32_t>& buffers) const {
    Spans spans;
    for (const uint32_t buffer : buffers) spans.push_back(placement_.buffers[buffer]);
    return spans;
  }

  Status InStep(const LoadedStep& loaded, const Status& status) const {
    if (status.ok()) return status;
    return ErrorMaker{status.code()}("in step {} ({}): {}", loaded.number,
                                     StepName(plan_, *loaded.step), Message(status));
  }

  Device& device_;
  const launch::Plan& plan_;
  const LoadedPlan& loaded_;
  const BufferPlacement& placement_;
  const RunOptions& options_;
  RunHistory& history_;
  const std::string_view why_no_graphs_;
  bool is_recording_ = false;
  bool has_replayed_ = false;
  bool has_put_off_ = false;  // Whether work that could be a graph ran step by step.
  Status refusal_;
  MechanismCounts counts_;
};

}  // namespace

Status Execute(Device& device, const launch::Plan& plan, const LoadedPlan& loaded,
               const BufferPlacement& placement, const RunOptions& options, RunHistory& history) {
  return Execution(device, plan, loaded, placement, options, history).Run();
}

}  // namespace hlod
