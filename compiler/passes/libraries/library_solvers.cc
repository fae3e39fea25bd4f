// Linear algebra through cuBLAS, cuSOLVER and cuSPARSE. They take column-major matrices, which are
// the transposes of row-major ones. Where the transposed problem is as good, nothing is moved.
// Where a generated loop is better than the call, that takes its place.

#include <algorithm>
#include <limits>
#include <string_view>
#include <utility>

#include "compiler/hlo/formula.h"
#include "compiler/launch/library_support.h"
#include "compiler/passes/expand/matrices.h"
#include "compiler/passes/libraries/library_rules.h"
#include "compiler/passes/libraries/solver_loops.h"
#include "compiler/passes/libraries/svd_loops.h"
#include "compiler/passes/libraries/tridiagonal_solves.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using launch::Solver;
using matrices::Identities;

Dims BatchOf(const Instruction* matrix) {
  return {matrix->dims().begin(), matrix->dims().end() - 2};
}
int64_t Rows(const Instruction* matrix) { return matrix->dims()[matrix->shape.rank() - 2]; }
int64_t Columns(const Instruction* matrix) { return matrix->dims().back(); }

Instruction* Flip(Builder& b, Instruction* matrix) {
  Dims order = Iota(matrix->shape.rank());
  std::swap(order[order.size() - 2], order.back());
  return b.Transpose(matrix, std::move(order));
}

// An array for each matrix of a batch.
Shape PerMatrix(const Instruction* matrix, Type type, const Dims& dims = {}) {
  return Shape::Array(type, Concat(BatchOf(matrix), dims));
}

// `stored` is the m by n matrix as the library sees it, so its rows are that one's columns.
Solver Describe(Solver::Routine routine, const Instruction* stored) {
  Solver solver;
  solver.set_routine(routine);
  solver.set_type(static_cast<uint32_t>(stored->type()));
  solver.set_batch(Product(BatchOf(stored)));
  solver.set_m(Columns(stored));
  solver.set_n(Rows(stored));
  return solver;
}

Instructions Call(Builder& b, const Solver& solver, const LibraryOperands& operands) {
  launch::LibraryCall call;
  *call.mutable_solver() = solver;
  return CallLibrary(b, call, operands);
}

// The transpose of a Hermitian matrix has the transposed factor, in the other triangle.
Solver DescribeCholesky(const Instruction* a, bool lower) {
  Solver solver = Describe(Solver::POTRF, a);
  solver.set_lower(!lower);
  return solver;
}

Formula ForEachRow(Builder& b, Instruction* vector, const Instruction* matrix) {
  const int64_t rank = matrix->shape.rank();
  return {b, b.Broadcast(vector, matrix->dims(), OtherDims(rank, Dims{rank - 2}))};
}

// A real matrix's eigenvalue with a positive imaginary part has the vector column + i next column,
// and the eigenvalue after it the conjugate.
Instruction* UnpackConjugatePairs(Builder& b, Instruction* imaginary, Instruction* packed) {
  const int64_t columns = packed->shape.rank() - 1;
  const auto neighbour = [&](int64_t step) {
    return Formula(b, b.PadInDim(packed, b.Scalar(packed->type(), 0), columns, -step, step));
  };
  const Formula own(b, packed);
  const Formula side = ForEachRow(b, imaginary, packed);
  return Apply(Opcode::kComplex, Select(side < 0, neighbour(-1), own),
               Select(side < 0, -own, Select(side > 0, neighbour(1), own.Splat(0))))
      .value();
}

// The reverse: a column with a negative imaginary eigenvalue holds its partner's imaginary part.
Instruction* PackConjugatePairs(Builder& b, Instruction* imaginary, Instruction* vectors) {
  const Formula own(b, vectors);
  return Select(ForEachRow(b, imaginary, vectors) < 0, -own.Apply(Opcode::kImag),
                own.Apply(Opcode::kReal))
      .value();
}

