// Fused attention on the inputs that its shortcuts assume away: masked rows, values that are not
// finite, dominant keys, and huge and tiny sizes. It must be as good as the same module unfused.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "support/format.h"
#include "tests/gpu/codegen/attention_cases.h"
#include "tests/random/scope.h"
#include "tests/util/hlo.h"

namespace hlod::attention_cases {
namespace {

using random::Dice;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

enum Parameter : uint8_t { kQueries, kKeys, kValues, kCotangent, kBias, kGain, kAlive, kLength };

constexpr char kInputs[] = R"(
  q = $T[$b,$q,$h,$d] parameter(0)
  bias = $F[$q,$k] parameter(4)     biases = $F$S broadcast(bias), dimensions={2,3}
  gain = $F[$k] parameter(5)        gains = $F$S broadcast(gain), dimensions={3}
  alive = pred$S parameter(6)
  length = s32[] parameter(7)       lengths = s32$S broadcast(length), dimensions={}
  tenth = $F[] constant(0.125)      tenths = $F$S broadcast(tenth), dimensions={}
  other = $F[] constant(-30000)     others = $F$S broadcast(other), dimensions={}
)";

struct Piece {
  std::string text;
  std::string gradient;
};

// Each makes `raw` from `scaled`.
const std::vector<Piece>& Maskings() {
  static const std::vector<Piece> maskings = {
      {"raw = $F$S select(keep, scaled, fills)", kMaskGradient},
      {"added = $F$S select(keep, zeros, fills)  raw = $F$S add(scaled, added)",
       "dkept = $F$S copy(dx)"},
      {"biased = $F$S add(scaled, biases)  added = $F$S select(keep, zeros, fills)"
       " raw = $F$S add(biased, added)",
       "dkept = $F$S copy(dx)"},
      {"kept = $F$S select(keep, scaled, fills)  raw = $F$S add(kept, biases)", kMaskGradient},
      {"early = pred$S compare(row, key), direction=GE  kept = $F$S select(early, scaled, others)"
       " raw = $F$S select(keep, kept, fills)",
       "both = pred$S and(keep, early)  dkept = $F$S select(both, dx, zeros)"},
      {"early = pred$S compare(row, key), direction=GE  kept = $F$S select(early, scaled, fills)"
       " added = $F$S select(keep, zeros, fills)  raw = $F$S add(kept, added)",
       "dkept = $F$S select(early, dx, zeros)"},
      {"capped = $F$S tanh(scaled)  added = $F$S select(keep, zeros, fills)"
       " raw = $F$S add(capped, added)",
       "slope = $F$S multiply(capped, capped)  lost = $F$S multiply(dx, slope)"
       " dkept = $F$S subtract(dx, lost)"},
  };
  return maskings;
}

// Each makes `out` from `e`.
const std::vector<Piece>& Weighings() {
  const auto then = [](std::string_view text) {
    return fmt::format("share = $F$S divide(e, totals) {} {}", text, kWeigh);
  };
  const std::string same = "dp = $F$S copy(dwide)";
  static const std::vector<Piece> weighings = {
      {NormaliseFirst("e"), same},
      {then("is_real = pred$S compare(row, lengths), direction=LT  p = $F$S select(is_real, share, "
            "zeros)"),
       "dp = $F$S select(is_real, dwide, zeros)"},
      {kNormaliseLast, same},
      {then("p = $F$S select(keep, share, zeros)"), "dp = $F$S select(keep, dwide, zeros)"},
      {then("more = $F$S divide(share, tenths)  p = $F$S select(alive, more, zeros)"),
       "less = $F$S select(alive, dwide, zeros)  dp = $F$S divide(less, tenths)"},
      {then("p = $F$S multiply(share, gains)"), "dp = $F$S multiply(dwide, gains)"},
      {then("gained = $F$S multiply(share, gains)  p = $F$S select(keep, gained, zeros)"),
       "less = $F$S select(keep, dwide, zeros)  dp = $F$S multiply(less, gains)"},
      {"gated = $F$S select(keep, e, zeros)"
       " mass = $F$R reduce(gated, zero), dimensions={3}, to_apply=sum"
       " masses = $F$S broadcast(mass), dimensions={0,1,2}  p = $F$S divide(gated, masses)" +
           std::string(kWeigh),
       same},
      {"padded = $F$S add(totals, tenths)  p = $F$S divide(e, padded)" + std::string(kWeigh), same},
  };
  return weighings;
}

// Each makes `maxima`, and then `out`.
struct Shifting {
  std::string maxima;
  std::string output;
};
const std::vector<Shifting>& Shiftings() {
  const std::string weigh = kWeigh;
  const std::string sinks =
      "corner = $F[$q,1] slice(bias), slice={[0:$q], [0:1]}  sinks = $F$R reshape(corner)";
  const std::string gated = " masked = $F$S select(keep, p, zeros)  w = $T$S convert(masked)" +
                            weigh.substr(weigh.find("\n  o ="));
  static const std::vector<Shifting> shiftings = {
      {kFiniteMaxima, kFromLogarithm + weigh},     {sinks + kSinkMaxima, kShareWithSink + weigh},
      {kFiniteMaxima, kFromLogarithm + gated},     {sinks + kSinkMaxima, kShareWithSink + gated},
      {kFiniteMaxima, "p = $F$S copy(e)" + weigh}, {kFiniteMaxima, NormaliseFirst("e")},
  };
  return shiftings;
}

struct Trial {
  Case c;
  Target target = TinyGpu();
  bool has_gradient = false;
  bool has_transposed_keys = false;
  std::string results;  // Their shapes.
};

Trial RandomTrial(Dice& dice, uint64_t seed) {
  Trial trial;
  Case& c = trial.c;
  c.type = dice.OneOf({"bf16", "f16", "f32"});
  if (dice.OneIn(4)) c.softmax_type = c.type;
  c.heads = 1;
  c.depth = c.width = 16;
  c.queries = dice.OneOf({40, 70, 130});
  c.keys = dice.OneOf({100, 136, 200});
  if (seed % 4 == 1) {  // Decoding, in splits.
    trial.target = H100();
    c.queries = dice.OneOf({1, 3});
    c.keys = dice.OneOf({300, 640});
  } else if (seed % 16 == 2) {  // Enough for a reduction to find the sizes of the matrices.
    c.queries = c.keys = 260;
  }
  trial.has_gradient = seed % 2 == 0 || seed % 8 == 5;
  trial.has_transposed_keys = dice.OneIn(3);

  c.inputs = std::string(kInputs) + (trial.has_gradient ? "" : "g = $T$O parameter(3)");
  c.inputs += trial.has_transposed_keys
                  ? " turned_keys = $T[$b,$d,$h,$k] parameter(1)"
                    " k = $T[$b,$k,$h,$d] transpose(turned_keys), dimensions={0,3,2,1}"
                  : " k = $T[$b,$k,$h,$d] parameter(1)";
  c.mask = dice.OneOf<std::string>({kCausal, Band(1000, -20), Band(30, 0),
                                    "keep = pred$S compare(key, lengths), direction=LT",
                                    "keep = pred$S compare(key, lengths), direction=GE"});
  c.fill = c.softmax_type == "f16" ? dice.OneOf({"-inf", "-65504", "-10000"})
                                   : dice.OneOf({"-inf", "-3.38e38", "-1e30", "-1e9"});
  const Piece& masking = Maskings()[seed % Maskings().size()];
  const Piece& weighing = Weighings()[seed % Weighings().size()];
  c.scores = masking.text + " x = $F$S copy(raw)";
  c.output = weighing.text;
  c.tail = trial.has_gradient ? Gradient(masking.gradient, weighing.gradient)
                              : "all = ($T$O) tuple(out)";
  trial.results =
      trial.has_gradient ? "($T$O, $T[$b,$h,$q,$d], $T[$b,$h,$k,$d], $T[$b,$h,$k,$e])" : "($T$O)";
  return trial;
}

// With exponentials that are not taken from the maximum. The totals are a result too, and so is a
// gradient's sum over the batch.
Trial ShiftedTrial(Dice& dice, uint64_t seed) {
  Trial trial = RandomTrial(dice, seed);
  Case& c = trial.c;
  const Shifting& shifting = Shiftings()[seed / 2 % Shiftings().size()];
  c.queries = std::max(c.queries, 5);  // With fewer, these are not worth fusing.
  c.maxima = shifting.maxima;
  c.output = shifting.output;
  c.tail = "all = ($T$O, $F$R) tuple(out, total)";
  trial.results = "($T$O, $F$R)";
  if (!trial.has_gradient) return trial;
  c.tail = Gradient(Maskings()[seed % Maskings().size()].gradient);
  c.tail.replace(c.tail.find("all = "), std::string::npos,
                 "dbias = $F[$q,$k] reduce(dkept, zero), dimensions={0,1}, to_apply=sum all = ");
  trial.results = "($T$O, $F$R, $T[$b,$h,$q,$d], $T[$b,$h,$k,$e], $F[$q,$k])";
  c.tail += trial.results + " tuple(out, total, dq, dv, dbias)";
  return trial;
}

// In f64, but a masked score is rounded as the module says, since its fill absorbs it.
Module Exact(Case c) {
  c.scores.replace(c.scores.find("x = $F$S copy(raw)"), std::string::npos,
                   fmt::format("limit = $F[] constant(-5000)"
                               " limits = $F$S broadcast(limit), dimensions={{}}"
                               " is_low = pred$S compare(raw, limits), direction=LT"
                               " short = {}$S convert(raw)  long = $F$S convert(short)"
                               " x = $F$S select(is_low, long, raw)",
                               c.softmax_type));
  c.type = c.softmax_type = "f64";
  return ParseOrDie(Text(c));
}

// Returning the scores keeps attention from being fused.
Module Unfused(Trial trial) {
  trial.c.tail += " both_results = (" + trial.results + ", $F$S) tuple(all, x)";
  return ParseOrDie(Text(trial.c));
}

void Set(Literal& array, int64_t position, double value) {
  const Literal scalar = Literal::FromDouble(array.type(), value);
  std::ranges::copy(scalar.bytes(), &array.mutable_bytes()[position * scalar.bytes().size()]);
}

void Scale(Literal& array, double factor) {
  for (int64_t i = 0; i < array.element_count(); ++i) Set(array, i, array.DoubleAt(i) * factor);
}

double Largest(const Literal& array) { return array.type() == Type::kF16 ? 6e4 : 3e38; }

// Changes ordinary arguments in one of several ways, and says how.
std::string MakeExtreme(std::vector<Literal>& arguments, const Trial& trial, int way, Dice& dice) {
  const Case& c = trial.c;
  Set(arguments[kLength], 0, dice.OneOf({0, 5, c.keys / 3, c.keys - 5, c.keys}));
  const auto plant = [&](Parameter parameter, double value) {
    const int64_t position = dice.Below(arguments[parameter].element_count());
    Set(arguments[parameter], position, value);
    return fmt::format("{} at {} of parameter {}", value, position, static_cast<int>(parameter));
  };
  if (way <= kGain) {
    return plant(static_cast<Parameter>(way), dice.OneOf({kNan, kInfinity, -kInfinity}));
  }
  switch (way - kGain) {
    case 1: {
      const Parameter parameter = dice.OneOf({kQueries, kKeys, kBias});
      return plant(parameter,
                   std::min(Largest(arguments[parameter]) / 8, dice.OneOf({1e11, 1e33})));
    }
    case 2: {
      const double lead = dice.OneOf({8, 11, 14});
      Scale(arguments[kKeys], 0.5);
      for (int64_t query = 0; query < c.queries; ++query)
        Set(arguments[kQueries], query * c.depth, 8);
      for (int64_t key = 0; key < c.keys; ++key) {
        Set(arguments[kKeys], trial.has_transposed_keys ? key : key * c.depth,
            key == 0 ? lead / (8 * 0.1875) : 0);
      }
      return fmt::format("the first key leads by {}", lead);
    }
    case 3: {
      // A mean of these fits its type, though their sum does not.
      Scale(arguments[kQueries], 0.125);
      const Parameter parameter = dice.OneOf({kValues, kGain});
      const double size = Largest(arguments[kValues]) / 2;
      const double factor =
          parameter == kGain ? std::min(4 * size, Largest(arguments[kGain])) : size;
      for (int64_t i = 0; i < arguments[parameter].element_count(); ++i) {
        Set(arguments[parameter], i,
            factor * (0.75 + std::tanh(arguments[parameter].DoubleAt(i)) / 4));
      }
      Scale(arguments[kCotangent], 1 / size);
      if (parameter == kGain) Scale(arguments[kValues], 0x1p-6);
      return fmt::format("all of parameter {} is huge", static_cast<int>(parameter));
    }
    case 4: {
      const Parameter parameter = dice.OneOf({kValues, kCotangent, kGain});
      Scale(arguments[parameter], c.type == "f16" ? 1e-3 : 1e-33);
      return fmt::format("all of parameter {} is tiny", static_cast<int>(parameter));
    }
    default:
      return "ordinary";
  }
}
constexpr int kWays = kGain + 6;

bool AreAlike(double a, double b) {
  return a == b || (std::isfinite(a) && std::isfinite(b)) || (std::isnan(a) && std::isnan(b));
}

// What is not finite must be as the module says, or as f64 does where a narrow type overflows. The
// rest errs at most twice as much as it does unfused, plus a rounding. Large rows count no more
// than others, so that they hide nothing.
void ExpectAsGood(const Literal& got, const Literal& unfused, const Literal& said,
                  const Literal& exact, double rounding) {
  const int64_t width = got.dims().back();
  struct Squares {
    double size = 0;
    double fused = 0;
    double unfused = 0;
  };
  std::vector<Squares> rows(got.element_count() / width);
  for (int64_t i = 0; i < got.element_count(); ++i) {
    const double x = got.DoubleAt(i);
    const double want = exact.DoubleAt(i);
    ASSERT_TRUE(AreAlike(x, said.DoubleAt(i)) || AreAlike(x, want))
        << x << " at " << i << ", not " << said.DoubleAt(i) << " or " << want;
    if (!std::isfinite(x + want + unfused.DoubleAt(i))) continue;
    rows[i / width].size += want * want;
    rows[i / width].fused += std::pow(x - want, 2);
    rows[i / width].unfused += std::pow(unfused.DoubleAt(i) - want, 2);
  }
  std::erase_if(rows, [](const Squares& row) { return row.size + row.fused + row.unfused == 0; });
  if (rows.empty()) return;
  std::ranges::sort(rows, {}, &Squares::size);
  const double usual = std::max(rows[rows.size() / 2].size, 1e-100);
  Squares sum;
  for (const Squares& row : rows) {
    const double weight = 1 / std::max(row.size, usual);
    sum = {sum.size + weight * row.size, sum.fused + weight * row.fused,
           sum.unfused + weight * row.unfused};
  }
  EXPECT_LE(std::sqrt(sum.fused), 2 * std::sqrt(sum.unfused) + rounding * std::sqrt(sum.size))
      << "of " << std::sqrt(sum.size);
}

// Small products of f32 may be more exact unfused than they need be, but only one with a vector
// must.
double Rounding(const Case& c) {
  // Tensor cores may truncate every sum, of which there are three for each key.
  const double truncation = EmulatorOptions().worst_case ? 3 * c.keys * 0x1p-24 : 0;
  if (c.type == "f32") return c.queries == 1 ? 0x1p-19 + truncation : 0x1p-10;
  return c.type == "bf16" ? 0x1p-9 : 0x1p-12;
}

void RunTrial(Trial (*make)(Dice&, uint64_t), uint64_t seed) {
  Dice dice(seed);
  const Trial trial = make(dice, seed);
  const Case& c = trial.c;
  SCOPED_TRACE(fmt::format("seed {}: {} and {}, {} by {}, fill {}\n{}\n{}\n{}", seed, c.type,
                           c.softmax_type, c.queries, c.keys, c.fill, c.mask, c.scores,
                           c.output.substr(0, c.output.find('\n'))));
  const Module module = ParseOrDie(Text(c));
  const Module exact_module = Exact(c);
  const CompileOptions options = {.target = trial.target, .assemble = false};
  const StatusOr<Compiled> fused = Compile(module, options);
  const StatusOr<Compiled> unfused = Compile(Unfused(trial), options);
  ASSERT_TRUE(fused.ok() && unfused.ok()) << fused.status() << unfused.status();
  ASSERT_GT(AttentionSteps(*fused), 0);
  ASSERT_EQ(AttentionSteps(*unfused), 0);

  for (int way = 0; way < kWays; ++way) {
    if (way == kCotangent && !trial.has_gradient) continue;
    std::vector<Literal> arguments = NormalArguments(module, seed * kWays + way);
    const std::string how = MakeExtreme(arguments, trial, way, dice);
    SCOPED_TRACE(fmt::format("{}; length {}", how, arguments[kLength].IntegerAt(0)));
    std::vector<Literal> wide_arguments;
    std::ranges::transform(arguments, back_inserter(wide_arguments), InF64);
    const auto got = Emulate(*fused, arguments);
    const auto plain = Emulate(*unfused, arguments);
    const auto said = EvaluateLeaves(module, arguments);
    const auto exact = EvaluateLeaves(exact_module, wide_arguments);
    ASSERT_TRUE(got.ok() && plain.ok() && said.ok() && exact.ok()) << got.status();
    for (size_t i = 0; i < got->size(); ++i) {
      SCOPED_TRACE(fmt::format("result {}", i));
      ExpectAsGood((*got)[i], (*plain)[i], (*said)[i], (*exact)[i], Rounding(c));
    }
  }
}

TEST(AttentionExtremesTest, IsAsGoodAsUnfused) {
  for (uint64_t seed = 0; seed < 36; ++seed) RunTrial(RandomTrial, seed);
}

TEST(AttentionExtremesTest, IsAsGoodFromOtherShifts) {
  for (uint64_t seed = 0; seed < 12; ++seed) RunTrial(ShiftedTrial, seed);
}

}  // namespace
}  // namespace hlod::attention_cases
