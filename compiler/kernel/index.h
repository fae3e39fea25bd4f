// Index expressions: sums of variables, quotients, remainders and run-time values, each times a
// constant. Every movement of data is one of these, so simplifying them is what makes a reshape
// free and shows which accesses are contiguous.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

namespace hlod {

// Both ends are included.
struct Range {
  int64_t low = 0;
  int64_t high = 0;

  bool operator==(const Range&) const = default;
};

// A set of variables, by number. All from the 63rd on share a bit.
using VariableSet = uint64_t;
inline VariableSet OnlyVariable(int64_t number) {
  return VariableSet{1} << std::min<int64_t>(number, 63);
}

struct Index {
  struct Term {
    int64_t atom;  // A position in an IndexPool.
    int64_t coefficient;

    bool operator==(const Term&) const = default;
  };

  Index(int64_t value = 0) : constant(value) {}  // NOLINT(google-explicit-constructor)

  bool is_constant() const { return terms.empty(); }
  // Whether it is `constant` plus a multiple of `divisor`, whatever the variables are.
  bool MovesInStepsOf(int64_t divisor) const;
  bool operator==(const Index& other) const;

  template <typename H>
  friend H AbslHashValue(H hash, const Index& index) {
    for (const Term& term : index.terms) {
      hash = H::combine(std::move(hash), term.atom, term.coefficient);
    }
    return H::combine(std::move(hash), index.constant, index.terms.size());
  }

  int64_t constant;
  absl::InlinedVector<Term, 3> terms;  // By atom, with no coefficient of zero.
};

Index operator+(const Index& a, const Index& b);
Index operator-(const Index& a, const Index& b);
Index operator*(Index index, int64_t factor);

// An index for each dimension of an array.
using Position = std::vector<Index>;

struct Atom {
  enum Kind : int64_t {
    kVariable,
    kQuotient,
    kRemainder,
    kRuntime,
    // Only in a kernel's general form. The operand is the number of an argument of the launch.
    kArgument,
    kProduct,  // The `dividend` times it.
    kRatio,    // A quotient by it. The next two are a multiplier and a shift that do the division.
    kModulo,   // Likewise a remainder.
  };

  Kind kind = kVariable;
  int64_t operand = 0;  // The variable's number, the divisor, or the node that has the value.
  Index dividend;       // Never negative.
  Range range;
  VariableSet variables = 0;

  bool operator==(const Atom&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const Atom& atom) {
    return H::combine(std::move(hash), atom.kind, atom.operand, atom.dividend);
  }
};

// Makes and simplifies expressions. Division rounds down and remainders are never negative, so an
// expression is exact for every value of its variables, also where it points outside an array.
class IndexPool {
 public:
  // A new variable in [0, extent). Variables are numbered from 0 in the order of these calls.
  Index NewVariable(int64_t extent);
  // A new variable for each dimension.
  Position NewPosition(std::span<const int64_t> dims);
  int64_t variable_count() const { return variable_count_; }

  Index Quotient(const Index& dividend, int64_t divisor);
  Index Remainder(const Index& dividend, int64_t divisor);

  // Between a position in an array and its row-major number.
  Index Flatten(std::span<const Index> position, std::span<const int64_t> dims);
  Position Unflatten(const Index& flat, std::span<const int64_t> dims);

  // The expression with `replace(atom)` in place of every variable and run-time value.
  Index Substitute(const Index& index, absl::FunctionRef<Index(const Atom&)> replace);

  Range RangeOf(const Index& index) const;
  VariableSet VariablesOf(const Index& index) const;
  // Calls `visit` with the node behind each run-time value in the expression.
  void ForEachRuntimeValue(const Index& index, absl::FunctionRef<void(int64_t)> visit) const;
  // Its value at a point, with every run-time value taken as 0.
  int64_t Evaluate(const Index& index, std::span<const int64_t> variables) const;

  // An atom as an expression, with no simplification unless it can have only one value.
  Index Intern(const Atom& atom);
  const std::vector<Atom>& atoms() const { return atoms_; }
  void Restore(std::span<const Atom> atoms, int64_t variable_count);

 private:
  struct Factored;
  Factored Factor(const Index& index, int64_t divisor) const;
  Index Recombine(Index index);
  bool RecombineOnce(Index& index);

  std::vector<Atom> atoms_;
  absl::flat_hash_map<Atom, int64_t> atom_ids_;
  int64_t variable_count_ = 0;
};

int64_t FloorDiv(int64_t dividend, int64_t divisor);
inline int64_t FloorMod(int64_t dividend, int64_t divisor) {
  return dividend - FloorDiv(dividend, divisor) * divisor;
}

}  // namespace hlod
