// Hopper's forms of attention and of products: each way of feeding `wgmma` is taken and is right,
// and the assembler keeps it asynchronous.
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "gpu/artifact/artifact.h"
#include "gpu/toolkit/elf_file.h"
#include "support/format.h"
#include "tests/gpu/codegen/attention_cases.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using attention_cases::Band;
using attention_cases::Case;
using attention_cases::Gradient;
using attention_cases::Text;
using testing::ElementsAre;
using testing::Not;

int64_t CountOf(std::string_view word, std::string_view text) {
  int64_t count = 0;
  for (size_t at = text.find(word); at != text.npos; at = text.find(word, at + 1)) ++count;
  return count;
}

// For each kernel that has Hopper's form: its groups and producers, and how many matrices the copy
// engine brings.
std::vector<std::string> Forms(const Compiled& compiled) {
  std::vector<std::string> forms;
  for (const launch::Kernel& kernel : compiled.plan.kernels()) {
    if (!kernel.has_portable()) continue;
    forms.push_back(fmt::format("{}+{}, {} bulk", kernel.threads() / 128,
                                kernel.threads() % 128 / 32, kernel.tensor_maps_size()));
  }
  return forms;
}

CompileOptions Tiny() {
  return {.target = TinyGpu(), .config = {.libraries = false}, .assemble = false};
}

constexpr char kWidenedValues[] = R"(p = $F$S divide(e, totals)  wide = $F[$b,$k,$h,$e] convert(v)
    out = $F[$b,$h,$q,$e] dot(p, wide), lhs_batch_dims={0,1}, lhs_contracting_dims={3},
        rhs_batch_dims={0,2}, rhs_contracting_dims={1})";

TEST(WarpgroupsTest, Attention) {
  const std::string own_keys =
      "q = $T[$b,$q,$h,$d] parameter(0)  raw = $T[$b,$k,$h,$d] parameter(1)";
  const struct {
    Case attention;
    std::vector<std::string> forms;
  } kCases[] = {
      {{.why = "the ring goes round", .heads = 1, .queries = 400, .keys = 400}, {"2+0, 2 bulk"}},
      {{.why = "few rows", .queries = 64, .keys = 330, .mask = Band(400, 300)}, {"1+0, 2 bulk"}},
      {{.why = "wide heads",
        .heads = 1,
        .queries = 140,
        .keys = 700,
        .depth = 128,
        .width = 128,
        .mask = Band(700, 600)},
       {"2+1, 2 bulk"}},
      {{.why = "a producer follows all three passes",
        .heads = 1,
        .queries = 140,
        .keys = 390,
        .depth = 16,
        .width = 128,
        .mask = Band(1000, -70),
        .fill = "-inf"},
       {"2+1, 2 bulk"}},
      {{.why = "panels of 32 and 64 bytes", .type = "f16", .heads = 1, .depth = 80, .width = 96},
       {"2+1, 2 bulk"}},
      {{.why = "computed keys",
        .heads = 1,
        .keys = 400,
        .inputs = own_keys + " k = $T[$b,$k,$h,$d] negate(raw)",
        .mask = Band(400, 300)},
       {"2+0, 1 bulk"}},
      {{.why = "lines that the copy engine cannot take",
        .keys = 400,
        .depth = 20,
        .width = 12,
        .mask = Band(400, 300)},
       {"2+0, 0 bulk"}},
      {{.why = "transposed queries and keys",
        .heads = 1,
        .inputs = "qt = $T[$b,$h,$d,$q] parameter(0)  q = $T[$b,$q,$h,$d] transpose(qt), "
                  "dimensions={0,3,1,2}"
                  " kt = $T[$b,$h,$d,$k] parameter(1)  k = $T[$b,$k,$h,$d] transpose(kt), "
                  "dimensions={0,3,1,2}"},
       {"2+0, 2 bulk"}},
      {{.why = "weights in f32",
        .heads = 1,
        .keys = 400,
        .width = 128,
        .mask = Band(400, 300),
        .output = kWidenedValues},
       {"2+1, 2 bulk"}},
      {{.why = "gradient",
        .heads = 1,
        .queries = 330,
        .keys = 330,
        .depth = 64,
        .width = 64,
        .tail = Gradient()},
       {"2+0, 2 bulk", "2+0, 2 bulk", "2+1, 2 bulk", "1+0, 2 bulk"}},
  };
  for (const auto& [attention, forms] : kCases) {
    SCOPED_TRACE(attention.why);
    const Module module = ParseOrDie(Text(attention));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny()));
    EXPECT_EQ(Forms(compiled), forms);
    EXPECT_TRUE(Agrees(module, compiled, NormalArguments(module), 0.02));
  }
}

