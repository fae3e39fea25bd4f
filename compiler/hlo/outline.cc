// Writes an outline's lines, and finds the first in which two differ.
#include "compiler/hlo/outline.h"

#include <algorithm>

#include "compiler/hlo/encoding.h"
#include "support/digest.h"

namespace hlod {
namespace {

constexpr std::string_view kHeader = "outline 1\n";
constexpr size_t kDigestDigits = 8;  // A collision only makes an explanation point further on.
constexpr size_t kLongestShape = 60;

void AppendLine(std::string_view content, std::string_view text, std::string& outline) {
  outline.append(Digest::Of(content).Hex(), 0, kDigestDigits).append(text) += '\n';
}

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string TextOf(std::string_view line) {
  return std::string(line.substr(std::min(kDigestDigits, line.size())));
}

}  // namespace

std::string Outline(const Module& canonical) {
  std::string outline(kHeader);
  for (const auto& computation : canonical.computations) {
    for (const auto& op : computation->instructions) {
      std::string content = op.get() == computation->root ? "R" : "-";
      Encode(*op, content);
      std::string text = ToString(op->shape);
      if (text.size() > kLongestShape) text.replace(kLongestShape, std::string::npos, "...");
      AppendLine(content, text.append(" ").append(Name(op->opcode)), outline);
    }
  }
  std::string signature;
  EncodeSignature(canonical, signature);
  AppendLine(signature, "the entry's layouts, donations and replicas", outline);
  return outline;
}

std::optional<OutlineDifference> FirstDifference(std::string_view before, std::string_view after) {
  if (!before.starts_with(kHeader) || !after.starts_with(kHeader)) return std::nullopt;
  before.remove_prefix(kHeader.size());
  after.remove_prefix(kHeader.size());
  for (int32_t origin = 0; !before.empty() || !after.empty(); ++origin) {
    const std::string_view old_line = TakeLine(before);
    const std::string_view new_line = TakeLine(after);
    if (old_line != new_line) return OutlineDifference{origin, TextOf(old_line), TextOf(new_line)};
  }
  return std::nullopt;
}

const Instruction* FindByOrigin(const Module& canonical, int32_t origin) {
  size_t rest = origin;
  for (const auto& computation : canonical.computations) {
    if (rest < computation->instructions.size()) return computation->instructions[rest].get();
    rest -= computation->instructions.size();
  }
  return nullptr;
}

}  // namespace hlod
