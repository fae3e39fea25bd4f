// Attention and its gradient are fused where they should be, and are right.
#include <algorithm>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/formats/text/printer.h"
#include "support/format.h"
#include "tests/gpu/codegen/attention_cases.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/random/random_module.h"
#include "tests/util/hlo.h"

namespace hlod::attention_cases {
namespace {

// Against an evaluation in f64, each result is within twice the evaluator's own error. The
// evaluator has no TF32, so for f32 the bound is that type's unit of rounding, doubled likewise.
void ExpectAccurate(const Case& c, const Target& target, std::set<std::string>* names = nullptr) {
  SCOPED_TRACE(c.why);
  const Module module = ParseOrDie(Text(c));
  const StatusOr<Compiled> compiled = Compile(module, {.target = target, .assemble = false});
  ASSERT_TRUE(compiled.ok()) << compiled.status();
  EXPECT_EQ(AttentionSteps(*compiled), c.kernels);
  EXPECT_EQ(std::ranges::count(StepKinds(compiled->plan), "attention_terms"), c.term_kernels);
  for (const launch::Kernel& kernel : compiled->plan.kernels()) {
    if (names != nullptr && kernel.schedule() == "attention") names->insert(kernel.name());
  }

  const std::vector<Literal> arguments = NormalArguments(module);
  std::vector<Literal> wide_arguments;
  std::ranges::transform(arguments, back_inserter(wide_arguments), InF64);
  Case wide = c;
  wide.type = wide.softmax_type = "f64";
  const auto exact = EvaluateLeaves(ParseOrDie(Text(wide)), wide_arguments);
  const auto plain = EvaluateLeaves(module, arguments);
  ASSERT_TRUE(exact.ok() && plain.ok());
  for (const EmulatorOptions& form : EachForm(*compiled)) {
    SCOPED_TRACE(form.portable_kernels ? "portable" : "as it is");
    const auto got = Emulate(*compiled, arguments, form);
    ASSERT_TRUE(got.ok()) << got.status();
    for (size_t i = 0; i < got->size(); ++i) {
      const double usual = c.type == "f32" ? 0x1p-11 : RelativeError((*plain)[i], (*exact)[i]);
      ASSERT_LT(usual, 0.05) << "result " << i;
      EXPECT_LE(RelativeError((*got)[i], (*exact)[i]), 2 * usual) << "result " << i;
    }
  }
}

// Keeps the keys up to a position near `around` that is known only at run time.
std::string UpTo(int around) {
  return fmt::format(R"(
    given = s32[] parameter(3)  base = s32[] constant({})  position = s32[] add(given, base)
    positions = s32$S broadcast(position), dimensions={{}}
    keep = pred$S compare(key, positions), direction=LE)",
                     around);
}

TEST(AttentionTest, OneKernelServesAnyLengths) {
  const auto kernels_for = [](Case c, const std::vector<std::pair<int, int>>& lengths) {
    std::set<std::string> names;
    for (const auto& length : lengths) {
      std::tie(c.queries, c.keys) = length;
      c.why = fmt::format("{} by {}", c.queries, c.keys);
      ExpectAccurate(c, H100(), &names);
    }
    return names.size();
  };
  const Case unmasked = {.depth = 16, .width = 16, .scores = "x = $F$S copy(scaled)"};
  // One for whole tiles, and one for the rest.
  EXPECT_EQ(kernels_for(unmasked, {{128, 128}, {192, 128}}), 1);
  EXPECT_EQ(kernels_for(unmasked, {{131, 71}, {77, 101}}), 1);
  EXPECT_EQ(kernels_for({.depth = 16, .width = 16, .tail = Gradient(), .kernels = 4},
                        {{152, 152}, {184, 184}}),
            4);
  // In decoding the number of splits changes too, and they may share the tiles evenly or not.
  EXPECT_EQ(kernels_for(unmasked, {{1, 2304}, {1, 2560}}), 1);
  EXPECT_EQ(kernels_for(unmasked, {{1, 3392}, {1, 3776}}), 1);
}

TEST(AttentionTest, Forward) {
  const Case cases[] = {
      {.why = "causal"},
      {.why = "f16, narrow", .type = "f16", .depth = 16, .width = 16},
      {.why = "TF32", .type = "f32", .queries = 140, .keys = 140},
      {.why = "softmax in bf16", .softmax_type = "bf16"},
      {.why = "no mask, odd sizes",
       .queries = 37,
       .keys = 91,
       .depth = 20,
       .width = 43,
       .scores = "x = $F$S copy(scaled)"},
      {.why = "wide heads", .heads = 1, .queries = 70, .keys = 70, .depth = 256, .width = 128},
      {.why = "sliding window", .heads = 1, .queries = 330, .keys = 330, .mask = Band(40, 0)},
      {.why = "rows of only a finite fill", .mask = Band(1000, -70)},
      {.why = "rows of only -inf", .mask = Band(1000, -70), .fill = "-inf"},
      {.why = "the lowest finite fill", .mask = Band(1000, -70), .fill = "-3.4e38"},
      {.why = "the maximum is a result", .tail = "all = ($T$O, $F$R) tuple(out, highest)"},
      {.why = "the maximum of rows of only a fill is a result",
       .mask = Band(1000, -70),
       .fill = "-3e38",
       .tail = "all = ($T$O, $F$R) tuple(out, highest)"},
      {.why = "added mask, normalised last",
       .scores = "bias = $F$S select(keep, zeros, fills)  x = $F$S add(scaled, bias)",
       .output = kNormaliseLast},
      {.why = "soft cap and a bias from memory",
       .scores = "capped = $F$S tanh(scaled)  bias = $F$S parameter(3)"
                 " biased = $F$S add(capped, bias)  x = $F$S select(keep, biased, fills)"},
      {.why = "two query heads for each head of keys",
       .queries = 300,
       .keys = 150,
       .mask = "places = s32[$b,$h,2,150,$k] iota(), iota_dimension=3"
               " place = s32$S reshape(places)  keep = pred$S compare(place, key), direction=GE"},
      {.why = "never normalised",
       .output = "w = $T$S convert(e)  out = $T[$b,$h,$q,$e] dot(w, v), lhs_batch_dims={0,1},"
                 " lhs_contracting_dims={3}, rhs_batch_dims={0,2}, rhs_contracting_dims={1}"},
      {.why = "mask from memory", .mask = "keep = pred$S parameter(3)"},
      {.why = "computed queries, and transposed keys that the heads share",
       .inputs = "raw = $T[$b,$q,$h,$d] parameter(0)  q = $T[$b,$q,$h,$d] negate(raw)"
                 " one = $T[$b,$d,$k] parameter(1)"
                 " k = $T[$b,$k,$h,$d] broadcast(one), dimensions={0,3,1}"},
      {.why = "one less the mask, times -1e9",
       .fill = "-1e9",
       .scores = "one = $F[] constant(1)  ones = $F$S broadcast(one), dimensions={}"
                 " kept = $F$S convert(keep)  rest = $F$S subtract(ones, kept)"
                 " bias = $F$S multiply(rest, fills)  x = $F$S add(scaled, bias)"},
      {.why = "dropout",
       .output = "alive = pred$S parameter(3)  gated = $F$S select(alive, e, zeros)" +
                 NormaliseFirst("gated")},
      {.why = "weights masked again, which hides rows of only -inf",
       .mask = Band(1000, -70),
       .fill = "-inf",
       .output = "share = $F$S divide(e, totals)  p = $F$S select(keep, share, zeros)" +
                 std::string(kWeigh)},
      {.why = "the weights pass a gate that needs their total",
       .output = "large = pred$S compare(totals, scales), direction=GT"
                 " rare = pred$S and(large, keep)  gated = $F$S select(rare, e, zeros)" +
                 NormaliseFirst("gated"),
       .kernels = 2},
      {.why = "the total has another user",
       .tail = "narrow = $T$R convert(total)  all = ($T$O, $T$R) tuple(out, narrow)"},
  };
  for (const Case& c : cases) ExpectAccurate(c, TinyGpu());
}

TEST(AttentionTest, DecodingSplitsTheContext) {
  for (const int position : {-10, 30, 500}) {
    const Case c{.why = fmt::format("position {}", position),
                 .queries = position == 30 ? 1 : 4,
                 .keys = 810,
                 .mask = UpTo(position)};
    ExpectAccurate(c, H100());
  }
  // The second has so few splits that their join is unrolled.
  for (const auto& [heads, queries] : {std::pair(8, 4), {16, 1}}) {
    const Case c{.batch = 4,
                 .heads = heads,
                 .queries = queries,
                 .keys = 2048,
                 .width = 64,
                 .mask = UpTo(500)};
    const auto compiled = Compile(ParseOrDie(Text(c)));
    ASSERT_TRUE(compiled.ok()) << compiled.status();
    EXPECT_THAT(StepKinds(compiled->plan), testing::ElementsAre("attention", testing::_));
  }
}

TEST(AttentionTest, Gradient) {
  const Case cases[] = {
      {.why = "causal"},
      {.why = "f16, odd sizes",
       .type = "f16",
       .queries = 75,
       .keys = 131,
       .depth = 24,
       .width = 40},
      {.why = "TF32", .type = "f32", .heads = 1, .queries = 140, .keys = 140},
      {.why = "rows of only a finite fill", .heads = 1, .mask = Band(30, -20)},
      {.why = "so many queries that eight warps take the row sums",
       .heads = 1,
       .queries = 1030,
       .keys = 70},
      {.why = "through the maximum", .heads = 1, .tail = Gradient(ThroughMaximum("dx"))},
      {.why = "wide heads", .heads = 1, .queries = 70, .keys = 70, .depth = 128, .width = 128},
  };
  for (Case c : cases) {
    if (c.tail.empty()) c.tail = Gradient();
    c.kernels = c.depth < 128 ? 4 : 5;
    ExpectAccurate(c, TinyGpu());
  }
}

TEST(AttentionTest, ExponentialsFromAnyShiftTakeOneKernel) {
  const std::string sinks = std::string(kCausal) +
                            " sink = $F[$h] parameter(3)"
                            " sinks = $F$R broadcast(sink), dimensions={1}";
  const std::string weigh = kWeigh;
  const std::string with_lse = "all = ($T$O, $F$R) tuple(out, lse)";
  const auto joined = [&](std::string_view more) {
    return fmt::format(R"(
      column = $F[$b,$h,$q,1] reshape(sinks)
      joined = $F[$b,$h,$q,91] concatenate(x, column), dimensions={{3}}
      {}
      most = $F$R reduce(logits, lowest), dimensions={{3}}, to_apply=max
      mosts = $F[$b,$h,$q,91] broadcast(most), dimensions={{0,1,2}}
      lower = $F[$b,$h,$q,91] subtract(logits, mosts)
      powers = $F[$b,$h,$q,91] exponential(lower)
      mass = $F$R reduce(powers, zero), dimensions={{3}}, to_apply=sum
      masses = $F[$b,$h,$q,91] broadcast(mass), dimensions={{0,1,2}}
      shares = $F[$b,$h,$q,91] divide(powers, masses)
      p = $F$S slice(shares), slice={{[0:$b], [0:$h], [0:$q], [0:$k]}} {})",
                       more, weigh);
  };
  const Case cases[] = {
      {.why = "a returned logsumexp",
       .maxima = kFiniteMaxima,
       .output = kFromLogarithm + weigh,
       .tail = with_lse},
      {.why = "a logsumexp of rows of only -inf",
       .mask = Band(1000, -70),
       .fill = "-inf",
       .maxima = kFiniteMaxima,
       .output = kFromLogarithm + weigh,
       .tail = with_lse},
      {.why = "a logsumexp in bf16",
       .softmax_type = "bf16",
       .maxima = kFiniteMaxima,
       .output = kFromLogarithm + weigh,
       .tail = with_lse},
      {.why = "the exponential of a log_softmax",
       .output = "logarithm = $F$S log(totals)  logs = $F$S subtract(below, logarithm)"
                 " p = $F$S exponential(logs)" +
                 weigh},
      {.why = "no maximum", .type = "f16", .maxima = "maxima = $F$S copy(zeros)"},
      {.why = "no maximum, normalised last",
       .maxima = "maxima = $F$S copy(zeros)",
       .output = kNormaliseLast},
      {.why = "a padded total",
       .output = "padded = $F$S add(totals, scales)  p = $F$S divide(e, padded)" + weigh},
      {.why = "a sink", .mask = sinks, .maxima = kSinkMaxima, .output = kShareWithSink + weigh},
      {.why = "a sink as one more key",
       .keys = 90,
       .mask = sinks,
       .output = joined("logits = $F[$b,$h,$q,91] copy(joined)")},
      {.why = "a sink as one more key, and the maximum subtracted twice",
       .keys = 90,
       .mask = sinks,
       .output = joined("first = $F$R reduce(joined, lowest), dimensions={3}, to_apply=max"
                        " firsts = $F[$b,$h,$q,91] broadcast(first), dimensions={0,1,2}"
                        " logits = $F[$b,$h,$q,91] subtract(joined, firsts)")},
      {.why = "a rounded maximum, from which no total follows",
       .maxima = "short = bf16$R convert(highest)  long = $F$R convert(short)"
                 " maxima = $F$S broadcast(long), dimensions={0,1,2}",
       .kernels = 3},
  };
  for (Case c : cases) {
    c.queries = 100;
    c.depth = c.width = 16;
    ExpectAccurate(c, TinyGpu());
  }
  ExpectAccurate({.why = "decoding with a sink",
                  .queries = 9,
                  .keys = 500,
                  .mask = sinks,
                  .scores = "x = $F$S copy(scaled)",
                  .maxima = kSinkMaxima,
                  .output = kShareWithSink + weigh,
                  .kernels = 2},
                 H100());
}

