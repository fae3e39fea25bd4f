// PJRT's functions on the device, its description and its memories.

#include <limits>
#include <string_view>

#include "clients/pjrt/client.h"
#include "clients/pjrt/entry.h"

namespace hlod::pjrt {
namespace {

// As XLA's, since programs look for these words to learn whether they have a GPU.
constexpr std::string_view kDeviceName = "CudaDevice(id=0)";
constexpr std::string_view kShortDeviceName = "cuda:0";

void* GetUserData(PJRT_Memory* handle, const void* key) {
  Memory& memory = Own(handle);
  const std::scoped_lock lock(memory.mutex);
  const auto found = memory.user_data.find(key);
  return found != memory.user_data.end() ? found->second.get() : nullptr;
}

void SetUserData(PJRT_Memory* handle, const void* key, void* data, void (*destroy)(void*)) {
  Memory& memory = Own(handle);
  const std::scoped_lock lock(memory.mutex);
  memory.user_data[key] = std::shared_ptr<void>(data, destroy != nullptr ? destroy : [](void*) {});
}

constexpr PJRT_Memory_FunctionTable kMemoryFunctions = {
    .struct_size = PJRT_Memory_FunctionTable_STRUCT_SIZE,
    .instance_struct_size = PJRT_Memory_STRUCT_SIZE,
    .get_user_data = GetUserData,
    .set_user_data = SetUserData,
};

void GetMemoryStats(PJRT_Device_MemoryStats_Args& args) {
  const auto set = [&](int64_t& field, bool& is_set, std::optional<int64_t> value) {
    if (!HasField(args, is_set)) return;
    field = value.value_or(0);
    is_set = value.has_value();
  };
  const Backend& backend = args.device->client.backend;
  const MemoryUse use = backend.allocator.use();
  const uint64_t limit = backend.queue.device().memory_bytes();
  args.bytes_in_use = use.bytes;
  set(args.peak_bytes_in_use, args.peak_bytes_in_use_is_set, use.peak_bytes);
  set(args.num_allocs, args.num_allocs_is_set, use.allocations);
  set(args.largest_alloc_size, args.largest_alloc_size_is_set, use.largest_bytes);
  set(args.bytes_limit, args.bytes_limit_is_set,
      std::min<uint64_t>(limit, std::numeric_limits<int64_t>::max()));
  set(args.pool_bytes, args.pool_bytes_is_set, backend.allocator.reserved_bytes());
  set(args.bytes_reserved, args.bytes_reserved_is_set, {});
  set(args.peak_bytes_reserved, args.peak_bytes_reserved_is_set, {});
  set(args.bytes_reservable_limit, args.bytes_reservable_limit_is_set, {});
  set(args.largest_free_block_bytes, args.largest_free_block_bytes_is_set, {});
  set(args.peak_pool_bytes, args.peak_pool_bytes_is_set, {});
  set(args.peak_allocated_bytes, args.peak_allocated_bytes_is_set, {});
}

void DefineDescriptions(PJRT_Api& api) {
  Define(api.PJRT_DeviceDescription_Id, [](auto& args) { args.id = 0; });
  Define(api.PJRT_DeviceDescription_ProcessIndex, [](auto& args) { args.process_index = 0; });
  Define(api.PJRT_DeviceDescription_Attributes, [](auto& args) {
    Expose(args.device_description->attributes, args.attributes, args.num_attributes);
  });
  Define(api.PJRT_DeviceDescription_Kind, [](auto& args) {
    Expose(args.device_description->kind, args.device_kind, args.device_kind_size);
  });
  Define(api.PJRT_DeviceDescription_DebugString,
         [](auto& args) { Expose(kShortDeviceName, args.debug_string, args.debug_string_size); });
  Define(api.PJRT_DeviceDescription_ToString,
         [](auto& args) { Expose(kDeviceName, args.to_string, args.to_string_size); });
}

void DefineMemories(PJRT_Api& api) {
  Define(api.PJRT_Memory_Id, [](auto& args) { args.id = static_cast<int>(Own(args.memory).kind); });
  Define(api.PJRT_Memory_Kind_Id,
         [](auto& args) { args.kind_id = static_cast<int>(Own(args.memory).kind); });
  Define(api.PJRT_Memory_Kind,
         [](auto& args) { Expose(Name(Own(args.memory).kind), args.kind, args.kind_size); });
  Define(api.PJRT_Memory_DebugString, [](auto& args) {
    Expose(Name(Own(args.memory).kind), args.debug_string, args.debug_string_size);
  });
  Define(api.PJRT_Memory_ToString, [](auto& args) {
    Expose(Name(Own(args.memory).kind), args.to_string, args.to_string_size);
  });
  Define(api.PJRT_Memory_AddressableByDevices, [](auto& args) {
    Expose(Own(args.memory).client->device_list, args.devices, args.num_devices);
  });
}

}  // namespace

void DefineDevices(PJRT_Api& api) {
  Define(api.PJRT_Device_GetDescription,
         [](auto& args) { args.device_description = &args.device->description; });
  Define(api.PJRT_Device_GetAttributes, [](auto& args) {
    Expose(args.device->description.attributes, args.attributes, args.num_attributes);
    args.device_attributes = nullptr;
    args.attributes_deleter = [](PJRT_Device_Attributes* /*attributes*/) {};
  });
  Define(api.PJRT_Device_IsAddressable, [](auto& args) { args.is_addressable = true; });
  Define(api.PJRT_Device_LocalHardwareId, [](auto& args) { args.local_hardware_id = 0; });
  Define(api.PJRT_Device_AddressableMemories,
         [](auto& args) { Expose(args.device->memory_list, args.memories, args.num_memories); });
  Define(api.PJRT_Device_DefaultMemory,
         [](auto& args) { args.memory = args.device->client.memory(MemoryKind::kDevice); });
  Define(api.PJRT_Device_MemoryStats, [](auto& args) { GetMemoryStats(args); });
  Define(api.PJRT_Device_ClearMemoryStats,
         [](auto& args) { args.device->client.backend.allocator.ResetPeak(); });
  DefineDescriptions(api);
  DefineMemories(api);
}

}  // namespace hlod::pjrt

PJRT_Device::PJRT_Device(PJRT_Client& client) : client(client) {
  using namespace hlod::pjrt;
  const hlod::Device& device = client.backend.queue.device();
  const hlod::Target& target = client.compiler.target();
  const int sm = device.sm() != 0 ? device.sm() : target.sm;
  description.kind = device.name();
  description.compute_capability = fmt::format("{}.{}", sm / 10, sm % 10);
  // JAX's rules for lowering read the first.
  description.attributes = {Named("compute_capability", description.compute_capability),
                            Named("device_vendor", "NVIDIA Corporation"),
                            NamedInteger("slice_index", 0), NamedInteger("partition_index", 0)};
  for (size_t kind = 0; kind < memories.size(); ++kind) {
    memories[kind].vtable = &kMemoryFunctions;
    memories[kind].client = &client;
    memories[kind].kind = static_cast<MemoryKind>(kind);
  }
}
