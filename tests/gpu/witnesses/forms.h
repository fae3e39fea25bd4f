// The forms of instruction that hlod may emit, as forms.txt lists them.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "support/status.h"

namespace hlod {

// Of a line from EmulatorOptions::forms: without the modifiers that cannot show in a result, such
// as those for ordering and caching. A `red` counts as the `atom` whose result it drops.
std::string FormOf(std::string_view mnemonic);

// Fails on those that have neither a witness nor a stated reason to do without.
Status CheckWitnessed(const std::set<std::string>& mnemonics);

}  // namespace hlod
