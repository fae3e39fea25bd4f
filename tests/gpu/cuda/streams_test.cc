// libhlod on the mock GPU: targets, the caller's streams and the caller's graphs.

#include <cuda.h>
#include <gmock/gmock.h>

#include "tests/gpu/cuda/mock/gpu.h"
// Last, because the wrapper's classes have the names of the runtime's own.
#include "tests/gpu/api/calls.h"

namespace hlod {
namespace {

using testing::ElementsAre;

// Something that the caller makes or does with its own context current.
template <typename Action>
void AsTheCaller(MockGpu& gpu, Action action) {
  ++gpu.context_depth;
  EXPECT_EQ(action(), CUDA_SUCCESS);
  --gpu.context_depth;
}

class StreamsTest : public testing::Test {
 protected:
  StreamsTest() {
    for (CUstream& stream : streams_) AsTheCaller(gpu_, [&] { return cuStreamCreate(&stream, 0); });
  }
  ~StreamsTest() override {
    for (CUstream stream : streams_) AsTheCaller(gpu_, [&] { return cuStreamDestroy(stream); });
  }

  CUgraph Capture(absl::FunctionRef<void()> work) {
    CUgraph graph = nullptr;
    AsTheCaller(gpu_,
                [&] { return cuStreamBeginCapture(streams_[0], CU_STREAM_CAPTURE_MODE_GLOBAL); });
    work();
    AsTheCaller(gpu_, [&] { return cuStreamEndCapture(streams_[0], &graph); });
    return graph;
  }

