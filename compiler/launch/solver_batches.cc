// The conditions of each routine's batched form.
#include "compiler/launch/solver_batches.h"

#include <algorithm>

namespace hlod {

bool HasBatchedRoutine(const launch::Solver& solver) {
  using launch::Solver;
  // cuBLAS's batched LU and QR pay while a matrix's order is at most this many times the batch.
  constexpr int64_t kMaxOrderPerMatrix = 128;
  if (solver.batch() == 1) return false;
  const int64_t order = std::max(solver.m(), solver.n());
  const bool is_square = solver.m() == solver.n();
  switch (solver.routine()) {
    case Solver::TRSM:
    case Solver::POTRF:
    case Solver::SYEVD:
      return true;
    case Solver::GETRF:
      return is_square && order <= kMaxOrderPerMatrix * solver.batch();
    case Solver::GEQRF:
      return order <= kMaxOrderPerMatrix * solver.batch();
    case Solver::GESVDJ:  // The singular vectors are always the full ones.
      return order <= kMaxBatchedJacobiOrder && (is_square || solver.full_matrices());
    default:
      return false;
  }
}

}  // namespace hlod