TEST(AttentionTest, ScoresMayHaveAProductThatTheHeadsShare) {
  Case c{.batch = 2, .queries = 70, .keys = 90, .depth = 16, .width = 16};
  c.scores = R"(
    near = $T[$b,$q,$h,24] parameter(3)  far = $T[$b,$k,24] parameter(4)
    second = $F[$b,$k,$q,$h] dot(far, near), lhs_batch_dims={0}, lhs_contracting_dims={2},
        rhs_batch_dims={0}, rhs_contracting_dims={3}
    turned = $F$S transpose(second), dimensions={0,3,2,1}
    small = $F$S multiply(turned, scales)  both = $F$S add(scaled, small)
    x = $F$S select(keep, both, fills))";
  constexpr int64_t kBytesOfAHead = 2048 * 2048 * 2;  // Of its scores in bf16.
  const auto temp_bytes = [](Case large) {
    large.queries = large.keys = 2048;
    return Compile(ParseOrDie(Text(large)), {.assemble = false}).value().plan.temp_bytes();
  };
  ExpectAccurate(c, TinyGpu());
  EXPECT_LT(temp_bytes(c), kBytesOfAHead);

  c.scores.replace(c.scores.find("parameter(3)"), 12, "parameter(5)");
  c.tail = Gradient() + R"(
    dnear = $T[$b,$h,$q,24] dot(ds, far), lhs_batch_dims={0}, lhs_contracting_dims={3},
        rhs_batch_dims={0}, rhs_contracting_dims={1}
    dfar = $T[$b,$k,24] dot(ds, near), lhs_batch_dims={0}, lhs_contracting_dims={1,2},
        rhs_batch_dims={0}, rhs_contracting_dims={2,1}
    some = ($T[$b,$h,$q,$d], $T[$b,$h,$k,$d], $T[$b,$h,$q,24], $T[$b,$k,24])
        tuple(dq, dk, dnear, dfar))";
  c.kernels = 4;
  ExpectAccurate(c, TinyGpu());
  EXPECT_LT(temp_bytes(c), kBytesOfAHead);
}

