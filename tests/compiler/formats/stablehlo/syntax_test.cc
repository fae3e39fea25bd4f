// Telling StableHLO from other formats, locations, errors and limits.
#include <gtest/gtest.h>

#include "tests/compiler/formats/reading.h"
#include "tests/util/status_matchers.h"

namespace hlod::formats {
namespace {

using testing::HasSubstr;

// `body` starts on line 2.
std::string Main(std::string_view body) {
  return fmt::format("func.func @main(%x: tensor<2xf32>, %s: tensor<f32>) {{\n{}\nreturn\n}}\n",
                     body);
}

TEST(StableHloSyntaxTest, IsToldByItsContent) {
  ASSERT_OK_AND_ASSIGN(const std::string key, ReadKey("ROOT r = () tuple()"));
  for (const std::string_view text : {
           "// A comment.\nfunc.func @main() { return }",
           "\xEF\xBB\xBFmodule {\r\n\tfunc.func @main() {\r\n\t\tfunc.return\r\n\t}\r\n}\r\n",
           "#loc = loc(unknown)\nmodule @\"a b\" { func.func @main() { return loc(#loc) } }",
           "#other = #some.attribute<{}>\nfunc.func @main() { return }",
           "!tuple = tuple<>\nfunc.func @main() -> !tuple { %r = stablehlo.tuple : !tuple "
           "return %r : !tuple }",
           "module attributes {a.b} { func.func private @f(tensor<f32>) func.func @g() { return } "
           "}",
           R"("func.func"() ({ "func.return"() : () -> () })
              {function_type = () -> (), sym_name = "main"} : () -> ())",
           // A function that nothing calls is not translated.
           "func.func @main() { return } func.func @f() { \"my.op\"() : () -> () return }",
       }) {
    EXPECT_THAT(ReadKey(text), IsOkAndHolds(key)) << text;
  }
}

TEST(StableHloSyntaxTest, SaysHowToTurnBytecodeIntoText) {
  const Status status = Read("ML\xEFR\x0DStableHLO_v1.9.0").status();
  EXPECT_THAT(status, StatusIs(StatusCode::kUnimplemented,
                               "this is MLIR bytecode, and hlod reads StableHLO as text"));
  EXPECT_THAT(HintOf(status), HasSubstr("jax.extend.mlir.deserialize_portable_artifact("));
}

TEST(StableHloSyntaxTest, LocationsBecomeMetadata) {
  constexpr std::string_view kAliases = R"mlir(
    #loc1 = loc("model.py":12:4 to :30)
    #loc2 = loc("train.py":7:0)
    #loc3 = loc(callsite("layer"(#loc1) at "step"(#loc2)))
    #loc4 = loc("jit(step)/neg"(#loc3)))mlir";
  const struct {
    std::string_view loc, op_name, file;
    int64_t line;
  } kCases[] = {
      {"#loc4", "jit(step)/neg", "model.py", 12},
      {R"("neg:"(#loc4))", "jit(step)/neg", "model.py", 12},
      {"callsite(unknown at #loc2)", "", "train.py", 7},
      {R"(fused<"cse">[unknown, "first", #loc2, #loc4])", "first", "train.py", 7},
      {R"("\22\C3\A9\\"("a)b.py":3:1 to 4:2))", "\"\xC3\xA9\\", "a)b.py", 3},
      {"#lost", "", "", 0},
  };
  for (const auto& [loc, op_name, file, line] : kCases) {
    const std::string body = fmt::format("%3 = stablehlo.negate %x : tensor<2xf32> loc({})", loc);
    ASSERT_OK_AND_ASSIGN(const Module module, Read(Main(body).append(kAliases)));
    const Provenance& from = module.entry->instructions[2]->provenance;
    EXPECT_EQ(std::tie(from.name, from.op_name, from.source_file, from.source_line),
              std::tuple("negate.3", op_name, file, line));
  }
}

TEST(StableHloSyntaxTest, AnErrorNamesItsPlaceInBothFiles) {
  const std::string text =
      Main(R"(%0 = stablehlo.reverse %x, dims = [1] : tensor<2xf32> loc("model.py":12:4))");
  const Source source = {.name = "m.mlir", .contents = text};
  EXPECT_EQ(
      source.Render(ReadModule(source).status()),
      R"(m.mlir:2:6: error: in `reverse.0` from model.py:12: dimension 1 in `dimensions` is out of range for rank 1
  %0 = stablehlo.reverse %x, dims = [1] : tensor<2xf32> loc("model.py":12:4)
       ^)");
}

struct Refusal {
  std::string_view body;
  int64_t column;
  std::string_view message;
};

void ExpectRefused(StatusCode code, std::initializer_list<Refusal> refusals) {
  for (const auto& [body, column, message] : refusals) {
    const Status status = Read(Main(body)).status();
    EXPECT_THAT(status, StatusIs(code, message)) << body;
    EXPECT_EQ(LocationOf(status).line, 2) << body;
    EXPECT_EQ(LocationOf(status).column, column) << body;
  }
}

