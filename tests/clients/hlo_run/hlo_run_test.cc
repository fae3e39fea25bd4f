// Drives the hlo-run binary, on the emulator and on the mock driver.

#include <cstdlib>
#include <filesystem>
#include <string>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <sys/wait.h>

#include "clients/hlo_run/array_files.h"
#include "compiler/formats/npy.h"
#include "support/files.h"
#include "tests/gpu/programs/test_programs.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"
#include "tests/util/temporary_folder.h"

namespace hlod {
namespace {

using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using P = TestProgram;

class HloRunTest : public testing::Test {
 protected:
  void Put(const std::string& name, std::string_view bytes) {
    std::filesystem::create_directories((folder_.path() / name).parent_path());
    ASSERT_OK(WriteFile(folder_.path() / name, bytes));
  }
  void PutArray(const std::string& name, std::string_view value) {
    Put(name, formats::WriteNpy(LiteralOrDie(value)));
  }
  std::string Get(const std::string& name) {
    return ReadFile(folder_.path() / name).value_or("(missing)");
  }
  void ExpectArray(const std::string& name, std::string_view value) {
    const Literal want = LiteralOrDie(value);
    EXPECT_THAT(formats::ReadNpy(Get(name), want.shape()), IsOkAndHolds(want)) << name;
  }

  // Returns the exit status. No GPU is visible, whatever the machine has.
  int HloRun(std::string_view flags, std::string_view prefix = "") {
    const std::string command =
        fmt::format("cd '{}' && CUDA_VISIBLE_DEVICES=-1 {} '{}' {} >stdout 2>stderr",
                    folder_.path().string(), prefix, HLO_RUN, flags);
    const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    return WEXITSTATUS(status);
  }
  int Emulate(const TestProgram& program, std::string_view flags) {
    Put("a.hlox", *program.Write());
    return HloRun(fmt::format("a.hlox --device emulator {}", flags));
  }
  // `prefix` may set variables, and then name a program that runs hlo-run.
  int OnMock(const TestProgram& program, std::string_view flags, std::string_view prefix = "") {
    Put("a.hlox", *program.Write("\177ELF"));
    return HloRun(fmt::format("a.hlox {}", flags),
                  fmt::format("LD_LIBRARY_PATH='{}' {}", MOCK_CUDA, prefix));
  }
  nlohmann::json Summary() { return nlohmann::json::parse(Get("stdout")); }

