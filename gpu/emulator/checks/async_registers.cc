// Holds each use of a register against the `wgmma`s in flight.
#include "gpu/emulator/checks/async_registers.h"

#include <algorithm>

namespace hlod::emulator {

std::string_view AsyncRegisters::Touch(const Operation& operation) {
  for (int i = 0; i < operation.reg_count; ++i) {
    const Reg reg = operation.regs[i];
    if (reg.constant || reg.row >= rows_.size()) continue;
    Row& row = rows_[reg.row];
    const bool holds_sums = row.columns != 0;
    if (!holds_sums && i >= operation.output_count) continue;
    if (!HasEnded(row.group)) {
      return holds_sums ? "a wgmma has not been waited for: its sums are used"
                        : "a wgmma has not been waited for: its left operand is changed";
    }
    row.fences_when_touched = fences_;
  }
  return {};
}

std::string_view AsyncRegisters::Lend(Reg reg, int columns) {
  Row& row = rows_[reg.row];
  if (!HasEnded(row.group) && row.columns != columns) {
    return "a wgmma has not been waited for: one of another shape takes its registers";
  }
  if (row.fences_when_touched == fences_) {
    return "a missing fence: no wgmma.fence comes between a use of its registers and a wgmma";
  }
  row.group = open_group_;
  row.columns = columns;
  return {};
}

void AsyncRegisters::WaitForAllBut(uint32_t latest_groups) {
  const uint32_t committed = open_group_ - 1;
  ended_group_ = std::max(ended_group_, committed - std::min(committed, latest_groups));
}

}  // namespace hlod::emulator