TEST(StableHloSyntaxTest, RefusesWhatIsMalformed) {
  ExpectRefused(
      StatusCode::kInvalidArgument,
      {
          {"%0 = stablehlo.abs %y : tensor<f32>", 20, "no value is named `%y`"},
          {"%0 = stablehlo.abs %s#1 : tensor<f32>", 20, "`%s` has no result 1"},
          {"%x = stablehlo.abs %s : tensor<f32>", 1, "`%x` is already defined"},
          {"%0 = stablehlo.abs %s : tensor<f33>", 32, "expected an element type, found `f33`"},
          {"%0 = stablehlo.abs %s : !t", 25, "no type is named `!t`"},
          {"%0 = stablehlo.abs %s : (tensor<f16>) -> tensor<f32>", 6,
           "operand 0 of `stablehlo.abs` is f32[], not f16[]"},
          {"%0:2 = stablehlo.abs %s : (tensor<f32>) -> tensor<f32>", 8,
           "`stablehlo.abs` has 1 results, and names for 2"},
          {"%0 = stablehlo.abs %s : tensor<f16>", 6,
           "in `abs.0`: `abs` gives f32[], but the result is declared as f16[]"},
          {"%0 = stablehlo.iota : tensor<2xf32>", 6,
           "`stablehlo.iota` needs the attribute `iota_dimension`"},
          {"%0 = stablehlo.compare LESS, %s, %s : tensor<i1>", 24,
           "`LESS` is not a value of `comparison_direction`"},
          {"%0 = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<2xf32>) -> tensor<4xf32>", 6,
           "in `broadcast_in_dim.0`: dimension 0 of f32[2] cannot grow to 4"},
          {"%0 = stablehlo.constant dense<[1, 2]> : tensor<3xi8>", 36,
           "dimension 0 of s8[3] takes 3 values, found 2"},
          {"%0 = stablehlo.constant dense<300> : tensor<i8>", 31, "`300` is out of range for s8"},
          {"%0 = stablehlo.constant dense<0x100> : tensor<i8>", 31,
           "`0x100` is not the bits of one s8"},
          {R"(%0 = stablehlo.constant dense<"0x0102"> : tensor<3xi8>)", 32,
           "s8[3] takes 3 bytes, found 2"},
          {"%0 = stablehlo.constant dense_resource<__elided__> : tensor<3xi8>", 40,
           "the file lacks the data of `__elided__`"},
          {"%0 = chlo.lgamma %s, %s : tensor<f32>", 6,
           "in `lgamma.0`: `chlo.lgamma` has 2 operands and 1 results, where it takes 1 and gives "
           "1"},
          {"call @f() : () -> ()", 1, "in `call`: no function is named `f`"},
          {"call @main(%x, %s) : (tensor<2xf32>, tensor<f32>) -> ()", 1,
           "in `call`: `main` calls itself"},
          {R"("stablehlo.while"() : () -> ())", 1,
           "in `while`: `stablehlo.while` has 0 regions, where it takes 2"},
      });
}

TEST(StableHloSyntaxTest, RefusesWhatHlodCannotDo) {
  ExpectRefused(
      StatusCode::kUnimplemented,
      {
          {"%0 = tosa.abs %s : tensor<f32>", 6, "hlod does not read the operation `tosa.abs`"},
          {"scf.for %i = %a to %b step %c {}", 1, "hlod does not read the operation `scf.for`"},
          {"%0 = stablehlo.future %s : tensor<f32>", 6,
           "in `future.0`: hlod does not read the operation `stablehlo.future`"},
          {"%0 = stablehlo.abs %s, mode = 1 : tensor<f32>", 31,
           "hlod does not know the attribute `mode` of `stablehlo.abs`"},
          {"%0 = stablehlo.iota dim = 0 : tensor<?xf32>", 6,
           "in `iota.0`: this tensor has a size that is neither known nor bounded"},
          {"%0 = stablehlo.reduce(%x init: %x) applies stablehlo.add across dimensions = [] "
           ": (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>",
           6,
           "in `reduce.0`: the region of `stablehlo.reduce` takes arrays, and only scalars are "
           "supported"},
          {"%0 = stablehlo.convert %s : tensor<i3>", 36, "the type `i3` is not supported"},
          {"%0 = stablehlo.convert %s : tensor<complex<f16>>", 36,
           "complex numbers of f16 are not supported"},
          {"%0 = stablehlo.custom_call @Pin(%s) : (tensor<f32>) -> memref<f32>", 56,
           "the type `memref` is not supported"},
          {"%0 = stablehlo.dot_general %x, %x, %s, contracting_dims = [0] x [0] "
           "{block_scaling_config = #stablehlo.block_scaling_config<>} : tensor<f32>",
           6, "in `dot_general.0`: products of sparse or block-scaled operands are not supported"},
          {"%0 = stablehlo.abs %s : tensor<!quant.uniform<i8:f32, 1.0>>", 32,
           "quantized types are not supported"},
          {R"(%0 = "stablehlo.map"(%x) ({ ^bb0(%a: tensor<f32>): stablehlo.return %s : tensor<f32> }))"
           " : (tensor<2xf32>) -> tensor<2xf32>",
           6, "in `map.0`: a region of `stablehlo.map` uses `s` from outside"},
      });
  EXPECT_THAT(
      Read("module attributes {mhlo.num_partitions = 2} {" +
           Main("sdy.manual_computation() manual_axes={} () { sdy.return } : () -> ()") + "}"),
      StatusIs(StatusCode::kUnimplemented, HasSubstr("this `shard_map` runs on 2 devices")));
  EXPECT_THAT(
      Read(R"(sdy.mesh @mesh = <["a"=4, "b"=2]> )" +
           Main("sdy.manual_computation(%x) manual_axes={\"b\"} (%y: tensor<1xf32>) { sdy.return } "
                ": (tensor<2xf32>) -> ()")),
      StatusIs(StatusCode::kUnimplemented, HasSubstr("this `shard_map` runs on 8 devices")));
}

