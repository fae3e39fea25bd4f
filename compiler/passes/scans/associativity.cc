// Evaluates both groupings of three elements, once for each way in which the combiner's conditions
// can come out. Numbers are residues, and a maximum is the list of what it is the maximum of.
#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "compiler/passes/scans/residue.h"
#include "compiler/passes/scans/trees.h"
#include "compiler/rewrite/reducer.h"
#include "support/ranges.h"

namespace hlod::passes {
namespace {

constexpr int kMaxCases = 1 << 12;
constexpr size_t kMaxMembers = 64;

// Stands for log(exp(x) + exp(y)), which has no opcode.
constexpr Opcode kLogAddExp = Opcode::kLog1p;

using Symbols = std::vector<Residue>;

// The x and y of `x - y is NaN ? x + y : max(x, y) + log1p(exp(-|x - y|))`, or nothing.
Instructions LogAddExpOperands(const Instruction& select) {
  using enum Opcode;
  if (select.opcode != kSelect || !IsFloat(select.type())) return {};
  const Instruction& is_nan = *select.operands[0];
  const Instruction& sum = *select.operands[1];
  const Instruction& usual = *select.operands[2];
  if (is_nan.opcode != kCompare || sum.opcode != kAdd || usual.opcode != kAdd) return {};
  Instruction* difference = usual.operands[1];
  for (const Opcode opcode : {kLog1p, kExp, kNegate, kAbs}) {
    if (difference->opcode != opcode) return {};
    difference = difference->operands[0];
  }
  const bool fits =
      difference->opcode == kSubtract && difference->operands == sum.operands &&
      usual.operands[0]->opcode == kMaximum && usual.operands[0]->operands == sum.operands &&
      is_nan.attributes.as<Direction>(Attr::kDirection) == Direction::kNe &&
      !is_nan.flag(Attr::kTotalOrder) && is_nan.operands == Instructions(2, difference);
  return fits ? sum.operands : Instructions();
}

// One case. A pred is 0 or 1.
class Case {
 public:
  // `answers` are those of the first conditions that are met. The others are false, and are added.
  Case(const Computation& combiner, std::vector<bool>& answers)
      : combiner_(combiner), answers_(answers) {}

  bool Associates() {
    const Symbols x = Element(0);
    const Symbols y = Element(1);
    const Symbols z = Element(2);
    const Symbols from_the_left = Combine(Combine(x, y), z);
    return from_the_left == Combine(x, Combine(y, z)) && is_understood_;
  }

 private:
  // Operands of a commutative and associative operation that is no sum or product.
  struct Group {
    Opcode opcode;
    Symbols members;  // Sorted.
  };

  Symbols Element(uint64_t number) {
    Symbols parts;
    for (size_t i = 0; i < combiner_.parameters.size() / 2; ++i) {
      const Residue part = Residue::Arbitrary(number, i);
      parts.push_back(combiner_.parameters[i]->type() == Type::kPred ? Answer(part) : part);
    }
    return parts;
  }

  Residue Answer(Residue condition) {
    const size_t number = conditions_.try_emplace(condition, conditions_.size()).first->second;
    if (number == answers_.size()) answers_.push_back(false);
    return {answers_[number] ? 1U : 0U};
  }

  Symbols Combine(Symbols arguments, const Symbols& later) {
    arguments.insert(arguments.end(), later.begin(), later.end());
    std::map<const Instruction*, Residue> values;
    for (size_t i = 0; i < arguments.size(); ++i) values[combiner_.parameters[i]] = arguments[i];
    Instruction* root = combiner_.root;
    return Evaluate(root->opcode == Opcode::kTuple ? root->operands : Instructions{root}, values);
  }

  Symbols Evaluate(const Instructions& wanted, std::map<const Instruction*, Residue>& values) {
    return Mapped(wanted, [&](const Instruction* x) {
      if (const auto known = values.find(x); known != values.end()) return known->second;
      const Instructions logarithms = LogAddExpOperands(*x);
      const Residue value = logarithms.empty() ? Apply(*x, Evaluate(x->operands, values))
                                               : Joined(kLogAddExp, Evaluate(logarithms, values));
      return values[x] = value;
    });
  }

