// Gives pages back with madvise.
#include "support/pages.h"

#include <cstdint>

#include <sys/mman.h>
#include <unistd.h>

namespace hlod {

void DiscardPages(std::string_view bytes) {
  const size_t page = getpagesize();
  const size_t skipped = -reinterpret_cast<uintptr_t>(bytes.data()) % page;
  if (bytes.size() < skipped + page) return;
  madvise(const_cast<char*>(bytes.data()) + skipped, (bytes.size() - skipped) / page * page,
          MADV_DONTNEED);
}

void ForEachPiece(std::string_view bytes, Input input,
                  absl::FunctionRef<void(std::string_view)> use) {
  constexpr size_t kPieceBytes = 4 << 20;
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, kPieceBytes);
    use(piece);
    if (input == Input::kDisposable) DiscardPages(piece);
    bytes.remove_prefix(piece.size());
  }
}

}  // namespace hlod
