// A right pipeline of bulk copies and `wgmma`, and what the emulator says when one thing is
// changed. tests/gpu/witnesses shows that the layouts are those of the hardware.
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>

#include "gpu/emulator/machine/grid.h"
#include "gpu/emulator/parser.h"
#include "tests/util/status_matchers.h"

namespace hlod::emulator {
namespace {

using testing::ContainsRegex;

// Warp 4 copies three tiles of ones through one stage. Warps 0 to 3 store a left operand of ones,
// and add up its products with the tiles.
constexpr std::string_view kPipeline = R"(.version 8.1
.target sm_90a
.extern .shared .align 1024 .b8 memory[];
.entry k(.param .u64 input, .param .u64 output, .param .align 64 .b8 map[128]) .maxnreg 64 {
  .reg .pred %p; .reg .b32 %t, %turn, %parity, %r, %right, %full, %empty, %s<4>;
  .reg .b64 %map, %a, %b, %out;
  mov.u32 %t, %tid.x; mov.u32 %turn, 0; mov.u32 %r, memory;
  add.u32 %right, %r, 2048; add.u32 %full, %r, 2304; add.u32 %empty, %r, 2312;
  setp.eq.u32 %p, %t, 0;
  @%p mbarrier.init.shared.b64 [%full], 1;
  @%p mbarrier.init.shared.b64 [%empty], 128;
  setp.ge.u32 %p, %t, 128;
  mad.lo.u32 %r, %t, 16, %r; mov.b32 %s0, 0x3f803f80;
  @!%p st.shared.v4.b32 [%r], {%s0, %s0, %s0, %s0};
  fence.proxy.async.shared::cta;
  bar.sync 0;
  @%p bra producer;

  setmaxnreg.inc.sync.aligned.u32 104;
  mov.b64 %a, 0xc000001000000040; mov.b64 %b, 0xc0000010000000c0;
  mov.b32 %s0, 0; mov.b32 %s1, 0; mov.b32 %s2, 0; mov.b32 %s3, 0;
consume:
  and.b32 %parity, %turn, 1;
  mbarrier.try_wait.parity.shared.b64 %p, [%full], %parity; @!%p bra consume;
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%s0, %s1, %s2, %s3}, %a, %b, 1, 1, 1, 0, 0;
  wgmma.commit_group.sync.aligned;
  wgmma.wait_group.sync.aligned 0;
  mbarrier.arrive.shared.b64 _, [%empty];
  add.u32 %turn, %turn, 1; setp.lt.u32 %p, %turn, 3; @%p bra consume;
  ld.param.u64 %out, [output]; mad.wide.u32 %out, %t, 4, %out; st.global.b32 [%out], %s3;
  ret;

producer:
  setmaxnreg.dec.sync.aligned.u32 24;
  setp.ne.u32 %p, %t, 128; @%p ret;
  mov.b64 %map, map; cvta.param.u64 %map, %map;
produce:
  not.b32 %parity, %turn; and.b32 %parity, %parity, 1;
  mbarrier.try_wait.parity.shared.b64 %p, [%empty], %parity; @!%p bra produce;
  mbarrier.arrive.expect_tx.shared.b64 _, [%full], 256;
  mul.lo.u32 %r, %turn, 8;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
      [%right], [%map, {0, %r}], [%full];
  add.u32 %turn, %turn, 1; setp.ne.u32 %p, %turn, 3; @%p bra produce;
})";

TensorMap Map() { return {0, 0, 2, {16, 24}, {32}, {16, 8}, 32}; }

// Gives one of the sums.
StatusOr<float> RunPipeline(std::string_view ptx, const TensorMap& map, uint64_t seed) {
  ASSIGN_OR_RETURN(const Program program, ParsePtx(ptx));
  std::vector<uint16_t> ones(16 * 24, 0x3f80);
  std::vector<float> sums(128);
  const auto span = [](auto& array, uint64_t address) {
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(array));
    return HostSpan{address, bytes.size(), bytes.data()};
  };
  const EmulatorOptions options;
  const Buffers buffers{{span(ones, 1 << 20)}, {span(sums, 2 << 20)}};
  RETURN_IF_ERROR(Grid(program, {1, 1, 256, 2320}, options, seed).Run(buffers, {&map, 1}).status());
  return sums.back();
}

TEST(AsynchronyTest, ARightPipelineRunsInAnyOrder) {
  for (uint64_t seed = 1; seed < 20; ++seed)
    EXPECT_THAT(RunPipeline(kPipeline, Map(), seed), IsOkAndHolds(3 * 16));
}

