// The driver's modules and launches, and the faults that can be planted in them.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "gpu/emulator/machine/tensor_map.h"
#include "gpu/emulator/parser.h"
#include "tests/gpu/cuda/mock/driver.h"

using hlod::DeviceSpan;
using hlod::Gpu;
using hlod::MockGpu;
using hlod::Status;
using namespace hlod::mock;

struct CUfunc_st {
  std::string name;
  std::string ptx;
  int shared_bytes_allowed = 48 << 10;
  // These are made at the first launch. hlod launches a function in only one shape,
  // and with only one set of arguments.
  std::shared_ptr<hlod::DeviceOperation> operation;
  std::vector<uint64_t> parameter_bytes;
  size_t tensor_maps = 0;  // They follow those parameters.
};
struct CUmod_st {
  CUfunc_st function;
};

namespace {

// What the mock keeps in a CUtensorMap.
struct EncodedMap {
  uint64_t address;
  uint32_t element_bytes, swizzle_bytes, rank;
  std::array<uint32_t, 5> extents, box;
  std::array<uint64_t, 4> strides;
};
static_assert(sizeof(EncodedMap) <= sizeof(CUtensorMap));

template <typename T>
T Parameter(void** parameters, int i) {
  return *static_cast<T*>(parameters[i]);
}

// The emulator has no cudaGraphSetConditional, so this stands in for the kernel that calls it.
MockGpu::Task SetConditionTask(void** p) {
  return [handle = Parameter<uint64_t>(p, 0),
          from = DeviceSpan{Parameter<uint64_t>(p, 1), Parameter<uint32_t>(p, 2)},
          low = Parameter<uint32_t>(p, 3), high = Parameter<uint32_t>(p, 4)] {
    uint32_t value = 0;
    RETURN_IF_ERROR(
        Gpu().emulator->CopyToHost({reinterpret_cast<char*>(&value), from.bytes}, from));
    SetCondition(handle, low <= value && value <= high);
    return hlod::OkStatus();
  };
}

// The emulator takes a map's address as an offset from one of the pointers.
hlod::launch::TensorMap Decode(const EncodedMap& encoded, const CUfunc_st& function,
                               void** parameters) {
  hlod::launch::TensorMap map;
  map.set_offset(encoded.address);
  for (size_t i = 0; i < function.parameter_bytes.size(); ++i) {
    if (function.parameter_bytes[i] != sizeof(uint64_t)) continue;
    const uint64_t offset = encoded.address - Parameter<uint64_t>(parameters, i);
    if (offset >= map.offset()) continue;
    map.set_input(i);
    map.set_offset(offset);
  }
  map.set_element_bytes(encoded.element_bytes);
  map.set_swizzle_bytes(encoded.swizzle_bytes);
  for (uint32_t axis = 0; axis < encoded.rank; ++axis) {
    map.add_extents(encoded.extents[axis]);
    map.add_box(encoded.box[axis]);
    if (axis > 0) map.add_strides(encoded.strides[axis - 1]);
  }
  return map;
}

Status Prepare(CUfunc_st& function, const CUDA_KERNEL_NODE_PARAMS& launch) {
  function.parameter_bytes.clear();
  function.tensor_maps = 0;
  hlod::launch::Kernel kernel;
  kernel.set_name(function.name);
  kernel.set_blocks(launch.gridDimX);
  kernel.set_blocks_y(launch.gridDimY);
  kernel.set_threads(launch.blockDimX);
  kernel.set_dynamic_shared_bytes(launch.sharedMemBytes);
  ASSIGN_OR_RETURN(const auto program, hlod::emulator::ParsePtx(function.ptx));
  for (const auto& variable : program.layout(hlod::emulator::Space::kParam).variables) {
    const int place = function.parameter_bytes.size() + function.tensor_maps;
    if (variable.address % hlod::emulator::kTensorMapAlignment == 0) {
      *kernel.add_tensor_maps() =
          Decode(Parameter<EncodedMap>(launch.kernelParams, place), function, launch.kernelParams);
      ++function.tensor_maps;
      continue;
    }
    if (variable.bytes == sizeof(uint32_t))
      kernel.add_arguments(Parameter<uint32_t>(launch.kernelParams, place));
    function.parameter_bytes.push_back(variable.bytes);
  }
  ASSIGN_OR_RETURN(function.operation,
                   Gpu().emulator->LoadKernel(kernel, Gpu().sm, function.ptx, ""));
  return hlod::OkStatus();
}

// Flips a bit in each byte that the kernel changes from its last output on. A lone byte is spared,
// as it may be all that ends a loop.
Status RunWrongly(hlod::DeviceOperation& operation, const std::vector<DeviceSpan>& spans) {
  hlod::Device& memory = *Gpu().emulator;
  const DeviceSpan output = spans.back();
  if (output.bytes == 0) return operation.Launch({}, spans);
  std::string before(output.bytes, '\0');
  std::string after = before;
  RETURN_IF_ERROR(memory.CopyToHost(before, output));
  RETURN_IF_ERROR(operation.Launch({}, spans));
  RETURN_IF_ERROR(memory.CopyToHost(after, output));
  int64_t changed = 0;
  for (size_t i = 0; i < after.size(); ++i) {
    if (after[i] == before[i]) continue;
    after[i] ^= 0x10;
    ++changed;
  }
  return changed > 1 ? memory.CopyToDevice(output, after) : hlod::OkStatus();
}

}  // namespace

