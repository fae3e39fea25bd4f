// Sketches the loop that each routine would become, since that has no plan yet to be timed.
#include "compiler/passes/libraries/solver_choice.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/launch/library_support.h"
#include "compiler/timing/library_work.h"

namespace hlod::passes {
namespace {

using launch::Solver;

// For one matrix.
struct Loop {
  int64_t steps;
  int64_t elements;  // That a step works on.
  double phases;     // Of a step, each of which waits for the one before.
  double instructions_of_an_element;
};

// As one kernel if a block can hold a matrix, and else as a launch for each phase.
double LoopUs(const Loop& loop, const Solver& solver, const Target& target) {
  constexpr double kPhaseCycles = 250;
  // Every thread of a matrix's block goes through each phase, whether it has work there or not.
  // One of up to 16 elements has a thread instead.
  const double phase_instructions =
      loop.elements <= 16 ? 0 : std::min(25.0 * loop.elements, 6000.0);
  constexpr double kPassesOfAStep = 3;
  const timing::Rates rates = timing::RatesOf(target);
  const auto type = static_cast<Type>(solver.type());
  const double bytes = 1.0 * loop.elements * ByteWidth(type);
  const double instructions =
      loop.elements *
      (loop.instructions_of_an_element + rates.f32_lanes / rates.ProductsPerCycle(type, false));
  const double issue_us =
      rates.InstructionsUs(solver.batch() * (instructions + loop.phases * phase_instructions));
  double step_us = loop.phases * timing::kSmallStepUs +
                   std::max(issue_us, rates.MemoryUs(kPassesOfAStep * solver.batch() * bytes));
  if (2 * bytes <= target.shared_bytes_per_block) {
    const double cycles = loop.phases * kPhaseCycles + instructions / rates.InstructionsPerCycle();
    step_us = std::min(step_us, std::max(issue_us, cycles / rates.cycles_per_us));
  }
  return 2 * timing::kSmallStepUs + loop.steps * step_us;
}

double CallUs(const Solver& solver, const Target& target) {
  launch::LibraryCall call;
  *call.mutable_solver() = solver;
  return timing::LibraryUs(call, target);
}

double EliminationUs(const Solver& solver, const Target& target) {
  return LoopUs({2 * solver.m(), solver.n() + 3, 2, 40}, solver, target);
}

// The host waits to learn whether the batch needs pivoting, which is rare. For a single system that
// risk is not taken, since cuSPARSE pivots nearly as quickly.
double CyclicReductionUs(const Solver& solver, const Target& target) {
  const double share_that_pivots = solver.batch() > 1 ? 0.05 : 1;
  const int steps = std::bit_width(static_cast<uint64_t>(solver.m() - 1));
  return LoopUs({steps, solver.m() * (solver.n() + 2), 1, 25}, solver, target) +
         timing::kHostTurnUs + share_that_pivots * EliminationUs(solver, target);
}

double GeneratedUs(const Solver& solver, const Target& target) {
  const int64_t elements = solver.m() * solver.n();
  const int64_t r = std::min(solver.m(), solver.n());
  const auto us = [&](const Loop& loop) { return LoopUs(loop, solver, target); };
  const Loop qr = {r, elements, 7, 40};
  const Loop product_with_q = {solver.k(), elements, 3, 30};
  switch (solver.routine()) {
    case Solver::TRSM:
      return us({solver.left_side() ? solver.m() : solver.n(), elements, 2, 20});
    case Solver::POTRF:
      return us({r, elements, 3, 25});
    case Solver::GETRF:
      return us({r, elements, 7, 50});
    case Solver::GEQRF:
      return us(qr);
    case Solver::ORGQR:
    case Solver::ORMQR:
      return us(product_with_q);
    case Solver::GTSV:
      return std::min(EliminationUs(solver, target), CyclicReductionUs(solver, target));
    case Solver::GESVDJ:
    case Solver::GESVD: {
      constexpr int64_t kSweeps = 10;
      Solver squares = solver;
      squares.set_routine(Solver::GESVDJ);
      squares.set_m(r);
      squares.set_n(r);
      const double jacobi_us = us({kSweeps * r, 2 * r * r, 4, 30}) + kSweeps * timing::kHostTurnUs +
                               2 * us({r, r * r, 7, 40});
      return 2 * us(qr) + std::min(jacobi_us, CallUs(squares, target));
    }
    default:
      return HUGE_VAL;
  }
}

}  // namespace

bool SolverSite::Generates(const Solver& solver) const {
  if (!LibrarySupports(solver, target.sm)) return false;
  // One SVD has the whole GPU in a library.
  const bool is_svd = solver.routine() == Solver::GESVDJ || solver.routine() == Solver::GESVD;
  if (is_svd && solver.batch() == 1) return false;
  const double generated_us = GeneratedUs(solver, target);
  const double call_us = CallUs(solver, target);
  // A call keeps the loop around it, such as a Kalman filter's, from being one kernel or one graph.
  if (is_repeated && !is_svd) return generated_us < call_us + 2 * timing::kHostTurnUs;
  // A call costs nothing to compile, so it stays unless the gain is sure and can be felt.
  constexpr double kLeastGainUs = 100;
  return 2 * generated_us + kLeastGainUs < call_us;
}

bool SolverSite::ReducesCyclically(const Solver& solver) const {
  return CyclicReductionUs(solver, target) < EliminationUs(solver, target);
}

}  // namespace hlod::passes
