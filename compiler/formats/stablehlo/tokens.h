// The tokens in which MLIR differs from HLO text, and ways to pass over a value unread.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "compiler/formats/common/scanner.h"
#include "compiler/formats/stablehlo/syntax.h"

namespace hlod::formats::stablehlo {

// Goes back to a piece of the text that was passed over.
inline void Revisit(Scanner& in, std::string_view piece) {
  in.MoveTo(std::to_address(piece.begin()));
}

// The letters, digits and `_$.` that come next, if any.
std::string_view ReadIdentifier(Scanner& in);
// "%3", "#loc7", "!tuple", "^bb0": the sigil and the name that must follow it.
std::string_view ReadSigilName(Scanner& in, char sigil);
// What stands between double quotes, with its escapes as they are.
std::string_view ReadQuoted(Scanner& in);
// An identifier, or the same in quotes.
std::string_view ReadKey(Scanner& in);
// The bytes of "a \22b\22", of @name or of @"name".
std::string ReadString(Scanner& in);
std::string Unescape(std::string_view quoted);

// A word with the `<...>` that touches it, a string, or all up to the matching bracket.
std::string_view SkipTerm(Scanner& in);
// All up to the next comma or closing bracket that is not inside brackets.
std::string_view SkipValue(Scanner& in);
// "loc(...)", if that comes next.
std::string_view SkipLoc(Scanner& in);

// Appends the entries of "{a = 1 : i32, b}", or of the same in `<>`.
void ReadDictionary(Scanner& in, Dictionary& entries, bool is_discardable);

// The value of a hexadecimal digit, or -1.
inline int HexDigit(char c) {
  if (IsDigit(c)) return c - '0';
  return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

}  // namespace hlod::formats::stablehlo
