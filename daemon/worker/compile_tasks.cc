// The tasks that a compile is made of.

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include <unistd.h>

#include "compiler/formats/text/printer.h"
#include "compiler/hlo/outline.h"
#include "compiler/plan/plan.h"
#include "daemon/protocol/config_params.h"
#include "daemon/protocol/errors.h"
#include "daemon/system/stopwatch.h"
#include "daemon/worker/tasks.h"
#include "daemon/worker/worker.h"
#include "gpu/artifact/artifact.h"
#include "gpu/codegen/emit.h"
#include "gpu/codegen/llvm/backend.h"
#include "support/ranges.h"

namespace hlod {
namespace {

// A loop's state or a tuple's operands may fill pages.
std::string Abridged(const Instruction& instruction) {
  constexpr size_t kLongest = 240;
  std::string text = formats::PrintInstruction(instruction);
  const size_t shape = text.find(" = (");
  const size_t operation = text.find(fmt::format(") {}(", Name(instruction.opcode)), shape);
  if (text.size() > kLongest && operation != std::string::npos) {
    text.replace(shape, operation - shape, " = (...");
  }
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

}  // namespace
namespace {

// Gives the task's target. A worker that started after an upgrade must not make code for a key
// that names the old toolkit.
StatusOr<Target> PrepareForCode(WorkerState& state, const Packet& task) {
  if (!LoadToolchain(state).ok() || state.toolchain != Member(task.json, "toolchain")) {
    return Busy("the CUDA Toolkit changed during the compile");
  }
  return ParseTarget(TextOf(task.json, "target"));
}

}  // namespace

Status LoadToolchain(WorkerState& state) {
  if (state.toolkit) return OkStatus();
  ASSIGN_OR_RETURN(state.toolkit, Toolkit::Find());
  state.toolchain = {{"llvm", codegen::LlvmVersion()},
                     {"assembler", state.toolkit->assembler_version()},
                     {"libdevice", Digest::Of(state.toolkit->libdevice()).Hex()},
                     {"location", state.toolkit->location()}};
  for (const Target& target : KnownTargets()) {
    const auto assembler = state.toolkit->AssemblerFor(target);
    state.toolchain["assemblers"][target.name()] =
        assembler.ok() ? Json((*assembler)->version()) : ErrorToJson(assembler.status());
  }
  return OkStatus();
}

StatusOr<Packet> DescribeToolchain(WorkerState& state, const Packet& /*task*/) {
  RETURN_IF_ERROR(LoadToolchain(state));
  return Packet{.json = state.toolchain};
}

StatusOr<Packet> PlanModule(WorkerState& state, const Packet& task) {
  Params params(Member(task.json, "config"));
  ASSIGN_OR_RETURN(const Target target, ParseTarget(TextOf(task.json, "target")));
  Packet result;
  const plan::Checks checks{.verify = std::getenv("HLOD_VERIFY") != nullptr};
  result.json["outline"] = result.Attach(Bytes(Outline(*state.module)));
  ASSIGN_OR_RETURN(plan::Plan plan, plan::MakePlan(*std::exchange(state.module, std::nullopt),
                                                   TakeConfig(params), target, checks));

  result.json["plan"] = result.Attach(Bytes(plan.launch.SerializeAsString()));
  for (std::string& description : plan.kernel_descriptions) {
    result.json["kernels"].push_back(result.Attach(Bytes(std::move(description))));
  }
  result.json["kernel_code"] = plan.kernel_code;
  for (plan::PlacedConstant& constant : plan.constants) {
    const auto value = std::make_shared<const Literal>(std::move(constant.value));
    Json entry = result.Attach(Bytes(value->bytes(), value));
    entry["offset"] = constant.offset;
    result.json["constants"].push_back(std::move(entry));
  }
  return result;
}

StatusOr<Packet> EmitKernel(WorkerState& state, const Packet& task) {
  ASSIGN_OR_RETURN(const Target target, PrepareForCode(state, task));
  const Stopwatch stopwatch;
  ASSIGN_OR_RETURN(codegen::KernelPtx code, codegen::EmitPtx(task.attachments.front().view(),
                                                             target, state.toolkit->libdevice()));
  return Packet{.json = {{"ms", stopwatch.ms()}},
                .attachments = {Bytes(std::move(code.ptx)), Bytes(std::move(code.portable))}};
}

StatusOr<Packet> AssembleKernels(WorkerState& state, const Packet& task) {
  ASSIGN_OR_RETURN(const Target target, PrepareForCode(state, task));
  const Stopwatch stopwatch;
  const std::vector<std::string_view> modules = Mapped(task.attachments, &Bytes::view);
  StatusOr<std::vector<std::string>> cubins = state.toolkit->Assemble(modules, target);
  // As when `new` fails: the assembler keeps what it had taken, and the daemon names the limit.
  if (absl::IsResourceExhausted(cubins.status())) _exit(kOutOfMemoryExit);
  RETURN_IF_ERROR(cubins.status());
  Packet result{.json = {{"ms", stopwatch.ms()}}};
  for (std::string& cubin : *cubins) result.attachments.emplace_back(std::move(cubin));
  return result;
}

StatusOr<Packet> NameSteps(WorkerState& state, const Packet& task) {
  std::vector<InstructionName> names;
  for (const auto& computation : state.module->computations) {
    for (const auto& instruction : computation->instructions) {
      const Provenance& from = instruction->provenance;
      if (instruction->origin >= std::ssize(names)) names.resize(instruction->origin + 1);
      names[instruction->origin] = {.name = from.name,
                                    .op_name = from.op_name,
                                    .source_file = from.source_file,
                                    .source_line = from.source_line,
                                    .text = Abridged(*instruction),
                                    .line = from.location.line};
    }
  }
  ASSIGN_OR_RETURN(std::string artifact,
                   AddNames(std::string(task.attachments.front().view()), names));
  Packet result;
  result.json["artifact"] = result.Attach(Bytes(std::move(artifact)));
  return result;
}

}  // namespace hlod
