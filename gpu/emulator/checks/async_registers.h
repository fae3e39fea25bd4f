// The registers that a warp has lent to `wgmma`. Nothing else may touch them until it has been
// waited for, and a `wgmma.fence` must part it from whatever touched them before.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "gpu/emulator/ptx/program.h"

namespace hlod::emulator {

// The functions that give a text give the mistake, or nothing.
class AsyncRegisters {
 public:
  explicit AsyncRegisters(uint32_t rows) : rows_(rows) {}

  // Of any operation that is not a part of a `wgmma`.
  std::string_view Touch(const Operation& operation);
  // As the sums of a product with this many columns, or with 0 as its left operand.
  std::string_view Lend(Reg reg, int columns);

  void Fence() { ++fences_; }
  void Commit() { ++open_group_; }
  void WaitForAllBut(uint32_t latest_groups);

  // Groups count from 1.
  uint32_t open_group() const { return open_group_; }
  bool HasEnded(uint32_t group) const { return group <= ended_group_; }

 private:
  struct Row {
    uint32_t group = 0;  // The last that it was lent to.
    int columns = 0;
    uint32_t fences_when_touched = 0;
  };

  std::vector<Row> rows_;
  uint32_t fences_ = 0;
  uint32_t open_group_ = 1;
  uint32_t ended_group_ = 0;
};

}  // namespace hlod::emulator
