// Blanks, comments, names, numbers and strings, and the line of a position.
#include "compiler/formats/common/scanner.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include <absl/strings/escaping.h>

#include "compiler/formats/common/limits.h"

namespace hlod::formats {
namespace {

bool IsBlank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

}  // namespace

std::string Quoted(std::string_view bytes) {
  return '"' + absl::CEscape({bytes.data(), bytes.size()}) + '"';
}

std::string Excerpt(std::string_view bytes) {
  constexpr size_t kLength = 80;
  std::string out = "`";
  for (const char c : bytes.substr(0, kLength)) {
    const auto byte = static_cast<unsigned char>(c);
    out += byte >= ' ' && byte <= '~' ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
  }
  return out + (bytes.size() > kLength ? "...`" : "`");
}

Scanner::Scanner(std::string_view text, int64_t max_nesting)
    : begin_(text.data()),
      next_(begin_),
      end_(begin_ + text.size()),
      max_nesting_(max_nesting),
      counted_(begin_),
      line_start_(begin_) {}

void Scanner::Check(Position where, const Status& status) {
  if (status.ok() || !ok()) return;
  status_ = At(LocationOf(where), status);
  next_ = end_;
}

void Scanner::FailExpected(std::string_view what) {
  if (!ok()) return;
  if (AtEnd()) {
    // The place to show is after the last token, not on the empty line below it.
    Position last = end_;
    while (last != begin_ && IsBlank(last[-1])) --last;
    return Check(last, InvalidArgument("expected {}, found the end of the file", what));
  }
  const Position start = next_;
  const std::string_view word = Word();
  const std::string_view found = word.empty() ? std::string_view(start, 1) : word;
  Check(start, InvalidArgument("expected {}, found {}", what, Excerpt(found)));
}

Location Scanner::LocationOf(Position position) {
  if (position < counted_) {
    counted_ = line_start_ = begin_;
    line_ = 1;
  }
  while (counted_ != position) {
    const auto* newline = static_cast<Position>(std::memchr(counted_, '\n', position - counted_));
    if (newline == nullptr) break;
    counted_ = line_start_ = newline + 1;
    ++line_;
  }
  counted_ = position;
  return {line_, position - line_start_ + 1};
}

void Scanner::SkipBlanksAndComments() {
  do {
    while (next_ != end_ && IsBlank(*next_)) ++next_;
  } while (SkipComment());
}

bool Scanner::SkipComment() {
  const std::string_view text(next_, end_);
  if (text.starts_with("//")) {
    next_ = std::find_if(next_, end_, [](char c) { return c == '\n' || c == '\r'; });
    return true;
  }
  if (!text.starts_with("/*")) return false;
  const size_t close = text.find("*/", 2);
  if (close == std::string_view::npos) {
    Check(next_, InvalidArgument("this comment is never closed"));
    return false;
  }
  next_ += close + 2;
  return true;
}

bool Scanner::Accept(std::string_view symbol) {
  if (!rest().starts_with(symbol)) return false;
  next_ += symbol.size();
  return true;
}

bool Scanner::AcceptWord(std::string_view word) {
  const std::string_view text = rest();
  if (!text.starts_with(word)) return false;
  if (text.size() > word.size() && IsNameCharacter(text[word.size()])) return false;
  next_ += word.size();
  return true;
}

void Scanner::Expect(std::string_view symbol) {
  if (!Accept(symbol)) FailExpected(Excerpt(symbol));
}

std::string_view Scanner::Word() {
  const Position start = position();
  next_ = std::find_if_not(start, end_, [](char c) { return IsNameCharacter(c); });
  return {start, next_};
}

std::string_view Scanner::Name(std::string_view what) {
  Accept('%');
  const std::string_view word = Word();
  if (word.empty()) FailExpected(what);
  return word;
}

int64_t Scanner::Integer() {
  const Position start = position();
  int64_t value = 0;
  const auto [stop, error] = std::from_chars(start, end_, value);
  if (error == std::errc()) {
    next_ = stop;
  } else if (error == std::errc::result_out_of_range) {
    Check(start, InvalidArgument("{} does not fit in 64 bits", Excerpt({start, stop})));
  } else {
    FailExpected("an integer");
  }
  return value;
}

bool Scanner::Boolean() {
  if (AcceptWord("true")) return true;
  if (!AcceptWord("false")) FailExpected("`true` or `false`");
  return false;
}

void Scanner::SkipString() {
  for (Position at = next_ + 1; at != end_; ++at) {
    if (*at == '"') {
      next_ = at + 1;
      return;
    }
    if (*at == '\\' && at + 1 != end_) ++at;
  }
  Check(next_, InvalidArgument("this string is never closed"));
}

std::string Scanner::String() {
  if (Peek() != '"') {
    FailExpected("a string");
    return "";
  }
  const Position start = next_;
  SkipString();
  if (!ok()) return "";
  const std::string_view escaped(start + 1, next_ - 1);
  if (escaped.find('\\') == std::string_view::npos) return std::string(escaped);
  std::string bytes;
  if (!absl::CUnescape({escaped.data(), escaped.size()}, &bytes)) {
    Check(start, InvalidArgument("this string has an escape that is not one of C's"));
  }
  return bytes;
}

std::string_view Scanner::PlainString() {
  const std::string_view text = rest();
  const bool is_quoted = text.starts_with('\'') || text.starts_with('"');
  const size_t close = is_quoted ? text.find(text[0], 1) : std::string_view::npos;
  if (close == std::string_view::npos) {
    FailExpected("a string");
    return {};
  }
  next_ += close + 1;
  return text.substr(1, close - 1);
}

Dims Scanner::Integers(char open, char close) {
  Dims values;
  List(open, close, [&] {
    constexpr size_t kUsualLength = 4;
    values.reserve(kUsualLength);
    values.push_back(Integer());
  });
  return values;
}

void Scanner::SkipBrackets() {
  const Position start = next_;
  int64_t depth = 0;
  while (next_ != end_) {
    const char c = *next_;
    if (c == '"') {
      SkipString();
    } else if (c != '/' || !SkipComment()) {
      if (!ok()) return;
      ++next_;
      if (c == '{' || c == '[' || c == '(') ++depth;
      if ((c == '}' || c == ']' || c == ')') && --depth == 0) return;
    }
  }
  Check(start, InvalidArgument("this `{}` is never closed", *start));
}

std::string_view Scanner::RawValue() {
  const char first = Peek();
  const Position start = next_;
  if (first == '"') {
    SkipString();
  } else if (first == '{' || first == '[' || first == '(') {
    SkipBrackets();
  } else {
    Name("a value");
  }
  return ok() ? std::string_view(start, next_) : std::string_view();
}

Scanner::Level::Level(Scanner& scanner) : scanner_(scanner) {
  if (++scanner.nesting_ > scanner.max_nesting_) {
    scanner.Check(scanner.position(), NestedTooDeeply(scanner.max_nesting_));
  }
}

}  // namespace hlod::formats
