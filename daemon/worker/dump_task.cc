// Compiles the worker's module as far as PTX, and keeps the text of every stage.

#include <string>
#include <utility>

#include "compiler/formats/text/printer.h"
#include "compiler/plan/plan.h"
#include "daemon/protocol/config_params.h"
#include "daemon/protocol/errors.h"
#include "daemon/worker/tasks.h"
#include "gpu/codegen/emit.h"

namespace hlod {
namespace {

class Stages {
 public:
  void Add(std::string name, Bytes contents) {
    files_.json["names"].push_back(std::move(name));
    files_.attachments.push_back(std::move(contents));
  }

  // A pass that changed nothing has a number, but no file.
  void AddModule(std::string_view pass, const Module& module) {
    const int number = passes_++;
    std::string text =
        formats::PrintModule(module, {.metadata = true, .elide_large_constants = true});
    if (text == last_module_.view()) return;
    last_module_ = Bytes(std::move(text));
    Add(fmt::format("{:02}-{}.hlo", number, pass), last_module_);
  }

  Packet Finish(const Status& status) && {
    if (!status.ok()) files_.json["stopped_by"] = ErrorToJson(status);
    return std::move(files_);
  }

 private:
  Packet files_;
  Bytes last_module_;
  int passes_ = 0;
};

Status Compile(Module module, const ModuleConfig& config, const Target& target,
               std::string_view libdevice, Stages& stages) {
  stages.AddModule("canonical", module);
  const auto observer = [&](std::string_view pass, const Module& after) {
    stages.AddModule(pass, after);
  };
  ASSIGN_OR_RETURN(const plan::Plan plan,
                   plan::MakePlan(std::move(module), config, target, observer));
  for (int i = 0; i < plan.launch.kernels_size(); ++i) {
    const std::string& name = plan.launch.kernels(i).name();
    std::string llvm_ir;
    StatusOr<std::string> ptx =
        codegen::EmitPtx(plan.kernel_descriptions[i], target, libdevice, &llvm_ir);
    stages.Add(name + ".ll", Bytes(std::move(llvm_ir)));
    RETURN_IF_ERROR(ptx.status());
    stages.Add(name + ".ptx", Bytes(*std::move(ptx)));
  }
  return OkStatus();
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
