// The gradient of a rectifier asks whether its operand was positive, which would keep that in
// memory beside the result. The result gives the same answer, for NaN too.
//   before:  y = maximum(x, 0)  ...  compare(x, 0), direction=GT
//   after:   y = maximum(x, 0)  ...  compare(y, 0), direction=GT
// It stays as it is where x is quickly made from one array that others read as well, as after a
// normalisation, whose gradient reads that array anyway.
#include <algorithm>

#include "compiler/passes/shaping/shaping.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

bool IsZero(const Instruction& x) {
  const Literal* known = SplatOf(x);
  return known != nullptr && IsFloat(x.type()) && known->DoubleAt(0) == 0;
}

// Whether `x` is made from several whole arrays, or from a computed one that serves nothing else.
bool KeepsAnArrayAlive(const Instruction* x, const Users& users) {
  constexpr int kMaxSteps = 16;
  const auto is_whole = [](const Instruction* operand) {
    return operand->opcode != Opcode::kBroadcast && operand->opcode != Opcode::kIota;
  };
  bool is_shared = false;
  for (int step = 0; step < kMaxSteps && (IsElementwise(*x) || x->opcode == Opcode::kReshape);
       ++step) {
    const int64_t arrays = std::ranges::count_if(x->operands, is_whole);
    if (arrays != 1) return arrays > 1;
    x = *std::ranges::find_if(x->operands, is_whole);
    is_shared |= users.Count(x) > 1;
  }
  return !is_shared && x->opcode != Opcode::kParameter;
}

// The rectifier of the test's operand, if nothing but those two uses it.
const Instruction* RectifierBeside(const Instruction& test, const Users& users) {
  if (test.opcode != Opcode::kCompare || test.flag(Attr::kTotalOrder) ||
      test.attributes.as<Direction>(Attr::kDirection) != Direction::kGt ||
      !IsZero(*test.operands[1]) || users.Count(test.operands[0]) != 2) {
    return nullptr;
  }
  const std::span both = users.Of(test.operands[0]);
  const Instruction* other = both[both[0] == &test ? 1 : 0];
  const bool rectifies =
      other != nullptr && other->opcode == Opcode::kMaximum && other->operands == test.operands;
  return rectifies ? other : nullptr;
}

}  // namespace

// Simplify makes the second rectifier one with the first.
Status TestRectifiedValues(Module& core) {
  for (const auto& computation : core.computations) {
    if (!Occurs(*computation, {Opcode::kMaximum}) || !Occurs(*computation, {Opcode::kCompare}))
      continue;
    const Users users(*computation);
    RETURN_IF_ERROR(Rewrite(core, *computation, [&](Instruction& x, Builder& b) -> Instruction* {
      const Instruction* rectifier = RectifierBeside(x, users);
      if (rectifier != nullptr && KeepsAnArrayAlive(x.operands[0], users))
        x.operands[0] = CopyWithOperands(b, *rectifier, x.operands);
      return nullptr;
    }));
  }
  return OkStatus();
}

}  // namespace hlod::passes
