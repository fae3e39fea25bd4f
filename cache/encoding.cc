// Writes and reads big-endian fields, and seals them with XXH3.
#include "cache/encoding.h"

#include <algorithm>

#include <xxhash.h>

namespace hlod {

uint64_t Checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Encoder& Encoder::Number(uint64_t number) {
  for (int shift = 56; shift >= 0; shift -= 8) bytes_ += static_cast<char>(number >> shift);
  return *this;
}

Encoder& Encoder::Raw(std::string_view bytes) {
  bytes_ += bytes;
  return *this;
}

Decoder Decoder::OfSealed(std::string_view bytes) {
  const size_t size = bytes.size() - std::min(bytes.size(), kNumberBytes);
  Decoder decoder(bytes.substr(0, size));
  Decoder seal(bytes.substr(size));
  decoder.ok_ = seal.Number() == Checksum(decoder.rest_) && seal.ok();
  return decoder;
}

uint64_t Decoder::Number() {
  uint64_t number = 0;
  for (const char byte : Raw(kNumberBytes)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

std::string_view Decoder::Raw(size_t size) {
  ok_ = ok_ && size <= rest_.size();
  if (!ok_) return {};
  const std::string_view bytes = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return bytes;
}

Digest Decoder::RawDigest() {
  Digest digest;
  std::ranges::copy(Raw(digest.bytes.size()), digest.bytes.begin());
  return digest;
}

}  // namespace hlod
