// Simplifies quotients and remainders with the ranges of their terms.
#include "compiler/kernel/index.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>

namespace hlod {
namespace {

Index OfTerm(int64_t atom, int64_t coefficient) {
  Index index;
  index.terms.push_back({atom, coefficient});
  return index;
}

// index = divisor * whole + rest, where `whole` takes all that it can without division.
struct Split {
  Index whole;
  Index rest;
};

Split SplitBy(const Index& index, int64_t divisor) {
  Split split{FloorDiv(index.constant, divisor), FloorMod(index.constant, divisor)};
  for (const auto& [atom, coefficient] : index.terms) {
    if (coefficient % divisor == 0) {
      split.whole.terms.push_back({atom, coefficient / divisor});
    } else {
      split.rest.terms.push_back({atom, coefficient});
    }
  }
  return split;
}

// The sum that `index` is, where `of_atom(id, sum)` gives an atom's value and may ask `sum` for its
// dividend's. Each reshape of a transpose uses the index before it twice, so atoms that lie deep
// are remembered. Few expressions have any, and the others need no table.
template <typename T, typename OfAtom, typename Finish = std::identity>
T Fold(const Index& index, const OfAtom& of_atom, const Finish& finish = {}) {
  constexpr int kShallow = 3;
  absl::flat_hash_map<int64_t, T> known;
  const auto at_depth = [&](const auto& self, const Index& x, int depth) -> T {
    const auto deeper = [&](const Index& dividend) { return self(self, dividend, depth + 1); };
    T sum = x.constant;
    for (const auto& [id, coefficient] : x.terms) {
      const auto found = known.find(id);
      const T value = found != known.end() ? found->second : of_atom(id, deeper);
      if (depth >= kShallow) known.emplace(id, value);
      sum = sum + value * coefficient;
    }
    return finish(std::move(sum));
  };
  return at_depth(at_depth, index, 0);
}

}  // namespace

int64_t FloorDiv(int64_t dividend, int64_t divisor) {
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

bool Index::MovesInStepsOf(int64_t divisor) const {
  return std::ranges::all_of(terms, [&](const Term& t) { return t.coefficient % divisor == 0; });
}

bool Index::operator==(const Index& other) const {
  return constant == other.constant && terms == other.terms;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a.constant + b.constant;
  const auto* x = a.terms.begin();
  const auto* y = b.terms.begin();
  while (x != a.terms.end() || y != b.terms.end()) {
    if (y == b.terms.end() || (x != a.terms.end() && x->atom < y->atom)) {
      sum.terms.push_back(*x++);
    } else if (x == a.terms.end() || y->atom < x->atom) {
      sum.terms.push_back(*y++);
    } else {
      const int64_t coefficient = x->coefficient + y->coefficient;
      if (coefficient != 0) sum.terms.push_back({x->atom, coefficient});
      ++x;
      ++y;
    }
  }
  return sum;
}

Index operator-(const Index& a, const Index& b) { return a + b * -1; }

Index operator*(Index index, int64_t factor) {
  if (factor == 0) return 0;
  index.constant *= factor;
  for (Index::Term& term : index.terms) term.coefficient *= factor;
  return index;
}

Index IndexPool::NewVariable(int64_t extent) {
  const int64_t number = variable_count_++;
  return Intern({Atom::kVariable, number, 0, {0, extent - 1}, OnlyVariable(number)});
}

Position IndexPool::NewPosition(std::span<const int64_t> dims) {
  Position position;
  for (const int64_t extent : dims) position.push_back(NewVariable(extent));
  return position;
}

Index IndexPool::Intern(const Atom& atom) {
  if (atom.range.low == atom.range.high) return atom.range.low;
  const auto [entry, is_new] = atom_ids_.try_emplace(atom, atoms_.size());
  if (is_new) atoms_.push_back(atom);
  return OfTerm(entry->second, 1);
}

void IndexPool::Restore(std::span<const Atom> atoms, int64_t variable_count) {
  for (const Atom& atom : atoms) Intern(atom);
  variable_count_ = variable_count;
}

// index = factor * high + low, with `low` in [0, factor).
struct IndexPool::Factored {
  int64_t factor = 1;
  Index high;
  Index low;
};

// Looks for a factor of `divisor` below which the small terms cannot carry.
IndexPool::Factored IndexPool::Factor(const Index& index, int64_t divisor) const {
  auto terms = index.terms;
  std::ranges::sort(terms, std::greater(), [](const auto& t) { return std::abs(t.coefficient); });
  int64_t factor = divisor;
  for (const Index::Term& term : terms) {
    factor = std::gcd(factor, term.coefficient);
    if (factor == 1) break;
    const auto [high, low] = SplitBy(index, factor);
    const Range range = RangeOf(low);
    const int64_t carry = FloorDiv(range.low, factor);
    if (factor < divisor && carry == FloorDiv(range.high, factor)) {
      return {factor, high + carry, low - carry * factor};
    }
  }
  return {};
}

Index IndexPool::Quotient(const Index& dividend, int64_t divisor) {
  if (divisor == 1) return dividend;
  const auto [whole, rest] = SplitBy(dividend, divisor);
  const Range range = RangeOf(rest);
  const int64_t lowest = FloorDiv(range.low, divisor);
  const int64_t highest = FloorDiv(range.high, divisor);
  if (lowest == highest) return whole + lowest;

  if (const Factored parts = Factor(rest, divisor); parts.factor > 1) {
    return whole + Quotient(parts.high, divisor / parts.factor);
  }
  if (rest.terms.size() == 1 && rest.terms[0].coefficient == 1) {
    const Atom inner = atoms_[rest.terms[0].atom];
    if (inner.kind == Atom::kQuotient) {
      return whole +
             Quotient(inner.dividend + rest.constant * inner.operand, inner.operand * divisor);
    }
    if (inner.kind == Atom::kRemainder && rest.constant == 0 && inner.operand % divisor == 0) {
      return whole + Remainder(Quotient(inner.dividend, divisor), inner.operand / divisor);
    }
  }
  const int64_t shift = std::min<int64_t>(lowest, 0);
  return whole + shift +
         Intern({Atom::kQuotient,
                 divisor,
                 rest - shift * divisor,
                 {lowest - shift, highest - shift},
                 VariablesOf(rest)});
}

Index IndexPool::Remainder(const Index& dividend, int64_t divisor) {
  const Index rest = SplitBy(dividend, divisor).rest;
  const Range range = RangeOf(rest);
  const int64_t lowest = FloorDiv(range.low, divisor);
  if (lowest == FloorDiv(range.high, divisor)) return rest - lowest * divisor;

  if (const Factored parts = Factor(rest, divisor); parts.factor > 1) {
    return Remainder(parts.high, divisor / parts.factor) * parts.factor + parts.low;
  }
  for (const auto& [id, coefficient] : rest.terms) {
    const Atom& inner = atoms_[id];
    if (inner.kind != Atom::kRemainder || inner.operand * coefficient % divisor != 0) continue;
    // A chain of these would multiply the dividend's range until it overflowed.
    const int64_t growth = std::abs(coefficient);
    if (growth == 1 || RangeOf(inner.dividend).high <= INT32_MAX / growth) {
      return Remainder(rest + (inner.dividend - OfTerm(id, 1)) * coefficient, divisor);
    }
  }
  const int64_t shift = std::min<int64_t>(lowest, 0);
  return Intern(
      {Atom::kRemainder, divisor, rest - shift * divisor, {0, divisor - 1}, VariablesOf(rest)});
}

// Puts together the digits that Unflatten took apart:
//   x % m + m * (x / m)      is  x
//   x % m + m * (x / m % n)  is  x % (m * n)
bool IndexPool::RecombineOnce(Index& index) {
  for (const auto [id, coefficient] : index.terms) {
    if (atoms_[id].kind != Atom::kRemainder) continue;
    const Index x = atoms_[id].dividend;
    const int64_t m = atoms_[id].operand;
    for (const auto [next_id, next_coefficient] : index.terms) {
      if (next_coefficient != coefficient * m) continue;
      const Index next = OfTerm(next_id, 1);
      const Index quotient = Quotient(x, m);
      const int64_t n = atoms_[next_id].operand;
      Index digits = OfTerm(id, 1);
      Index joined;
      if (quotient - quotient.constant == next) {
        digits = digits + quotient * m;
        joined = x;
      } else if (atoms_[next_id].kind == Atom::kRemainder) {
        // The remainder has dropped the multiples of m that the higher digits still have.
        const Index higher = atoms_[next_id].dividend;
        const Index dropped = higher - quotient;
        const bool is_plain = Remainder(quotient, n) == next;
        if (!is_plain && dropped.terms.size() >= higher.terms.size()) continue;
        digits = digits + next * m;
        joined = Remainder(is_plain ? x : x + dropped * m, m * n);
      }
      if (joined.is_constant() || joined == digits) continue;
      index = index + (joined - digits) * coefficient;
      return true;
    }
  }
  return false;
}

Index IndexPool::Recombine(Index index) {
  // Each step joins two digits. The bound keeps rules that undo each other from looping.
  size_t steps = index.terms.size();
  while (steps > 0 && RecombineOnce(index)) --steps;
  return index;
}

Index IndexPool::Flatten(std::span<const Index> position, std::span<const int64_t> dims) {
  Index flat;
  for (size_t d = 0; d < dims.size(); ++d) flat = flat * dims[d] + position[d];
  return Recombine(std::move(flat));
}

Position IndexPool::Unflatten(const Index& flat, std::span<const int64_t> dims) {
  Position position(dims.size());
  const auto outermost = std::ranges::find_if(dims, [](int64_t size) { return size > 1; });
  int64_t stride = 1;
  for (int64_t d = std::ssize(dims) - 1; d >= outermost - dims.begin(); --d) {
    if (dims[d] == 1) continue;
    const Index digits = Quotient(flat, stride);
    position[d] = d == outermost - dims.begin() ? digits : Remainder(digits, dims[d]);
    stride *= dims[d];
  }
  return position;
}

Index IndexPool::Substitute(const Index& index, absl::FunctionRef<Index(const Atom&)> replace) {
  const auto of_atom = [&](int64_t id, const auto& sum) {
    const Atom atom = atoms_[id];
    if (atom.kind == Atom::kQuotient) return Quotient(sum(atom.dividend), atom.operand);
    if (atom.kind == Atom::kRemainder) return Remainder(sum(atom.dividend), atom.operand);
    if (atom.kind == Atom::kVariable || atom.kind == Atom::kRuntime) return replace(atom);
    Index dividend = sum(atom.dividend);
    if (atom.kind != Atom::kArgument && dividend == 0) return dividend;
    return Intern({atom.kind, atom.operand, dividend, atom.range, VariablesOf(dividend)});
  };
  return Fold<Index>(index, of_atom, [&](Index sum) { return Recombine(std::move(sum)); });
}

Range IndexPool::RangeOf(const Index& index) const {
  Range range{index.constant, index.constant};
  for (const auto& [id, coefficient] : index.terms) {
    const auto [low, high] = atoms_[id].range;
    range.low += coefficient * (coefficient > 0 ? low : high);
    range.high += coefficient * (coefficient > 0 ? high : low);
  }
  return range;
}

VariableSet IndexPool::VariablesOf(const Index& index) const {
  VariableSet variables = 0;
  for (const Index::Term& term : index.terms) variables |= atoms_[term.atom].variables;
  return variables;
}

void IndexPool::ForEachRuntimeValue(const Index& index,
                                    absl::FunctionRef<void(int64_t)> visit) const {
  Fold<int64_t>(index, [&](int64_t id, const auto& sum) -> int64_t {
    const Atom& atom = atoms_[id];
    if (atom.kind == Atom::kRuntime) visit(atom.operand);
    sum(atom.dividend);
    return 0;
  });
}

int64_t IndexPool::Evaluate(const Index& index, std::span<const int64_t> variables) const {
  return Fold<int64_t>(index, [&](int64_t id, const auto& sum) -> int64_t {
    const Atom& atom = atoms_[id];
    if (atom.kind == Atom::kQuotient) return sum(atom.dividend) / atom.operand;
    if (atom.kind == Atom::kRemainder) return sum(atom.dividend) % atom.operand;
    return atom.kind == Atom::kVariable ? variables[atom.operand] : 0;
  });
}

}  // namespace hlod
