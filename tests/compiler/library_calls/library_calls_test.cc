// A module must mean the same before UseLibraries, to the evaluator, and after it, when the
// emulator runs its library calls.

#include "compiler/passes/libraries/library_calls.h"

#include <random>

#include <gmock/gmock.h>

#include "compiler/eval/evaluator.h"
#include "compiler/launch/library_call.h"
#include "compiler/launch/library_support.h"
#include "compiler/rewrite/dead_code.h"
#include "compiler/timing/library_work.h"
#include "gpu/emulator/emulator.h"
#include "gpu/runtime/transfer.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

StatusOr<Literal> RunLibraryCall(const Instruction& instruction, const launch::LibraryCall& call,
                                 const std::vector<Literal>& operands) {
  const std::unique_ptr<Device> device = CreateEmulator();
  const Dims& alias = instruction.list(Attr::kAliases);
  std::vector<Allocation> memory;
  std::vector<DeviceSpan> inputs;
  std::vector<DeviceSpan> outputs;
  const auto allocate = [&](const Shape& shape) {
    return memory.emplace_back(*Allocation::Create(*device, shape.byte_size())).span();
  };
  // The emulator needs no workspace.
  std::vector<Shape> shapes = instruction.shape.elements;
  if (call.has_convolution()) shapes.back().dims = {0};
  outputs.reserve(shapes.size());
  for (const Shape& shape : shapes) outputs.push_back(allocate(shape));
  for (size_t i = 0; i < operands.size(); ++i) {
    const Shape& shape = operands[i].shape();
    const bool in_place = !alias.empty() && alias[1] == i;
    RETURN_IF_ERROR(Upload(*device, operands[i], shape,
                           in_place ? outputs[alias[0]] : inputs.emplace_back(allocate(shape))));
  }
  ASSIGN_OR_RETURN(const auto operation, device->PrepareLibraryCall(call, 90, 0));
  RETURN_IF_ERROR(operation->Launch(inputs, outputs));
  // What the call leaves undefined becomes an empty tuple, which no operation takes.
  std::vector<Literal> results;
  results.reserve(shapes.size());
  for (const Shape& shape : shapes) {
    results.push_back(Download(*device, shape, outputs[results.size()]).value_or(Literal()));
  }
  return Literal::Tuple(std::move(results));
}

// Small integers, with a heavy and real diagonal in the last two dimensions if they are equal.
Literal RandomArray(const Shape& shape, std::mt19937& random) {
  const int64_t n =
      shape.rank() >= 2 && shape.dims.back() == shape.dims.end()[-2] ? shape.dims.back() : 0;
  const Type part = RealPart(shape.type);
  std::string bytes;
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    const bool diagonal = n != 0 && i / n % n == i % n;
    bytes += Literal::FromDouble(part, diagonal ? 16 : random() % 5 - 2.0).bytes();
    if (IsComplex(shape.type))
      bytes += Literal::FromDouble(part, diagonal ? 0 : random() % 5 - 2.0).bytes();
  }
  return Literal::FromBytes(shape.type, shape.dims, bytes);
}

void ExpectClose(const Literal& got, const Literal& want) {
  ASSERT_EQ(got.shape(), want.shape());
  for (size_t leaf = 0; leaf < Leaves(want).size(); ++leaf) {
    const auto parts = [&](const Literal& value) {
      const Literal& array = *Leaves(value)[leaf];
      const Type part = RealPart(array.type());
      return array.Reinterpret(part, {std::ssize(array.bytes()) / ByteWidth(part)});
    };
    const Literal a = parts(got);
    const Literal b = parts(want);
    for (int64_t i = 0; i < b.element_count(); ++i) {
      ASSERT_THAT(a.DoubleAt(i), testing::NanSensitiveDoubleNear(b.DoubleAt(i), 2e-5))
          << "element " << i << " of result " << leaf;
    }
  }
}

