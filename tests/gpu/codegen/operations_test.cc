// Every elementwise operation on every type that it takes, on edge values and random ones. Results
// have the evaluator's bits, or lie within the ulps that docs/numerics.md gives.
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <random>

#include "compiler/formats/text/printer.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/verifier.h"
#include "tests/gpu/codegen/harness.h"
#include "tests/util/hlo.h"
#include "tests/util/status_matchers.h"

namespace hlod {
namespace {

using enum Opcode;
using Bits = std::vector<uint64_t>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kRandomValues = 1500;

std::vector<Type> ElementTypes() {
  std::vector<Type> types;
  for (int number = 0; number < 64; ++number) {
    const std::optional<Type> type = TypeFromNumber(number);
    if (type && BitWidth(*type) > 0) types.push_back(*type);
  }
  return types;
}

uint64_t Mask(Type type) { return ~uint64_t{0} >> (64 - BitWidth(type)); }

uint64_t BitsAt(const Literal& array, int64_t i) {
  uint64_t bits = 0;
  std::memcpy(&bits, &array.bytes()[i * ByteWidth(array.type())], ByteWidth(array.type()));
  return bits;
}

Bits EdgeValues(Type type) {
  const uint64_t top = uint64_t{1} << (BitWidth(type) - 1);
  const uint64_t width = BitWidth(type);
  Bits values = {0, 1, 2, 3, width - 1, width, width + 1, 32, 64, top - 1};
  if (IsFloat(type)) {
    const uint64_t smallest_normal = uint64_t{1} << Info(type).mantissa_bits;
    const uint64_t infinity = EncodeFloat(type, kInfinity);
    values = {0,      1, smallest_normal - 1, smallest_normal, infinity - 1, infinity, infinity + 1,
              top - 1};
    for (const double x : {0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 88.5, 100.0, 0x1p31, 0x1p63}) {
      values.push_back(EncodeFloat(type, x));
    }
  }
  for (const uint64_t value : Bits(values)) values.push_back(IsFloat(type) ? value ^ top : ~value);
  return values;
}

// Any bits; a float of ordinary size; or a number with few bits set, as ties have.
uint64_t RandomValue(Type type, std::mt19937_64& random) {
  const uint64_t kind = random() % 4;
  if (kind == 0) return random();
  uint64_t sparse = random() & 0x1FFF;
  sparse &= random();
  sparse <<= random() % 52;
  if (!IsFloat(type)) return (kind == 1 ? sparse : -sparse) + random() % 3 - 1;
  if (kind == 1) {
    return EncodeFloat(type, std::ldexp(random() % 64 - 32.0, random() % 48 - 30.0)) +
           random() % 3 - 1;
  }
  return EncodeFloat(type, std::normal_distribution(0.0, kind == 2 ? 1.0 : 40.0)(random));
}

Literal ArrayOf(Type type, const Bits& values) {
  const Type part = RealPart(type);
  std::string bytes;
  for (uint64_t bits : values) {
    bits &= Mask(part);
    bytes.append(reinterpret_cast<const char*>(&bits), ByteWidth(part));
  }
  return Literal::FromBytes(type, {std::ssize(bytes) / ByteWidth(type)}, bytes);
}

// Two arrays with every pair of edge values, every value of a small type, and random ones.
std::vector<Literal> RealArguments(Type type) {
  std::mt19937_64 random(static_cast<uint64_t>(type));
  Bits x;
  Bits y;
  const Bits edges = EdgeValues(type);
  for (const uint64_t edge : edges) {
    x.insert(x.end(), edges.size(), edge);
    y.insert(y.end(), edges.begin(), edges.end());
  }
  for (int i = 0; i < kRandomValues; ++i) {
    x.push_back(BitWidth(type) <= 8 ? i : RandomValue(type, random));
    y.push_back(RandomValue(type, random));
  }
  return {ArrayOf(type, x), ArrayOf(type, y)};
}

// A module whose results are those of the operations that the verifier accepts.
class Sweep {
 public:
  explicit Sweep(const Shape& shape) : b_(module_, *module_.AddComputation("main")) {
    module_.entry = &b_.computation();
    module_.parameter_shapes = {shape, shape};
    x_ = b_.Parameter(0, shape);
    y_ = b_.Parameter(1, shape);
  }