  MockGpu gpu_;
  CUstream streams_[2] = {};
};

TEST_F(StreamsTest, TakesTheNewestTargetThatTheGpuRuns) {
  std::vector<std::string> parts;
  for (const int sm : {80, 90}) {
    TestProgram plan = Times(sm);
    plan.plan.set_sm(sm);
    parts.push_back(*plan.Write(kMockCubin));
  }
  const std::string artifact = *MergeArtifacts({{parts[0], parts[1]}});
  const struct {
    int gpu, target;
    std::string loaded;
  } kCases[] = {
      {80, 80, "cubins"}, {89, 80, "cubins"}, {90, 90, "cubins"}, {120, 90, "PTX modules"}};
  for (const auto& [gpu, target, loaded] : kCases) {
    gpu_.sm = gpu;
    gpu_.counts.clear();
    const v1::Device device = v1::Device::Gpu();
    v1::Program program = v1::Program::Load(device, artifact);
    EXPECT_EQ(program.sm(), target);
    EXPECT_EQ(gpu_.counts[loaded], 1) << gpu;
    EXPECT_EQ(Call(device, program, 1), target);
  }

  gpu_.sm = 75;
  EXPECT_EQ(ErrorOf([&] { v1::Program::Load(v1::Device::Gpu(), artifact); }),
            "9: the artifact needs a GPU of sm_80 or later, and this is sm_75\n"
            "  hint: compile it with `--target sm_75`");
  gpu_.sm = 0;
  EXPECT_EQ(ErrorOf([] { v1::Device::Gpu(); }),
            "14: cannot use GPU 0: cuInit failed with CUDA_ERROR_NO_DEVICE");
}

TEST_F(StreamsTest, GraphsEndAtAHandlerAndNoCaptureTakesOne) {
  const v1::Device device = v1::Device::Gpu();
  device.SetMechanism(HLOD_CONDITIONAL_NODES, true);
  v1::Program program = LoadOn(device, AroundACall());
  v1::Program other = LoadOn(device, Times(2));
  int calls = 0;
  ScalarHandler handler{device,
                        [&](int32_t x) { return x + Call(device, other, ++calls, streams_[1]); }};
  handler.Serve(program);
  for (const int before : {0, 3, 6}) {
    EXPECT_EQ(Call(device, program, 0, streams_[0]),
              2048 * (before + 1) + 128 * (before + 2) + 8 * (before + 3));
  }
  EXPECT_TRUE(program.path().as_graph);

  Scalar argument(device, {1});
  Scalar result(device);
  const Memory scratch(device, program.scratch_bytes());
  CUgraph graph = Capture([&] {
    EXPECT_THAT(ErrorOf([&] {
                  program.Run({BufferOf(argument)}, {BufferOf(result)}, scratch.buffer(),
                              streams_[0]);
                }),
                testing::HasSubstr("the program has a call of a handler"));
  });
  AsTheCaller(gpu_, [&] { return cuGraphDestroy(graph); });
}

TEST_F(StreamsTest, OnlyAnAbsentGpuLeadsToTheEmulatorAndThatIsSaid) {
  gpu_.failures["cuDevicePrimaryCtxRetain"] = CUDA_ERROR_OUT_OF_MEMORY;
  EXPECT_EQ(ErrorOf(v1::Device::GpuOrEmulator),
            "8: cannot use GPU 0: cuDevicePrimaryCtxRetain failed with CUDA_ERROR_OUT_OF_MEMORY");
  gpu_.sm = 0;
  testing::internal::CaptureStderr();
  EXPECT_EQ(v1::Device::GpuOrEmulator().sm(), 0);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "hlod: no GPU: running on the emulator (cannot use GPU 0: cuInit failed with "
            "CUDA_ERROR_NO_DEVICE)\n");
}

TEST_F(StreamsTest, AProgramKeepsTheMechanismsThatItWasLoadedWithAndTellsItsPath) {
  const v1::Device device = v1::Device::Gpu();
  v1::Program plain = LoadOn(device, SumUpTo());
  device.SetMechanism(HLOD_CONDITIONAL_NODES, true);
  device.SetMechanism(HLOD_PARALLEL_BRANCHES, true);
  v1::Program switched = LoadOn(device, SumUpTo());
  device.SetMechanism(HLOD_CONDITIONAL_NODES, false);
  const hlod_path before = switched.path();
  for (v1::Program* program : {&plain, &switched, &plain, &switched}) {
    EXPECT_EQ(Call(device, *program, 3), 6);
  }
  EXPECT_EQ(plain.path().conditional_nodes + plain.path().parallel_branches, 0);
  const hlod_path path = switched.path();
  EXPECT_EQ(path.conditional_nodes, 1);
  EXPECT_GT(path.parallel_branches, 0);
  EXPECT_EQ(path.early_launches, 0);
  EXPECT_TRUE(path.as_graph && !path.from_cubins && !before.as_graph);
  EXPECT_STREQ(path.kernels_reason, "the artifact has no cubins");
  EXPECT_STREQ(before.launch_reason, "the program has not run yet");
  EXPECT_EQ(ErrorOf([&] { device.SetMechanism(static_cast<hlod_mechanism>(3), true); }),
            "3: there is no mechanism 3");
}

TEST_F(StreamsTest, SaysWhenANewerGpuHasLessSharedMemory) {
  TestProgram plan = Times(1);
  plan.plan.mutable_kernels(0)->set_dynamic_shared_bytes(160 << 10);
  gpu_.sm = 89;
  gpu_.shared_bytes = 99 << 10;
  EXPECT_EQ(ErrorOf([&] { LoadOn(v1::Device::Gpu(), plan); }),
            "9: Mock GPU cannot give a kernel for sm_80 its 163840 bytes of shared memory: "
            "cuFuncSetAttribute failed with CUDA_ERROR_INVALID_VALUE\n"
            "  hint: compile it with `--target sm_89`");
}

TEST_F(StreamsTest, RunsOnDifferentStreamsFollowEachOther) {
  const v1::Device device = v1::Device::Gpu();
  v1::Program program = LoadOn(device, Times(2));
  Scalar argument(device, {3});
  Scalar result(device);
  for (const auto [stream, waits] : {std::pair{0, 0}, {0, 0}, {1, 1}, {1, 1}, {0, 2}}) {
    program.Run({BufferOf(argument)}, {BufferOf(result)}, {}, streams_[stream]);
    EXPECT_EQ(gpu_.counts["waits for another stream"], waits);
    EXPECT_EQ(gpu_.context_depth, 0);
  }
  EXPECT_THAT(result.ToHost(streams_[0]), ElementsAre(6));
}

TEST_F(StreamsTest, RunsInsideTheCallersGraph) {
  const v1::Device device = v1::Device::Gpu();
  v1::Program program = LoadOn(device, Times(3));
  Scalar argument(device, {1});
  Scalar result(device);
  const auto run = [&] { program.Run({BufferOf(argument)}, {BufferOf(result)}, {}, streams_[0]); };
  // By the third run the program has a graph of its own, which a capture cannot take.
  for (int i = 0; i < 3; ++i) run();
  argument.CopyFromHost({5});

  CUgraph graph = Capture(run);
  EXPECT_STREQ(program.path().launch_reason, "the stream is capturing a graph");
  EXPECT_THAT(result.ToHost(), ElementsAre(3));
  CUgraphExec executable = nullptr;
  AsTheCaller(gpu_, [&] { return cuGraphInstantiateWithFlags(&executable, graph, 0); });
  AsTheCaller(gpu_, [&] { return cuGraphLaunch(executable, streams_[1]); });
  EXPECT_THAT(result.ToHost(streams_[1]), ElementsAre(15));
  AsTheCaller(gpu_, [&] { return cuGraphExecDestroy(executable); });
  AsTheCaller(gpu_, [&] { return cuGraphDestroy(graph); });
}

TEST_F(StreamsTest, RefusesToWaitDuringACapture) {
  const v1::Device device = v1::Device::Gpu();
  Scalar argument(device, {1});
  Scalar result(device);
  for (const auto& [plan, part] :
       {std::pair{SumUpTo(), "a loop that depends on data"}, {WhichBranch("s32[]"), "a branch"}}) {
    v1::Program program = LoadOn(device, plan);
    const Memory scratch(device, program.scratch_bytes());
    CUgraph graph = Capture([&] {
      EXPECT_EQ(ErrorOf([&] {
                  program.Run({BufferOf(argument)}, {BufferOf(result)}, scratch.buffer(),
                              streams_[0]);
                }),
                fmt::format("9: the stream is capturing a graph, and the program has {}\n"
                            "  hint: run it outside the capture",
                            part));
    });
    AsTheCaller(gpu_, [&] { return cuGraphDestroy(graph); });
  }
}

}  // namespace
}  // namespace hlod
