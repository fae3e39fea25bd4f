// What StableHLO means. A module and the HLO that says the same have one key.
#include <gtest/gtest.h>

#include "compiler/eval/constant_service.h"
#include "tests/compiler/formats/reading.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::formats {
namespace {

StatusOr<Literal> Compute(std::string_view text) {
  ASSIGN_OR_RETURN(Module module, Read(text));
  ASSIGN_OR_RETURN(eval::ConstantResult result, eval::ComputeConstant(std::move(module)));
  return std::move(result.value);
}

// `body` defines %r.
std::string Giving(std::string_view type, std::string_view body) {
  return fmt::format("func.func @main() -> {0} {{\n{1}\nreturn %r : {0}\n}}\n", type, body);
}

TEST(StableHloTest, BothFormsOfEachOperationAreItsHlo) {
  for (const std::string name : {"arrays", "regions", "outside"}) {
    ASSERT_OK_AND_ASSIGN(const std::string key, ReadKey(DataFile(name + ".hlo")));
    EXPECT_THAT(ReadKey(DataFile(name + ".mlir")), IsOkAndHolds(key)) << name;
    EXPECT_THAT(ReadKey(DataFile(name + ".generic.mlir")), IsOkAndHolds(key)) << name;
  }
}

TEST(StableHloTest, ReadsConstantsInEverySpelling) {
  const struct {
    std::string_view value, type, want;
  } kCases[] = {
      {"dense<[[1, -2], [3, 4]]>", "2x2xi8", "s8[2,2] {{1, -2}, {3, 4}}"},
      {"dense<18446744073709551615>", "ui64", "u64[] 18446744073709551615"},
      {"dense<-8>", "2xsi4", "s4[2] {-8, -8}"},
      {"dense<[0xFF, 0x7]>", "2xi8", "s8[2] {-1, 7}"},
      {"dense<[true, false]>", "2xi1", "pred[2] {true, false}"},
      {"dense<[-0.000000e+00, 1.40129846E-45, 0xFF800000, 0x7FC00001]>", "4xf32",
       "f32[4] {-0, 1e-45, -inf, nan(0x400001)}"},
      {"dense<[4.480000e+02, 0x7F]>", "2xf8E4M3FN", "f8e4m3fn[2] {448, nan}"},
      {"dense<(1.5,0x7F800000)>", "2xcomplex<f32>", "c64[2] {(1.5, inf), (1.5, inf)}"},
      {"dense<[(1.0,2.0), (3.0,4.0)]>", "2xcomplex<f64>", "c128[2] {(1, 2), (3, 4)}"},
      {"dense<>", "2x0xf32", "f32[2,0] {}"},
      {"dense<[[], []]>", "2x0xf32", "f32[2,0] {}"},
      {R"(dense<"0x803F00c0">)", "2xbf16", "bf16[2] {1, -2}"},
      {R"(dense<"0x803F">)", "3xbf16", "bf16[3] {1, 1, 1}"},
      {R"(dense<"0xFF07">)", "2xi4", "s4[2] {-1, 7}"},
      {R"(dense<"0x010001">)", "3xi1", "pred[3] {1, 0, 1}"},
      {R"(dense<"0x0501">)", "9xi1", "pred[9] {1, 0, 1, 0, 0, 0, 0, 0, 1}"},
      {"dense_resource<weights>", "2xi16", "s16[2] {1, 258}"},
  };
  constexpr std::string_view kResources =
      R"({-# dialect_resources: { builtin: { other: "0x01", weights: "0x0200000001000201" } } #-})";
  for (const auto& [value, type, want] : kCases) {
    const std::string tensor = fmt::format("tensor<{}>", type);
    const std::string body = fmt::format("%r = stablehlo.constant {} : {}", value, tensor);
    EXPECT_THAT(Compute(Giving(tensor, body).append(kResources)), IsOkAndHolds(LiteralOrDie(want)))
        << value;
  }
}

TEST(StableHloTest, ComputesWhatHasNoHloOfItsOwn) {
  constexpr std::string_view kValues = R"(
    %x = stablehlo.constant dense<[1.0, 0xFF800000, 3.0, 2.0]> : tensor<4xf32>
    %z = chlo.constant dense<(1.0, 2.0)> : tensor<complex<f32>>
    %image = stablehlo.constant dense<[[2.0, 3.0]]> : tensor<1x2xf32>
    %one = stablehlo.constant dense<1.0> : tensor<f32>
    %two = stablehlo.constant dense<2> : tensor<i32>
    %sizes = stablehlo.constant dense<[2, 1]> : tensor<2xi64>
    %some = stablehlo.set_dimension_size %x, %two, dim = 0
        : (tensor<4xf32>, tensor<i32>) -> tensor<?xf32, #stablehlo.bounds<4>>)";
  const struct {
    std::string_view operation, type, want;
  } kCases[] = {
      {"chlo.square %two : tensor<i32>", "i32", "s32[] 4"},
      {"chlo.conj %z : tensor<complex<f32>>", "complex<f32>", "c64[] (1, -2)"},
      {"chlo.is_inf %x : tensor<4xf32>", "4xi1", "pred[4] {0, 1, 0, 0}"},
      {"chlo.is_neg_inf %x : tensor<4xf32>", "4xi1", "pred[4] {0, 1, 0, 0}"},
      {"chlo.is_pos_inf %x : tensor<4xf32>", "4xi1", "pred[4] {0, 0, 0, 0}"},
      {R"("chlo.constant_like"(%x) <{value = 0.5 : f32}> : (tensor<4xf32>))", "4xf32",
       "f32[4] {0.5, 0.5, 0.5, 0.5}"},
      {"chlo.square %some : tensor<?xf32, #stablehlo.bounds<4>>",
       "?xf32, #stablehlo.type_extensions<bounds = [4]>", "f32[2] {1, inf}"},
      {"stablehlo.broadcast_in_dim %some, dims = [1] : (tensor<?xf32, #stablehlo.bounds<4>>)",
       "1x?xf32, #stablehlo.bounds<?, 4>", "f32[1,2] {{1, -inf}}"},
      {"stablehlo.dynamic_reshape %some, %sizes "
       ": (tensor<?xf32, #stablehlo.bounds<4>>, tensor<2xi64>)",
       "?x1xf32, #stablehlo.bounds<4, ?>", "f32[2,1] {{1}, {-inf}}"},
      {"stablehlo.dynamic_broadcast_in_dim %two, %sizes, dims = [] : (tensor<i32>, tensor<2xi64>)",
       "2x1xi32", "s32[2,1] {{2}, {2}}"},
      {R"("stablehlo.convolution"(%image, %image) {dimension_numbers = #stablehlo.conv<raw
          input_batch_dimension = 1, input_feature_dimension = 0, kernel_input_feature_dimension = 0,
          kernel_output_feature_dimension = 1, output_feature_dimension = 1,>,
          batch_group_count = 1, feature_group_count = 1} : (tensor<1x2xf32>, tensor<1x2xf32>))",
       "2x2xf32", "f32[2,2] {{4, 6}, {6, 9}}"},
      {R"("stablehlo.select_and_scatter"(%image, %image, %one) ({
            ^bb0(%a: tensor<f32>, %b: tensor<f32>):
              %c = stablehlo.compare GE, %a, %b : tensor<i1>  stablehlo.return %c : tensor<i1>
          }, {
            ^bb0(%a: tensor<f64>, %b: tensor<f64>):
              %c = stablehlo.add %a, %b : tensor<f64>  stablehlo.return %c : tensor<f64>
          }) {window_dimensions = array<i64: 1, 2>, padding = dense<[[0, 0], [0, 1]]> : tensor<2x2xi64>}
          : (tensor<1x2xf32>, tensor<1x2xf32>, tensor<f32>))",
       "1x2xf64", "f64[1,2] {{1, 6}}"},
      {R"("stablehlo.cross-replica-sum"(%two) {replica_groups = dense<0> : tensor<1x1xi64>}
          : (tensor<i32>))",
       "i32", "s32[] 2"},
  };
  for (const auto& [operation, type, want] : kCases) {
    const std::string tensor = fmt::format("tensor<{}>", type);
    EXPECT_THAT(
        Compute(Giving(tensor, fmt::format("{}\n%r = {} -> {}", kValues, operation, tensor))),
        IsOkAndHolds(LiteralOrDie(want)))
        << operation;
  }
}

