// Writes each `fft` as products with small DFT matrices, for when cuFFT is not to be used.
// A length of r * m becomes an r-point DFT, a multiplication by roots of unity and transforms of
// length m. A length with a large prime factor becomes a convolution, done by transforms of a
// power of two (Bluestein's method). The result holds complex arithmetic, for ExpandComplex.
#pragma once

#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

Status ExpandFfts(Module& module);

}  // namespace hlod::passes
