// Locks the cache's folder, checks its format, and sets a corrupt database aside.
#include "cache/folder.h"

#include <algorithm>
#include <cerrno>
#include <vector>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/encoding.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "hlod cache";
constexpr uint64_t kFormat = 1;
// A disk with less to spare counts as full.
constexpr int64_t kLeastFreeBytes = 128 << 10;

// The checksum keeps a flipped bit from passing for a newer format for ever.
std::optional<uint64_t> ReadFormat(const fs::path& path) {
  const std::string bytes = ReadFile(path).value_or("");
  Decoder decoder = Decoder::OfSealed(bytes);
  if (decoder.Raw(kMagic.size()) != kMagic) return std::nullopt;
  return decoder.Number();
}

// What is added or deleted meanwhile may be left out.
std::vector<fs::path> FilesIn(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error)) {
    files.push_back(*file);
  }
  return files;
}

int64_t SizeOf(const std::vector<fs::path>& files) {
  int64_t bytes = 0;
  for (const fs::path& file : files) {
    std::error_code vanished;
    const uintmax_t size = fs::file_size(file, vanished);
    if (!vanished) bytes += size;
  }
  return bytes;
}

// The folder comes last, so one that is private has been through this, or has always been.
Status MakeDatabasePrivate(const fs::path& folder) {
  constexpr fs::perms kOthers = fs::perms::group_all | fs::perms::others_all;
  std::error_code absent;
  if ((fs::status(folder, absent).permissions() & kOthers) == fs::perms::none) return OkStatus();
  for (const fs::path& file : FilesIn(folder)) {
    if (!fs::is_symlink(file, absent)) MakePrivate(file).IgnoreError();
  }
  const Status status = MakePrivate(folder);
  return status.ok() ? status : Unavailable("{}", Message(status));
}

}  // namespace

bool CacheFolder::locked() const {
  return lock_ && FileIdentity::Of(path_ / "store.lock") == lock_file_;
}

Status CacheFolder::Claim() {
  const std::optional<uint64_t> format = ReadFormat(path_ / "store.format");
  if (format > kFormat) {
    return FailedPrecondition(
        "it has format {} and this hlod knows only {}; upgrade hlod or choose another --cache-dir",
        *format, kFormat);
  }
  // Even if the lock is another daemon's, which may be one that left them open.
  const Status hidden[] = {MakeDatabasePrivate(database()),
                           MakeDatabasePrivate(corrupt_database())};
  if (!locked()) RETURN_IF_ERROR(Lock());
  for (const Status& status : hidden) RETURN_IF_ERROR(status);
  for (const char* name : {"store.format", "store.lock"}) MakePrivate(path_ / name).IgnoreError();
  mkdir(database().c_str(), 0700);  // RocksDB would make it for all to read.
  if (format) return OkStatus();
  const Status written = WriteFile(path_ / "store.format",
                                   Encoder().Raw(kMagic).Number(kFormat).Seal(), Readers::kOwner);
  return written.ok() ? written : Unavailable("{}", Message(written));
}

// Opening turns the logs into tables, and writes the manifest anew.
Status CacheFolder::CheckRoomToOpen() const {
  std::vector<fs::path> rewritten = FilesIn(database());
  std::erase_if(rewritten, [](const fs::path& file) {
    return file.extension() != ".log" && !file.filename().string().starts_with("MANIFEST");
  });
  const fs::path probe = path_ / "store.probe";
  const Descriptor file(open(probe.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (file) {
    unlink(probe.c_str());
    errno = posix_fallocate(file.get(), 0, SizeOf(rewritten) + kLeastFreeBytes);
  }
  return errno == 0 ? OkStatus() : SystemError("write there");
}

Status CacheFolder::Lock() {
  lock_ = {};
  std::error_code ignored;
  if (fs::create_directories(path_, ignored)) chmod(path_.c_str(), 0700);
  const fs::path path = path_ / "store.lock";
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) return SystemError("write " + path.string());
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return ErrorMaker{StatusCode::kAborted}(
        "another hlod has locked it; stop that one or choose another --cache-dir");
  }
  lock_ = std::move(lock);
  lock_file_ = FileIdentity::Of(path);
  corrupt_bytes_ = SizeOf(FilesIn(corrupt_database()));
  return OkStatus();
}

Status CacheFolder::SetDatabaseAside() {
  RETURN_IF_ERROR(RemoveCorruptDatabase());
  std::error_code error;
  if (fs::exists(database(), error)) fs::rename(database(), corrupt_database(), error);
  if (error) return Unavailable("cannot move {}: {}", database().string(), error.message());
  corrupt_bytes_ = SizeOf(FilesIn(corrupt_database()));
  return OkStatus();
}

// Moving it first means that a crash cannot leave half a database in use.
Status CacheFolder::RemoveDatabases() {
  RETURN_IF_ERROR(SetDatabaseAside());
  return RemoveCorruptDatabase();
}

void CacheFolder::LimitCorruptDatabase(int64_t bytes) {
  if (corrupt_bytes_ > std::max<int64_t>(bytes, 0)) RemoveCorruptDatabase().IgnoreError();
}

Status CacheFolder::RemoveCorruptDatabase() {
  corrupt_bytes_ = 0;
  std::error_code error;
  fs::remove_all(corrupt_database(), error);
  return error ? Unavailable("cannot remove {}: {}", corrupt_database().string(), error.message())
               : OkStatus();
}

int64_t CacheFolder::DiskBytes() const { return SizeOf(FilesIn(database())); }

}  // namespace hlod