  Residue Apply(const Instruction& op, const Symbols& x) {
    if (op.opcode == Opcode::kConstant) return Constant(*op.literal);
    if (op.opcode == Opcode::kSelect) return x[0].value != 0 ? x[1] : x[2];
    if (op.operands[0]->type() == Type::kPred) return OnPreds(op, x[0].value, x.back().value);
    switch (op.opcode) {
      case Opcode::kAdd:
        return IsFloat(op.type()) ? Distributed(x[0], x[1]) : x[0] + x[1];
      case Opcode::kMultiply:
        return x[0] * x[1];
      case Opcode::kNegate:
        return -x[0];
      case Opcode::kSubtract:
        return x[0] + -x[1];
      case Opcode::kCompare:
        // The tree turns -0 into 0 between its levels, which a total order would see.
        is_understood_ &= !op.flag(Attr::kTotalOrder);
        return Answer(Digest(op.integer(Attr::kDirection), x));
      case Opcode::kIsFinite:
        return Answer(Digest(static_cast<uint64_t>(op.opcode), x));
      default:
        is_understood_ &= IsKnownReducer(op.opcode);
        return Joined(op.opcode, x);
    }
  }

  Residue Joined(Opcode opcode, const Symbols& operands) {
    Symbols members;
    for (const Residue x : operands)
      std::ranges::copy(MembersOf(x, opcode), back_inserter(members));
    return Grouped(opcode, std::move(members));
  }

  Residue OnPreds(const Instruction& op, uint64_t a, uint64_t b) {
    if (op.opcode == Opcode::kAnd) return {a & b};
    if (op.opcode == Opcode::kOr) return {a | b};
    if (op.opcode == Opcode::kXor) return {a ^ b};
    if (op.opcode == Opcode::kNot) return {1 - a};
    is_understood_ &= op.opcode == Opcode::kConvert;
    return {a};
  }

  static Residue Constant(const Literal& scalar) {
    const double value = IsComplex(scalar.type()) ? NAN : scalar.DoubleAt(0);
    if (value == 0 || value == 1) return {static_cast<uint64_t>(value)};
    Residue digest = {static_cast<uint64_t>(scalar.type())};
    for (const char byte : scalar.bytes()) digest = Residue::Arbitrary(digest.value, byte);
    return digest;
  }

  // max(x, y) + z is max(x + z, y + z), unless sums wrap around. So it is with the other two.
  Residue Distributed(Residue a, Residue b) {
    for (const Opcode extreme : {Opcode::kMaximum, Opcode::kMinimum, kLogAddExp}) {
      Symbols sums;
      for (const Residue x : MembersOf(a, extreme)) {
        for (const Residue y : MembersOf(b, extreme)) sums.push_back(x + y);
      }
      if (sums.size() > 1) return Grouped(extreme, std::move(sums));
    }
    return a + b;
  }

  Symbols MembersOf(Residue x, Opcode opcode) const {
    const auto group = groups_.find(x);
    return group != groups_.end() && group->second.opcode == opcode ? group->second.members
                                                                    : Symbols{x};
  }

  Residue Grouped(Opcode opcode, Symbols members) {
    std::ranges::sort(members);
    const Residue digest = Digest(static_cast<uint64_t>(opcode) << 8, members);
    if (members.size() <= kMaxMembers) groups_[digest] = {opcode, std::move(members)};
    return digest;
  }

  static Residue Digest(uint64_t kind, const Symbols& parts) {
    Residue digest = Residue::Arbitrary(~kind, parts.size());
    for (const Residue part : parts) digest = Residue::Arbitrary(digest.value, part.value);
    return digest;
  }

  const Computation& combiner_;
  std::vector<bool>& answers_;
  std::map<Residue, size_t> conditions_;  // Each one's place among the answers.
  std::map<Residue, Group> groups_;
  bool is_understood_ = true;
};

}  // namespace

// Conditions count as independent, which adds cases that cannot occur and leaves out none that can.
bool IsAssociative(const Computation& combiner) {
  std::vector<bool> answers;
  for (int cases = 0; cases < kMaxCases && Case(combiner, answers).Associates(); ++cases) {
    while (!answers.empty() && answers.back()) answers.pop_back();
    if (answers.empty()) return true;
    answers.back() = true;
  }
  return false;
}

}  // namespace hlod::passes
