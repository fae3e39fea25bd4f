// Finds the masks in attention's formula, and what must hold for a masked element to add exactly
// nothing to any sum: zero times infinity is NaN, and a huge score outweighs an added mask.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/hlo/builder.h"

namespace hlod::passes {

// Instructions of the scalar computation that AttentionOperands describes.
struct FormulaScalars {
  struct Product {
    Instruction* value;
    int64_t features;
  };
  std::vector<Product> products;
  Instruction* exponential = nullptr;
  Instruction* reciprocal = nullptr;
  // For the parameter of each extra, the array that it is an element of.
  absl::flat_hash_map<const Instruction*, const Instruction*> arrays;
  Instructions positions;  // The extras that a kernel may be able to bound over a tile.

  Instruction* score = nullptr;
  double factor = 1;
  Instructions weights;
};

// Where `keep` is false the exponential and every weight are zero, provided that the row's maximum
// is above `threshold`, `is_tame` holds there, and the products' operands are within their limits.
struct Skipping {
  bool has_mask = false;
  Instruction* keep = nullptr;
  double threshold = 0;
  Instruction* is_tame = nullptr;
  std::vector<std::optional<int>> product_exponents;  // The limits, as powers of two.
};

// The exponent of a limit that only asks for a finite number.
inline constexpr int kFiniteExponent = 127;

Skipping ProveSkipping(Builder& b, const FormulaScalars& scalars);

}  // namespace hlod::passes
