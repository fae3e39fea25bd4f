// Recognises attention, with its gradient if that is there, from the dot that makes its scores.
// docs/internals/attention.md says what matches.
#pragma once

#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "compiler/passes/attention/attention_arrangement.h"
#include "compiler/rewrite/users.h"

namespace hlod::passes {

struct AttentionPattern {
  // A dot with an element for each query and key.
  struct Product {
    Placed result;
    Placed by_query;
    Placed by_key;
    int64_t features = 0;
  };
  // A dot that weighs a matrix, and sums over the queries or over the keys.
  struct Sum {
    Placed result;
    Placed weights;
    Placed matrix;
    int64_t features = 0;
    bool widens = false;  // Whether the dot takes the matrix after converting it to f32.
    std::vector<Digit> summed_batch;  // What else it sums over, as for keys that heads share.
    size_t products = 1;              // How many of them its weights need.
  };
  // A member, summed over some of its digits. With none, the result is the member itself, which
  // something reads that is no part of attention.
  struct Terms {
    Placed result;
    Placed terms;
    std::vector<Digit> summed;
    size_t products = 1;
  };
  // A value that is the same for all keys, and is added to the scores or subtracted from them.
  struct Offset {
    Placed value;
    Opcode opcode;

    bool operator==(const Offset&) const = default;
  };
  // The exponential of the scores after some offsets. It is that of the scores less their maximum,
  // times a factor for each row.
  struct Shifted {
    Placed exponential;
    std::vector<Offset> offsets;
  };
  // The total of such exponentials, or the maximum of what they are taken of.
  struct ShiftedStatistic {
    Placed result;
    std::vector<Offset> offsets;
    bool is_total = true;
  };
  // A sum over the keys that can be taken while the maximum is still rising. Its weights are
  // exponentials, times factors that follow from a row's maximum and total, times gates that do
  // not depend on the softmax.
  struct Output {
    struct Factor {
      Placed member;  // A product or a quotient.
      int side;       // The number of the operand that the factor is.
    };
    Sum sum;
    std::optional<Shifted> shifted;  // Unless the exponentials are the plain ones.
    std::vector<Factor> factors;     // From the exponentials on.
    // What the offsets and the factors compute from the maximum and the totals.
    std::vector<Placed> row_arithmetic;
    bool has_gates = false;
    bool is_scaled = false;  // Whether there is more to it than dividing by the total.

    bool divides() const { return !is_scaled && !factors.empty(); }
  };

  Digit batch;
  Digit queries;
  Digit keys;
  // Those in the scores, and then in a gradient the output's cotangent times the values.
  std::vector<Product> products;
  size_t score_products = 1;
  Placed scores;
  Placed exponential;  // Of the scores less their maximum, if the module has that.
  std::vector<Shifted> shifted;
  Placed maximum;  // If it has other users, such as a logarithm of the total.
  Placed dropped;  // A member that is zero but for rounding, if there is one.

  std::vector<Placed> totals;  // Sums of the exponentials over the keys.
  std::vector<ShiftedStatistic> shifted_statistics;
  // Those of the other sums that only repeat the scores' mask of -inf. Where that makes one differ
  // from the total, dividing a weight by either gives NaN.
  std::vector<Placed> masked_totals;
  std::vector<Terms> terms;
  std::optional<Output> output;
  std::vector<Sum> sums_over_keys;
  std::vector<Sum> sums_over_queries;

  // All that follows from the products element by element. Only the sums above use these values.
  absl::flat_hash_map<const Instruction*, Arrangement> members;
  // The members that must not be computed more precisely than the module says.
  absl::flat_hash_set<const Instruction*> exact;
  bool has_deciding_quotient = false;  // Whether a quotient or a root meets a step.

  bool IsSumOverKeys(const Instruction& value) const;  // And over nothing else.
  bool IsExponential(const Placed& value) const {
    return value == exponential || AsShifted(value) != nullptr;
  }
  const Shifted* AsShifted(const Placed& value) const;
  const ShiftedStatistic* AsShiftedStatistic(const Placed& value) const;
  // Whether it is a total or a masked total at its own query, and whether it is 1 over one.
  bool IsTotal(const Placed& value) const;
  bool IsReciprocalOfTotal(const Placed& value) const;
};

std::optional<AttentionPattern> MatchAttention(Instruction& dot, const Users& users);

}  // namespace hlod::passes