TEST(AttentionTest, SumsABiasGradientOverAnyDimensions) {
  const struct {
    std::string_view summed, kept;
    int kernels, term_kernels;
  } sums[] = {{"0", "$h,$q,$k", 3, 1},
              {"1", "$b,$q,$k", 3, 1},
              {"0,1", "$q,$k", 3, 1},
              {"1,2", "$b,$k", 4, 0},
              {"0,2,3", "$h", 4, 0}};
  for (const auto& [summed, kept, kernels, term_kernels] : sums) {
    const std::string tail = fmt::format(
        "size = $F$S abs(dkept)  dbias = $F[{1}] reduce(size, zero), dimensions={{{0}}},"
        " to_apply=sum  some = ($T[$b,$h,$q,$d], $F[{1}]) tuple(dq, dbias)",
        summed, kept);
    ExpectAccurate({.why = std::string(summed),
                    .batch = 3,
                    .queries = summed == "0" ? 270 : 70,
                    .keys = 75,
                    .depth = 16,
                    .width = 16,
                    .scores = "bias = $F[$q,$k] parameter(4)"
                              " biases = $F$S broadcast(bias), dimensions={2,3}"
                              " biased = $F$S add(scaled, biases)"
                              " x = $F$S select(keep, biased, fills)",
                    .tail = Gradient() + " " + tail,
                    .kernels = kernels,
                    .term_kernels = term_kernels},
                   TinyGpu());
  }
}

