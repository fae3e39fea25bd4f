// Splits PTX into words and single punctuation marks. A word keeps its dots, so that
// `ld.global.f32` and `%tid.x` are one token each.
#pragma once

#include <cstddef>
#include <string_view>

namespace hlod::emulator {

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { Next(); }

  // Empty at the end of the text.
  std::string_view Peek() const { return token_; }
  int line() const { return line_; }

  std::string_view Next();
  bool Take(std::string_view token) {
    if (token_ != token) return false;
    Next();
    return true;
  }
  void SkipLine();

 private:
  void SkipSpaceAndComments();
  size_t TokenEnd() const;

  std::string_view text_;
  std::string_view token_;
  size_t position_ = 0;
  int line_ = 1;
};

}  // namespace hlod::emulator
