// Folds operations on small constants with the evaluator.
#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/eval/evaluator.h"
#include "compiler/passes/simplify/simplify_rules.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// The most elements that a constant may have which no constant of that size gave rise to.
constexpr int64_t kMaxNewElements = 1024;
constexpr int64_t kMaxWork = int64_t{1} << 18;

bool IsArrayConstant(const Instruction& x) {
  return x.opcode == Opcode::kConstant && x.literal && x.shape.is_array();
}

bool IsKnown(const Instruction* x) {
  if (IsArrayConstant(*x)) return true;
  return IsSpread(*x) && x->shape.element_count() <= kMaxNewElements &&
         (x->operands.empty() || IsArrayConstant(*x->operands[0]));
}

// The evaluator runs as the only replica, and control flow could hide a collective.
bool MayFold(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (instruction.operands.empty() || !instruction.shape.is_array()) return false;
  if (!std::ranges::all_of(instruction.operands, IsKnown)) return false;
  return IsElementwise(instruction) || opcode == Opcode::kDot || opcode == Opcode::kReduce ||
         opcode == Opcode::kScatter || (Has(opcode, kMovesData) && !IsSpread(instruction));
}

int64_t MaxElements(const Instruction& instruction) {
  int64_t given = 0;
  bool has_iota = false;
  for (const Instruction* operand : instruction.operands) {
    if (IsArrayConstant(*operand)) given += operand->shape.element_count();
    has_iota |= operand->opcode == Opcode::kIota;
  }
  // As an expression, an index costs no load and has a known range.
  const bool makes_indices = has_iota && !IsFloat(instruction.type());
  return std::max(given, makes_indices ? 1 : kMaxNewElements);
}

StatusOr<Literal> ValueOf(const Instruction& instruction) {
  if (instruction.opcode == Opcode::kConstant) return *instruction.literal;
  std::vector<Literal> operands;
  for (const Instruction* operand : instruction.operands) {
    ASSIGN_OR_RETURN(operands.emplace_back(), ValueOf(*operand));
  }
  return eval::EvaluateInstruction(instruction, std::move(operands),
                                   eval::EvalLimits::OfWork(kMaxWork));
}

}  // namespace

Instruction* FoldConstant(Instruction& instruction, Builder& b, int64_t& budget) {
  if (!MayFold(instruction)) return nullptr;
  const int64_t elements = instruction.shape.element_count();
  if (elements > std::min(MaxElements(instruction), kMaxWork)) return nullptr;
  // Scalar arithmetic is always folded: it takes constant time and adds nothing.
  if (elements > 1 || !IsElementwise(instruction)) {
    int64_t cost = elements;
    for (const Instruction* operand : instruction.operands) {
      cost = std::max(cost, operand->shape.element_count());
    }
    if (instruction.opcode == Opcode::kDot) cost = std::min(cost, kMaxWork) * elements;
    if (cost > std::min(budget, kMaxWork)) return nullptr;
    budget -= cost;
  }
  StatusOr<Literal> value = ValueOf(instruction);
  return value.ok() ? b.Constant(*std::move(value)) : nullptr;
}

}  // namespace hlod::passes
