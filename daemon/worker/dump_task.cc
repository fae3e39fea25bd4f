// Compiles the worker's module as far as PTX, and keeps the text of every stage.

#include <functional>
#include <string>
#include <utility>

#include "compiler/formats/text/printer.h"
#include "daemon/protocol/config_params.h"
#include "daemon/protocol/errors.h"
#include "daemon/worker/tasks.h"
#include "gpu/compile/compile.h"

namespace hlod {
namespace {

class Stages {
 public:
  void Add(std::string name, std::string text) {
    files_.emplace_back(std::move(name), std::move(text));
  }

  void AddModule(std::string_view pass, const Module& module) {
    AddNumbered(pass, "hlo",
                formats::PrintModule(module, {.metadata = true, .elide_large_constants = true}));
  }

  // A stage that runs for each computation has one file.
  void AddPlan(std::string_view stage, std::string text) {
    if (stage != std::exchange(last_stage_, stage))
      return AddNumbered(stage, "plan", std::move(text));
    files_.back().second += text;
  }

  Packet Finish(const Status& status) && {
    Packet packet;
    for (auto& [name, text] : files_) {
      packet.json["names"].push_back(name);
      packet.attachments.emplace_back(std::move(text));
    }
    if (!status.ok()) packet.json["stopped_by"] = ErrorToJson(status);
    return packet;
  }

 private:
  // What changed nothing has a number, but no file.
  void AddNumbered(std::string_view stage, std::string_view suffix, std::string text) {
    const int number = stages_++;
    if (files_.empty() || text != files_.back().second)
      Add(fmt::format("{:02}-{}.{}", number, stage, suffix), std::move(text));
  }

  std::vector<std::pair<std::string, std::string>> files_;
  std::string last_stage_;
  int stages_ = 0;
};

Status Compile(Module module, const ModuleConfig& config, const Target& target,
               std::string_view libdevice, Stages& stages) {
  stages.AddModule("canonical", module);
  const Backend backend{.libdevice = libdevice,
                        .after_emit = std::bind_front(&Stages::Add, &stages)};
  const plan::Checks checks{.after_pass = std::bind_front(&Stages::AddModule, &stages),
                            .after_stage = std::bind_front(&Stages::AddPlan, &stages)};
  return CompileToArtifact(std::move(module), config, target, backend, checks).status();
}

}  // namespace

StatusOr<Packet> DumpStages(WorkerState& state, const Packet& task) {
  RETURN_IF_ERROR(LoadToolchain(state));
  ASSIGN_OR_RETURN(const Target target, ParseTarget(TextOf(task.json, "target")));
  Params params(Member(task.json, "config"));
  Stages stages;
  const Status status = Compile(*std::exchange(state.module, std::nullopt), TakeConfig(params),
                                target, state.toolkit->libdevice(), stages);
  return std::move(stages).Finish(status);
}

}  // namespace hlod