class LibraryCallsTest : public testing::Test {
 protected:
  // Afterwards `calls_` and `opcodes_` describe the rewritten module.
  void Check(const std::string& hlo, const std::vector<std::string_view>& given = {}) {
    SCOPED_TRACE(hlo);
    Module module = ParseOrDie(hlo);
    std::vector<Literal> arguments;
    for (const Shape& shape : module.parameter_shapes) {
      const size_t i = arguments.size();
      arguments.push_back(i < given.size() ? LiteralOrDie(given[i]) : RandomArray(shape, random_));
    }
    ASSERT_OK_AND_ASSIGN(const Literal want, eval::Evaluate(module, arguments));
    ASSERT_OK(passes::UseLibraries(module, config_, Target{.sm = 90}));
    ASSERT_OK(passes::UseCudnn(module, config_, Target{.sm = 90}));
    RemoveDeadCode(module);
    ASSERT_OK_AND_ASSIGN(const Literal got, Interpret(*module.entry, arguments));
    ExpectClose(got, want);
  }

  StatusOr<Literal> Interpret(const Computation& entry, const std::vector<Literal>& arguments) {
    calls_.clear();
    opcodes_.clear();
    std::map<const Instruction*, Literal> values;
    for (const auto& instruction : entry.instructions) {
      std::vector<Literal> operands;
      for (const Instruction* operand : instruction->operands) operands.push_back(values[operand]);
      Literal& value = values[instruction.get()];
      opcodes_.push_back(instruction->opcode);
      if (instruction->opcode == Opcode::kParameter) {
        value = arguments[instruction->integer(Attr::kIndex)];
      } else if (instruction->opcode == Opcode::kGetTupleElement) {
        value = operands[0].elements()[instruction->integer(Attr::kIndex)];
      } else if (instruction->opcode == Opcode::kLibraryCall) {
        const launch::LibraryCall call = LibraryCallOf(*instruction);
        calls_.push_back(LibraryCallName(call));
        convolution_ = call.convolution();
        ASSIGN_OR_RETURN(value, RunLibraryCall(*instruction, call, operands));
      } else {
        ASSIGN_OR_RETURN(value, eval::EvaluateInstruction(*instruction, std::move(operands)));
      }
    }
    return values[entry.root];
  }

  int64_t Between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }

  // An array of these sizes, with its dimensions in a random order: its shape and its labels.
  std::pair<std::string, std::string> Shuffled(const Dims& sizes, std::string_view names) {
    Dims order = Iota(std::ssize(sizes));
    std::ranges::shuffle(order, random_);
    std::string labels;
    for (const int64_t i : order) labels += names[i];
    return {fmt::format("f32[{}]", Join(Pick(sizes, order))), labels};
  }

  std::string RandomConvolution() {
    const int64_t groups = Between(1, 3);
    const int64_t batch_groups = Between(0, 1) == 0 ? groups : 1;
    const int64_t feature_groups = groups / batch_groups;
    const bool dilate_input = Between(0, 2) == 0;
    Dims x = {Between(1, 2) * batch_groups, Between(1, 3) * feature_groups};
    Dims w = {Between(1, 3) * groups, x[1] / feature_groups};
    Dims y = {x[0] / batch_groups, w[0]};
    mixes_features_ = w[0] > groups || (w[1] > 1 && y[0] > 1);
    std::map<std::string, std::string> fields;
    for (int64_t rank = Between(1, 2); rank > 0;) {
      const int64_t n = Between(1, 7), k = Between(1, 4), dilation = Between(1, 2);
      const int64_t stride = dilate_input && Between(0, 2) != 0 ? 1 : Between(1, 3);
      const int64_t base = dilate_input ? Between(1, 3) : 1;
      const int64_t low = Between(-2, 5), high = Between(-2, 5);
      const int64_t room = (n - 1) * base + low + high - (k - 1) * dilation;
      if (room < 0) continue;
      --rank;
      x.push_back(n);
      w.push_back(k);
      y.push_back(room / stride + 1);
      const auto add = [&](const char* name, const auto& value) {
        fields[name] += fmt::format("{}{}", x.size() == 3 ? "" : "x", value);
      };
      add("size", k);
      add("stride", stride);
      add("pad", fmt::format("{}_{}", low, high));
      add("lhs_dilate", base);
      add("rhs_dilate", dilation);
      add("rhs_reversal", Between(0, 1));
    }
    std::string window;
    for (const auto& [name, value] : fields) window += fmt::format(" {}={}", name, value);
    const auto [x_shape, x_labels] = Shuffled(x, "bf01");
    const auto [w_shape, w_labels] = Shuffled(w, "oi01");
    const auto [y_shape, y_labels] = Shuffled(y, "bf01");
    return fmt::format(
        "x = {} parameter(0) w = {} parameter(1) r = reverse(w), dimensions={{{}}} "
        "y = {} convolution(x, {}), window={{{}}}, dim_labels={}_{}->{}, feature_group_count={}, "
        "batch_group_count={}",
        x_shape, w_shape, Between(0, 2), y_shape, Between(0, 2) == 0 ? "r" : "w", window, x_labels,
        w_labels, y_labels, feature_groups, batch_groups);
  }

  ModuleConfig config_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::string> calls_;
  std::vector<Opcode> opcodes_;
  launch::Convolution convolution_;  // Of the last call.
  bool mixes_features_ = false;      // Whether the last random convolution does.
};

