// Reads HLO text of every dialect. Most callers want ReadModule, which also verifies.
#pragma once

#include <string_view>

#include "compiler/formats/common/limits.h"
#include "compiler/hlo/literal.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::formats {

// The module is not verified.
StatusOr<Module> ParseHloText(std::string_view text, const ReadLimits& limits = {});

// "f32[2,<=3]{0,1}", "(s32[], token[])"
StatusOr<Shape> ParseShape(std::string_view text);

// What PrintLiteral writes: "f32[2] {1, 2}", "(s32[] 1, pred[1] {true})"
StatusOr<Literal> ParseLiteral(std::string_view text);

}  // namespace hlod::formats
