// Replaces calls and fusions with their bodies, so that fusion is planned anew across them, and
// gives every while and conditional computations of its own, so that passes may change those.
// It works down from the entry, and so takes time in proportion to what it makes.
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/passes/boundary/boundary.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

// Calls that each call the next level twice double the module with every level.
constexpr int64_t kMaxAddedInstructions = int64_t{1} << 22;

bool IsCall(const Instruction& instruction) {
  return instruction.opcode == Opcode::kCall || instruction.opcode == Opcode::kFusion;
}

bool IsControlFlow(const Instruction& instruction) {
  return instruction.opcode == Opcode::kWhile || instruction.opcode == Opcode::kConditional;
}

Status CheckGrowth(const Module& module) {
  int64_t limit = kMaxAddedInstructions;
  for (const auto& computation : module.computations) limit += computation->instructions.size();
  Dims inlined_sizes;
  for (const auto& computation : module.computations) {
    int64_t size = std::ssize(computation->instructions);
    for (const auto& instruction : computation->instructions) {
      if (!IsCall(*instruction) && !IsControlFlow(*instruction)) continue;
      for (const Computation* callee : instruction->called) size += inlined_sizes[callee->id];
      if (size <= limit) continue;
      return ErrorAt(
          *instruction,
          WithHint(ResourceExhausted("inlining its calls would add more than {} instructions "
                                     "to the module",
                                     kMaxAddedInstructions),
                   "write repeated calls as a `while` loop"));
    }
    inlined_sizes.push_back(size);
  }
  return OkStatus();
}

Computation* Duplicate(Builder& b, const Computation& original) {
  std::vector<Shape> shapes;
  shapes.reserve(original.parameters.size());
  for (const Instruction* parameter : original.parameters) shapes.push_back(parameter->shape);
  return b.NewComputation(original.name, shapes, [&](Builder& nested, const Instructions& in) {
    return Inline(nested, original, in);
  });
}

}  // namespace

Status InlineCalls(Module& module) {
  if (!Occurs(module, {Opcode::kCall, Opcode::kFusion, Opcode::kWhile, Opcode::kConditional})) {
    return OkStatus();
  }
  RETURN_IF_ERROR(CheckGrowth(module));

  std::vector<Computation*> pending = {module.entry};
  absl::flat_hash_map<const Computation*, bool> is_owned;  // Of those that have a caller so far.
  const auto rule = [&](Instruction& caller, Builder& b) -> Instruction* {
    if (IsCall(caller)) return Inline(b, *caller.called[0], caller.operands);
    const bool wants_its_own = IsControlFlow(caller);
    for (Computation*& callee : caller.called) {
      if (const auto seen = is_owned.find(callee); seen != is_owned.end()) {
        if (!seen->second && !wants_its_own) continue;
        callee = Duplicate(b, *callee);
      }
      is_owned[callee] = wants_its_own;
      pending.push_back(callee);
    }
    return nullptr;
  };
  while (!pending.empty()) {
    Computation& computation = *pending.back();
    pending.pop_back();
    RETURN_IF_ERROR(Rewrite(module, computation, rule, Revisit::kYes));
  }
  SortComputations(module);
  return OkStatus();
}

}  // namespace hlod::passes
