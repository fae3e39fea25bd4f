// Whether a solver is a library's call or a generated loop, by the model of time.
#pragma once

#include "compiler/launch/library_call.pb.h"
#include "config/target.h"

namespace hlod::passes {

// Where a solver runs.
struct SolverSite {
  // False for what no library supports, and for the eigenproblems.
  bool Generates(const launch::Solver& solver) const;
  // For a generated tridiagonal solve: whether that is quicker than elimination.
  bool ReducesCyclically(const launch::Solver& solver) const;

  Target target;
  bool is_repeated = false;  // By a loop.
};

}  // namespace hlod::passes
