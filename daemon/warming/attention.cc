// A kernel computes what its module says in the module's order, so this follows the arithmetic of
// `jax.nn.dot_product_attention` and of its derivative, in JAX 0.12.
#include "daemon/warming/attention.h"

#include <cmath>
#include <utility>

#include <absl/strings/str_replace.h>

#include "support/format.h"

namespace hlod {
namespace {

// How many, and the features of each.
constexpr std::pair<int, int> kUsualHeads[] = {{8, 64},  {12, 64},  {16, 64},
                                               {32, 64}, {16, 128}, {32, 128}};

// $T is the matrices' type. $M are their dimensions, $H the same with heads first, $F with features
// before positions, and $S those of the scores. $KEEP is the mask.
constexpr char kText[] = R"(
add { ROOT sum = add(f32[] parameter(0), f32[] parameter(1)) }
max { ROOT larger = maximum(f32[] parameter(0), f32[] parameter(1)) }
ENTRY main {
  q = $T$M parameter(0)  k = $T$M parameter(1)  v = $T$M parameter(2)  dout = $T$M parameter(3)
  zero = f32[] constant(0)  lowest = f32[] constant(-inf)
  products = f32$S dot(q, k), $BY_HEADS, lhs_contracting_dims={3}, rhs_contracting_dims={3}$EXACT
  scale = f32$S broadcast(f32[] constant($SCALE)), dimensions={}
  scaled = multiply(products, scale)
  query = s32$S iota(), iota_dimension=2  key = s32$S iota(), iota_dimension=3
  causal = compare(query, key), direction=GE
  all = pred$S broadcast(pred[] constant(true)), dimensions={}
  fill = f32$S broadcast(f32[] constant(-2.38197633e38)), dimensions={}
  x = select($KEEP, scaled, fill)
  maximum = reduce(x, lowest), dimensions={3}, to_apply=max
  maxima = f32$S broadcast(maximum), dimensions={0,1,2}
  e = exponential(subtract(x, maxima))
  total = reduce(e, zero), dimensions={3}, to_apply=add
  totals = f32$S broadcast(total), dimensions={0,1,2}
  p = divide(e, totals)
  w = $T$S convert(p)
  o = $T$F dot(v, w), lhs_batch_dims={0,2}, rhs_batch_dims={0,1}, lhs_contracting_dims={1},
      rhs_contracting_dims={3}
  out = transpose(o), dimensions={0,3,1,2}

  dw = $T$S dot(dout, v), $BY_HEADS, lhs_contracting_dims={3}, rhs_contracting_dims={3}
  gv = $T$F dot(dout, w), lhs_batch_dims={0,2}, rhs_batch_dims={0,1}, lhs_contracting_dims={1},
      rhs_contracting_dims={2}
  dv = transpose(gv), dimensions={0,3,1,2}
  dp = f32$S convert(dw)
  own = multiply(p, dp)
  shared = reduce(negate(own), zero), dimensions={3}, to_apply=add
  spread = f32$S broadcast(shared), dimensions={0,1,2}
  dx = add(own, multiply(p, spread))
  zeros = f32$S broadcast(zero), dimensions={}
  ds = multiply(select($KEEP, dx, zeros), scale)
  gk = f32$H dot(ds, q), $TO_HEADS, lhs_contracting_dims={2}, rhs_contracting_dims={1}$EXACT
  tk = transpose(gk), dimensions={0,2,1,3}  dk = $T$M convert(tk)
  gq = f32$H dot(ds, k), $TO_HEADS, lhs_contracting_dims={3}, rhs_contracting_dims={1}$EXACT
  tq = transpose(gq), dimensions={0,2,1,3}  dq = $T$M convert(tq)
  ROOT results = tuple($WANTED)
})";

}  // namespace

// Batches and lengths come from the launch. These fill any GPU, in whole tiles.
std::vector<std::string> AttentionModules() {
  std::vector<std::string> modules;
  for (const std::string type : {"bf16", "f32"}) {
    for (const auto& [heads, features] : kUsualHeads) {
      const std::string text = absl::StrReplaceAll(
          kText, {{"$T", type},
                  {"$M", fmt::format("[6,1280,{},{}]", heads, features)},
                  {"$H", fmt::format("[6,{},1280,{}]", heads, features)},
                  {"$F", fmt::format("[6,{},{},1280]", heads, features)},
                  {"$S", fmt::format("[6,{},1280,1280]", heads)},
                  {"$BY_HEADS", "lhs_batch_dims={0,2}, rhs_batch_dims={0,2}"},
                  {"$TO_HEADS", "lhs_batch_dims={0,1}, rhs_batch_dims={0,2}"},
                  {"$SCALE", fmt::format("{}", 1 / std::sqrt(features))},
                  {"$EXACT", type == "bf16" ? ", algorithm=dot_bf16_bf16_f32" : ""}});
      for (const char* keep : {"all", "causal"}) {
        for (const char* results : {"out", "out, dq, dk, dv"})
          modules.push_back(absl::StrReplaceAll(text, {{"$KEEP", keep}, {"$WANTED", results}}));
      }
    }
  }
  return modules;
}

}  // namespace hlod
