// Looks mnemonics up in forms.txt.
#include "tests/gpu/witnesses/forms.h"

#include <algorithm>
#include <vector>

#include <fnmatch.h>

#include "support/diagnostic.h"
#include "support/files.h"
#include "support/text.h"

namespace hlod {
namespace {

// Where a line gives a reason, that follows its patterns.
std::vector<std::string> PatternsIn(std::string_view list) {
  std::vector<std::string> patterns;
  for (const std::string_view line : Split(list, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    if (const size_t reason = line.find(" -- "); reason == std::string_view::npos) {
      patterns.emplace_back(line);
    } else {
      for (const std::string_view word : Split(line.substr(0, reason), ' '))
        patterns.emplace_back(word);
    }
  }
  return patterns;
}

}  // namespace

std::string FormOf(std::string_view mnemonic) {
  constexpr std::string_view kUnseen[] = {"sync",    "aligned", "relaxed",  "acquire",
                                          "release", "acq_rel", "volatile", "nc",
                                          "cta",     "gpu",     "sys"};
  std::string form;
  for (std::string_view word : Split(mnemonic, '.')) {
    if (std::ranges::count(kUnseen, word) != 0) continue;
    if (word == "global" && form == "atom") continue;
    if (word == "red" && form.empty()) word = "atom";
    if (word == "barrier") word = "bar";
    if (word == "shared::cta") word = "shared";
    form.append(form.empty() ? "" : ".").append(word);
  }
  return form;
}

Status CheckWitnessed(const std::set<std::string>& mnemonics) {
  static const StatusOr<std::string> list = ReadFile(FORMS);
  RETURN_IF_ERROR(list.status());
  static const std::vector<std::string> patterns = PatternsIn(*list);
  std::vector<std::string> missing;
  for (const std::string& mnemonic : mnemonics) {
    const std::string form = FormOf(mnemonic);
    const auto matches = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), form.c_str(), 0) == 0;
    };
    if (std::ranges::none_of(patterns, matches)) missing.push_back(form);
  }
  if (missing.empty()) return OkStatus();
  return Internal("no witness vouches for `{}`: see {}", Join(missing, "`, `"), FORMS);
}

}  // namespace hlod
