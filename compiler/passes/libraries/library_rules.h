// The rules of UseLibraries. Each returns null, having built nothing, if no library takes the
// instruction.
#pragma once

#include <string_view>

#include "compiler/hlo/builder.h"
#include "compiler/launch/library_call.pb.h"
#include "compiler/passes/libraries/solver_choice.h"
#include "support/status.h"

namespace hlod::passes {

struct LibraryOperands {
  Instructions inputs;
  Instruction* updated = nullptr;  // Updated where it lies, as the result at `updated_position`.
  std::vector<Shape> fresh;        // The other results.
  int64_t updated_position = 0;
};

// Builds a library-call and returns its results. Complex arrays cross it as real ones with a last
// dimension of 2, which is how the libraries store them.
Instructions CallLibrary(Builder& b, const launch::LibraryCall& call,
                         const LibraryOperands& operands);

Instruction* FftByLibrary(Builder& b, const Instruction& fft, int sm);
Instruction* CholeskyByLibrary(Builder& b, const Instruction& cholesky, const SolverSite& site);
Instruction* TriangularSolveByLibrary(Builder& b, const Instruction& solve, const SolverSite& site);
bool IsSolverTarget(std::string_view target);
// A call or a generated loop. An error for a solver call that is malformed or too large.
StatusOr<Instruction*> SolverCallByLibrary(Builder& b, const Instruction& call,
                                           const SolverSite& site);

}  // namespace hlod::passes