  TemporaryFolder folder_;
};

TEST_F(HloRunTest, ReadsInputsAndWritesOutputs) {
  PutArray("in/arg0.npy", "s32[] 4");
  EXPECT_EQ(Emulate(SumUpTo(), "--inputs in --outputs new/out"), 0);
  ExpectArray("new/out/out0.npy", "s32[] 10");
  EXPECT_EQ(Get("stdout") + Get("stderr"), "");
}

TEST_F(HloRunTest, WithoutFlagsSaysWhatItDoesAndPrintsSmallResults) {
  P p;
  p.Do({P::Copy(p.Result("s32[]"), p.Constant(7)),
        P::Copy(p.Result("f32[65]"), p.Parameter("f32[65]"))});
  Put("a.hlox", *p.Write());
  EXPECT_EQ(HloRun("a.hlox"), 0);
  EXPECT_THAT(Get("stderr"), MatchesRegex("no GPU: running on the emulator \\(cannot .*\\)\n"
                                          "no --inputs: running on seeded random arguments\n"));
  EXPECT_EQ(Get("stdout"), "out0 = s32[] 7\nout1 = f32[65] (saved only with --outputs)\n");
}

TEST_F(HloRunTest, FailuresHaveAnExitStatusAndACause) {
  Put("a.hlox", *SumUpTo().Write());
  Put("a.hlo", "HloModule m");
  PutArray("wrong/arg0.npy", "f32[] 4");
  PutArray("surplus/arg0.npy", "s32[] 4");
  PutArray("surplus/arg1.npy", "s32[] 4");
  const struct {
    std::string_view flags;
    int status;
    std::string message;
  } kCases[] = {
      {"", 2, "ARTIFACT is required"},
      {"a.hlox --device tpu", 2, "--device"},
      {"a.hlox --repeat 0", 2, "--repeat"},
      {"a.hlox --device gpu", 3, "hint: --device emulator needs no GPU"},
      {"a.hlo", 1, "a.hlo: error: this is not an hlod artifact"},
      {"a.hlox --inputs nowhere", 1, "nowhere/arg0.npy"},
      {"a.hlox --inputs wrong", 1, "error: wrong/arg0.npy: "},
      {"a.hlox --inputs surplus", 1, "surplus/arg1.npy: the program has no such argument"},
      {"a.hlox --check", 3, "hint: --check needs a GPU"},
      {"a.hlox --check --device emulator", 2, "--check excludes --device emulator"},
      {"a.hlox --trace t.json", 1, "hint: compile the module with --profile"},
  };
  for (const auto& [flags, status, message] : kCases) {
    EXPECT_EQ(HloRun(flags), status) << flags;
    EXPECT_THAT(Get("stderr"), HasSubstr(message));
  }
}

TEST_F(HloRunTest, OnlyAnAbsentGpuLeadsToTheEmulator) {
  EXPECT_EQ(OnMock(Times(2), "--json", "HLOD_MOCK_PLANT=full-gpu"), 1);
  EXPECT_THAT(Get("stderr"), HasSubstr("CUDA_ERROR_OUT_OF_MEMORY"));
  EXPECT_EQ(Get("stdout"), "");

  Put("broken/libcuda.so.1", "not a library");
  EXPECT_EQ(HloRun("a.hlox", "LD_LIBRARY_PATH=\"$PWD/broken\""), 1);
  EXPECT_THAT(Get("stderr"), HasSubstr("broken/libcuda.so.1"));

  EXPECT_EQ(HloRun("a.hlox --json"), 0);
  EXPECT_EQ(Summary()["device"], "emulator");
  EXPECT_THAT(Summary()["device_reason"].get<std::string>(), HasSubstr("cannot"));
  EXPECT_EQ(HloRun("a.hlox --json --device emulator"), 0);
  EXPECT_FALSE(Summary().contains("device_reason"));
}

TEST_F(HloRunTest, ReportsThePathThatRan) {
  P p = SumUpTo();
  PutArray("in/arg0.npy", "s32[] 4");
  EXPECT_EQ(OnMock(p, "--inputs in --json --no-graphs"), 0);
  EXPECT_EQ(Summary()["kernels_from"], "ptx");
  EXPECT_EQ(Summary()["kernels_reason"], "the cubins are for sm_80, and the GPU is sm_90");
  EXPECT_EQ(Summary()["launched_as"], "steps");
  EXPECT_EQ(Summary()["launch_reason"], "--no-graphs was given");

  p.plan.set_sm(90);
  for (const int on : {0, 1}) {
    EXPECT_EQ(OnMock(p, "--inputs in --outputs out --json --repeat 2",
                     fmt::format("HLOD_CONDITIONAL_NODES={}", on)),
              0);
    ExpectArray("out/out0.npy", "s32[] 10");
    EXPECT_EQ(Summary()["kernels_from"], "cubin");
    EXPECT_EQ(Summary()["launched_as"], "graph");
    EXPECT_EQ(Summary()["mechanisms"],
              (nlohmann::json{
                  {"early_launches", 0}, {"conditional_nodes", on}, {"parallel_branches", 0}}));
  }
}

TEST_F(HloRunTest, TheMockPlantsAWrongKernelAndAHang) {
  PutArray("in/arg0.npy", "s32[] 1000");
  EXPECT_EQ(OnMock(Times(1), "--inputs in"), 0);
  EXPECT_EQ(Get("stdout"), "out0 = s32[] 1000\n");
  EXPECT_EQ(OnMock(Times(1), "--inputs in", "HLOD_MOCK_PLANT=wrong-kernel"), 0);
  EXPECT_EQ(Get("stdout"), fmt::format("out0 = s32[] {}\n", 1000 ^ 0x1010));
  EXPECT_EQ(OnMock(Times(1), "--inputs in", "HLOD_MOCK_PLANT=hang timeout 1"), 124);
}

TEST_F(HloRunTest, CheckNamesTheFirstStepThatDiffers) {
  P p;
  const uint32_t x = p.Parameter("s32[]");
  const uint32_t sum = p.Temp(4);
  const uint32_t result = p.Result("s32[]");
  p.Do({P::Copy(sum, x), P::Repeat(3, {p.Add(sum, sum, x)}), p.Add(result, sum, x),
        p.Add(result, result, result)});
  PutArray("in/arg0.npy", "s32[] 1000");
  EXPECT_EQ(OnMock(p, "--inputs in --check"), 0);
  EXPECT_EQ(Get("stdout"),
            "out0 = s32[] 10000\nMock GPU and the emulator agree on all 5 launches\n");

  EXPECT_EQ(OnMock(p, "--inputs in --check", "HLOD_MOCK_PLANT=wrong-kernel"), 1);
  EXPECT_THAT(Get("stderr"), HasSubstr("error: in step 1 (kernel_0): the GPU differs"));
  EXPECT_EQ(OnMock(p, "--inputs in --check", "HLOD_MOCK_PLANT=wrong-kernel HLOD_MOCK_KERNELS=_1"),
            1);
  EXPECT_THAT(
      Get("stderr"),
      HasSubstr("error: in step 2 (kernel_1): the GPU differs from the emulator in output 0: "
                "byte 0 of 4 is 0x98 instead of 0x88\n"));
}

// 2^x - sqrt(2) at x = 1/2 is nothing but the error of the approximation.
TEST_F(HloRunTest, CheckAllowsWhatAGpuMayGetWrong) {
  P p;
  const uint32_t x = p.Parameter("f32[]");
  p.Do({p.Kernel("ex2.approx.f32 %a, %a; sub.rn.f32 %a, %a, 0f3FB504F3; st.global.u32 [%at], %a;",
                 p.Result("f32[]"), x, x)});
  p.plan.mutable_kernels(0)->add_operations("f32 store");
  PutArray("in/arg0.npy", "f32[] 0.5");
  EXPECT_EQ(OnMock(p, "--inputs in --check", "HLOD_EMULATOR_WORST_CASE=0"), 0);
  const std::string exact = Get("stdout");
  EXPECT_EQ(OnMock(p, "--inputs in --check", "HLOD_EMULATOR_WORST_CASE=1"), 0);
  EXPECT_NE(Get("stdout"), exact);
}

TEST_F(HloRunTest, RepeatsExactlyAndRestoresDonatedArguments) {
  P p;
  const uint32_t x = p.Parameter("s32[]");
  const uint32_t runs = p.State(4);
  *p.plan.add_results() = p.plan.parameters(0);
  p.plan.mutable_results(0)->set_donor_slot(0);
  p.Do({p.Add(x, x, x), p.Add(runs, runs, p.Constant(1)), P::Copy(p.Result("s32[]"), runs)});
  PutArray("in/arg0.npy", "s32[] 3");
  for (const int repeat : {2, 13}) {
    EXPECT_EQ(Emulate(p, fmt::format("--inputs in --outputs out --json --repeat {}", repeat)), 0);
    ExpectArray("out/out0.npy", "s32[] 6");
    ExpectArray("out/out1.npy", fmt::format("s32[] {}", repeat));
  }
  const nlohmann::json summary = nlohmann::json::parse(Get("stdout"));
  EXPECT_EQ(summary["runs"], 13);
  EXPECT_EQ(summary["io_bytes"], 12);
  for (const char* time : {"load_ms", "first_run_ms", "run_us", "floor_us"}) {
    EXPECT_TRUE(summary.at(time).is_number()) << time;
  }
}

TEST_F(HloRunTest, ConnectsEachReplicasQueuesToFiles) {
  P p;
  p.plan.mutable_config()->set_replicas(2);
  const uint32_t x = p.Temp(4);
  const uint32_t step = p.Parameter("s32[]");
  p.Do({P::Repeat(
      2, {P::Infeed(x, "s32[]", ""), p.Add(x, x, step), P::Outfeed(x, "s32[]", "../up")})});
  for (const int replica : {0, 1}) {
    PutArray(fmt::format("in/replica{}/arg0.npy", replica), fmt::format("s32[] {}00", replica + 1));
    PutArray(fmt::format("feed/replica{}/0.npy", replica), "s32[] 1");
  }
  PutArray("feed/replica0/1.npy", "s32[] 2");
  EXPECT_EQ(Emulate(p, "--inputs in --infeed feed --outfeed fed"), 1);
  EXPECT_EQ(Get("stderr"),
            "a.hlox: error: the infeed queue \"\" is exhausted\n"
            "  hint: its next array, s32[], would be feed/replica1/1.npy\n");
  ExpectArray("fed/replica0/%2E%2E%2Fup/1.npy", "s32[] 102");
  ExpectArray("fed/replica1/%2E%2E%2Fup/0.npy", "s32[] 201");
}

TEST(QueueFolderTest, IsOneShortName) {
  EXPECT_EQ(QueueFolder("train_1-a"), "train_1-a");
  EXPECT_EQ(QueueFolder(std::string_view("%/\0\xff", 4)), "%25%2F%00%FF");
  EXPECT_EQ(QueueFolder(std::string(1000, '/')).size(), 66);
}

TEST_F(HloRunTest, ProfilesNameTheInstructions) {
  P p;
  p.plan.mutable_config()->set_profile(true);
  const uint32_t sum = p.Result("s32[]");
  launch::Step add = p.Add(sum, sum, p.Constant(1));
  add.add_origins(1);
  add.add_origins(99);
  p.Do({P::Copy(sum, p.Constant(0)), P::Repeat(3, {add})});
  const InstructionName names[] = {{"unused"},
                                   {"add.1\x1b[2J", "jit(f)/\u009badd", "modèle.py", 7}};
  Put("a.hlox", *AddNames(*p.Write(), names));

  EXPECT_EQ(HloRun("a.hlox --device emulator --trace trace.json"), 0);
  EXPECT_THAT(Get("stdout"), HasSubstr("kernel_0\n        add.1?[2J  jit(f)/?add  modèle.py:7\n"));
  const nlohmann::json events = nlohmann::json::parse(Get("trace.json"))["traceEvents"];
  ASSERT_EQ(events.size(), 4);
  EXPECT_EQ(events[0]["name"], "copy");
  EXPECT_EQ(events[1]["ts"], events[0]["dur"]);

  EXPECT_EQ(HloRun("a.hlox --device emulator --json"), 0);
  const nlohmann::json steps = nlohmann::json::parse(Get("stdout"))["profile"];
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(steps[1]["runs"], 3);
  EXPECT_EQ(steps[1]["bytes_moved"], 12);
  EXPECT_EQ(steps[1]["instructions"][0]["source_line"], 7);
  EXPECT_NEAR(steps[0]["share"].get<double>() + steps[1]["share"].get<double>(), 1, 1e-9);
}

}  // namespace
}  // namespace hlod
