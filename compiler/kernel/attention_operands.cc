// Writes attention's operands and settings into an instruction, and reads them back.
#include "compiler/kernel/attention_operands.h"

#include <algorithm>
#include <span>
#include <utility>

#include "compiler/rewrite/values.h"

namespace hlod {

Instruction* AttentionOperands::AddTo(Builder& b) const {
  Instructions operands = Joined(Joined(by_row, by_column), weighed);
  const bool is_forward = maxima == nullptr;
  if (!is_forward) operands.push_back(maxima);
  Dims exponents;
  Dims are_by_column;
  for (const Limit& limit : limits) {
    operands.push_back(limit.matrix);
    exponents.push_back(limit.exponent);
    are_by_column.push_back(limit.is_by_column);
  }
  std::vector<Shape> shapes;
  Dims strides;
  for (const AttentionResult& result : results) {
    shapes.push_back(result.shape);
    strides = Concat(strides, result.strides);
  }
  const Shape statistic = Shape::Array(Type::kF32, {batch(), splits, rows()});
  if (is_forward) shapes.push_back(statistic);
  if (is_forward || results.empty()) shapes.push_back(statistic);
  return b.Add(Opcode::kAttention, Shape::Tuple(std::move(shapes)), Joined(operands, extras),
               Attributes()
                   .Set(Attr::kProductCount, std::ssize(by_row))
                   .Set(Attr::kSumCount, std::ssize(weighed))
                   .Set(Attr::kHasMaxima, !is_forward)
                   .Set(Attr::kSplits, splits)
                   .Set(Attr::kDividesSum, divides_sum)
                   .Set(Attr::kRoundsCorrectly, rounds_correctly)
                   .SetList(Attr::kOperandPrecision, widens)
                   .SetList(Attr::kLimitExponents, std::move(exponents))
                   .SetList(Attr::kLimitsByColumn, std::move(are_by_column))
                   .SetList(Attr::kResultStrides, std::move(strides)),
               {formula});
}

AttentionOperands AttentionOperands::Of(const Instruction& attention) {
  size_t taken = 0;
  const auto take = [&](size_t count) {
    return OperandRange(attention, std::exchange(taken, taken + count), count);
  };
  AttentionOperands operands{.by_row = take(attention.integer(Attr::kProductCount)),
                             .by_column = take(attention.integer(Attr::kProductCount)),
                             .weighed = take(attention.integer(Attr::kSumCount)),
                             .maxima = attention.flag(Attr::kHasMaxima) ? take(1)[0] : nullptr,
                             .formula = attention.called[0],
                             .widens = attention.list(Attr::kOperandPrecision),
                             .splits = attention.integer(Attr::kSplits),
                             .divides_sum = attention.flag(Attr::kDividesSum),
                             .rounds_correctly = attention.flag(Attr::kRoundsCorrectly)};
  auto is_by_column = attention.list(Attr::kLimitsByColumn).begin();
  for (const int64_t exponent : attention.list(Attr::kLimitExponents))
    operands.limits.push_back({take(1)[0], *is_by_column++ != 0, exponent});
  operands.extras = take(attention.operands.size() - taken);
  const Dims& strides = attention.list(Attr::kResultStrides);
  const size_t results = std::max<size_t>(operands.weighed.size(), strides.empty() ? 0 : 1);
  auto stride = strides.begin();
  for (const Shape& shape : std::span(attention.shape.elements).first(results)) {
    operands.results.push_back({shape, {stride, stride + shape.rank()}});
    stride += shape.rank();
  }
  return operands;
}

bool IsStreamed(const Instruction& attention, const Instruction& operand) {
  const AttentionOperands operands = AttentionOperands::Of(attention);
  return std::ranges::count(Joined(operands.by_column, operands.weighed), &operand) > 0;
}

}  // namespace hlod