// JAX's custom calls. Nothing has checked their shapes, so each handler checks its operands, and
// Convert the results.
class SolverCall {
 public:
  SolverCall(Builder& b, const Instruction& call, const SolverSite& site)
      : b_(b), call_(call), target_(call.attributes.bytes(Attr::kCustomCallTarget)), site_(site) {}

  static bool Knows(std::string_view target) {
    return std::ranges::find(kForms, target, &Form::target) != std::end(kForms);
  }

  StatusOr<Instruction*> Convert() {
    const Form* form = std::ranges::find(kForms, target_, &Form::target);
    if (form == std::end(kForms)) return nullptr;
    if (call_.operands.size() != form->operands ||
        Operand(form->matrix)->shape.rank() < form->rank) {
      return Malformed();
    }
    ASSIGN_OR_RETURN(const Instructions results, (this->*form->handler)());
    Instruction* result = call_.shape.is_tuple() ? b_.Tuple(results) : results[0];
    if (!Compatible(result->shape, call_.shape)) {
      return InvalidArgument("`{}` gives {} for these operands, not {}", target_,
                             ToString(result->shape), ToString(call_.shape));
    }
    return result;
  }

 private:
  struct Form {
    std::string_view target;
    size_t operands;
    size_t matrix;  // The operand that sets the batch and the type,
    int64_t rank;   // and its least rank.
    StatusOr<Instructions> (SolverCall::*handler)();
  };
  static const Form kForms[23];

  Instruction* Operand(size_t i) const { return call_.operands[i]; }

  // From an MLIR dictionary such as {lower = true}.
  bool Option(std::string_view name) const {
    std::string options = call_.attributes.bytes(Attr::kBackendConfig);
    std::erase(options, ' ');
    return options.find(fmt::format("{}=true", name)) != std::string::npos;
  }

  Status Malformed() const { return InvalidArgument("`{}` has the wrong operands", target_); }

  // `stored` is updated in place, and is the first result.
  StatusOr<Instructions> Run(const Solver& solver, Instructions inputs, Instruction* stored,
                             std::vector<Shape> fresh) const {
    // Of an empty matrix there is nothing to say, but that all went well.
    if (IsEmptyArray(stored->shape)) {
      return Joined({stored}, TakeApart(b_, Zeros(b_, Shape::Tuple(std::move(fresh)))));
    }
    if (!LibrarySupports(solver, site_.target.sm)) {
      return Unimplemented("`{}` does not take {} matrices of {}[{},{}]", target_, solver.batch(),
                           Name(stored->type()), solver.m(), solver.n());
    }
    return Call(b_, solver, {std::move(inputs), stored, std::move(fresh)});
  }

  // The same, for a matrix that is turned to column-major and back.
  StatusOr<Instructions> RunFlipped(const Solver& solver, Instructions inputs, Instruction* stored,
                                    std::vector<Shape> fresh) const {
    ASSIGN_OR_RETURN(Instructions results,
                     Run(solver, std::move(inputs), stored, std::move(fresh)));
    results[0] = Flip(b_, results[0]);
    return results;
  }

  StatusOr<Instructions> Cholesky() {
    Instruction* a = Operand(0);
    const Solver solver = DescribeCholesky(a, Option("lower"));
    if (site_.Generates(solver)) return BuildCholesky(b_, a, Option("lower"));
    return Run(solver, {}, a, {PerMatrix(a, Type::kS32)});
  }

  StatusOr<Instructions> Lu() {
    Instruction* a = Flip(b_, Operand(0));
    const int64_t r = std::min(Rows(a), Columns(a));
    const Solver solver = Describe(Solver::GETRF, a);
    if (site_.Generates(solver)) return BuildLu(b_, Operand(0));
    return RunFlipped(solver, {}, a, {PerMatrix(a, Type::kS32, {r}), PerMatrix(a, Type::kS32)});
  }

