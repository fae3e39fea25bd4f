// The outer layer of an artifact: a header, checksummed sections and a table of them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/status.h"

namespace hlod {

// The one that is written, and the newest that can be read.
inline constexpr uint32_t kArtifactVersion = 3;

// Stored in artifacts. A reader passes over kinds that it does not know.
enum class SectionKind : uint32_t {
  kPlan = 1,
  kPtx = 2,
  kCubin = 3,
  kConstants = 4,
  kNames = 5,
  kPortablePtx = 6,
};

// A row of the table, exactly as it is stored.
struct Section {
  SectionKind kind = SectionKind::kPlan;
  uint32_t sm = 0;        // 0 if it serves every target.
  uint32_t index = 0;     // Which kernel, for PTX and cubins.
  uint32_t checksum = 0;  // Of the contents and the padding after them.
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Checks the header, and that every section lies inside `artifact`.
StatusOr<std::vector<Section>> ReadSections(std::string_view artifact);

// Of an artifact that ReadSections has accepted.
uint32_t VersionOf(std::string_view artifact);

// Checks one of ReadSections' sections against its checksum.
StatusOr<std::string_view> ReadContents(std::string_view artifact, const Section& section);

class ContainerWriter {
 public:
  // Sets aside room for sections of this number and total size, so that none is moved.
  ContainerWriter(uint32_t version, size_t section_count, uint64_t content_bytes);
  // Continues an artifact whose sections ReadSections gave.
  ContainerWriter(std::string artifact, std::vector<Section> sections);

  // Starts a section, which ends when the next one starts.
  void Begin(SectionKind kind, uint32_t sm, uint32_t index = 0);
  void Append(std::string_view bytes) { bytes_.append(bytes); }
  // Appends zeros until the section has this size.
  void PadTo(uint64_t size) { bytes_.resize(sections_.back().offset + size); }
  // Adds a section that shares the contents of the one that was started as number `earlier`.
  void Share(size_t earlier, SectionKind kind, uint32_t sm, uint32_t index);

  std::string Finish() &&;

 private:
  void End();

  uint32_t version_;
  std::string bytes_;
  std::vector<Section> sections_;
  bool open_ = false;
};

}  // namespace hlod