TEST(AttentionTest, StoresOneValueOfTheScoresSizeForOtherUsers) {
  const Case cases[] = {
      {.why = "the weights", .tail = "all = ($T$O, $T$S) tuple(out, w)"},
      {.why = "the weights with the keys first, in TF32",
       .type = "f32",
       .tail = "turned = $T[$b,$k,$h,$q] transpose(w), dimensions={0,3,1,2}"
               " all = ($T$O, $T[$b,$k,$h,$q]) tuple(out, turned)"},
      {.why = "a bias's gradient, of which an optimizer makes two results",
       .tail = Gradient() + " step = $F$S multiply(dkept, fills)  moment = $F$S abs(dkept)"
                            " some = ($T[$b,$h,$q,$d], $F$S, $F$S) tuple(dq, step, moment)",
       .kernels = 3},
  };
  for (Case c : cases) {
    c.queries = 70;
    c.keys = 99;
    c.term_kernels = 1;
    ExpectAccurate(c, TinyGpu());
  }
}

TEST(AttentionTest, WidensAMatrixForWeightsInF32) {
  const std::string output = R"(
    p = $F$S divide(e, totals)  wide = $F[$b,$k,$h,$e] convert(v)
    out = $F[$b,$h,$q,$e] dot(p, wide), lhs_batch_dims={0,1}, lhs_contracting_dims={3},
        rhs_batch_dims={0,2}, rhs_contracting_dims={1})";
  for (const auto& [type, queries] : {std::pair("bf16", 70), {"f16", 70}, {"bf16", 1}}) {
    // Whole numbers have exact scores, so all the error is that of the weights.
    const Case c{.type = type,
                 .queries = queries,
                 .keys = 90,
                 .depth = 16,
                 .width = 24,
                 .scores = "x = $F$S copy(scaled)",
                 .output = output};
    const Module module = ParseOrDie(Text(c));
    const Compiled compiled = Compile(module, {.target = TinyGpu()}).value();
    EXPECT_THAT(StepKinds(compiled.plan), testing::ElementsAre("attention"));
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module), queries == 1 ? 0x1p-16 : 0x1p-11));
  }
}

