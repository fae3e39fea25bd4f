// A scan starts each stack of outputs as zeros, and then overwrites every layer. Large stacks
// start as kUninitialized instead, so that the planner need not write them. Control flow is flat.
#include <optional>
#include <utility>

#include "compiler/passes/loops/loops.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/trip_count.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

constexpr int kMaxDepth = 4;

// The value `first + step * n` in iteration n.
struct Progression {
  int64_t first;
  int64_t step;
};

std::optional<int64_t> ConstantOf(const Instruction& value) {
  const Literal* literal = value.type() == Type::kS32 ? SplatOf(value) : nullptr;
  return literal != nullptr ? std::optional(literal->IntegerAt(0)) : std::nullopt;
}

std::optional<Progression> ProgressionOf(const Instruction& value, const Instruction& loop,
                                         int depth = 0) {
  if (const std::optional<int64_t> constant = ConstantOf(value)) return {{*constant, 0}};
  if (const std::optional<int64_t> index = StateIndex(value)) {
    const Instruction& next = *loop.called[1]->root->operands[*index];
    if (next.opcode != Opcode::kAdd || next.operands[0] != &value) return std::nullopt;
    const std::optional<int64_t> first = ConstantOf(*loop.operands[0]->operands[*index]);
    const std::optional<int64_t> step = ConstantOf(*next.operands[1]);
    return first && step ? std::optional(Progression{*first, *step}) : std::nullopt;
  }
  if (depth == kMaxDepth || (value.opcode != Opcode::kAdd && value.opcode != Opcode::kSubtract))
    return std::nullopt;
  const std::optional<Progression> a = ProgressionOf(*value.operands[0], loop, depth + 1);
  const std::optional<Progression> b = ProgressionOf(*value.operands[1], loop, depth + 1);
  if (!a || !b) return std::nullopt;
  const int sign = value.opcode == Opcode::kAdd ? 1 : -1;
  return {{a->first + sign * b->first, a->step + sign * b->step}};
}

bool OverwritesEveryLayer(const Instruction& update, const Instruction& loop, int64_t trips) {
  Dims layer = update.dims();
  if (layer.empty() || std::exchange(layer[0], 1) != trips || update.operands[1]->dims() != layer)
    return false;
  const std::optional<Progression> place = ProgressionOf(*update.operands[2], loop);
  return place && ((place->first == 0 && place->step == 1) ||
                   (place->first == trips - 1 && place->step == -1));
}

StatusOr<Instruction*> MarkStacksOf(Instruction& loop, Builder& b, const Target& target) {
  const int64_t trips = TripCount(loop).value_or(0);
  if (trips < 2) return nullptr;
  const Computation& body = *loop.called[1];
  const Users users(body);
  Instructions state = loop.operands[0]->operands;
  for (int64_t i = 0; i < std::ssize(state); ++i) {
    const Instruction& next = *body.root->operands[i];
    // A smaller stack might be copied into shared memory.
    if (next.opcode != Opcode::kDynamicUpdateSlice || StateIndex(*next.operands[0]) != i ||
        users.Count(next.operands[0]) != 1 || users.Count(&next) != 1 ||
        next.shape.byte_size() <= target.shared_bytes_per_block ||
        !OverwritesEveryLayer(next, loop, trips)) {
      continue;
    }
    state[i] = b.Add(Opcode::kUninitialized, next.shape, {});
  }
  loop.operands[0] = b.Tuple(state);
  return nullptr;
}

}  // namespace

// Not inside other loops, whose one kernel would copy a stack whether or not it has been written.
Status MarkUnreadStacks(Module& module, const Target& target) {
  return Rewrite(module, *module.entry, [&](Instruction& x, Builder& b) -> StatusOr<Instruction*> {
    return x.opcode == Opcode::kWhile ? MarkStacksOf(x, b, target) : nullptr;
  });
}

}  // namespace hlod::passes
