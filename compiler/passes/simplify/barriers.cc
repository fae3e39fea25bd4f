// Flattens barriers, and takes out of them what gains nothing there.
#include "compiler/passes/simplify/barriers.h"

#include <ranges>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/passes/simplify/combiners.h"
#include "compiler/rewrite/dead_code.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// The arrays as they come out of a barrier.
Instructions ThroughBarrier(Builder& b, const Instructions& arrays) {
  if (arrays.empty()) return {};
  Instruction* tuple = b.Tuple(arrays);
  return b.Untuple(b.Add(Opcode::kOptBarrier, tuple->shape, {tuple}));
}

// A reduce-precision that drops no bits changes no value, but sees its operand rounded.
Instruction* Rounded(Builder& b, Instruction* x) {
  if (IsComplex(x->type())) {
    return b.Add(Opcode::kComplex, x->shape,
                 {Rounded(b, b.Unary(Opcode::kReal, x)), Rounded(b, b.Unary(Opcode::kImag, x))});
  }
  const TypeInfo& info = Info(x->type());
  if (!IsFloat(x->type()) || info.bits < 16) return x;
  return b.Add(Opcode::kReducePrecision, x->shape, {x},
               Attributes()
                   .Set(Attr::kExponentBits, info.exponent_bits)
                   .Set(Attr::kMantissaBits, info.mantissa_bits));
}

// JAX puts such a reduce-precision on what a checkpoint's policy saves. A barrier rounds anyway.
Instruction* BeforeRounding(Instruction* x) {
  const TypeInfo& info = Info(x->type());
  const bool drops_nothing = x->opcode == Opcode::kReducePrecision &&
                             x->integer(Attr::kExponentBits) >= info.exponent_bits &&
                             x->integer(Attr::kMantissaBits) >= info.mantissa_bits;
  return drops_nothing ? x->operands[0] : x;
}

// Whether the value is a view of an array that is in memory anyway, or that is smaller than it.
bool WouldBeCopy(const Instruction& value) {
  bool takes_part = false;
  for (const Instruction* x = &value;; x = x->operands[0]) {
    switch (x->opcode) {
      case Opcode::kBroadcast:
        return true;
      case Opcode::kDynamicSlice:
      case Opcode::kSlice:
        takes_part = true;
        break;
      case Opcode::kReshape:
      case Opcode::kReverse:
      case Opcode::kTranspose:
        break;
      case Opcode::kConstant:
      case Opcode::kParameter:
        return x != &value;
      case Opcode::kGetTupleElement:
        // Copying a part of a result lets the rest be freed.
        return x != &value && (!takes_part || StateIndex(*x));
      default:
        return false;
    }
  }
}

// Whether the value is a short formula of positions and constants that goes through a pred, as a
// causal mask is. Kernels that see the formula can skip the work that it excludes.
bool IsFixedMask(const Instruction& value) {
  constexpr size_t kMaxParts = 48;
  bool has_pred = false;
  std::vector<const Instruction*> parts = {&value};
  for (size_t i = 0; i < parts.size(); ++i) {
    const Instruction& part = *parts[i];
    const Opcode opcode = part.opcode;
    const bool is_exact =
        !IsFloat(part.type()) || opcode == Opcode::kSelect || opcode == Opcode::kConvert;
    const bool fits = opcode == Opcode::kConstant || opcode == Opcode::kIota ||
                      Has(opcode, kMovesData) || (IsElementwise(part) && is_exact);
    if (!fits || parts.size() > kMaxParts) return false;
    has_pred |= part.type() == Type::kPred && part.shape.rank() >= 2;
    parts.insert(parts.end(), part.operands.begin(), part.operands.end());
  }
  return has_pred;
}

// `elements` are the barrier's users, and `users` counts the tuple as a user of each operand.
void Prune(Instruction& barrier, const Instructions& elements, std::vector<int>& users) {
  Instruction& tuple = *barrier.operands[0];
  std::vector<bool> is_used(tuple.operands.size());
  for (const Instruction* element : elements) is_used[element->integer(Attr::kIndex)] = true;
  const Instructions operands = std::exchange(tuple.operands, {});
  tuple.shape.elements.clear();
  Dims new_index;
  for (size_t i = 0; i < operands.size(); ++i) {
    new_index.push_back(std::ssize(tuple.operands));
    if (!is_used[i] && users[operands[i]->id] == 1) {
      users[operands[i]->id] = 0;
    } else {
      tuple.operands.push_back(operands[i]);
      tuple.shape.elements.push_back(operands[i]->shape);
    }
  }
  barrier.shape = tuple.shape;
  for (Instruction* element : elements)
    element->attributes.Set(Attr::kIndex, new_index[element->integer(Attr::kIndex)]);
}

// Users come first, so that a barrier knows what the later ones have given up.
void PruneBarriersIn(const Computation& computation, const std::vector<bool>& effects) {
  std::vector<int> users(computation.instructions.size());
  ++users[computation.root->id];
  for (const auto& instruction : computation.instructions) {
    for (const Instruction* operand : instruction->operands) ++users[operand->id];
  }
  absl::flat_hash_map<const Instruction*, Instructions> elements;
  for (const auto& x : computation.instructions | std::views::reverse) {
    if (users[x->id] == 0 && !HasEffect(*x, effects)) {
      for (const Instruction* operand : x->operands) --users[operand->id];
    } else if (x->opcode == Opcode::kGetTupleElement) {
      elements[x->operands[0]].push_back(x.get());
    } else if (x->opcode == Opcode::kOptBarrier) {
      Prune(*x, elements[x.get()], users);
    }
  }
}

}  // namespace

Status FlattenBarriers(Module& module) {
  const std::vector<bool> is_combiner = CombinersAndTheirCallees(module);
  return Rewrite(module, {Opcode::kOptBarrier}, [&](Instruction& barrier, Builder& b) {
    const Instructions arrays = TakeApart(b, barrier.operands[0]);
    return Assemble(b, barrier.shape,
                    is_combiner[b.computation().id]
                        ? Each(arrays, [&](Instruction* x) { return Rounded(b, x); })
                        : ThroughBarrier(b, arrays));
  });
}

Instruction* SimplifyBarrier(const Instruction& barrier, Builder& b) {
  const Instructions operands = Each(barrier.operands[0]->operands, BeforeRounding);
  Instructions held;
  for (Instruction* x : operands) {
    if (!IsFixedMask(*x)) held.push_back(WouldBeCopy(*x) ? x->operands[0] : x);
  }
  if (held == barrier.operands[0]->operands) return nullptr;
  const Instructions released = ThroughBarrier(b, held);
  auto next = released.begin();
  return b.Tuple(Each(operands, [&](Instruction* x) {
    if (IsFixedMask(*x)) return x;
    if (!WouldBeCopy(*x)) return *next++;
    Instructions viewed = x->operands;
    viewed[0] = *next++;
    return CopyWithOperands(b, *x, std::move(viewed));
  }));
}

Status PruneBarriers(Module& module) {
  if (!Occurs(module, {Opcode::kOptBarrier})) return OkStatus();
  const std::vector<bool> effects = ComputationsWithEffects(module);
  for (const auto& computation : module.computations) PruneBarriersIn(*computation, effects);
  RemoveDeadCode(module);
  return OkStatus();
}

Instruction* BehindBarriers(Instruction* value) {
  while (value->opcode == Opcode::kGetTupleElement &&
         value->operands[0]->opcode == Opcode::kOptBarrier) {
    value = value->operands[0]->operands[0]->operands[value->integer(Attr::kIndex)];
  }
  return value;
}

}  // namespace hlod::passes
