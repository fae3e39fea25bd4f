// Finds the nearest word by edit distance.
#include "support/spelling.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "support/format.h"

namespace hlod {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string SpellingHint(std::string_view word, std::span<const std::string_view> known) {
  constexpr size_t kLongestWord = 64;
  word = word.substr(0, kLongestWord);
  std::string_view nearest;
  size_t nearest_distance = std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string_view candidate : known) {
    if (const size_t distance = EditDistance(word, candidate); distance < nearest_distance) {
      nearest = candidate;
      nearest_distance = distance;
    }
  }
  if (!nearest.empty()) return fmt::format("did you mean `{}`?", nearest);
  return known.empty() ? "there are none" : "the choices are `" + Join(known, "`, `") + "`";
}

}  // namespace hlod
