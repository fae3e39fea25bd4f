// SHA-256 from OpenSSL's libcrypto.
#include "support/digest.h"

#include <charconv>

// The EVP interface would link all of OpenSSL's providers and spend milliseconds starting them.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <absl/strings/escaping.h>
#include <openssl/sha.h>

namespace hlod {

struct Hasher::State {
  SHA256_CTX context;
};

Digest Digest::Of(std::string_view data) {
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, data.data(), data.size());
  Digest digest;
  SHA256_Final(reinterpret_cast<unsigned char*>(digest.bytes.data()), &context);
  return digest;
}

std::optional<Digest> Digest::FromHex(std::string_view hex) {
  Digest digest;
  if (hex.size() != 2 * digest.bytes.size()) return std::nullopt;
  for (size_t i = 0; i < digest.bytes.size(); ++i) {
    const char* pair = &hex[2 * i];
    uint8_t byte = 0;
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return std::nullopt;
    digest.bytes[i] = static_cast<char>(byte);
  }
  return digest;
}

std::string Digest::Hex() const { return absl::BytesToHexString({bytes.data(), bytes.size()}); }

Hasher::Hasher() : state_(std::make_unique<State>()) { SHA256_Init(&state_->context); }

Hasher::~Hasher() = default;

Hasher& Hasher::Add(std::string_view field) {
  Add(static_cast<int64_t>(field.size()));
  SHA256_Update(&state_->context, field.data(), field.size());
  return *this;
}

Hasher& Hasher::Add(int64_t field) {
  SHA256_Update(&state_->context, &field, sizeof field);
  return *this;
}

Digest Hasher::Finish() {
  Digest digest;
  SHA256_Final(reinterpret_cast<unsigned char*>(digest.bytes.data()), &state_->context);
  return digest;
}

}  // namespace hlod
