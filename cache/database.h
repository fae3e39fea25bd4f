// RocksDB, tuned for a cache and cut down to what the cache asks of it. An error is DataLoss when
// the files are corrupt, and Unavailable when the disk is at fault.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/record.h"
#include "support/files.h"
#include "support/status.h"

namespace rocksdb {
class Cache;
class DB;
class Env;
class SstFileManager;
class WriteBatch;
}  // namespace rocksdb

namespace hlod {

// Changes that take effect together.
class Batch {
 public:
  Batch();
  ~Batch();

  void Put(std::string_view key, std::string_view value);
  void Delete(std::string_view key);
  void DeleteRange(std::string_view begin, std::string_view end);

 private:
  friend class Database;
  std::unique_ptr<rocksdb::WriteBatch> changes_;
};

class Database {
 public:
  using Row = std::pair<std::string, std::string>;

  // Opening to read needs no room on the disk.
  enum class Access { kWrite, kRead };

  // `max_bytes` only sizes the buffers and logs.
  static StatusOr<std::unique_ptr<Database>> Open(const std::string& path, int64_t max_bytes,
                                                  Access access = Access::kWrite);
  // What logs and a compaction take on disk beside the data.
  static int64_t WorkingBytes(int64_t max_bytes);
  ~Database();

  // What the data takes on disk, the logs and the tables that they will become included.
  int64_t DiskBytes() const;
  // Fails unless the disk has room for so much more.
  Status CheckDisk(int64_t bytes) const;
  // False once its folder or its log has been moved or deleted, which RocksDB does not notice.
  bool IsInPlace() const;
  // Fails if another file is gone that the next start will need.
  Status CheckFiles() const;

  StatusOr<std::optional<Bytes>> Get(std::string_view key) const;
  // The first `limit` rows with keys in [begin, end).
  StatusOr<std::vector<Row>> Scan(std::string_view begin, std::string_view end, int limit) const;

  // The changes are with the kernel when it returns, though perhaps not yet on the disk.
  Status Write(const Batch& batch);

  // Rewrites the files without what was deleted. If that fails, so does the next write.
  Status Compact();
  void CancelCompacting();

 private:
  class AbandonableFiles;

  int64_t UnflushedBytes() const;

  std::string path_;
  Access access_ = Access::kWrite;
  std::optional<FileIdentity> lock_;
  std::shared_ptr<AbandonableFiles> file_system_;
  std::unique_ptr<rocksdb::Env> environment_;
  std::shared_ptr<rocksdb::Cache> block_cache_;
  std::shared_ptr<rocksdb::SstFileManager> files_;
  std::unique_ptr<rocksdb::DB> db_;
};

}  // namespace hlod