TEST(StableHloTest, TakesSizesFromOperands) {
  constexpr std::string_view kValues = R"(
    %x = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
    %any = stablehlo.convert %x : (tensor<2x3xi32>) -> tensor<?x?xi32>
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %zeros = stablehlo.constant dense<0> : tensor<2xi32>
    %ones = stablehlo.constant dense<1> : tensor<2xi32>
    %rows = stablehlo.get_dimension_size %any, dim = 0 : (tensor<?x?xi32>) -> tensor<i32>
    %twos = stablehlo.broadcast_in_dim %rows, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %order = stablehlo.constant dense<[2, 0]> : tensor<2xi32>
    %late = stablehlo.optimization_barrier %ones : tensor<2xi32>
    %end = stablehlo.add %late, %ones : tensor<2xi32>)";
  const struct {
    std::string_view operation, want;
  } kCases[] = {
      {"stablehlo.real_dynamic_slice %any, %zeros, %twos, %ones : (tensor<?x?xi32>, tensor<2xi32>, "
       "tensor<2xi32>, tensor<2xi32>)",
       "s32[2,2] {{1, 2}, {4, 5}}"},
      {"stablehlo.real_dynamic_slice %any, %late, %end, %ones : (tensor<?x?xi32>, tensor<2xi32>, "
       "tensor<2xi32>, tensor<2xi32>)",
       "s32[1,1] {{5}}"},
      {"stablehlo.dynamic_pad %any, %zero, %ones, %zeros, %zeros : (tensor<?x?xi32>, tensor<i32>, "
       "tensor<2xi32>, tensor<2xi32>, tensor<2xi32>)",
       "s32[3,4] {{0, 0, 0, 0}, {0, 1, 2, 3}, {0, 4, 5, 6}}"},
      {"stablehlo.dynamic_iota %twos, dim = 1 : (tensor<2xi32>)", "s32[2,2] {{0, 1}, {0, 1}}"},
      {R"(stablehlo.einsum %any, %any, config = "ab,cb->ca" : (tensor<?x?xi32>, tensor<?x?xi32>))",
       "s32[2,2] {{14, 32}, {32, 77}}"},
      {R"(stablehlo.einsum %any, %order, config = "ab,c->bc" : (tensor<?x?xi32>, tensor<2xi32>))",
       "s32[3,2] {{10, 0}, {14, 0}, {18, 0}}"},
      {R"(stablehlo.unary_einsum %any, config = "ab->ba" : (tensor<?x?xi32>))",
       "s32[3,2] {{1, 4}, {2, 5}, {3, 6}}"},
      {R"("stablehlo.torch_index_select"(%any, %order) {dim = 1 : i64, batch_dims = 0 : i64}
          : (tensor<?x?xi32>, tensor<2xi32>))",
       "s32[2,2] {{3, 1}, {6, 4}}"},
  };
  const auto giving = [&](std::string_view operation) {
    return Giving("tensor<?x?xi32>",
                  fmt::format("{}\n%r = {} -> tensor<?x?xi32>", kValues, operation));
  };
  for (const auto& [operation, want] : kCases) {
    EXPECT_THAT(Compute(giving(operation)), IsOkAndHolds(LiteralOrDie(want))) << operation;
  }
  EXPECT_THAT(Compute(giving("stablehlo.dynamic_iota %late, dim = 1 : (tensor<2xi32>)")),
              StatusIs(StatusCode::kUnimplemented, testing::HasSubstr("until the program runs")));
}

