// Which of the generated kernels suits a product, and with which tiles.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/hlo/module.h"
#include "compiler/kernel/product_schedule.h"
#include "config/target.h"

namespace hlod {

inline bool IsDot(const Instruction& x) {
  return x.opcode == Opcode::kDot || x.opcode == Opcode::kRaggedDot;
}

// A reduction of [B,M,N,K] along K, whose terms are a formula of what depends on m and what depends
// on n, as those of a table of distances are. It runs as a product does.
inline bool IsPairReduction(const Instruction& x) {
  return x.opcode == Opcode::kReduce && x.flag(Attr::kProductKernel);
}

// Of either.
ProductExtents ExtentsOf(const Instruction& product);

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

// These leave open which way the operands run. `width` is the bytes of a term: for the plain
// schedule, of all that it keeps in shared memory for one operand's element.
TensorProductSchedule TensorTiling(const ProductExtents& extents, int64_t width,
                                   const Target& target);
ProductSchedule PlainTiling(const ProductExtents& extents, int64_t width, const Target& target);

}  // namespace hlod
