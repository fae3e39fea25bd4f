// The values of attributes in HLO text, apart from those that name computations or instructions.
#pragma once

#include <optional>
#include <string>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/common/attribute_table.h"
#include "compiler/hlo/module.h"

namespace hlod::formats {

// Gives nothing for an attribute that may be left out, and is at its default.
std::optional<std::string> PrintAttributeValue(const AttributeSyntax& syntax,
                                               const Instruction& instruction);

// "{1}: (0, {})", or for a donation that has no result leaf, "(0, {})".
std::string PrintAlias(const Donation& alias, const LeafNumbering& inputs,
                       const LeafNumbering& outputs);

}  // namespace hlod::formats
