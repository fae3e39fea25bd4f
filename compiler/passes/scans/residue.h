// Arithmetic modulo a large prime. Two polynomials of degree d that differ are equal at a random
// point with a chance of at most d in 2^61, so comparing values there is how identities are proved.
#pragma once

#include <bit>
#include <compare>
#include <cstdint>

namespace hlod::passes {

struct Residue {
  static constexpr uint64_t kPrime = (uint64_t{1} << 61) - 1;

  // One that has no algebraic relation to others. It depends on nothing but the two numbers.
  static Residue Arbitrary(uint64_t family, uint64_t number) {
    uint64_t bits = number;
    for (const uint64_t key : {family, ~number, family + number, ~family})
      bits = std::rotl((bits ^ key) * 0x9E3779B97F4A7C15 + 1, 29) * 0xD1342543DE82EF95;
    return {(bits ^ bits >> 32) % kPrime};
  }

  Residue operator-() const { return {(kPrime - value) % kPrime}; }
  Residue operator+(Residue other) const { return {(value + other.value) % kPrime}; }
  Residue operator*(Residue other) const {
    const __uint128_t product = static_cast<__uint128_t>(value) * other.value;
    return {static_cast<uint64_t>((product & kPrime) + (product >> 61)) % kPrime};
  }
  auto operator<=>(const Residue&) const = default;

  uint64_t value = 0;
};

}  // namespace hlod::passes
