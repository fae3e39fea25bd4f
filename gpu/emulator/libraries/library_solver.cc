// The routines of cuBLAS, cuSOLVER and cuSPARSE. The evaluator knows each as an operation or as one
// of JAX's custom calls, whose operands are the step's inputs and then the matrix that it updates.

#include <algorithm>
#include <string_view>
#include <utility>

#include "gpu/emulator/libraries/library.h"
#include "gpu/emulator/libraries/library_arrays.h"

namespace hlod::emulator {
namespace {

using launch::Solver;

struct Routine {
  std::string_view target;  // Empty for a triangular solve.
  std::vector<Shape> inputs;
  std::vector<Shape> outputs;
};

Routine RoutineOf(const Solver& s) {
  const auto type = static_cast<Type>(s.type());
  const auto vector = [&](Type element, int64_t size) {
    return Shape::Array(element, {s.batch(), size});
  };
  const auto matrix = [&](int64_t rows, int64_t columns) {
    Shape shape = Shape::Array(type, {s.batch(), rows, columns});
    shape.SetLayout({1, 2, 0});
    return shape;
  };
  const int64_t r = std::min(s.m(), s.n());
  const int64_t order = s.left_side() ? s.m() : s.n();
  const Shape a = matrix(s.m(), s.n());
  const Shape info = Shape::Array(Type::kS32, {s.batch()});
  switch (s.routine()) {
    case Solver::TRSM:
      return {"", {matrix(order, order)}, {a}};
    case Solver::POTRF:
      return {"cusolver_potrf_ffi", {}, {a, info}};
    case Solver::GETRF:
      return {"cusolver_getrf_ffi", {}, {a, vector(Type::kS32, r), info}};
    case Solver::GEQRF:
      return {"cusolver_geqrf_ffi", {}, {a, vector(type, r)}};
    case Solver::ORGQR:
      return {"cusolver_orgqr_ffi", {vector(type, s.k())}, {a}};
    case Solver::ORMQR:
      return {"cusolver_ormqr_ffi", {matrix(order, s.k()), vector(type, s.k())}, {a}};
    case Solver::SYEVD:
      return {"cusolver_syevd_ffi", {}, {a, vector(RealPart(type), r), info}};
    case Solver::GEEV: {
      const Type complex = RealPart(type) == Type::kF32 ? Type::kC64 : Type::kC128;
      return {"cusolver_geev_ffi", {}, {a, vector(complex, r), a, info}};
    }
    case Solver::GTSV:
      return {"cusparse_gtsv2_ffi", std::vector(3, vector(type, s.m())), {a}};
    default:
      return {s.routine() == Solver::GESVDJ ? "cusolver_gesvdj_ffi" : "cusolver_gesvd_ffi",
              {},
              {a, vector(RealPart(type), r), matrix(s.m(), s.full_matrices() ? s.m() : r),
               matrix(s.n(), s.full_matrices() ? s.n() : r), info}};
  }
}

Attributes AttributesOf(const Solver& s, std::string_view target) {
  Attributes attributes;
  if (target.empty()) {
    constexpr TransposeA kTransposes[] = {TransposeA::kNoTranspose, TransposeA::kTranspose,
                                          TransposeA::kAdjoint};
    return attributes.Set(Attr::kLeftSide, s.left_side())
        .Set(Attr::kLower, s.lower())
        .Set(Attr::kUnitDiagonal, s.unit_diagonal())
        .Set(Attr::kTransposeA, kTransposes[s.transpose()]);
  }
  return attributes.SetBytes(Attr::kCustomCallTarget, std::string(target))
      .SetBytes(Attr::kBackendConfig,
                fmt::format("{{compute_uv = {}, full_matrices = {}, left = {}, lower = {}, "
                            "transpose = {}, transposed = false}}",
                            s.compute_vectors(), s.full_matrices(), s.left_side(), s.lower(),
                            s.transpose() != Solver::NONE));
}

}  // namespace

Status RunSolver(const Solver& solver, const Buffers& buffers) {
  const Routine routine = RoutineOf(solver);
  std::vector<Literal> operands;
  for (size_t i = 0; i < routine.inputs.size(); ++i) {
    ASSIGN_OR_RETURN(operands.emplace_back(), LoadArray(buffers.inputs[i], routine.inputs[i]));
  }
  ASSIGN_OR_RETURN(operands.emplace_back(), LoadArray(buffers.outputs[0], routine.outputs[0]));
  // This call alone takes its matrix first.
  if (solver.routine() == Solver::ORGQR) std::swap(operands[0], operands[1]);

  // This one also gives left vectors, which cuSOLVER cannot.
  const bool is_geev = solver.routine() == Solver::GEEV;
  std::vector<Shape> shapes = routine.outputs;
  if (is_geev) shapes.insert(shapes.begin() + 2, routine.outputs[2]);

  ASSIGN_OR_RETURN(
      std::vector<Literal> results,
      EvaluateOperation(routine.target.empty() ? Opcode::kTriangularSolve : Opcode::kCustomCall,
                        AttributesOf(solver, routine.target), std::move(operands),
                        shapes.size() == 1 ? shapes[0] : Shape::Tuple(shapes)));
  if (is_geev) results.erase(results.begin() + 2);
  for (size_t i = 0; i < results.size(); ++i) {
    StoreArray(buffers.outputs[i], routine.outputs[i], results[i]);
  }
  const bool is_svd = solver.routine() == Solver::GESVDJ || solver.routine() == Solver::GESVD;
  if ((is_svd || is_geev) && !solver.compute_vectors()) {
    buffers.outputs[2].Mark(ByteState::kUndefined);
    if (is_svd) buffers.outputs[3].Mark(ByteState::kUndefined);
  }
  return OkStatus();
}

}  // namespace hlod::emulator
