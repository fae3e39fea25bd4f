// The evaluator's elementwise operations, at the edges of each type.
#include <cmath>
#include <vector>

#include "compiler/eval/elements/conversion.h"
#include "tests/compiler/eval/evaluation.h"

namespace hlod::eval {
namespace {

// An operation on literals, with a result whose shape is that of `want`.
struct OpCase {
  std::string_view opcode;
  std::vector<std::string_view> operands;
  std::string_view want;
  std::string_view attributes = "";
};

StatusOr<Literal> Apply(const OpCase& op) {
  std::vector<Literal> arguments;
  std::string body;
  std::string names;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    arguments.push_back(LiteralOrDie(op.operands[i]));
    body += fmt::format("x{0} = {1} parameter({0})\n", i, ToString(arguments[i].shape()));
    names += fmt::format("{}x{}", i == 0 ? "" : ", ", i);
  }
  body += fmt::format("r = {} {}({}){}", ToString(LiteralOrDie(op.want).shape()), op.opcode, names,
                      op.attributes);
  return Evaluate(ModuleOf(body), arguments);
}

void ExpectResults(std::initializer_list<OpCase> cases) {
  for (const OpCase& op : cases) {
    EXPECT_THAT(Apply(op), IsOkAndHolds(LiteralOrDie(op.want)))
        << op.opcode << " " << op.operands[0];
  }
}

TEST(ElementwiseTest, Integers) {
  ExpectResults({
      {"add", {"s8[] 127", "s8[] 127"}, "s8[] -2"},
      {"add", {"s4[] 7", "s4[] 1"}, "s4[] -8"},
      {"add", {"pred[2] {1, 0}", "pred[2] {1, 0}"}, "pred[2] {1, 0}"},
      {"multiply", {"s32[] 65536", "s32[] 65537"}, "s32[] 65536"},
      {"divide",
       {"s32[3] {-7, 5, -2147483648}", "s32[3] {2, 0, -1}"},
       "s32[3] {-3, -1, -2147483648}"},
      {"divide", {"u8[2] {5, 200}", "u8[2] {0, 255}"}, "u8[2] {255, 0}"},
      {"remainder", {"s32[3] {-7, 5, -2147483648}", "s32[3] {2, 0, -1}"}, "s32[3] {-1, 5, 0}"},
      {"power",
       {"s32[5] {2, 1, -1, 0, 3}", "s32[5] {-1, -5, -3, 0, 64}"},
       "s32[5] {0, 1, -1, 1, 2038349057}"},
      {"abs", {"s8[2] {-128, -3}"}, "s8[2] {-128, 3}"},
      {"sign", {"s64[3] {-9, 0, 9}"}, "s64[3] {-1, 0, 1}"},
      {"mulhi", {"s8[2] {-128, 100}", "s8[2] {127, 100}"}, "s8[2] {-64, 39}"},
      {"mulhi", {"u64[] 18446744073709551615", "u64[] 3"}, "u64[] 2"},
      {"maximum", {"u32[] 4294967295", "u32[] 1"}, "u32[] 4294967295"},
      {"clamp", {"s32[] 5", "s32[2] {0, 9}", "s32[] 3"}, "s32[2] {3, 3}"},
  });
}

TEST(ElementwiseTest, Bits) {
  ExpectResults({
      {"not", {"pred[2] {1, 0}"}, "pred[2] {0, 1}"},
      {"not", {"u4[] 5"}, "u4[] 10"},
      {"xor", {"s2[] -1", "s2[] 1"}, "s2[] -2"},
      {"popcnt", {"s16[] -1"}, "s16[] 16"},
      {"count-leading-zeros", {"s8[3] {0, 1, -1}"}, "s8[3] {8, 7, 0}"},
      {"shift-left", {"s8[3] {1, 1, 1}", "s8[3] {7, 8, -1}"}, "s8[3] {-128, 0, 0}"},
      {"shift-right-logical", {"s8[2] {-1, -1}", "s8[2] {1, 8}"}, "s8[2] {127, 0}"},
      {"shift-right-arithmetic", {"s64[2] {-8, -8}", "s64[2] {1, -1}"}, "s64[2] {-4, -1}"},
      {"shift-right-arithmetic", {"u8[2] {128, 128}", "u8[2] {1, 200}"}, "u8[2] {192, 255}"},
      {"bitcast-convert", {"u32[] 67305985"}, "u8[4] {1, 2, 3, 4}"},
      {"bitcast-convert", {"u8[1] {33}"}, "u4[1,2] {{1, 2}}"},
      {"bitcast-convert", {"s4[2] {-1, 2}"}, "u8[] 47"},
  });
}

TEST(ElementwiseTest, Floats) {
  ExpectResults({
      {"add", {"bf16[2] {256, 258}", "bf16[2] {1, 1}"}, "bf16[2] {256, 260}"},
      {"add", {"f8e4m3fn[] 448", "f8e4m3fn[] 448"}, "f8e4m3fn[] nan"},
      {"add", {"f4e2m1fn[] 6", "f4e2m1fn[] 6"}, "f4e2m1fn[] 6"},
      {"multiply", {"f32[] 3e-45", "f32[] 0.5"}, "f32[] 1e-45"},
      {"maximum", {"f32[4] {nan, 1, -0, 0}", "f32[4] {1, nan, 0, -0}"}, "f32[4] {nan, nan, 0, 0}"},
      {"minimum",
       {"f16[4] {nan, 1, -0, 0}", "f16[4] {1, nan, 0, -0}"},
       "f16[4] {nan, nan, -0, -0}"},
      {"clamp", {"f64[] 0", "f64[2] {nan, 2}", "f64[] 1"}, "f64[2] {nan, 1}"},
      {"sign", {"f32[3] {nan, -0, -4}"}, "f32[3] {nan, -0, -1}"},
      {"remainder", {"f32[] -7.5", "f32[] 2"}, "f32[] -1.5"},
      {"round-nearest-afz", {"f32[2] {2.5, -0.5}"}, "f32[2] {3, -1}"},
      {"round-nearest-even", {"f32[2] {2.5, -0.5}"}, "f32[2] {2, -0}"},
      {"tanh", {"f32[4] {-0, 0.5, -inf, 1e-30}"}, "f32[4] {-0, 0.46211717, -1, 1e-30}"},
      {"logistic", {"f64[3] {0, -inf, 800}"}, "f64[3] {0.5, 0, 1}"},
      {"cbrt", {"f64[] -27"}, "f64[] -3"},
      {"is-finite", {"f16[3] {inf, nan, 1}"}, "pred[3] {0, 0, 1}"},
      {"imag", {"bf16[] 3"}, "bf16[] 0"},
      {"compare", {"f32[2] {nan, -0}", "f32[2] {nan, 0}"}, "pred[2] {1, 0}", ", direction=NE"},
      {"compare",
       {"bf16[4] {-nan, -0, inf, 1}", "bf16[4] {-inf, 0, nan, 1}"},
       "pred[4] {1, 1, 1, 0}",
       ", direction=LT, type=TOTALORDER"},
      {"reduce-precision",
       {"f32[4] {2049, 65520, -1e-5, nan}"},
       "f32[4] {2048, inf, -0, nan}",
       ", exponent_bits=5, mantissa_bits=10"},
      {"stochastic-convert",
       {"f32[3] {1.5, -1.5, 300}", "u32[3] {2147483648, 2147483647, 0}"},
       "s8[3] {1, -2, 127}"},
  });
}

TEST(ElementwiseTest, ComplexNumbers) {
  ExpectResults({
      {"complex", {"f32[] 1", "f32[] -2"}, "c64[] (1, -2)"},
      {"multiply", {"c64[] (1, 2)", "c64[] (3, 4)"}, "c64[] (-5, 10)"},
      {"divide", {"c128[] (1.5e308, 1.5e308)", "c128[] (1, 1)"}, "c128[] (1.5e308, 0)"},
      {"divide", {"c128[] (1e300, 1e300)", "c128[] (1e300, 0)"}, "c128[] (1, 1)"},
      {"abs", {"c64[] (3, -4)"}, "f32[] 5"},
      {"sqrt", {"c64[2] {(-4, 0), (-4, -0)}"}, "c64[2] {(0, 2), (0, -2)}"},
      {"power", {"c64[] (0, 0)", "c64[] (0, 0)"}, "c64[] (1, 0)"},
      {"log-plus-one", {"c64[] (1e-20, 1e-20)"}, "c64[] (1e-20, 1e-20)"},
      {"exponential-minus-one", {"c64[] (1e-20, 1e-20)"}, "c64[] (1e-20, 1e-20)"},
      {"compare", {"c64[] (1, 2)", "c64[] (1, 3)"}, "pred[] false", ", direction=EQ"},
  });
}

TEST(ElementwiseTest, Convert) {
  ExpectResults({
      {"convert", {"f32[4] {-1.9, 1e10, -inf, nan}"}, "s32[4] {-1, 2147483647, -2147483648, 0}"},
      {"convert", {"f64[2] {-1, 1e30}"}, "u64[2] {0, 18446744073709551615}"},
      {"convert", {"f32[2] {-100, 100}"}, "s4[2] {-8, 7}"},
      {"convert", {"f32[3] {nan, -0, 0.1}"}, "pred[3] {1, 0, 1}"},
      {"convert", {"s32[2] {300, -1}"}, "u8[2] {44, 255}"},
      {"convert", {"f32[] 1000"}, "f8e4m3fn[] nan"},
      {"convert", {"c64[] (2, 3)"}, "f64[] 2"},
      // One above a tie, which a double would lose.
      {"convert", {"s64[] 1157425104234217473"}, "bf16[] 1161928703861587968"},
  });
}

// The quick conversions of the 16-bit floats agree with the general one, at every value and tie.
TEST(ElementwiseTest, ShortFloatsRoundAsEncodeFloatDoes) {
  for (const Type type : {Type::kF16, Type::kBF16}) {
    std::vector<float> values;
    for (uint64_t bits = 0; bits < 0xffff; ++bits) {
      const float tie = (DecodeFloat(type, bits) + DecodeFloat(type, bits + 1)) / 2;
      if (std::isnan(tie)) continue;
      values.insert(values.end(), {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, 2 * tie)});
    }
    Literal wide = Literal::Uninitialized(Type::kF32, {std::ssize(values)});
    std::ranges::copy(values, wide.mutable_data<float>().begin());
    const Literal narrow = Convert(wide, type);
    const Literal back = Convert(narrow, Type::kF32);
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(narrow.data<uint16_t>()[i], EncodeFloat(type, values[i])) << values[i];
      ASSERT_EQ(back.data<float>()[i], narrow.DoubleAt(i)) << values[i];
    }
  }
}

TEST(ElementwiseTest, AValueThatIsStillNeededIsNotOverwritten) {
  ExpectValues({{"x has two readers", R"(x = s32[600] iota(), iota_dimension=0
                    c = s32[] constant(2)  two = s32[600] broadcast(c), dimensions={}
                    y = multiply(x, two)  z = add(y, x)  r = slice(z), slice={[598:600]})",
                 "s32[2] {1794, 1797}"}});
}

}  // namespace
}  // namespace hlod::eval
