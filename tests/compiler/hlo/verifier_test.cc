// The verifier accepts what XLA does, and names each violation.
#include "compiler/hlo/verifier.h"

#include <string>

#include <gtest/gtest.h>

#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

Status VerifyRoot(std::string_view root) {
  return Verify(ParseUnverifiedOrDie(std::string(R"(
    sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    less { a = f32[] parameter(0)  b = f32[] parameter(1)
           ROOT c = pred[] compare(a, b), direction=LT }
    same { ROOT a = f32[4] parameter(0) }
    ENTRY main {
      s = f32[] parameter(0)       v = f32[4] parameter(1)   m = f32[3,4] parameter(2)
      i = s32[] parameter(3)       ids = s32[2] parameter(4) p = pred[] parameter(5)
      q = f32[4,4] parameter(6)    z = c64[4] parameter(7)   image = f32[1,4,4] parameter(8)
      key = u64[2] parameter(9)    d = f32[<=4] parameter(10)
      t = (f32[], f32[4]) tuple(s, v)
      k = token[] after-all()
      ROOT r = )") + std::string(root) +
                                     "}"));
}

TEST(VerifierTest, AcceptsWhatXlaAccepts) {
  for (const std::string_view root : {
           "pred[] add(p, p)",
           "f32[<=4] add(d, v)",
           "f32[4] clamp(s, v, s)",
           "f32[4,3] broadcast(m), dimensions={1,0}",
           "f32[4] pad(v, s), padding=-1_-2_1",
           "u8[4,4] bitcast-convert(v)",
           "bf16[3] dot(m, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
           "f32[0] reduce-window(v, s), window={size=5}, to_apply=sum",
           "f32[6] fft(z), fft_type=IRFFT, fft_length={6}",
           "f32[8] all-gather(v), dimensions={0}, replica_groups={{0,1},{2,3}}",
           "f32[?] negate(v)",
       }) {
    EXPECT_OK(VerifyRoot(root)) << root;
  }
}

TEST(VerifierTest, NamesEachViolation) {
  const struct {
    std::string_view root, message;
  } cases[] = {
      {"f32[3] negate(v)", "`negate` gives f32[4], but the result is declared as f32[3]"},
      {"f32[4] add(v, s)", "operands of `add` differ in shape: f32[4] and f32[]"},
      {"f32[] negate(t)", "`negate` takes arrays, but `t` is (f32[], f32[4])"},
      {"s32[] sine(i)", "`sine` takes floating-point or complex elements, not s32"},
      {"f32[4] select(s, v, v)", "the condition must be pred[], not f32[]"},
      {"f32[4] reduce-precision(v), exponent_bits=0, mantissa_bits=1",
       "exponent_bits 0 is out of range"},
      {"f32[5] reshape(v)", "f32[4] has 4 elements, but f32[5] has 5"},
      {"f32[5] bitcast(v)", "`bitcast` changes the size: f32[4] to f32[5]"},
      {"f64[] bitcast-convert(v)", "the last dimension of f32[4] must be 2 to make one f64"},
      {"f32[4,4] broadcast(q), dimensions={1,1}", "dimension 1 appears twice in `dimensions`"},
      {"s32[4] iota(), iota_dimension=1", "dimension 1 in `dimensions` is out of range for rank 1"},
      {"f32[3,4] transpose(m), dimensions={0,0}",
       "{0,0} does not permute the dimensions of f32[3,4]"},
      {"f32[3] slice(v), slice={[2:5]}", "[2:5] is not a range in dimension 0 of f32[4]"},
      {"f32[0] pad(v, s), padding=-3_-3", "padding leaves dimension 0 of f32[4] with size -2"},
      {"f32[4] pad(v, s), padding=0_0_500000000000000000",
       "interior padding 500000000000000000 is too large"},
      {"f32[3,8] concatenate(m, q), dimensions={1}",
       "f32[3,4] and f32[4,4] differ outside dimension 1"},
      {"f32[5] dynamic-slice(v, i), dynamic_slice_sizes={5}",
       "the slice [5] does not fit in f32[4]"},
      {"f32[4] dynamic-update-slice(v, v, s)",
       "a start index must be an integer scalar, not f32[]"},
      {"f32[2] gather(v, ids), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, "
       "index_vector_dim=1, slice_sizes={2}",
       "dimension 0 is collapsed, so its slice size must be 1, not 2"},
      {"f32[4] scatter(v, ids, v), update_window_dims={}, inserted_window_dims={0}, "
       "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum",
       "the updates f32[4] must have dimensions [2] besides `update_window_dims`"},
      {"f32[] reduce(v, i), dimensions={0}, to_apply=sum",
       "the initial value must be f32[], not s32[]"},
      {"f32[] reduce(v, s), dimensions={0}, to_apply=less", "`less` must return f32[], not pred[]"},
      {"f32[4] reduce-window(v, s), window={size=1 stride=0}, to_apply=sum",
       "the window's stride must be at least 1, not 0"},
      {"f32[4] sort(v), dimensions={0}, to_apply=same", "`same` must take 2 parameters, not 1"},
      {"(f32[5], s32[5]) topk(v), k=5", "k=5 is out of range for f32[4]"},
      {"f32[4] dot(m, v), lhs_contracting_dims={0}, rhs_contracting_dims={0}",
       "contracting dimensions {0} of f32[3,4] and {0} of f32[4] differ in size"},
      {"f32[1,3,4] convolution(image, image), window={size=2}, dim_labels=b0f_0io->b0f",
       "the window's size is 2, but the kernel's is 1"},
      {"c64[4] fft(z), fft_type=FFT, fft_length={8}", "the operand must be c64[8], not c64[4]"},
      {"f32[3,4] cholesky(m)", "`cholesky` takes square matrices, not f32[3,4]"},
      {"f32[3,4] triangular-solve(q, m), left_side=true",
       "the right-hand side must be f32[4,4], not f32[3,4]"},
      {"f32[] get-tuple-element(t), index=2", "(f32[], f32[4]) has no element 2"},
      {"f32[4] call(s), to_apply=same", "parameter 0 of `same` must be f32[], not f32[4]"},
      {"f32[4] while(v), condition=same, body=same", "`same` must return pred[], not f32[4]"},
      {"f32[4] conditional(s, v), branch_computations={same}",
       "the selector must be s32[], not f32[]"},
      {"f32[] copy-done(t)", "`copy-done` cannot follow `tuple`"},
      {"token[] outfeed(v, s)", "operand 1 of `outfeed` must be a token, not f32[]"},
      {"s32[2] rng(i, i), distribution=rng_normal", "`rng` takes floating-point elements, not s32"},
      {"(f32[4], u32[1]) rng-bit-generator(v), algorithm=rng_philox",
       "the generator's state must be u64[2] or u64[3], not f32[4]"},
      {"f32[4] all-reduce(v), replica_groups={{0,1},{1}}, to_apply=sum",
       "`replica_groups` names 1 twice"},
      {"f32[12] all-gather(v), dimensions={0}, replica_groups={{0,1}}",
       "`all-gather` has 3 pieces for a group of 2"},
      {"f32[4] collective-permute(v), source_target_pairs={{0,1},{2,1}}",
       "the list of targets names 1 twice"},
  };
  for (const auto& [root, message] : cases) {
    EXPECT_THAT(VerifyRoot(root),
                StatusIs(StatusCode::kInvalidArgument, "in `r`: " + std::string(message)))
        << root;
  }
}

TEST(VerifierTest, GivesThePlaceAndANextStep) {
  const Status status = Verify(ParseUnverifiedOrDie(
      "x = f32[8,4] parameter(0)\nbias = f32[4] parameter(1)\nsum = f32[8,4] add(x, bias)"));
  EXPECT_EQ(LocationOf(status).line, 3);
  EXPECT_EQ(HintOf(status),
            "HLO does not broadcast implicitly; pass `bias` through `broadcast` first");
}

TEST(VerifierTest, ChecksTheProgramShapeAndDonations) {
  Module module = ParseOrDie("x = f32[4] parameter(0)  y = f32[2] slice(x), slice={[0:2]}");
  module.donations = {{0, 0}};
  EXPECT_THAT(Verify(module),
              StatusIs(StatusCode::kInvalidArgument,
                       "result 0, f32[2], cannot take the place of argument 0, f32[4]"));
  module.donations = {{0, -1}, {0, -1}};
  EXPECT_THAT(Verify(module),
              StatusIs(StatusCode::kInvalidArgument, "argument 0 is donated twice"));
  module.result_shape = ShapeOrDie("f32[3]");
  EXPECT_THAT(Verify(module), StatusIs(StatusCode::kInvalidArgument,
                                       testing::EndsWith("must return f32[3], not f32[2]")));
}

}  // namespace
}  // namespace hlod
