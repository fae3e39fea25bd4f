// Attention as HLO text, put together from pieces that a test can replace.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tests/gpu/codegen/harness.h"

namespace hlod::attention_cases {

// Pieces of HLO use these abbreviations: $T is the matrices' type and $F the softmax's, $S the
// scores' dimensions and $R their rows', and $O the output's.
inline constexpr char kCausal[] = "keep = pred$S compare(row, key), direction=GE";
inline constexpr char kSelect[] = "x = $F$S select(keep, scaled, fills)";
inline constexpr char kWeigh[] = R"(
  w = $T$S convert(p)
  o = $T[$b,$h,$e,$q] dot(v, w), lhs_batch_dims={0,2}, lhs_contracting_dims={1},
      rhs_batch_dims={0,1}, rhs_contracting_dims={3}
  out = $T$O transpose(o), dimensions={0,3,1,2})";
inline constexpr char kNormaliseLast[] = R"(
  w = $T$S convert(e)
  o = $T[$b,$h,$q,$e] dot(w, v), lhs_batch_dims={0,1}, lhs_contracting_dims={3},
      rhs_batch_dims={0,2}, rhs_contracting_dims={1}
  turned = $T$O transpose(o), dimensions={0,2,1,3}
  wide = $F$O convert(turned)
  by_query = $F[$b,$q,$h] transpose(total), dimensions={0,2,1}
  divisor = $F$O broadcast(by_query), dimensions={0,1,2}
  average = $F$O divide(wide, divisor)
  out = $T$O convert(average))";
// In place of the maxima: as `logsumexp` guards them, and with a logit for each head that takes a
// share of the weight, which is `sinks` for each row.
inline constexpr char kFiniteMaxima[] = R"(
  is_finite = pred$R is-finite(highest)  none = $F$R broadcast(zero), dimensions={}
  top = $F$R select(is_finite, highest, none)  maxima = $F$S broadcast(top), dimensions={0,1,2})";
inline constexpr char kSinkMaxima[] = R"(
  top = $F$R maximum(highest, sinks)  maxima = $F$S broadcast(top), dimensions={0,1,2})";
// Both make `p`, and need the `top` of those.
inline constexpr char kFromLogarithm[] = R"(
  logarithm = $F$R log(total)  lse = $F$R add(logarithm, top)
  lses = $F$S broadcast(lse), dimensions={0,1,2}
  logs = $F$S subtract(x, lses)  p = $F$S exponential(logs))";
inline constexpr char kShareWithSink[] = R"(
  sunk = $F$R subtract(sinks, top)  lost_share = $F$R exponential(sunk)
  whole_total = $F$R add(total, lost_share)
  wholes = $F$S broadcast(whole_total), dimensions={0,1,2}  p = $F$S divide(e, wholes))";
inline constexpr char kMaskGradient[] = "dkept = $F$S select(keep, dx, zeros)";

// As JAX differentiates a softmax. `dp` takes the weights' cotangent, `dwide`, back through their
// gates, and `dkept` takes the scores', `dx`, back through their mask.
std::string Gradient(std::string_view dkept = kMaskGradient,
                     std::string_view dp = "dp = $F$S copy(dwide)");
// What JAX adds without `stop_gradient`. The gradient cancels over a row, but `terms` may not.
std::string ThroughMaximum(std::string_view terms);
std::string NormaliseFirst(std::string_view exponentials);
// Keeps the keys from `behind` before each row to `ahead` after it.
std::string Band(int behind, int ahead);

struct Case {
  std::string why;
  std::string type = "bf16";
  std::string softmax_type = "f32";
  int batch = 1;
  int heads = 2;
  int queries = 200;
  int keys = 200;
  int depth = 32;
  int width = 32;
  std::string inputs = "q = $T[$b,$q,$h,$d] parameter(0)  k = $T[$b,$k,$h,$d] parameter(1)";
  std::string mask = kCausal;
  std::string fill = "-1e30";
  std::string scores = kSelect;
  std::string maxima = "maxima = $F$S broadcast(highest), dimensions={0,1,2}";
  std::string output = NormaliseFirst("e");
  std::string tail;
  int kernels = 1;       // Of attention.
  int term_kernels = 0;  // Those that give a value for each score.
};

std::string Text(const Case& c);

Literal InF64(const Literal& array);
int64_t AttentionSteps(const Compiled& compiled);

}  // namespace hlod::attention_cases
