// cholesky, triangular-solve and the custom calls by which JAX reaches NVIDIA's solvers. The
// verifier knows nothing of the calls, so their operands are checked here.
#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/eval/matmul.h"
#include "compiler/eval/ops.h"
#include "compiler/eval/solvers/solvers.h"

namespace hlod::eval {
namespace {

using Results = std::vector<Literal>;

// A batch of matrices, and the other operands as they must be to go with it.
class SolverCall {
 public:
  explicit SolverCall(const Operation& op) : op_(op) {}

  const Literal& operator[](size_t i) const { return op_.operands[i]; }
  const std::vector<Shape>& declared() const { return op_.instruction.shape.elements; }
  const Budget& budget() const { return op_.budget(); }

  // From an MLIR dictionary such as {lower = true}.
  bool Option(std::string_view name) const {
    std::string options = op_.instruction.attributes.bytes(Attr::kBackendConfig);
    std::erase(options, ' ');
    return options.find(fmt::format("{}=true", name)) != std::string::npos;
  }

  // `signature` has a word for each operand, with a letter for each dimension after those of the
  // batch; "." is a scalar, and "#" comes before an array of s32. Equal letters are equal sizes.
  bool Matches(std::span<const std::string_view> signature) {
    if (op_.operands.size() != signature.size()) return false;
    const int64_t batch_rank = (*this)[0].shape().rank() - std::ssize(signature[0]);
    if (batch_rank < 0 || !IsFloat(RealPart((*this)[0].type()))) return false;
    for (size_t i = 0; i < signature.size(); ++i) {
      const Dims& dims = (*this)[i].dims();
      const bool is_integer = signature[i].starts_with('#');
      const std::string_view letters = signature[i].substr(is_integer ? 1 : 0);
      if ((*this)[i].type() != (is_integer ? Type::kS32 : (*this)[0].type())) return false;
      if (letters == "." && dims.empty()) continue;
      if (dims.size() != batch_rank + letters.size()) return false;
      if (!std::equal(dims.begin(), dims.begin() + batch_rank, (*this)[0].dims().begin()))
        return false;
      for (size_t d = 0; d < letters.size(); ++d) {
        const int64_t size = dims[batch_rank + d];
        if (sizes_.emplace(letters[d], size).first->second != size) return false;
      }
    }
    return true;
  }
  int64_t size(char letter) const { return sizes_.at(letter); }

