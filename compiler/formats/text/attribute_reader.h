// The values of attributes in HLO text, apart from those that name computations or instructions.
#pragma once

#include <vector>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/common/attribute_table.h"
#include "compiler/formats/common/limits.h"
#include "compiler/formats/common/scanner.h"
#include "compiler/hlo/module.h"

namespace hlod::formats {

// The instruction has its operands.
void ReadAttributeValue(Scanner& in, const AttributeSyntax& syntax, Instruction& instruction,
                        ExpansionBudget& budget);

// "{ {1}: (0, {}, may-alias) }", and without the outputs, "{ (0, {}) }".
std::vector<Alias> ReadAliases(Scanner& in, bool with_outputs);

void ReadMetadata(Scanner& in, const FrameTables& frames, Provenance& provenance);

// The tables that may follow a module's header.
FrameTables ReadFrameTables(Scanner& in);

}  // namespace hlod::formats
