// Opening a GPU and loading programs on it.

#include <cstdlib>

#include <cuda.h>

#include "support/diagnostic.h"
#include "tests/gpu/cuda/mock_fixture.h"

namespace hlod {
namespace {

using testing::HasSubstr;
using CudaDeviceTest = OnMockGpu;

TEST_F(CudaDeviceTest, DescribesTheGpuAndItsFailures) {
  ASSERT_OK_AND_ASSIGN(device_, CudaDevice::Open());
  EXPECT_EQ(device_->name(), "Mock GPU");
  EXPECT_EQ(device_->sm(), 90);
  EXPECT_THAT(device_->Time([] { return OkStatus(); }), IsOkAndHolds(0.002));
  EXPECT_THAT(device_->Allocate(gpu_.memory_bytes + 1).status(),
              StatusIs(StatusCode::kResourceExhausted,
                       "cannot allocate 1073741825 bytes on the GPU: cuMemAlloc_v2 failed with "
                       "CUDA_ERROR_OUT_OF_MEMORY"));
}

TEST_F(CudaDeviceTest, OnlyAnAbsentGpuIsUnavailable) {
  EXPECT_THAT(CudaDevice::Open(1).status(),
              StatusIs(StatusCode::kUnavailable, "cannot use GPU 1: the driver sees only 1"));
  const struct {
    std::string function;
    CUresult result;
    StatusCode code;
  } kCases[] = {
      {"cuInit", CUDA_ERROR_NO_DEVICE, StatusCode::kUnavailable},
      {"cuInit", CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, StatusCode::kFailedPrecondition},
      {"cuDevicePrimaryCtxRetain", CUDA_ERROR_OUT_OF_MEMORY, StatusCode::kResourceExhausted},
      {"cuDevicePrimaryCtxRetain", CUDA_ERROR_DEVICE_UNAVAILABLE, StatusCode::kFailedPrecondition},
  };
  for (const auto& [function, result, code] : kCases) {
    gpu_.failures = {{function, result}};
    const char* name = nullptr;
    cuGetErrorName(result, &name);
    EXPECT_THAT(CudaDevice::Open().status(),
                StatusIs(code, fmt::format("cannot use GPU 0: {} failed with {}", function, name)));
  }
}

TEST_F(CudaDeviceTest, TakesItsMechanismsFromTheEnvironment) {
  for (const auto& [variable, mechanism] :
       {std::pair{"HLOD_EARLY_LAUNCH", &Mechanisms::early_launch},
        {"HLOD_CONDITIONAL_NODES", &Mechanisms::conditional_nodes},
        {"HLOD_PARALLEL_BRANCHES", &Mechanisms::parallel_branches},
        {"HLOD_PORTABLE_KERNELS", &Mechanisms::portable_kernels}}) {
    for (const std::string value : {"1", "0", ""}) {
      setenv(variable, value.c_str(), 1);
      EXPECT_EQ(CudaDevice::Open().value()->mechanisms().*mechanism, value == "1") << variable;
    }
    setenv(variable, "yes", 1);
    EXPECT_THAT(CudaDevice::Open().status(),
                StatusIs(StatusCode::kInvalidArgument, fmt::format("{} is \"yes\"", variable)));
    unsetenv(variable);
    EXPECT_FALSE(CudaDevice::Open().value()->mechanisms().*mechanism);
  }
}

TEST_F(CudaDeviceTest, PrefersTheCubinAndSaysWhyItTookThePtx) {
  const struct {
    int sm;
    std::string_view cubin, why_ptx;
  } kCases[] = {{86, kMockCubin, ""},
                {90, kMockCubin, "the cubins are for sm_80, and the GPU is sm_90"},
                {80, "from a newer assembler",
                 "the driver refused the cubin of kernel_0: cuModuleLoadData failed with "
                 "CUDA_ERROR_INVALID_IMAGE"},
                {80, "", "the artifact has no cubins"}};
  for (const auto& [sm, cubin, why_ptx] : kCases) {
    gpu_.sm = sm;
    gpu_.counts.clear();
    Load(Times(2), cubin);
    EXPECT_EQ(gpu_.counts[why_ptx.empty() ? "cubins" : "PTX modules"], 1) << sm << cubin;
    EXPECT_EQ(Call(4), 8);
    EXPECT_EQ(path().why_ptx, why_ptx);
  }
}

TEST_F(CudaDeviceTest, GivesBothReasonsWhenNeitherLoads) {
  gpu_.sm = 80;
  gpu_.failures["cuModuleLoadData"] = CUDA_ERROR_INVALID_IMAGE;
  EXPECT_THAT(TryToLoad(Times(1), kMockCubin),
              StatusIs(StatusCode::kFailedPrecondition,
                       testing::ContainsRegex("refused the cubin.*IMAGE; from its PTX, .*IMAGE")));
}

TEST_F(CudaDeviceTest, AsksForLargeSharedMemory) {
  TestProgram plan = Times(1);
  plan.plan.mutable_kernels(0)->set_dynamic_shared_bytes(96 << 10);
  Load(plan);
  EXPECT_EQ(Call("s32[] 4"), 4);
}

TEST_F(CudaDeviceTest, AProgramThatDoesNotFitNamesItsLargestBuffers) {
  TestProgram p;
  const uint32_t x = p.Parameter("s32[]");
  p.Parameter("f32[512,1024]");
  const uint32_t large = p.Temp(3 << 20);
  p.Do({TestProgram::Copy(p.Result("s32[]"), x), p.Add(large, x, x)});
  gpu_.memory_bytes = 4 << 20;
  const Status status = TryToLoad(p);
  EXPECT_THAT(
      status,
      StatusIs(
          StatusCode::kResourceExhausted,
          "the program does not fit the device: Mock GPU has 4.0 MiB. It needs 5.0 MiB: 2.0 "
          "MiB for arguments, 4 bytes for results, 0 bytes for constants and 3.0 MiB of scratch "
          "memory. Its largest buffers have 3.0 MiB (an output of step 1, kernel_0), 2.0 MiB "
          "(argument 1, f32[512,1024]), 4 bytes (argument 0, s32[]), 4 bytes (result 0, s32[])"));
  EXPECT_THAT(HintOf(status), HasSubstr("smaller batch"));

  // It would fit an empty GPU.
  gpu_.memory_bytes = 6 << 20;
  EXPECT_OK(TryToLoad(p));
  EXPECT_THAT(TryToLoad(p, "", /*argument_sets=*/2),
              StatusIs(StatusCode::kResourceExhausted,
                       testing::ContainsRegex("cannot allocate .*largest buffers have 3.0 MiB")));
}

}  // namespace
}  // namespace hlod