  StatusOr<Instructions> Permutation() {
    const Dims& dims = call_.dims();
    const Dims& pivot_dims = Operand(0)->dims();
    if (Operand(0)->type() != Type::kS32 || dims.size() != pivot_dims.size() ||
        !std::equal(dims.begin(), dims.end() - 1, pivot_dims.begin())) {
      return Malformed();
    }
    return Instructions{BuildPermutation(b_, Operand(0), dims)};
  }

  StatusOr<Instructions> Qr() {
    Instruction* a = Flip(b_, Operand(0));
    const int64_t r = std::min(Rows(a), Columns(a));
    const Solver solver = Describe(Solver::GEQRF, a);
    if (site_.Generates(solver)) return BuildQr(b_, Operand(0));
    return RunFlipped(solver, {}, a, {PerMatrix(a, a->type(), {r})});
  }

  StatusOr<Instructions> PivotedQr() {
    Instruction* a = Operand(0);
    Instruction* leads = Operand(1);
    if (!IsFloat(RealPart(a->type())) ||
        !Compatible(leads->shape, PerMatrix(a, Type::kS32, {Columns(a)}))) {
      return Malformed();
    }
    if (!IsEmptyArray(a->shape)) return BuildPivotedQr(b_, a, leads);
    const Shape tau = PerMatrix(a, a->type(), {std::min(Rows(a), Columns(a))});
    if (IsEmptyArray(leads->shape)) return Instructions{a, leads, Zeros(b_, tau)};
    // The columns of a matrix without rows still have an order, which is that of a row of zeros.
    Instruction* zeros = Zeros(b_, PerMatrix(a, a->type(), {1, Columns(a)}));
    return Instructions{a, BuildPivotedQr(b_, zeros, leads)[1], Zeros(b_, tau)};
  }

  StatusOr<Instruction*> ReflectorScales(const Instruction* matrix) const {
    Instruction* tau = Operand(1);
    if (tau->shape.rank() == 0 ||
        !Compatible(tau->shape, PerMatrix(matrix, matrix->type(), {tau->dims().back()}))) {
      return Malformed();
    }
    return tau;
  }

  StatusOr<Instructions> FormQ() {
    Instruction* a = Flip(b_, Operand(0));
    ASSIGN_OR_RETURN(Instruction* const tau, ReflectorScales(a));
    if (IsEmptyArray(tau->shape)) return Instructions{Identities(b_, Operand(0)->shape)};
    Solver solver = Describe(Solver::ORGQR, a);
    solver.set_k(tau->dims().back());
    if (!site_.Generates(solver)) return RunFlipped(solver, {tau}, a, {});
    return Instructions{BuildProductWithQ(b_, Operand(0), tau, Identities(b_, Operand(0)->shape),
                                          /*from_left=*/true, /*adjoint=*/false)};
  }

  StatusOr<Instructions> MultiplyByQ() {
    Instruction* c = Flip(b_, Operand(2));
    ASSIGN_OR_RETURN(Instruction* const tau, ReflectorScales(c));
    Solver solver = Describe(Solver::ORMQR, c);
    solver.set_k(tau->dims().back());
    solver.set_left_side(Option("left"));
    solver.set_transpose(Option("transpose") ? Solver::ADJOINT : Solver::NONE);
    Instruction* a = Operand(0);
    const int64_t order = solver.left_side() ? solver.m() : solver.n();
    if (a->shape.rank() < 2 || Columns(a) < solver.k() ||
        !Compatible(a->shape, PerMatrix(c, c->type(), {order, Columns(a)}))) {
      return Malformed();
    }
    if (solver.k() == 0) return Instructions{Operand(2)};
    if (site_.Generates(solver)) {
      return Instructions{
          BuildProductWithQ(b_, a, tau, Operand(2), solver.left_side(), Option("transpose"))};
    }
    a = Flip(b_, b_.SliceInDim(a, a->shape.rank() - 1, 0, solver.k()));
    return RunFlipped(solver, {a, tau}, c, {});
  }

