// RocksDB's options for a cache of a given size, and its errors told apart as damage or trouble.
#include "cache/database.h"

#include <algorithm>
#include <atomic>
#include <filesystem>

#include <absl/functional/function_ref.h>
#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/file_system.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/listener.h>
#include <rocksdb/sst_file_manager.h>
#include <rocksdb/table.h>
#include <rocksdb/version.h>
#include <rocksdb/write_batch.h>

namespace hlod {
namespace {

Status Convert(const rocksdb::Status& status) {
  if (status.ok()) return OkStatus();
  // A file that the database names but lacks is damage too, as is a field that makes no sense.
  const bool corrupt = status.IsCorruption() || status.IsPathNotFound() || status.IsNotFound() ||
                       status.IsInvalidArgument() || status.IsNotSupported();
  return (corrupt ? DataLoss : Unavailable)("{}", status.ToString());
}

// RocksDB's own log would grow without counting against the limit.
class NoLog final : public rocksdb::Logger {
 public:
  using rocksdb::Logger::Logv;
  void Logv(const char*, va_list) override {}
};

// The store recovers by reopening. RocksDB would race with that on a thread of its own.
class NoAutomaticRecovery final : public rocksdb::EventListener {
 public:
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason, rocksdb::Status,
                            bool* recover) override {
    *recover = false;
  }
};

int64_t WriteBufferBytes(int64_t max_bytes) {
  return std::clamp<int64_t>(max_bytes / 64, 64 << 10, 4 << 20);
}

int64_t ManifestBytes(int64_t max_bytes) { return max_bytes / 512; }

int64_t TableBytes(int64_t max_bytes) {
  return std::clamp<int64_t>(max_bytes / 128, 16 << 10, 32 << 20);
}

int64_t CompactionBytes(int64_t max_bytes) { return 8 * TableBytes(max_bytes); }

rocksdb::Options OptionsFor(int64_t max_bytes, std::shared_ptr<rocksdb::Cache> block_cache) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.info_log = std::make_shared<NoLog>();
  options.listeners.push_back(std::make_shared<NoAutomaticRecovery>());
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;

  // Little memory, few descriptors, and a start that does not visit every file.
  options.write_buffer_size = WriteBufferBytes(max_bytes);
  options.max_open_files = 64;
  options.table_cache_numshardbits = 0;
  options.max_file_opening_threads = 1;
  options.skip_stats_update_on_db_open = true;

  options.allow_fallocate = false;
  options.max_manifest_file_size = ManifestBytes(max_bytes);
#if ROCKSDB_MAJOR >= 11
  options.max_manifest_space_amp_pct = 0;  // Or it may grow to several times that.
#endif
  options.compression = rocksdb::kLZ4Compression;

  // A compaction holds its input and its output on disk at once, so each takes a small share.
  options.level_compaction_dynamic_level_bytes = true;
  options.max_bytes_for_level_base = 4 * options.write_buffer_size;
  options.target_file_size_base = TableBytes(max_bytes);
  options.max_compaction_bytes = CompactionBytes(max_bytes);
  // That does not bound the one which takes all the newest tables, so writes wait for it instead.
  options.level0_stop_writes_trigger =
      std::clamp<int64_t>(2 * CompactionBytes(max_bytes) / options.write_buffer_size,
                          options.level0_file_num_compaction_trigger, 36);
  options.level0_slowdown_writes_trigger = options.level0_stop_writes_trigger;

  // A file for each large value. It goes when its key does, is never copied by a compaction, and
  // if damaged costs that value alone.
  options.enable_blob_files = true;
  options.min_blob_size = 256 << 10;
  options.blob_file_size = 1;
  options.blob_compression_type = rocksdb::kLZ4Compression;
  options.blob_cache = block_cache;