TEST(StableHloTest, ChecksWhatAnExportAssumesOfItsShapes) {
  EXPECT_THAT(Read(R"(func.func @main(%x: tensor<3xf32>) {
      %rows = stablehlo.get_dimension_size %x, dim = 0 : (tensor<3xf32>) -> tensor<i32>
      %least = stablehlo.constant dense<4> : tensor<i32>
      %holds = stablehlo.compare GE, %rows, %least : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.custom_call @shape_assertion(%holds, %rows, %least)
          {error_message = "{0} < {1}", has_side_effect = true}
          : (tensor<i1>, tensor<i32>, tensor<i32>) -> ()
      return })"),
              StatusIs(StatusCode::kInvalidArgument, testing::HasSubstr(R"(function: "3 < 4")")));
}

TEST(StableHloTest, CallsThatAreTranslatedInPlaceAreHeldToTheLimits) {
  const auto function = [](std::string_view name, std::string_view callee) {
    return fmt::format(R"(func.func private @{0}(%x: tensor<?xf32>) {{
        call @{1}(%x) : (tensor<?xf32>) -> ()  call @{1}(%x) : (tensor<?xf32>) -> ()  return }})",
                       name, callee);
  };
  std::string text = R"(func.func @main(%x: tensor<2xf32>) {
      %y = stablehlo.convert %x : (tensor<2xf32>) -> tensor<?xf32>
      call @f0(%y) : (tensor<?xf32>) -> ()  return })";
  EXPECT_THAT(Read(text + function("f0", "f0")),
              StatusIs(StatusCode::kInvalidArgument, testing::HasSubstr("`f0` calls itself")));
  for (int i = 0; i < 60; ++i) text += function(fmt::format("f{}", i), fmt::format("f{}", i + 1));
  text += "func.func private @f60(%x: tensor<?xf32>) { return }";
  EXPECT_EQ(Read(text, {.max_module_bytes = 1 << 20}).status().code(),
            StatusCode::kResourceExhausted);
}

