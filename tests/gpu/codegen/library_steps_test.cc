// Calls of NVIDIA's libraries, from the real planner to the emulator: those that hlod chooses,
// those that JAX asks for, and those in modules that XLA has optimised.
#include "support/files.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using testing::Contains;
using testing::Not;

constexpr double kTolerance = 1e-5;

CompileOptions Exact(bool libraries) {
  CompileOptions options = {.assemble = false};
  options.config.precision = Precision::kHighest;
  options.config.libraries = libraries;
  return options;
}

Module Dump(std::string_view name) {
  return ParseOrDie(ReadFile(fmt::format("{}/{}.hlo", DUMPS, name)).value());
}

TEST(LibraryStepsTest, OperationsGiveTheSameWithLibrariesAndWithout) {
  constexpr std::string_view kCases[] = {
      R"(x = f32[2,8,9,9] parameter(0)  w = f32[16,8,3,3] parameter(1)
         y = f32[2,16,5,4] convolution(x, w), window={size=3x3 stride=2x2 pad=1_1x0_1},
             dim_labels=bf01_oi01->bf01)",
      R"(x = f32[2,5,5,16] parameter(0)  w = f32[3,3,8,16] parameter(1)
         y = f32[2,9,9,8] convolution(x, w), dim_labels=b01f_01oi->b01f,
             window={size=3x3 pad=1_1x1_1 lhs_dilate=2x2 rhs_reversal=1x1})",
      R"(x = c64[2,7,3] parameter(0)  w = c64[3,3,2] parameter(1)
         y = c64[2,5,2] convolution(x, w), window={size=3}, dim_labels=b0f_0io->b0f)",
      "x = c64[3,4,6] parameter(0)  y = c64[3,4,6] fft(x), fft_type=FFT, fft_length={4,6}",
      "x = c128[3,5] parameter(0)  y = c128[3,5] fft(x), fft_type=IFFT, fft_length={5}",
      "x = f32[2,3,8] parameter(0)  y = c64[2,3,5] fft(x), fft_type=RFFT, fft_length={3,8}",
      "x = c64[2,4,4] parameter(0)  y = f32[2,4,6] fft(x), fft_type=IRFFT, fft_length={4,6}",
      R"(a = f64[2,5,5] parameter(0)  b = f64[2,5,3] parameter(1)
         x = f64[2,5,3] triangular-solve(a, b), left_side=true, lower=true, transpose_a=TRANSPOSE)",
      R"(a = c128[4,4] parameter(0)  b = c128[3,4] parameter(1)
         x = c128[3,4] triangular-solve(a, b), unit_diagonal=true, transpose_a=ADJOINT)",
      R"(a = f64[2,4,9] parameter(0)
         s = f64[2,4,4] dot(a, a), lhs_batch_dims={0}, rhs_batch_dims={0},
             lhs_contracting_dims={2}, rhs_contracting_dims={2}
         u = f64[2,4,4] cholesky(s), lower=false)",
  };
  for (const std::string_view hlo : kCases) {
    const Module module = ParseOrDie(hlo);
    for (const bool libraries : {true, false}) {
      SCOPED_TRACE(fmt::format("{}\nlibraries: {}", hlo, libraries));
      ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Exact(libraries)));
      EXPECT_EQ(std::ranges::count(StepKinds(compiled.plan), "library") > 0, libraries);
      EXPECT_TRUE(Agrees(module, compiled, NormalArguments(module), kTolerance));
    }
  }
}

TEST(LibraryStepsTest, AConvolutionsWorkspaceIsNotTraffic) {
  const Module module = ParseOrDie(R"(
      x = f32[2,8,8,16] parameter(0)  w = f32[16,3,3,16] parameter(1)
      y = f32[2,8,8,16] convolution(x, w), window={size=3x3 pad=1_1x1_1},
          dim_labels=b01f_o01i->b01f)");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module));
  EXPECT_THAT(StepKinds(compiled.plan), testing::ElementsAre("library"));
  EXPECT_EQ(compiled.plan.bytes_moved(), 4 * (2 * 2 * 8 * 8 * 16 + 16 * 3 * 3 * 16));
}