namespace hlod::mock {

bool WaitsForTheOneBefore(CUfunction function) {
  return function->ptx.find("griddepcontrol.wait") != std::string::npos;
}

MockGpu::Task KernelTask(const CUDA_KERNEL_NODE_PARAMS& launch) {
  CUfunc_st& function = *launch.func;
  RULE(launch.gridDimZ * launch.blockDimY * launch.blockDimZ == 1);
  RULE(launch.sharedMemBytes <= function.shared_bytes_allowed);
  RULE(launch.extra == nullptr && launch.kern == nullptr);
  if (function.name == "set_condition") return SetConditionTask(launch.kernelParams);
  if (function.operation == nullptr || function.tensor_maps != 0) {
    if (Status status = Prepare(function, launch); !status.ok()) return [=] { return status; };
  }
  // The driver copies each parameter by the size that the PTX declares, and so a table whole.
  std::vector<DeviceSpan> spans;
  for (size_t i = 0; i < function.parameter_bytes.size(); ++i) {
    const std::span addresses(static_cast<const uint64_t*>(launch.kernelParams[i]),
                              function.parameter_bytes[i] / sizeof(uint64_t));
    for (const uint64_t address : addresses) spans.push_back(Gpu().SpanAt(address));
  }
  while (launch.gridDimY > 1 && spans.back().address == 0) spans.pop_back();
  const bool is_planted = function.name.find(Gpu().planted_kernels) != std::string::npos;
  return [spans, operation = function.operation,
          plant = is_planted ? Gpu().plant : MockGpu::Plant::kNothing] {
    if (plant == MockGpu::Plant::kHang) std::this_thread::sleep_for(std::chrono::hours(24));
    if (plant == MockGpu::Plant::kWrongKernel) return RunWrongly(*operation, spans);
    return operation->Launch({}, spans);
  };
}

}  // namespace hlod::mock

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  MAY_FAIL(cuModuleLoadData);
  const char* const start = static_cast<const char*>(image);
  std::string ptx = start;
  const bool is_cubin = ptx.starts_with(hlod::kMockCubin);
  if (is_cubin) ptx.erase(0, hlod::kMockCubin.size());
  if (is_cubin && !ptx.starts_with(".version") && Gpu().ptx_of_cubin) {
    ptx = Gpu().ptx_of_cubin(start);
  }
  const bool starts_as_ptx = ptx.starts_with("//") || ptx.find(".version") <= 1;
  if (!starts_as_ptx) return CUDA_ERROR_INVALID_IMAGE;
  *module = Gpu().New<CUmod_st>();
  (*module)->function.ptx = ptx;
  return Count(is_cubin ? "cubins" : "PTX modules");
}
CUresult cuModuleUnload(CUmodule module) { return Destroy(module); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  RULE(module->function.ptx.find(fmt::format(".entry {}(", name)) != std::string::npos);
  module->function.name = name;
  return Give(function, &module->function);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  RULE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  if (value > Gpu().shared_bytes) return CUDA_ERROR_INVALID_VALUE;
  return Give(&function->shared_bytes_allowed, value);
}
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion /*promotion*/,
                                CUtensorMapFloatOOBfill fill) {
  RULE(Gpu().sm >= 90 && reinterpret_cast<uintptr_t>(map) % alignof(CUtensorMap) == 0);
  RULE(type == CU_TENSOR_MAP_DATA_TYPE_UINT16 || type == CU_TENSOR_MAP_DATA_TYPE_UINT32);
  RULE(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  RULE(swizzle >= CU_TENSOR_MAP_SWIZZLE_32B && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B);
  RULE(rank >= 1 && rank <= 5 && std::count(steps, steps + rank, 1) == rank);
  EncodedMap encoded = {reinterpret_cast<uint64_t>(address),
                        type == CU_TENSOR_MAP_DATA_TYPE_UINT16 ? 2u : 4u, 16u << swizzle, rank};
  std::copy_n(extents, rank, encoded.extents.begin());
  std::copy_n(box, rank, encoded.box.begin());
  std::copy_n(strides, rank - 1, encoded.strides.begin());
  std::memcpy(map, &encoded, sizeof encoded);
  return Count("tensor maps");
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    RULE(attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
    RULE(attribute.value.programmaticStreamSerializationAllowed == 1);
    RULE(Gpu().sm >= 90 && WaitsForTheOneBefore(function));
    Count("early launches");
  }
  if (IsCapturing(config->hStream)) Count("captured kernels and copies");
  return Enqueue(config->hStream,
                 KernelTask({function, config->gridDimX, config->gridDimY, config->gridDimZ,
                             config->blockDimX, config->blockDimY, config->blockDimZ,
                             config->sharedMemBytes, parameters, extra}));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