TEST_F(LibraryCallsTest, RandomConvolutions) {
  std::map<std::string, int> counts;
  for (int i = 0; i < 1000 && !HasFailure(); ++i) {
    const std::string hlo = RandomConvolution();
    Check(hlo);
    EXPECT_TRUE(!mixes_features_ || calls_.size() == 1) << hlo;
    ++counts[calls_.empty() ? "generated" : calls_[0]];
  }
  EXPECT_EQ(counts.size(), 4);
  for (const auto& [kind, count] : counts) EXPECT_GT(count, 50) << kind;
}

// Each as JAX spells it. The last figure is the window of the layer that it comes from, but in
// strides where the layer has few features.
TEST_F(LibraryCallsTest, CudnnGetsTheLayersOwnWindow) {
  const struct {
    std::string_view what, x, w, attributes, kind;
    int64_t window;
  } kCases[] = {
      {"the kernel's gradient of a transposed layer", "2,130,3", "2,260,2",
       "window={size=260 pad=2_2 lhs_dilate=2}, dim_labels=f0b_i0o->0bf", "filter", 4},
      {"the same, for a small image in NCHW", "2,3,5,5", "2,2,10,10",
       "window={size=10x10 pad=2_1x2_1 lhs_dilate=2x2}, dim_labels=fb01_io01->fb01", "filter", 3},
      {"the same, dilated and in groups", "2,9,6", "2,17,4",
       "window={size=17 stride=3 pad=3_3 lhs_dilate=2}, dim_labels=f0b_i0o->0bf, "
       "batch_group_count=2",
       "filter", 3},
      {"a gradient for each example", "4,300,3", "1,300,8",
       "window={size=300 pad=1_1}, dim_labels=f0b_i0o->0bf, feature_group_count=4", "filter", 3},
      {"a WaveNet's layer", "1,600,2", "2,2,3",
       "window={size=2 pad=512_0 rhs_dilate=512}, dim_labels=b0f_0io->b0f", "forward", 2},
      {"its kernel's gradient", "1,600,2", "1,600,3",
       "window={size=600 stride=512 pad=512_0}, dim_labels=f0b_i0o->0bf", "filter", 2},
      {"an inverse spectrogram", "1,4,3", "512,3,1",
       "window={size=512 pad=511_511 lhs_dilate=256}, dim_labels=b0f_0io->b0f", "data", 2},
      {"patches", "1,32,32,2", "16,16,2,3",
       "window={size=16x16 stride=16x16}, dim_labels=b01f_01io->b01f", "forward", 1},
      {"a padded spectrogram's kernel gradient", "2,32,1", "2,9,3",
       "window={size=9 pad=4_4 rhs_dilate=4}, dim_labels=f0b_i0o->0bf", "filter", 2},
      {"a change of rate", "2,20,2", "7,2,3",
       "window={size=7 stride=3 pad=3_3 lhs_dilate=2}, dim_labels=b0f_0io->b0f", "forward", 7},
  };
  for (const auto& test : kCases) {
    SCOPED_TRACE(test.what);
    Check(fmt::format("x = f32[{}] parameter(0) w = f32[{}] parameter(1) y = convolution(x, w), {}",
                      test.x, test.w, test.attributes));
    ASSERT_THAT(calls_, ElementsAre(HasSubstr(test.kind)));
    EXPECT_EQ(convolution_.dimensions(1).window(), test.window);
  }
}

