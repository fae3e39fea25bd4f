// How far a result is from the evaluator's.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "compiler/hlo/literal.h"

namespace hlod {

struct Difference {
  // Of the worst element, relative to its size plus the array's root mean square. So one wrong
  // element shows however many are right. Infinite for integers that differ, and for a NaN or an
  // infinity on one side only.
  double error = 0;
  std::string where;
};

// The arrays have one type and size.
Difference WorstDifference(const Literal& got, const Literal& want);
// Among all the results of a program.
Difference WorstDifference(std::span<const Literal> got, std::span<const Literal> want);

}  // namespace hlod
