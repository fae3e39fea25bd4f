// Numbers the buffers and the distinct kernels in the order of their first use.
#include "compiler/plan/plan_writer.h"

#include <limits>
#include <unordered_map>

#include "compiler/kernel/general_form.h"
#include "compiler/timing/kernel_work.h"
#include "compiler/timing/plan_time.h"
#include "support/diagnostic.h"

namespace hlod::plan {
namespace {

constexpr int64_t kMaxBlocks = std::numeric_limits<int32_t>::max();
constexpr int64_t kMaxKernelPointers = 4095;

launch::TensorMap TensorMapOf(const BulkSource& source) {
  launch::TensorMap map;
  map.set_input(source.input);
  map.set_offset(source.offset);
  map.set_element_bytes(source.element_bytes);
  map.mutable_extents()->Add(source.extents.begin(), source.extents.end());
  map.mutable_strides()->Add(source.strides.begin(), source.strides.end());
  for (size_t axis = 0; axis < source.extents.size(); ++axis) {
    map.add_box(axis == 0 ? source.panel_length : axis == 1 ? source.lines : 1);
  }
  map.set_swizzle_bytes(source.panel_length * source.element_bytes);
  return map;
}

class PlanWriter {
 public:
  PlanWriter(const Draft& draft, const BufferIds& homes, const Target& target, Plan& plan)
      : draft_(draft),
        homes_(homes),
        target_(target),
        plan_(plan),
        numbers_(draft.buffers.size(), -1) {}

  Status WriteAll(const DraftSequence& steps) {
    RETURN_IF_ERROR(Write(steps, *plan_.launch.mutable_steps()));
    timing::AddEstimates(plan_.launch, plan_.kernel_work, target_);
    return OkStatus();
  }

 private:
  Status Write(const DraftSequence& steps, launch::Sequence& sequence) {
    for (const DraftStep& draft : steps) {
      if (draft.as<CopyStep>() && homes_[draft.inputs[0]] == homes_[draft.outputs[0]]) continue;
      RETURN_IF_ERROR(CheckLaunch(draft));
      launch::Step& step = *sequence.add_steps();
      step.mutable_origins()->Add(draft.origins.begin(), draft.origins.end());
      for (const BufferId buffer : draft.inputs) step.add_inputs(NumberOf(buffer));
      RETURN_IF_ERROR(
          std::visit([&](const auto& action) { return Write(action, step); }, draft.action));
      if (!draft.nested().empty()) continue;
      for (const BufferId buffer : draft.outputs) step.add_outputs(NumberOf(buffer));
      step.set_bytes_moved(draft.bytes_moved);
      plan_.launch.set_launches(plan_.launch.launches() + 1);
      plan_.launch.set_bytes_moved(plan_.launch.bytes_moved() + draft.bytes_moved);
    }
    return OkStatus();
  }

  Status CheckLaunch(const DraftStep& step) const {
    if (!step.as<KernelStep>()) return OkStatus();
    const Kernel& kernel = *step.as<KernelStep>()->kernel;
    const int64_t arrays = kernel.inputs + kernel.outputs;
    if (kernel.blocks <= kMaxBlocks && arrays <= kMaxKernelPointers) return OkStatus();
    return WithHint(
        ResourceExhausted("in `{}`: a kernel would need {} blocks and {} arrays; a launch "
                          "can have {} and {}",
                          draft_.buffers[step.outputs[0]].name, kernel.blocks, arrays, kMaxBlocks,
                          kMaxKernelPointers),
        "split the operation");
  }

  static Status Write(const CopyStep&, launch::Step& step) {
    step.mutable_copy();
    return OkStatus();
  }

  static Status Write(const RuntimeStep& action, launch::Step& step) {
    step.MergeFrom(action);
    return OkStatus();
  }