constexpr std::string_view kPlain =
    R"(a = bf16[{0},{2}] parameter(0)  b = bf16[{2},{1}] parameter(1)
    c = f32[{0},{1}] dot(a, b), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}})";
constexpr std::string_view kTurned =
    R"(a = f16[2,{2},{0}] parameter(0)  b = f16[2,{1},{2}] parameter(1)
    c = f32[2,{0},{1}] dot(a, b), lhs_batch_dims={{0}}, rhs_batch_dims={{0}},
        lhs_contracting_dims={{1}}, rhs_contracting_dims={{2}}
    d = f16[2,{0},{1}] convert(add(c, f32[2,{0},{1}] parameter(2))))";
constexpr std::string_view kWidened =
    R"(a = bf16[{0},{2}] parameter(0)  b = s8[{2},{1}] parameter(1)
    c = f32[{0},{1}] dot(a, bf16[{2},{1}] convert(b)), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}})";
constexpr std::string_view kSliced =
    R"(a = bf16[{0},{2}] parameter(0)  all = bf16[3,{2},{1}] parameter(1)
    zero = s32[] constant(0)  layer = s32[] parameter(2)
    one = bf16[1,{2},{1}] dynamic-slice(all, layer, zero, zero), dynamic_slice_sizes={{1,{2},{1}}}
    c = f32[{0},{1}] dot(a, bf16[{2},{1}] reshape(one)), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}})";
constexpr std::string_view kRaggedRows =
    R"(a = bf16[{0},{2}] parameter(0)  b = bf16[3,{2},{1}] parameter(1)
    sizes = add(s32[3] parameter(2), s32[3] constant({{141, 0, 90}}))
    c = f32[{0},{1}] ragged-dot(a, b, s32[3] abs(sizes)), lhs_contracting_dims={{1}}, rhs_contracting_dims={{1}},
        lhs_ragged_dims={{0}}, rhs_group_dims={{0}})";
constexpr std::string_view kRaggedTerms =
    R"(a = bf16[{2},{0}] parameter(0)  b = bf16[{2},{1}] parameter(1)
    sizes = multiply(s32[3] abs(s32[3] parameter(2)), s32[3] constant({{141, 0, 290}}))
    c = f32[3,{0},{1}] ragged-dot(a, b, sizes), lhs_contracting_dims={{0}}, rhs_contracting_dims={{0}},
        lhs_ragged_dims={{0}})";

Module Product(std::string_view text, int m, int n, int k) {
  return ParseOrDie(fmt::format(fmt::runtime(text), m, n, k));
}

TEST(WarpgroupsTest, Products) {
  const struct {
    std::string_view text;
    int m, n, k;
    std::string form;
  } kCases[] = {
      {kPlain, 250, 248, 1000, "2+1, 2 bulk"},       {kPlain, 250, 120, 328, "2+0, 2 bulk"},
      {kPlain, 60, 248, 328, "1+0, 2 bulk"},         {kPlain, 250, 125, 333, "2+0, 0 bulk"},
      {kTurned, 120, 250, 328, "2+0, 2 bulk"},       {kWidened, 250, 120, 328, "2+0, 1 bulk"},
      {kSliced, 250, 120, 328, "2+0, 2 bulk"},       {kRaggedRows, 300, 248, 1000, "2+1, 2 bulk"},
      {kRaggedTerms, 128, 120, 1500, "1+0, 0 bulk"},
  };
  for (const auto& [text, m, n, k, form] : kCases) {
    SCOPED_TRACE(fmt::format(fmt::runtime(text), m, n, k));
    const Module module = Product(text, m, n, k);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny()));
    EXPECT_THAT(Forms(compiled), ElementsAre(form));
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module)));
  }
}

TEST(WarpgroupsTest, RandomSizes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same trials each time.
  const auto one_of = [&](std::initializer_list<int> choices) {
    return choices.begin()[random() % choices.size()];
  };
  int64_t forms = 0;
  for (int trial = 0; trial < 24; ++trial) {
    const int keys = one_of({64, 65, 127, 200, 333});
    const Case attention{.type = trial % 4 == 0 ? "f16" : "bf16",
                         .batch = one_of({1, 2}),
                         .heads = one_of({1, 1, 3}),
                         .queries = one_of({64, 70, 129, 200}),
                         .keys = keys,
                         .depth = one_of({8, 24, 40, 48, 64, 72, 112, 136}),
                         .width = one_of({8, 16, 36, 48, 80, 176}),
                         .mask = Band(one_of({30, 400}), one_of({0, 70, keys})),
                         .tail = trial % 3 == 0 ? Gradient() : ""};
    const std::string_view products[] = {kPlain,  kTurned,     kWidened,
                                         kSliced, kRaggedRows, kRaggedTerms};
    const bool is_attention = trial % 2 == 0;
    const Module module =
        is_attention
            ? ParseOrDie(Text(attention))
            : Product(products[trial / 2 % std::size(products)], one_of({40, 72, 131, 264}),
                      one_of({40, 72, 131, 264}), one_of({192, 200, 331, 584}));
    SCOPED_TRACE(fmt::format("trial {}", trial));
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Tiny()));
    forms += std::ssize(Forms(compiled));
    EXPECT_TRUE(is_attention ? Agrees(module, compiled, NormalArguments(module, trial), 0.02)
                             : Agrees(module, compiled, SmallArguments(module, trial)));
  }
  EXPECT_GE(forms, 24);
}

