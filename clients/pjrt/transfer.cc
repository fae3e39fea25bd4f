// Uploads through the staging ring, and reads once an array is written.
#include "clients/pjrt/transfer.h"

#include <algorithm>
#include <future>
#include <string>
#include <utility>

#include "clients/pjrt/entry.h"
#include "clients/pjrt/event.h"
#include "clients/pjrt/shapes.h"

namespace hlod::pjrt {
namespace {

// A larger read is left to the watcher, so that `copy_to_host_async` returns at once.
constexpr uint64_t kLargestDirectRead = 1 << 20;

// The end of a read by the watcher.
class PendingRead : public Marker {
 public:
  void Finish(Status outcome) { promise_.set_value(std::move(outcome)); }

  bool IsReached() override {
    return outcome_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  Status Await() override { return outcome_.get(); }
  Status HoldUp(void* /*stream*/) override { return Await(); }

 private:
  std::promise<Status> promise_;
  const std::shared_future<Status> outcome_ = promise_.get_future();
};

// Memory, and the moment at which it is filled.
struct Filled {
  std::shared_ptr<Storage> storage;
  Moment ready;
};

StatusOr<Filled> AllocateAndFill(Backend& backend, MemoryKind kind, uint64_t bytes,
                                 absl::FunctionRef<Status(Device&, const Storage&)> fill) {
  Filled filled;
  ASSIGN_OR_RETURN(filled.ready, backend.queue.Submit([&](Device& device) -> Status {
    ASSIGN_OR_RETURN(filled.storage, backend.allocator.Allocate(device, kind, bytes));
    return bytes != 0 ? fill(device, *filled.storage) : OkStatus();
  }));
  return filled;
}

PJRT_Buffer* NewBuffer(PJRT_Client& client, Shape shape, Filled filled) {
  return new PJRT_Buffer(client, std::make_shared<const Shape>(std::move(shape)),
                         std::move(filled.storage), std::move(filled.ready));
}

// `data` is done with when the call returns.
StatusOr<Filled> Write(Backend& backend, MemoryKind kind, const Shape& shape, const char* data,
                       std::span<const int64_t> byte_strides) {
  std::string_view bytes(data, BytesOf(shape));
  std::string gathered;
  if (!bytes.empty() && (BitWidth(shape.type) < 8 || !LiesAs(shape, byte_strides))) {
    gathered.resize(bytes.size());
    Gather(shape, data, byte_strides, gathered);
    bytes = gathered;
  }
  return AllocateAndFill(backend, kind, bytes.size(), [&](Device& device, const Storage& to) {
    if (kind == MemoryKind::kDevice) return backend.staging.Send(device, to.span(), bytes);
    std::ranges::copy(bytes, to.bytes().begin());
    return OkStatus();
  });
}

// Of memory whose writing has ended. The two shapes differ at most in their layouts.
Status Read(Queue& queue, const Storage& from, const Shape& stored, char* to, const Shape& wanted) {
  const std::span<char> result(to, BytesOf(wanted));
  if (result.empty()) return OkStatus();
  const Dims strides = ByteStrides(stored);
  if (from.kind() == MemoryKind::kPinnedHost) {
    Gather(wanted, from.bytes().data(), strides, result);
    return OkStatus();
  }
  if (LiesAs(wanted, strides)) return queue.Read(result, from.span());
  std::string bytes(result.size(), '\0');
  RETURN_IF_ERROR(queue.Read(bytes, from.span()));
  Gather(wanted, bytes.data(), strides, result);
  return OkStatus();
}

Status FromHost(PJRT_Client_BufferFromHostBuffer_Args& args) {
  const std::span dims(args.dims, args.num_dims);
  ASSIGN_OR_RETURN(Shape shape, ShapeFrom(args.type, dims, args.device_layout));
  Dims strides(args.byte_strides, args.byte_strides + args.num_byte_strides);
  if (strides.empty()) strides = ByteStrides(Shape::Array(shape.type, shape.dims));
  if (strides.size() != shape.dims.size() && !shape.is_token()) {
    return InvalidArgument("{} cannot have {} strides", ToString(shape), strides.size());
  }
  Backend& backend = args.client->backend;
  ASSIGN_OR_RETURN(Filled filled, Write(backend, KindOf(args.memory), shape,
                                        static_cast<const char*>(args.data), strides));
  args.buffer = NewBuffer(*args.client, std::move(shape), std::move(filled));
  args.done_with_host_buffer = new PJRT_Event{backend.queue.watcher()};
  return OkStatus();
}

// Zeros, since the emulator objects to the reading of memory that was never written.
Status Uninitialized(PJRT_Client_CreateUninitializedBuffer_Args& args) {
  ASSIGN_OR_RETURN(Shape shape,
                   ShapeFrom(args.shape_element_type, {args.shape_dims, args.shape_num_dims},
                             args.shape_layout));
  const auto clear = [](Device& device, const Storage& storage) {
    if (storage.kind() == MemoryKind::kDevice) return device.Fill(storage.span(), 0);
    std::ranges::fill(storage.bytes(), 0);
    return OkStatus();
  };
  ASSIGN_OR_RETURN(Filled filled, AllocateAndFill(args.client->backend, KindOf(args.memory),
                                                  BytesOf(shape), clear));
  args.buffer = NewBuffer(*args.client, std::move(shape), std::move(filled));
  return OkStatus();
}

Status ToHost(PJRT_Buffer_ToHostBuffer_Args& args) {
  const PJRT_Buffer& buffer = *args.src;
  const Shape& stored = buffer.shape();
  const uint64_t bytes = BytesOf(stored);
  Queue& queue = buffer.client().backend.queue;
  if (args.dst == nullptr && bytes != 0) {
    args.dst_size = bytes;
    return OkStatus();
  }
  if (args.dst_size < bytes) {
    return InvalidArgument("{} does not fit into {} bytes", ToString(stored), args.dst_size);
  }
  ASSIGN_OR_RETURN(std::shared_ptr<Storage> storage, buffer.Share());
  Shape wanted = stored;
  if (args.host_layout != nullptr) {
    ASSIGN_OR_RETURN(wanted, ShapeFrom(BufferType(stored.type), stored.dims, args.host_layout));
  }
  // Its share keeps the memory from being reused or donated meanwhile.
  auto read = [&queue, storage = std::move(storage), stored, wanted = std::move(wanted),
               to = static_cast<char*>(args.dst)](const Status& written) {
    return written.ok() ? Read(queue, *storage, stored, to, wanted) : written;
  };
  const Moment& ready = buffer.ready();
  if (bytes <= kLargestDirectRead && ready.HasPassed()) {
    args.event = new PJRT_Event{.watcher = queue.watcher(), .failure = read(ready.Await())};
    return OkStatus();
  }
  const auto pending = std::make_shared<PendingRead>();
  queue.watcher().Later(ready, [pending, read = std::move(read)](const Status& written) {
    pending->Finish(Caught([&] { return read(written); }));
  });
  args.event = new PJRT_Event{queue.watcher(), {ready.number, pending}};
  return OkStatus();
}

Status CopyTo(const PJRT_Buffer& buffer, MemoryKind kind, PJRT_Buffer*& copy) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Storage> from, buffer.Share());
  const bool stays_on_host = kind == MemoryKind::kPinnedHost && buffer.kind() == kind;
  if (stays_on_host) RETURN_IF_ERROR(buffer.ready().Await());
  const auto fill = [&](Device& device, const Storage& to) {
    if (!stays_on_host) return QueueCopy(device, to, *from);
    std::ranges::copy(from->bytes(), to.bytes().begin());
    return OkStatus();
  };
  ASSIGN_OR_RETURN(Filled filled,
                   AllocateAndFill(buffer.client().backend, kind, from->span().bytes, fill));
  copy = NewBuffer(buffer.client(), buffer.shape(), std::move(filled));
  return OkStatus();
}

}  // namespace