  Status Write(const LoopStep& loop, launch::Step& step) {
    if (loop.trip_count) step.mutable_loop()->set_trip_count(*loop.trip_count);
    RETURN_IF_ERROR(Write(loop.condition, *step.mutable_loop()->mutable_condition()));
    return Write(loop.body, *step.mutable_loop()->mutable_body());
  }

  Status Write(const BranchStep& branch, launch::Step& step) {
    for (const DraftSequence& taken : branch.branches)
      RETURN_IF_ERROR(Write(taken, *step.mutable_branch()->add_branches()));
    return OkStatus();
  }

  Status Write(const KernelStep& draft, launch::Step& step) {
    launch::Plan& launch = plan_.launch;
    const auto [known, is_new] =
        kernel_numbers_.try_emplace(draft.description, launch.kernels_size());
    step.set_kernel(known->second);
    if (!is_new) return OkStatus();
    const Kernel& kernel = *draft.kernel;
    timing::Work& work =
        plan_.kernel_work.emplace_back(timing::WorkOf(kernel, draft.extents, target_));
    const GeneralForm form = AffordableForm(draft, work);
    work.instructions += kernel.copies * form.added_instructions;
    const std::string description = Serialize(form.kernel);
    const auto [code, is_new_code] = code_numbers_.try_emplace(description, code_numbers_.size());
    if (is_new_code) plan_.kernel_descriptions.push_back(description);
    plan_.kernel_code.push_back(code->second);

    launch::Kernel& entry = *launch.add_kernels();
    WriteLaunch(form, KernelName(kernel.schedule, description), entry);
    if (kernel.warpgroups) {
      for (const BulkSource& source : kernel.warpgroups->bulk_sources)
        *entry.add_tensor_maps() = TensorMapOf(source);
    }
    for (const std::string& name : OperationNames(kernel)) entry.add_operations(name);
    if (entry.has_portable()) *entry.mutable_portable()->mutable_operations() = entry.operations();
    return OkStatus();
  }

  void WriteLaunch(const GeneralForm& form, const std::string& name, launch::Kernel& entry) const {
    const Kernel& kernel = form.kernel;
    entry.set_name(name);
    entry.set_schedule(std::string(Name(kernel.schedule)));
    entry.set_blocks(form.blocks);
    entry.mutable_arguments()->Add(form.arguments.begin(), form.arguments.end());
    entry.set_blocks_y(form.copies);
    entry.set_threads(kernel.threads);
    entry.set_starts_early(StartsEarly(plan_.launch.sm()));
    entry.set_dynamic_shared_bytes(kernel.dynamic_shared_bytes);
    for (const GeneralForm& portable : form.portable)
      WriteLaunch(portable, name, *entry.mutable_portable());
  }

  // Arguments in indices take instructions, which may make a kernel slower by only so much.
  GeneralForm AffordableForm(const KernelStep& step, timing::Work work) const {
    constexpr double kMostSlowdown = 1.03;
    GeneralForm form = Generalize(*step.kernel, step.extents, Generality::kIndices);
    const timing::Rates rates = timing::RatesOf(target_);
    const double us = TimeOf(work, rates).us;
    work.instructions += step.kernel->copies * form.added_instructions;
    if (TimeOf(work, rates).us <= kMostSlowdown * us) return form;
    return Generalize(*step.kernel, step.extents, Generality::kExtents);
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
  const Target& target_;
  Plan& plan_;
  std::vector<int> numbers_;
  std::unordered_map<std::string_view, int> kernel_numbers_;
  std::unordered_map<std::string, int> code_numbers_;
};

}  // namespace

Status WritePlan(const Draft& draft, const DraftSequence& steps, const BufferIds& homes,
                 const Target& target, Plan& plan) {
  if (draft.rng_state != kNoBuffer) plan.launch.set_state_bytes(draft.bytes(draft.rng_state));
  return PlanWriter(draft, homes, target, plan).WriteAll(steps);
}

}  // namespace hlod::plan
