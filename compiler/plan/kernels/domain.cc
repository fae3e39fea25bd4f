// Finds the one axis that all members of a fused kernel fit.
#include "compiler/plan/kernels/domain.h"

#include "compiler/kernel/fusible.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/plan/kernels/tiling.h"

namespace hlod::plan {
namespace {

// Beyond these a kernel runs out of registers.
constexpr int kMaxAcrossRows = 4;
constexpr int64_t kMaxTotalBytes = 128;

}  // namespace

bool IsSliceUpdate(const Instruction& instruction) {
  return instruction.opcode == Opcode::kDynamicUpdateSlice && !IsFusible(instruction);
}

int64_t Points(const Instruction& member) {
  const Instruction& spanned = IsReduce(member)        ? *member.operands[0]
                               : IsSliceUpdate(member) ? *member.operands[1]
                                                       : member;
  return spanned.shape.element_count();
}

bool IsMergeable(const Instruction& instruction) {
  if (IsPairReduction(instruction)) return false;
  return IsReduce(instruction) || IsFusible(instruction) || IsSliceUpdate(instruction);
}

std::optional<Domain> Domain::Of(std::span<const Instruction* const> members,
                                 const Target& target) {
  Domain domain;
  int64_t total_bytes = 0;
  for (const Instruction* member : members) {
    if (!IsReduce(*member)) continue;
    if (!domain.reduces() || AxisOf(*member).inner == 1) domain.axis_ = AxisOf(*member);
    for (const Shape* total : Leaves(member->shape)) total_bytes += ByteWidth(total->type);
  }
  if (total_bytes > kMaxTotalBytes && members.size() > 1) return std::nullopt;
  if (!domain.reduces()) domain.axis_ = {.outer = Points(*members[0])};

  const Axis& axis = domain.axis_;
  int across = 0;
  for (const Instruction* member : members) {
    if (!IsReduce(*member)) {
      const int64_t elements = Points(*member);
      if (elements != axis.elements() && elements != axis.lines()) return std::nullopt;
    } else if (const Axis own = AxisOf(*member); own != axis) {
      const bool is_band =
          axis.inner == 1 && own.inner == axis.along && own.elements() == axis.elements() &&
          own.outer >= target.multiprocessors && CanReduceAcross(axis.along, target);
      if (!is_band || ++across > kMaxAcrossRows || member->shape.is_tuple() ||
          (domain.band_ != 0 && domain.band_ != own.along)) {
        return std::nullopt;
      }
      domain.band_ = own.along;
    }
  }
  return domain;
}

Domain::Role Domain::RoleOf(const Instruction& member) const {
  if (IsReduce(member)) return AxisOf(member) == axis_ ? Role::kReduction : Role::kAcrossRows;
  return Points(member) == axis_.elements() ? Role::kPerTerm : Role::kPerResult;
}

}  // namespace hlod::plan
