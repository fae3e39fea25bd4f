// Computes before a loop what its body would compute anew in every iteration, and passes it through
// the state. Views stay in the body, where they cost nothing, and so does whatever would take more
// memory to keep than the values that it is made from. A loop that runs once or never is unrolled.
#include <algorithm>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/passes/loops/loops.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/trip_count.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Up to this size, a value is worth keeping even if it is no smaller than its sources.
constexpr int64_t kSmallBytes = int64_t{1} << 20;

// What is known of an instruction of the body that has the same value in every iteration.
struct Invariant {
  int64_t source_bytes = 0;  // Of the largest stored array that it is made from.
  bool is_hoisted = false;
};

// The body would store the result of these in any case.
bool IsExpensive(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kDot:
    case Opcode::kLibraryCall:
    case Opcode::kPrefix:
    case Opcode::kRaggedDot:
    case Opcode::kReduce:
    case Opcode::kScatter:
    case Opcode::kSort:
    case Opcode::kTopK:
      return true;
    case Opcode::kGetTupleElement:
      return IsExpensive(*instruction.operands[0]);
    default:
      return false;
  }
}

// Anything else may have an effect, wait for another replica or never end.
bool MayMove(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  return IsElementwise(instruction) || IsExpensive(instruction) || Has(opcode, kMovesData) ||
         opcode == Opcode::kConstant || opcode == Opcode::kIota;
}

std::optional<Invariant> Classify(const Instruction& instruction, const Computation& body,
                                  const std::vector<std::optional<Invariant>>& known) {
  const int64_t bytes = instruction.shape.is_array() ? instruction.shape.byte_size() : 0;
  if (const std::optional<int64_t> index = StateIndex(instruction)) {
    return PassesThrough(body, *index) ? std::optional(Invariant{bytes}) : std::nullopt;
  }
  if (!MayMove(instruction)) return std::nullopt;
  int64_t source_bytes = 0;
  for (const Instruction* operand : instruction.operands) {
    if (!known[operand->id]) return std::nullopt;
    source_bytes = std::max(source_bytes, known[operand->id]->source_bytes);
  }
  if (IsExpensive(instruction)) return Invariant{bytes, instruction.shape.is_array()};
  const bool pays = IsElementwise(instruction) &&
                    (bytes < source_bytes || (bytes == source_bytes && bytes <= kSmallBytes));
  return Invariant{source_bytes, pays};
}

void Extend(Instruction& tuple_valued, const Instructions& added) {
  for (const Instruction* value : added) tuple_valued.shape.elements.push_back(value->shape);
}

// Copies every invariant in front of the loop; dead-code removal takes those that nothing needs.
StatusOr<Instruction*> Hoist(Instruction& loop, Builder& b) {
  Computation& body = *loop.called[1];
  const Instructions& inits = loop.operands[0]->operands;
  std::vector<std::optional<Invariant>> known;
  Instructions copies(body.instructions.size());
  Instructions hoisted;
  absl::flat_hash_map<const Instruction*, int64_t> new_index;
  for (const auto& instruction : body.instructions) {
    known.push_back(Classify(*instruction, body, known));
    if (!known.back()) continue;
    const std::optional<int64_t> index = StateIndex(*instruction);
    copies[instruction->id] =
        index ? inits[*index]
              : CopyWithOperands(b, *instruction, Each(instruction->operands, [&](Instruction* x) {
                                   return copies[x->id];
                                 }));
    if (!known.back()->is_hoisted) continue;
    new_index[instruction.get()] = std::ssize(inits) + std::ssize(hoisted);
    hoisted.push_back(copies[instruction->id]);
  }
  if (hoisted.empty()) return nullptr;

  for (Computation* callee : loop.called) Extend(*callee->parameters[0], hoisted);
  Extend(loop, hoisted);
  loop.operands[0] = b.Tuple(Joined(inits, hoisted));
  Instructions passed;
  RETURN_IF_ERROR(Rewrite(b.module(), body, [&](Instruction& x, Builder& inner) -> Instruction* {
    const auto found = new_index.find(&x);
    if (found == new_index.end()) return nullptr;
    return passed.emplace_back(inner.GetTupleElement(body.parameters[0], found->second));
  }));
  Builder inner(b.module(), body);
  inner.MadeFrom(*body.root);
  body.root = inner.Tuple(Joined(body.root->operands, passed));
  return nullptr;
}

StatusOr<Instruction*> UnrollOrHoist(Instruction& loop, Builder& b) {
  const std::optional<int64_t> trips = TripCount(loop);
  if (trips == 0) return loop.operands[0];
  if (trips == 1) return Inline(b, *loop.called[1], loop.operands);
  return Hoist(loop, b);
}

}  // namespace

// Callees come first, so a value can leave several loops.
Status HoistInvariants(Module& module) { return Rewrite(module, {Opcode::kWhile}, UnrollOrHoist); }

}  // namespace hlod::passes
