// Runs the stages in turn, and writes the launch plan.
#include "compiler/plan/plan.h"

#include "compiler/passes/core.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/computation_planner.h"
#include "compiler/plan/copies.h"
#include "compiler/plan/draft/printer.h"
#include "compiler/plan/draft/verifier.h"
#include "compiler/plan/fusion/deciding_values.h"
#include "compiler/plan/memory/buffer_assignment.h"
#include "compiler/plan/plan_writer.h"
#include "compiler/plan/riders.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::plan {
namespace {

constexpr int64_t kMaxArrayBytes = int64_t{1} << 46;
constexpr int64_t kMaxNestedControlFlow = 1000;  // An artifact's readers follow little more.

void RecordConfig(const ModuleConfig& config, launch::Config& recorded) {
  recorded.set_profile(config.profile);
  recorded.set_hybrid_result(config.hybrid_result);
  recorded.set_seed(config.seed);
  recorded.set_highest_precision(config.precision == Precision::kHighest);
  recorded.set_libraries(config.libraries);
}

Status CheckSizes(const Module& module) {
  for (const auto& computation : module.computations) {
    for (const auto& instruction : computation->instructions) {
      if (instruction->shape.is_array() && instruction->shape.byte_size() > kMaxArrayBytes) {
        return ErrorAt(*instruction,
                       ResourceExhausted("{} is above the limit of 64 TiB for an array",
                                         ToString(instruction->shape)));
      }
    }
  }
  return OkStatus();
}

Status CheckNesting(const Module& module) {
  Dims depths(module.computations.size());
  for (const auto& computation : module.computations) {
    for (const auto& instruction : computation->instructions) {
      const bool nests =
          instruction->opcode == Opcode::kWhile || instruction->opcode == Opcode::kConditional;
      int64_t& depth = depths[computation->id];
      for (const Computation* callee : instruction->called)
        depth = std::max(depth, depths[callee->id] + nests);
      if (depth > kMaxNestedControlFlow) {
        return ErrorAt(*instruction,
                       ResourceExhausted("loops and conditionals nest deeper than the limit of {}",
                                         kMaxNestedControlFlow));
      }
    }
  }
  return OkStatus();
}

struct Boundary {
  BufferIds parameters;
  BufferIds results;
};

Boundary AddBoundary(const Module& core, Draft& draft) {
  Boundary boundary;
  for (const Instruction* parameter : core.entry->parameters) {
    boundary.parameters.push_back(draft.Add({.bytes = parameter->shape.byte_size(),
                                             .space = launch::Buffer::PARAMETER,
                                             .slot = std::ssize(boundary.parameters),
                                             .is_reusable = false,
                                             .name = parameter->name(),
                                             .shape = &parameter->shape}));
  }
  for (const Shape& result : core.entry->root->shape.elements) {
    boundary.results.push_back(draft.Add({.bytes = result.byte_size(),
                                          .space = launch::Buffer::RESULT,
                                          .slot = std::ssize(boundary.results),
                                          .name = "result",
                                          .shape = &result}));
  }
  for (const auto& [parameter, result] : core.donations) {
    if (result < 0) continue;
    draft.buffers[boundary.parameters[parameter]].is_reusable = true;
    boundary.results[result] = draft.SameAs(boundary.parameters[parameter]);
  }
  return boundary;
}

}  // namespace

StatusOr<Plan> MakePlan(Module module, const ModuleConfig& config, const Target& target,
                        const Checks& checks) {
  Plan plan;
  plan.launch.set_sm(target.sm);
  RecordConfig(config, *plan.launch.mutable_config());
  RETURN_IF_ERROR(CheckSizes(module));
  RETURN_IF_ERROR(CheckNesting(module));
  RETURN_IF_ERROR(passes::LowerToCore(module, config, target, plan.launch, checks.after_pass));
  if (checks.verify) RETURN_IF_ERROR(passes::VerifyCore(module));
  RETURN_IF_ERROR(passes::ShapeForSchedules(module, config, target, checks.after_pass));
  if (checks.verify) RETURN_IF_ERROR(passes::VerifyShaped(module, target));

  // Fusion, kernels and loops take turns, since a loop is planned from the steps of its body.
  Draft draft;
  const Boundary boundary = AddBoundary(module, draft);
  const auto after_fusion = [&](const Fusion& fusion) {
    if (checks.after_stage) checks.after_stage("fusion", PrintFusion(fusion));
    return checks.verify ? VerifyFusion(fusion) : OkStatus();
  };
  const PlanContext context{
      draft, config, target, ComputationsWithEffects(module), DecidingValues(module), after_fusion};
  ASSIGN_OR_RETURN(PlannedComputation entry,
                   PlanComputation(context, *module.entry, boundary.parameters, boundary.results));
  draft.AppendCopies(entry.steps, entry.results, boundary.results);
  SeatRiders(draft, entry.steps);
  if (checks.after_stage) {
    checks.after_stage("kernels", PrintDraft(draft, entry.steps, Loops::kAsLaunches));
    checks.after_stage("loops", PrintDraft(draft, entry.steps, Loops::kAsChosen));
  }
  if (checks.verify) RETURN_IF_ERROR(VerifyDraft(draft, entry.steps, boundary.results, target));

  // A module with barriers has asked to spend time on saving memory.
  const bool saves_memory = Occurs(module, {Opcode::kOptBarrier});
  const auto [homes, temp_bytes] =
      AssignBuffers(draft, entry.steps, boundary.results, saves_memory);
  plan.launch.set_temp_bytes(temp_bytes);
  if (checks.after_stage)
    checks.after_stage("memory", PrintDraft(draft, entry.steps, Loops::kAsChosen, homes));
  if (checks.verify)
    RETURN_IF_ERROR(VerifyDraft(draft, entry.steps, boundary.results, target, homes));

  JoinCopies(draft, homes, target, entry.steps);
  RETURN_IF_ERROR(WritePlan(draft, entry.steps, homes, target, plan));
  return plan;
}

}  // namespace hlod::plan