  StatusOr<Instructions> Eigenvectors() {
    Instruction* a = Flip(b_, Operand(0));
    Solver solver = Describe(Solver::SYEVD, a);
    solver.set_lower(Option("lower"));
    return RunFlipped(solver, {}, a,
                      {PerMatrix(a, RealPart(a->type()), {Rows(a)}), PerMatrix(a, Type::kS32)});
  }

  struct Eigenpairs {
    Instruction* values;
    Instruction* left;  // The vectors are complex, and zeros unless they were asked for.
    Instruction* right;
    Instruction* info;
  };

  // Of the matrix whose transpose is `stored`.
  StatusOr<Eigenpairs> RightEigenpairs(Instruction* stored, bool with_vectors) const {
    Solver solver = Describe(Solver::GEEV, stored);
    solver.set_compute_vectors(with_vectors);
    const Type complex = RealPart(stored->type()) == Type::kF32 ? Type::kC64 : Type::kC128;
    ASSIGN_OR_RETURN(const Instructions results, Run(solver, {}, stored,
                                                     {PerMatrix(stored, complex, {Rows(stored)}),
                                                      Shape::Array(stored->type(), stored->dims()),
                                                      PerMatrix(stored, Type::kS32)}));
    Instruction* none = b_.Full(complex, stored->dims(), 0);
    Instruction* right = with_vectors ? Flip(b_, results[2]) : none;
    if (!IsComplex(right->type())) {
      right = UnpackConjugatePairs(b_, b_.Unary(Opcode::kImag, results[1]), right);
    }
    return Eigenpairs{results[1], none, right, results[3]};
  }

  // cuSOLVER has no left vectors. They are the conjugates of the transpose's right vectors, which
  // holds for a defective matrix too, where the right vectors have no inverse.
  StatusOr<Eigenpairs> AllEigenpairs() const {
    Instruction* a = Operand(0);
    if (Rows(a) != Columns(a)) return Malformed();
    ASSIGN_OR_RETURN(Eigenpairs pairs, RightEigenpairs(Flip(b_, a), Option("right")));
    if (!Option("left") || IsEmptyArray(a->shape)) return pairs;
    ASSIGN_OR_RETURN(const Eigenpairs flipped, RightEigenpairs(a, true));
    pairs.left = BuildMatchingColumns(b_, Conjugate({b_, flipped.right}).value(), flipped.values,
                                      pairs.values);
    pairs.info = b_.Max(pairs.info, flipped.info);
    return pairs;
  }

  StatusOr<Instructions> GeneralEigenproblem() {
    ASSIGN_OR_RETURN(const Eigenpairs pairs, AllEigenpairs());
    const auto stored = [&](Instruction* vectors) {
      if (IsComplex(Operand(0)->type())) return vectors;
      return PackConjugatePairs(b_, b_.Unary(Opcode::kImag, pairs.values), vectors);
    };
    return Instructions{Operand(0), pairs.values, stored(pairs.left), stored(pairs.right),
                        pairs.info};
  }

  // What JAX would run on the host. A real matrix's values come in parts.
  StatusOr<Instructions> HybridEigenproblem() {
    ASSIGN_OR_RETURN(const Eigenpairs pairs, AllEigenpairs());
    const Instructions rest = {pairs.left, pairs.right, pairs.info};
    if (IsComplex(Operand(0)->type())) return Joined({pairs.values}, rest);
    return Joined({b_.Unary(Opcode::kReal, pairs.values), b_.Unary(Opcode::kImag, pairs.values)},
                  rest);
  }

  static std::vector<Shape> SvdShapes(const Solver& solver, const Instruction* stored) {
    const int64_t r = std::min(solver.m(), solver.n());
    const auto vectors = [&](int64_t length) {
      return PerMatrix(stored, stored->type(), {solver.full_matrices() ? length : r, length});
    };
    return {PerMatrix(stored, RealPart(stored->type()), {r}), vectors(solver.m()),
            vectors(solver.n()), PerMatrix(stored, Type::kS32)};
  }