TEST(StableHloTest, ReadsGroupsAsAxesOfAMesh) {
  const auto key_with = [](std::string_view groups) {
    return ReadKey(fmt::format(R"(
      sdy.mesh @grid = <["x"=4, "y"=2], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]>
      func.func @main(%x: tensor<f32>, %roots: tensor<1xi32>) -> tensor<f32> {{
        %r = "stablehlo.collective_reduce"(%x, %roots) <{{has_dynamic_root, replica_groups = {}}}> ({{
          ^bb0(%a: tensor<f32>, %b: tensor<f32>): stablehlo.return %a : tensor<f32>
        }}) : (tensor<f32>, tensor<1xi32>) -> tensor<f32>
        return %r : tensor<f32>
      }})",
                               groups));
  };
  const struct {
    std::string_view mesh, axis, lists;
  } kCases[] = {
      {R"(#stablehlo.mesh<axes=[<name = "x", size = 2>, #stablehlo.mesh_axis<name = "y", size = 4>]>)",
       R"(name = "x")", "[[0, 4], [1, 5], [2, 6], [3, 7]]"},
      {"@grid", R"(name = "x", sub_axis_info = (2)2)", "[[7, 5], [6, 4], [3, 1], [2, 0]]"},
  };
  for (const auto& [mesh, axis, lists] : kCases) {
    ASSERT_OK_AND_ASSIGN(const std::string key,
                         key_with(fmt::format("dense<{}> : tensor<4x2xi64>", lists)));
    EXPECT_THAT(key_with(fmt::format("#stablehlo.replica_group_mesh_axes<mesh = {}, axes = "
                                     "[#stablehlo.axis_ref<{}>]>",
                                     mesh, axis)),
                IsOkAndHolds(key));
  }
}

TEST(StableHloTest, AnAllToAllOfTwoPiecesIsNoConstant) {
  EXPECT_THAT(Compute(Giving("tensor<2xi32>", R"(
      %x = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
      %r = "stablehlo.all_to_all"(%x) {split_dimension = 0, concat_dimension = 0, split_count = 2,
          replica_groups = dense<> : tensor<0x0xi64>} : (tensor<2xi32>) -> tensor<2xi32>)")),
              StatusIs(StatusCode::kInvalidArgument, testing::HasSubstr("another replica")));
}

TEST(StableHloTest, UnwrapsWhatExportsWrap) {
  constexpr std::string_view kModule = R"(
    func.func @main(%x: tensor<4xf32>) -> (tensor<2xf32>, tensor<2xi32>) {{
      %r:2 = {} : (tensor<4xf32>) -> (tensor<2xf32>, tensor<2xi32>)
      return %r#0, %r#1 : tensor<2xf32>, tensor<2xi32>
    }})";
  ASSERT_OK_AND_ASSIGN(const std::string key,
                       ReadKey(fmt::format(kModule, "chlo.top_k(%x, k = 2)")));
  for (
      const std::string_view wrapped :
      {"stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 2, largest = true}}",
       R"(stablehlo.composite "chlo.top_k" %x {composite_attributes = {k = 2}, decomposition = @f})"}) {
    EXPECT_THAT(ReadKey(fmt::format(kModule, wrapped)), IsOkAndHolds(key)) << wrapped;
  }
}

TEST(StableHloTest, SomeCustomCallsAreOperations) {
  constexpr std::string_view kModule = R"(
    func.func @main(%x: tensor<4xf32>, %n: tensor<1xi32>) -> tensor<4xf32> {
      %0 = stablehlo.custom_call @fused(%x) {called_computations = [@f]}
          : (tensor<4xf32>) -> tensor<4xf32>
      %1 = stablehlo.custom_call @ragged_all_to_all(%0, %x, %n, %n, %n, %n) {api_version = 4 : i32,
          backend_config = {channel_id = 1 : i64, replica_groups = dense<0> : tensor<1x1xi64>}}
          : (tensor<4xf32>, tensor<4xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>,
             tensor<1xi32>) -> tensor<4xf32>
      return %1 : tensor<4xf32>
    }
    func.func private @f(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> })";
  ASSERT_OK_AND_ASSIGN(const std::string key, ReadKey(R"(
    f { ROOT x = f32[4] parameter(0) }
    ENTRY main {
      x = f32[4] parameter(0)
      n = s32[1] parameter(1)
      y = call(x), to_apply=f
      ROOT z = ragged-all-to-all(y, x, n, n, n, n), channel_id=1, replica_groups={{0}}
    })"));
  EXPECT_THAT(ReadKey(kModule), IsOkAndHolds(key));
}

}  // namespace
}  // namespace hlod::formats
