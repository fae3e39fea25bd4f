// A buffer's shares in its memory, and PJRT's questions about it.
#include "clients/pjrt/buffer.h"

#include "clients/pjrt/entry.h"
#include "clients/pjrt/event.h"
#include "clients/pjrt/shapes.h"

using hlod::Status;
using hlod::StatusOr;

namespace {

Status Deleted() { return hlod::InvalidArgument("Buffer has been deleted or donated."); }

}  // namespace

StatusOr<std::shared_ptr<PJRT_Buffer::Storage>> PJRT_Buffer::Share() const {
  const std::scoped_lock lock(mutex_);
  if (storage_ == nullptr) return Deleted();
  return storage_;
}

bool PJRT_Buffer::is_deleted() const {
  const std::scoped_lock lock(mutex_);
  return storage_ == nullptr;
}

// Here and below, the last share is dropped after the lock, as that may call another library.
void PJRT_Buffer::Delete() {
  std::shared_ptr<Storage> dropped;
  const std::scoped_lock lock(mutex_);
  dropped.swap(storage_);
}

Status PJRT_Buffer::Lend() {
  const std::scoped_lock lock(mutex_);
  if (storage_ == nullptr) return Deleted();
  lent_ = storage_;
  ++loans_;
  return hlod::OkStatus();
}

Status PJRT_Buffer::TakeBack() {
  std::shared_ptr<Storage> dropped;
  const std::scoped_lock lock(mutex_);
  if (loans_ == 0) return hlod::InvalidArgument("the buffer has no external reference");
  if (--loans_ == 0) dropped.swap(lent_);
  return hlod::OkStatus();
}

StatusOr<void*> PJRT_Buffer::Pointer() const {
  const std::scoped_lock lock(mutex_);
  const Storage* const storage = lent_ != nullptr ? lent_.get() : storage_.get();
  if (storage == nullptr) return Deleted();
  return storage->pointer();
}

namespace hlod::pjrt {

void DefineBuffers(PJRT_Api& api) {
  Define(api.PJRT_Buffer_Destroy, [](auto& args) { delete args.buffer; });
  Define(api.PJRT_Buffer_Delete, [](auto& args) { args.buffer->Delete(); });
  Define(api.PJRT_Buffer_IsDeleted,
         [](auto& args) { args.is_deleted = args.buffer->is_deleted(); });
  Define(api.PJRT_Buffer_ElementType,
         [](auto& args) { args.type = BufferType(args.buffer->shape().type); });
  Define(api.PJRT_Buffer_Dimensions,
         [](auto& args) { Expose(args.buffer->shape().dims, args.dims, args.num_dims); });
  Define(api.PJRT_Buffer_UnpaddedDimensions,
         [](auto& args) { Expose(args.buffer->shape().dims, args.unpadded_dims, args.num_dims); });
  Define(api.PJRT_Buffer_DynamicDimensionIndices, [](auto& args) {
    Expose(std::span<const size_t>(), args.dynamic_dim_indices, args.num_dynamic_dims);
  });
  Define(api.PJRT_Buffer_OnDeviceSizeInBytes,
         [](auto& args) { args.on_device_size_in_bytes = BytesOf(args.buffer->shape()); });
  // NumPy then views the memory, once it is written.
  Define(api.PJRT_Buffer_IsOnCpu,
         [](auto& args) { args.is_on_cpu = args.buffer->kind() == MemoryKind::kPinnedHost; });
  Define(api.PJRT_Buffer_Device, [](auto& args) { args.device = &args.buffer->client().device; });
  Define(api.PJRT_Buffer_Memory,
         [](auto& args) { args.memory = args.buffer->client().memory(args.buffer->kind()); });
  Define(api.PJRT_Buffer_ReadyEvent, [](auto& args) {
    const PJRT_Buffer& buffer = *args.buffer;
    args.event = new PJRT_Event{buffer.client().backend.queue.watcher(), buffer.ready(),
                                buffer.Share().status()};
  });
}

}  // namespace hlod::pjrt
