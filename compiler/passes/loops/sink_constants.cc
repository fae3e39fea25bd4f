// Copies small constants, their broadcasts, iotas and masks made of those into the loops and
// branches that they are passed to, where they fuse with their users and can decide a trip count or
// which tiles are skipped.
#include <algorithm>
#include <optional>
#include <ranges>

#include "compiler/passes/loops/loops.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

constexpr int64_t kMaxCopiedBytes = 4096;
constexpr int kMaxPatternSteps = 24;

// Whether `value` is made from positions and scalars alone, by integer arithmetic and selects, in
// at most `steps`.
bool IsPattern(const Instruction& value, int& steps) {
  if (--steps < 0) return false;
  if (value.opcode == Opcode::kIota) return true;
  if (value.opcode == Opcode::kConstant) return value.dims().empty();
  const auto is_float = [](const Instruction* x) { return IsFloat(x->type()); };
  const bool is_cheap = value.opcode == Opcode::kBroadcast || value.opcode == Opcode::kReshape ||
                        value.opcode == Opcode::kSelect ||
                        (IsElementwise(value) && std::ranges::none_of(value.operands, is_float));
  return is_cheap && std::ranges::all_of(value.operands, [&](const Instruction* x) {
           return IsPattern(*x, steps);
         });
}

bool IsCheapToCopy(const Instruction& value) {
  int steps = kMaxPatternSteps;
  const bool is_mask = value.type() == Type::kPred || value.opcode == Opcode::kSelect;
  if (is_mask && IsPattern(value, steps)) return true;
  const Instruction& source = value.opcode == Opcode::kBroadcast ? *value.operands[0] : value;
  return source.opcode == Opcode::kIota ||
         (source.opcode == Opcode::kConstant && source.shape.byte_size() <= kMaxCopiedBytes);
}

Instruction* Copy(Builder& b, const Instruction& value) {
  return CopyWithOperands(b, value,
                          Each(value.operands, [&](Instruction* x) { return Copy(b, *x); }));
}

// `values` has the operand for each element that is to be copied, and null for the others.
Status SinkInto(Module& module, Computation& callee, const Instructions& values) {
  return Rewrite(module, callee, [&](Instruction& element, Builder& b) -> Instruction* {
    const std::optional<int64_t> index = StateIndex(element);
    return index && values[*index] ? Copy(b, *values[*index]) : nullptr;
  });
}

Instructions CheapOperands(const Instruction& tuple) {
  return Each(tuple.operands, [](Instruction* x) { return IsCheapToCopy(*x) ? x : nullptr; });
}

Status SinkIntoCallees(Module& module, const Instruction& caller) {
  if (caller.opcode == Opcode::kWhile) {
    Instructions values = CheapOperands(*caller.operands[0]);
    for (size_t i = 0; i < values.size(); ++i) {
      if (!PassesThrough(*caller.called[1], i)) values[i] = nullptr;
    }
    for (Computation* callee : caller.called) RETURN_IF_ERROR(SinkInto(module, *callee, values));
  } else if (caller.opcode == Opcode::kConditional) {
    for (size_t i = 0; i < caller.called.size(); ++i) {
      RETURN_IF_ERROR(SinkInto(module, *caller.called[i], CheapOperands(*caller.operands[i + 1])));
    }
  }
  return OkStatus();
}

}  // namespace

// Callers come first, so a constant reaches the innermost loop.
Status SinkConstants(Module& module) {
  for (const auto& computation : module.computations | std::views::reverse) {
    for (const auto& instruction : computation->instructions) {
      RETURN_IF_ERROR(SinkIntoCallees(module, *instruction));
    }
  }
  return OkStatus();
}

}  // namespace hlod::passes