 private:
  const Operation& op_;
  absl::flat_hash_map<char, int64_t> sizes_;
};

// A solver cannot be stopped, so it must fit beforehand. `passes` is its work on an m by n matrix
// in units of m n min(m, n).
Status Admit(const Operation& op, double passes) {
  double elements = 0;
  for (const Literal& operand : op.operands) elements += operand.element_count();
  for (const Shape* result : Leaves(op.instruction.shape)) elements += result->element_count();
  const Dims& dims = op.operands[0].dims();
  // Even an empty matrix has its `info`.
  if (dims.size() > 2) elements += Product(std::span(dims).first(dims.size() - 2));
  const double order = dims.size() < 2 ? 1 : std::min(dims.back(), dims.end()[-2]);
  const double parts = IsComplex(op.operands[0].type()) ? 2 : 1;
  RETURN_IF_ERROR(op.budget().Fit(3 * sizeof(double) * parts * elements));
  return op.budget().SpendUninterrupted((1 + passes * order) * parts * parts * elements / 2);
}

StatusOr<Results> Potrf(const SolverCall& call) {
  auto [factor, info] = FactorCholesky(call[0], call.Option("lower"));
  return Results{factor, info};
}

StatusOr<Results> CholeskyUpdate(const SolverCall& call) {
  if (IsComplex(call[0].type())) return InvalidArgument("a Cholesky update takes real arrays");
  return Results{UpdateCholesky(call[0], call[1]), call[1]};
}

StatusOr<Results> Getrf(const SolverCall& call) {
  auto [lu, pivots, info] = FactorLu(call[0]);
  return Results{lu, pivots, info};
}

StatusOr<Results> Geqrf(const SolverCall& call) {
  auto [packed, tau] = FactorQr(call[0]);
  return Results{packed, tau};
}

StatusOr<Results> Geqp3(const SolverCall& call) {
  auto [factors, order] = FactorPivotedQr(call[0], call[1]);
  return Results{factors.packed, order, factors.tau};
}

StatusOr<Results> Orgqr(const SolverCall& call) {
  if (call.size('k') > call.size('n') || call.size('n') > call.size('m')) {
    return InvalidArgument("Q has more reflectors than columns, or more columns than rows");
  }
  return Results{FormQ({call[0], call[1]})};
}

StatusOr<Results> Ormqr(const SolverCall& call) {
  const bool left = call.Option("left");
  if (call.size('k') > std::min(call.size('m'), call.size('n')) ||
      call.size(left ? 'p' : 'q') != call.size('m')) {
    return InvalidArgument("the reflectors do not fit the matrix that they multiply");
  }
  return Results{MultiplyByQ({call[0], call[1]}, call[2], left, call.Option("transpose"))};
}

StatusOr<Results> Sytrd(const SolverCall& call) {
  auto [packed, diagonal, off_diagonal, tau] = ReduceToTridiagonal(call[0], call.Option("lower"));
  const Dims batch(diagonal.dims().begin(), diagonal.dims().end() - 1);
  return Results{packed, diagonal, off_diagonal, tau,
                 Literal::Zeros(Shape::Array(Type::kS32, batch))};
}

StatusOr<Results> Syevd(const SolverCall& call) {
  auto [vectors, values, info] = SolveSymmetricEigenproblem(call[0], call.Option("lower"));
  return Results{vectors, values, info};
}

// Gives v, or with kGivesAdjoint its adjoint. Vectors that were not asked for are zeros.
template <bool kGivesAdjoint>
StatusOr<Results> Gesvd(const SolverCall& call) {
  const bool has_vectors = call.Option("compute_uv");
  const bool full = has_vectors && call.Option("full_matrices");
  const double longer = std::max(call.size('m'), call.size('n'));
  const double count = Product(std::span(call[0].dims()).first(call[0].dims().size() - 2));
  if (full) RETURN_IF_ERROR(call.budget().Fit(2.0 * sizeof(Complex) * count * longer * longer));
  auto [values, u, v, info] = FactorSvd(call[0], full);
  if (kGivesAdjoint) v = Adjoint(v);
  if (call.Option("transposed")) std::swap(u, v);
  if (!has_vectors && call.declared().size() == 5) {
    u = Literal::Zeros(call.declared()[2]);
    v = Literal::Zeros(call.declared()[3]);
  }
  return Results{call[0], values, u, v, info};
}

StatusOr<Results> Gtsv(const SolverCall& call) {
  return Results{SolveTridiagonal(call[0], call[1], call[2], call[3])};
}

StatusOr<Results> Lagts(const SolverCall& call) {
  return Results{SolvePerturbedTridiagonal(call[0], call[1], call[2], call[3])};
}

// alpha a transpose(a) + beta c, of which a caller may rely on one triangle.
StatusOr<Results> Syrk(const SolverCall& call) {
  const int64_t rank = call[0].shape().rank();
  Literal a = Convert(call[0], Type::kC128);
  Literal flipped = Transpose(a, ToBack(rank, rank - 2));
  if (call.Option("transpose")) std::swap(a, flipped);
  const int64_t n = call.size('n');
  const int64_t k = a.dims().back();
  if (a.dims()[rank - 2] != n || !call[2].dims().empty() || !call[3].dims().empty()) {
    return InvalidArgument("a symmetric product does not fit the matrix that it is added to");
  }
  Literal c = Convert(call[1], Type::kC128);
  const Complex alpha = Convert(call[2], Type::kC128).data<Complex>()[0];
  const Complex beta = Convert(call[3], Type::kC128).data<Complex>()[0];
  for (Complex& value : a.mutable_data<Complex>()) value *= alpha;
  for (Complex& value : c.mutable_data<Complex>()) value = beta == 0.0 ? 0 : value * beta;
  for (int64_t row = 0; k > 0 && row * n < c.element_count(); row += n) {
    const int64_t offset = row * k * sizeof(Complex);
    RETURN_IF_ERROR(MultiplyAdd({Type::kC128, n, n, k, &a.bytes()[offset], &flipped.bytes()[offset],
                                 &c.mutable_bytes()[row * n * sizeof(Complex)]},
                                call.budget()));
  }
  return Results{Convert(c, call[1].type())};
}

Literal ImaginaryPart(const Literal& array) {
  Literal turned = Convert(array, Type::kC128);
  for (Complex& value : turned.mutable_data<Complex>()) value = value.imag();
  return Convert(turned, RealPart(array.type()));
}

StatusOr<Results> HybridEig(const SolverCall& call) {
  auto [values, left, right, info] = SolveEigenproblem(call[0], call.Option("left"));
  if (IsComplex(call[0].type())) return Results{values, left, right, info};
  return Results{Convert(values, call[0].type()), ImaginaryPart(values), left, right, info};
}

// Of a real matrix's two conjugate vectors, the first one's real and imaginary parts are stored.
Literal PackConjugatePairs(const Literal& values, const Literal& vectors) {
  const int64_t n = values.dims().back();
  const Literal imaginary = ImaginaryPart(values);
  Literal packed = Convert(vectors, Type::kC128);
  const std::span elements = packed.mutable_data<Complex>();
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    if (imaginary.DoubleAt(i / (n * n) * n + i % n) < 0) elements[i] = -elements[i].imag();
  }
  return Convert(packed, imaginary.type());
}

StatusOr<Results> Geev(const SolverCall& call) {
  auto [values, left, right, info] = SolveEigenproblem(call[0], call.Option("left"));
  if (IsComplex(call[0].type())) return Results{call[0], values, left, right, info};
  return Results{call[0], values, PackConjugatePairs(values, left),
                 PackConjugatePairs(values, right), info};
}

struct Solver {
  std::string_view target;
  std::array<std::string_view, 4> operands;
  double passes;
  StatusOr<Results> (*run)(const SolverCall&);
};

constexpr Solver kSolvers[] = {
    {"cu_cholesky_update_ffi", {"nn", "n"}, 0, CholeskyUpdate},
    {"cu_tridiagonal_solve_perturbed", {"m", "m", "m", "mn"}, 0, Lagts},
    {"cuhybrid_eig_comp", {"nn"}, 20, HybridEig},
    {"cuhybrid_eig_real", {"nn"}, 20, HybridEig},
    {"cuhybrid_geqp3", {"mn", "#n"}, 3, Geqp3},
    {"cusolver_geev_ffi", {"nn"}, 20, Geev},
    {"cusolver_geqrf_ffi", {"mn"}, 1, Geqrf},
    {"cusolver_gesvd_ffi", {"mn"}, 50, Gesvd<true>},
    {"cusolver_gesvdj_ffi", {"mn"}, 50, Gesvd<false>},
    {"cusolver_gesvdp_ffi", {"mn"}, 50, Gesvd<false>},
    {"cusolver_getrf_ffi", {"mn"}, 0.4, Getrf},
    {"cusolver_orgqr_ffi", {"mn", "k"}, 2, Orgqr},
    {"cusolver_ormqr_ffi", {"mn", "k", "pq"}, 2, Ormqr},
    {"cusolver_potrf_ffi", {"nn"}, 0.2, Potrf},
    {"cusolver_syevd_ffi", {"nn"}, 4, Syevd},
    {"cusolver_syrk_ffi", {"pq", "nn", ".", "."}, 2, Syrk},
    {"cusolver_sytrd_ffi", {"nn"}, 4, Sytrd},
    {"cusparse_gtsv2_ffi", {"m", "m", "m", "mn"}, 0, Gtsv},
};

const Solver* FindSolver(std::string_view target) {
  const Solver* found = std::ranges::find(kSolvers, target, &Solver::target);
  return found == std::end(kSolvers) ? nullptr : found;
}

}  // namespace