TEST(AsynchronyTest, EachMistakeIsNamed) {
  constexpr std::string_view kWait = "wgmma.wait_group.sync.aligned 0;";
  const struct {
    std::string_view right, wrong, message;
  } kCases[] = {
      {kWait, "mov.b32 %r, %s1; wgmma.wait_group.sync.aligned 0;", "waited for: its sums are used"},
      {"wgmma.commit_group.sync.aligned;", "", "a wgmma that reads it has not been waited for"},
      {kWait, "wgmma.wait_group.sync.aligned 1;", "a wgmma that reads it has not been waited for"},
      {"wgmma.fence.sync.aligned;", "", "a missing fence: no wgmma.fence"},
      {"wgmma.fence.sync.aligned;", "wgmma.fence.sync.aligned; mov.b32 %s2, 0;", "a missing fence"},
      {"%a, %b, 1, 1, 1, 0, 0;", "{%r, %r, %r, %r}, %b, 1, 1, 1, 0; mov.b32 %r, 0;",
       "its left operand is changed"},
      {"fence.proxy.async.shared::cta;", "", "a missing fence.proxy.async after a store"},
      {"[%full], 256", "[%full], 128", "a wrong byte count: the mbarrier expects 128, and 256"},
      {"[%full], 256", "[%full], 512", "a deadlock"},
      {"[%full], %parity", "[%full], 1", "has not been waited for|uninitialised|a race"},
      {"[%full], %parity", "[%full], 0", "a race|a wrong phase|a deadlock|not been waited for"},
      {"[%empty], %parity", "[%empty], 1", "a wrong phase|a deadlock"},
      {"[%empty], 128", "[%empty], 96", "a wrong phase|a race|not been waited for"},
      {"@%p mbarrier.init.shared.b64 [%full], 1;", "@%p st.shared.b64 [%full], 0;", "no mbarrier"},
      {"setp.ne.u32 %p, %turn, 3", "setp.ne.u32 %p, %turn, 4", "waited for: its block ends"},
      {"%right, %r, 2048", "%right, %r, 1920", "misaligned: a box starts"},
      {"0xc0000010000000c0", "0xc0000010000000b8", "the descriptor 0xc0+10+b8 is misaligned"},
      {"0xc0000010000000c0", "0x00000010000000c0", "is of a kind that is not known"},
      {"wgmma.commit", "setp.lt.u32 %p, %t, 32; @%p wgmma.fence.sync.aligned; wgmma.commit",
       "a divergent warpgroup"},
      {"u32 104", "u32 112", "a deadlock"},
      {".maxnreg 64", "", "setmaxnreg needs the kernel to state .maxnreg"},
  };
  for (const auto& [right, wrong, message] : kCases) {
    const std::string ptx =
        absl::StrReplaceAll(std::string(kPipeline), {{std::string(right), std::string(wrong)}});
    ASSERT_NE(ptx, kPipeline) << right;
    EXPECT_THAT(RunPipeline(ptx, Map(), 1),
                StatusIs(StatusCode::kInternal, ContainsRegex(std::string(message))))
        << right << " -> " << wrong;
  }
}

// Here the wait does come before the overwriting, but nothing says that it must.
TEST(AsynchronyTest, AStageThatIsGivenBackBeforeTheWaitRaces) {
  const std::string ptx = absl::StrReplaceAll(
      std::string(kPipeline),
      {{"mbarrier.arrive.shared.b64 _, [%empty];", ""},
       {"wgmma.wait_group", "mbarrier.arrive.shared.b64 _, [%empty]; wgmma.wait_group"}});
  for (uint64_t seed = 1; seed < 20; ++seed) {
    EXPECT_THAT(RunPipeline(ptx, Map(), seed),
                StatusIs(StatusCode::kInternal, ContainsRegex("a race|a wgmma that reads it")));
  }
}

TEST(AsynchronyTest, AMapThatTheDriverWouldRefuseFails) {
  const std::pair<void (*)(TensorMap&), std::string> kCases[] = {
      {[](TensorMap& map) { map.offset = 8; }, "an address that is a multiple of 16"},
      {[](TensorMap& map) { map.strides[0] = 40; }, "strides that are multiples of 16"},
      {[](TensorMap& map) { map.extents[1] = 0; }, "extents from 1"},
      {[](TensorMap& map) { map.box[1] = 264; }, "a box with sides from 1 to 256"},
      {[](TensorMap& map) { map.box[0] = 12; }, "lines are a multiple of 16 bytes"},
      {[](TensorMap& map) { map.box[0] = 32; }, "lines fit the swizzle"},
      {[](TensorMap& map) { map.box.push_back(1); }, "1 to 5 dimensions"},
      {[](TensorMap& map) { map.strides[0] = 48; }, "out of bounds: read"},
  };
  for (const auto& [spoil, message] : kCases) {
    TensorMap map = Map();
    spoil(map);
    EXPECT_THAT(RunPipeline(kPipeline, map, 1),
                StatusIs(StatusCode::kInternal, ContainsRegex(message)));
  }
}

}  // namespace
}  // namespace hlod::emulator
