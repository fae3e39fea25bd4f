// Spellings of a module share a key, and meanings do not.
#include "compiler/hlo/canonical.h"

#include <algorithm>
#include <random>
#include <string>

#include <gtest/gtest.h>

#include "compiler/hlo/builder.h"
#include "compiler/hlo/outline.h"
#include "compiler/hlo/verifier.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

std::string KeyOf(std::string_view text) {
  const Module canonical = Canonicalize(ParseOrDie(text));
  EXPECT_OK(Verify(canonical)) << text;
  const Digest key = Fingerprint(canonical);
  EXPECT_EQ(Fingerprint(Canonicalize(canonical)), key) << text;
  return key.Hex();
}

std::string WithBody(std::string_view body) {
  return R"(
    f { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    g { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    h { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(b, a) }
    draw { a = f32[] constant(0)  ROOT b = f32[] rng(a, a), distribution=rng_uniform }
    ENTRY main { x = f32[2,2] parameter(0)  s = f32[] parameter(1)  k = token[] after-all() )" +
         std::string(body) + " ROOT root = tuple(r) }";
}

struct Pair {
  std::string_view why, a, b;
};

TEST(CanonicalTest, SpellingsShareAKey) {
  const Pair cases[] = {
      {"dead code", "r = f32[] negate(s)", "r = f32[] negate(s)  d = f32[] sine(s)"},
      {"metadata", "r = f32[] negate(s)", R"(r = f32[] negate(s), metadata={op_name="n"})"},
      {"placement", "r = f32[] negate(s)",
       R"(p = f32[] custom-call(s), custom_call_target="annotate_device_placement",
            custom_call_has_side_effect=true
          n = f32[] negate(p)  r = f32[] custom-call(n), custom_call_target="Sharding")"},
      {"interior layouts", "n = f32[2,2] negate(x)  r = f32[4] reshape(n)",
       "n = f32[2,2]{0,1} negate(x)  r = f32[4] reshape(n)"},
      {"a duplicated callee", "a = f32[] call(s, s), to_apply=f  r = f32[] call(a, s), to_apply=f",
       "a = f32[] call(s, s), to_apply=g  r = f32[] call(a, s), to_apply=f"},
      {"channel numbers", "r = f32[] all-reduce(s), channel_id=1, to_apply=f",
       "r = f32[] all-reduce(s), channel_id=9, to_apply=f"},
      {"control edges between pure instructions", "r = f32[] negate(s)",
       "a = f32[] sine(s)  r = f32[] negate(s), control-predecessors={a}"},
  };
  for (const auto& [why, a, b] : cases) EXPECT_EQ(KeyOf(WithBody(a)), KeyOf(WithBody(b))) << why;
}

TEST(CanonicalTest, MeaningsDoNot) {
  const Pair cases[] = {
      {"the sign of zero", "r = f32[] constant(0)", "r = f32[] constant(-0)"},
      {"a callee's body", "r = f32[] call(s, s), to_apply=f", "r = f32[] call(s, s), to_apply=h"},
      {"an attribute", "r = f32[2,2] reverse(x), dimensions={0}",
       "r = f32[2,2] reverse(x), dimensions={1}"},
      {"an unused parameter", "r = f32[] negate(s)", "r = f32[] negate(s)  u = f32[] parameter(2)"},
      {"a bitcast's operand", "n = f32[2,2] negate(x)  r = f32[4] bitcast(n)",
       "n = f32[2,2]{0,1} negate(x)  r = f32[4] bitcast(n)"},
      {"a placement under a bitcast", "r = f32[4] bitcast(x)",
       R"(n = f32[2,2]{0,1} custom-call(x), custom_call_target="Sharding"  r = f32[4] bitcast(n))"},
      {"a feed's config", R"(r = token[] outfeed(x, k), outfeed_config="a")",
       R"(r = token[] outfeed(x, k), outfeed_config="b")"},
      {"a feed's layout", "n = f32[2,2] negate(x)  r = token[] outfeed(n, k)",
       "n = f32[2,2]{0,1} negate(x)  r = token[] outfeed(n, k)"},
      {"the order of effects", "a = token[] outfeed(x, k)  r = token[] outfeed(s, k)",
       "r = token[] outfeed(s, k)  a = token[] outfeed(x, k)"},
      {"an unused effect in a callee", "r = f32[] negate(s)",
       "r = f32[] negate(s)  d = f32[] call(), to_apply=draw"},
      {"two draws or one", "a = f32[] call(), to_apply=draw  r = f32[] add(a, a)",
       "a = f32[] call(), to_apply=draw  b = f32[] call(), to_apply=draw  r = f32[] add(a, b)"},
      {"having a channel", "r = f32[] all-reduce(s), to_apply=f",
       "r = f32[] all-reduce(s), channel_id=1, to_apply=f"},
  };
  for (const auto& [why, a, b] : cases) EXPECT_NE(KeyOf(WithBody(a)), KeyOf(WithBody(b))) << why;
}

TEST(CanonicalTest, TheSignatureCounts) {
  const Module base = ParseOrDie("x = f32[2,2] parameter(0)");
  void (*const changes[])(Module&) = {
      [](Module& m) { m.parameter_shapes[0].SetLayout({0, 1}); },
      [](Module& m) { m.result_shape.SetLayout({0, 1}); },
      [](Module& m) { m.donations = {{0, 0}}; },
      [](Module& m) { m.replica_count = 2; },
      [](Module& m) { m.num_partitions = 2; },
  };
  for (const auto change : changes) {
    Module changed = Clone(base);
    change(changed);
    EXPECT_NE(Fingerprint(Canonicalize(changed)), Fingerprint(Canonicalize(base)));
  }
}

// Node i combines nodes `left` and `right` before it; node 0 is the parameter and the last the
// root.
struct Node {
  std::string_view opcode;
  int left, right;
};

// Writes the graph under random names, in a random order that keeps operands first.
std::string Spell(const std::vector<Node>& nodes, std::mt19937& random) {
  std::vector<std::string> names(nodes.size());
  std::string text;
  while (std::ranges::count(names, "") > 0) {
    const size_t i = random() % nodes.size();
    const auto [opcode, left, right] = nodes[i];
    if (!names[i].empty() || (i > 0 && (names[left].empty() || names[right].empty()))) continue;
    names[i] = fmt::format("n{}.{}", random(), text.size());
    text += fmt::format(
        "{}{} = f32[] {}\n", i + 1 == nodes.size() ? "ROOT " : "", names[i],
        i == 0 ? "parameter(0)" : fmt::format("{}({}, {})", opcode, names[left], names[right]));
  }
  return "ENTRY main {\n" + text + "}";
}

TEST(CanonicalTest, RandomGraphsKeepTheirKeyUntilALiveNodeChanges) {
  for (int seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::vector<Node> nodes(1);
    for (int i = 1; i < 20; ++i) {
      nodes.push_back({random() % 2 == 0 ? "subtract" : "divide", static_cast<int>(random() % i),
                       static_cast<int>(random() % i)});
    }
    const std::string key = KeyOf(Spell(nodes, random));
    EXPECT_EQ(KeyOf(Spell(nodes, random)), key) << seed;
    size_t live = nodes.size() - 1;
    while (nodes[live].left != 0 && random() % 3 != 0) live = nodes[live].left;
    nodes[live].opcode = "power";
    EXPECT_NE(KeyOf(Spell(nodes, random)), key) << seed;
  }
}

TEST(CanonicalTest, EveryBitOfALargeConstantCounts) {
  const auto key = [](int64_t position) {
    Literal value = Literal::Zeros(Shape::Array(Type::kU8, {100000}));
    value.mutable_bytes()[position] = 1;
    Module module = ParseOrDie("x = u8[100000] iota(), iota_dimension=0");
    module.entry->root = Builder(module, *module.entry).Constant(value);
    return Fingerprint(Canonicalize(module));
  };
  EXPECT_EQ(key(50000), key(50000));
  EXPECT_NE(key(50000), key(50001));
}

TEST(CanonicalTest, ALongChainNeedsNoStack) {
  constexpr int kLength = 300000;
  Module module = ParseOrDie("x = f32[] parameter(0)");
  Builder b(module, *module.entry);
  for (int i = 0; i < kLength; ++i) module.entry->root = b.Neg(module.entry->root);
  EXPECT_OK(Verify(module));
  EXPECT_EQ(Canonicalize(module).entry->root->origin, kLength);
}

TEST(OutlineTest, FindsTheFirstInstructionThatDiffers) {
  const Module before =
      Canonicalize(ParseOrDie(WithBody("a = f32[] sine(s)  r = f32[] negate(a)")));
  const Module after = Canonicalize(ParseOrDie(WithBody("b = f32[] tanh(s)  r = f32[] negate(b)")));
  EXPECT_FALSE(FirstDifference(Outline(before), Outline(before)));
  EXPECT_FALSE(FirstDifference("outline 0\n", Outline(before)));
  const auto difference = FirstDifference(Outline(before), Outline(after));
  ASSERT_TRUE(difference);
  EXPECT_EQ(difference->before, "f32[] sine");
  EXPECT_EQ(difference->after, "f32[] tanh");
  EXPECT_EQ(FindByOrigin(after, difference->origin)->name(), "b");
  EXPECT_EQ(FindByOrigin(after, 1000), nullptr);
}

}  // namespace
}  // namespace hlod