// The other triangle is zero, and a matrix that is not positive definite gives NaN throughout.
StatusOr<Literal> EvalCholesky(Operation& op) {
  RETURN_IF_ERROR(Admit(op, 0.2));
  const bool lower = op.flag(Attr::kLower);
  const auto [factor, info] = FactorCholesky(op.operands[0], lower);
  Literal result = Convert(factor, Type::kC128);
  const std::span elements = result.mutable_data<Complex>();
  const int64_t n = op.dims().back();
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    if (info.IntegerAt(i / (n * n)) != 0) {
      elements[i] = {NAN, NAN};
    } else if (lower ? i % n > i / n % n : i % n < i / n % n) {
      elements[i] = 0;
    }
  }
  return Convert(result, op.type());
}

StatusOr<Literal> EvalTriangularSolve(Operation& op) {
  RETURN_IF_ERROR(op.budget().Fit(
      2.0 * sizeof(Complex) * (op.operands[0].element_count() + op.operands[1].element_count())));
  RETURN_IF_ERROR(
      op.budget().SpendUninterrupted(0.5 * Product(op.dims()) * op.operands[0].dims().back()));
  return SolveTriangular(
      op.operands[0], op.operands[1],
      {.left_side = op.flag(Attr::kLeftSide),
       .lower = op.flag(Attr::kLower),
       .unit_diagonal = op.flag(Attr::kUnitDiagonal),
       .transpose = op.instruction.attributes.as<TransposeA>(Attr::kTransposeA)});
}

bool IsSolverCall(std::string_view target) { return FindSolver(target) != nullptr; }

StatusOr<Literal> EvalSolverCall(Operation& op) {
  const Solver& solver = *FindSolver(op.instruction.attributes.bytes(Attr::kCustomCallTarget));
  SolverCall call(op);
  if (!call.Matches({solver.operands.begin(), std::ranges::find(solver.operands, "")})) {
    return InvalidArgument("`{}` does not take {}", solver.target,
                           ToString(Literal::Tuple(op.operands).shape()));
  }
  RETURN_IF_ERROR(Admit(op, solver.passes));
  ASSIGN_OR_RETURN(Results results, solver.run(call));
  return op.Results(std::move(results));
}

}  // namespace hlod::eval
