// Every dialect of HLO text is read, and each fault is placed.
#include "compiler/formats/text/text_reader.h"

#include <gtest/gtest.h>

#include "compiler/formats/text/printer.h"
#include "tests/compiler/formats/reading.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::formats {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const Instruction& Named(const Module& module, std::string_view name) {
  return **std::ranges::find(module.entry->instructions, name, &Instruction::name);
}

TEST(TextReaderTest, EveryDialectOfAProgramHasOneKey) {
  const std::string key = KeyOf(ParseOrDie(R"(
      HloModule jit_f, entry_computation_layout={(f32[2,3]{1,0})->f32[2]{0}}
      region_0.1 {
        a = f32[] parameter(0)
        b = f32[] parameter(1)
        ROOT sum = f32[] add(a, b)
      }
      ENTRY main.2 {
        x = f32[2,3]{1,0} parameter(0)
        negated = f32[2,3]{1,0} negate(x)
        zero = f32[] constant(0)
        ROOT sums = f32[2]{0} reduce(negated, zero), dimensions={1}, to_apply=region_0.1
      })"));
  const struct {
    std::string_view why, text;
  } kCases[] = {
      {"an old dump", R"(HloModule jit_<lambda>.7:
         %add (a: f32[], b: f32[]) -> f32[] {
           %a = f32[] parameter(0)
           %b = f32[] parameter(1)
           ROOT %c = f32[] add(f32[] %a, f32[] %b)
         }, execution_thread="main"
         ENTRY %f (x: f32[2,3]) -> f32[2] {
           %x = f32[2,3]{1,0} parameter(0), parameter_replication={false}
           %z = f32[] constant(0), metadata={op_type="Const" source_file="a.py" source_line=3}
           %n = f32[2,3]{1,0} negate(f32[2,3]{1,0} %x), backend_config="{\"a\":\"}\"}"
           ROOT %r = f32[2]{0} reduce(f32[2,3]{1,0} %n, /*index=1*/f32[] %z), dimensions={1},
               to_apply=%add, frontend_attributes={a="}",b={"c":[1]}}
         })"},
      {"written by hand", R"(// CHECK: reduce(
         unused { ROOT c = s32[] constant(1) }
         add { a = f32[] parameter(0) b=f32[] parameter(1) c = add(a, b) }
         ENTRY f {
           x = f32[2,3] parameter(0)
           ROOT r = reduce(f32[2,3] negate(x), f32[] constant(0)), to_apply=add, dimensions={1}
           after_the_root = negate(x)
         }
         after_the_entry { ROOT c = s32[] constant(2) } // The end.)"},
      {"a lone instruction", R"(
         f32[2] reduce(negate(f32[2,3] x), f32[] constant(0)), dimensions={1},
             to_apply={ a = f32[] parameter(0) b = f32[] parameter(1) c = add(a, b) })"},
  };
  for (const auto& [why, text] : kCases) EXPECT_THAT(ReadKey(text), IsOkAndHolds(key)) << why;
}

TEST(TextReaderTest, ReadsShapes) {
  for (const std::string_view text :
       {"f32[]", "pred[0,3]{0,1}", "s4[<=8,?]{1,0:E(4)}", "bf16[8]{0:T(8,*)(2,1)#(s32)S(1)}",
        "s32[]{:T(128)}", "token[]", "opaque[]", "()", "((f8e4m3fn[2]{0}, ()), c128[])"}) {
    EXPECT_EQ(ToStringWithLayout(ShapeOrDie(text)), text);
  }
  EXPECT_EQ(ShapeOrDie("f32[ 2, 3 ] { 1, 0 : L(1) E(0) }"), Shape::Array(Type::kF32, {2, 3}));
}

TEST(TextReaderTest, PutsAttributesWhereTheIrKeepsThem) {
  const Module module = ParseOrDie(DataFile("every_attribute.hlo"));
  const struct {
    std::string_view instruction;
    Attr attr;
    Dims want;
  } kLists[] = {
      {"sliced", Attr::kSliceStrides, {2, 1}},     {"padded", Attr::kPadLow, {0, -1}},
      {"padded", Attr::kPadInterior, {0, 1}},      {"pooled", Attr::kBaseDilation, {1, 2}},
      {"unpooled", Attr::kWindowDilation, {1}},    {"convolved", Attr::kInputDims, {0, 1, 2}},
      {"convolved", Attr::kKernelDims, {2, 1, 0}}, {"convolved", Attr::kOutputDims, {0, 2, 1}},
      {"square", Attr::kOperandPrecision, {2, 1}}, {"custom", Attr::kAliases, {0, 1}},
      {"c1", Attr::kReplicaIds, {0, 2, 1, 3}},     {"c3", Attr::kReplicaIds, {0, 2, 1, 3}},
      {"c4", Attr::kReplicaIds, {3, 2, 1, 0}},     {"c4", Attr::kReplicaGroupSizes, {2, 2}},
      {"c5", Attr::kReplicaIds, {0, 1, 2, 3}},
  };
  for (const auto& [name, attr, want] : kLists)
    EXPECT_EQ(Named(module, name).list(attr), want) << name;

  EXPECT_TRUE(Named(module, "largest").flag(Attr::kLargest));
  EXPECT_FALSE(Named(module, "smallest").flag(Attr::kLargest));
  EXPECT_EQ(Named(module, "convolved").integer(Attr::kBatchGroupCount), 1);
  EXPECT_EQ(Named(module, "fed").attributes.bytes(Attr::kFeedConfig), std::string("a\0\"b", 4));
  EXPECT_EQ(Named(module, "custom").attributes.bytes(Attr::kBackendConfig), "{lower = true}");
  EXPECT_EQ(Named(module, "looped").called[0]->name, "is_large");
  EXPECT_EQ(Named(module, "started").called[0]->root->opcode, Opcode::kSqrt);
  EXPECT_THAT(module.donations, ElementsAre(Donation{0, 0}, Donation{2, -1}));

  const Provenance& zero = Named(module, "zero").provenance;
  EXPECT_EQ(zero.op_name, "jit(f)/\"zero\"");
  EXPECT_EQ(zero.source_file, "model.py");
  EXPECT_EQ(zero.source_line, 12);
}

TEST(TextReaderTest, SpellingOutADefaultKeepsTheKey) {
  const struct {
    std::string_view instruction, defaults;
  } kCases[] = {
      {"pred[2] compare(f32[2] a, f32[2] b), direction=LT", "type=FLOAT"},
      {"f32[2,2] dot(f32[2] a, f32[2] b)", "operand_precision={DEFAULT,default}, algorithm=unset"},
      {"(f32[1], s32[1]) topk(f32[2] a), k=1", "largest=true"},
      {"f32[2] broadcast(f32[] a)", "dimensions={}"},
      {"token[] outfeed(f32[2] a, token[] t)", R"(outfeed_shape=f32[2]{0}, outfeed_config="")"},
      {R"(f32[] custom-call(), custom_call_target="f")", "api_version=API_VERSION_ORIGINAL"},
  };
  for (const auto& [instruction, defaults] : kCases) {
    EXPECT_THAT(ReadKey(fmt::format("{}, {}", instruction, defaults)),
                IsOkAndHolds(KeyOf(ParseOrDie(instruction))))
        << instruction;
  }
}

TEST(TextReaderTest, DropsShardings) {
  const std::string key = KeyOf(ParseOrDie("x = f32[8] parameter(0)"));
  for (const std::string_view sharding :
       {"{replicated}", "{maximal device=1}", "{devices=[2,4]<=[8] last_tile_dim_replicate}",
        "{devices=[1,2,4]<=[8] last_tile_dims={manual, replicated}}",
        "{{devices=[2]0,1}, {devices=[1,2]0,1 last_tile_dim_replicate}}",
        "{mesh['x'=2,'y'=4], [{'x'}]}"}) {
    EXPECT_THAT(ReadKey(fmt::format("x = f32[8] parameter(0), sharding={}", sharding)),
                IsOkAndHolds(key))
        << sharding;
  }
}

TEST(TextReaderTest, ShowsWhereAnErrorIs) {
  const std::string_view text =
      "ENTRY e {\r\n  x = f32[] parameter(0)\r\n\ty = f32[] add(x, z)\r\n}";
  ASSERT_OK_AND_ASSIGN(const Source source, DecodeSource("m.hlo", text));
  EXPECT_EQ(source.Render(ReadModule(source).status()),
            "m.hlo:3:19: error: no instruction is named `z`\n"
            "  \ty = f32[] add(x, z)\n"
            "  \t                 ^\n"
            "  hint: an instruction is defined before it is used, in the same computation");
}

TEST(TextReaderTest, NamesEachFault) {
  // `@` marks the place of the error.
  const struct {
    std::string_view text, message;
  } kCases[] = {
      {"e { x = f32[] parameter(0)@\n", "expected `}`, found the end of the file"},
      {"e { @}", "expected an instruction, found `}`"},
      {"@/* e {", "this comment is never closed"},
      {"HloModule m, @speed=1", "a module has no attribute `speed`"},
      {"x = @f33[] parameter(0)", "`f33` is not an element type"},
      {"x = f32[@-1] parameter(0)", "expected the size of a dimension, found `-1`"},
      {"x = f32[2,3]@{0,0} parameter(0)",
       "layout {0,0} does not name each dimension of f32[2,3] once"},
      {"x = @f32[0,4294967296,4294967296] parameter(0)",
       "`f32[0,4294967296,4294967296]` has too many elements to address"},
      {"x = f32[] parameter(@99999999999999999999)",
       "`99999999999999999999` does not fit in 64 bits"},
      {"x = f32[] @parameter(1)",
       "in `x`: parameters are numbered from 0 without gaps, but this is number 1 of 1"},
      {"x = f32[] parameter(0) y = f32[] @parameter(0)", "in `y`: `x` is already parameter 0"},
      {"x = f32[] parameter(0) @x = negate(x)", "`x` is already defined, on line 1"},
      {"ROOT x = f32[] parameter(0) @ROOT y = negate(x)", "`x` is already the ROOT"},
      {"x = f32[] parameter(0) y = negate(@s32[] x)", "`x` is f32[], not s32[]"},
      {"pred[] @less-than(f32[] a, f32[] b)", "`less-than` is not an HLO operation"},
      {"x = f32[] @windows(f32[] a)", "`windows` is not an HLO operation"},
      {"x = @reshape(f32[] a)", "`reshape` needs the shape of its result before it"},
      {"f32[] negate(f32[] a), @index=0", "`negate` has no attribute `index`"},
      {"f32[2] @reverse(f32[2] a)", "`reverse` needs the attribute `dimensions`"},
      {"s32[2] iota(), iota_dimension=0, @iota_dimension=0", "`iota_dimension` is given twice"},
      {"pred[] compare(f32[] a, a), direction=@LESS",
       "expected one of EQ, NE, GE, GT, LE, LT, found `LESS`"},
      {"pred[] compare(s32[] a, a), direction=LT, type=@UNSIGNED",
       "s32 values cannot be compared as UNSIGNED"},
      {"f32[] call(), to_apply=@f", "no computation is named `f`"},
      {"f32[] @sqrt-start(f32[] a)", "`sqrt-start` gives ((operands), result, ...), not f32[]"},
      {"f32[] convolution(), window=@{size=1x1 stride=1}",
       "the window's `size` has 2 dimensions, but its `stride` has 1"},
      {"f32[] convolution(), dim_labels=bf_@oo->bf",
       "`oo` must hold `o`, `i` and the digits from 0 on, once each"},
      {"f32[] all-to-all(), replica_groups=@[2,2]<=[5]",
       "[5]T(0) does not lay out the devices of these replica groups"},
      {"f32[] all-to-all(), replica_groups=@mesh['x'=4] {'x':(3)2}",
       "the replica groups' axes do not fit their mesh"},
      {R"(f32[] custom-call(), custom_call_target=@"\q")",
       "this string has an escape that is not one of C's"},
      {R"(f32[] custom-call(), custom_call_target=@"f\")", "this string is never closed"},
      {"f32[] constant(0), backend_config=@{[]", "this `{` is never closed"},
      {"f { x = f32[] constant(0) } @f { x = f32[] constant(0) }",
       "a computation is already named `f`"},
      {"ENTRY f { x = f32[] constant(0) } @ENTRY g {", "`f` is already the ENTRY computation"},
      {"@f () -> s32[] { x = f32[] constant(0) }",
       "`f` is declared to give s32[], but its root gives f32[]"},
      {"HloModule m, @input_output_alias={{1}: (0, {})} e { x = f32[] parameter(0) }",
       "an alias names {1}, which is not in f32[]"},
      {"s8[] constant(@128)", "`128` is out of range for s8"},
      {"u4[] constant(@-1)", "`-1` is out of range for u4"},
      {"pred[] constant(@2)", "`2` is out of range for pred"},
      {"f16[] constant(@65520)", "`65520` is out of range for f16"},
      {"f64[] constant(@1e999)", "`1e999` is out of range for f64"},
      {"s32[] constant(@1.5)", "expected a value of type s32, found `1.5`"},
      {"f16[] constant(@nan(0x400))", "no NaN of type f16 has this payload"},
      {"s32[2,2] constant({{1,2},{3@}})", "dimension 1 of s32[2,2] takes 2 values, found 1"},
      {"s32[1] constant({1,@2})", "dimension 0 of s32[1] takes 1 values, found more"},
      {"s32[99999999999] constant(@{1})",
       "s32[99999999999] takes 99999999999 values, more than the rest of the file holds"},
  };
  for (const auto& [marked, message] : kCases) {
    std::string text(marked);
    const size_t place = text.find('@');
    const Status status = ParseHloText(text.erase(place, 1)).status();
    EXPECT_THAT(status, StatusIs(StatusCode::kInvalidArgument, std::string(message))) << marked;
    EXPECT_EQ(LocationOf(status).column, place + 1) << marked;
  }
}

TEST(TextReaderTest, RefusesAFileThatIsCutShortInsideItsEntry) {
  const std::string text = DataFile("every_attribute.hlo");
  for (size_t size = text.find("ENTRY main") + 1; size < text.rfind('}'); size += 97) {
    EXPECT_EQ(ParseHloText(text.substr(0, size)).status().code(), StatusCode::kInvalidArgument);
  }
}

TEST(TextReaderTest, WarnsOfElidedConstants) {
  const std::string_view text = R"(a = f32[99] constant({...})
      b = (s32[], s32[1,99]) constant((1, {{...}})))";
  ASSERT_OK_AND_ASSIGN(const ReadResult result, ReadModule({.name = "m.hlo", .contents = text}));
  const auto is_refusal =
      StatusIs(StatusCode::kInvalidArgument,
               "in `a`: the constant's data was elided as `{...}`, like that of 1 more");
  EXPECT_THAT(result.warnings, ElementsAre(is_refusal));
  EXPECT_THAT(RefuseElidedConstants(result.module), is_refusal);
  EXPECT_THAT(HintOf(result.warnings[0]), HasSubstr("--xla_dump_large_constants"));
}

TEST(TextReaderTest, AComputationMayBeNamedAsMlirStarts) {
  EXPECT_OK(Read("module { x = f32[] parameter(0) }"));
}

TEST(TextReaderTest, HoldsEveryKindOfNestingToTheLimit) {
  const auto tuples = [](int depth) {
    return fmt::format("x = {}{} parameter(0)", Repeat("(", depth), Repeat(")", depth));
  };
  const auto operands = [](int depth) {
    return fmt::format("x = negate({}f32[] a{})", Repeat("negate(", depth), Repeat(")", depth));
  };
  const auto inline_callees = [](int depth) {
    return fmt::format("{}x = f32[] constant(0){}", Repeat("x = f32[] call(), to_apply={", depth),
                       Repeat("}", depth));
  };
  const auto calls = [](int depth) {
    std::string text = "f0 { x = f32[] constant(0) }";
    for (int i = 0; i < depth; ++i) {
      text += fmt::format("f{} {{ x = f32[] call(), to_apply=f{} }}", i + 1, i);
    }
    return text;
  };
  const auto inferred_tuples = [](int depth) {
    std::string text = "x0 = f32[] constant(0)";
    for (int i = 0; i < depth; ++i) text += fmt::format(" x{} = tuple(x{})", i + 1, i);
    return text;
  };
  const auto too_deep = [](int limit) {
    return StatusIs(StatusCode::kResourceExhausted,
                    HasSubstr(fmt::format("nesting is deeper than the limit of {}", limit)));
  };
  for (const auto make : {+tuples, +operands, +inline_callees, +calls, +inferred_tuples}) {
    EXPECT_OK(Read(make(20), {.max_nesting = 20})) << make(2);
    EXPECT_THAT(Read(make(21), {.max_nesting = 20}), too_deep(20)) << make(2);
  }
  for (const auto make : {+tuples, +operands, +inline_callees, +calls}) {
    EXPECT_OK(Read(make(1000))) << make(2);
    EXPECT_OK(Read(make(1001), {.max_nesting = 1001})) << make(2);
  }
  EXPECT_THAT(Read("x = " + Repeat("(", 1'000'000)), too_deep(1000));
}

TEST(TextReaderTest, HoldsShorthandsToTheLimitOnSize) {
  std::string doubling = "x0 = f32[] constant(0)";
  for (int i = 0; i < 60; ++i) doubling += fmt::format(" x{0} = tuple(x{1}, x{1})", i + 1, i);
  const std::string groups = "f32[] all-to-all(), replica_groups=[1,4000000000]<=[4000000000]";
  for (const std::string& text : {doubling, groups}) {
    EXPECT_THAT(Read(text, {.max_module_bytes = 100'000}),
                StatusIs(StatusCode::kResourceExhausted,
                         "the module is larger than the limit of 100000 bytes"));
  }
}

TEST(TextReaderTest, ReadsAChainOfAMillionInstructions) {
  constexpr int kLength = 1'000'000;
  std::string text = "x0 = f32[] parameter(0)\n";
  for (int i = 1; i < kLength; ++i) {
    text += "x" + std::to_string(i) + " = f32[] sine(x" + std::to_string(i - 1) + ")\n";
  }
  ASSERT_OK_AND_ASSIGN(const Module module, Read(text));
  EXPECT_EQ(PrintInstruction(*module.entry->root), "x999999 = f32[] sine(x999998)");
  EXPECT_EQ(module.entry->root->provenance.location.line, kLength);
}

}  // namespace
}  // namespace hlod::formats
