// Runs the stages in turn, and writes the launch plan.
#include "compiler/plan/plan.h"

#include <limits>
#include <unordered_map>

#include "compiler/passes/pipeline.h"
#include "compiler/plan/computation_planner.h"
#include "compiler/plan/fusion/deciding_values.h"
#include "compiler/plan/memory/buffer_assignment.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::plan {
namespace {

constexpr int64_t kMaxArrayBytes = int64_t{1} << 46;
constexpr int64_t kMaxKernelPointers = 4095;

// Writes the steps of a draft into a plan, once its buffers have their places.
class PlanWriter {
 public:
  PlanWriter(const Draft& draft, const BufferAssignment& assignment, Plan& plan)
      : draft_(draft), homes_(assignment.homes), plan_(plan), numbers_(draft.buffers.size(), -1) {}

  Status Write(const DraftSequence& steps, launch::Sequence& sequence) {
    for (const DraftStep& draft : steps) {
      if (draft.step.has_copy() && homes_[draft.inputs[0]] == homes_[draft.outputs[0]]) continue;
      launch::Step& step = *sequence.add_steps() = draft.step;
      for (const BufferId buffer : draft.inputs) step.add_inputs(NumberOf(buffer));
      if (step.has_loop()) {
        RETURN_IF_ERROR(Write(draft.nested[0], *step.mutable_loop()->mutable_condition()));
        RETURN_IF_ERROR(Write(draft.nested[1], *step.mutable_loop()->mutable_body()));
      } else if (step.has_branch()) {
        for (const DraftSequence& branch : draft.nested)
          RETURN_IF_ERROR(Write(branch, *step.mutable_branch()->add_branches()));
      } else {
        RETURN_IF_ERROR(WriteLaunch(draft, step));
      }
    }
    return OkStatus();
  }

 private:
  Status WriteLaunch(const DraftStep& draft, launch::Step& step) {
    launch::Plan& launch = plan_.launch;
    for (const BufferId buffer : draft.outputs) step.add_outputs(NumberOf(buffer));
    launch.set_launches(launch.launches() + 1);
    launch.set_bytes_moved(launch.bytes_moved() + step.bytes_moved());
    if (!draft.kernel) return OkStatus();

    const auto [known, is_new] =
        kernel_numbers_.try_emplace(draft.description, launch.kernels_size());
    step.set_kernel(known->second);
    if (!is_new) return OkStatus();
    const Kernel& kernel = *draft.kernel;
    if (kernel.blocks > std::numeric_limits<int32_t>::max() ||
        kernel.inputs + kernel.outputs > kMaxKernelPointers) {
      return WithHint(
          ResourceExhausted(
              "a kernel would need {} blocks and {} arrays, more than a launch can have",
              kernel.blocks, kernel.inputs + kernel.outputs),
          "split the operation");
    }
    launch::Kernel& entry = *launch.add_kernels();
    entry.set_name(KernelName(kernel.schedule, draft.description));
    entry.set_schedule(std::string(Name(kernel.schedule)));
    entry.set_blocks(kernel.blocks);
    entry.set_blocks_y(kernel.copies);
    entry.set_threads(kernel.threads);
    entry.set_starts_early(StartsEarly(plan_.launch.sm()));
    entry.set_dynamic_shared_bytes(kernel.dynamic_shared_bytes);
    for (const std::string& name : OperationNames(kernel)) entry.add_operations(name);
    plan_.kernel_descriptions.push_back(draft.description);
    return OkStatus();
  }

  int NumberOf(BufferId buffer) {
    int& number = numbers_[homes_[buffer]];
    if (number >= 0) return number;
    const DraftBuffer& home = draft_.buffers[homes_[buffer]];
    number = plan_.launch.buffers_size();
    launch::Buffer& entry = *plan_.launch.add_buffers();
    entry.set_space(home.space);
    entry.set_slot(home.slot);
    entry.set_offset(home.offset);
    entry.set_bytes(home.bytes);
    if (home.space == launch::Buffer::CONSTANT && home.bytes > 0) {
      const int64_t alignment = home.bytes < kBufferAlignment ? 16 : kBufferAlignment;
      const int64_t offset = RoundUp(plan_.launch.constant_bytes(), alignment);
      entry.set_offset(offset);
      plan_.constants.push_back({offset, *home.value});
      plan_.launch.set_constant_bytes(offset + home.bytes);
    }
    return number;
  }

  const Draft& draft_;
  const std::vector<BufferId>& homes_;
  Plan& plan_;
  std::vector<int> numbers_;
  std::unordered_map<std::string_view, int> kernel_numbers_;
};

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

struct Boundary {
  BufferIds parameters;
  BufferIds results;
};

Boundary AddBoundary(const Module& core, Draft& draft) {
  Boundary boundary;
  for (const Instruction* parameter : core.entry->parameters) {
    boundary.parameters.push_back(
        draft.Add({parameter->shape.byte_size(), launch::Buffer::PARAMETER,
                   std::ssize(boundary.parameters), 0, false}));
  }
  for (const Shape& result : core.entry->root->shape.elements) {
    boundary.results.push_back(
        draft.Add({result.byte_size(), launch::Buffer::RESULT, std::ssize(boundary.results)}));
  }
  for (const auto& [parameter, result] : core.donations) {
    if (result < 0) continue;
    draft.buffers[boundary.parameters[parameter]].is_reusable = true;
    boundary.results[result] = draft.SameAs(boundary.parameters[parameter]);
  }
  return boundary;
}

}  // namespace

StatusOr<Plan> MakePlan(Module canonical, const ModuleConfig& config, const Target& target,
                        const PassObserver& observer) {
  Plan plan;
  plan.launch.set_sm(target.sm);
  RecordConfig(config, *plan.launch.mutable_config());
  Module core = std::move(canonical);
  RETURN_IF_ERROR(CheckSizes(core));
  RETURN_IF_ERROR(passes::LowerToCore(core, config, target, plan.launch, observer));
  RETURN_IF_ERROR(passes::ShapeForSchedules(core, config, target, observer));

  Draft draft;
  const Boundary boundary = AddBoundary(core, draft);
  const PlanContext context{draft, config, target, ComputationsWithEffects(core),
                            DecidingValues(core)};
  ASSIGN_OR_RETURN(PlannedComputation entry,
                   PlanComputation(context, *core.entry, boundary.parameters, boundary.results));
  draft.AppendCopies(entry.steps, entry.results, boundary.results);

  // Borrowing ties more steps to the addresses of results, which may change from run to run. It is
  // worth that where the module has asked to spend time on saving memory.
  const bool saves_memory = Occurs(core, {Opcode::kOptBarrier});
  const BufferAssignment assignment =
      AssignBuffers(draft, entry.steps, boundary.results, saves_memory);
  plan.launch.set_temp_bytes(assignment.temp_bytes);
  if (draft.rng_state != kNoBuffer) plan.launch.set_state_bytes(draft.bytes(draft.rng_state));
  RETURN_IF_ERROR(
      PlanWriter(draft, assignment, plan).Write(entry.steps, *plan.launch.mutable_steps()));
  return plan;
}

}  // namespace hlod::plan
