// conda-forge's jemalloc replaces `free` but not `aligned_alloc`, and so would get glibc's memory.
#include <cstdlib>

#include <malloc.h>

extern "C" void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return memalign(alignment, size);
}
