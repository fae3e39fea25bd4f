// Reads StableHLO text. Most callers want ReadModule, which also verifies.
//
// parser.h makes a tree of the text. reader.cc then turns each function that the entry reaches, and
// each region in those, into a computation, with a row of rules.cc for each operation.
#pragma once

#include <string_view>

#include "compiler/formats/common/limits.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::formats {

// Whether a file starts as MLIR does, be it text or bytecode, or is a serialised jax.export.
bool IsMlir(std::string_view contents);

// The module is not verified. What is not text is refused, with the way to convert it.
StatusOr<Module> ParseStableHlo(std::string_view contents, const ReadLimits& limits = {});

}  // namespace hlod::formats