TEST(AttentionTest, SplitsTheQueriesOfFewKeys) {
  const Case c{.heads = 1,
               .queries = 2100,
               .keys = 24,
               .depth = 16,
               .width = 16,
               .mask = Band(1500, 0),
               .tail = Gradient(),
               .kernels = 4};
  ExpectAccurate(c, TinyGpu());
  const Compiled compiled = Compile(ParseOrDie(Text(c)), {.assemble = false}).value();
  for (const launch::Kernel& kernel : compiled.plan.kernels()) {
    EXPECT_TRUE(kernel.blocks() > 1 || !kernel.name().starts_with("attention"));
  }
}

TEST(AttentionTest, FusesAGradientWhoseOutputIsNotNeeded) {
  const std::string tail = Gradient() + " some = ($T[$b,$h,$q,$d], $T[$b,$h,$k,$e]) tuple(dq, dv)";
  ExpectAccurate({.heads = 1, .tail = tail, .kernels = 4}, TinyGpu());
}

TEST(AttentionTest, RoundsAsTheModuleDoesWhereThatDecides) {
  const Case cases[] = {
      {.why = "a quotient meets a step",
       .type = "f32",
       .scores = "prime = $F[] constant(41)  primes = $F$S broadcast(prime), dimensions={}"
                 " many = $F$S multiply(widened, primes)  few = $F$S divide(many, primes)"
                 " x = $F$S floor(few)"},
      {.why = "a narrow fill absorbs the scores of a masked row",
       .softmax_type = "bf16",
       .mask = Band(1000, -70),
       .fill = "-10000",
       .scores = "bias = $F$S select(keep, zeros, fills)  x = $F$S add(scaled, bias)"},
      {.why = "a fill overflows a narrow type",
       .mask = Band(1000, -70),
       .scores = "kept = $F$S select(keep, scaled, fills)  short = f16$S convert(kept)"
                 " x = $F$S convert(short)"},
  };
  for (const Case& c : cases) {
    const Module module = ParseOrDie(Text(c));
    const Compiled compiled = Compile(module, {.target = TinyGpu(), .assemble = false}).value();
    EXPECT_EQ(AttentionSteps(compiled), 1) << c.why;
    EXPECT_TRUE(Agrees(module, compiled, SmallArguments(module), 0.02)) << c.why;
  }
}

