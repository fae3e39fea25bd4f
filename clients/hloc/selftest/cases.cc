// Reads the `// case` lines of the built-in modules, and fills their holes.
#include "clients/hloc/selftest/cases.h"

#include <cstdlib>
#include <map>

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "clients/hloc/selftest/case_files.h"
#include "support/format.h"
#include "support/text.h"

namespace hlod {
namespace {

using Settings = std::map<std::string, std::string>;

Settings ReadSettings(std::string_view line, bool small) {
  Settings settings;
  for (const std::string_view word : Split(line, ' ')) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos) continue;
    const std::vector<std::string_view> values = Split(word.substr(equals + 1), '|');
    settings[std::string(word.substr(0, equals))] = small ? values.back() : values.front();
  }
  return settings;
}

// The longest name that fits is taken, so $N1 is not $N.
std::string FillHoles(std::string_view text, const Settings& settings) {
  Settings holes;
  for (const auto& [name, value] : settings) holes["$" + name] = value;
  return absl::StrReplaceAll(std::string(text), holes);
}

}  // namespace

std::vector<Case> AllCases(bool small) {
  constexpr std::string_view kStart = "// case ";
  std::vector<Case> cases;
  for (const auto& [file, text] : kCaseFiles) {
    for (const std::string_view line : Split(text, '\n')) {
      if (!line.starts_with(kStart)) continue;
      Settings settings = ReadSettings(line, small);
      const std::string_view variant = line.substr(0, line.find(':')).substr(kStart.size());
      cases.push_back({.name = fmt::format("{}.{}", file, variant),
                       .hlo = FillHoles(text, settings),
                       .tolerance = std::strtod(settings["tolerance"].c_str(), nullptr),
                       .at_default = std::strtod(settings["at_default"].c_str(), nullptr),
                       .libraries = settings["libraries"] != "no",
                       .ways = absl::StrSplit(settings["ways"], ',', absl::SkipEmpty())});
    }
  }
  return cases;
}

}  // namespace hlod
