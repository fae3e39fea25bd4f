// The table of tasks, and the reading of the module that they work on.
#include "daemon/worker/tasks.h"

#include "compiler/eval/constant_service.h"
#include "compiler/formats/read.h"
#include "compiler/hlo/canonical.h"
#include "daemon/protocol/errors.h"

namespace hlod {
namespace {

struct TaskInfo {
  std::string_view name;
  StatusOr<Packet> (*run)(WorkerState&, const Packet&);
};

constexpr TaskInfo kTasks[] = {
    {"toolchain", DescribeToolchain}, {"gpu", FindGpu},        {"check", Check},
    {"identify", Identify},           {"plan", PlanModule},    {"emit", EmitKernel},
    {"assemble", AssembleKernels},    {"name", NameSteps},     {"compare", CompareOutlines},
    {"evaluate", EvaluateModule},     {"format", FormatValue}, {"dump", DumpStages},
};

// Uses the file up.
StatusOr<formats::ReadResult> Read(const Bytes& file, const formats::ReadLimits& limits) {
  ASSIGN_OR_RETURN(formats::Source source, formats::DecodeSource("", file.view(), limits));
  source.input = Input::kDisposable;
  if (source.storage) DiscardPages(file.view());
  return formats::ReadModule(source, limits);
}

// Takes the source out of the task, whose memory is then free for what follows.
Status LoadModule(WorkerState& state, Packet& task) {
  state.module.reset();
  ASSIGN_OR_RETURN(formats::ReadResult read, Read(task.attachments.back(), state.read_limits));
  task.attachments.pop_back();
  // The constant service refuses these for what the fingerprint does not cover, so it is asked
  // before any cache is.
  if (FlagOf(task.json, "for_evaluation") &&
      !(read.module.entry && read.module.has_program_shape)) {
    return eval::ComputeConstant(std::move(read.module)).status();
  }
  if (read.module.entry == nullptr) return InvalidArgument("the module has no computation");
  RETURN_IF_ERROR(formats::RefuseElidedConstants(read.module));
  state.module = Canonicalize(read.module);
  return OkStatus();
}

}  // namespace

StatusOr<Packet> RunTask(WorkerState& state, Packet task) {
  if (task.json.contains("source")) RETURN_IF_ERROR(LoadModule(state, task));
  for (const auto& [name, run] : kTasks) {
    if (name == TextOf(task.json, "task")) return run(state, task);
  }
  return Internal("a worker was given an unknown task");
}

StatusOr<Packet> Check(WorkerState& state, const Packet& task) {
  ASSIGN_OR_RETURN(const formats::ReadResult read,
                   Read(task.attachments.front(), state.read_limits));
  Json warnings = Json::array();
  for (const Status& warning : read.warnings) warnings.push_back(ErrorToJson(warning));
  return Packet{.json = {{"warnings", std::move(warnings)}}};
}

StatusOr<Packet> Identify(WorkerState& state, const Packet& /*task*/) {
  const Module& module = *state.module;
  Hasher signature;
  for (const Shape& shape : module.parameter_shapes) signature.Add(ToString(shape));
  signature.Add(ToString(module.result_shape));
  return Packet{.json = {{"fingerprint", Fingerprint(module).Hex()},
                         {"name", module.name},
                         {"signature", signature.Finish().Hex()}}};
}

}  // namespace hlod
