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
// - such a pass with no sums and one weight, which gives the total of that for each row;
// - the same with a result, which is that weight for each row and column, summed over `repeats()`
//   neighbours in the batch. Its strides are those in a [batch / repeats, rows, columns].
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

  // Takes each product, exp((score - maximum) * factor), the reciprocal of the total, the
  // maximum, the total and each extra. Gives the Formula results and then each weight. kIsTame
  // holds where the extras allow skipping, and kScale is the reciprocal unless the weights need
  // more than that. AttentionParts explains the others.
  Computation* formula = nullptr;
  enum Formula : uint8_t {
    kScore,
    kFactor,
    kKeep,
    kThreshold,
    kIsTame,
    kShift,
    kScale,
    kFirstWeight
  };

  std::vector<AttentionResult> results;  // For each sum.
  Dims widens;  // For each sum, 1 if its weights stay in f32 although its matrix is narrower.
  int64_t splits = 1;
  bool divides_sum = false;       // By the total, in a forward pass whose weights are not divided.
  bool rounds_correctly = false;  // Whether the formula may use no approximation.

  static AttentionOperands Of(const Instruction& attention);
  Instruction* AddTo(Builder& b) const;

  int64_t batch() const { return by_row[0]->dims()[0]; }
  int64_t rows() const { return by_row[0]->dims()[1]; }
  int64_t columns() const { return by_column[0]->dims()[1]; }
  bool gives_terms() const { return weighed.empty() && !results.empty(); }
  int64_t repeats() const {
    return gives_terms() ? batch() / (results[0].shape.element_count() / (rows() * columns())) : 1;
  }
};

// Whether every block of rows reads all of the operand.
bool IsStreamed(const Instruction& attention, const Instruction& operand);

}  // namespace hlod
