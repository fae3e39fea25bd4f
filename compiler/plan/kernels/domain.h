// Which stored values can share a kernel, and the iteration space that they then have.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "compiler/kernel/views.h"
#include "config/target.h"

namespace hlod::plan {

inline bool IsReduce(const Instruction& instruction) {
  return instruction.opcode == Opcode::kReduce;
}
// Whether it writes a window of an array in place.
bool IsSliceUpdate(const Instruction& instruction);
// The points that it takes to compute a member.
int64_t Points(const Instruction& member);

// Whether the instruction can share a kernel with others.
bool IsMergeable(const Instruction& instruction);

// The iteration space of a fused kernel, and where in it each member lies.
class Domain {
 public:
  enum class Role : uint8_t {
    kPerTerm,    // An element for each point. Without reductions, every member is this.
    kPerResult,  // An element for each line of the axis.
    kReduction,
    kAcrossRows,  // A reduction over bands of rows, in a kernel that also reduces along them.
  };

  // Nullopt if the members' sizes do not fit one space.
  static std::optional<Domain> Of(std::span<const Instruction* const> members,
                                  const Target& target);

  bool reduces() const { return axis_.along > 1; }
  const Axis& axis() const { return axis_; }
  int64_t band() const { return band_; }
  Role RoleOf(const Instruction& member) const;

 private:
  Axis axis_;
  int64_t band_ = 0;
};

}  // namespace hlod::plan
