// Solves a loop's comparison for the number of steps that its counter takes.
#include "compiler/rewrite/trip_count.h"

#include <algorithm>
#include <limits>

#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/values.h"

namespace hlod {
namespace {

using Wide = __int128;  // Holds any integer of HLO, and the sum of any two.

// A loop whose counter wraps around more often than this is left to its condition.
constexpr int kMaxLaps = 256;

struct Range {
  Wide low;
  Wide high;

  Wide size() const { return high - low + 1; }
  bool Holds(Wide value) const { return low <= value && value <= high; }
  Wide Wrap(Wide value) const { return ((value - low) % size() + size()) % size() + low; }
};

Range RangeOf(Type type, bool is_signed) {
  const Wide size = Wide{1} << BitWidth(type);
  return is_signed ? Range{-size / 2, size / 2 - 1} : Range{0, size - 1};
}

std::optional<Wide> IntegerOf(const Instruction& value) {
  const Literal* literal = SplatOf(value);
  if (!literal || !IsInteger(value.type())) return std::nullopt;
  return RangeOf(value.type(), IsSigned(value.type())).Wrap(literal->IntegerAt(0));
}

// How far the body moves an element of the state, the shorter way around.
std::optional<Wide> StepOf(const Computation& body, int64_t index) {
  const Instruction& next = *body.root->operands[index];
  if (next.opcode != Opcode::kAdd && next.opcode != Opcode::kSubtract) return std::nullopt;
  const bool is_swapped = next.opcode == Opcode::kAdd && StateIndex(*next.operands[1]) == index;
  if (StateIndex(*next.operands[is_swapped]) != index) return std::nullopt;
  const std::optional<Wide> amount = IntegerOf(*next.operands[!is_swapped]);
  if (!amount) return std::nullopt;
  return RangeOf(next.type(), true).Wrap(next.opcode == Opcode::kAdd ? *amount : -*amount);
}

Direction Mirrored(Direction direction) {
  switch (direction) {
    case Direction::kGe:
      return Direction::kLe;
    case Direction::kGt:
      return Direction::kLt;
    case Direction::kLe:
      return Direction::kGe;
    case Direction::kLt:
      return Direction::kGt;
    default:
      return direction;
  }
}

// The counters for which the loop goes on. For `!=` they run from the limit around to the limit.
Range Continuing(Direction direction, Wide limit, Range all) {
  switch (direction) {
    case Direction::kEq:
      return {limit, limit};
    case Direction::kNe:
      return {limit + 1, limit + all.size() - 1};
    case Direction::kGe:
      return {limit, all.high};
    case Direction::kGt:
      return {limit + 1, all.high};
    case Direction::kLe:
      return {all.low, limit};
    case Direction::kLt:
      return {all.low, limit - 1};
  }
  return all;
}

std::optional<int64_t> CountSteps(Wide counter, Wide step, Range continuing, Wide modulus) {
  const Range lap = {continuing.low, continuing.low + modulus - 1};
  Wide count = 0;
  for (int laps = 0; continuing.Holds(counter = lap.Wrap(counter)); ++laps) {
    if (step == 0 || laps == kMaxLaps) return std::nullopt;
    const Wide steps = ((step > 0 ? continuing.high : continuing.low) - counter) / step + 1;
    count += steps;
    counter += steps * step;
  }
  if (count > std::numeric_limits<int64_t>::max()) return std::nullopt;
  return static_cast<int64_t>(count);
}

bool MayHaveEffect(const Computation& condition) {
  return std::ranges::any_of(condition.instructions, [](const auto& instruction) {
    return !instruction->called.empty() || HasEffect(*instruction, /*effects=*/{});
  });
}

}  // namespace

std::optional<int64_t> TripCount(const Instruction& loop) {
  if (MayHaveEffect(*loop.called[0])) return std::nullopt;
  const Instruction& test = *loop.called[0]->root;
  if (const Literal* known = SplatOf(test); known && known->IntegerAt(0) == 0) return 0;
  if (test.opcode != Opcode::kCompare) return std::nullopt;

  const bool is_swapped = !StateIndex(*test.operands[0]);
  const Instruction& counter = *test.operands[is_swapped];
  const std::optional<int64_t> index = StateIndex(counter);
  if (!index) return std::nullopt;
  const std::optional<Wide> start = IntegerOf(*loop.operands[0]->operands[*index]);
  const std::optional<Wide> limit = IntegerOf(*test.operands[!is_swapped]);
  const std::optional<Wide> step = StepOf(*loop.called[1], *index);
  if (!start || !limit || !step) return std::nullopt;

  const auto direction = test.attributes.as<Direction>(Attr::kDirection);
  const Range all = RangeOf(counter.type(), IsSigned(counter.type()));
  return CountSteps(*start, *step,
                    Continuing(is_swapped ? Mirrored(direction) : direction, *limit, all),
                    all.size());
}

}  // namespace hlod
