// Writes what HLO can say in a second way in the one way that the rest of hlod knows:
//
//   dynamic-slice(x, s32[2] starts)         a scalar for each start
//   shuffle(x)                              slices, concatenated
//   compare(a, b), order=WEAK               a total order, with one zero and one NaN
//   bitcast-convert from or to pred         by way of u8 or u1
//   a reducer that returns a tuple of one   one that returns the element
//   a scan whose body returns one array     one that returns a tuple
//   result_accuracy                         the function in f64, rounded once
//   custom calls of older JAX and XLA       under today's names; TopK as `topk`
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::formats {

// Takes a module that has been read but not yet verified.
Status Respell(Module& module);

}  // namespace hlod::formats