  void AddArithmetic() {
    for (int number = 0; number <= static_cast<int>(kReplicaId); ++number) {
      const auto opcode = static_cast<Opcode>(number);
      if (!Has(opcode, kElementwise) || opcode == kStochasticConvert) continue;
      Instructions operands = {x_, y_, b_.Reverse(x_, {0})};
      operands.resize(Info(opcode).arity);
      Try(opcode, x_->type(), operands);
    }
    Try(kSelect, x_->type(), {b_.Eq(x_, b_.Reverse(y_, {0})), x_, y_});
    for (int direction = 0; direction <= static_cast<int>(Direction::kLt); ++direction) {
      for (const bool total : {false, IsFloat(x_->type())}) {
        Try(kCompare, Type::kPred, {x_, y_},
            Attributes().Set(Attr::kDirection, direction).Set(Attr::kTotalOrder, total));
      }
    }
    for (const auto& [exponent, mantissa] : {std::pair(2, 1), {4, 0}, {5, 10}, {8, 7}, {11, 30}}) {
      Try(kReducePrecision, x_->type(), {x_},
          Attributes().Set(Attr::kExponentBits, exponent).Set(Attr::kMantissaBits, mantissa));
    }
  }

  void AddConversions() {
    for (const Type type : ElementTypes()) {
      Try(kConvert, type, {x_});
      if (BitWidth(type) == BitWidth(x_->type())) Try(kBitcastConvert, type, {x_});
      if (!IsFloat(x_->type()) || BitWidth(x_->type()) == 6 || !IsSigned(type)) continue;
      Try(kStochasticConvert, type,
          {x_, b_.BitcastConvert(y_, UnsignedOfWidth(BitWidth(y_->type())))});
    }
  }

  using Check = absl::FunctionRef<void(const Instruction&, const Literal&, const Literal&)>;

  // Shows `check` each operation, what the emulator gives and what the evaluator does.
  void Run(const std::vector<Literal>& arguments, Precision precision, Check check) {
    module_.entry->root = b_.Tuple(results_);
    module_.result_shape = module_.entry->root->shape;
    ASSERT_OK(Verify(module_));
    ASSERT_GE(results_.size(), 15);
    ASSERT_OK_AND_ASSIGN(const Compiled compiled,
                         Compile(module_, {.config = {.precision = precision}}));
    ASSERT_OK_AND_ASSIGN(const std::vector<Literal> got, Emulate(compiled, arguments));
    ASSERT_OK_AND_ASSIGN(const std::vector<Literal> want, EvaluateLeaves(module_, arguments));
    for (size_t i = 0; i < results_.size(); ++i) check(*results_[i], got[i], want[i]);
  }

 private:
  void Try(Opcode opcode, Type type, Instructions operands, Attributes attributes = {}) {
    Instruction* op =
        b_.Add(opcode, Shape::Array(type, x_->dims()), std::move(operands), std::move(attributes));
    if (const StatusOr<Shape> shape = InferShape(*op); shape.ok()) {
      op->shape = *shape;
      results_.push_back(op);
    } else {
      b_.computation().instructions.pop_back();
    }
  }

