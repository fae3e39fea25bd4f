// The tokens of HLO text, read on demand and in place. HLO has no one token grammar (`0x0` is a
// window's two sizes in one place and a number in another), so the caller says what it expects.
//
// The first failure is kept, and moves the scanner to the end of the text. Every loop then ends by
// itself, so a caller checks ok() only before it relies on what it has read.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "compiler/hlo/shape.h"
#include "support/diagnostic.h"
#include "support/status.h"

namespace hlod::formats {

inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }
inline bool IsLetter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
inline bool IsNameCharacter(char c) {
  return IsLetter(c) || IsDigit(c) || c == '_' || c == '.' || c == '-';
}

// The bytes as a string in double quotes, with C's escapes for all but printable ASCII.
std::string Quoted(std::string_view bytes);
// A piece of the input for a message: short, printable and in backquotes.
std::string Excerpt(std::string_view bytes);

class Scanner {
 public:
  using Position = const char*;

  Scanner(std::string_view text, int64_t max_nesting);

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }
  // Does nothing if `status` is OK, or after an earlier failure.
  void Check(Position where, const Status& status);
  // `token` is a piece of the text.
  void Check(std::string_view token, const Status& status) {
    Check(std::to_address(token.begin()), status);
  }
  // "expected <what>, found <the next token>"
  void FailExpected(std::string_view what);

  // Where the next token starts.
  Position position() {
    SkipBlanks();
    return next_;
  }
  void MoveTo(Position position) {
    if (ok()) next_ = position;
  }
  // From the next token on.
  std::string_view rest() { return {position(), end_}; }
  Position end() const { return end_; }
  bool AtEnd() { return position() == end_; }
  // Takes constant time on average for positions in ascending order.
  Location LocationOf(Position position);

  // The first character of the next token, or the very next character. '\0' at the end.
  char Peek() { return AtEnd() ? '\0' : *next_; }
  char PeekTouching() const { return next_ == end_ ? '\0' : *next_; }

  bool Accept(char c) {
    SkipBlanks();
    return AcceptTouching(c);
  }
  bool AcceptTouching(char c) {
    if (next_ == end_ || *next_ != c) return false;
    ++next_;
    return true;
  }
  bool Accept(std::string_view symbol);
  bool AcceptWord(std::string_view word);
  void Expect(char c) {
    if (!Accept(c)) FailExpected(fmt::format("`{}`", c));
  }
  void Expect(std::string_view symbol);

  // The characters of a name that come next, if any.
  std::string_view Word();
  // A word that must be there, after an optional `%`.
  std::string_view Name(std::string_view what);
  int64_t Integer();
  bool Boolean();
  std::string String();
  // In single or double quotes, with no escapes.
  std::string_view PlainString();
  // "{1,2,3}"
  Dims Integers(char open = '{', char close = '}');
  // Any value, as it is written: a word, a string, or all up to the matching bracket.
  std::string_view RawValue();

  // Items with commas between them, in brackets.
  template <typename ReadItem>
  void List(char open, char close, ReadItem read_item) {
    Expect(open);
    if (Accept(close)) return;
    do {
      read_item();
    } while (Accept(','));
    if (!Accept(close)) FailExpected(fmt::format("`,` or `{}`", close));
  }

  // One level of nesting while it lives. Whatever recurses holds one.
  class Level {
   public:
    explicit Level(Scanner& scanner);
    Level(const Level&) = delete;
    ~Level() { --scanner_.nesting_; }

   private:
    Scanner& scanner_;
  };

 private:
  void SkipBlanks() {
    if (next_ != end_ && *next_ == ' ') ++next_;
    if (next_ != end_ && (*next_ <= ' ' || *next_ == '/')) SkipBlanksAndComments();
  }
  void SkipBlanksAndComments();
  bool SkipComment();
  void SkipString();
  void SkipBrackets();

  Position begin_;
  Position next_;
  Position end_;
  int64_t max_nesting_;
  int64_t nesting_ = 0;
  Status status_;

  // Lines are counted up to here.
  Position counted_;
  Position line_start_;
  int64_t line_ = 1;
};

}  // namespace hlod::formats
