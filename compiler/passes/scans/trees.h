// The two ways of showing that a tree is a scan, and what both build it with.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"

namespace hlod::passes {

// An array that is scanned.
struct ScanInput {
  Instruction* array = nullptr;
  Dims mapping;  // For each of its dimensions that is not of size 1, that of the scan.

  bool operator==(const ScanInput&) const = default;
};

// What a tree is a scan of.
struct FoundScan {
  Dims dims;
  int64_t axis = 0;
  std::vector<ScanInput> inputs;
  Instructions inner;  // The tree's shorter levels.
};

// The tree of any elementwise combiner, known by its structure. Its root is the first result.
struct CombinerTree : FoundScan {
  // For each input, where the tree combines its neighbouring elements: elementwise operations on
  // slices of the inputs, which start at 0 for the earlier element and at 1 for the later.
  Instructions pairs;
};
std::optional<CombinerTree> MatchCombinerTree(Instruction& root, int64_t axis);
// With floats in f32 or wider. It takes the earlier elements and then the later ones.
Computation* CombinerOf(Builder& b, const CombinerTree& tree);

// Whether f(f(x, y), z) is f(x, f(y, z)) for all x, y and z, if nothing is rounded.
bool IsAssociative(const Computation& combiner);

// A tree of sums and products that is known by what it computes. With h[t] = a[t] h[t-1] + b[t] and
// g[t] = a[t+1] g[t+1] + c[t], its inputs are:
struct RecurrenceTree : FoundScan {
  enum Kind : uint8_t {
    kStates,           // a, b: it gives h.
    kTermsGradient,    // a, c: it gives g.
    kFactorsGradient,  // a, c, b: it gives g[t] h[t-1].
    kSumsGradient,     // c: it gives the g for factors of 1.
  };
  Kind kind = kStates;
  Dims summed;           // The scan's dimensions that the root adds up.
  Instructions addends;  // What else is added to it.
};
std::optional<RecurrenceTree> MatchRecurrenceTree(Instruction& root, int64_t axis);

// The one dimension in which a slice or a pad does anything. Nullopt if there is none, or more.
std::optional<int64_t> ChangedDimension(const Instruction& view);
// Whether it is a pad whose filler has no bit set.
bool PadsWithZeros(const Instruction& value);
// The sizes other than 1.
Dims LargeSizes(const Dims& dims);

}  // namespace hlod::passes
