// Reads MLIR's names, strings and dictionaries, and skips values.
#include "compiler/formats/stablehlo/tokens.h"

#include <algorithm>

namespace hlod::formats::stablehlo {
namespace {

bool IsIdentifierCharacter(char c) {
  return IsLetter(c) || IsDigit(c) || c == '_' || c == '.' || c == '$';
}
bool IsOpening(char c) { return c == '(' || c == '[' || c == '{' || c == '<'; }
bool IsClosing(char c) { return c == ')' || c == ']' || c == '}' || c == '>'; }

// The position of the quote that closes the string at `open`, or npos. A constant's data is a
// string of any length, so this searches rather than steps.
size_t EndOfString(std::string_view text, size_t open) {
  size_t close = open;
  while ((close = text.find('"', close + 1)) != std::string_view::npos) {
    const size_t backslashes = close - 1 - text.find_last_not_of('\\', close - 1);
    if (backslashes % 2 == 0) break;
  }
  return close;
}

std::string_view Take(Scanner& in, size_t length) {
  const std::string_view taken = in.rest().substr(0, length);
  in.MoveTo(std::to_address(taken.end()));
  return taken;
}

enum class Until : uint8_t { kGroupEnds, kValueEnds };

std::string_view SkipBalanced(Scanner& in, Until until) {
  const std::string_view text = in.rest();
  int64_t depth = 0;
  size_t length = 0;  // Without trailing blanks.
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const char next = at + 1 < text.size() ? text[at + 1] : '\0';
    if (depth == 0 && (c == ',' || IsClosing(c))) return Take(in, length);
    if (c == '"') {
      at = EndOfString(text, at);
    } else if (c == '/' && next == '/') {
      at = text.find_first_of("\r\n", at);
    } else if (c == '-' && next == '>') {
      ++at;
    } else if (IsOpening(c)) {
      ++depth;
    } else if (IsClosing(c) && --depth == 0 && until == Until::kGroupEnds) {
      return Take(in, at + 1);
    }
    if (at == std::string_view::npos) break;
    if (c > ' ' && c != '/') length = at + 1;
  }
  in.Check(text, InvalidArgument("the file ends inside this value"));
  return in.rest();
}

}  // namespace

std::string_view ReadIdentifier(Scanner& in) {
  const std::string_view text = in.rest();
  return Take(in, std::ranges::find_if_not(text, IsIdentifierCharacter) - text.begin());
}

std::string_view ReadSigilName(Scanner& in, char sigil) {
  const std::string_view text = in.rest();
  const auto is_in_name = [](char c) { return IsIdentifierCharacter(c) || c == '-'; };
  if (text.size() < 2 || text[0] != sigil || !is_in_name(text[1])) {
    in.FailExpected(fmt::format("a name that starts with `{}`", sigil));
    return in.rest();
  }
  return Take(in, std::find_if_not(text.begin() + 1, text.end(), is_in_name) - text.begin());
}

std::string_view ReadQuoted(Scanner& in) {
  if (in.Peek() != '"') {
    in.FailExpected("a string");
    return in.rest();
  }
  const size_t close = EndOfString(in.rest(), 0);
  if (close != std::string_view::npos) return Take(in, close + 1).substr(1, close - 1);
  in.Check(in.position(), InvalidArgument("this string is never closed"));
  return in.rest();
}

std::string_view ReadKey(Scanner& in) {
  if (in.Peek() == '"') return ReadQuoted(in);
  const std::string_view key = ReadIdentifier(in);
  if (key.empty()) in.FailExpected("a name");
  return key;
}

std::string Unescape(std::string_view quoted) {
  std::string bytes;
  bytes.reserve(quoted.size());
  for (size_t at = 0; at < quoted.size(); ++at) {
    if (quoted[at] != '\\' || at + 1 == quoted.size()) {
      bytes += quoted[at];
      continue;
    }
    const char c = quoted[++at];
    if (HexDigit(c) >= 0 && at + 1 < quoted.size() && HexDigit(quoted[at + 1]) >= 0) {
      bytes += static_cast<char>(HexDigit(c) * 16 + HexDigit(quoted[++at]));
    } else if (c == 'n' || c == 't') {
      bytes += c == 'n' ? '\n' : '\t';
    } else {
      bytes += c;
    }
  }
  return bytes;
}

std::string ReadString(Scanner& in) {
  if (!in.Accept('@') || in.Peek() == '"') return Unescape(ReadQuoted(in));
  return std::string(ReadKey(in));
}

std::string_view SkipTerm(Scanner& in) {
  if (IsOpening(in.Peek())) return SkipBalanced(in, Until::kGroupEnds);
  const Scanner::Position start = in.position();
  if (!in.Accept('@') && !in.Accept('#') && !in.Accept('!')) in.Accept('-');
  const bool is_quoted = in.Peek() == '"';
  const std::string_view word = is_quoted ? ReadQuoted(in) : ReadIdentifier(in);
  if (word.empty() && !is_quoted) in.FailExpected("a value");
  Scanner::Position stop = std::to_address(word.end()) + (is_quoted && in.ok());
  if (in.PeekTouching() == '<') stop = std::to_address(SkipBalanced(in, Until::kGroupEnds).end());
  return {start, stop};
}

std::string_view SkipValue(Scanner& in) {
  const std::string_view value = SkipBalanced(in, Until::kValueEnds);
  if (value.empty()) in.FailExpected("a value");
  return value;
}

std::string_view SkipLoc(Scanner& in) {
  const Scanner::Position start = in.position();
  if (!in.AcceptWord("loc")) return {};
  if (in.Peek() != '(') in.FailExpected("`(`");
  return {start, std::to_address(SkipTerm(in).end())};
}

void ReadDictionary(Scanner& in, Dictionary& entries, bool is_discardable) {
  const bool is_angled = in.Peek() == '<';
  in.List(is_angled ? '<' : '{', is_angled ? '>' : '}', [&] {
    if (is_angled && in.Peek() == '>') return;  // After a last comma.
    const std::string_view key = ReadKey(in);
    const std::string_view value = in.Accept('=') ? SkipValue(in) : key.substr(key.size());
    entries.push_back({key, value, is_discardable});
  });
}

}  // namespace hlod::formats::stablehlo
