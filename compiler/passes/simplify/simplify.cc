// Rewrites a module into a smaller one with the same results, bit for bit: forwards tuples, merges
// equal instructions and chains of views, moves elementwise operations below broadcasts, applies
// exact identities, folds constants within a budget and removes dead code.
#include "compiler/passes/simplify/simplify.h"

#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include "compiler/passes/simplify/barriers.h"
#include "compiler/passes/simplify/simplify_rules.h"
#include "compiler/rewrite/dead_code.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// In the evaluator's units of work. It also bounds how much folding can add to an artifact.
constexpr int64_t kFoldingBudget = int64_t{1} << 21;

bool SameCallees(const Instruction& a, const Instruction& b) {
  if (a.called == b.called) return true;
  if (a.called.size() != 1 || b.called.size() != 1) return false;
  const std::optional<Opcode> reducer = KnownReducer(*a.called[0]);
  return reducer && reducer == KnownReducer(*b.called[0]);
}

// An instruction as a key that is equal for all instructions with the same value.
struct ByValue {
  Instruction* instruction;

  bool operator==(const ByValue& other) const {
    return instruction->operands == other.instruction->operands &&
           IsSameOperation(*instruction, *other.instruction);
  }

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ByValue& key) {
    const Instruction& x = *key.instruction;
    hash = Hash::combine(std::move(hash), x.opcode, x.type(), x.dims(), x.operands);
    for (const auto& [attr, value] : x.attributes.entries()) {
      if (const auto* list = std::get_if<Dims>(&value)) {
        hash = Hash::combine(std::move(hash), *list);
      } else if (const auto* integer = std::get_if<int64_t>(&value)) {
        hash = Hash::combine(std::move(hash), *integer);
      }
    }
    return x.literal ? Hash::combine(std::move(hash), x.literal->bytes()) : std::move(hash);
  }
};

// Control flow owns its tuples and computations, and `constant({...})` has no value to compare.
bool MayMerge(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kConditional:
    case Opcode::kParameter:
    case Opcode::kTuple:
    case Opcode::kWhile:
      return false;
    case Opcode::kConstant:
      return instruction.literal != nullptr;
    default:
      return true;
  }
}

Instruction* ConstantOf(Builder& b, const Literal& value) {
  if (value.shape().is_array()) return b.Constant(value);
  if (!value.shape().is_tuple()) return NewToken(b);
  Instructions elements;
  for (const Literal& element : value.elements()) elements.push_back(ConstantOf(b, element));
  return b.Tuple(std::move(elements));
}

Instruction* SimplifyConstant(const Instruction& constant, Builder& b) {
  if (!constant.literal) return nullptr;
  const Literal& value = *constant.literal;
  if (!constant.shape.is_array()) return ConstantOf(b, value);
  if (constant.dims().empty() || !value.IsSplat()) return nullptr;
  const std::string_view first = value.bytes().substr(0, ByteWidth(value.type()));
  return b.Broadcast(b.Constant(Literal::FromBytes(value.type(), {}, first)), constant.dims());
}

Instruction* ForwardElement(const Instruction& element) {
  const Instruction& source = *element.operands[0];
  const int64_t index = element.integer(Attr::kIndex);
  if (source.opcode == Opcode::kTuple) return source.operands[index];
  if (source.opcode == Opcode::kWhile && source.operands[0]->opcode == Opcode::kTuple &&
      PassesThrough(*source.called[1], index)) {
    return source.operands[0]->operands[index];
  }
  return nullptr;
}

// State that only goes through barriers does not change, and so needs no copy of its own.
void HandOnUnchangedState(Instruction& root) {
  for (int64_t i = 0; i < std::ssize(root.operands); ++i) {
    Instruction* source = BehindBarriers(root.operands[i]);
    if (StateIndex(*source) == i) root.operands[i] = source;
  }
}

Instruction* TakeKnownBranch(const Instruction& conditional, Builder& b) {
  const Literal* selector = SplatOf(*conditional.operands[0]);
  if (!selector) return nullptr;
  const int64_t last = std::ssize(conditional.called) - 1;
  int64_t branch = selector->IntegerAt(0);
  if (selector->type() == Type::kPred) branch = 1 - branch;
  if (branch < 0 || branch > last) branch = last;
  return Inline(b, *conditional.called[branch], {conditional.operands[branch + 1]});
}

Instruction* ApplyRules(Instruction& instruction, Builder& b) {
  if (Instruction* simpler = SimplifyEmpty(instruction, b)) return simpler;
  if (IsElementwise(instruction)) return SimplifyElementwise(instruction, b);
  switch (instruction.opcode) {
    case Opcode::kConditional:
      return TakeKnownBranch(instruction, b);
    case Opcode::kConstant:
      return SimplifyConstant(instruction, b);
    case Opcode::kDynamicSlice:
    case Opcode::kDynamicUpdateSlice:
      return SimplifyDynamicSlice(instruction, b);
    case Opcode::kGetTupleElement:
      return ForwardElement(instruction);
    case Opcode::kOptBarrier:
      return SimplifyBarrier(instruction, b);
    default:
      return SimplifyView(instruction, b);
  }
}

}  // namespace

// Operands come before their users and rules see what they build, so one sweep is enough.
bool IsSameOperation(const Instruction& a, const Instruction& b) {
  return a.opcode == b.opcode && a.shape == b.shape && a.attributes == b.attributes &&
         SameCallees(a, b) &&
         (a.literal == b.literal || (a.literal && b.literal && *a.literal == *b.literal));
}

Status Simplify(Module& module) {
  const std::vector<bool> effects = ComputationsWithEffects(module);
  int64_t budget = kFoldingBudget;
  for (const auto& computation : module.computations) {
    absl::flat_hash_set<ByValue> seen;
    seen.reserve(computation->instructions.size());
    const auto rule = [&](Instruction& instruction, Builder& b) -> Instruction* {
      if (HasEffect(instruction, effects)) {
        return instruction.opcode == Opcode::kConditional ? TakeKnownBranch(instruction, b)
                                                          : nullptr;
      }
      if (Instruction* simpler = ApplyRules(instruction, b)) return simpler;
      if (Instruction* folded = FoldConstant(instruction, b, budget)) return folded;
      return MayMerge(instruction) ? seen.insert({&instruction}).first->instruction : nullptr;
    };
    RETURN_IF_ERROR(Rewrite(module, *computation, rule, Revisit::kYes));
    if (computation->root->opcode == Opcode::kTuple) HandOnUnchangedState(*computation->root);
  }
  RemoveDeadCode(module);
  return OkStatus();
}

}  // namespace hlod::passes