  // What the call would give.
  Instructions GenerateSvd(const Solver& solver, Instruction* stored) const {
    const auto of_squares = [&](Instruction* a) -> SvdFactors {
      Solver squares = Describe(Solver::GESVDJ, a);
      squares.set_compute_vectors(solver.compute_vectors());
      if (site_.Generates(squares)) return BuildJacobiSvd(b_, a);
      const Instructions results = Call(b_, squares, {{}, Flip(b_, a), SvdShapes(squares, a)});
      return {results[1], Flip(b_, results[2]), Flip(b_, results[3]), results[4]};
    };
    const SvdFactors svd = BuildSvd(b_, Flip(b_, stored), solver.full_matrices(), of_squares);
    const bool gives_adjoint = solver.routine() == Solver::GESVD;
    return {stored, svd.values, Flip(b_, svd.u),
            gives_adjoint ? Conjugate({b_, svd.v}).value() : Flip(b_, svd.v), svd.info};
  }

  // With `transposed`, JAX itself asks for the factors of the transpose, all of them row-major.
  StatusOr<Instructions> Svd() {
    const bool jacobi = target_ != "cusolver_gesvd_ffi";
    const auto flip = [&](Instruction* x) { return Option("transposed") ? x : Flip(b_, x); };
    Instruction* a = flip(Operand(0));
    Solver solver = Describe(jacobi ? Solver::GESVDJ : Solver::GESVD, a);
    solver.set_compute_vectors(Option("compute_uv"));
    solver.set_full_matrices(Option("full_matrices") && (jacobi || solver.compute_vectors()));
    const int64_t r = std::min(solver.m(), solver.n());
    ASSIGN_OR_RETURN(Instructions results, site_.Generates(solver)
                                               ? GenerateSvd(solver, a)
                                               : Run(solver, {}, a, SvdShapes(solver, a)));
    for (const int i : {0, 2, 3}) {
      if (r == 0) results[i] = Identities(b_, results[i]->shape);
      const bool undefined =
          i != 0 && !solver.compute_vectors() && call_.shape.elements.size() == results.size();
      results[i] = undefined ? Zeros(b_, call_.shape.elements[i]) : flip(results[i]);
    }
    return results;
  }

  bool HasThreeDiagonals() const {
    const Instruction* rhs = Operand(3);
    return std::ranges::all_of(OperandRange(call_, 0, 3), [&](const Instruction* diagonal) {
      return Compatible(diagonal->shape, PerMatrix(rhs, rhs->type(), {Rows(rhs)}));
    });
  }

  StatusOr<Instructions> PerturbedTridiagonal() {
    Instruction* rhs = Operand(3);
    if (!HasThreeDiagonals() || !IsFloat(RealPart(rhs->type()))) return Malformed();
    if (IsEmptyArray(rhs->shape)) return Instructions{rhs};
    return Instructions{BuildPerturbedSolve(b_, OperandRange(call_, 0, 3), rhs)};
  }

  // cuSPARSE needs three rows or more, and zeros in the two corners that lie outside the matrix.
  StatusOr<Instructions> Tridiagonal() {
    Instruction* rhs = Flip(b_, Operand(3));
    const int64_t m = Columns(rhs);
    const int64_t last = rhs->shape.rank() - 2;
    const int64_t extra = std::max<int64_t>(3 - m, 0);
    if (!HasThreeDiagonals()) return Malformed();
    if (IsEmptyArray(rhs->shape)) return Instructions{Operand(3)};
    Solver solver = Describe(Solver::GTSV, rhs);
    solver.set_m(m + extra);
    if (site_.Generates(solver)) {
      const auto build = site_.ReducesCyclically(solver) ? BuildCyclicReduction : BuildElimination;
      return Instructions{build(b_, OperandRange(call_, 0, 3), Operand(3))};
    }
    Instruction* zero = b_.Scalar(rhs->type(), 0);
    const Instructions diagonals = {
        b_.PadInDim(b_.SliceInDim(Operand(0), last, 1, m), zero, last, 1, extra),
        b_.PadInDim(Operand(1), b_.Scalar(rhs->type(), 1), last, 0, extra),
        b_.PadInDim(b_.SliceInDim(Operand(2), last, 0, m - 1), zero, last, 0, extra + 1)};
    rhs = b_.PadInDim(rhs, zero, last + 1, 0, extra);
    ASSIGN_OR_RETURN(const Instructions x, RunFlipped(solver, diagonals, rhs, {}));
    return Instructions{b_.SliceInDim(x[0], last, 0, m)};
  }

