// Expands the abbreviations in a case, and joins its pieces into a module.
#include "tests/gpu/codegen/attention_cases.h"

#include <algorithm>
#include <utility>

#include "support/format.h"
#include "tests/util/hlo.h"

namespace hlod::attention_cases {
namespace {

constexpr char kGradient[] = R"(
  g = $T$O parameter(3)
  dw = $T$S dot(g, v), lhs_batch_dims={0,2}, lhs_contracting_dims={3},
      rhs_batch_dims={0,2}, rhs_contracting_dims={3}
  dwide = $F$S convert(dw)
  {}
  direct = $F$S divide(dp, totals)
  square = $F$R multiply(total, total)
  squares = $F$S broadcast(square), dimensions={0,1,2}
  shrunk = $F$S divide(dp, squares)
  terms = $F$S multiply(shrunk, e)
  shift = $F$R reduce(terms, zero), dimensions={3}, to_apply=sum
  shifts = $F$S broadcast(shift), dimensions={0,1,2}
  de = $F$S subtract(direct, shifts)
  dx = $F$S multiply(de, e)
  {}
  dscaled = $F$S multiply(dkept, scales)
  ds = $T$S convert(dscaled)
  dq = $T[$b,$h,$q,$d] dot(ds, k), lhs_batch_dims={0,1}, lhs_contracting_dims={3},
      rhs_batch_dims={0,2}, rhs_contracting_dims={1}
  dk = $T[$b,$h,$k,$d] dot(ds, q), lhs_batch_dims={0,1}, lhs_contracting_dims={2},
      rhs_batch_dims={0,2}, rhs_contracting_dims={1}
  dv = $T[$b,$h,$k,$e] dot(w, g), lhs_batch_dims={0,1}, lhs_contracting_dims={2},
      rhs_batch_dims={0,2}, rhs_contracting_dims={1}
  all = ($T$O, $T[$b,$h,$q,$d], $T[$b,$h,$k,$d], $T[$b,$h,$k,$e]) tuple(out, dq, dk, dv))";

}  // namespace

std::string Gradient(std::string_view dkept, std::string_view dp) {
  std::string text = kGradient;
  for (const std::string_view piece : {dp, dkept}) text.replace(text.find("{}"), 2, piece);
  return text;
}

std::string ThroughMaximum(std::string_view terms) {
  return fmt::format(R"(
    is_highest = pred$S compare(x, maxima), direction=EQ
    places = $F$S convert(is_highest)
    count = $F$R reduce(places, zero), dimensions={{3}}, to_apply=sum
    opposite = $F$S negate({})
    drow = $F$R reduce(opposite, zero), dimensions={{3}}, to_apply=sum
    column = $F[$b,$h,$q,1] reshape(drow)
    dmax = $F$R reduce(column, zero), dimensions={{3}}, to_apply=sum
    each = $F$R divide(dmax, count)
    spread = $F$S broadcast(each), dimensions={{0,1,2}}
    term = $F$S multiply(spread, places)
    whole = $F$S add(dx, term)
    dkept = $F$S select(keep, whole, zeros))",
                     terms);
}

std::string NormaliseFirst(std::string_view exponentials) {
  return fmt::format(" p = $F$S divide({}, totals) {}", exponentials, kWeigh);
}

std::string Band(int behind, int ahead) {
  return fmt::format(R"(
    offset = s32$S subtract(key, row)
    low = s32[] constant({})   lows = s32$S broadcast(low), dimensions={{}}
    high = s32[] constant({})  highs = s32$S broadcast(high), dimensions={{}}
    from = pred$S compare(offset, lows), direction=GE
    to = pred$S compare(offset, highs), direction=LE
    keep = pred$S and(from, to))",
                     -behind, ahead);
}

std::string Text(const Case& c) {
  std::string text = fmt::format(R"(
    HloModule m
    sum {{ a = $F[] parameter(0)  b = $F[] parameter(1)  ROOT c = $F[] add(a, b) }}
    max {{ a = $F[] parameter(0)  b = $F[] parameter(1)  ROOT c = $F[] maximum(a, b) }}
    ENTRY main {{
      {}
      v = $T[$b,$k,$h,$e] parameter(2)
      zero = $F[] constant(0)      zeros = $F$S broadcast(zero), dimensions={{}}
      scale = $F[] constant(0.1875)  scales = $F$S broadcast(scale), dimensions={{}}
      fill = $F[] constant({})     fills = $F$S broadcast(fill), dimensions={{}}
      row = s32$S iota(), iota_dimension=2
      key = s32$S iota(), iota_dimension=3
      {}
      s = $T$S dot(q, k), lhs_batch_dims={{0,2}}, lhs_contracting_dims={{3}},
          rhs_batch_dims={{0,2}}, rhs_contracting_dims={{3}}
      widened = $F$S convert(s)
      scaled = $F$S multiply(widened, scales)
      {}
      lowest = $F[] constant(-inf)
      highest = $F$R reduce(x, lowest), dimensions={{3}}, to_apply=max
      {}
      below = $F$S subtract(x, maxima)
      e = $F$S exponential(below)
      total = $F$R reduce(e, zero), dimensions={{3}}, to_apply=sum
      totals = $F$S broadcast(total), dimensions={{0,1,2}}
      {}
      {}
    }})",
                                 c.inputs, c.fill, c.mask, c.scores, c.maxima, c.output, c.tail);
  const std::pair<std::string, std::string> words[] = {
      {"$S", "[$b,$h,$q,$k]"},         {"$R", "[$b,$h,$q]"},
      {"$O", "[$b,$q,$h,$e]"},         {"$T", c.type},
      {"$F", c.softmax_type},          {"$b", std::to_string(c.batch)},
      {"$h", std::to_string(c.heads)}, {"$q", std::to_string(c.queries)},
      {"$k", std::to_string(c.keys)},  {"$d", std::to_string(c.depth)},
      {"$e", std::to_string(c.width)}};
  for (const auto& [word, meaning] : words) {
    for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at)) {
      text.replace(at, word.size(), meaning);
    }
  }
  return text;
}

Literal InF64(const Literal& array) {
  if (!IsFloat(array.type())) return array;
  const Module widen =
      ParseOrDie(fmt::format("x = {} parameter(0)  y = {} convert(x)", ToString(array.shape()),
                             ToString(Shape::Array(Type::kF64, array.dims()))));
  return EvaluateLeaves(widen, {array}).value()[0];
}

int64_t AttentionSteps(const Compiled& compiled) {
  return std::ranges::count(StepKinds(compiled.plan), "attention");
}

}  // namespace hlod::attention_cases
