// Reads the structure of an MLIR file: its module, functions, aliases and resources.
#pragma once

#include "compiler/formats/common/limits.h"
#include "compiler/formats/common/scanner.h"
#include "compiler/formats/stablehlo/syntax.h"

namespace hlod::formats::stablehlo {

// The tree points into the scanner's text, and is of no meaning after a failure.
Syntax Parse(Scanner& in, ExpansionBudget& budget);

}  // namespace hlod::formats::stablehlo