  // alpha a transpose(a) + beta c is an ordinary product. As in BLAS, a beta of 0 does not read c.
  StatusOr<Instructions> SymmetricProduct() {
    Instruction* a = Option("transpose") ? Flip(b_, Operand(0)) : Operand(0);
    Instruction* c = Operand(1);
    const Shape scalar = Shape::Scalar(a->type());
    if (!IsFloat(RealPart(a->type())) ||
        !Compatible(c->shape, PerMatrix(a, a->type(), {Rows(a), Rows(a)})) ||
        !Compatible(Operand(2)->shape, scalar) || !Compatible(Operand(3)->shape, scalar)) {
      return Malformed();
    }
    const Dims batch = Iota(a->shape.rank() - 2);
    const Dims last = {a->shape.rank() - 1};
    const Attributes exact = Attributes().SetList(Attr::kOperandPrecision, {2, 2});
    Instruction* product =
        IsEmptyArray(a->shape) ? b_.Like(c, 0) : b_.Dot(a, a, {last, last, batch, batch}, exact);
    Instruction* beta = b_.Broadcast(Operand(3), c->dims());
    Instruction* zero = b_.Like(c, 0);
    return Instructions{b_.Add(b_.Mul(b_.Broadcast(Operand(2), c->dims()), product),
                               b_.Select(b_.Eq(beta, zero), zero, b_.Mul(beta, c)))};
  }

  StatusOr<Instructions> CholeskyUpdate() {
    Instruction* factor = Operand(0);
    if (!IsFloat(factor->type()) || Rows(factor) != Columns(factor) ||
        !Compatible(Operand(1)->shape, PerMatrix(factor, factor->type(), {Rows(factor)}))) {
      return Malformed();
    }
    if (IsEmptyArray(factor->shape)) return call_.operands;
    return Instructions{BuildCholeskyUpdate(b_, factor, Operand(1)), Operand(1)};
  }

  StatusOr<Instructions> TridiagonalForm() {
    Instruction* a = Operand(0);
    if (!IsFloat(RealPart(a->type())) || Rows(a) != Columns(a)) return Malformed();
    Instruction* info = Zeros(b_, PerMatrix(a, Type::kS32));
    if (!IsEmptyArray(a->shape))
      return Joined(BuildTridiagonalForm(b_, a, Option("lower")), {info});
    const auto none = [&](Type type, int64_t shorter) {
      return Zeros(b_, PerMatrix(a, type, {std::max<int64_t>(Rows(a) - shorter, 0)}));
    };
    const Type real = RealPart(a->type());
    return Instructions{a, none(real, 0), none(real, 1), none(a->type(), 1), info};
  }

  Builder& b_;
  const Instruction& call_;
  const std::string& target_;
  const SolverSite& site_;
};