TEST(WarpgroupsTest, OnlySm90HasThemAndThePortableFormIsForAnyLaterGpu) {
  const Module module = ParseOrDie(Text(Case()));
  for (const Target& target : KnownTargets()) {
    ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                         Compile(module, {.target = target, .assemble = false}));
    EXPECT_EQ(Forms(compiled).size(), target.sm == 90 ? 1 : 0) << target.name();
  }
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {.assemble = false}));
  ASSERT_OK_AND_ASSIGN(const Artifact artifact, ReadArtifact(compiled.artifact));
  ASSERT_OK_AND_ASSIGN(const auto toolkit, Toolkit::Find());
  for (const KernelCode& code : artifact.kernels) {
    if (code.portable_ptx.empty()) continue;
    EXPECT_OK(AssembleAndReport(*toolkit, code.portable_ptx, *ParseTarget("sm_120")).status());
  }
}

// In sm_90's machine code, an instruction is 16 bytes, and its lowest bits say which it is.
struct MachineCounts {
  int64_t products = 0;
  int64_t waits = 0;
};

MachineCounts CountInstructions(std::string_view cubin, const std::string& kernel) {
  constexpr uint64_t kHgmma = 0x1f0;
  constexpr uint64_t kWarpgroupDepbar = 0x8000'0000'09c5;
  const std::vector<uint64_t> words =
      ArrayOf<uint64_t>(ElfFile::Read(cubin).Find(".text." + kernel).contents);
  MachineCounts counts;
  for (size_t i = 0; i < words.size(); i += 2) {
    counts.products += (words[i] & 0x1ff) == kHgmma;
    counts.waits +=
        (words[i] & kWarpgroupDepbar) == kWarpgroupDepbar && (words[i] & 0xfff) == 0x9c5;
  }
  return counts;
}

// Where it cannot prove that safe, the assembler waits after every product.
TEST(WarpgroupsTest, FullSizeKernelsStayAsynchronousAndSpillNothing) {
  const auto attention = [](int features, std::string tail) {
    return ParseOrDie(Text({.batch = 4,
                            .heads = 16,
                            .queries = 1024,
                            .keys = 1024,
                            .depth = features,
                            .width = features,
                            .tail = std::move(tail)}));
  };
  const Module modules[] = {attention(64, Gradient()),
                            attention(128, Gradient()),
                            attention(256, ""),
                            Product(kTurned, 4096, 4096, 4096),
                            Product(kWidened, 4096, 4096, 4096),
                            Product(kRaggedRows, 8192, 2048, 2048),
                            Product(kRaggedTerms, 2048, 2048, 8192)};
  for (const Module& module : modules) {
    ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                         Compile(module, {.config = {.libraries = false}}));
    ASSERT_OK_AND_ASSIGN(const Artifact artifact, ReadArtifact(compiled.artifact));
    EXPECT_THAT(Forms(compiled), Not(testing::IsEmpty()));
    for (int i = 0; i < compiled.plan.kernels_size(); ++i) {
      const launch::Kernel& kernel = compiled.plan.kernels(i);
      if (!kernel.has_portable()) continue;
      SCOPED_TRACE(fmt::format("kernel {} of {}", i, ToString(module.result_shape)));
      const auto [products, waits] = CountInstructions(artifact.kernels[i].cubin, kernel.name());
      EXPECT_EQ(products, CountOf("wgmma.mma_async", compiled.ptx[i]));
      EXPECT_EQ(waits, CountOf("wgmma.wait_group", compiled.ptx[i]));
      EXPECT_EQ(compiled.resources[i].stack_bytes, 0);
      // The swizzles count on where dynamic shared memory starts if it is the only kind.
      EXPECT_EQ(compiled.resources[i].shared_bytes, 0);
    }
  }
}

}  // namespace
}  // namespace hlod
