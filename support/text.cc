// Decodes through iconv, splits, and hides control characters.
#include "support/text.h"

#include <algorithm>
#include <bit>

#include <absl/cleanup/cleanup.h>
#include <iconv.h>

#include "support/diagnostic.h"
#include "support/files.h"

namespace hlod {
namespace {

using namespace std::string_view_literals;

struct Encoding {
  std::string_view mark;
  const char* name;
};

constexpr Encoding kEncodings[] = {{"\xEF\xBB\xBF", "UTF-8"},
                                   {"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                   {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                   {"\xFF\xFE", "UTF-16LE"},
                                   {"\xFE\xFF", "UTF-16BE"}};

const Encoding* MarkedEncoding(std::string_view bytes) {
  for (const Encoding& encoding : kEncodings) {
    if (bytes.starts_with(encoding.mark)) return &encoding;
  }
  return nullptr;
}

// The UTF-8 sequence that the text starts with, or else its first byte.
std::string_view FirstCharacter(std::string_view text) {
  const size_t length = std::countl_one(static_cast<unsigned char>(text[0]));
  const auto continues = [](char byte) { return (byte & 0xC0) == 0x80; };
  const bool is_sequence = length >= 2 && length <= std::min<size_t>(4, text.size()) &&
                           std::ranges::all_of(text.substr(1, length - 1), continues);
  return text.substr(0, is_sequence ? length : 1);
}

// U+0080 to U+009F count, encoded or as bare bytes: terminals take one of them for `ESC [`.
bool IsControl(std::string_view character) {
  const auto last = static_cast<unsigned char>(character.back());
  return (character.size() == 1 || character[0] == '\xC2') &&
         (last < ' ' || (last >= 0x7F && last < 0xA0));
}

}  // namespace

bool HasByteOrderMark(std::string_view bytes) { return MarkedEncoding(bytes) != nullptr; }

StatusOr<std::string> DecodeText(std::string_view bytes) {
  const Encoding* encoding = MarkedEncoding(bytes);
  if (encoding == nullptr) return std::string(bytes);
  const std::string_view body = bytes.substr(encoding->mark.size());
  if (encoding == kEncodings) return std::string(body);

  iconv_t converter = iconv_open("UTF-8", encoding->name);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return Unimplemented("this system cannot decode {}; save the file as UTF-8", encoding->name);
  }
  const absl::Cleanup close = [converter] { iconv_close(converter); };
  std::string text(body.size() / 2 * 3, '\0');
  char* in = const_cast<char*>(body.data());
  char* out = text.data();
  size_t unread = body.size();
  size_t room = text.size();
  iconv(converter, &in, &unread, &out, &room);
  if (unread > 0) {
    return InvalidArgument("the {} text is damaged or cut short at byte {}", encoding->name,
                           bytes.size() - unread);
  }
  text.resize(text.size() - room);
  return text;
}

StatusOr<std::string> ReadTextFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  StatusOr<std::string> text = DecodeText(bytes);
  if (text.ok()) return text;
  return Within("cannot read " + path, text.status());
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    pieces.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(pieces.back().size() + 1, text.size()));
  }
  return pieces;
}

std::string Printable(std::string_view text, std::string_view kept) {
  std::string printable;
  while (!text.empty()) {
    const std::string_view character = FirstCharacter(text);
    const bool hidden = IsControl(character) && kept.find(character) == std::string_view::npos;
    printable += hidden ? "?" : character;
    text.remove_prefix(character.size());
  }
  return printable;
}

}  // namespace hlod