  rocksdb::BlockBasedTableOptions tables;
  tables.block_cache = std::move(block_cache);
  tables.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));

  // Builds with different releases of RocksDB share a user's folder, and each release has newer
  // defaults. These are what 7.8, the oldest, writes and reads.
  tables.format_version = 5;
  tables.checksum = rocksdb::kXXH3;
  options.write_dbid_to_manifest = false;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));
  return options;
}

// RocksDB replaces files all the time, so one that is missing may just have gone out of use.
bool HoldsAtSomeTry(absl::FunctionRef<bool()> condition) {
  constexpr int kTries = 4;
  for (int i = 0; i < kTries; ++i) {
    if (condition()) return true;
  }
  return false;
}

// A value may point into the block cache, which therefore has to outlive it.
struct PinnedValue {
  std::shared_ptr<rocksdb::Cache> block_cache;
  rocksdb::PinnableSlice slice;
};

}  // namespace

// RocksDB goes by paths. As it closes, it deletes the files that it does not know and replaces a
// manifest that is not as it left it, and both may be those of a database that has taken its place.
class Database::AbandonableFiles final : public rocksdb::FileSystemWrapper {
 public:
  AbandonableFiles() : FileSystemWrapper(rocksdb::FileSystem::Default()) {}

  void Abandon() { abandoned_ = true; }

  const char* Name() const override { return "AbandonableFiles"; }
  rocksdb::IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                                    std::unique_ptr<rocksdb::FSWritableFile>* file,
                                    rocksdb::IODebugContext* debug) override {
    return abandoned_ ? Refusal() : target()->NewWritableFile(path, options, file, debug);
  }
  rocksdb::IOStatus DeleteFile(const std::string& path, const rocksdb::IOOptions& options,
                               rocksdb::IODebugContext* debug) override {
    return abandoned_ ? Refusal() : target()->DeleteFile(path, options, debug);
  }

 private:
  static rocksdb::IOStatus Refusal() { return rocksdb::IOStatus::IOError("it is abandoned"); }

  std::atomic<bool> abandoned_ = false;
};

Batch::Batch() : changes_(std::make_unique<rocksdb::WriteBatch>()) {}
Batch::~Batch() = default;

void Batch::Put(std::string_view key, std::string_view value) { changes_->Put(key, value); }
void Batch::Delete(std::string_view key) { changes_->Delete(key); }
void Batch::DeleteRange(std::string_view begin, std::string_view end) {
  changes_->DeleteRange(begin, end);
}

StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& path, int64_t max_bytes,
                                                   Access access) {
  auto database = std::make_unique<Database>();
  database->path_ = path;
  database->access_ = access;
  database->block_cache_ = rocksdb::NewLRUCache(16 << 20, /*num_shard_bits=*/0);
  database->file_system_ = std::make_shared<AbandonableFiles>();
  database->environment_ = rocksdb::NewCompositeEnv(database->file_system_);
  rocksdb::Options options = OptionsFor(max_bytes, database->block_cache_);
  options.env = database->environment_.get();
  const auto open = [&](auto* db) {
    return Convert(access == Access::kWrite ? rocksdb::DB::Open(options, path, db)
                                            : rocksdb::DB::OpenForReadOnly(options, path, db));
  };
#if ROCKSDB_MAJOR >= 11
  RETURN_IF_ERROR(open(&database->db_));
#else
  rocksdb::DB* db = nullptr;
  RETURN_IF_ERROR(open(&db));
  database->db_.reset(db);
#endif
  database->files_ = database->db_->GetDBOptions().sst_file_manager;
  database->lock_ = FileIdentity::Of(path + "/LOCK");
  return database;
}

// Two logs and the table that one of them is becoming; and a compaction's output, which may pass
// its limit by the files that overlap its inputs at either end.
int64_t Database::WorkingBytes(int64_t max_bytes) {
  return 3 * WriteBufferBytes(max_bytes) + ManifestBytes(max_bytes) +
         3 * CompactionBytes(max_bytes);
}

Database::~Database() {
  if (db_ && !IsInPlace()) file_system_->Abandon();
}

