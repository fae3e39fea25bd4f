// The mock as the driver of a whole process, which finds it through LD_LIBRARY_PATH.
//
//   HLOD_MOCK_PLANT=wrong-kernel   generated kernels give wrong results
//   HLOD_MOCK_PLANT=hang           they never end
//   HLOD_MOCK_PLANT=full-gpu       other processes hold all of the memory
//   HLOD_MOCK_PLANT=fault          waiting for an event reports a kernel's fault
//   HLOD_MOCK_KERNELS=TEXT         the first two hit only kernels with this in their names
//   HLOD_MOCK_MEMORY=BYTES         the size of the GPU
//   HLOD_MOCK_LAGS=1               work runs only when something waits for it

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include <cuda.h>

#include "gpu/artifact/artifact.h"
#include "support/files.h"
#include "tests/gpu/cuda/mock/gpu.h"

namespace hlod {
namespace {

constexpr int kExitBrokenRule = 70;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The cubins of the artifacts that the command line names, each with its PTX.
std::vector<std::pair<std::string, std::string>> KnownKernels() {
  std::vector<std::pair<std::string, std::string>> kernels;
  std::ifstream command_line("/proc/self/cmdline");
  for (std::string word; std::getline(command_line, word, '\0');) {
    if (!word.ends_with(".hlox")) continue;
    const std::string bytes = ReadFile(word).value_or("");
    const Artifact artifact = ReadArtifact(bytes, Gpu().sm).value_or(Artifact());
    for (const KernelCode& code : artifact.kernels) {
      if (!code.cubin.empty()) kernels.emplace_back(code.cubin, code.ptx);
    }
  }
  return kernels;
}

// The image's size is not known, but two cubins of different sizes differ in their headers.
std::string PtxOfCubin(const char* image) {
  static const auto kernels = KnownKernels();
  for (const auto& [cubin, ptx] : kernels) {
    if (std::mismatch(cubin.begin(), cubin.end(), image).first == cubin.end()) return ptx;
  }
  return "";
}

MockGpu* Start() {
  auto* gpu = new MockGpu();
  gpu->ptx_of_cubin = PtxOfCubin;
  gpu->planted_kernels = Variable("HLOD_MOCK_KERNELS");
  if (const std::string bytes = Variable("HLOD_MOCK_MEMORY"); !bytes.empty()) {
    gpu->memory_bytes = std::stoull(bytes);
  }
  gpu->lags = Variable("HLOD_MOCK_LAGS") == "1";
  const std::string plant = Variable("HLOD_MOCK_PLANT");
  if (plant == "wrong-kernel") {
    gpu->plant = MockGpu::Plant::kWrongKernel;
  } else if (plant == "hang") {
    gpu->plant = MockGpu::Plant::kHang;
  } else if (plant == "full-gpu") {
    gpu->failures["cuDevicePrimaryCtxRetain"] = CUDA_ERROR_OUT_OF_MEMORY;
  } else if (plant == "fault") {
    gpu->failures["cuEventSynchronize"] = CUDA_ERROR_ILLEGAL_ADDRESS;
  } else if (!plant.empty()) {
    RuleBroken(__FILE__, __LINE__, "HLOD_MOCK_PLANT is wrong-kernel, hang, full-gpu or fault");
  }
  return gpu;
}

// It is never destroyed, since a process may end with memory still allocated.
[[maybe_unused]] const MockGpu* const kGpu = Start();

}  // namespace

void RuleBroken(const char* file, int line, std::string_view rule) {
  fmt::print(stderr, "{}:{}: the mock driver objects: {}\n", file, line, rule);
  std::_Exit(kExitBrokenRule);
}

}  // namespace hlod
