// `inspect`: an artifact's config, steps, kernels and buffers as text, and its steps as JSON.
#include <algorithm>
#include <filesystem>

#include "clients/hloc/commands.h"
#include "clients/hloc/name_steps.h"
#include "clients/hloc/page.h"
#include "clients/hloc/step_text.h"
#include "clients/hloc/timeline.h"
#include "compiler/launch/estimate.h"
#include "compiler/launch/signature.h"
#include "gpu/artifact/artifact.h"
#include "gpu/artifact/cubin.h"
#include "support/diagnostic.h"
#include "support/files.h"
#include "support/spelling.h"

namespace hlod {
namespace {

using Indices = google::protobuf::RepeatedField<uint32_t>;

std::string BufferList(const Indices& buffers) {
  return Join(buffers, " ", [](uint32_t buffer) { return fmt::format("b{}", buffer); });
}

std::string DescribeConfig(const launch::Plan& plan) {
  const launch::Config& config = plan.config();
  return fmt::format(
      "config\n  target sm_{}, precision {}, libraries {}, replicas {}, seed {}, profile {}, "
      "hybrid result {}\n  {}, {} moved, {} temporary, {} of constants\n",
      plan.sm(), config.highest_precision() ? "highest" : "default", config.libraries(),
      config.replicas(), config.seed(), config.profile(), config.hybrid_result(),
      Counted(plan.launches(), "launch"), HumanBytes(plan.bytes_moved()),
      HumanBytes(plan.temp_bytes()), HumanBytes(plan.constant_bytes()));
}

std::string DescribeLeaves(std::string_view heading, std::string_view prefix,
                           const PlanLeaves& leaves) {
  std::string text = fmt::format("{}\n", heading);
  for (int i = 0; i < leaves.size(); ++i) {
    text += fmt::format("  {}{}  {}", prefix, i, ToStringWithLayout(ShapeOf(leaves[i])));
    text += leaves[i].has_donor_slot()
                ? fmt::format(", in parameter slot {}\n", leaves[i].donor_slot())
                : fmt::format(", slot {}\n", leaves[i].slot());
  }
  return text;
}

std::string Action(const launch::Plan& plan, const launch::Step& step) {
  if (!step.has_kernel()) return ActionName(step);
  return "kernel " + Printable(plan.kernels(step.kernel()).name());
}

void DescribeSteps(const Artifact& artifact, const launch::Sequence& sequence, int indent,
                   std::string& text) {
  const auto nested = [&](std::string_view label, const launch::Sequence& inner) {
    if (inner.steps().empty()) return;
    text += fmt::format("{:{}}{}\n", "", indent + 2, label);
    DescribeSteps(artifact, inner, indent + 4, text);
  };
  for (const launch::Step& step : sequence.steps()) {
    text += fmt::format("{:{}}{}  ({}) -> ({}), {}", "", indent, Action(artifact.plan, step),
                        BufferList(step.inputs()), BufferList(step.outputs()),
                        HumanBytes(step.bytes_moved()));
    if (step.has_estimate()) text += ", " + DescribeEstimate(step.estimate());
    for (const uint32_t origin : step.origins()) {
      if (origin < artifact.names.size()) text += " %" + Printable(artifact.names[origin].name);
    }
    text += "\n";
    nested("condition", step.loop().condition());
    nested("body", step.loop().body());
    for (int i = 0; i < step.branch().branches_size(); ++i) {
      nested(fmt::format("case {}", i), step.branch().branches(i));
    }
  }
}

std::string DescribeKernels(const Artifact& artifact) {
  std::string text = "kernels\n";
  for (int i = 0; i < artifact.plan.kernels_size(); ++i) {
    const launch::Kernel& kernel = artifact.plan.kernels(i);
    text += fmt::format("  {}  {}, {} x {} blocks of {} threads", Printable(kernel.name()),
                        Printable(kernel.schedule()), kernel.blocks(),
                        std::max(1U, kernel.blocks_y()), kernel.threads());
    if (kernel.dynamic_shared_bytes() > 0) {
      text += fmt::format(", {} shared", HumanBytes(kernel.dynamic_shared_bytes()));
    }
    text += fmt::format("; PTX {}, cubin {}", HumanBytes(artifact.kernels[i].ptx.size()),
                        HumanBytes(artifact.kernels[i].cubin.size()));
    if (const auto usage = ReadKernelUsage(artifact.kernels[i].cubin, kernel.name())) {
      text += fmt::format("; {} registers", usage->registers);
      if (usage->stack_bytes > 0)
        text += fmt::format(", {} of stack", HumanBytes(usage->stack_bytes));
    }
    text += "\n";
  }
  return text;
}

std::string DescribeBuffers(const launch::Plan& plan) {
  constexpr std::string_view kSpaces[] = {"temporary", "parameter", "result", "constant", "state"};
  std::string text = "buffers\n";
  for (int i = 0; i < plan.buffers_size(); ++i) {
    const launch::Buffer& buffer = plan.buffers(i);
    const bool has_slot =
        buffer.space() == launch::Buffer::PARAMETER || buffer.space() == launch::Buffer::RESULT;
    text += fmt::format(
        "  b{}  {}{}, {} bytes at {}\n", i, kSpaces[buffer.space() % std::size(kSpaces)],
        has_slot ? fmt::format(" slot {}", buffer.slot()) : "", buffer.bytes(), buffer.offset());
  }
  return text;
}

std::string Describe(const Artifact& artifact) {
  const launch::Plan& plan = artifact.plan;
  std::string text = DescribeConfig(plan);
  if (plan.has_estimate()) text += fmt::format("  {}\n", DescribeEstimate(plan.estimate()));
  text += DescribeLeaves("parameters", "arg", plan.parameters()) +
          DescribeLeaves("results", "out", plan.results()) + "steps\n";
  DescribeSteps(artifact, plan.steps(), 2, text);
  return text + DescribeKernels(artifact) + DescribeBuffers(plan);
}

Json StepAsJson(const Artifact& artifact, const TimelineStep& placed) {
  const launch::Step& step = *placed.step;
  Json json = {{"action", step.has_loop() ? "loop" : ActionName(step)},
               {"depth", placed.depth},
               {"runs", placed.runs ? Json(*placed.runs) : Json()},
               {"bytes_moved", step.bytes_moved()}};
  if (step.has_estimate()) json.update(EstimateFields(step.estimate()));
  if (step.has_library()) json["problem"] = DescribeProblem(step.library());
  if (step.has_kernel()) {
    const launch::Kernel& kernel = artifact.plan.kernels(step.kernel());
    json.update({{"kernel", kernel.name()}, {"schedule", kernel.schedule()}});
  }
  for (const uint32_t origin : step.origins()) {
    if (origin < artifact.names.size()) json["instructions"].push_back(artifact.names[origin].name);
  }
  return json;
}

std::string DescribeAsJson(const Artifact& artifact) {
  const launch::Plan& plan = artifact.plan;
  Json json = {{"target", fmt::format("sm_{}", plan.sm())},
               {"kernels", DistinctKernels(plan)},
               {"launches", plan.launches()},
               {"bytes_moved", plan.bytes_moved()},
               {"temp_bytes", plan.temp_bytes()},
               {"steps", Json::array()}};
  if (plan.has_estimate()) json.update(EstimateFields(plan.estimate()));
  for (const TimelineStep& placed : MakeTimeline(plan).steps)
    json["steps"].push_back(StepAsJson(artifact, placed));
  return Dump(json) + "\n";
}

// Of every kernel, if `name` is empty.
StatusOr<std::string> KernelPtx(const Artifact& artifact, const std::string& name) {
  std::string ptx;
  std::vector<std::string_view> names;
  for (int i = 0; i < artifact.plan.kernels_size(); ++i) {
    names.push_back(artifact.plan.kernels(i).name());
    if (name.empty() || name == names.back()) ptx += artifact.kernels[i].ptx;
  }
  if (name.empty() || !ptx.empty()) return ptx;
  return WithHint(NotFound("there is no kernel `{}`", name), SpellingHint(name, names));
}

// One for each target.
StatusOr<std::vector<Artifact>> ReadPrograms(const StatusOr<std::string>& bytes) {
  RETURN_IF_ERROR(bytes.status());
  ASSIGN_OR_RETURN(const std::vector<int> targets, ArtifactTargets(*bytes));
  std::vector<Artifact> programs;
  for (const int sm : targets) {
    ASSIGN_OR_RETURN(programs.emplace_back(), ReadArtifact(*bytes, sm));
  }
  return programs;
}

ExitCode TakeNames(Endpoint& endpoint, const std::string& file, std::span<Artifact> programs) {
  Session session(endpoint, IfAbsent::kStartOrDoAlone);
  const StatusOr<Bytes> module = session.ReadModule(file);
  Status status = module.status();
  for (Artifact& program : programs) {
    if (status.ok()) status = NameSteps(session, file, *module, program);
  }
  if (!status.ok()) Say(Diagnose(status, file, module.value_or(Bytes()).view()));
  return ExitCodeOf(status);
}

StatusOr<std::string> Report(std::span<const Artifact> programs, const Options& options) {
  if (options.html) {
    return MakePage(std::filesystem::path(options.files.front()).filename().string(), programs);
  }
  std::string text;
  for (const Artifact& program : programs) {
    if (options.ptx || !options.kernel.empty()) {
      ASSIGN_OR_RETURN(const std::string ptx, KernelPtx(program, options.kernel));
      text += ptx;
    } else {
      text += options.json ? DescribeAsJson(program) : Describe(program);
    }
  }
  return text;
}

}  // namespace

ExitCode Inspect(Endpoint& endpoint, const Options& options) {
  const bool prints = options.output.empty() || options.output == "-";
  for (const std::string& input : {options.files.front(), options.module}) {
    std::error_code ignored;
    if (!prints && std::filesystem::equivalent(input, options.output, ignored)) {
      return UsageError(InvalidArgument("{} is both an input and an output", input));
    }
  }
  const StatusOr<std::string> bytes = ReadFile(options.files.front());
  StatusOr<std::vector<Artifact>> programs = ReadPrograms(bytes);
  if (!programs.ok()) return FailOn(programs.status(), options, "");
  if (!options.module.empty()) {
    const ExitCode named = TakeNames(endpoint, options.module, *programs);
    if (named != ExitCode::kDone) return named;
  }
  const StatusOr<std::string> text = Report(*programs, options);
  if (!text.ok()) return FailOn(text.status(), options, "");
  return Conclude(prints ? Print(*text) : WriteFile(options.output, *text));
}

}  // namespace hlod
