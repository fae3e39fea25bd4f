// What is printed reads back the same.
#include "compiler/formats/text/printer.h"

#include <random>

#include <gtest/gtest.h>

#include "compiler/formats/common/attribute_table.h"
#include "compiler/formats/literal_json.h"
#include "compiler/formats/text/text_reader.h"
#include "tests/compiler/formats/reading.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod::formats {
namespace {

constexpr std::string_view kSamples[] = {"every_attribute.hlo", "newer_attributes.hlo"};

TEST(PrinterTest, EveryAttributeReadsBack) {
  for (const std::string_view sample : kSamples) {
    const Module module = ParseOrDie(DataFile(sample));
    const std::string printed = PrintModule(module, {.metadata = true});
    const Module again = ParseOrDie(printed);
    EXPECT_EQ(KeyOf(again), KeyOf(module));
    EXPECT_EQ(PrintModule(again, {.metadata = true}), printed);
  }
}

// So that the tests that read those files miss no row of the table. No release of XLA has `atan`
// yet.
TEST(PrinterTest, TheSamplesHaveEveryOperationThatHasAttributes) {
  std::string printed = PrintModule(
      ParseOrDie("x = f32[] parameter(0)  y = atan(x), result_accuracy={mode=highest}"));
  for (const std::string_view sample : kSamples)
    printed += PrintModule(ParseOrDie(DataFile(sample)));
  for (int number = 0; number <= static_cast<int>(Opcode::kReplicaId); ++number) {
    const auto opcode = static_cast<Opcode>(number);
    if (AttributesOf(opcode).empty()) continue;
    EXPECT_NE(printed.find(fmt::format(" {}(", Name(opcode))), std::string::npos) << Name(opcode);
  }
}

TEST(PrinterTest, ReplacesNamesThatWouldNotReadBack) {
  Module module =
      ParseOrDie("a = f32[2,2]{0,1} parameter(0) b = sine(a) c = sine(b) d = add(b, c)");
  const std::string_view kNames[] = {"x", "x", "ROOT", "a = b\n"};
  for (int i = 0; i < 4; ++i) module.entry->instructions[i]->provenance.name = kNames[i];
  module.name = "my module";
  EXPECT_EQ(PrintModule(module),
            R"(HloModule module, entry_computation_layout={(f32[2,2]{0,1})->f32[2,2]{1,0}}

ENTRY main {
  x = f32[2,2]{0,1} parameter(0)
  x.1 = f32[2,2] sine(x)
  sine = f32[2,2] sine(x.1)
  ROOT add = f32[2,2] add(x.1, sine)
}
)");
}

TEST(PrinterTest, PrintsOneInstruction) {
  const Module module = ParseOrDie("c = s32[11] constant({0,1,2,3,4,5,6,7,8,9,10})");
  EXPECT_EQ(PrintInstruction(*module.entry->root), "c = s32[11] constant({...})");

  Instruction windows = {.opcode = Opcode::kWindows,
                         .shape = ShapeOrDie("s32[5,3]"),
                         .operands = {module.entry->root}};
  windows.attributes.SetList(Attr::kWindowSize, {3}).SetList(Attr::kWindowStride, {2});
  EXPECT_EQ(PrintInstruction(windows), "windows = s32[5,3] windows(c), size={3}, stride={2}");
}

TEST(PrinterTest, PrintsLiteralsAsHloDoes) {
  for (const std::string_view text :
       {"pred[2] {true, false}", "s4[2] {-8, 7}", "s64[] -9223372036854775808",
        "u64[] 18446744073709551615", "f32[2,1,2] {{{0.1, -0}}, {{100000, 1e+30}}}",
        "f32[4] {inf, -inf, -nan, nan(0x1)}", "f64[] 5e-324", "bf16[2] {0.1001, 256}",
        "c64[] (1, -2.5)", "f32[3,0] {}", "()", "(s32[] 1, (token[], f16[1] {65504}))"}) {
    EXPECT_EQ(PrintLiteral(LiteralOrDie(text)), text);
  }
  EXPECT_EQ(PrintLiteral(LiteralOrDie("s32[2,1] {{1}, {2}}"), ShapeOrDie("s32[2,1]{0,1}")),
            "s32[2,1]{0,1} {{1}, {2}}");
}

TEST(PrinterTest, NumbersAreRoundedOnceWhenRead) {
  // Through a double, this one would round to its neighbour.
  EXPECT_EQ(LiteralOrDie("f32[] 7.038531e-26").data<uint32_t>()[0], 0x15AE43FD);
  EXPECT_EQ(LiteralOrDie("f32[2] {1e-60, -1e-999}"), LiteralOrDie("f32[2] {0, -0}"));
}

TEST(PrinterTest, EveryBitPatternReadsBack) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): every run is the same.
  for (int number = 0; number < 64; ++number) {
    const std::optional<Type> type = TypeFromNumber(number);
    if (!type || BitWidth(*type) == 0) continue;
    // All of them up to 16 bits, and a sample beyond.
    const int bits = BitWidth(*type);
    const int64_t count = int64_t{1} << (bits <= 16 ? bits : 14);
    std::string bytes;
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t pattern[] = {bits <= 16 ? i : random(), random()};
      bytes.append(reinterpret_cast<const char*>(pattern), ByteWidth(*type));
    }
    const Literal literal = Literal::FromBytes(*type, {count}, bytes);
    ASSERT_OK_AND_ASSIGN(const Literal again, ParseLiteral(PrintLiteral(literal)));
    EXPECT_TRUE(again == literal) << Name(*type);
  }
}

TEST(LiteralJsonTest, KeepsWhatJsonNumbersCannotHoldInStrings) {
  const Literal literal = LiteralOrDie(
      "(f32[2,2] {{1.5, -nan}, {-inf, -0}}, u64[] 3, c64[1] {(1, inf)}, pred[0] {}, token[])");
  const Shape shape = ShapeOrDie("(f32[2,2]{0,1}, u64[], c64[1], pred[0], token[])");
  EXPECT_EQ(LiteralToJson(literal, shape),
            R"({"type":"tuple","elements":[)"
            R"({"type":"f32","dims":[2,2],"layout":[0,1],"values":[[1.5,"nan"],["-inf",-0.0]]},)"
            R"({"type":"u64","dims":[],"layout":[],"values":"3"},)"
            R"({"type":"c64","dims":[1],"layout":[0],"values":[[1,"inf"]]},)"
            R"({"type":"pred","dims":[0],"layout":[0],"values":[]},)"
            R"({"type":"token"}]})");
}

}  // namespace
}  // namespace hlod::formats
