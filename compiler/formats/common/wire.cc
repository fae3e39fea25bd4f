#include "compiler/formats/common/wire.h"

#include <cstdint>

namespace hlod::formats {

std::optional<FirstField> FindFirstField(std::string_view bytes) {
  constexpr char kTag = 0x0A;
  constexpr size_t kMaxLengthBytes = 5;
  if (!bytes.starts_with(kTag)) return std::nullopt;
  uint64_t length = 0;
  for (size_t i = 1; i < bytes.size() && i <= kMaxLengthBytes; ++i) {
    length |= static_cast<uint64_t>(bytes[i] & 0x7F) << (7 * (i - 1));
    if ((bytes[i] & 0x80) != 0) continue;
    const std::string_view contents = bytes.substr(i + 1, length);
    return FirstField{contents, bytes.substr(i + 1 + contents.size()), contents.size() == length};
  }
  return std::nullopt;
}

bool StartsWithControl(std::string_view bytes) {
  if (bytes.empty()) return false;
  const auto byte = static_cast<unsigned char>(bytes[0]);
  return byte < '\t' || (byte > '\r' && byte < ' ');
}

}  // namespace hlod::formats
