// Suggestions for misspelt words.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace hlod {

// A hint for a word that is none of `known`: "did you mean `seed`?" if one is close, else the list.
std::string SpellingHint(std::string_view word, std::span<const std::string_view> known);

}  // namespace hlod
