// HLO text, in any encoding. Protocol Buffers' text format comes this way too.
//
// A size or a type that changes in one place only is refused by the verifier. To reach the
// evaluator, half of the mutations replace a number, a type or an operation, mostly all through.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "compiler/formats/common/scanner.h"
#include "compiler/hlo/opcode.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutation.h"

namespace hlod {
namespace {

bool IsNumber(std::string_view word) { return std::ranges::all_of(word, formats::IsDigit); }

// The numbers, types and operations in a text.
std::vector<std::string_view> ReplaceableWords(std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t begin = 0; begin < text.size();) {
    const bool is_number = formats::IsDigit(text[begin]);
    size_t end = begin;
    while (end < text.size() &&
           (is_number ? formats::IsDigit(text[end]) : formats::IsNameCharacter(text[end])))
      ++end;
    const std::string_view word = text.substr(begin, end - begin);
    if (is_number || TypeFromName(word) || OpcodeFromName(word)) words.push_back(word);
    begin = std::max(end, begin + 1);
  }
  return words;
}

std::string Replacement(std::string_view word, Random& random) {
  if (IsNumber(word)) return std::to_string(InterestingInteger(random));
  if (OpcodeFromName(word)) return std::string(Name(AnyOpcode(random)));
  const int64_t number = random() % (static_cast<int>(Type::kF6E2M3FN) + 1);
  return std::string(Name(TypeFromNumber(number).value_or(Type::kF32)));
}

}  // namespace
}  // namespace hlod

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned int seed) {
  return hlod::MutateWords(data, size, max_size, seed, hlod::ReplaceableWords, hlod::Replacement);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hlod::ExerciseModule({reinterpret_cast<const char*>(data), size});
  return 0;
}
