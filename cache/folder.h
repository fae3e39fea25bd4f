// The cache's folder around the database: whose it is, which format it has, and what was set aside.
// Files that are not the cache's own are never touched.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "support/files.h"
#include "support/status.h"

namespace hlod {

class CacheFolder {
 public:
  explicit CacheFolder(std::filesystem::path path) : path_(std::move(path)) {}

  // Creates and locks the folder, unless that is done already, checks that its format is known, and
  // closes the databases in it to other users. The error says why it is best left alone.
  Status Claim();
  // False also once the folder has been moved or deleted, which people do to caches that are in
  // use.
  bool locked() const;
  // Whether the disk can take what opening the database writes.
  Status CheckRoomToOpen() const;

  std::filesystem::path database() const { return path_ / "store.db"; }
  std::filesystem::path corrupt_database() const { return path_ / "store.db.corrupt"; }
  // In place of the one that was set aside before.
  Status SetDatabaseAside();
  Status RemoveDatabases();
  // Removes the one that was set aside, if it takes more than this.
  void LimitCorruptDatabase(int64_t bytes);

  int64_t DiskBytes() const;

 private:
  Status Lock();
  Status RemoveCorruptDatabase();

  const std::filesystem::path path_;
  Descriptor lock_;
  std::optional<FileIdentity> lock_file_;
  std::atomic<int64_t> corrupt_bytes_ = 0;
};

}  // namespace hlod
