// Fills arrays with a repeating run of random elements.
#include "clients/hlo_run/random_arguments.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "compiler/launch/signature.h"
#include "support/ranges.h"

namespace hlod {
namespace {

// Values repeat after this many, a prime, so that gigabytes are quick to fill.
constexpr size_t kPeriod = 65521;

uint64_t RandomBits(Type type, std::mt19937_64& random) {
  if (IsFloat(type)) return EncodeFloat(type, std::ldexp(random() >> 11, -52) - 1);
  const int value_bits = std::min(BitWidth(type) - (IsSigned(type) ? 1 : 0), 3);
  return random() % (uint64_t{1} << value_bits);
}

Literal RandomArray(const Shape& shape, std::mt19937_64& random) {
  Literal array = Literal::Uninitialized(shape.type, shape.dims);
  const std::span<char> bytes = array.mutable_bytes();
  const Type part = RealPart(shape.type);
  const size_t width = ByteWidth(part);
  const size_t period = std::min(bytes.size(), kPeriod * width);
  for (size_t at = 0; at < period; at += width) {
    const uint64_t bits = RandomBits(part, random);
    std::memcpy(&bytes[at], &bits, width);
  }
  for (size_t at = period; at < bytes.size(); at += period) {
    std::memcpy(&bytes[at], bytes.data(), std::min(period, bytes.size() - at));
  }
  return array;
}

}  // namespace

std::vector<Literal> RandomArguments(const launch::Plan& plan, uint64_t seed) {
  std::mt19937_64 random(seed);
  return Mapped(plan.parameters(),
                [&](const launch::Leaf& leaf) { return RandomArray(ShapeOf(leaf), random); });
}

}  // namespace hlod
