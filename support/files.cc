// Reads through descriptors, and writes by way of a partial file that is renamed.
#include "support/files.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/process.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kOthersRights = S_IRWXG | S_IRWXO;

Status FileError(const std::string& verb, const std::string& path) {
  return SystemError(verb + " " + path, errno == ENOENT ? NotFound : FailedPrecondition);
}

}  // namespace

Descriptor::~Descriptor() {
  const int error = errno;
  if (fd_ >= 0) close(fd_);
  errno = error;
}

Status SystemError(std::string_view action, ErrorMaker make) {
  return make("cannot {}: {}", action, std::generic_category().message(errno));
}

StatusOr<std::string> ReadFile(const std::string& path) {
  const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0) return FileError("read", path);

  // The spare byte lets the read that finds the end happen without growing the string.
  std::string contents(S_ISREG(info.st_mode) ? info.st_size + 1 : 1 << 16, '\0');
  size_t size = 0;
  while (true) {
    if (size == contents.size()) contents.resize(2 * size);
    const ssize_t count = read(file.get(), contents.data() + size, contents.size() - size);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return FileError("read", path);
    if (count == 0) break;
    size += count;
  }
  contents.resize(size);
  return contents;
}

OutputFile::OutputFile(std::string path, Readers readers) : path_(std::move(path)) {
  // The kernel follows the links first, and so refuses a loop or one that it does not trust.
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  Check(exists || errno == ENOENT);
  if (!status_.ok()) return;
  target_ = WrittenPath(path_);
  // Renaming would replace /dev/null, and would miss the open file that /dev/stdout stands for.
  if (exists && (!S_ISREG(old.st_mode) || target_.starts_with("/proc/"))) {
    fd_ = open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
    Check(fd_ >= 0);
    return;
  }
  static std::atomic<int> count = 0;
  partial_ = fmt::format("{}.{}.{}.partial", target_, getpid(), count++);
  unlink(partial_.c_str());
  const bool is_usual = readers == Readers::kUsual;
  fd_ = open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
             is_usual && !exists ? 0666 : 0600);
  Check(fd_ >= 0);
  if (fd_ >= 0 && exists && is_usual) {
    const bool same_group = fchown(fd_, -1, old.st_gid) == 0;
    fchmod(fd_, old.st_mode & (same_group ? 0777 : 0707));
  }
}

OutputFile::~OutputFile() {
  if (fd_ >= 0) close(fd_);
  if (!partial_.empty()) unlink(partial_.c_str());
}

Status OutputFile::Append(std::string_view bytes) {
  while (status_.ok() && !bytes.empty()) {
    const ssize_t written = write(fd_, bytes.data(), bytes.size());
    Check(written >= 0 || errno == EINTR);
    if (written > 0) bytes.remove_prefix(written);
  }
  return status_;
}

Status OutputFile::Commit() {
  if (status_.ok()) Check(close(std::exchange(fd_, -1)) == 0);
  if (status_.ok() && !partial_.empty()) Check(std::rename(partial_.c_str(), target_.c_str()) == 0);
  if (status_.ok()) partial_.clear();
  return status_;
}

void OutputFile::Check(bool succeeded) {
  if (!succeeded) status_.Update(FileError("write", path_));
}

Status WriteFile(const std::string& path, std::string_view contents, Readers readers) {
  OutputFile file(path, readers);
  RETURN_IF_ERROR(file.Append(contents));
  return file.Commit();
}

std::string WrittenPath(const std::string& path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path place = fs::absolute(path, error);
  for (int links = 0; links < kMostLinks; ++links) {
    const fs::path folder = fs::weakly_canonical(place.parent_path(), error);
    if (error) break;
    place = folder / place.filename();
    // The links there lead to open files, whatever names they show.
    if (place.native().starts_with("/proc/")) break;
    const fs::path next = fs::read_symlink(place, error);
    if (error) break;
    place = folder / next;
  }
  return place;
}

Status MakePrivate(const std::string& path) {
  struct stat info{};
  const bool is_exposed = stat(path.c_str(), &info) == 0 && (info.st_mode & kOthersRights) != 0 &&
                          (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode));
  if (!is_exposed || chmod(path.c_str(), info.st_mode & S_IRWXU) == 0) return OkStatus();
  return FileError("keep other users out of", path);
}

std::optional<FileIdentity> FileIdentity::Of(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return FileIdentity{info.st_dev, info.st_ino};
}

std::string ExpandHome(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  std::string home = end == 1 ? EnvironmentVariable("HOME").value_or("") : "";
  if (home.empty()) home = Account::Of(path.substr(1, end - 1)).value_or(Account()).home;
  return home.empty() ? path : home + path.substr(end);
}

}  // namespace hlod
