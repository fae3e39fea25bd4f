// Cuts one kernel out of a cubin that holds several, leaving no trace of the others. Its code and
// constants are copied as they are; only references to sections and symbols are renumbered.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "config/target.h"
#include "gpu/toolkit/elf_file.h"

namespace hlod {

// Gives nothing if the cubin has anything that is not known to be safe to cut.
std::optional<std::string> SeparateCubin(const ElfFile& cubin, std::string_view kernel);

// A cubin also says what its module as a whole asks of a GPU. Only if that is the least that any
// kernel asks does it hold for each of them.
bool AsksTheLeast(const ElfFile& cubin, const Target& target);

}  // namespace hlod
