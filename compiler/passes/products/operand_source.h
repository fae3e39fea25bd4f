// What it takes to compute an operand of a dot from the arrays that are in memory anyway.
#pragma once

#include <optional>

#include "compiler/hlo/module.h"

namespace hlod::passes {

struct OperandSource {
  // For each element.
  double bytes = 0;
  double instructions = 0;
  // Whether the largest array is contiguous along the operand's rows or its columns, if either.
  std::optional<bool> is_row_major;
  // A kernel or a call that runs anyway may store the operand at no cost, or it is too long a
  // formula to compute for each tile.
  bool is_stored_anyway = false;
};

// The operand has rank 3.
OperandSource SourceOf(const Instruction& operand);

}  // namespace hlod::passes