TEST(AttentionTest, RandomSpellingsFuseAndAreExact) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const RandomCase test = MakeRandomAttention(seed);
    SCOPED_TRACE(
        fmt::format("seed {}\n{}", seed, formats::PrintModule(test.module).substr(0, 6000)));
    Target target = seed % 3 == 0 ? H100() : TinyGpu();
    target.sm = seed % 2 == 0 ? 90 : 80;
    target.shared_bytes_per_block = ParseTarget(target.name())->shared_bytes_per_block;
    const auto compiled = Compile(test.module, {.target = target, .assemble = false});
    ASSERT_TRUE(compiled.ok()) << compiled.status();
    // A constant's views are folded, which hides that two products have the same operand.
    const auto is_table = [](const auto& x) {
      return x->opcode == Opcode::kConstant && x->shape.element_count() > 16;
    };
    EXPECT_TRUE(AttentionSteps(*compiled) > 0 ||
                std::ranges::any_of(test.module.entry->instructions, is_table));
    EXPECT_TRUE(Agrees(test.module, *compiled, test.arguments));
  }
}

TEST(AttentionTest, LeavesNearMissesAlone) {
  const Case cases[] = {
      {.why = "the scores are a result", .tail = "all = ($T$O, $F$S) tuple(out, x)"},
      {.why = "the weights of one query are a result, and far smaller than the keys",
       .queries = 1,
       .tail = "all = ($T$O, $T$S) tuple(out, w)"},
      {.why = "two values of the scores' size are results",
       .tail = "all = ($T$O, $F$S, $T$S) tuple(out, e, w)"},
      {.why = "the maximum of another row",
       .maxima = "maxima = $F$S broadcast(highest), dimensions={0,1,3}"},
      {.why = "a softmax that weighs nothing by itself",
       .output = "share = $F$S divide(e, totals)  p = $F$S subtract(share, scales)" +
                 std::string(kWeigh)},
      {.why = "a term at the maximum that does not cancel",
       .tail = Gradient(ThroughMaximum("terms"))},
      {.why = "f64", .type = "f64", .softmax_type = "f64"},
  };
  const auto steps = [](const Case& c, CompileOptions options) {
    options.assemble = false;
    return AttentionSteps(Compile(ParseOrDie(Text(c)), options).value());
  };
  for (const Case& c : cases) EXPECT_EQ(steps(c, {}), 0) << c.why;
  EXPECT_EQ(steps({}, {.config = {.precision = Precision::kHighest}}), 0);
  EXPECT_EQ(steps({}, {.target = ParseTarget("sm_75").value()}), 0);
}

