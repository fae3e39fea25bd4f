// The instructions that the assembler gets wrong, each with what replaces it.
#include "gpu/toolkit/assembler_faults.h"

#include <algorithm>
#include <array>

#include "support/format.h"

namespace hlod {
namespace {

// In these, {0} is the result, {1} and {2} are the operands, {3} is their width and {4} its
// last bit.
constexpr std::string_view kMaximum =
    "{{ .reg .pred %t; setp.gt.s{3} %t, {1}, {2}; selp.b{3} {0}, {1}, {2}, %t; }}";
constexpr std::string_view kMinimum =
    "{{ .reg .pred %t; setp.lt.s{3} %t, {1}, {2}; selp.b{3} {0}, {1}, {2}, %t; }}";
constexpr std::string_view kRectifiedMaximum =
    "{{ .reg .pred %t; setp.gt.s32 %t, {1}, {2}; selp.b32 {0}, {1}, {2}, %t; "
    "setp.gt.s32 %t, {0}, 0; selp.b32 {0}, {0}, 0, %t; }}";
constexpr std::string_view kRectifiedMinimum =
    "{{ .reg .pred %t; setp.lt.s32 %t, {1}, {2}; selp.b32 {0}, {1}, {2}, %t; "
    "setp.gt.s32 %t, {0}, 0; selp.b32 {0}, {0}, 0, %t; }}";
constexpr std::string_view kAbsolute =
    "{{ .reg .b{3} %s, %t; shr.s{3} %s, {1}, {4}; xor.b{3} %t, {1}, %s; sub.s{3} {0}, %t, %s; }}";
constexpr std::string_view kNegation = "mul.lo.s{3} {0}, {1}, -1;";
constexpr std::string_view kDifference = "mad.lo.s{3} {0}, {2}, -1, {1};";

struct Replacement {
  std::string_view operation;
  int bits;
  std::string_view text;
};

constexpr Replacement kReplacements[] = {
    // From sm_90 on, two of these become one instruction that loses the negation of an operand.
    {"max.s16", 16, kMaximum},
    {"max.s32", 32, kMaximum},
    {"max.relu.s32", 32, kRectifiedMaximum},
    {"min.s16", 16, kMinimum},
    {"min.s32", 32, kMinimum},
    {"min.relu.s32", 32, kRectifiedMinimum},
    // The result is taken never to be negative, though that of the lowest number is.
    {"abs.s16", 16, kAbsolute},
    {"abs.s32", 32, kAbsolute},
    {"abs.s64", 64, kAbsolute},
    // A negation is done in 32 bits and then taken to fit 16, so that -32768 gives 32768. So is a
    // difference whose first operand turns out to be zero.
    {"neg.s16", 16, kNegation},
    {"sub.s16", 16, kDifference},
};

// Cuts the next operation or operand off an instruction.
std::string_view TakeWord(std::string_view& text) {
  constexpr std::string_view kSeparators = " \t\n,;";
  text.remove_prefix(std::min(text.find_first_not_of(kSeparators), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(kSeparators));
  text.remove_prefix(word.size());
  return word;
}

// LLVM prints one instruction on a line, and guards none but branches.
void AppendLine(std::string_view line, std::string& result) {
  std::string_view rest = line;
  const Replacement* replacement =
      std::ranges::find(kReplacements, TakeWord(rest), &Replacement::operation);
  if (replacement == std::end(kReplacements)) {
    result += line;
    return;
  }
  const std::array operands = {TakeWord(rest), TakeWord(rest), TakeWord(rest)};
  result += '\t';
  result += fmt::format(fmt::runtime(replacement->text), operands[0], operands[1], operands[2],
                        replacement->bits, replacement->bits - 1);
  result += '\n';
}

}  // namespace

std::string AvoidAssemblerFaults(std::string_view ptx) {
  std::string result;
  result.reserve(ptx.size());
  while (!ptx.empty()) {
    const std::string_view line = ptx.substr(0, std::min(ptx.find('\n'), ptx.size() - 1) + 1);
    ptx.remove_prefix(line.size());
    AppendLine(line, result);
  }
  return result;
}

}  // namespace hlod
