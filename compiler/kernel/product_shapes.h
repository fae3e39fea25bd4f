// Which of the generated kernels suits a dot.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/hlo/module.h"
#include "config/target.h"

namespace hlod {

// Whether tensor cores take its operands, at the precision that it asks for.
bool FitsTensorCores(const Instruction& dot, const Target& target);

// A product whose time goes into reading one large operand. See SkinnyProductSchedule.
struct Skinny {
  int wide_operand;
  int64_t wide;
  int64_t narrow;
  int64_t tile;
  int64_t warps = 0;
  bool fills_gpu = false;  // Without cutting k into pieces.

  // Of the wide operand, and also of the result.
  int64_t wide_dimension() const { return 1 + wide_operand; }
};

std::optional<Skinny> AsSkinny(const Instruction& dot, const Target& target);

// The kernel for a dot that no library runs.
ProductKernel KernelFor(const Instruction& dot, const Target& target);

}  // namespace hlod