TEST(StableHloSyntaxTest, RefusesAModuleWithoutAProgram) {
  const struct {
    std::string_view text, message;
  } kCases[] = {
      {"module {}", "the module has no function `main`"},
      {"func.func @main()", "the function `main` has no body"},
      {"func.func @main() {}", "expected a `return`, found `}`"},
      {"func.func @f() { return }\nfunc.func @f() { return }", "`f` is already defined, on line 1"},
      {"module {} module {}", "a file holds one module, and this is the second"},
      {"func.func @main() -> tensor<f32> { return }",
       "`main` is declared to give f32[], but returns ()"},
      {R"(func.func @main(%x: tensor<f32> {mhlo.layout_mode = "{0}"}) { return })",
       "`{0}` is not a layout of f32[]"},
  };
  for (const auto& [text, message] : kCases) {
    EXPECT_THAT(Read(text), StatusIs(StatusCode::kInvalidArgument, message));
  }
}

TEST(StableHloSyntaxTest, RefusesEveryTruncation) {
  const std::string text = DataFile("outside.mlir");
  for (size_t size = text.find("func.func"); size + 2 < text.size(); ++size) {
    const std::string start = text.substr(0, size);
    EXPECT_EQ(Read(start).status().code(), StatusCode::kInvalidArgument) << size;
  }
}

TEST(StableHloSyntaxTest, HoldsNestingAndExpansionToTheLimits) {
  constexpr int kDeep = 100'000;
  std::string doubling = "!t0 = tuple<>\n";
  for (int i = 1; i < 60; ++i) doubling += fmt::format("!t{0} = tuple<!t{1}, !t{1}>\n", i, i - 1);
  for (const std::string& text : {
           Main(Repeat(R"("stablehlo.case"(%s) ({)", kDeep)),
           Main("%0 = stablehlo.tuple : " + Repeat("tuple<", kDeep)),
           Main("%0 = stablehlo.abs %s : tensor<f32> loc(" + Repeat("\"f\"(", kDeep) +
                Repeat(")", kDeep + 1)),
           doubling,
           Main("%0 = stablehlo.abs %s : tensor<" + Repeat("1x", kDeep) + "f32>"),
           Main("%0 = stablehlo.reverse %x {dimensions = dense<0> : tensor<9999999999xi64>} "
                ": tensor<2xf32>"),
       }) {
    EXPECT_EQ(Read(text, {.max_module_bytes = 4 << 20}).status().code(),
              StatusCode::kResourceExhausted)
        << text.substr(0, 200);
  }
}

TEST(StableHloSyntaxTest, FollowsLongChainsWithoutRecursion) {
  constexpr int kLength = 50'000;
  std::string text = Main(fmt::format("%0 = stablehlo.abs %s : tensor<f32> loc(#l{})", kLength));
  text += "#l0 = loc(\"first.py\":1:1)\n";
  for (int i = 0; i < kLength; ++i)
    text += fmt::format("#l{} = loc(callsite(#l{} at #l0))\n", i + 1, i);
  ASSERT_OK_AND_ASSIGN(const Module module, Read(text));
  EXPECT_EQ(module.entry->instructions[2]->provenance.source_file, "first.py");

  text = fmt::format("func.func private @f{}() {{ return }}", kLength);
  for (int i = 0; i < kLength; ++i) {
    text += fmt::format("func.func {} @f{}() {{ call @f{}() : () -> () return }}\n",
                        i == 0 ? "public" : "private", i, i + 1);
  }
  EXPECT_OK(Read(text, {.max_nesting = kLength}));
}

}  // namespace
}  // namespace hlod::formats
