// PJRT's buffers: arrays in one of the device's memories.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "clients/pjrt/client.h"
#include "compiler/hlo/shape.h"

// Any thread may use it.
struct PJRT_Buffer {
 public:
  using Storage = hlod::pjrt::Storage;

  PJRT_Buffer(PJRT_Client& client, std::shared_ptr<const hlod::Shape> shape,
              std::shared_ptr<Storage> storage, hlod::pjrt::Moment ready)
      : client_(client),
        shape_(std::move(shape)),
        kind_(storage->kind()),
        ready_(std::move(ready)),
        storage_(std::move(storage)) {}

  PJRT_Client& client() const { return client_; }
  const hlod::Shape& shape() const { return *shape_; }
  hlod::pjrt::MemoryKind kind() const { return kind_; }
  // When its contents are written.
  const hlod::pjrt::Moment& ready() const { return ready_; }

  // A share in its memory, unless it was deleted or donated.
  hlod::StatusOr<std::shared_ptr<Storage>> Share() const;
  bool is_deleted() const;
  void Delete();

  // Another library's references, which keep the memory though the buffer be deleted.
  hlod::Status Lend();
  hlod::Status TakeBack();
  // Of the memory that is lent, or else of its own.
  hlod::StatusOr<void*> Pointer() const;

 private:
  PJRT_Client& client_;
  const std::shared_ptr<const hlod::Shape> shape_;
  const hlod::pjrt::MemoryKind kind_;
  const hlod::pjrt::Moment ready_;

  mutable std::mutex mutex_;
  std::shared_ptr<Storage> storage_;
  std::shared_ptr<Storage> lent_;
  int64_t loans_ = 0;
};

namespace hlod::pjrt {

// The memory that the caller names, or else the device's own.
inline MemoryKind KindOf(PJRT_Memory* memory) {
  return memory != nullptr ? Own(memory).kind : MemoryKind::kDevice;
}

void DefineBuffers(PJRT_Api& api);

}  // namespace hlod::pjrt
