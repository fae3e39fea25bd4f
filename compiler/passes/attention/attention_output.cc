// Takes a sum's weights apart into exponentials, factors for each row, and gates.
#include "compiler/passes/attention/attention_output.h"

#include <algorithm>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "compiler/passes/attention/attention_forms.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using Pattern = AttentionPattern;

// How far the arithmetic on a row's maximum and total is followed.
constexpr int kMaxRowDepth = 24;

// Whether the value can be computed before the softmax. A row's reduction of a later dot might
// be another attention's total, which may in turn need this one's.
bool IsIndependent(const Pattern& pattern, const Placed& value) {
  int32_t first_id = pattern.products[0].result.value->id;
  for (const Pattern::Product& product : pattern.products) {
    first_id = std::min(first_id, product.result.value->id);
  }
  absl::flat_hash_set<const Instruction*> seen;
  for (std::vector<const Instruction*> pending = {value.value}; !pending.empty();) {
    const Instruction* part = pending.back();
    pending.pop_back();
    if (pattern.members.contains(part)) return false;
    if (part->id < first_id || !seen.insert(part).second) continue;
    pending.insert(pending.end(), part->operands.begin(), part->operands.end());
  }
  const auto has = [&](Opcode x) { return std::ranges::count(seen, x, &Instruction::opcode) > 0; };
  return !Lacks(SkipViews(value).digits, Role::kKey) || !has(Opcode::kDot) || !has(Opcode::kReduce);
}

// Whether a kernel that knows a row's maximum and total can compute the value.
bool AddRowArithmetic(const Pattern& pattern, const Placed& viewed, Pattern::Output& output,
                      int depth = 0) {
  const Placed value = SkipViews(viewed);
  if (!Lacks(value.digits, Role::kKey) || depth > kMaxRowDepth) return false;
  if (value == pattern.maximum || std::ranges::count(pattern.totals, value) > 0 ||
      std::ranges::count(output.row_arithmetic, value) > 0 || IsIndependent(pattern, value)) {
    return true;
  }
  const auto add = [&](const Placed& x) { return AddRowArithmetic(pattern, x, output, depth + 1); };
  if (const Pattern::ShiftedStatistic* statistic = pattern.AsShiftedStatistic(value)) {
    return std::ranges::all_of(statistic->offsets, add, &Pattern::Offset::value);
  }
  if (!IsElementwise(*value.value) || !IsComputable(*value.value)) return false;
  for (size_t i = 0; i < value.value->operands.size(); ++i) {
    if (!add(value.Operand(i))) return false;
  }
  output.row_arithmetic.push_back(value);
  return true;
}

bool DividesByTotal(const Pattern& pattern, const Pattern::Output::Factor& factor) {
  const Placed value = factor.member.Operand(factor.side);
  return factor.member.value->opcode == Opcode::kDivide ? pattern.IsTotal(value)
                                                        : pattern.IsReciprocalOfTotal(value);
}

}  // namespace

std::optional<Pattern::Output> AsOutput(const Pattern& pattern, const Pattern::Sum& sum) {
  Pattern::Output output{sum};
  // The factors become one, so no `select` may remove a NaN that only some of them make.
  bool selects_within_factor = false;
  Placed rest = SkipViewsAndConverts(sum.weights);
  while (!pattern.IsExponential(rest)) {
    const Opcode opcode = rest.value->opcode;
    int side = 0;
    if (const std::optional<Gate> gate = AsGate(rest, 0)) {
      if (!IsIndependent(pattern, gate->condition)) return {};
      side = gate->open_side;
      output.has_gates = true;
      selects_within_factor = !output.factors.empty();
    } else if (opcode == Opcode::kMultiply || opcode == Opcode::kDivide) {
      side = pattern.members.contains(rest.value->operands[0]) ? 0 : 1;
      if (side == 1 && opcode == Opcode::kDivide) return {};
      if (IsIndependent(pattern, rest.Operand(1 - side))) {
        output.has_gates = true;
      } else {
        if (selects_within_factor) return {};
        output.factors.insert(output.factors.begin(), {rest, 1 - side});
      }
    } else {
      return {};
    }
    rest = SkipViewsAndConverts(rest.Operand(side));
  }
  if (const Pattern::Shifted* shifted = pattern.AsShifted(rest)) output.shifted = *shifted;
  output.is_scaled = output.shifted || output.factors.size() > 1 ||
                     (output.factors.size() == 1 && !DividesByTotal(pattern, output.factors[0]));
  if (!output.is_scaled) return output;
  for (const auto& [member, side] : output.factors) {
    if (!AddRowArithmetic(pattern, member.Operand(side), output)) return {};
  }
  if (!output.shifted) return output;
  for (const Pattern::Offset& offset : pattern.AsShifted(rest)->offsets) {
    if (!AddRowArithmetic(pattern, offset.value, output)) return {};
  }
  return output;
}

}  // namespace hlod::passes