TEST_F(LibraryCallsTest, WiderPixelsGiveTheSame) {
  int widened = 0;
  for (int variant = 0; variant < 48 && !HasFailure(); ++variant) {
    const int size = 8 + variant % 2;
    const int window = 2 + variant / 2 % 3;
    const std::string shapes =
        fmt::format("x = f32[2,{},2] parameter(0) w = f32[{},2,2] parameter(1)", size, window);
    for (const std::string_view sparse : {"stride", "lhs_dilate"}) {
      Check(fmt::format(
          "{} y = convolution(x, w), window={{size={} pad={}_{} {}=2}}, dim_labels=b0f_0io->b0f",
          shapes, window, variant / 6 % 4, variant / 24 * 2 + 1, sparse));
      widened += convolution_.input_features() == 4 && convolution_.dimensions(1).stride() == 1;
    }
  }
  EXPECT_GT(widened, 8);
}

TEST_F(LibraryCallsTest, AStencilAndALongFilterAreGenerated) {
  Check(R"(x = f32[1,9,9,1] parameter(0)  w = f32[5,5,1,1] parameter(1)
           y = convolution(x, w), window={size=5x5}, dim_labels=b01f_01io->b01f)");
  EXPECT_THAT(calls_, IsEmpty());
  Check(R"(x = f32[1,999,1] parameter(0)  w = f32[257,1,1] parameter(1)
           y = convolution(x, w), window={size=257}, dim_labels=b0f_0io->b0f)");
  EXPECT_THAT(calls_, IsEmpty());
}

TEST_F(LibraryCallsTest, TheGradientsOfAnNhwcLayerNeedNoPaddingOrReversal) {
  Check(R"(
      x = bf16[2,6,6,3] parameter(0)
      w = bf16[3,3,3,4] parameter(1)
      dy = bf16[2,6,6,4] parameter(2)
      y = bf16[2,6,6,4] convolution(x, w), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f
      r = reverse(w), dimensions={0,1}
      dx = bf16[2,6,6,3] convolution(dy, r), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01oi->b01f
      dw = bf16[3,3,3,4] convolution(x, dy), window={size=6x6 pad=1_1x1_1}, dim_labels=f01b_i01o->01bf
      all = tuple(y, dx, dw))");
  EXPECT_THAT(calls_, ElementsAre("cuDNN forward convolution", "cuDNN data gradient convolution",
                                  "cuDNN filter gradient convolution"));
  EXPECT_THAT(opcodes_, Not(Contains(testing::AnyOf(Opcode::kPad, Opcode::kReverse))));
  EXPECT_THAT(opcodes_, Contains(Opcode::kTranspose).Times(3)) << "only the kernels move";
}

TEST_F(LibraryCallsTest, OnlyALargeConvolutionRoundsToTf32) {
  for (const int batch : {1, 16}) {
    Check(fmt::format(R"(
        x = f32[{},8,8,32] parameter(0)  w = f32[3,3,32,32] parameter(1)
        y = convolution(x, w), window={{size=3x3 pad=1_1x1_1}}, dim_labels=b01f_01io->b01f)",
                      batch));
    EXPECT_THAT(calls_, ElementsAre("cuDNN forward convolution"));
    EXPECT_EQ(convolution_.allow_tf32(), batch == 16);
  }
}

TEST_F(LibraryCallsTest, APaddedCopyHasTheFeaturesThatCudnnWants) {
  for (const auto [type, features, want] : {std::tuple{"f32", 3, 4},
                                            {"f16", 3, 4},
                                            {"bf16", 3, 8},
                                            {"bf16", 4, 8},
                                            {"bf16", 1, 1},
                                            {"f16", 7, 8}}) {
    Check(
        fmt::format("x = {0}[1,4,5,{1}] parameter(0) w = {0}[2,2,{1},2] parameter(1) "
                    "y = {0}[1,4,5,2] convolution(x, w), window={{size=2x2 pad=0_1x0_1}}, "
                    "dim_labels=b01f_01io->b01f",
                    type, features));
    EXPECT_EQ(convolution_.input_features(), want) << type << features;
  }
}

