// Evaluates a formula at one point, modulo a prime.
#include "compiler/passes/attention/attention_identity.h"

#include <array>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Numbers are taken modulo a prime, where nothing is rounded.
constexpr uint64_t kPrime = (uint64_t{1} << 32) - 5;
// Anything further away is taken as it comes, which bounds the recursion.
constexpr size_t kMaxOperations = 64;

uint64_t Inverse(uint64_t x) {
  uint64_t power = 1;
  for (uint64_t exponent = kPrime - 2; exponent != 0; exponent /= 2, x = x * x % kPrime) {
    if (exponent % 2 == 1) power = power * x % kPrime;
  }
  return power;
}

std::optional<uint64_t> Apply(Opcode opcode, uint64_t a, uint64_t b) {
  switch (opcode) {
    case Opcode::kAdd:
      return (a + b) % kPrime;
    case Opcode::kSubtract:
      return (a + kPrime - b) % kPrime;
    case Opcode::kNegate:
      return (kPrime - a) % kPrime;
    case Opcode::kMultiply:
      return a * b % kPrime;
    case Opcode::kDivide:
      return a * Inverse(b) % kPrime;
    default:
      return std::nullopt;
  }
}

class Prober {
 public:
  // A value at one query and a few keys.
  using Row = std::array<uint64_t, 3>;

  explicit Prober(TermsOfSum terms_of) : terms_of_(terms_of), repeats_(Arbitrary()) {}

  Row Evaluate(const Placed& viewed) {
    const Placed placed = SkipViewsAndConverts(viewed);
    for (const auto& [value, row] : known_) {
      if (value == placed) return row;
    }
    const Row row = ++operations_ > kMaxOperations ? Unknown(placed) : Compute(placed);
    known_.emplace_back(placed, row);
    return row;
  }

 private:
  static Row Same(uint64_t x) { return {x, x, x}; }
  Row Arbitrary() { return {engine_() % kPrime, engine_() % kPrime, engine_() % kPrime}; }
  Row Unknown(const Placed& placed) {
    return Lacks(placed.digits, Role::kKey) ? Same(Arbitrary()[0]) : Arbitrary();
  }

  Row Compute(const Placed& placed) {
    const Instruction& value = *placed.value;
    const Literal* constant = SplatOf(value);
    for (const int number : {0, 1}) {
      if (constant != nullptr && constant->DoubleAt(0) == number) return Same(number);
    }
    if (const std::optional<Placed> terms = terms_of_(placed)) {
      const Row row = Evaluate(*terms);
      uint64_t sum = 0;
      for (size_t i = 0; i < row.size(); ++i) sum = (sum + repeats_[i] * row[i]) % kPrime;
      return Same(sum);
    }
    if (!Apply(value.opcode, 0, 0) || !IsFloat(value.type())) return Unknown(placed);
    Row row = Evaluate(placed.Operand(0));
    const Row other = Evaluate(placed.Operand(value.operands.size() == 1 ? 0 : 1));
    for (size_t i = 0; i < row.size(); ++i) row[i] = Apply(value.opcode, row[i], other[i]).value();
    return row;
  }

  TermsOfSum terms_of_;
  std::mt19937_64 engine_{1};  // NOLINT(bugprone-random-generator-seed): plans must not vary.
  const Row repeats_;          // How many keys each of the few stands for.
  std::vector<std::pair<Placed, Row>> known_;
  size_t operations_ = 0;
};

}  // namespace

bool IsIdenticallyZero(const Placed& value, TermsOfSum terms_of) {
  return Prober(terms_of).Evaluate(value) == Prober::Row{};
}

}  // namespace hlod::passes
