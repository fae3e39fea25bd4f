// Keeps a place and a hint as a status's payloads, and quotes the line with a caret.
#include "support/diagnostic.h"

#include <algorithm>
#include <cstring>

#include <absl/strings/cord.h>

#include "support/text.h"

namespace hlod {
namespace {

constexpr char kLocationPayload[] = "hlod/location";
constexpr char kHintPayload[] = "hlod/hint";

bool IsContinuationByte(char c) { return (c & 0xC0) == 0x80; }

std::string_view LineOf(std::string_view text, int64_t number) {
  for (; number > 1; --number) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  text = text.substr(0, text.find('\n'));
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

// The line with a caret under it. A constant can fill megabytes, so a long line is cut.
std::string Quote(std::string_view line, int64_t column) {
  constexpr size_t kContext = 80;
  const size_t caret = std::min<size_t>(std::max<int64_t>(column - 1, 0), line.size());
  size_t begin = caret > kContext ? caret - kContext : 0;
  size_t end = std::min(line.size(), caret + kContext);
  while (begin < caret && IsContinuationByte(line[begin])) ++begin;
  while (end > caret && end < line.size() && IsContinuationByte(line[end])) --end;

  const std::string before =
      (begin > 0 ? "..." : "") + Printable(line.substr(begin, caret - begin), "\t");
  std::string indent;
  for (const char byte : before) {
    if (!IsContinuationByte(byte)) indent += byte == '\t' ? '\t' : ' ';
  }
  return fmt::format("\n  {}{}{}\n  {}^", before, Printable(line.substr(caret, end - caret), "\t"),
                     end < line.size() ? "..." : "", indent);
}

// A complaint about input is one line, whatever strings it quotes. Others may quote a program.
std::string Tidied(std::string_view text, const Status& status) {
  const bool is_about_input = absl::IsInvalidArgument(status) || absl::IsUnimplemented(status);
  return Printable(text, is_about_input ? "" : "\n\t");
}

}  // namespace

Status At(Location location, Status status) {
  if (!status.ok() && location.line > 0 && !status.GetPayload(kLocationPayload)) {
    const absl::string_view bytes(reinterpret_cast<const char*>(&location), sizeof location);
    status.SetPayload(kLocationPayload, absl::Cord(bytes));
  }
  return status;
}

Status WithHint(Status status, std::string_view hint) {
  if (!status.ok() && !status.GetPayload(kHintPayload)) {
    status.SetPayload(kHintPayload, absl::Cord(std::string(hint)));
  }
  return status;
}

Status Within(std::string_view context, const Status& error) {
  if (error.ok()) return error;
  Status longer = ErrorMaker{error.code()}("{}: {}", context, Message(error));
  error.ForEachPayload([&](auto url, const auto& payload) { longer.SetPayload(url, payload); });
  return longer;
}

Location LocationOf(const Status& status) {
  Location location;
  if (const auto payload = status.GetPayload(kLocationPayload)) {
    std::memcpy(&location, std::string(*payload).data(), sizeof location);
  }
  return location;
}

std::string HintOf(const Status& status) {
  const auto payload = status.GetPayload(kHintPayload);
  return payload ? std::string(*payload) : "";
}

std::string Render(const Status& status, std::string_view file, std::string_view text,
                   std::string_view severity) {
  const Location location = LocationOf(status);
  std::string out = Printable(file);
  if (location.line > 0) out += fmt::format(":{}:{}", location.line, location.column);
  out +=
      fmt::format("{}{}: {}", out.empty() ? "" : ": ", severity, Tidied(Message(status), status));
  if (location.line > 0) {
    const std::string_view line = LineOf(text, location.line);
    if (!line.empty()) out += Quote(line, location.column);
  }
  if (const std::string hint = HintOf(status); !hint.empty()) {
    out += "\n  hint: " + Tidied(hint, status);
  }
  return out;
}

}  // namespace hlod
