// The form of a kAttention instruction: one pass over a matrix of scores, [batch, rows, columns],
// that is never stored. Rows are queries, except in the gradients of keys and values.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/hlo/builder.h"

namespace hlod {

// How a result is laid out: its dimensions, and for each the distance that one step moves in a
// row-major [batch, rows, features], or in [batch, splits, rows, features].
struct AttentionResult {
  Shape shape;
  Dims strides;
};

// The instruction gives a tuple, which starts with one result for each sum. It is one of:
// - a forward pass, with at most one sum, which also gives each row's maximum and total in f32.
//   With several splits it gives all three for each, and divides the sum by the split's own total;
// - a pass that is given the maxima, and computes its weights just as the module does;
// - such a pass with no sums and one weight, which gives the total of that for each row.
struct AttentionOperands {
  // For each product, [batch, rows, features] and [batch, columns, features].
  Instructions by_row;
  Instructions by_column;
  Instructions weighed;           // For each sum, [batch, columns, features].
  Instruction* maxima = nullptr;  // [batch, rows, columns]. Null in a forward pass.
  Instructions extras;            // [batch, rows, columns]

  // A tile may be skipped only if no element that goes with it exceeds 2^exponent in size.
  struct Limit {
    Instruction* matrix;  // One of those above, or the size of its largest feature.
    bool is_by_column;
    int64_t exponent;
  };
  std::vector<Limit> limits;

  // Takes each product, exp((score - maximum) * factor), the reciprocal of the total and each
  // extra. Gives the Formula results and then each weight. kIsTame holds where the extras allow
  // skipping, and AttentionParts explains the others.
  Computation* formula = nullptr;
  enum Formula : uint8_t { kScore, kFactor, kKeep, kThreshold, kIsTame, kFirstWeight };

  std::vector<AttentionResult> results;  // For each sum.
  int64_t splits = 1;
  bool divides_sum = false;       // By the total, in a forward pass whose weights are not divided.
  bool rounds_correctly = false;  // Whether the formula may use no approximation.

  static AttentionOperands Of(const Instruction& attention);
  Instruction* AddTo(Builder& b) const;

  int64_t batch() const { return by_row[0]->dims()[0]; }
  int64_t rows() const { return by_row[0]->dims()[1]; }
  int64_t columns() const { return by_column[0]->dims()[1]; }
};

// Whether every block of rows reads all of the operand.
bool IsStreamed(const Instruction& attention, const Instruction& operand);

}  // namespace hlod
