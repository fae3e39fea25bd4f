// StableHLO text. As for HLO, half of the mutations keep the text well formed: they replace a
// number, an element type or an operation.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "compiler/formats/common/scanner.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutation.h"

namespace hlod {
namespace {

constexpr std::string_view kTypes[] = {
    "i1",  "i4",       "i32",       "i64",      "ui8",  "ui64",       "f16",         "f32",
    "f64", "f8E4M3FN", "f8E8M0FNU", "f6E2M3FN", "bf16", "f8E5M2FNUZ", "complex<f32>"};

// Those whose rules do more than pass their operands on.
constexpr std::string_view kOperations[] = {"all_reduce",
                                            "all_to_all",
                                            "async_done",
                                            "async_start",
                                            "atan",
                                            "broadcast",
                                            "broadcast_add",
                                            "broadcast_in_dim",
                                            "broadcast_zeta",
                                            "case",
                                            "collective_reduce",
                                            "compare",
                                            "conj",
                                            "constant",
                                            "constant_like",
                                            "convolution",
                                            "custom_call",
                                            "dot",
                                            "dynamic_broadcast_in_dim",
                                            "dynamic_conv",
                                            "dynamic_gather",
                                            "dynamic_iota",
                                            "dynamic_pad",
                                            "dynamic_reshape",
                                            "einsum",
                                            "erfc",
                                            "fma",
                                            "get_dimension_size",
                                            "if",
                                            "infeed",
                                            "is_inf",
                                            "map",
                                            "next_after",
                                            "optimization_barrier",
                                            "outfeed",
                                            "real_dynamic_slice",
                                            "recv",
                                            "reduce",
                                            "reduce_window",
                                            "return",
                                            "rng",
                                            "scan",
                                            "scatter",
                                            "send",
                                            "select_and_scatter",
                                            "slice",
                                            "sort",
                                            "square",
                                            "torch_index_select",
                                            "tuple",
                                            "while"};

bool IsAmong(std::span<const std::string_view> words, std::string_view word) {
  return std::ranges::count(words, word) > 0;
}

std::vector<std::string_view> ReplaceableWords(std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t begin = 0; begin < text.size();) {
    const bool is_number = formats::IsDigit(text[begin]);
    // The `x` after a size is no part of what follows.
    const bool is_separator = text[begin] == 'x' && begin > 0 && formats::IsDigit(text[begin - 1]);
    const auto continues = [&](char c) {
      return formats::IsDigit(c) || (!is_number && (formats::IsLetter(c) || c == '_'));
    };
    size_t end = begin;
    while (!is_separator && end < text.size() && continues(text[end])) ++end;
    const std::string_view word = text.substr(begin, end - begin);
    const bool is_operation = !word.empty() && text.substr(0, begin).ends_with("hlo.");
    if (is_number || is_operation || IsAmong(kTypes, word)) words.push_back(word);
    begin = std::max(end, begin + 1);
  }
  return words;
}

std::string Replacement(std::string_view word, Random& random) {
  if (formats::IsDigit(word[0])) return std::to_string(InterestingInteger(random));
  if (IsAmong(kTypes, word)) return std::string(kTypes[random() % std::size(kTypes)]);
  return std::string(kOperations[random() % std::size(kOperations)]);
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
