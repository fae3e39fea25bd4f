// The one way in for modules, whatever their format.
#pragma once

#include <vector>

#include "compiler/formats/common/limits.h"
#include "compiler/formats/source.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::formats {

struct ReadResult {
  Module module;                 // Verified.
  std::vector<Status> warnings;  // Show them with Source::Render(warning, "warning").
};

// Reads HLO text, StableHLO text, or an HloModuleProto, HloProto or HloSnapshot in binary or text
// format, told apart by content.
StatusOr<ReadResult> ReadModule(const Source& source, const ReadLimits& limits = {});

// Fails on the first `constant({...})`, whose data a dump has left out. Whatever would compile or
// evaluate a module asks this first.
Status RefuseElidedConstants(const Module& module);

}  // namespace hlod::formats