TEST(AttentionTest, SkipsMaskedTilesAndCountsTheRest) {
  // Keys and values have 1 MiB each, the least for which every pass counts.
  const Case c{
      .heads = 1, .queries = 512, .keys = 4096, .depth = 128, .width = 128, .mask = Band(40, 0)};
  const Module module = ParseOrDie(Text(c));
  const auto compiled = Compile(module, {.target = TinyGpu(), .assemble = false});
  ASSERT_TRUE(compiled.ok()) << compiled.status();
  emulator::Traffic traffic;
  int64_t bytes = 0;
  const auto keep = [&](const LaunchReport& report) {
    traffic = report.traffic;
    bytes += traffic.global_bytes_read + traffic.global_bytes_written;
  };
  ASSERT_TRUE(Emulate(*compiled, NormalArguments(module), {.on_launch = keep}).ok());
  // Of four blocks of 128 queries, the first visits two tiles of 64 keys and values, the others
  // three. Of every other value a block reads only its size, which a reduction has found.
  constexpr int64_t kSizesRead = (4 * 4096 - 11 * 64) * 2;
  EXPECT_THAT(StepKinds(compiled->plan), testing::ElementsAre("rows", "attention"));
  EXPECT_EQ(traffic.global_bytes_read, (512 + 11 * 64 * 2) * 128 * 2 + kSizesRead);
  // So small an array counts once.
  EXPECT_EQ(compiled->plan.bytes_moved(), bytes - kSizesRead + 4096 * 2);
  EXPECT_EQ(traffic.bank_conflicts, 0);
}

TEST(AttentionTest, DecodingReadsMaskedValuesButNoMaskedKeys) {
  const Case c{.heads = 8, .queries = 1, .keys = 1024, .mask = UpTo(200)};
  const Module module = ParseOrDie(Text(c));
  const auto compiled = Compile(module, {.target = TinyGpu(), .assemble = false});
  ASSERT_TRUE(compiled.ok()) << compiled.status();
  int64_t bytes = 0;
  const auto count = [&](const LaunchReport& report) { bytes += report.traffic.global_bytes_read; };
  ASSERT_TRUE(Emulate(*compiled, NormalArguments(module), {.on_launch = count}).ok());
  EXPECT_NEAR(bytes / (8.0 * 32 * 2), 256 + 1024, 8);
}

TEST(AttentionTest, SeesThroughTheSpellingsOfAMask) {
  const std::string numbers = std::string(kCausal) + " kept = $F$S convert(keep)";
  const auto added = [](std::string_view bias) {
    return fmt::format(
        "one = $F[] constant(1)  ones = $F$S broadcast(one), dimensions={{}} {}"
        " x = $F$S add(scaled, bias)",
        bias);
  };
  const Case cases[] = {
      {.why = "select"},
      {.why = "added", .fill = "-1e9", .scores = added("bias = $F$S select(keep, zeros, fills)")},
      {.why = "one less the mask",
       .mask = numbers,
       .fill = "-1e9",
       .scores = added("rest = $F$S subtract(ones, kept)  bias = $F$S multiply(rest, fills)")},
      {.why = "one less the mask in integers, beside a bias that grows with the distance",
       .fill = "-1e9",
       .scores = added("unit = s32[] constant(1)  units = s32$S broadcast(unit), dimensions={}"
                       " kept = s32$S convert(keep)  rest = s32$S subtract(units, kept)"
                       " wide = $F$S convert(rest)  low = $F$S multiply(wide, fills)"
                       " ahead = s32$S subtract(key, row)  distance = $F$S convert(ahead)"
                       " bias = $F$S add(low, distance)")},
      {.why = "numbers that are not zero",
       .mask = numbers,
       .scores =
           "on = pred$S compare(kept, zeros), direction=NE  x = $F$S select(on, scaled, fills)"},
      {.why = "a slice of numbers",
       .mask = "down = s32[$b,$h,9000,9000] iota(), iota_dimension=2"
               " across = s32[$b,$h,9000,9000] iota(), iota_dimension=3"
               " all = pred[$b,$h,9000,9000] compare(down, across), direction=GE"
               " ones = $F[$b,$h,9000,9000] convert(all)"
               " kept = $F$S slice(ones), slice={[0:$b], [0:$h], [0:$q], [0:$k]}"
               " keep = pred$S compare(kept, zeros), direction=GT",
       .scores = "bias = $F$S select(keep, zeros, fills)  x = $F$S add(scaled, bias)"},
      {.why = "numbers that are zero",
       .mask = numbers,
       .scores = "off = pred$S compare(kept, zeros), direction=EQ"
                 " x = $F$S select(off, fills, scaled)"},
  };
  const auto bytes_moved = [](Case c) {
    c.queries = c.keys = 8192;
    return Compile(ParseOrDie(Text(c)), {.assemble = false}).value().plan.bytes_moved();
  };
  const double unmasked = bytes_moved({.scores = "x = $F$S copy(scaled)"});
  for (const Case& c : cases) EXPECT_NEAR(bytes_moved(c) / unmasked, 0.52, 0.01) << c.why;
}

