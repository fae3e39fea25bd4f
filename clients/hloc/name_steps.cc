// Compiles a module again with `--profile`, and checks that the plan is the same.
#include "clients/hloc/name_steps.h"

#include <algorithm>
#include <map>
#include <vector>

#include "compiler/launch/calls.h"
#include "compiler/launch/signature.h"
#include "daemon/protocol/config_params.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

void ClearOrigins(launch::Sequence& sequence) {
  for (launch::Step& step : *sequence.mutable_steps()) {
    step.clear_origins();
    if (step.has_loop()) {
      ClearOrigins(*step.mutable_loop()->mutable_condition());
      ClearOrigins(*step.mutable_loop()->mutable_body());
    } else if (step.has_branch()) {
      std::ranges::for_each(*step.mutable_branch()->mutable_branches(), ClearOrigins);
    }
  }
}

// Kernels are named after their contents, so this tells programs apart but for their constants.
std::string WithoutProfile(launch::Plan plan) {
  plan.mutable_config()->clear_profile();
  ClearOrigins(*plan.mutable_steps());
  return plan.SerializeAsString();
}

// The layouts in `wanted` that `given` does not have, by leaf.
std::map<int64_t, std::vector<int64_t>> OtherLayouts(const PlanLeaves& wanted,
                                                     const PlanLeaves& given) {
  std::map<int64_t, std::vector<int64_t>> layouts;
  for (int i = 0; i < std::min(wanted.size(), given.size()); ++i) {
    const launch::Array& array = wanted[i].array();
    if (std::ranges::equal(array.dims(), given[i].array().dims()) &&
        !std::ranges::equal(array.minor_to_major(), given[i].array().minor_to_major())) {
      layouts[i].assign(array.minor_to_major().begin(), array.minor_to_major().end());
    }
  }
  return layouts;
}

// With its plan and names, but without its code.
StatusOr<Artifact> Compile(Session& session, const std::string& file, const Bytes& module,
                           const ModuleConfig& config, int sm) {
  Json params = ConfigToParams(config);
  params.update({{"target", Target{.sm = sm}.name()}, {"emit", "artifact"}});
  ASSIGN_OR_RETURN(const Packet result,
                   session.CallWithModule("compile", {.json = params}, file, module));
  const Bytes bytes = result.Attached(Member(result.json, "artifact")).value_or(Bytes());
  ASSIGN_OR_RETURN(Artifact artifact, ReadArtifact(bytes.view()));
  return Artifact{.plan = std::move(artifact.plan), .names = std::move(artifact.names)};
}

}  // namespace

Status NameSteps(Session& session, const std::string& file, const Bytes& module,
                 Artifact& program) {
  const launch::Config recorded = program.plan.config();
  ModuleConfig config{
      .profile = true,
      .hybrid_result = recorded.hybrid_result(),
      .replicas = std::max<int64_t>(1, recorded.replicas()),
      .seed = recorded.seed(),
      .precision = recorded.highest_precision() ? Precision::kHighest : Precision::kDefault,
      .libraries = recorded.libraries()};
  for (const launch::Call* call : CallsOf(program.plan)) config.handlers.insert(call->target());
  const int sm = program.plan.sm();
  ASSIGN_OR_RETURN(Artifact named, Compile(session, file, module, config, sm));
  // The plan records layouts, but not which of them came from flags.
  config.parameter_layouts = OtherLayouts(program.plan.parameters(), named.plan.parameters());
  config.result_layouts = OtherLayouts(program.plan.results(), named.plan.results());
  if (!config.parameter_layouts.empty() || !config.result_layouts.empty()) {
    ASSIGN_OR_RETURN(named, Compile(session, file, module, config, sm));
  }
  if (WithoutProfile(named.plan) != WithoutProfile(program.plan)) {
    return WithHint(FailedPrecondition("it does not compile to the artifact's plan"),
                    "the artifact is of another module, or from another version of hlod");
  }
  program.plan = std::move(named.plan);
  *program.plan.mutable_config() = recorded;
  program.names = std::move(named.names);
  return OkStatus();
}

}  // namespace hlod
