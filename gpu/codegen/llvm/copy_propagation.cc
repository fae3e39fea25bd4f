// Removes register copies from the text of PTX.
#include "gpu/codegen/llvm/copy_propagation.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>

namespace hlod::codegen {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kSpaces = " \t\n";

bool IsInName(char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_'; }

// Calls `use` with each name, such as %r12, as a part of `text`.
template <typename Use>
void ForEachRegister(std::string_view text, Use use) {
  for (size_t start = text.find('%'); start != kNone; start = text.find('%', start + 1)) {
    const auto first = text.begin() + start;
    use(std::string_view(first, std::find_if_not(first + 1, text.end(), IsInName)));
  }
}

// A line that is one instruction, in three parts. Only the first operand can be written.
struct Instruction {
  std::string_view guard;  // With the indentation.
  std::string_view head;   // The operation and its first operand.
  std::string_view sources;
};

std::optional<Instruction> ParseInstruction(std::string_view line) {
  size_t head = line.find_first_not_of(kSpaces);
  if (head == kNone || !line.ends_with(";\n") || line.find(';') != line.size() - 2) return {};
  if (line[head] == '@') head = line.find_first_not_of(kSpaces, line.find_first_of(kSpaces, head));
  const size_t operand = line.find_first_of(kSpaces, head);
  if (head == kNone || !IsInName(line[head]) || line[operand - 1] == ':') return {};
  size_t end = line.find_first_of(",;{", operand);
  if (end != kNone && line[end] == '{') end = line.find('}', end);
  if (end == kNone) return {};
  return Instruction{line.substr(0, head), line.substr(head, end - head), line.substr(end)};
}

// "%rd" of "%rd12".
std::string_view KindOf(std::string_view name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

class Propagator {
 public:
  void AddLine(std::string_view line) {
    ++now_;
    const std::optional<Instruction> instruction = ParseInstruction(line);
    if (!instruction) {  // Perhaps a label, or several instructions.
      block_start_ = now_;
      AppendUnchanged(line);
      return;
    }
    const size_t start = text_.size();
    AppendOriginals(instruction->guard);
    AppendUnchanged(instruction->head);
    AppendOriginals(instruction->sources);
    const std::optional<Move> move = AsMove(*instruction);
    const std::string_view original = move ? OriginalOf(move->from) : "";
    ForEachRegister(instruction->head, [&](std::string_view name) {
      registers_[name].written = now_;
      registers_[name].copy_of = original;
    });
    if (move) moves_.push_back({move->to, start, text_.size()});
  }

  std::string WithoutUnusedCopies() const {
    std::string result;
    size_t kept_from = 0;
    for (const auto& [to, start, end] : moves_) {
      if (registers_.at(to).mentions > 1) continue;
      result.append(text_, kept_from, start - kept_from);
      kept_from = end;
    }
    return result.append(text_, kept_from);
  }

 private:
  struct Register {
    int64_t mentions = 0;  // In the new text.
    int64_t written = 0;   // The last line that may have.
    std::string_view copy_of;
  };
  struct Move {
    std::string_view to;
    std::string_view from;
  };
  struct PlacedMove {
    std::string_view to;
    size_t start;
    size_t end;
  };

  // An unconditional copy between two whole registers of one kind.
  static std::optional<Move> AsMove(const Instruction& instruction) {
    const auto& [guard, head, sources] = instruction;
    const size_t to = head.find('%');
    if (guard.find('@') != kNone || !head.starts_with("mov.") || to == kNone ||
        head.find('{') != kNone || !sources.starts_with(", %")) {
      return std::nullopt;
    }
    const Move move{head.substr(to), sources.substr(2, sources.size() - 4)};
    return KindOf(move.to) == KindOf(move.from) ? std::optional(move) : std::nullopt;
  }

  std::string_view OriginalOf(std::string_view name) {
    const Register copy = registers_[name];
    const bool is_current = !copy.copy_of.empty() && copy.written > block_start_ &&
                            registers_[copy.copy_of].written < copy.written;
    return is_current ? copy.copy_of : name;
  }

  void AppendUnchanged(std::string_view part) {
    ForEachRegister(part, [&](std::string_view name) { ++registers_[name].mentions; });
    text_ += part;
  }

  void AppendOriginals(std::string_view part) {
    const char* done = part.begin();
    ForEachRegister(part, [&](std::string_view name) {
      text_.append(done, name.begin());
      AppendUnchanged(OriginalOf(name));
      done = name.end();
    });
    text_.append(done, part.end());
  }

  std::string text_;
  absl::flat_hash_map<std::string_view, Register, std::hash<std::string_view>> registers_;
  std::vector<PlacedMove> moves_;
  int64_t now_ = 0;  // Counts lines.
  int64_t block_start_ = 0;
};

}  // namespace

std::string PropagateCopies(std::string_view ptx) {
  Propagator propagator;
  while (!ptx.empty()) {
    const std::string_view line = ptx.substr(0, std::min(ptx.find('\n'), ptx.size() - 1) + 1);
    ptx.remove_prefix(line.size());
    if (line != "\t// begin inline asm\n" && line != "\t// end inline asm\n") {
      propagator.AddLine(line);
    }
  }
  return propagator.WithoutUnusedCopies();
}

}  // namespace hlod::codegen
