// Loads a kernel from its cubin or its PTX, and launches it.
#include "gpu/runtime/cuda/kernel_launch.h"

#include <algorithm>
#include <utility>

#include <absl/container/inlined_vector.h>

#include "compiler/launch/limits.h"
#include "support/diagnostic.h"

namespace hlod::cuda {
namespace {

// Elements are only moved, so their size is all that matters of their type.
Status Encode(const DriverApi& api, const launch::TensorMap& map, DeviceSpan input,
              TensorMap& encoded) {
  const std::vector<unsigned> every_element(map.extents_size(), 1);
  const int swizzle = map.swizzle_bytes() == 32   ? CU_TENSOR_MAP_SWIZZLE_32B
                      : map.swizzle_bytes() == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                  : CU_TENSOR_MAP_SWIZZLE_128B;
  return api.cuTensorMapEncodeTiled(
      &encoded,
      map.element_bytes() == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32,
      map.extents_size(), Pointer(input, map.offset()), map.extents().data(), map.strides().data(),
      map.box().data(), every_element.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

}  // namespace

StatusOr<std::unique_ptr<KernelLaunch>> KernelLaunch::Load(const Context& context,
                                                           const launch::Kernel& kernel, int sm,
                                                           std::string_view ptx,
                                                           std::string_view cubin,
                                                           bool early_launch) {
  std::unique_ptr<KernelLaunch> launch(new KernelLaunch(context));
  RETURN_IF_ERROR(launch->LoadCode(kernel.name(), sm, ptx, cubin));
  launch->shape_ = {.blocks = {kernel.blocks(), std::max(kernel.blocks_y(), 1u), 1},
                    .threads = {kernel.threads(), 1, 1},
                    .shared_bytes = kernel.dynamic_shared_bytes()};
  launch->words_.assign(kernel.arguments().begin(), kernel.arguments().end());
  launch->tensor_maps_.assign(kernel.tensor_maps().begin(), kernel.tensor_maps().end());
  launch->starts_early_ = early_launch && kernel.starts_early();
  if (kernel.dynamic_shared_bytes() == 0) return launch;

  // Static and dynamic shared memory together may pass 48 KiB only on request.
  const Status granted = context.api.cuFuncSetAttribute(
      launch->code_.function(), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
      kernel.dynamic_shared_bytes());
  if (granted.ok()) return launch;
  // A newer GPU may have less of it than the target.
  return WithHint(
      FailedPrecondition("{} cannot give a kernel for sm_{} its {} bytes of shared memory: {}",
                         context.name, sm, kernel.dynamic_shared_bytes(), Message(granted)),
      fmt::format("compile it with `--target sm_{}`", context.sm));
}

// A cubin serves one generation of GPUs, and drivers as new as its assembler.
Status KernelLaunch::LoadCode(const std::string& name, int sm, std::string_view ptx,
                              std::string_view cubin) {
  const auto load = [&](std::string_view image) -> Status {
    ASSIGN_OR_RETURN(code_, Kernel::Load(context_, image, name));
    return OkStatus();
  };
  if (cubin.empty()) {
    why_ptx_ = "the artifact has no cubins";
  } else if (sm / 10 != context_.sm / 10) {
    why_ptx_ = fmt::format("the cubins are for sm_{}, and the GPU is sm_{}", sm, context_.sm);
  } else {
    Status status = load(cubin);
    if (status.ok() || absl::IsResourceExhausted(status)) return status;
    why_ptx_ = fmt::format("the driver refused the cubin of {}: {}", name, Message(status));
  }
  Status status = load(ptx);
  if (status.ok() || absl::IsResourceExhausted(status)) return status;
  return WithHint(FailedPrecondition("{} cannot load a kernel for sm_{}: {}; from its PTX, {}",
                                     context_.name, sm, why_ptx_, Message(status)),
                  "update the driver, or compile with the toolkit that matches it");
}

Status KernelLaunch::Launch(std::span<const DeviceSpan> inputs,
                            std::span<const DeviceSpan> outputs) {
  const LaunchAttribute start_early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 1};
  const LaunchConfig config = {.shape = shape_,
                               .stream = context_.stream,
                               .attributes = &start_early,
                               .attribute_count = starts_early_ ? 1u : 0u};
  return AsNode(inputs, outputs, [&](const KernelNode& node) {
    return context_.api.cuLaunchKernelEx(&config, node.function, node.parameters, nullptr);
  });
}

Status KernelLaunch::AsNode(std::span<const DeviceSpan> inputs, std::span<const DeviceSpan> outputs,
                            absl::FunctionRef<Status(const KernelNode&)> use) const {
  absl::InlinedVector<uint64_t, 16> addresses;
  for (const std::span<const DeviceSpan> spans : {inputs, outputs}) {
    for (const DeviceSpan& span : spans) addresses.push_back(span.address);
  }
  absl::InlinedVector<void*, 32> parameters;
  if (shape_.blocks[1] > 1) {
    // The driver copies as much of the table as the kernel has room for.
    addresses.resize(std::max<size_t>(addresses.size(), launch::kMaxTableAddresses));
    parameters.push_back(addresses.data());
  } else {
    for (uint64_t& address : addresses) parameters.push_back(&address);
  }
  absl::InlinedVector<uint32_t, 16> words(words_.begin(), words_.end());
  for (uint32_t& word : words) parameters.push_back(&word);
  std::vector<TensorMap> maps(tensor_maps_.size());
  for (size_t i = 0; i < maps.size(); ++i) {
    RETURN_IF_ERROR(
        Encode(context_.api, tensor_maps_[i], inputs[tensor_maps_[i].input()], maps[i]));
    parameters.push_back(&maps[i]);
  }
  return use({.function = code_.function(), .shape = shape_, .parameters = parameters.data()});
}

}  // namespace hlod::cuda
