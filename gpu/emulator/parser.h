// Reads a PTX module that has one entry point and no calls.
#pragma once

#include <string_view>

#include "gpu/emulator/ptx/program.h"
#include "support/status.h"

namespace hlod::emulator {

// Whatever the emulator does not know is refused, with its line.
StatusOr<Program> ParsePtx(std::string_view text);

}  // namespace hlod::emulator
