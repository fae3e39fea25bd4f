// Shapes in HLO text.
#pragma once

#include "compiler/formats/common/scanner.h"
#include "compiler/hlo/shape.h"

namespace hlod::formats {

bool AtShape(Scanner& in);

Shape ReadShape(Scanner& in);

// The shape of an array whose value follows, as in `s32[2] {1, 0}`. Braces are a layout only if
// they touch the dimensions.
Shape ReadShapeBeforeValue(Scanner& in);

}  // namespace hlod::formats
