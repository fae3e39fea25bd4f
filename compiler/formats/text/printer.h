// Writes HLO text. A printed module reads back to the same fingerprint, unless it holds one of the
// operations that only hlod's passes make.
#pragma once

#include <string>

#include "compiler/hlo/literal.h"
#include "compiler/hlo/module.h"

namespace hlod::formats {

struct PrintOptions {
  bool metadata = false;
  // Writes `constant({...})` for more than ten elements, as XLA's dumps do.
  bool elide_large_constants = false;
};

// Names that are missing, repeated or not valid in HLO are replaced.
std::string PrintModule(const Module& module, const PrintOptions& options = {});

// One line for a person to read: "sum = f32[8] add(x, y)". Large constants are elided.
std::string PrintInstruction(const Instruction& instruction);

// "f32[2,2] {{1, 2}, {3, 4}}", "(s32[] 1, pred[1] {true})". Numbers read back to the same
// bits: f32 and f64 with the fewest digits that do, narrower types with as many as XLA prints.
std::string PrintLiteral(const Literal& literal);
// The same, with the layouts of `shape`, which is compatible with the literal's, wherever they are
// not row-major: "f32[2,2]{0,1} {{1, 2}, {3, 4}}". Elements stay in logical order.
std::string PrintLiteral(const Literal& literal, const Shape& shape);

}  // namespace hlod::formats
