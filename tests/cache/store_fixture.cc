// Makes numbered records, and opens a store for them.
#include "tests/cache/store_fixture.h"

#include <algorithm>
#include <cstring>

namespace hlod {

namespace fs = std::filesystem;

RecordId IdFor(int number, RecordKind kind) { return {kind, Digest::Of(std::to_string(number))}; }

Record RecordFor(int number, size_t size, RecordKind kind) {
  std::string body(size + sizeof(uint64_t), '\0');
  char* const bytes = body.data();
  uint64_t state = number + 1;
  for (size_t i = 0; i < size; i += sizeof state) {
    state = (state ^ state >> 29) * 0x9e3779b97f4a7c15;
    std::memcpy(bytes + i, &state, sizeof state);
  }
  body.resize(size);
  return {IdFor(number, kind), fmt::format("about {}", number), Bytes(std::move(body))};
}

bool Holds(RecordStore& store, const Record& record, Fetch fetch) {
  const std::optional<Record> found = store.Get(record.id, fetch);
  if (!found) return false;
  EXPECT_EQ(found->id, record.id);
  EXPECT_EQ(found->metadata, record.metadata);
  EXPECT_TRUE(found->body.view() == record.body.view()) << "wrong body: " << record.metadata;
  return true;
}

Status PutOne(RecordStore& store, const Record& record) { return store.Put({&record, 1}); }

std::vector<fs::path> FilesIn(const fs::path& folder, std::string_view extension) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder)) {
    if (file.is_regular_file() && file.path().string().ends_with(extension)) files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

int64_t BytesIn(const fs::path& folder) {
  int64_t bytes = 0;
  for (const fs::path& file : FilesIn(folder)) bytes += fs::file_size(file);
  return bytes;
}

std::unique_ptr<RecordStore> StoreFixture::OpenAt(const fs::path& folder) {
  return OpenLocalStore(
      {folder, max_bytes_, [this](std::string_view message) { warnings_.emplace_back(message); }});
}

}  // namespace hlod
