// The header and the table as they are stored, and their checksums.
#include "gpu/artifact/container.h"

#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <utility>

#include <zlib.h>

#include "compiler/hlo/shape.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

constexpr int64_t kSectionAlignment = 64;
constexpr std::array<char, 8> kMagic = {'\x89', 'H', 'L', 'O', 'X', '\r', '\n', '\x1a'};

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = 0;
  uint32_t section_count = 0;
  uint64_t table_offset = 0;  // The table ends the file, so that sections can be appended.
  uint32_t table_checksum = 0;
  std::array<char, 32> reserved{};
  uint32_t header_checksum = 0;  // Of all that comes before it.
};

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(Header) == kSectionAlignment && sizeof(Section) == 32);

uint32_t Checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

uint32_t Checksum(const Header& header) {
  return Checksum({reinterpret_cast<const char*>(&header), offsetof(Header, header_checksum)});
}

uint64_t Padded(uint64_t size) { return RoundUp(size, kSectionAlignment); }

Status Damaged(std::string_view how) {
  return WithHint(DataLoss("the artifact is damaged: {}", how), "compile the module again");
}

StatusOr<Header> ReadHeader(std::string_view artifact) {
  if (!artifact.starts_with(std::string_view(kMagic.data(), kMagic.size()))) {
    return WithHint(InvalidArgument("this is not an hlod artifact"),
                    "make one with `hloc compile FILE -o OUT.hlox`");
  }
  Header header;
  if (artifact.size() < sizeof(header)) return Damaged("it ends inside its header");
  std::memcpy(&header, artifact.data(), sizeof(header));
  if (header.version > kArtifactVersion) {
    return WithHint(FailedPrecondition("the artifact has format version {}, and this hlod reads "
                                       "versions up to {}",
                                       header.version, kArtifactVersion),
                    "upgrade hlod, or compile the module again with this version");
  }
  if (header.header_checksum != Checksum(header)) return Damaged("its header fails its checksum");
  return header;
}

}  // namespace

StatusOr<std::vector<Section>> ReadSections(std::string_view artifact) {
  ASSIGN_OR_RETURN(const Header header, ReadHeader(artifact));
  const uint64_t table_bytes = header.section_count * sizeof(Section);
  if (header.table_offset > artifact.size() ||
      artifact.size() - header.table_offset != table_bytes) {
    return Damaged(fmt::format("it has {} bytes where its header says {}", artifact.size(),
                               header.table_offset + table_bytes));
  }
  const std::string_view table = artifact.substr(header.table_offset);
  if (header.table_checksum != Checksum(table)) return Damaged("its table fails its checksum");

  std::vector<Section> sections(header.section_count);
  table.copy(reinterpret_cast<char*>(sections.data()), table_bytes);
  const uint64_t end = header.table_offset;
  for (const Section& section : sections) {
    if (section.offset < sizeof(Header) || section.offset > end || section.size > end ||
        Padded(section.size) > end - section.offset) {
      return Damaged("a section lies outside it");
    }
  }
  return sections;
}

uint32_t VersionOf(std::string_view artifact) { return ReadHeader(artifact)->version; }

StatusOr<std::string_view> ReadContents(std::string_view artifact, const Section& section) {
  if (section.checksum != Checksum(artifact.substr(section.offset, Padded(section.size)))) {
    return Damaged(fmt::format("the section at byte {} fails its checksum", section.offset));
  }
  return artifact.substr(section.offset, section.size);
}

ContainerWriter::ContainerWriter(uint32_t version, size_t section_count, uint64_t content_bytes)
    : version_(version) {
  bytes_.reserve(sizeof(Header) + content_bytes +
                 section_count * (kSectionAlignment + sizeof(Section)));
  bytes_.resize(sizeof(Header));
}

ContainerWriter::ContainerWriter(std::string artifact, std::vector<Section> sections)
    : version_(VersionOf(artifact)), bytes_(std::move(artifact)), sections_(std::move(sections)) {
  bytes_.resize(bytes_.size() - sections_.size() * sizeof(Section));
}

void ContainerWriter::Begin(SectionKind kind, uint32_t sm, uint32_t index) {
  End();
  sections_.push_back({.kind = kind, .sm = sm, .index = index, .offset = bytes_.size()});
  open_ = true;
}

void ContainerWriter::Share(size_t earlier, SectionKind kind, uint32_t sm, uint32_t index) {
  End();
  const Section same = sections_[earlier];
  sections_.push_back({kind, sm, index, same.checksum, same.offset, same.size});
}

void ContainerWriter::End() {
  if (!std::exchange(open_, false)) return;
  Section& section = sections_.back();
  section.size = bytes_.size() - section.offset;
  PadTo(Padded(section.size));
  section.checksum = Checksum(std::string_view(bytes_).substr(section.offset));
}

std::string ContainerWriter::Finish() && {
  End();
  const std::string_view table(reinterpret_cast<const char*>(sections_.data()),
                               sections_.size() * sizeof(Section));
  Header header = {.version = version_,
                   .section_count = static_cast<uint32_t>(sections_.size()),
                   .table_offset = bytes_.size(),
                   .table_checksum = Checksum(table)};
  header.header_checksum = Checksum(header);
  bytes_.append(table);
  std::memcpy(bytes_.data(), &header, sizeof(header));
  return std::move(bytes_);
}

}  // namespace hlod
