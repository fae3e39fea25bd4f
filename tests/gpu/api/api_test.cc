// libhlod's C interface, on the emulator.
#include <optional>
#include <thread>

#include <gmock/gmock.h>

#include "support/files.h"
#include "tests/gpu/api/calls.h"
#include "tests/util/status_matchers.h"
#include "tests/util/temporary_folder.h"

namespace hlod {
namespace {

using P = TestProgram;
using testing::ElementsAre;

class ApiTest : public testing::Test {
 protected:
  std::string LoadError(std::string_view bytes) {
    return ErrorOf([&] { v1::Program::Load(device_, bytes); });
  }

  v1::Device device_ = v1::Device::Emulator();
};

// (s32[] a, s32[] b) -> s32[]: a + b, in b's memory.
TestProgram AddInPlace() {
  TestProgram p;
  const uint32_t a = p.Parameter("s32[]");
  const uint32_t b = p.Parameter("s32[]");
  launch::Leaf& result = *p.plan.add_results();
  *result.mutable_array() = p.plan.parameters(1).array();
  result.set_donor_slot(1);
  p.Do({p.Add(b, a, b)});
  return p;
}

std::string Describe(const hlod_array& array) {
  return fmt::format("{} {} [{}] {{{}}} bytes={} bits={} dynamic={} donor={}", array.shape,
                     array.type, Join({array.dims, array.rank}),
                     Join({array.minor_to_major, array.rank}), array.bytes, array.element_bits,
                     array.is_dynamic, array.donor);
}

TEST_F(ApiTest, RunsAProgramFromMemoryAndFromAFile) {
  EXPECT_EQ(hlod_api_version(), HLOD_API_VERSION);
  EXPECT_EQ(device_.sm(), 0);
  // The bytes are misaligned, and gone before the run.
  v1::Program program =
      v1::Program::Load(device_, std::string_view(" " + *SumUpTo().Write()).substr(1));
  EXPECT_EQ(program.sm(), 80);
  EXPECT_EQ(Call(device_, program, 10), 55);

  const TemporaryFolder folder;
  ASSERT_OK(WriteFile(folder.path() / "times.hlox", *Times(3).Write()));
  program = v1::Program::LoadFile(device_, folder.path() / "times.hlox");
  EXPECT_EQ(Call(device_, program, 5), 15);
}

TEST_F(ApiTest, AHandlerServesACallAndMayFailIt) {
  v1::Program program = LoadOn(device_, AroundACall());
  ASSERT_EQ(hlod_program_call_count(program.get()), 1);
  const hlod_call& call = *hlod_program_call(program.get(), 0);
  EXPECT_STREQ(call.target, "f");
  EXPECT_EQ(Describe(*call.operands[0]), "s32[] s32 [] {} bytes=4 bits=32 dynamic=0 donor=-1");
  EXPECT_EQ(ErrorOf([&] { Call(device_, program, 1); }),
            "9: the program calls `f`, which has no handler\n"
            "  hint: run it through libhlod, after hlod_program_set_handler");

  ScalarHandler handler{device_, [](int32_t x) { return x + 1; }};
  handler.Serve(program);
  EXPECT_EQ(ErrorOf([&] { Call(device_, program, -1); }), "3: it is negative");
  EXPECT_EQ(Call(device_, program, 0), 4 + 64 + 1024);
}

TEST_F(ApiTest, AHandlerMayRunItsOwnProgramOnAnotherThread) {
  v1::Program program = LoadOn(device_, AroundACall());
  ScalarHandler handler{device_, [&](int32_t x) {
                          if (x != 4) return x;
                          // More runs than the program remembers the addresses of.
                          std::thread([&] {
                            for (int i = 0; i < 10; ++i) EXPECT_EQ(Call(device_, program, 2), 8192);
                          }).join();
                          return x;
                        }};
  handler.Serve(program);
  EXPECT_EQ(Call(device_, program, 1), 4096);
}

TEST_F(ApiTest, DescribesTheSignature) {
  TestProgram p;
  for (const char* shape : {"bf16[2,3]{0,1}", "pred[]", "s4[5]", "u4[5]", "c64[0,2]"}) {
    p.Parameter(shape);
  }
  p.plan.mutable_parameters(2)->mutable_array()->set_packed(true);
  p.plan.mutable_buffers(2)->set_bytes(3);
  p.Result("f32[<=4,2]");
  p.plan.set_result_shape("(f32[<=4,2])");
  p.Temp(300);
  const v1::Program program = LoadOn(device_, p);
  std::vector<std::string> described;
  for (const hlod_array& array : program.parameters()) described.push_back(Describe(array));
  for (const hlod_array& array : program.results()) described.push_back(Describe(array));
  EXPECT_THAT(described,
              ElementsAre("bf16[2,3] bf16 [2,3] {0,1} bytes=12 bits=16 dynamic=0 donor=-1",
                          "pred[] pred [] {} bytes=1 bits=8 dynamic=0 donor=-1",
                          "s4[5] s4 [5] {0} bytes=3 bits=4 dynamic=0 donor=-1",
                          "u4[5] u4 [5] {0} bytes=5 bits=8 dynamic=0 donor=-1",
                          "c64[0,2] c64 [0,2] {1,0} bytes=0 bits=64 dynamic=0 donor=-1",
                          "f32[<=4,2] f32 [4,2] {1,0} bytes=32 bits=32 dynamic=1 donor=-1"));
  EXPECT_EQ(hlod_program_parameter_count(program.get()), 5);
  EXPECT_EQ(hlod_program_result_count(program.get()), 1);
  EXPECT_EQ(program.result_shape(), "(f32[<=4,2])");
  EXPECT_EQ(program.scratch_bytes(), p.plan.temp_bytes());
}

TEST_F(ApiTest, ReplacesADonorOrKeepsIt) {
  v1::Program program = LoadOn(device_, AddInPlace());
  EXPECT_EQ(program.results()[0].donor, 1);
  Scalar a(device_, {3});
  Scalar b(device_, {4});
  Scalar sum(device_);

  program.Run({BufferOf(a), BufferOf(b)}, {BufferOf(sum)}, {});
  EXPECT_THAT(sum.ToHost(), ElementsAre(7));
  EXPECT_THAT(b.ToHost(), ElementsAre(4));

  program.Run({BufferOf(b), BufferOf(b)}, {BufferOf(sum)}, {});
  EXPECT_THAT(sum.ToHost(), ElementsAre(8));

  for (int i = 0; i < 3; ++i) program.Run({BufferOf(a), BufferOf(b)}, {BufferOf(b)}, {});
  EXPECT_THAT(b.ToHost(), ElementsAre(13));
}

TEST_F(ApiTest, PassesTheSizesOfDynamicArrays) {
  TestProgram p;
  const uint32_t in = p.Parameter("s32[<=3]");
  const uint32_t out = p.Result("s32[<=3]");
  p.Do({P::Copy(out, in), P::Copy(p.AddBuffer(launch::Buffer::RESULT, 1, 0, 4),
                                  p.AddBuffer(launch::Buffer::PARAMETER, 1, 0, 4))});
  v1::Program program = LoadOn(device_, p);
  Array<int32_t, 3> argument(device_, {5, 6, 0});
  Array<int32_t, 3> result(device_);
  Scalar argument_size(device_, {2});
  Scalar result_size(device_);

  program.Run({{argument.data(), 12, argument_size.data()}},
              {{result.data(), 12, result_size.data()}}, {});
  EXPECT_THAT(result.ToHost(), ElementsAre(5, 6, 0));
  EXPECT_THAT(result_size.ToHost(), ElementsAre(2));
  EXPECT_EQ(ErrorOf([&] {
              program.Run({{argument.data(), 12, argument_size.data()}}, {{result.data(), 12}}, {});
            }),
            "3: `sizes` of result 0 (s32[<=3]) is null");
}

TEST_F(ApiTest, RefusesBuffersThatDoNotFit) {
  TestProgram p = AddInPlace();
  p.Temp(512);
  v1::Program program = LoadOn(device_, p);
  const Memory memory(device_, 4096);
  const auto at = [&](size_t offset, size_t bytes = 4) {
    return hlod_buffer{static_cast<char*>(memory.data()) + offset, bytes};
  };
  const hlod_buffer scratch = at(1024, 512);
  const std::string hint =
      "\n  hint: a result may share memory only with its donor, and then all of it";
  const struct {
    std::vector<hlod_buffer> arguments, results;
    hlod_buffer scratch;
    std::string error;
  } kCases[] = {
      {{at(0)}, {at(32)}, scratch, "the program takes 2 arrays, not 1"},
      {{at(0), at(16)}, {}, scratch, "the program gives 1 arrays, not 0"},
      {{{}, at(16)}, {at(32)}, scratch, "argument 0 (s32[]) is null"},
      {{at(0), at(16, 3)}, {at(32)}, scratch, "argument 1 (s32[]) has 3 bytes where it needs 4"},
      {{at(0), at(16)}, {at(36)}, scratch, "result 0 (s32[]) is not aligned to 16 bytes"},
      {{at(0), at(16)}, {at(32)}, {}, "the scratch memory is null"},
      {{at(0), at(16)}, {at(32)}, at(1024), "the scratch memory has 4 bytes where it needs 512"},
      {{at(0), at(16)}, {at(32)}, at(1040, 512), "the scratch memory is not aligned to 256 bytes"},
      {{at(0), at(16)}, {at(0)}, scratch, "argument 0 (s32[]) overlaps result 0 (s32[])" + hint},
      {{at(0), at(0)}, {at(0)}, scratch, "argument 0 (s32[]) overlaps result 0 (s32[])" + hint},
      {{at(1520), at(0)},
       {at(32)},
       scratch,
       "the scratch memory overlaps argument 0 (s32[])" + hint},
  };
  for (const auto& each : kCases) {
    EXPECT_EQ(ErrorOf([&] { program.Run(each.arguments, each.results, each.scratch); }),
              "3: " + each.error);
  }
}

TEST_F(ApiTest, SaysWhatIsWrongWithAnArtifact) {
  const std::string good = *Times(2).Write();
  EXPECT_THAT(LoadError("HloModule m"), testing::StartsWith("3: this is not an hlod artifact"));
  EXPECT_THAT(LoadError(good.substr(0, good.size() - 1)),
              testing::StartsWith("15: the artifact is damaged: "));
  for (size_t position = 12; position < good.size(); position += 7) {
    std::string damaged = good;
    damaged[position] ^= 0x10;
    EXPECT_THAT(LoadError(damaged), testing::StartsWith("15: the artifact is damaged: "));
  }
  std::string newer = good;
  newer[8] = 99;
  EXPECT_THAT(LoadError(newer), testing::MatchesRegex("9: the artifact has format version 99, .*"
                                                      "hint: upgrade hlod, .*"));

  TestProgram replicated = Times(2);
  replicated.plan.mutable_config()->set_replicas(2);
  EXPECT_EQ(LoadError(*replicated.Write()),
            "12: the program has 2 replicas, and libhlod runs one\n"
            "  hint: compile it without --replicas, or run it with hlo-run");

  const TemporaryFolder folder;
  const std::string path = folder.path() / "short.hlox";
  const auto load = [&] { v1::Program::LoadFile(device_, path); };
  EXPECT_THAT(ErrorOf(load), testing::StartsWith("5: "));
  ASSERT_OK(WriteFile(path, good.substr(0, 20)));
  EXPECT_EQ(ErrorOf(load), "15: " + path +
                               ": the artifact is damaged: it ends inside its header\n"
                               "  hint: compile the module again");
}

TEST_F(ApiTest, RefusesNullsAndForeignAddresses) {
  hlod_program* program = nullptr;
  int32_t host = 0;
  void* address = &host;
  EXPECT_EQ(ErrorOf(hlod_device_open_emulator(nullptr)), "3: `device` is null");
  EXPECT_EQ(ErrorOf(hlod_allocate(nullptr, 4, &address)), "3: `device` is null");
  EXPECT_EQ(address, nullptr);
  EXPECT_EQ(ErrorOf(hlod_program_load(device_.get(), nullptr, 4, &program)),
            "3: `artifact` is null");
  EXPECT_EQ(ErrorOf(hlod_program_run(nullptr, nullptr, 0, nullptr, 0, nullptr, 0, nullptr)),
            "3: `program` is null");
  EXPECT_EQ(ErrorOf(hlod_copy_to_host(device_.get(), nullptr, &host, 4, nullptr)),
            "3: `to` is null");
  EXPECT_EQ(ErrorOf(hlod_copy_to_host(device_.get(), nullptr, nullptr, 0, nullptr)), "");

  ThrowIfError(hlod_allocate(device_.get(), 4, &address));
  EXPECT_EQ(ErrorOf(hlod_copy_to_device(device_.get(), address, "too long", 8, nullptr)),
            fmt::format("3: the 8 bytes at {} are not within an allocation", address));
  EXPECT_EQ(ErrorOf(hlod_free(device_.get(), address)), "");
  EXPECT_EQ(ErrorOf(hlod_free(device_.get(), address)),
            fmt::format("3: {} is not an allocation of this device", address));
  EXPECT_EQ(ErrorOf(hlod_free(device_.get(), nullptr)), "");
  EXPECT_THAT(ErrorOf([&] { Memory(device_, SIZE_MAX); }), testing::StartsWith("8: "));

  EXPECT_EQ(hlod_error_code(nullptr), HLOD_OK);
  EXPECT_STREQ(hlod_error_message(nullptr), "");
  hlod_program_destroy(nullptr);
  hlod_device_close(nullptr);
}

TEST_F(ApiTest, CopiesOnTheDevice) {
  const Array<int16_t, 2, 2> from(device_, {1, 2, 3, 4});
  Array<int16_t, 2, 2> to(device_);
  ThrowIfError(hlod_copy_on_device(device_.get(), to.data(), from.data(), 8, nullptr));
  EXPECT_THAT(to.ToHost(), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(ErrorOf([&] { to.CopyFromHost({1, 2}); }), "3: the array has 4 elements, not 2");
}

TEST_F(ApiTest, PushesAndPopsFeeds) {
  TestProgram p;
  const uint32_t x = p.Temp(4);
  p.Do({P::Repeat(2, {P::Infeed(x, "s32[]", "in"), p.Add(x, x, x), P::Outfeed(x, "s32[]", "")})});
  v1::Program program = LoadOn(device_, p);
  const Memory scratch(device_, program.scratch_bytes());
  const auto run = [&] { program.Run({}, {}, scratch.buffer()); };

  program.PushInfeed<int32_t>({4}, "in");
  program.PushInfeed<int32_t>({5}, "in");
  run();
  EXPECT_EQ(ErrorOf([&] { program.PopOutfeed<int64_t>(); }),
            "3: the next array has 4 bytes, and there is room for 0");
  EXPECT_EQ(program.PopOutfeed<int32_t>(), std::vector{8});
  EXPECT_EQ(program.PopOutfeed<int32_t>(), std::vector{10});
  EXPECT_EQ(program.PopOutfeed<int32_t>(), std::nullopt);

  program.PushInfeed<int16_t>({4}, "in");
  EXPECT_EQ(ErrorOf(run), "3: the infeed queue \"in\" gave 2 bytes, and s32[] has 4");
  EXPECT_EQ(ErrorOf(run), "9: the infeed queue \"in\" is exhausted");
}

TEST_F(ApiTest, AProgramOutlastsTheHandleOfItsDevice) {
  TestProgram p;
  p.Do({P::Outfeed(p.Constant(7), "s32[]", "")});
  v1::Program program = LoadOn(v1::Device::Emulator(), p);
  program.Run({}, {}, {});
  EXPECT_EQ(program.PopOutfeed<int32_t>(), std::vector{7});
}

TEST_F(ApiTest, ThreadsShareADeviceAndAProgram) {
  v1::Program shared = LoadOn(device_, SumUpTo());
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int t = 1; t <= 4; ++t) {
    threads.emplace_back([&, t] {
      for (int n = 0; n < 20; ++n) {
        v1::Program own = LoadOn(device_, Times(t));
        EXPECT_EQ(Call(device_, shared, n), n * (n + 1) / 2);
        EXPECT_EQ(Call(device_, own, n), n * t);
      }
    });
  }
}

}  // namespace
}  // namespace hlod