TEST(LibraryStepsTest, SolversAsJaxCallsThem) {
  const Module module = Dump("solvers");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Exact(true)));
  EXPECT_THAT(StepKinds(compiled.plan), Contains("library"));
  const std::vector<Literal> arguments = NormalArguments(module);
  EXPECT_TRUE(Agrees(module, compiled, arguments, kTolerance));
  // These two results multiply the factors of QR and SVD together again.
  ASSERT_OK_AND_ASSIGN(const std::vector<Literal> results, Emulate(compiled, arguments));
  for (const int i : {3, 4}) EXPECT_LE(RelativeError(results[i], arguments[0]), kTolerance);
}

TEST(LibraryStepsTest, SolverCallsThatBecomeLoops) {
  const Module module = Dump("updates");
  ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Exact(false)));
  EXPECT_THAT(StepKinds(compiled.plan), Not(Contains("library")));
  EXPECT_TRUE(Agrees(module, compiled, NormalArguments(module), kTolerance));
}

TEST(LibraryStepsTest, RarerSolverCalls) {
  constexpr std::string_view kCases[] = {
      R"(a = f64[3,4,4] parameter(0)
         c = (f64[3,4,4], s32[3,4], s32[3]) custom-call(a), custom_call_target="cusolver_getrf_ffi")",
      R"(a = f64[2,4,3] parameter(0)  c = f64[2,4,4] parameter(1)
         alpha = f64[] parameter(2)  beta = f64[] parameter(3)
         r = f64[2,4,4] custom-call(a, c, alpha, beta), custom_call_target="cusolver_syrk_ffi")",
      R"(a = f64[2,3,3] parameter(0)  v = f64[2,3] parameter(1)
         r = (f64[2,3,3], f64[2,3]) custom-call(a, v), custom_call_target="cu_cholesky_update_ffi")",
      R"(a = c128[3,2,4,4] parameter(0)
         r = (c128[3,2,4,4], f64[3,2,4], f64[3,2,3], c128[3,2,3], s32[3,2]) custom-call(a),
             custom_call_target="cusolver_sytrd_ffi")",
      R"(a = c128[1,1] parameter(0)
         r = (c128[1,1], f64[1], f64[0], c128[0], s32[]) custom-call(a),
             custom_call_target="cusolver_sytrd_ffi")",
  };
  for (const std::string_view hlo : kCases) {
    SCOPED_TRACE(hlo);
    const Module module = ParseOrDie(hlo);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Exact(true)));
    EXPECT_TRUE(Agrees(module, compiled, NormalArguments(module), 1e-13));
  }
}

TEST(LibraryStepsTest, TheGeneralEigenproblem) {
  const struct {
    std::string_view target, type, results;
  } kCases[] = {
      {"cusolver_geev_ffi", "f64", "f64[3,5,5], c128[3,5], f64[3,5,5], f64[3,5,5]"},
      {"cuhybrid_eig_real", "f32", "f32[3,5], f32[3,5], c64[3,5,5], c64[3,5,5]"},
      {"cuhybrid_eig_comp", "c64", "c64[3,5], c64[3,5,5], c64[3,5,5]"},
  };
  for (const auto& test : kCases) {
    for (const bool left : {false, true}) {
      SCOPED_TRACE(test.target);
      const Module module = ParseOrDie(fmt::format(R"(a = {}[3,5,5] parameter(0)
          r = ({}, s32[3]) custom-call(a), custom_call_target="{}",
              backend_config={{left = {}, right = true}})",
                                                   test.type, test.results, test.target, left));
      ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, Exact(true)));
      EXPECT_TRUE(Agrees(module, compiled, NormalArguments(module), 1e-7));
    }
  }
}

TEST(LibraryStepsTest, AModuleThatXlaHasOptimisedMeansWhatItDidBefore) {
  for (const std::string name : {"products", "gelu_gradient", "batched_products", "convolutions",
                                 "strided_gradients", "grouped_gradients"}) {
    SCOPED_TRACE(name);
    const Module before = Dump(name);
    const Module after = Dump(name + ".optimised");
    const std::vector<Literal> arguments = NormalArguments(before);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(after, Exact(true)));
    EXPECT_TRUE(Agrees(before, compiled, arguments, kTolerance));
    EXPECT_TRUE(Agrees(after, compiled, arguments, kTolerance));
  }
}

}  // namespace
}  // namespace hlod
