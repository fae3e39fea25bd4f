// Asks the model of time about the ways to run a dot, before any kernel has been built.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "compiler/kernel/product_schedule.h"
#include "compiler/passes/products/library_matmul.h"
#include "compiler/rewrite/users.h"
#include "config/target.h"

namespace hlod::passes {

// Of an elementwise kernel that reads and writes so much.
double PassUs(double bytes, const Target& target);

// Of a call on row-major matrices, with sums of f32.
double LibraryUs(const ProductExtents& extents, Type operands, bool allow_tf32,
                 const Target& target);

// A tiled kernel whose k is cut into pieces, which a later kernel adds up.
struct KernelPlan {
  int64_t pieces = 1;
  double us = 0;
};

// For the dots of one computation. Equal ones, as the layers of a model have, are timed once.
class ProductTimer {
 public:
  ProductTimer(const Computation& computation, const Target& target)
      : target_(target), users_(computation) {}

  // The quickest way to cut k, if a kernel is clearly quicker than the library. The call's time
  // includes the copies of its operands, which are null or fusible, and the work that follows it.
  std::optional<KernelPlan> PlanKernel(const Instruction& dot,
                                       const std::optional<LibraryMatmul>& matmul);

 private:
  const Target& target_;
  const Users users_;
  std::map<std::vector<double>, KernelPlan> known_;
};

// Pieces of k are multiples of this, and so of every tile's depth.
int64_t PieceStep(const Instruction& dot);

}  // namespace hlod::passes
