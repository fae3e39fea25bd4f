// Dense linear algebra on the host, in LAPACK's conventions. Every array is a batch of matrices or
// vectors over its leading dimensions, of a float or complex type; the work is done in doubles.
// Callers check that shapes fit. An `info` holds an s32 for each matrix, which is 0 on success.
#pragma once

#include <cstdint>

#include "compiler/hlo/attributes.h"
#include "compiler/hlo/literal.h"

namespace hlod::eval {

// potrf. Only one triangle is read and written; the other is that of `a`.
struct CholeskyFactors {
  Literal factor;
  Literal info;  // The order of the first minor that is not positive.
};
CholeskyFactors FactorCholesky(const Literal& a, bool lower);

// The upper factor of transpose(r) r + w transpose(w), for real arrays.
Literal UpdateCholesky(const Literal& r, const Literal& w);

// getrf.
struct LuFactors {
  Literal lu;
  Literal pivots;  // Row i was swapped with this one, counted from 1.
  Literal info;    // The first pivot that is zero, counted from 1.
};
LuFactors FactorLu(const Literal& a);

// trsm: solves op(a) x = b, or x op(a) = b.
struct TriangularOptions {
  bool left_side = true;
  bool lower = true;
  bool unit_diagonal = false;
  TransposeA transpose = TransposeA::kNoTranspose;
};
Literal SolveTriangular(const Literal& a, const Literal& b, const TriangularOptions& options);

// gtsv, with partial pivoting. The diagonals are all as long: `below` starts, and `above` ends,
// with an element that is not read.
Literal SolveTridiagonal(const Literal& below, const Literal& diagonal, const Literal& above,
                         const Literal& b);
// lagtf and lagts: the same, but a pivot that would cause an overflow is moved away from zero.
Literal SolvePerturbedTridiagonal(const Literal& below, const Literal& diagonal,
                                  const Literal& above, const Literal& b);

// geqrf.
struct QrFactors {
  Literal packed;  // R, with the reflectors below it.
  Literal tau;
};
QrFactors FactorQr(const Literal& a);
// geqp3. The columns for which `leads` is not 0 come first.
struct PivotedQrFactors {
  QrFactors factors;
  Literal order;  // Where each column came from, counted from 1.
};
PivotedQrFactors FactorPivotedQr(const Literal& a, const Literal& leads);
// orgqr: as many columns of Q as `packed` has.
Literal FormQ(const QrFactors& factors);
// ormqr: Q or its adjoint times c, or c times that.
Literal MultiplyByQ(const QrFactors& factors, const Literal& c, bool left, bool adjoint);

// sytrd and hetrd.
struct TridiagonalForm {
  Literal packed;
  Literal diagonal;
  Literal off_diagonal;
  Literal tau;
};
TridiagonalForm ReduceToTridiagonal(const Literal& a, bool lower);

// syevd and heevd. Only one triangle is read.
struct SymmetricEigenpairs {
  Literal vectors;  // In columns.
  Literal values;   // Ascending.
  Literal info;
};
SymmetricEigenpairs SolveSymmetricEigenproblem(const Literal& a, bool lower);

// geev. The results are complex; those of a real matrix come in conjugate pairs, of which the one
// with the positive imaginary part is first. Each vector has norm 1, and its largest element real.
struct Eigenpairs {
  Literal values;
  Literal left;  // Zeros, unless asked for.
  Literal right;
  Literal info;
};
Eigenpairs SolveEigenproblem(const Literal& a, bool with_left);

// gesvdj: a = u diag(values) adjoint(v). With `full`, u and v are square.
struct SingularValues {
  Literal values;  // Descending.
  Literal u;
  Literal v;
  Literal info;
};
SingularValues FactorSvd(const Literal& a, bool full);

// The conjugate transpose of each matrix.
Literal Adjoint(const Literal& a);

}  // namespace hlod::eval
