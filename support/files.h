// Reading and writing whole files, and telling one file from another.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "support/status.h"

namespace hlod {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.Release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// "cannot <action>: <what errno says>"
Status SystemError(std::string_view action, ErrorMaker make = Unavailable);

// Reads a whole file; "-" is standard input.
StatusOr<std::string> ReadFile(const std::string& path);

// Who may read a file that is written.
enum class Readers {
  kUsual,  // Those who could read the file that it replaces; for a new one, as the umask says.
  kOwner,
};

// A file that appears whole or not at all. A symbolic link leads to the file that is replaced, and
// a device or a pipe is written as it is.
class OutputFile {
 public:
  explicit OutputFile(std::string path, Readers readers = Readers::kUsual);
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  // Each gives the first error so far.
  Status Append(std::string_view bytes);
  Status Commit();

 private:
  void Check(bool succeeded);

  const std::string path_;
  std::string target_;
  std::string partial_;  // Empty if it is written in place.
  int fd_ = -1;
  Status status_;
};

Status WriteFile(const std::string& path, std::string_view contents,
                 Readers readers = Readers::kUsual);

// The absolute path, without links, of the file that a write to `path` replaces or creates.
std::string WrittenPath(const std::string& path);

// Takes all rights to a regular file or a folder from everyone but its owner. It need not exist.
Status MakePrivate(const std::string& path);

// Tells whether the file at a path is still the same file.
struct FileIdentity {
  // Nothing if there is no such file.
  static std::optional<FileIdentity> Of(const std::string& path);
  bool operator==(const FileIdentity&) const = default;

  uint64_t device = 0;
  uint64_t inode = 0;
};

// With a leading `~` or `~user` replaced as a shell would, for paths that no shell has seen.
std::string ExpandHome(const std::string& path);

}  // namespace hlod
