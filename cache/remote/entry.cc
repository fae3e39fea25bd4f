// Compresses and seals a record for a remote cache, and checks one that comes back.
#include "cache/remote/entry.h"

#include <algorithm>

#include <openssl/crypto.h>
#include <zstd.h>

#include "cache/encoding.h"

namespace hlod {
namespace {

constexpr std::string_view kEntryMagic = "hlodrmte";
constexpr std::string_view kNameMagic = "hlodname";
constexpr uint64_t kVersion = 1;
constexpr size_t kSealBytes = sizeof(Digest::bytes);

// RFC 2104. OpenSSL's own would link all of its providers, and spend milliseconds starting them.
Digest Hmac(std::string_view secret, std::string_view message) {
  constexpr size_t kBlockBytes = 64;
  std::string key(secret);
  if (key.size() > kBlockBytes) key = Digest::Of(secret).view();
  key.resize(kBlockBytes, '\0');
  const auto hash = [&key](char pad, std::string_view rest) {
    std::string block = key;
    for (char& byte : block) byte ^= pad;
    return Digest::Of(block.append(rest));
  };
  return hash(0x5c, hash(0x36, message).view());
}

std::string Heading(std::string_view magic, const RecordId& id) {
  Encoder encoder;
  encoder.Raw(magic).Number(kVersion).Number(static_cast<uint64_t>(id.kind));
  return encoder.Raw(id.key.view()).Take();
}

StatusOr<std::string> Compress(std::string_view body) {
  std::string frame(ZSTD_compressBound(body.size()), '\0');
  const size_t size =
      ZSTD_compress(frame.data(), frame.size(), body.data(), body.size(), ZSTD_CLEVEL_DEFAULT);
  if (ZSTD_isError(size) != 0) return Internal("cannot compress: {}", ZSTD_getErrorName(size));
  frame.resize(size);
  return frame;
}

StatusOr<Bytes> Decompress(std::string_view frame) {
  // The values that stand for an error and for an unknown size are above the limit too.
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size <= kMaxSharedBytes) {
    std::string body(size, '\0');
    if (ZSTD_decompress(body.data(), size, frame.data(), frame.size()) == size) {
      return Bytes(std::move(body));
    }
  }
  return DataLoss("an entry's body is malformed");
}

}  // namespace

Digest EntryFormat::SealOf(std::string_view bytes) const {
  const Digest digest = Digest::Of(bytes);
  return secret_.empty() ? digest : Hmac(secret_, digest.view());
}

Digest EntryFormat::NameOf(const RecordId& id) const {
  return SealOf(Heading(kNameMagic, id) + prefix_);
}

StatusOr<std::string> EntryFormat::Encode(const Record& record) const {
  ASSIGN_OR_RETURN(const std::string frame, Compress(record.body.view()));
  std::string entry =
      Encoder().Raw(Heading(kEntryMagic, record.id)).String(record.metadata).String(frame).Take();
  entry += SealOf(entry).view();
  return entry;
}

StatusOr<Record> EntryFormat::Decode(std::string_view entry, const RecordId& id) const {
  // Nothing is read before the seal has vouched for it.
  const std::string_view sealed =
      entry.substr(0, entry.size() - std::min(entry.size(), kSealBytes));
  if (sealed.empty() ||
      CRYPTO_memcmp(SealOf(sealed).bytes.data(), &entry[sealed.size()], kSealBytes) != 0) {
    return DataLoss("an entry does not match its {}", secret_.empty() ? "digest" : "signature");
  }
  Decoder decoder(sealed);
  const std::string heading = Heading(kEntryMagic, id);
  if (decoder.Raw(heading.size()) != heading) return DataLoss("an entry is that of another key");
  Record record{.id = id, .metadata = std::string(decoder.String())};
  ASSIGN_OR_RETURN(record.body, Decompress(decoder.String()));
  return record;
}

}  // namespace hlod
