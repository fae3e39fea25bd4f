// Copies a small file and maps a large one.
#include "clients/rpc/input_file.h"

#include <cerrno>
#include <memory>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/system/sockets.h"
#include "support/pages.h"

namespace hlod {
namespace {

// Smaller files are copied, which is safe from their being cut short meanwhile.
constexpr size_t kMappedBytes = 64 << 20;

struct Unmap {
  size_t size;
  void operator()(void* start) const { munmap(start, size); }
};

Status CannotRead(const std::string& path) {
  return SystemError("read " + path, errno == ENOENT ? NotFound : FailedPrecondition);
}

}  // namespace

StatusOr<Bytes> ReadBytes(const std::string& path, const SizeCheck& check_size) {
  const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0) return CannotRead(path);
  const bool is_whole_file = S_ISREG(info.st_mode) && lseek(file.get(), 0, SEEK_CUR) == 0;
  const size_t size = is_whole_file ? info.st_size : 0;
  if (check_size) RETURN_IF_ERROR(check_size(size));
  if (size >= kMappedBytes) {
    void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start != MAP_FAILED) {
      return Bytes({static_cast<const char*>(start), size},
                   std::shared_ptr<void>(start, Unmap{size}));
    }
  }
  std::string bytes;
  bytes.reserve(size);
  char piece[64 << 10];
  for (ssize_t count = 0; (count = read(file.get(), piece, sizeof piece)) != 0;) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return CannotRead(path);
    if (check_size) RETURN_IF_ERROR(check_size(bytes.size() + count));
    bytes.append(piece, count);
  }
  return Bytes(std::move(bytes));
}

void Evict(const Bytes& bytes) {
  if (std::get_deleter<Unmap>(bytes.owner()) != nullptr) DiscardPages(bytes.view());
}

}  // namespace hlod
