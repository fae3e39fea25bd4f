// Skips blanks and comments, and finds where each token ends.
#include "gpu/emulator/ptx/lexer.h"

#include <algorithm>
#include <array>

namespace hlod::emulator {
namespace {

constexpr std::array<bool, 256> kInWord = [] {
  std::array<bool, 256> table{};
  for (const unsigned char c : std::string_view("0123456789_$%.")) table[c] = true;
  for (int letter = 0; letter < 26; ++letter) table['a' + letter] = table['A' + letter] = true;
  return table;
}();

}  // namespace

std::string_view Lexer::Next() {
  const std::string_view previous = token_;
  SkipSpaceAndComments();
  token_ = text_.substr(position_, TokenEnd() - position_);
  position_ += token_.size();
  return previous;
}

void Lexer::SkipLine() {
  const int line = line_;
  while (line_ == line && !token_.empty()) Next();
}

void Lexer::SkipSpaceAndComments() {
  while (position_ < text_.size()) {
    const char c = text_[position_];
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n' || c == '\0') {
      line_ += c == '\n';
      ++position_;
    } else if (text_.substr(position_).starts_with("//")) {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (text_.substr(position_).starts_with("/*")) {
      const size_t end = std::min(text_.find("*/", position_ + 2), text_.size() - 2) + 2;
      line_ += std::count(text_.begin() + position_, text_.begin() + end, '\n');
      position_ = end;
    } else {
      return;
    }
  }
}

size_t Lexer::TokenEnd() const {
  if (position_ == text_.size()) return position_;
  if (text_[position_] == '"') {
    return std::min(text_.find('"', position_ + 1), text_.size() - 1) + 1;
  }
  size_t end = position_;
  while (end < text_.size()) {
    if (kInWord[static_cast<unsigned char>(text_[end])]) {
      ++end;
    } else if (text_.substr(end).starts_with("::")) {
      end += 2;
    } else {
      break;
    }
  }
  return std::max(end, position_ + 1);
}

}  // namespace hlod::emulator