int64_t Database::UnflushedBytes() const {
  uint64_t bytes = 0;
  db_->GetIntProperty(rocksdb::DB::Properties::kCurSizeAllMemTables, &bytes);
  return bytes;
}

int64_t Database::DiskBytes() const {
  const int64_t unflushed = UnflushedBytes();  // First, so that a flush meanwhile counts twice.
  return files_->GetTotalSize() + 2 * unflushed;
}

Status Database::CheckDisk(int64_t bytes) const {
  std::error_code unknown;
  const std::filesystem::space_info disk = std::filesystem::space(path_, unknown);
  if (unknown || disk.capacity == 0 || disk.available >= bytes + UnflushedBytes())
    return OkStatus();
  return Unavailable("the disk is full, but for {} bytes", disk.available);
}

bool Database::IsInPlace() const {
  std::unique_ptr<rocksdb::LogFile> log;
  return FileIdentity::Of(path_ + "/LOCK") == lock_ &&
         (access_ == Access::kRead ||
          HoldsAtSomeTry([&] { return db_->GetCurrentWalFile(&log).ok(); }));
}

Status Database::CheckFiles() const {
  std::string name;
  const auto exists = [&] { return !name.empty() && FileIdentity::Of(path_ + "/" + name); };
  const bool whole = HoldsAtSomeTry([&] {
    name = ReadFile(path_ + "/CURRENT").value_or("CURRENT");  // It names the manifest.
    if (name.ends_with('\n')) name.pop_back();
    if (!exists()) return false;
    std::vector<rocksdb::LiveFileMetaData> tables;
    db_->GetLiveFilesMetaData(&tables);
    return std::ranges::all_of(tables, [&](const rocksdb::LiveFileMetaData& table) {
      name = table.relative_filename;
      return exists();
    });
  });
  return whole ? OkStatus() : DataLoss("its file {} is gone", name);
}

StatusOr<std::optional<Bytes>> Database::Get(std::string_view key) const {
  auto value = std::make_shared<PinnedValue>();
  value->block_cache = block_cache_;
  const rocksdb::Status status = db_->Get({}, db_->DefaultColumnFamily(), key, &value->slice);
  if (status.IsNotFound()) return std::nullopt;
  RETURN_IF_ERROR(Convert(status));
  return Bytes(value->slice.ToStringView(), value);
}

StatusOr<std::vector<Database::Row>> Database::Scan(std::string_view begin, std::string_view end,
                                                    int limit) const {
  const rocksdb::Slice bound(end);
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &bound;
  const std::unique_ptr<rocksdb::Iterator> row(db_->NewIterator(options));
  std::vector<Row> rows;
  for (row->Seek(begin); row->Valid() && std::ssize(rows) < limit; row->Next()) {
    rows.emplace_back(row->key().ToString(), row->value().ToString());
  }
  RETURN_IF_ERROR(Convert(row->status()));
  return rows;
}

Status Database::Write(const Batch& batch) { return Convert(db_->Write({}, batch.changes_.get())); }

// In slices of the last level. Given all keys at once, RocksDB takes the deletions of the oldest
// records together with the newest records, and so copies everything that lies between them.
Status Database::Compact() {
  rocksdb::ColumnFamilyMetaData files;
  db_->GetColumnFamilyMetaData(&files);
  const uint64_t slice_bytes = db_->GetOptions().max_compaction_bytes;
  rocksdb::Slice begin;
  uint64_t bytes = 0;
  for (const rocksdb::SstFileMetaData& file : files.levels.back().files) {
    bytes += file.size;
    if (bytes < slice_bytes) continue;
    const rocksdb::Slice end = file.largestkey;
    RETURN_IF_ERROR(Convert(db_->CompactRange({}, &begin, &end)));
    begin = end;
    bytes = 0;
  }
  return Convert(db_->CompactRange({}, &begin, nullptr));
}

void Database::CancelCompacting() { db_->DisableManualCompaction(); }

}  // namespace hlod
