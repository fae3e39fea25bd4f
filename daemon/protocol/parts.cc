// Writes each part after its length.
#include "daemon/protocol/parts.h"

#include <cstdint>
#include <cstring>
#include <string>

namespace hlod {

Bytes PackParts(std::span<const std::string_view> parts) {
  size_t total = 0;
  for (const std::string_view part : parts) total += sizeof(uint64_t) + part.size();
  std::string packed;
  packed.reserve(total);
  for (const std::string_view part : parts) {
    const uint64_t size = part.size();
    packed.append(reinterpret_cast<const char*>(&size), sizeof size).append(part);
  }
  return Bytes(std::move(packed));
}

std::optional<std::vector<Bytes>> UnpackParts(const Bytes& packed) {
  std::vector<Bytes> parts;
  for (size_t offset = 0; offset < packed.size();) {
    uint64_t size = 0;
    if (packed.size() - offset < sizeof size) return std::nullopt;
    std::memcpy(&size, &packed.view()[offset], sizeof size);
    offset += sizeof size;
    if (packed.size() - offset < size) return std::nullopt;
    parts.push_back(packed.Slice(offset, size));
    offset += size;
  }
  return parts;
}

}  // namespace hlod