Status QueueCopy(Device& device, const Storage& to, const Storage& from) {
  if (to.span().bytes == 0) return OkStatus();
  if (to.kind() == MemoryKind::kPinnedHost) return device.QueueCopyToHost(to.bytes(), from.span());
  if (from.kind() == MemoryKind::kDevice) return device.Copy(to.span(), from.span());
  return device.QueueCopyToDevice(to.span(), {from.bytes().data(), from.bytes().size()});
}

StatusOr<std::shared_ptr<Storage>> Rearrange(const PJRT_Buffer& buffer, const Shape& shape) {
  Backend& backend = buffer.client().backend;
  ASSIGN_OR_RETURN(const std::shared_ptr<Storage> from, buffer.Share());
  RETURN_IF_ERROR(buffer.ready().Await());
  std::string bytes(BytesOf(shape), '\0');
  RETURN_IF_ERROR(Read(backend.queue, *from, buffer.shape(), bytes.data(), shape));
  ASSIGN_OR_RETURN(Filled filled,
                   Write(backend, MemoryKind::kDevice, shape, bytes.data(), ByteStrides(shape)));
  return std::move(filled.storage);
}

void DefineTransfers(PJRT_Api& api) {
  Define(api.PJRT_Client_BufferFromHostBuffer, [](auto& args) { return FromHost(args); });
  Define(api.PJRT_Client_CreateUninitializedBuffer, [](auto& args) { return Uninitialized(args); });
  Define(api.PJRT_Buffer_ToHostBuffer, [](auto& args) { return ToHost(args); });
  Define(api.PJRT_Buffer_CopyToMemory,
         [](auto& args) { return CopyTo(*args.buffer, KindOf(args.dst_memory), args.dst_buffer); });
  Define(api.PJRT_Buffer_CopyToDevice,
         [](auto& args) { return CopyTo(*args.buffer, MemoryKind::kDevice, args.dst_buffer); });
}

}  // namespace hlod::pjrt