TEST_F(LibraryCallsTest, Ffts) {
  for (const char* fft :
       {"c64[2,6] parameter(0) y = fft(x), fft_type=FFT, fft_length={6}",
        "c128[2,3,5] parameter(0) y = fft(x), fft_type=IFFT, fft_length={3,5}",
        "f32[2,3,5] parameter(0) y = fft(x), fft_type=RFFT, fft_length={2,3,5}",
        "c64[3,4] parameter(0) y = fft(x), fft_type=IRFFT, fft_length={6}",
        "c64[3,4] parameter(0) y = fft(x), fft_type=IRFFT, fft_length={3,7}",
        "c128[2,4,3] parameter(0) y = fft(x), fft_type=IRFFT, fft_length={2,4,4}"}) {
    Check(fmt::format("x = {}", fft));
    EXPECT_THAT(calls_, ElementsAre(HasSubstr("cuFFT")));
  }
}

TEST_F(LibraryCallsTest, TriangularSolvesMoveNothing) {
  for (const char* transpose : {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}) {
    for (int flags = 0; flags < 8; ++flags) {
      const bool left = (flags & 1) != 0;
      Check(
          fmt::format("a = c128[2,3,3] parameter(0) b = c128[2,{}] parameter(1) "
                      "x = triangular-solve(a, b), left_side={}, lower={}, unit_diagonal={}, "
                      "transpose_a={}",
                      left ? "3,2" : "2,3", left, (flags & 2) != 0, (flags & 4) != 0, transpose));
      EXPECT_THAT(calls_, ElementsAre("cuBLAS trsm"));
      EXPECT_THAT(opcodes_, Not(Contains(Opcode::kTranspose)));
    }
  }
}

TEST_F(LibraryCallsTest, Cholesky) {
  Check("a = c64[2,3,3] parameter(0) l = cholesky(a), lower=true");
  Check("a = c64[3,3] parameter(0) u = cholesky(a), lower=false");
  Check("a = f32[2,2,2] parameter(0) l = cholesky(a), lower=true",
        {"f32[2,2,2] {{{4,9},{2,5}}, {{1,9},{2,1}}}"});
  EXPECT_THAT(calls_, ElementsAre("cuSOLVER potrf"));
}

std::string CustomCall(std::string_view target, const std::vector<std::string_view>& operands,
                       std::string_view result, std::string_view options = "") {
  std::string hlo;
  std::string names;
  for (size_t i = 0; i < operands.size(); ++i) {
    hlo += fmt::format("p{0} = {1} parameter({0}) ", i, operands[i]);
    names += fmt::format("{}p{}", i == 0 ? "" : ", ", i);
  }
  return hlo +
         fmt::format("r = {} custom-call({}), custom_call_target=\"{}\", backend_config={{{}}}",
                     result, names, target, options);
}

