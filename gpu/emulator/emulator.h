// A Device that runs an artifact's own PTX on the CPU, and fails on what a GPU would let pass in
// silence: stray or uninitialised accesses, races, divergent barriers (docs/internals/emulator.md).
#pragma once

#include <memory>

#include "gpu/emulator/machine/options.h"
#include "gpu/runtime/device.h"

namespace hlod {

std::unique_ptr<Device> CreateEmulator(EmulatorOptions options = {});

}  // namespace hlod
