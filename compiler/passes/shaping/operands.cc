// Nests long lists of operands, and gives each overwritten one a value of its own.

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/fusible.h"
#include "compiler/kernel/views.h"
#include "compiler/passes/shaping/shaping.h"
#include "compiler/rewrite/dead_code.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

StatusOr<Instruction*> NestConcatenate(Instruction& concatenate, Builder& b) {
  const Instructions& operands = concatenate.operands;
  if (operands.size() <= kMaxConcatenated) return nullptr;
  const int64_t dimension = concatenate.list(Attr::kDimensions)[0];
  Instructions groups;
  for (size_t i = 0; i < operands.size(); i += kMaxConcatenated) {
    const size_t end = std::min(i + kMaxConcatenated, operands.size());
    groups.push_back(b.Concatenate({operands.begin() + i, operands.begin() + end}, dimension));
  }
  return b.Concatenate(groups, dimension);
}

StatusOr<Instruction*> SeparateOverwritten(Instruction& instruction, Builder& b) {
  absl::flat_hash_set<const Instruction*> seen;
  const auto own = [&](Instruction* value) {
    if (value->opcode == Opcode::kUninitialized) return CopyWithOperands(b, *value, {});
    const bool is_repeated = !seen.insert(value).second && IsFusible(SkipReshapes(*value));
    return is_repeated || SplatOf(*value) ? b.Add(Opcode::kConvert, value->shape, {value}) : value;
  };
  if (instruction.opcode == Opcode::kWhile) {
    Instructions state = instruction.operands[0]->operands;
    for (size_t i = 0; i < state.size(); ++i) {
      // The trip count is read from the counter's first value.
      if (!PassesThrough(*instruction.called[1], i) && state[i]->opcode != Opcode::kConstant)
        state[i] = own(state[i]);
    }
    instruction.operands[0] = b.Tuple(state);
  }
  for (size_t i = 0; i < UpdatedOperands(instruction).size(); ++i)
    instruction.operands[i] = own(instruction.operands[i]);
  return nullptr;
}

}  // namespace

Status NestConcatenates(Module& core) {
  return Rewrite(core, {Opcode::kConcatenate}, NestConcatenate, Revisit::kYes);
}

Status SeparateOverwrittenValues(Module& core) {
  RETURN_IF_ERROR(Rewrite(core, {Opcode::kDynamicUpdateSlice, Opcode::kScatter, Opcode::kWhile},
                          SeparateOverwritten));
  RemoveDeadCode(core);
  return OkStatus();
}

}  // namespace hlod::passes