  Module module_;
  Builder b_;
  Instruction* x_;
  Instruction* y_;
  Instructions results_;
};

// How many values of their type lie between two elements. A NaN is near nothing but another, and
// the sign always counts.
double UlpsAt(const Literal& got, const Literal& want, int64_t i) {
  const uint64_t a = BitsAt(got, i);
  const uint64_t b = BitsAt(want, i);
  if (a == b) return 0;
  if (!IsFloat(want.type())) return kInfinity;
  const double x = got.DoubleAt(i);
  const double y = want.DoubleAt(i);
  if (std::isnan(x) && std::isnan(y)) return 0;
  if (std::isnan(x) || std::isnan(y) || std::signbit(x) != std::signbit(y)) return kInfinity;
  return std::max(a, b) - std::min(a, b);
}

struct Accuracies {
  Opcode opcode;
  int f32_default;
  int f32_highest;
  int f64;
};

// On the emulator. Whatever is not listed is exact.
constexpr Accuracies kUlps[] = {
    {kAcos, 1, 1, 1},  {kAcosh, 2, 2, 2},  {kAsin, 1, 1, 2},     {kAsinh, 1, 1, 2},
    {kAtan2, 2, 2, 1}, {kAtanh, 2, 2, 2},  {kCbrt, 1, 1, 1},     {kCos, 1, 1, 1},
    {kCosh, 2, 2, 2},  {kErf, 1, 1, 1},    {kExp, 2, 1, 1},      {kExpm1, 1, 1, 1},
    {kLog, 1, 1, 1},   {kLog1p, 1, 1, 2},  {kLogistic, 3, 2, 2}, {kPower, 1, 1, 1},
    {kRsqrt, 0, 1, 0}, {kSin, 1, 1, 1},    {kSinh, 2, 2, 2},     {kTan, 3, 3, 2},
    {kTanh, 2, 2, 3},  {kDivide, 2, 0, 0}, {kAtan, 1, 1, 1},     {kExp2, 1, 1, 1},
    {kLog2, 1, 1, 1},
};

int AllowedUlps(const Instruction& op, Precision precision) {
  const Accuracies* row = std::ranges::find(kUlps, op.opcode, &Accuracies::opcode);
  if (row == std::end(kUlps)) return 0;
  if (op.type() == Type::kF64) return row->f64;
  // Narrower types are computed in f32, whose error can only tip a rounding.
  if (op.type() != Type::kF32) return 1;
  return precision == Precision::kHighest ? row->f32_highest : row->f32_default;
}

// Holds the element with the largest `error` to `limit`.
void ExpectWithin(double limit, absl::FunctionRef<double(int64_t)> error, const Instruction& op,
                  const std::vector<Literal>& shown) {
  int64_t worst = 0;
  double largest = 0;
  for (int64_t i = 0; i < op.shape.element_count(); ++i) {
    if (const double here = error(i); here > largest) std::tie(worst, largest) = std::pair(i, here);
  }
  std::string elements;
  for (const Literal& array : shown) {
    const int width = ByteWidth(array.type());
    const std::string_view bytes = array.bytes().substr(worst * width, width);
    elements += "  " + formats::PrintLiteral(Literal::FromBytes(array.type(), {}, bytes));
  }
  EXPECT_LE(largest, limit) << Name(op.opcode) << "; x, y, got and want:" << elements;
}

void ExpectWithinUlps(Sweep& sweep, const std::vector<Literal>& in, Precision precision) {
  sweep.Run(in, precision, [&](const Instruction& op, const Literal& got, const Literal& want) {
    const auto error = [&](int64_t i) {
      if (!IsComplex(op.type())) return UlpsAt(got, want, i);
      const Dims dims = {2 * got.element_count()};
      const Literal a = got.Reinterpret(RealPart(op.type()), dims);
      const Literal b = want.Reinterpret(RealPart(op.type()), dims);
      return std::max(UlpsAt(a, b, 2 * i), UlpsAt(a, b, 2 * i + 1));
    };
    if (got != want) ExpectWithin(AllowedUlps(op, precision), error, op, {in[0], in[1], got, want});
  });
}

class OperationsTest : public testing::TestWithParam<Type> {};

// Of the arguments for a complex type's part, neighbours make a number.
std::vector<Literal> ArgumentsOf(Type type) {
  std::vector<Literal> arguments = RealArguments(RealPart(type));
  for (Literal& x : arguments) x = x.Reinterpret(type, {std::ssize(x.bytes()) / ByteWidth(type)});
  return arguments;
}

TEST_P(OperationsTest, ConversionsAreExact) {
  const std::vector<Literal> arguments = ArgumentsOf(GetParam());
  Sweep sweep(arguments[0].shape());
  sweep.AddConversions();
  ExpectWithinUlps(sweep, arguments, Precision::kDefault);
}

std::complex<double> ComplexAt(const Literal& array, int64_t i) {
  if (!IsComplex(array.type())) return array.DoubleAt(i);
  const Literal parts = array.Reinterpret(RealPart(array.type()), {2 * array.element_count()});
  return {parts.DoubleAt(2 * i), parts.DoubleAt(2 * i + 1)};
}

// A complex result is judged by its norm, on the axes, their signed zeros, and between them.
void SweepComplex(Type type) {
  const Type part = RealPart(type);
  Bits x;
  for (const double real : {-9.0, -1.25, -0.3, -0.0, 0.0, 1e-3, 0.7, 2.0, 7.5}) {
    for (const double imaginary : {-6.0, -0.6, -1e-4, -0.0, 0.0, 0.4, 1.5, 8.0}) {
      if (real == 0 && imaginary == 0) continue;
      x.insert(x.end(), {EncodeFloat(part, real), EncodeFloat(part, imaginary)});
    }
  }
  Bits y = x;
  std::rotate(y.begin(), y.begin() + 46, y.end());
  const std::vector<Literal> in = {ArrayOf(type, x), ArrayOf(type, y)};
  Sweep sweep(in[0].shape());
  sweep.AddArithmetic();
  const auto check = [&](const Instruction& op, const Literal& got, const Literal& want) {
    const auto epsilons = [&](int64_t i) {
      const std::complex<double> a = ComplexAt(got, i);
      const std::complex<double> b = ComplexAt(want, i);
      // atan2 is defined by a logarithm, so near zero its error is absolute, in the evaluator too.
      const double scale = std::max(std::abs(b), op.opcode == kAtan2 ? 1.0 : 0.0);
      const double error = std::ldexp(std::abs(a - b) / scale, Info(part).mantissa_bits);
      return a == b ? 0 : std::isnan(error) ? kInfinity : error;
    };
    // A power's error grows with the logarithm of its result.
    ExpectWithin(op.opcode == kPower ? 64 : 8, epsilons, op, {in[0], in[1], got, want});
  };
  sweep.Run(in, Precision::kDefault, check);
}

TEST_P(OperationsTest, ArithmeticIsExactOrWithinItsUlps) {
  const Type type = GetParam();
  if (IsComplex(type)) return SweepComplex(type);
  const std::vector<Literal> arguments = RealArguments(type);
  Sweep sweep(arguments[0].shape());
  sweep.AddArithmetic();
  ExpectWithinUlps(sweep, arguments, Precision::kDefault);
  if (type == Type::kF32) ExpectWithinUlps(sweep, arguments, Precision::kHighest);
}

// The first three products lie halfway between two numbers, and only the addend says which is
// nearer.
TEST(FmaTest, RoundsOnce) {
  const struct {
    std::string_view type, a, b, c, want;
  } kCases[] = {
      {"bf16", "17", "17", "1e-30", "290"},      {"bf16", "17", "19", "-1e-30", "322"},
      {"f16", "-3", "683", "-6e-8", "-2050"},    {"f16", "300", "300", "-60000", "30000"},
      {"f32", "4097", "4097", "-16785408", "1"},
  };
  for (const auto& [type, a, b, c, want] : kCases) {
    const Module module = ParseOrDie(fmt::format(
        "a = {0}[] parameter(0)  b = {0}[] parameter(1)  c = {0}[] parameter(2)  r = fma(a, b, c)",
        type));
    const auto scalar = [&](std::string_view value) {
      return LiteralOrDie(fmt::format("{}[] {}", type, value));
    };
    const std::vector<Literal> arguments = {scalar(a), scalar(b), scalar(c)};
    ASSERT_OK_AND_ASSIGN(const Compiled compiled, Compile(module, {}));
    EXPECT_THAT(Emulate(compiled, arguments), IsOkAndHolds(std::vector{scalar(want)}));
    EXPECT_THAT(EvaluateLeaves(module, arguments), IsOkAndHolds(std::vector{scalar(want)}));
  }
}

INSTANTIATE_TEST_SUITE_P(Types, OperationsTest, testing::ValuesIn(ElementTypes()),
                         [](const auto& test) { return std::string(Name(test.param)); });

}  // namespace
}  // namespace hlod
