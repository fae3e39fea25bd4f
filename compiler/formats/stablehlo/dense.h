// The values of tensors: `dense<...> : tensor<...>` in each of its spellings, and `dense_resource`.
#pragma once

#include "compiler/formats/common/limits.h"
#include "compiler/formats/common/scanner.h"
#include "compiler/formats/stablehlo/syntax.h"
#include "compiler/hlo/literal.h"

namespace hlod::formats::stablehlo {

struct Dense {
  Dims dims;
  Literal elements;  // A scalar if one value stands for all.
};

// Of no meaning after a failure.
Dense ReadDense(Scanner& in, const Definitions& resources, ExpansionBudget& budget);

// "1.5", "0x7F800000", "true", "(1.0, 2.0)"
Literal ReadScalar(Scanner& in, Type type);

}  // namespace hlod::formats::stablehlo
