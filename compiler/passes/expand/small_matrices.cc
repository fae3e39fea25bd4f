// The textbook algorithms, on one array for each element of a matrix.
#include "compiler/passes/expand/small_matrices.h"

#include <utility>
#include <vector>

namespace hlod::passes::matrices {
namespace {

using Row = std::vector<Formula>;
using Elements = std::vector<Row>;

Elements ElementsOf(Builder& b, Instruction* a) {
  Elements elements(a->dims()[kRows]);
  for (int64_t i = 0; i < a->dims()[kRows]; ++i) {
    for (int64_t j = 0; j < a->dims()[kColumns]; ++j)
      elements[i].emplace_back(b, b.Slice(a, {0, i, j}, {a->dims()[0], i + 1, j + 1}));
  }
  return elements;
}

Formula Concatenated(const std::vector<Formula>& parts, int64_t dimension) {
  Instructions values;
  for (const Formula part : parts) values.push_back(part.value());
  return {parts[0].builder(), parts[0].builder().Concatenate(std::move(values), dimension)};
}

Instruction* MatrixOf(const Elements& elements) {
  std::vector<Formula> rows;
  for (const Row& row : elements) rows.push_back(Concatenated(row, kColumns));
  return Concatenated(rows, kRows).value();
}

Formula Counts(Builder& b, const Instruction* a, int64_t count) {
  return {b, b.Full(Type::kS32, {a->dims()[0], 1, 1}, static_cast<double>(count))};
}

// What LAPACK chooses a pivot by. A NaN is never the best.
Formula PivotSize(Formula x) {
  const Formula re = Abs(x.Apply(Opcode::kReal));
  const Formula size = IsComplex(x.type()) ? re + Abs(x.Apply(Opcode::kImag)) : re;
  return Select(IsNan(size), -1, size);
}

// Exchanges row j with the first one from there on that has the largest element in column j.
Formula BringPivot(Elements& a, int64_t j, Formula row) {
  Formula best = PivotSize(a[j][j]);
  for (int64_t i = j + 1; i < std::ssize(a); ++i) {
    const Formula size = PivotSize(a[i][j]);
    row = Select(size > best, static_cast<double>(i), row);
    best = Maximum(best, size);
  }
  const Row displaced = a[j];
  for (int64_t i = j + 1; i < std::ssize(a); ++i) {
    const Formula is_pivot = Equal(row, static_cast<double>(i));
    for (size_t k = 0; k < displaced.size(); ++k) {
      a[j][k] = Select(is_pivot, a[i][k], a[j][k]);
      a[i][k] = Select(is_pivot, displaced[k], a[i][k]);
    }
  }
  return row;
}

}  // namespace

Instruction* UnrolledSubstitution(Builder& b, Instruction* a, Instruction* rhs,
                                  bool unit_diagonal) {
  const Elements lower = ElementsOf(b, a);
  std::vector<Formula> rows;
  for (int64_t i = 0; i < std::ssize(lower); ++i) {
    Formula x(b, b.SliceInDim(rhs, kRows, i, i + 1));
    for (int64_t j = 0; j < i; ++j) x = x - Beside(lower[i][j], x) * rows[j];
    rows.push_back(unit_diagonal ? x : x / Beside(lower[i][i], x));
  }
  return Concatenated(rows, kRows).value();
}

Instructions UnrolledCholesky(Builder& b, Instruction* a) {
  Elements l = ElementsOf(b, a);
  Formula failure = Counts(b, a, 0);
  for (int64_t j = 0; j < std::ssize(l); ++j) {
    for (int64_t i = j; i < std::ssize(l); ++i) {
      for (int64_t k = 0; k < j; ++k) l[i][j] = l[i][j] - l[i][k] * Conjugate(l[j][k]);
    }
    const Formula pivot = l[j][j].As(RealPart(a->type()));
    failure = Select(!(pivot > 0) & Equal(failure, 0), Counts(b, a, j + 1), failure);
    l[j][j] = Sqrt(pivot).As(a->type());
    for (int64_t i = j + 1; i < std::ssize(l); ++i) l[i][j] = l[i][j] / l[j][j];
  }
  return {MatrixOf(l), failure.value()};
}

Instructions UnrolledLu(Builder& b, Instruction* a) {
  Elements lu = ElementsOf(b, a);
  Formula failure = Counts(b, a, 0);
  Row pivots;
  for (int64_t j = 0; j < std::min(std::ssize(lu), std::ssize(lu[0])); ++j) {
    pivots.push_back(BringPivot(lu, j, Counts(b, a, j)) + 1);
    const Formula is_zero = Equal(lu[j][j], 0);
    failure = Select(is_zero & Equal(failure, 0), Counts(b, a, j + 1), failure);
    for (int64_t i = j + 1; i < std::ssize(lu); ++i) {
      lu[i][j] = Select(is_zero, lu[i][j], lu[i][j] / lu[j][j]);
      for (int64_t k = j + 1; k < std::ssize(lu[i]); ++k) lu[i][k] = lu[i][k] - lu[i][j] * lu[j][k];
    }
  }
  return {MatrixOf(lu), Concatenated(pivots, kColumns).value(), failure.value()};
}

}  // namespace hlod::passes::matrices
