// NVIDIA's assembler gives wrong code for some valid PTX, which the emulator cannot show.
#pragma once

#include <string>
#include <string_view>

#include "config/target.h"
#include "gpu/toolkit/assembler.h"

namespace hlod {

// From 12.8 until this release, threads may fail to meet again after nested branches. No PTX is
// known to avoid that, so such an assembler is not used for the targets whose code the fix changes.
inline constexpr Release kDivergenceFix = {13, 2, 86};

inline bool MiscompilesDivergence(const Release& release, const Target& target) {
  return target.sm >= 100 && release < kDivergenceFix;
}

// Rewrites the instructions of docs/internals/hardware.md, at which LLVM arrives however they are
// asked for. It does so for every target, because a driver may assemble the PTX for a later one.
std::string AvoidAssemblerFaults(std::string_view ptx);

}  // namespace hlod
