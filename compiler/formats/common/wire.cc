// Reads the tag and the length of a message's first field.
#include "compiler/formats/common/wire.h"

#include <cstdint>

#include <google/protobuf/io/coded_stream.h>

namespace hlod::formats {

std::optional<FirstField> FindFirstField(std::string_view bytes) {
  constexpr char kTag = 0x0A;
  constexpr size_t kMaxLengthBytes = 5;
  if (!bytes.starts_with(kTag)) return std::nullopt;
  const std::string_view head = bytes.substr(1, kMaxLengthBytes);
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(head.data()),
                                            static_cast<int>(head.size()));
  uint64_t length = 0;
  if (!in.ReadVarint64(&length)) return std::nullopt;
  bytes.remove_prefix(1 + in.CurrentPosition());
  const std::string_view contents = bytes.substr(0, length);
  return FirstField{contents, bytes.substr(contents.size()), contents.size() == length};
}

bool StartsWithControl(std::string_view bytes) {
  if (bytes.empty()) return false;
  const auto byte = static_cast<unsigned char>(bytes[0]);
  return byte < '\t' || (byte > '\r' && byte < ' ');
}

}  // namespace hlod::formats
