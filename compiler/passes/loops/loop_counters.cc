// Follows sums and differences back to a counter, and tries a comparison at both ends of its range.
#include "compiler/passes/loops/loop_counters.h"

#include <limits>

#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/trip_count.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

constexpr int kMaxDepth = 4;

bool FitsS32(__int128 x) {
  return x >= std::numeric_limits<int32_t>::min() && x <= std::numeric_limits<int32_t>::max();
}

std::optional<int64_t> ConstantOf(const Instruction& value) {
  const bool is_index = value.type() == Type::kS32 || value.type() == Type::kS64;
  const Literal* literal = is_index ? SplatOf(value) : nullptr;
  if (literal == nullptr || !FitsS32(literal->IntegerAt(0))) return std::nullopt;
  return literal->IntegerAt(0);
}

std::optional<Progression> Follow(const Instruction& value, const Instruction& loop, int depth) {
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
  const std::optional<Progression> a = Follow(*value.operands[0], loop, depth + 1);
  const std::optional<Progression> b = Follow(*value.operands[1], loop, depth + 1);
  if (!a || !b) return std::nullopt;
  const int sign = value.opcode == Opcode::kAdd ? 1 : -1;
  return {{a->first + sign * b->first, a->step + sign * b->step}};
}

std::optional<bool> Outcome(const Instruction& compare, const Instruction& loop, int64_t trips) {
  const auto direction = compare.attributes.as<Direction>(Attr::kDirection);
  const std::optional<Progression> value = ProgressionOf(*compare.operands[0], loop);
  const std::optional<int64_t> bound = ConstantOf(*compare.operands[1]);
  if (!value || !bound || direction == Direction::kEq || direction == Direction::kNe)
    return std::nullopt;
  const auto holds = [&](__int128 x) {
    if (x == *bound) return direction == Direction::kLe || direction == Direction::kGe;
    return (x < *bound) == (direction == Direction::kLt || direction == Direction::kLe);
  };
  const __int128 last = value->first + static_cast<__int128>(value->step) * (trips - 1);
  if (!FitsS32(value->first) || !FitsS32(last) || holds(value->first) != holds(last))
    return std::nullopt;
  return holds(last);
}

StatusOr<Instruction*> DecideTestsOf(const Instruction& loop, Module& module) {
  const int64_t trips = TripCount(loop).value_or(0);
  if (trips == 0) return nullptr;
  RETURN_IF_ERROR(Rewrite(module, *loop.called[1], [&](Instruction& x, Builder& b) -> Instruction* {
    // What a decided test selects may be tested in turn.
    if (const Literal* known = x.opcode == Opcode::kSelect ? SplatOf(*x.operands[0]) : nullptr)
      return x.operands[known->IntegerAt(0) != 0 ? 1 : 2];
    const std::optional<bool> outcome =
        x.opcode == Opcode::kCompare ? Outcome(x, loop, trips) : std::nullopt;
    return outcome ? b.Like(&x, *outcome ? 1 : 0) : nullptr;
  }));
  return nullptr;
}

}  // namespace

std::optional<Progression> ProgressionOf(const Instruction& value, const Instruction& loop) {
  return Follow(value, loop, 0);
}

Status DecideCounterTests(Module& module) {
  return Rewrite(module, {Opcode::kWhile},
                 [&](Instruction& loop, Builder&) { return DecideTestsOf(loop, module); });
}

}  // namespace hlod::passes
