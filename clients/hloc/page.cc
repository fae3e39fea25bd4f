// Describes an artifact as the JSON that the page's script reads.
#include "clients/hloc/page.h"

#include <algorithm>
#include <set>

#include "clients/hloc/page_template.h"
#include "clients/hloc/step_text.h"
#include "clients/hloc/timeline.h"
#include "compiler/launch/signature.h"
#include "daemon/protocol/json.h"
#include "gpu/artifact/cubin.h"

namespace hlod {
namespace {

constexpr std::string_view kDataPlace = "{{data}}";

// Those of a step's origins that have a name, in the module's order.
std::set<uint32_t> NamedOrigins(const launch::Step& step, const Artifact& program) {
  std::set<uint32_t> origins(step.origins().begin(), step.origins().end());
  origins.erase(origins.lower_bound(program.names.size()), origins.end());
  return origins;
}

Json DescribeSteps(const Timeline& timeline, const Artifact& program) {
  Json steps = Json::array();
  int64_t launches = 0;
  for (const TimelineStep& placed : timeline.steps) {
    const launch::Step& step = *placed.step;
    Json json = {{"action", ActionName(step)},  {"depth", placed.depth},
                 {"part", placed.part},         {"last", placed.last},
                 {"inputs", step.inputs()},     {"outputs", step.outputs()},
                 {"bytes", step.bytes_moved()}, {"instructions", NamedOrigins(step, program)}};
    // A profile numbers the steps in the same way.
    if (!step.has_loop() && !step.has_branch()) json["number"] = launches++;
    if (placed.runs) json["runs"] = *placed.runs;
    if (step.has_estimate()) json["estimate"] = EstimateFields(step.estimate());
    if (step.has_kernel()) json["kernel"] = step.kernel();
    if (step.has_library()) json["problem"] = DescribeProblem(step.library());
    steps.push_back(std::move(json));
  }
  return steps;
}

// By origin, and only those that a step shows.
Json DescribeInstructions(const Timeline& timeline, const Artifact& program) {
  Json instructions = Json::object();
  for (const TimelineStep& placed : timeline.steps) {
    for (const uint32_t origin : NamedOrigins(*placed.step, program)) {
      const InstructionName& name = program.names[origin];
      instructions[std::to_string(origin)] = {{"text", name.text.empty() ? name.name : name.text},
                                              {"line", name.line},
                                              {"opName", name.op_name},
                                              {"sourceFile", name.source_file},
                                              {"sourceLine", name.source_line}};
    }
  }
  return instructions;
}

Json DescribeKernels(const Artifact& program) {
  Json kernels = Json::array();
  for (int i = 0; i < program.plan.kernels_size(); ++i) {
    const launch::Kernel& kernel = program.plan.kernels(i);
    const auto usage = ReadKernelUsage(program.kernels[i].cubin, kernel.name());
    Json json = {{"name", kernel.name()},
                 {"schedule", kernel.schedule()},
                 {"operations", kernel.operations()},
                 {"blocks", kernel.blocks()},
                 {"copies", std::max(1U, kernel.blocks_y())},
                 {"threads", kernel.threads()},
                 {"sharedBytes", kernel.dynamic_shared_bytes() + (usage ? usage->shared_bytes : 0)},
                 {"ptx", program.kernels[i].ptx}};
    if (usage) json.update({{"registers", usage->registers}, {"stackBytes", usage->stack_bytes}});
    kernels.push_back(std::move(json));
  }
  return kernels;
}

Json DescribeBuffers(const Timeline& timeline, const launch::Plan& plan) {
  constexpr std::string_view kSpaces[] = {"scratch", "parameter", "result", "constant", "state"};
  Json buffers = Json::array();
  for (int i = 0; i < plan.buffers_size(); ++i) {
    const launch::Buffer& buffer = plan.buffers(i);
    Json json = {{"space", kSpaces[buffer.space() % std::size(kSpaces)]},
                 {"slot", buffer.slot()},
                 {"offset", buffer.offset()},
                 {"bytes", buffer.bytes()}};
    if (const auto& life = timeline.lifetimes[i]) {
      json.update({{"first", life->first}, {"last", life->last}});
    }
    buffers.push_back(std::move(json));
  }
  return buffers;
}

Json DescribeLeaves(const PlanLeaves& leaves) {
  Json list = Json::array();
  for (const launch::Leaf& leaf : leaves) {
    Json json = {{"shape", ToStringWithLayout(ShapeOf(leaf))},
                 {"bytes", BufferBytes(ShapeOf(leaf.array()))},
                 {"slot", leaf.slot()}};
    if (leaf.has_donor_slot()) json["donorSlot"] = leaf.donor_slot();
    list.push_back(std::move(json));
  }
  return list;
}

Json DescribeConfig(const launch::Config& config) {
  Json words = {config.highest_precision() ? "highest precision" : "default precision"};
  if (!config.libraries()) words.push_back("no libraries");
  if (config.replicas() > 1) words.push_back(fmt::format("{} replicas", config.replicas()));
  if (config.seed() != 0) words.push_back(fmt::format("seed {}", config.seed()));
  if (config.profile()) words.push_back("profile");
  if (config.hybrid_result()) words.push_back("hybrid result");
  return words;
}

Json DescribeProgram(const Artifact& program) {
  const launch::Plan& plan = program.plan;
  const Timeline timeline = MakeTimeline(plan);
  return {{"target", fmt::format("sm_{}", plan.sm())},
          {"config", DescribeConfig(plan.config())},
          {"launches", plan.launches()},
          {"bytesMoved", plan.bytes_moved()},
          {"estimate", plan.has_estimate() ? EstimateFields(plan.estimate()) : Json()},
          {"scratchBytes", plan.temp_bytes()},
          {"constantBytes", plan.constant_bytes()},
          {"hasNames", !program.names.empty()},
          {"parameters", DescribeLeaves(plan.parameters())},
          {"results", DescribeLeaves(plan.results())},
          {"steps", DescribeSteps(timeline, program)},
          {"instructions", DescribeInstructions(timeline, program)},
          {"kernels", DescribeKernels(program)},
          {"buffers", DescribeBuffers(timeline, plan)}};
}

}  // namespace

std::string MakePage(std::string_view file, std::span<const Artifact> programs) {
  Json data = {{"file", file}, {"programs", Json::array()}};
  for (const Artifact& program : programs) data["programs"].push_back(DescribeProgram(program));

  const size_t place = kPageTemplate.find(kDataPlace);
  std::string page(kPageTemplate.substr(0, place));
  // Without a <, nothing in the data can end the element that holds it.
  for (const char c : Dump(data)) page += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return page.append(kPageTemplate.substr(place + kDataPlace.size()));
}

}  // namespace hlod
