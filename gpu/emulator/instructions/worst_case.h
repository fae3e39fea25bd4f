// The largest errors that the PTX manual allows, for EmulatorOptions::worst_case.
#pragma once

#include <bit>
#include <cstdint>

#include "gpu/emulator/instructions/decoder.h"
#include "gpu/emulator/ptx/float_formats.h"

namespace hlod::emulator {

// `result` is what the current instruction, an approximate one on `format`, gives for its operands
// at best. All are f32s. Returns what it gives in the mode that the kernel runs in.
Reg WithApproximationError(Decoder& d, FloatFormat format, Reg result, Reg first, Reg last);

// Keeps the sums of a matrix product, in f64. At worst a tensor core truncates each one to f32.
struct Accumulator {
  void Add(double& sum, double term) const {
    const uint64_t kept = ~uint64_t{0} << (truncates ? kF64.mantissa_bits - kF32.mantissa_bits : 0);
    sum = std::bit_cast<double>(std::bit_cast<uint64_t>(sum + term) & kept);
  }

  bool truncates;
};

}  // namespace hlod::emulator
