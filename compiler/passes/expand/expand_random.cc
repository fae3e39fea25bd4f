// Turns `rng-bit-generator` and `rng` into arithmetic. An `rng` draws from Philox, with a key made
// of the seed and its own place in the canonical module, and a counter that it takes from
// rng-get-and-update-state, so every run of a loaded program gives new numbers.
#include <cmath>
#include <numbers>

#include "compiler/passes/expand/expand.h"
#include "compiler/passes/expand/random_bits.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

Instructions Scalars(Builder& b, Instruction* vector) {
  Instructions scalars;
  for (int64_t i = 0; i < vector->dims()[0]; ++i) {
    scalars.push_back(b.Reshape(b.SliceInDim(vector, 0, i, i + 1), {}));
  }
  return scalars;
}

// The state is (key, counter) or (key, counter low, counter high).
Instruction* ExpandBitGenerator(const Instruction& generator, Builder& b) {
  const Shape& shape = generator.shape.elements[1];
  Instructions state = Scalars(b, generator.operands[0]);
  Instruction* bits = nullptr;
  if (generator.attributes.as<RngAlgorithm>(Attr::kAlgorithm) == RngAlgorithm::kThreeFry) {
    bits = ThreeFryBits(b, shape, state[0], state[1]);
    state[1] = b.Add(state[1], b.Integer(Type::kU64, ThreeFryBlocks(shape)));
  } else {
    // In a state of two words, the key doubles as the high half of the counter.
    const bool has_high = state.size() == 3;
    Instruction* high = state[has_high ? 2 : 0];
    bits = PhiloxBits(b, shape, state[0], state[1], high);
    const auto next = AddWithCarry(b, state[1], high, b.Integer(Type::kU64, PhiloxBlocks(shape)));
    state[1] = next[0];
    if (has_high) state[2] = next[1];
  }
  return b.Tuple(
      {b.Concatenate(Each(state, [&](Instruction* x) { return b.Reshape(x, {1}); }), 0), bits});
}

// The bits of one `rng` instruction.
class Stream {
 public:
  Stream(const Instruction& rng, uint64_t seed, Builder& b) : b_(b), dims_(rng.dims()) {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;  // Spreads positions over all bits.
    key_ = b.Integer(Type::kU64, seed ^ ((rng.origin + 2) * kGoldenRatio));
  }

  Instruction* Bits(Type type) const {
    const Shape shape = Shape::Array(type, dims_);
    const Instructions counter =
        Scalars(b_, b_.Add(Opcode::kRngGetAndUpdateState, Shape::Array(Type::kU64, {2}), {},
                           Attributes().Set(Attr::kDelta, PhiloxBlocks(shape))));
    return PhiloxBits(b_, shape, key_, counter[0], counter[1]);
  }

  // Uniform over the multiples of 2^-digits in [0, 1), as f32 or f64.
  Instruction* Fractions(Type type, int digits) const {
    Instruction* bits = Bits(UnsignedOfWidth(BitWidth(type)));
    bits = b_.Binary(Opcode::kShiftRightLogical, bits, b_.Like(bits, BitWidth(type) - digits));
    return b_.Mul(b_.Convert(bits, type), b_.Full(type, dims_, std::ldexp(1.0, -digits)));
  }

 private:
  Builder& b_;
  Dims dims_;
  Instruction* key_;
};

Type ArithmeticType(Type type) { return type == Type::kF64 ? type : Type::kF32; }

// The high half of a 64-bit product is as good as unbiased, and needs no division.
Instruction* UniformIntegers(Builder& b, const Stream& stream, Instruction* low,
                             Instruction* high) {
  Instruction* start = b.Convert(low, Type::kU64);
  Instruction* range = b.Sub(b.Convert(high, Type::kU64), start);
  return b.Convert(b.Add(start, b.Binary(Opcode::kMulhi, stream.Bits(Type::kU64), range)),
                   low->type());
}

Instruction* UniformFloats(Builder& b, const Stream& stream, Instruction* low, Instruction* high) {
  const Type type = ArithmeticType(low->type());
  Instruction* u = stream.Fractions(type, Info(low->type()).mantissa_bits + 1);
  // Weighing the two ends cannot overflow, as their difference can.
  Instruction* value =
      b.Add(b.Mul(b.Sub(b.Like(u, 1), u), b.Convert(low, type)), b.Mul(u, b.Convert(high, type)));
  value = b.Max(b.Convert(value, low->type()), low);
  return b.Select(b.Lt(value, high), value, low);  // Rounding must not reach the open end.
}

// The Box-Muller transform.
Instruction* NormalFloats(Builder& b, const Stream& stream, Instruction* mean,
                          Instruction* deviation) {
  const Type type = ArithmeticType(mean->type());
  const int digits = Info(type).mantissa_bits + 1;
  Instruction* u = stream.Fractions(type, digits);
  Instruction* turns = stream.Fractions(type, digits);
  Instruction* radius =
      b.Unary(Opcode::kSqrt, b.Mul(b.Like(u, -2), b.Unary(Opcode::kLog1p, b.Neg(u))));
  Instruction* normal =
      b.Mul(radius, b.Unary(Opcode::kCos, b.Mul(turns, b.Like(turns, 2 * std::numbers::pi))));
  return b.Convert(b.Add(b.Convert(mean, type), b.Mul(normal, b.Convert(deviation, type))),
                   mean->type());
}

Instruction* ExpandRng(const Instruction& rng, uint64_t seed, Builder& b) {
  const Stream stream(rng, seed, b);
  Instruction* first = b.Broadcast(rng.operands[0], rng.dims());
  Instruction* second = b.Broadcast(rng.operands[1], rng.dims());
  if (rng.attributes.as<Distribution>(Attr::kDistribution) == Distribution::kNormal) {
    return NormalFloats(b, stream, first, second);
  }
  return IsFloat(rng.type()) ? UniformFloats(b, stream, first, second)
                             : UniformIntegers(b, stream, first, second);
}

}  // namespace

Status ExpandRandom(Module& module, uint64_t seed) {
  return Rewrite(module, {Opcode::kRng, Opcode::kRngBitGenerator}, [&](Instruction& x, Builder& b) {
    return x.opcode == Opcode::kRng ? ExpandRng(x, seed, b) : ExpandBitGenerator(x, b);
  });
}

}  // namespace hlod::passes
