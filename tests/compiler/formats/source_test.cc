// Encodings and compression are undone, within limits.
#include "compiler/formats/source.h"

#include <gtest/gtest.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "tests/compiler/formats/reading.h"
#include "tests/util/status_matchers.h"

namespace hlod::formats {
namespace {

using testing::HasSubstr;

std::string Gzip(std::string_view bytes) {
  std::string out(bytes.size() + 100, '\0');
  z_stream stream = {.next_in = reinterpret_cast<const Bytef*>(bytes.data()),
                     .avail_in = static_cast<uInt>(bytes.size()),
                     .next_out = reinterpret_cast<Bytef*>(out.data()),
                     .avail_out = static_cast<uInt>(out.size())};
  deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

std::string Zstd(std::string_view bytes) {
  std::string out(ZSTD_compressBound(bytes.size()), '\0');
  out.resize(ZSTD_compress(out.data(), out.size(), bytes.data(), bytes.size(), 1));
  return out;
}

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string out;
  for (const char16_t unit : text) {
    const auto low = static_cast<char>(unit);
    const auto high = static_cast<char>(unit >> 8);
    out += big_endian ? std::string{high, low} : std::string{low, high};
  }
  return out;
}

TEST(SourceTest, UndoesEncodingsAndCompression) {
  const std::string text = "HloModule m // \u00e9\u4e16\U0001F600\r\n";
  const std::u16string wide = u"HloModule m // \u00e9\u4e16\U0001F600\r\n";
  const struct {
    std::string_view why;
    std::string bytes;
  } kCases[] = {
      {"a byte-order mark", "\xEF\xBB\xBF" + text},
      {"PowerShell", Utf16(u"\uFEFF" + wide, false)},
      {"big-endian", Utf16(u"\uFEFF" + wide, true)},
      {"gzip", Gzip(text)},
      {"gzip, in two members", Gzip(text.substr(0, 5)) + Gzip(text.substr(5))},
      {"zstd, in two frames", Zstd(text.substr(0, 5)) + Zstd(text.substr(5))},
      {"compressed UTF-16", Zstd(Utf16(u"\uFEFF" + wide, false))},
  };
  for (const auto& [why, bytes] : kCases) {
    ASSERT_OK_AND_ASSIGN(const Source source, DecodeSource("m.hlo", bytes));
    EXPECT_EQ(source.contents, text) << why;
    EXPECT_TRUE(source.is_text) << why;
  }
}

TEST(SourceTest, DoesNotCopyPlainText) {
  const std::string_view text = "\nHloModule m // \x1b[0m";
  ASSERT_OK_AND_ASSIGN(const Source source, DecodeSource("m.hlo", text));
  EXPECT_EQ(source.contents.data(), text.data());
  EXPECT_TRUE(source.is_text);
}

TEST(SourceTest, ReadsACompressedProto) {
  const std::string proto = DataFile("every_attribute.pb");
  EXPECT_THAT(ReadKey(Gzip(proto)), IsOkAndHolds(ReadKey(proto).value()));
}

TEST(SourceTest, StopsAtTheLimit) {
  const std::string text(200'000, ' ');
  for (const std::string& bytes :
       {text, Gzip(text), Zstd(text), Zstd(" ") + Zstd(text.substr(1))}) {
    EXPECT_OK(DecodeSource("m.hlo", bytes, {.max_module_bytes = 200'000}));
    EXPECT_THAT(DecodeSource("m.hlo", bytes, {.max_module_bytes = 199'999}),
                StatusIs(StatusCode::kResourceExhausted,
                         "the module is larger than the limit of 199999 bytes"));
  }
}

TEST(SourceTest, NamesDamage) {
  const std::string text = DataFile("every_attribute.hlo");
  const struct {
    std::string bytes;
    std::string message;
  } kCases[] = {
      {Gzip(text).substr(0, 100), "the gzip data is cut short"},
      {Zstd(text).substr(0, 100), "the zstd data is cut short"},
      {Gzip(text) + "more", "the gzip data is damaged"},
      {Zstd(text) + "more and more", "the zstd data is damaged"},
      {"\xFF\xFEx", "the UTF-16LE text is damaged or cut short at byte 2"},
  };
  for (const auto& [bytes, message] : kCases) {
    EXPECT_THAT(DecodeSource("m.hlo", bytes),
                StatusIs(StatusCode::kInvalidArgument, HasSubstr(message)));
  }
}

}  // namespace
}  // namespace hlod::formats
