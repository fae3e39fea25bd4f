// Recognises attention, with its gradient if that is there, from the dot that makes its scores.
// docs/attention.md says what matches.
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
    size_t products = 1;  // How many of them its weights need.
  };
  // A sum over the keys of any member but the exponentials themselves.
  struct RowSum {
    Placed result;
    Placed terms;
    size_t products = 1;
  };
  // A sum over the keys that can be taken while the maximum is still rising. Its weights are the
  // exponentials, perhaps divided by their total, times gates that do not depend on the softmax.
  struct Output {
    Sum sum;
    bool divides = false;
    bool has_gates = false;
  };

  Digit batch;
  Digit queries;
  Digit keys;
  // Queries times keys, and in a gradient also the output's cotangent times the values.
  std::vector<Product> products;
  Placed scores;
  Placed exponential;  // Of the scores less their maximum.
  Placed maximum;      // If it has other users, such as a logarithm of the total.
  Placed dropped;      // A member that is zero but for rounding, if there is one.

  std::vector<Placed> totals;  // Sums of the exponentials over the keys.
  // Those of the row sums that only repeat the scores' mask of -inf. Where that makes one differ
  // from the total, dividing a weight by either gives NaN.
  std::vector<Placed> masked_totals;
  std::vector<RowSum> row_sums;
  std::optional<Output> output;
  std::vector<Sum> sums_over_keys;
  std::vector<Sum> sums_over_queries;

  // All that follows from the products element by element. Only the sums above use these values.
  absl::flat_hash_map<const Instruction*, Arrangement> members;
  // The members that must not be computed more precisely than the module says.
  absl::flat_hash_set<const Instruction*> exact;
  bool has_deciding_quotient = false;  // Whether a quotient or a root meets a step.

  bool IsSumOverKeys(const Instruction& value) const;  // A total or a row sum.
  // Whether it is a total or a masked total at its own query, and whether it is 1 over one.
  bool IsTotal(const Placed& value) const;
  bool IsReciprocalOfTotal(const Placed& value) const;
};

std::optional<AttentionPattern> MatchAttention(Instruction& dot, const Users& users);

}  // namespace hlod::passes
