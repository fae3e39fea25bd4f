// Lends memory and borrows it, and orders the other library's stream with ours.
#include "clients/pjrt/sharing.h"

#include <bit>

#include <xla/pjrt/c/pjrt_c_api_stream_extension.h>

#include "clients/pjrt/buffer.h"
#include "clients/pjrt/entry.h"
#include "clients/pjrt/shapes.h"

namespace hlod::pjrt {
namespace {

// DLPack's word for a consumer that needs no ordering.
constexpr intptr_t kNoStream = -1;

Status CreateView(PJRT_Client_CreateViewOfDeviceBuffer_Args& args) {
  ASSIGN_OR_RETURN(Shape shape,
                   ShapeFrom(args.element_type, {args.dims, args.num_dims}, args.layout));
  Backend& backend = args.client->backend;
  Moment ready;
  if (args.stream != 0 && args.stream != kNoStream) {
    ASSIGN_OR_RETURN(ready, backend.queue.Follow(std::bit_cast<void*>(args.stream)));
  }
  const DeviceSpan span{reinterpret_cast<uintptr_t>(args.device_buffer_ptr), BytesOf(shape)};
  auto storage = std::make_shared<Storage>(
      backend.allocator, KindOf(args.memory), span,
      [release = args.on_delete_callback, pointer = args.device_buffer_ptr,
       argument = args.on_delete_callback_arg] {
        if (release != nullptr) release(pointer, argument);
      });
  args.buffer = new PJRT_Buffer(*args.client, std::make_shared<const Shape>(std::move(shape)),
                                std::move(storage), std::move(ready));
  return OkStatus();
}

Status HoldUp(const PJRT_Buffer& buffer, intptr_t stream) {
  const std::shared_ptr<Marker>& marker = buffer.ready().marker;
  if (marker == nullptr || stream == kNoStream) return OkStatus();
  return marker->HoldUp(std::bit_cast<void*>(stream));
}

}  // namespace

void DefineSharing(PJRT_Api& api) {
  Define(api.PJRT_Client_CreateViewOfDeviceBuffer, [](auto& args) { return CreateView(args); });
  Define(api.PJRT_Buffer_IncreaseExternalReferenceCount,
         [](auto& args) { return args.buffer->Lend(); });
  Define(api.PJRT_Buffer_DecreaseExternalReferenceCount,
         [](auto& args) { return args.buffer->TakeBack(); });
  Define(api.PJRT_Buffer_OpaqueDeviceMemoryDataPointer, [](auto& args) -> Status {
    ASSIGN_OR_RETURN(args.device_memory_ptr, args.buffer->Pointer());
    return OkStatus();
  });
  Define(api.PJRT_Buffer_UnsafePointer, [](auto& args) -> Status {
    ASSIGN_OR_RETURN(void* const pointer, args.buffer->Pointer());
    args.buffer_pointer = reinterpret_cast<uintptr_t>(pointer);
    return OkStatus();
  });

  auto& streams = AddExtension<PJRT_Stream_Extension>(api, PJRT_Extension_Type_Stream);
  // A producer has this stream wait for its array.
  Define(streams.get_stream, [](auto& args) {
    args.stream = reinterpret_cast<intptr_t>(args.device->client.backend.queue.stream());
  });
  Define(streams.wait_stream, [](auto& args) { return HoldUp(*args.buffer, args.stream); });
}

}  // namespace hlod::pjrt
