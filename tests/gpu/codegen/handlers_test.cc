// Custom calls that are left to handlers: what those are given, how often and in which order.
#include <algorithm>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "compiler/launch/calls.h"
#include "gpu/emulator/emulator.h"
#include "gpu/runtime/host_program.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using testing::ElementsAre;

// `f` notes the bytes of its operands as digits, and fills each result with 1, 2, 3 and so on, but
// adds that to one that is an operand.
class HandlersTest : public testing::Test, public Handlers {
 protected:
  std::vector<Literal> Run(const std::string& hlo, std::string_view argument) {
    const StatusOr<Compiled> compiled = Compile(ParseOrDie(hlo), {.config = {.handlers = {"f"}}});
    EXPECT_OK(compiled.status());
    HostProgram program = HostProgram::Load(*device_, *ReadArtifact(compiled->artifact)).value();
    program.options().handlers = this;
    EXPECT_OK(program.SetArguments({{LiteralOrDie(argument)}}));
    EXPECT_OK(program.Run());
    return program.Results().value();
  }

  Status Call(const launch::Call& call, std::span<const DeviceSpan> operands,
              std::span<const DeviceSpan> results) override {
    std::string& noted = calls_.emplace_back(call.config());
    for (const DeviceSpan& operand : operands) {
      noted += '|';
      for (const char byte : Read(operand)) noted += std::to_string(byte);
    }
    for (const DeviceSpan& result : results) {
      if (result.bytes == 0) continue;
      std::string bytes =
          std::ranges::count(operands, result) > 0 ? Read(result) : std::string(result.bytes, 0);
      for (size_t i = 0; i < bytes.size(); ++i) bytes[i] += static_cast<char>(i + 1);
      RETURN_IF_ERROR(device_->CopyToDevice(result, bytes));
    }
    return OkStatus();
  }

  std::string Read(DeviceSpan span) {
    std::string bytes(span.bytes, 0);
    if (span.bytes != 0) EXPECT_OK(device_->CopyToHost(bytes, span));
    return bytes;
  }

  std::unique_ptr<Device> device_ = CreateEmulator();
  std::vector<std::string> calls_;
};

TEST_F(HandlersTest, ArraysComeAndGoInTheirLayoutsAmongTokensAndEmptyOnes) {
  EXPECT_THAT(Run(R"(
    x = s8[2,3] parameter(0)  t = token[] after-all()  e = s8[0] constant({})
    pair = (s8[0], s8[2,3]) tuple(e, x)
    c = (token[], (s8[2,2]{0,1}, s8[0])) custom-call(x, t, pair), custom_call_target="f",
        operand_layout_constraints={s8[2,3]{0,1}, token[], (s8[0]{0}, s8[2,3]{1,0})}
    inner = get-tuple-element(c), index=1  y = get-tuple-element(inner), index=0
    r = s8[2,2]{1,0} negate(y))",
                  "s8[2,3] {{1, 2, 3}, {4, 5, 6}}"),
              ElementsAre(LiteralOrDie("s8[2,2] {{-1, -3}, {-2, -4}}")));
  EXPECT_THAT(calls_, ElementsAre("|142536|||123456"));
}

TEST_F(HandlersTest, AnOperandThatIsUpdatedInPlaceKeepsItsValueForOthers) {
  EXPECT_THAT(Run(R"(
    p = s8[2] parameter(0)  x = add(p, p)
    c = s8[2] custom-call(x, x), custom_call_target="f", output_to_operand_aliasing={{}: (1, {})}
    r = multiply(c, x))",
                  "s8[2] {1, 2}"),
              ElementsAre(LiteralOrDie("s8[2] {6, 24}")));
  EXPECT_THAT(calls_, ElementsAre("|24|24"));
}

TEST_F(HandlersTest, OnlyCallsWithoutEffectsOrTokensAreDropped) {
  Run(R"(
    x = s8[] parameter(0)  t = token[] after-all()
    a = s8[] custom-call(x), custom_call_target="f", backend_config="pure"
    unused = s8[] custom-call(x), custom_call_target="f", backend_config="unused"
    sum = add(a, a)
    c = () custom-call(sum), custom_call_target="f", custom_call_has_side_effect=true
    d = () custom-call(x), custom_call_target="f", custom_call_has_side_effect=true
    e = () custom-call(x), custom_call_target="f", custom_call_has_side_effect=true
    u = token[] custom-call(t, sum), custom_call_target="f", backend_config="first"
    v = token[] custom-call(u), custom_call_target="f", backend_config="second"
    r = (token[], s8[]) tuple(v, x))",
      "s8[] 7");
  EXPECT_THAT(calls_, ElementsAre("pure|7", "|2", "|7", "|7", "first||2", "second|"));
}

TEST_F(HandlersTest, ACountedLoopCallsFromItsConditionAndItsBodyEachTime) {
  Run(R"(
    test {
      s = (s8[], s8[]) parameter(0)  i = get-tuple-element(s), index=0  n = s8[] constant(2)
      c = () custom-call(i), custom_call_target="f", custom_call_has_side_effect=true
      ROOT r = compare(i, n), direction=LT
    }
    body {
      s = (s8[], s8[]) parameter(0)  i = get-tuple-element(s), index=0
      x = get-tuple-element(s), index=1  one = s8[] constant(1)  next = add(i, one)
      c = () custom-call(x), custom_call_target="f", custom_call_has_side_effect=true
      ROOT r = (s8[], s8[]) tuple(next, x)
    }
    ENTRY main {
      x = s8[] parameter(0)  zero = s8[] constant(0)  s = (s8[], s8[]) tuple(zero, x)
      w = (s8[], s8[]) while(s), condition=test, body=body
      ROOT r = negate(x)
    })",
      "s8[] 7");
  EXPECT_THAT(calls_, ElementsAre("|0", "|7", "|1", "|7", "|2"));
}

TEST_F(HandlersTest, ATargetThatHlodKnowsIsNotLeftToOne) {
  const Module module = ParseOrDie(R"(
    x = f32[4,4] parameter(0)
    c = (f32[4,4], s32[]) custom-call(x), custom_call_target="cusolver_potrf_ffi"
    a = f32[4] custom-call(), custom_call_target="AllocateBuffer"
    r = ((f32[4,4], s32[]), f32[4]) tuple(c, a))");
  ASSERT_OK_AND_ASSIGN(
      const Compiled compiled,
      Compile(module, {.config = {.handlers = {"cusolver_potrf_ffi", "AllocateBuffer"}}}));
  EXPECT_THAT(CallsOf(compiled.plan), testing::IsEmpty());
}

}  // namespace
}  // namespace hlod
