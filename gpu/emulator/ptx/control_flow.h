// What is worked out once from a program's branches, before it runs.
#pragma once

#include "gpu/emulator/ptx/program.h"

namespace hlod::emulator {

// Ranks segments in reverse post-order, so that lanes which reach a join first wait there for the
// others, wherever the compiler placed the blocks.
void RankSegments(Program& program);

// Lets registers that are never live together share a row. PTX names thousands of them, and a warp
// is only quick while its rows fit the processor's cache.
void AllocateRegisters(Program& program);

}  // namespace hlod::emulator