TEST(AttentionTest, ReadsAMaskedFactorOnlyIfItMayNotBeFinite) {
  const auto bytes_moved = [](std::string_view factor) {
    const Case c{.queries = 4096,
                 .keys = 4096,
                 .output = fmt::format("{} gated = $F$S multiply(e, factor) {}", factor,
                                       NormaliseFirst("gated"))};
    return Compile(ParseOrDie(Text(c)), {.assemble = false}).value().plan.bytes_moved();
  };
  const double selected = bytes_moved(
      "alive = pred$S parameter(3)  one = $F$S convert(alive)  factor = $F$S divide(one, scales)");
  const double loaded = bytes_moved("small = f8e5m2$S parameter(3)  factor = $F$S convert(small)");
  EXPECT_NEAR((loaded - selected) / (2 * 4096 * 4096), 0.5, 0.02);
}

TEST(AttentionTest, AConstantBandBecomesPositions) {
  for (const bool has_hole : {false, true}) {
    std::string table;
    for (int row = 0; row < 100; ++row) {
      table += row == 0 ? "{" : ",{";
      for (int key = 0; key < 200; ++key) {
        const bool keeps = key - row <= 9 && row - key < 30 && !(has_hole && row + key == 150);
        table += fmt::format("{}{}", key == 0 ? "" : ",", keeps);
      }
      table += "}";
    }
    const Case c{.why = has_hole ? "not a band" : "a band",
                 .queries = 100,
                 .mask = "table = pred[$q,$k] constant({" + table +
                         "})  keep = pred$S broadcast(table), dimensions={2,3}"};
    ExpectAccurate(c, TinyGpu());
    const Compiled compiled = Compile(ParseOrDie(Text(c)), {.assemble = false}).value();
    EXPECT_EQ(compiled.plan.constant_bytes() >= 100 * 200, has_hole);
  }
}

TEST(AttentionTest, FullSizeKernelsAreLean) {
  for (const auto& [name, features] : {std::pair("sm_80", 128), {"sm_90", 64}, {"sm_120", 64}}) {
    const Case c{.batch = 4,
                 .heads = 16,
                 .queries = 1024,
                 .keys = 1024,
                 .depth = features,
                 .width = features,
                 .tail = Gradient()};
    const auto compiled = Compile(ParseOrDie(Text(c)), {.target = ParseTarget(name).value()});
    ASSERT_TRUE(compiled.ok()) << compiled.status();
    EXPECT_EQ(AttentionSteps(*compiled), features == 64 ? 4 : 5);
    EXPECT_LE(compiled->plan.temp_bytes(), 16 << 20);
    for (const KernelResources& kernel : compiled->resources) {
      EXPECT_EQ(kernel.spill_bytes, 0) << name << " " << kernel.name;
    }
  }
}

}  // namespace
}  // namespace hlod::attention_cases
