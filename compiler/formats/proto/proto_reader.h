// Reads an HloModuleProto, alone or inside an HloProto or an HloSnapshot. Most callers want
// ReadModule, which also verifies.
#pragma once

#include <string_view>

#include "compiler/formats/common/limits.h"
#include "compiler/hlo/module.h"
#include "support/pages.h"
#include "support/status.h"

namespace hlod::formats {

StatusOr<Module> ParseBinaryProto(std::string_view bytes, const ReadLimits& limits = {},
                                  Input input = Input::kKept);

// Whether text starts as Protocol Buffers' text format does, and HLO cannot.
bool IsTextProto(std::string_view text);
StatusOr<Module> ParseTextProto(std::string_view text, const ReadLimits& limits = {});

}  // namespace hlod::formats
