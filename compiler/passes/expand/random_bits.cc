// The rounds of ThreeFry and Philox, and the layout of their counters.
#include "compiler/passes/expand/random_bits.h"

#include <algorithm>
#include <utility>

#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

constexpr int kThreeFryRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
constexpr int64_t kThreeFryParity = 0x1BD11BDA;
constexpr int kThreeFryKeyInjections = 5;  // Each follows four rounds.

constexpr int64_t kPhiloxMultipliers[2] = {0xD2511F53, 0xCD9E8D57};
constexpr int64_t kPhiloxKeySteps[2] = {0x9E3779B9, 0xBB67AE85};
constexpr int kPhiloxRounds = 10;

Instruction* WithInteger(Builder& b, Opcode opcode, Instruction* x, int64_t value) {
  return b.Binary(opcode, x, b.IntegerLike(x, value));
}

Instruction* RotateLeft(Builder& b, Instruction* x, int bits) {
  return b.Or(WithInteger(b, Opcode::kShiftLeft, x, bits),
              WithInteger(b, Opcode::kShiftRightLogical, x, 32 - bits));
}

WordPair Words(Builder& b, Instruction* u64) {
  return {b.Convert(u64, Type::kU32),
          b.Convert(WithInteger(b, Opcode::kShiftRightLogical, u64, 32), Type::kU32)};
}

Instruction* FromWords(Builder& b, Instruction* low, Instruction* high) {
  return b.Or(b.Convert(low, Type::kU64),
              WithInteger(b, Opcode::kShiftLeft, b.Convert(high, Type::kU64), 32));
}

std::array<Instruction*, 4> Philox(Builder& b, WordPair key, std::array<Instruction*, 4> x) {
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const auto product = [&](Opcode half, int i) {
      return WithInteger(b, half, x[2 * i], kPhiloxMultipliers[i]);
    };
    x = {b.Xor(b.Xor(product(Opcode::kMulhi, 1), x[1]), key[0]), product(Opcode::kMultiply, 1),
         b.Xor(b.Xor(product(Opcode::kMulhi, 0), x[3]), key[1]), product(Opcode::kMultiply, 0)};
    for (int i = 0; i < 2; ++i) key[i] = WithInteger(b, Opcode::kAdd, key[i], kPhiloxKeySteps[i]);
  }
  return x;
}

// Takes turns among `parts` along dimension `d`, and stops at `size` elements.
Instruction* Interleave(Builder& b, const Instructions& parts, int64_t d, int64_t size) {
  Dims dims = parts[0]->dims();
  Dims apart = dims;
  apart.insert(apart.begin() + d + 1, 1);
  dims[d] *= std::ssize(parts);
  Instruction* turns =
      b.Concatenate(Each(parts, [&](Instruction* x) { return b.Reshape(x, apart); }), d + 1);
  return b.SliceInDim(b.Reshape(turns, std::move(dims)), d, 0, size);
}

// Types narrower than 32 bits take the low bits of a word each.
Instruction* AsShape(Builder& b, Instruction* bits, const Shape& shape) {
  bits = b.Convert(b.Reshape(bits, shape.dims), UnsignedOfWidth(BitWidth(shape.type)));
  return b.BitcastConvert(bits, shape.type);
}

bool IsWide(const Shape& shape) { return BitWidth(shape.type) == 64; }

// The dimension along which a block's two words lie: the first even one, else the first largest.
int64_t PairedDimension(const Dims& dims) {
  const auto even = std::ranges::find_if(dims, [](int64_t size) { return size % 2 == 0; });
  return (even != dims.end() ? even : std::ranges::max_element(dims)) - dims.begin();
}

Dims ThreeFryBlockDims(const Shape& shape) {
  Dims dims = shape.dims.empty() ? Dims{1} : shape.dims;
  if (!IsWide(shape)) {
    int64_t& paired = dims[PairedDimension(dims)];
    paired = CeilDiv(paired, 2);
  }
  return dims;
}

}  // namespace

WordPair ThreeFry(Builder& b, WordPair key, WordPair counter) {
  Instruction* const schedule[3] = {
      key[0], key[1], WithInteger(b, Opcode::kXor, b.Xor(key[0], key[1]), kThreeFryParity)};
  Instruction* x = b.Add(counter[0], key[0]);
  Instruction* y = b.Add(counter[1], key[1]);
  for (int i = 1; i <= kThreeFryKeyInjections; ++i) {
    for (const int rotation : kThreeFryRotations[(i - 1) % 2]) {
      x = b.Add(x, y);
      y = b.Xor(x, RotateLeft(b, y, rotation));
    }
    x = b.Add(x, schedule[i % 3]);
    y = b.Add(y, WithInteger(b, Opcode::kAdd, schedule[(i + 1) % 3], i));
  }
  return {x, y};
}

int64_t ThreeFryBlocks(const Shape& shape) { return Product(ThreeFryBlockDims(shape)); }

int64_t PhiloxBlocks(const Shape& shape) {
  return CeilDiv(shape.element_count(), IsWide(shape) ? 2 : 4);
}

Instruction* ThreeFryBits(Builder& b, const Shape& shape, Instruction* key, Instruction* counter) {
  const Dims dims = ThreeFryBlockDims(shape);
  Instruction* numbers = b.Reshape(b.Iota(Type::kU64, {Product(dims)}, 0), dims);
  const auto [low, high] = ThreeFry(b, Words(b, b.Broadcast(key, dims)),
                                    Words(b, b.Add(b.Broadcast(counter, dims), numbers)));
  if (IsWide(shape)) return AsShape(b, FromWords(b, low, high), shape);
  if (shape.dims.empty()) return AsShape(b, low, shape);
  const int64_t d = PairedDimension(shape.dims);
  return AsShape(b, Interleave(b, {low, high}, d, shape.dims[d]), shape);
}

Instruction* PhiloxBits(Builder& b, const Shape& shape, Instruction* key, Instruction* counter_low,
                        Instruction* counter_high) {
  const Dims dims = {PhiloxBlocks(shape)};
  const auto [low, high] =
      AddWithCarry(b, b.Broadcast(counter_low, dims), b.Broadcast(counter_high, dims),
                   b.Iota(Type::kU64, dims, 0));
  const WordPair first = Words(b, low);
  const WordPair second = Words(b, high);
  const std::array<Instruction*, 4> x =
      Philox(b, Words(b, b.Broadcast(key, dims)), {first[0], first[1], second[0], second[1]});
  const Instructions parts = IsWide(shape)
                                 ? Instructions{FromWords(b, x[0], x[1]), FromWords(b, x[2], x[3])}
                                 : Instructions(x.begin(), x.end());
  return AsShape(b, Interleave(b, parts, 0, shape.element_count()), shape);
}

std::array<Instruction*, 2> AddWithCarry(Builder& b, Instruction* low, Instruction* high,
                                         Instruction* amount) {
  Instruction* sum = b.Add(low, amount);
  return {sum, b.Add(high, b.Convert(b.Lt(sum, low), Type::kU64))};
}

}  // namespace hlod::passes
