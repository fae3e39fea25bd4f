// The driver's memory, with its pools and its pinned memory, and copies between them.

#include <algorithm>
#include <cstdlib>

#include "tests/gpu/cuda/mock/driver.h"

using hlod::DeviceSpan;
using hlod::Gpu;
using hlod::MockGpu;
using namespace hlod::mock;

struct CUmemPoolHandle_st {
  uint64_t used = 0;     // Less what is to be freed, which its stream may take again.
  uint64_t unfreed = 0;  // Of what is to be freed.
  uint64_t reserved = 0;
};

namespace {

bool Reserve(uint64_t bytes) {
  if (bytes > Gpu().memory_bytes - Gpu().reserved_bytes) return false;
  Gpu().reserved_bytes += bytes;
  return true;
}

// A GPU's memory can be read before it is written.
CUresult Create(CUdeviceptr* address, size_t bytes) {
  RULE(bytes != 0);
  const DeviceSpan span = *Gpu().emulator->Allocate(bytes);
  RULE(Gpu().emulator->Fill(span, 0xA5).ok());
  Gpu().allocations[span.address] = span;
  return Give(address, span.address);
}

void Erase(CUdeviceptr address) {
  Gpu().emulator->Free(Gpu().allocations.at(address));
  Gpu().allocations.erase(address);
}

bool IsPinned(const void* pointer, size_t bytes) {
  const auto* start = static_cast<const char*>(pointer);
  const auto after = Gpu().pinned.upper_bound(start);
  return after != Gpu().pinned.begin() &&
         start + bytes <= std::prev(after)->first + std::prev(after)->second;
}

// With pageable memory the driver may wait for the stream.
CUresult CopyWithHost(const void* host, size_t bytes, CUstream stream, const MockGpu::Task& copy) {
  const bool is_pinned = IsPinned(host, bytes);
  Enqueue(stream, [=] {
    RULE(IsPinned(host, bytes) == is_pinned);
    return copy();
  });
  if (!is_pinned) AwaitStream(stream);
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not ours.

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return Reserve(bytes) ? Create(address, bytes) : CUDA_ERROR_OUT_OF_MEMORY;
}
CUresult cuMemFree(CUdeviceptr address) {
  RULE(!Gpu().pools.contains(address));
  AwaitAllStreams();
  Gpu().reserved_bytes -= Gpu().allocations.at(address).bytes;
  Erase(address);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  RULE(bytes != 0);
  if (posix_memalign(pointer, hlod::kAllocationAlignment, bytes) != 0)
    return CUDA_ERROR_OUT_OF_MEMORY;
  Gpu().pinned[static_cast<char*>(*pointer)] = bytes;
  return CUDA_SUCCESS;
}
CUresult cuMemFreeHost(void* pointer) {
  RULE(Gpu().pinned.erase(static_cast<char*>(pointer)) == 1);
  std::free(pointer);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  RULE(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
  RULE(properties->handleTypes == CU_MEM_HANDLE_TYPE_NONE && properties->maxSize == 0);
  RULE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE && properties->location.id == 0);
  RULE(std::ranges::count(properties->reserved, 0) == std::ssize(properties->reserved));
  return Give(pool, Gpu().New<CUmemPoolHandle_st>());
}
CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  AwaitAllStreams();
  Gpu().reserved_bytes -= pool->reserved;
  return Destroy(pool);
}
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute attribute, void* value) {
  RULE(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD &&
       *static_cast<uint64_t*>(value) == UINT64_MAX);
  return CUDA_SUCCESS;
}
CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  RULE(attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
  return Give(static_cast<uint64_t*>(value), Gpu().Get<CUmemPoolHandle_st>(pool).reserved);
}
CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytes) {
  const uint64_t kept = std::min(pool->reserved, std::max(bytes, pool->used + pool->unfreed));
  Gpu().reserved_bytes -= std::exchange(pool->reserved, kept) - kept;
  return Count("trims");
}
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream) {
  RULE(!IsCapturing(stream));
  const uint64_t growth = bytes - std::min(bytes, pool->reserved - pool->used);
  if (!Reserve(growth)) return CUDA_ERROR_OUT_OF_MEMORY;
  pool->reserved += growth;
  pool->used += bytes;
  Create(address, bytes);
  Gpu().pools[*address] = pool;
  return CUDA_SUCCESS;
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  RULE(!IsCapturing(stream) && Gpu().pools.contains(address));
  auto* const pool = static_cast<CUmemoryPool>(Gpu().pools.extract(address).mapped());
  const uint64_t bytes = Gpu().allocations.at(address).bytes;
  pool->used -= bytes;
  pool->unfreed += bytes;
  Gpu().InOrder(stream, [=] {
    pool->unfreed -= bytes;
    Erase(address);
    return hlod::OkStatus();
  });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  Count("writes by the host");
  return CopyWithHost(from, bytes, stream, [=] {
    return Gpu().emulator->CopyToDevice({to, bytes}, {static_cast<const char*>(from), bytes});
  });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  Count("reads by the host");
  return CopyWithHost(to, bytes, stream, [=] {
    return Gpu().emulator->CopyToHost({static_cast<char*>(to), bytes}, {from, bytes});
  });
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  if (IsCapturing(stream)) Count("captured kernels and copies");
  return Enqueue(stream, [=] { return Gpu().emulator->Copy({to, bytes}, {from, bytes}); });
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
  return Enqueue(stream, [=] { return Gpu().emulator->Fill({to, bytes}, byte); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
