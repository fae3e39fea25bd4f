// The small integer arrays of a computation whose values follow from constants and from shapes.
// A module that was exported with symbolic shapes computes the sizes of its tensors so.
#pragma once

#include <deque>
#include <optional>

#include "compiler/hlo/module.h"

namespace hlod::formats::stablehlo {

class KnownIntegers {
 public:
  explicit KnownIntegers(const Computation& computation) : computation_(computation) {}

  // The elements of one of the computation's instructions in row-major order, or null.
  const Dims* Find(const Instruction& value);

 private:
  const Computation& computation_;
  std::deque<std::optional<Dims>> values_;  // By id, as far as has been asked.
};

// An array of that integer or pred shape.
Literal LiteralOf(const Shape& shape, const Dims& elements);

}  // namespace hlod::formats::stablehlo
