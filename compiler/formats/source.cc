// Decompresses within a limit, and tells text from a binary message.
#include "compiler/formats/source.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include <absl/cleanup/cleanup.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "compiler/formats/common/wire.h"
#include "support/diagnostic.h"
#include "support/text.h"

namespace hlod::formats {
namespace {

constexpr std::string_view kGzipMagic = "\x1F\x8B";
constexpr std::string_view kZstdMagic = "\x28\xB5\x2F\xFD";
constexpr size_t kChunkSize = size_t{1} << 16;

// The pieces that a decompressor gives, up to a limit.
class Output {
 public:
  explicit Output(int64_t limit) : limit_(limit), chunk_(kChunkSize) {}

  char* chunk() { return chunk_.data(); }

  Status Keep(size_t size) {
    if (bytes_.size() + size > limit_) return ModuleTooLarge(limit_);
    bytes_.append(chunk_.data(), size);
    return OkStatus();
  }

  std::string Take() { return std::move(bytes_); }

 private:
  int64_t limit_;
  std::vector<char> chunk_;
  std::string bytes_;
};

StatusOr<std::string> Gunzip(std::string_view bytes, int64_t limit) {
  constexpr int kGzipWindowBits = 16 + MAX_WBITS;
  z_stream stream = {};
  if (inflateInit2(&stream, kGzipWindowBits) != Z_OK) return Internal("zlib did not start");
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  Output output(limit);
  while (true) {
    const size_t offered = std::min<size_t>(bytes.size(), std::numeric_limits<uInt>::max());
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(output.chunk());
    stream.avail_out = kChunkSize;
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result == Z_BUF_ERROR) return InvalidArgument("the gzip data is cut short");
    if (result != Z_OK && result != Z_STREAM_END) {
      return InvalidArgument("the gzip data is damaged: {}",
                             stream.msg ? stream.msg : zError(result));
    }
    bytes.remove_prefix(offered - stream.avail_in);
    RETURN_IF_ERROR(output.Keep(kChunkSize - stream.avail_out));
    if (result == Z_STREAM_END) {
      // Another member may follow, or the zeros that fill a block.
      if (bytes.find_first_not_of('\0') == std::string_view::npos) return output.Take();
      inflateReset(&stream);
    }
  }
}

StatusOr<std::string> Unzstd(std::string_view bytes, int64_t limit) {
  const auto declared = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (declared < ZSTD_CONTENTSIZE_ERROR && declared > static_cast<uint64_t>(limit)) {
    return ModuleTooLarge(limit);
  }
  ZSTD_DCtx* context = ZSTD_createDCtx();
  if (context == nullptr) return Internal("zstd did not start");
  const absl::Cleanup end = [&] { ZSTD_freeDCtx(context); };
  Output output(limit);
  ZSTD_inBuffer input = {bytes.data(), bytes.size(), 0};
  while (true) {
    ZSTD_outBuffer chunk = {output.chunk(), kChunkSize, 0};
    const size_t pending = ZSTD_decompressStream(context, &chunk, &input);
    if (ZSTD_isError(pending)) {
      return InvalidArgument("the zstd data is damaged: {}", ZSTD_getErrorName(pending));
    }
    RETURN_IF_ERROR(output.Keep(chunk.pos));
    if (input.pos < input.size) continue;
    if (pending == 0) return output.Take();
    if (chunk.pos < kChunkSize) return InvalidArgument("the zstd data is cut short");
  }
}

// A frame of data, or one of the skippable frames with which pzstd starts.
bool IsZstd(std::string_view bytes) {
  return bytes.starts_with(kZstdMagic) ||
         (bytes.size() >= 4 && (bytes[0] & 0xF0) == 0x50 && bytes.substr(1, 3) == "\x2A\x4D\x18");
}

// The tag of a message's first field is a newline, with which text may start as well. What tells
// them apart is that the module's name, inside up to two wrappers, is followed by another tag.
bool IsText(std::string_view bytes) {
  constexpr size_t kSample = 64;
  if (bytes.substr(0, kSample).find('\0') != std::string_view::npos) return false;
  for (int depth = 0; depth <= kMaxWrappers; ++depth) {
    if (StartsWithControl(bytes)) return false;
    const std::optional<FirstField> field = FindFirstField(bytes);
    if (!field) break;
    if (StartsWithControl(bytes.substr(1)) || StartsWithControl(field->rest)) return false;
    bytes = field->contents;
  }
  return true;
}

Status Replace(Source& source, StatusOr<std::string> decoded) {
  RETURN_IF_ERROR(decoded.status());
  source.storage = std::make_shared<const std::string>(*std::move(decoded));
  source.contents = *source.storage;
  return OkStatus();
}

}  // namespace

std::string Source::Render(const Status& status, std::string_view severity) const {
  return hlod::Render(status, name, is_text ? contents : "", severity);
}

StatusOr<Source> DecodeSource(std::string name, std::string_view bytes, const ReadLimits& limits) {
  const int64_t limit = limits.max_module_bytes;
  if (std::ssize(bytes) > limit) return ModuleTooLarge(limit);
  Source source = {.name = std::move(name), .contents = bytes};
  if (bytes.starts_with(kGzipMagic)) {
    RETURN_IF_ERROR(Replace(source, Gunzip(bytes, limit)));
  } else if (IsZstd(bytes)) {
    RETURN_IF_ERROR(Replace(source, Unzstd(bytes, limit)));
  }
  if (HasByteOrderMark(source.contents)) {
    RETURN_IF_ERROR(Replace(source, DecodeText(source.contents)));
  } else {
    source.is_text = IsText(source.contents);
  }
  return source;
}

}  // namespace hlod::formats