const SolverCall::Form SolverCall::kForms[] = {
    {"cusolver_potrf_ffi", 1, 0, 2, &SolverCall::Cholesky},
    {"cusolver_getrf_ffi", 1, 0, 2, &SolverCall::Lu},
    {"cu_lu_pivots_to_permutation", 1, 0, 1, &SolverCall::Permutation},
    {"cusolver_geqrf_ffi", 1, 0, 2, &SolverCall::Qr},
    {"cusolver_orgqr_ffi", 2, 0, 2, &SolverCall::FormQ},
    {"cuhybrid_geqp3", 2, 0, 2, &SolverCall::PivotedQr},
    {"cusolver_ormqr_ffi", 3, 2, 2, &SolverCall::MultiplyByQ},
    {"cusolver_syevd_ffi", 1, 0, 2, &SolverCall::Eigenvectors},
    {"cusolver_geev_ffi", 1, 0, 2, &SolverCall::GeneralEigenproblem},
    {"cuhybrid_eig_real", 1, 0, 2, &SolverCall::HybridEigenproblem},
    {"cuhybrid_eig_comp", 1, 0, 2, &SolverCall::HybridEigenproblem},
    {"cusolver_gesvd_ffi", 1, 0, 2, &SolverCall::Svd},
    {"cusolver_gesvdj_ffi", 1, 0, 2, &SolverCall::Svd},
    {"cusolver_gesvdp_ffi", 1, 0, 2, &SolverCall::Svd},
    {"cusolver_syrk_ffi", 4, 0, 2, &SolverCall::SymmetricProduct},
    {"cusolver_sytrd_ffi", 1, 0, 2, &SolverCall::TridiagonalForm},
    {"cu_cholesky_update_ffi", 2, 0, 2, &SolverCall::CholeskyUpdate},
    {"cusparse_gtsv2_ffi", 4, 3, 2, &SolverCall::Tridiagonal},
    {"cu_tridiagonal_solve_perturbed", 4, 3, 2, &SolverCall::PerturbedTridiagonal},
};

}  // namespace

// HLO gives zeros in the other triangle, and NaN for a matrix that is not positive definite.
Instruction* CholeskyByLibrary(Builder& b, const Instruction& cholesky, const SolverSite& site) {
  Instruction* a = cholesky.operands[0];
  const bool lower = cholesky.flag(Attr::kLower);
  const Solver solver = DescribeCholesky(a, lower);
  if (!LibrarySupports(solver, site.target.sm) || site.Generates(solver)) return nullptr;
  const Instructions results = Call(b, solver, {.updated = a, .fresh = {PerMatrix(a, Type::kS32)}});
  const int64_t batch_rank = a->shape.rank() - 2;
  Instruction* row = b.Iota(Type::kS32, a->dims(), batch_rank);
  Instruction* column = b.Iota(Type::kS32, a->dims(), batch_rank + 1);
  Instruction* factor =
      b.Select(lower ? b.Ge(row, column) : b.Le(row, column), results[0], b.Like(a, 0));
  Instruction* succeeded = b.Eq(results[1], b.Like(results[1], 0));
  Instruction* nan = b.Scalar(RealPart(a->type()), std::numeric_limits<double>::quiet_NaN());
  if (IsComplex(a->type())) nan = b.Binary(Opcode::kComplex, nan, nan);
  return b.Select(b.Broadcast(succeeded, a->dims(), Iota(batch_rank)), factor,
                  b.Broadcast(nan, a->dims()));
}

// Transposing op(a) x = b moves `a` to the other side, and its triangle to the other half.
Instruction* TriangularSolveByLibrary(Builder& b, const Instruction& solve,
                                      const SolverSite& site) {
  Solver solver = Describe(Solver::TRSM, solve.operands[1]);
  solver.set_left_side(!solve.flag(Attr::kLeftSide));
  solver.set_lower(!solve.flag(Attr::kLower));
  solver.set_unit_diagonal(solve.flag(Attr::kUnitDiagonal));
  const auto transpose = solve.attributes.as<TransposeA>(Attr::kTransposeA);
  if (transpose == TransposeA::kTranspose) solver.set_transpose(Solver::TRANSPOSE);
  if (transpose == TransposeA::kAdjoint) solver.set_transpose(Solver::ADJOINT);
  if (!LibrarySupports(solver, site.target.sm) || site.Generates(solver)) return nullptr;
  return Call(b, solver, {.inputs = {solve.operands[0]}, .updated = solve.operands[1]})[0];
}

bool IsSolverTarget(std::string_view target) { return SolverCall::Knows(target); }

StatusOr<Instruction*> SolverCallByLibrary(Builder& b, const Instruction& call,
                                           const SolverSite& site) {
  return SolverCall(b, call, site).Convert();
}

}  // namespace hlod::passes
