// What a loop's body computes in many iterations, computed at once outside the loop.
#pragma once

#include <cstdint>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/hlo/builder.h"

namespace hlod::passes {

// What a value of the body depends on.
enum class Dependence : uint8_t {
  kInvariant,
  kCounters,  // And invariants, so it is known before its iteration comes.
  kCarried,
};

// By instruction id. What cannot be computed for many iterations at once counts as carried.
std::vector<Dependence> DependencesOf(const Computation& body);

class Iterations {
 public:
  // The `count` iterations that start from `state`.
  Iterations(Builder& b, const std::vector<Dependence>& dependences, const Computation& body,
             Instructions state, int64_t count)
      : b_(b), dependences_(dependences), body_(body), state_(std::move(state)), count_(count) {}

  Instruction* Invariant(const Instruction& value);
  // The value in each iteration, along a new first dimension. A carried value has to have been
  // given, or be a reshape or a transpose of one that has.
  Instruction* Stacked(const Instruction& value);
  void Give(const Instruction& value, Instruction* stacked) { stacked_[&value] = stacked; }

 private:
  Instruction* Stack(const Instruction& value);
  Instruction* StackCounter(int64_t index);
  Instruction* StackSlices(const Instruction& dynamic_slice);

  Builder& b_;
  const std::vector<Dependence>& dependences_;
  const Computation& body_;
  const Instructions state_;
  const int64_t count_;
  absl::flat_hash_map<const Instruction*, Instruction*> invariants_;
  absl::flat_hash_map<const Instruction*, Instruction*> stacked_;
};

}  // namespace hlod::passes