TEST_F(LibraryCallsTest, SolverCallsStayWithoutLibraries) {
  config_.libraries = false;
  Check("a = f32[3,3] parameter(0) l = cholesky(a), lower=true");
  EXPECT_THAT(calls_, IsEmpty());
  for (const std::string& hlo : {
           CustomCall("cusolver_potrf_ffi", {"c64[2,3,3]"}, "(c64[2,3,3], s32[2])", "lower = true"),
           CustomCall("cusolver_getrf_ffi", {"f32[2,4,3]"}, "(f32[2,4,3], s32[2,3], s32[2])"),
           CustomCall("cusolver_geqrf_ffi", {"c64[4,3]"}, "(c64[4,3], c64[3])"),
           CustomCall("cusolver_orgqr_ffi", {"f64[4,3]", "f64[2]"}, "f64[4,3]"),
           CustomCall("cusolver_ormqr_ffi", {"c128[4,3]", "c128[2]", "c128[4,2]"}, "c128[4,2]",
                      "left = true, transpose = true"),
           CustomCall("cusolver_ormqr_ffi", {"f64[4,3]", "f64[3]", "f64[2,4]"}, "f64[2,4]",
                      "left = false, transpose = false"),
           CustomCall("cusolver_syevd_ffi", {"c64[3,3]"}, "(c64[3,3], f32[3], s32[])",
                      "algorithm = 0 : ui8, lower = true"),
           CustomCall("cusolver_gesvdj_ffi", {"c64[3,4]"},
                      "(c64[3,4], f32[3], c64[3,3], c64[4,3], s32[])",
                      "compute_uv = true, full_matrices = false"),
           CustomCall("cusolver_gesvd_ffi", {"f32[4,3]"},
                      "(f32[4,3], f32[3], f32[4,4], f32[3,3], s32[])",
                      "compute_uv = true, full_matrices = true, transposed = false"),
           CustomCall("cusolver_gesvd_ffi", {"f32[3,4]"}, "(f32[3,4], f32[3], f32[], f32[], s32[])",
                      "compute_uv = false, full_matrices = true, transposed = true"),
       }) {
    Check(hlo);
    EXPECT_THAT(calls_, ElementsAre(HasSubstr("cuSOLVER")));
  }
  Check(CustomCall("cusparse_gtsv2_ffi", {"f32[2]", "f32[2]", "f32[2]", "f32[2,3]"}, "f32[2,3]"),
        {"f32[2] {9,1}", "f32[2] {4,5}", "f32[2] {2,9}"});
  EXPECT_THAT(calls_, ElementsAre("cuSPARSE gtsv"));
  Check(CustomCall("cusolver_syrk_ffi", {"f32[2,4,3]", "f32[2,3,3]", "f32[]", "f32[]"},
                   "f32[2,3,3]", "transpose = true"));
  Check(CustomCall("cu_lu_pivots_to_permutation", {"s32[2,5]"}, "s32[2,6]"),
        {"s32[2,5] {{2,1,3,5,4},{3,3,3,3,5}}"});
  EXPECT_THAT(opcodes_, Contains(Opcode::kWhile));
}

TEST(SolverTimeTest, ACallForEachMatrixCostsThat) {
  using launch::Solver;
  const auto growth = [](Solver::Routine routine, int64_t order) {
    launch::LibraryCall call;
    Solver& solver = *call.mutable_solver();
    solver.set_routine(routine);
    solver.set_type(static_cast<uint32_t>(Type::kF32));
    solver.set_m(order);
    solver.set_n(order);
    solver.set_k(order);
    solver.set_batch(1);
    const double one = timing::LibraryUs(call, Target{});
    solver.set_batch(100);
    return timing::LibraryUs(call, Target{}) / one;
  };
  for (const Solver::Routine routine :
       {Solver::ORGQR, Solver::ORMQR, Solver::GTSV, Solver::GESVDJ, Solver::GESVD, Solver::GEEV}) {
    EXPECT_GT(growth(routine, 48), 90) << routine;
  }
  for (const Solver::Routine routine :
       {Solver::TRSM, Solver::POTRF, Solver::GETRF, Solver::GEQRF, Solver::SYEVD}) {
    EXPECT_LT(growth(routine, 48), 5) << routine;
  }
  EXPECT_LT(growth(Solver::GESVDJ, 32), 5);
}

TEST(MalformedSolverCallTest, IsAnErrorThatNamesTheTarget) {
  const std::pair<std::string, std::string> kCases[] = {
      {CustomCall("cusolver_getrf_ffi", {"f32[3]"}, "f32[3]"),
       "`cusolver_getrf_ffi` has the wrong operands"},
      {CustomCall("cusolver_orgqr_ffi", {"f32[3,3]", "f64[3]"}, "f32[3,3]"),
       "`cusolver_orgqr_ffi` has the wrong operands"},
      {CustomCall("cusolver_geqrf_ffi", {"f32[3,3]"}, "f32[3]"), "`cusolver_geqrf_ffi` gives "},
      {CustomCall("cusolver_potrf_ffi", {"s32[3,3]"}, "s32[3]"),
       "`cusolver_potrf_ffi` does not take 1 matrices of s32[3,3]"},
  };
  for (const auto& [hlo, message] : kCases) {
    Module module = ParseOrDie(hlo);
    EXPECT_THAT(std::string(Message(passes::UseLibraries(module, {}, {}))), HasSubstr(message));
  }
}

}  // namespace
}  // namespace hlod
