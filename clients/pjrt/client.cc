// Opens the device that the environment names, and answers for the client.
#include "clients/pjrt/client.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

#include "clients/pjrt/compiled.h"
#include "clients/pjrt/entry.h"
#include "daemon/system/places.h"
#include "support/diagnostic.h"

namespace hlod::pjrt {
namespace {

// The name chooses JAX's rules for lowering, and turns on donation, DLPack and callbacks.
constexpr std::string_view kPlatform = "cuda";
constexpr int kEmulatedSm = 90;

StatusOr<Queue*> OpenQueue() {
  const std::string wanted = EnvironmentVariable("HLOD_DEVICE").value_or("gpu");
  if (wanted == "emulator") return Queue::OpenEmulator();
  if (wanted != "gpu")
    return InvalidArgument("HLOD_DEVICE is `gpu` or `emulator`, not `{}`", wanted);
  StatusOr<Queue*> gpu = Queue::OpenGpu();
  if (!absl::IsUnavailable(gpu.status())) return gpu;
  return WithHint(Unavailable("hlod finds no GPU: {}", Message(gpu.status())),
                  "HLOD_DEVICE=emulator runs the program on the CPU, slowly");
}

StatusOr<Backend*> SharedBackend() {
  static std::mutex mutex;
  static Backend* backend = nullptr;
  const std::scoped_lock lock(mutex);
  if (backend != nullptr) return backend;
  ASSIGN_OR_RETURN(Queue* const queue, OpenQueue());
  RETURN_IF_ERROR(queue->Use([&](Device& device) -> Status {
    ASSIGN_OR_RETURN(std::unique_ptr<MemoryPool> pool, device.CreatePool());
    backend = new Backend{*queue, {*queue, std::move(pool)}};
    return OkStatus();
  }));
  return backend;
}

// The newest that the device runs.
StatusOr<Target> TargetOf(const Device& device) {
  const std::span<const Target> targets = KnownTargets();
  const int sm = device.sm() != 0 ? device.sm() : kEmulatedSm;
  const auto newer = std::ranges::upper_bound(targets, sm, {}, &Target::sm);
  if (newer != targets.begin()) return *std::prev(newer);
  return FailedPrecondition("the {} is sm_{}, and hlod needs {} or later", device.name(), sm,
                            targets.front().name());
}

// Options that are XLA's own, such as those of its allocator, mean nothing here.
Status ApplyOption(const PJRT_NamedValue& option, Compiler::Options& options) {
  const std::string_view name(option.name, option.name_size);
  if (option.type == PJRT_NamedValue_kString) {
    const std::string value(option.string_value, option.value_size);
    if (name == "daemon") options.endpoint.program = value;
    if (name == "cuda_path") options.endpoint.cuda_path = value;
  } else if (option.type == PJRT_NamedValue_kInt64) {
    if (name == "converter") {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      options.converter = reinterpret_cast<Converter*>(option.int64_value);
    }
    if (name == "num_nodes" && option.int64_value > 1) {
      return WithHint(
          Unimplemented("hlod runs a program on one GPU, and this one has {} processes",
                        option.int64_value),
          "leave out jax.distributed.initialize(), or run it without JAX_PLATFORMS=hlod");
    }
  }
  return OkStatus();
}

Status Create(PJRT_Client_Create_Args& args) {
  ASSIGN_OR_RETURN(Compiler::Options options, Compiler::Options::FromEnvironment());
  for (const PJRT_NamedValue& option : std::span(args.create_options, args.num_options)) {
    RETURN_IF_ERROR(ApplyOption(option, options));
  }
  ASSIGN_OR_RETURN(Backend* const backend, SharedBackend());
  ASSIGN_OR_RETURN(options.target, TargetOf(backend->queue.device()));
  options.cubins = backend->queue.device().sm() != 0;  // The emulator runs PTX.
  args.client = new PJRT_Client(*backend, options);
  return OkStatus();
}

Status Lookup(PJRT_Client& client, int id, PJRT_Device*& device) {
  if (id != 0)
    return InvalidArgument("hlod has no device {}: it uses only the first visible GPU", id);
  device = &client.device;
  return OkStatus();
}

}  // namespace

void DefineClients(PJRT_Api& api) {
  Define(api.PJRT_Client_Create, [](auto& args) { return Create(args); });
  Define(api.PJRT_Client_Destroy, [](auto& args) { delete args.client; });
  Define(api.PJRT_Client_PlatformName,
         [](auto& args) { Expose(kPlatform, args.platform_name, args.platform_name_size); });
  Define(api.PJRT_Client_PlatformVersion, [](auto& args) {
    Expose(args.client->version, args.platform_version, args.platform_version_size);
  });
  Define(api.PJRT_Client_ProcessIndex, [](auto& args) { args.process_index = 0; });
  Define(api.PJRT_Client_UpdateGlobalProcessInfo, [](auto& /*args*/) {});
  Define(api.PJRT_Client_Devices,
         [](auto& args) { Expose(args.client->device_list, args.devices, args.num_devices); });
  Define(api.PJRT_Client_AddressableDevices, [](auto& args) {
    Expose(args.client->device_list, args.addressable_devices, args.num_addressable_devices);
  });
  Define(api.PJRT_Client_AddressableMemories, [](auto& args) {
    Expose(args.client->device.memory_list, args.addressable_memories,
           args.num_addressable_memories);
  });
  Define(api.PJRT_Client_LookupDevice,
         [](auto& args) { return Lookup(*args.client, args.id, args.device); });
  Define(api.PJRT_Client_LookupAddressableDevice, [](auto& args) {
    return Lookup(*args.client, args.local_hardware_id, args.addressable_device);
  });
  Define(api.PJRT_Client_DefaultDeviceAssignment, [](auto& args) {
    std::fill_n(args.default_assignment, args.default_assignment_size, 0);
    return RequireOneDevice(int64_t{args.num_replicas} * args.num_partitions);
  });
}

}  // namespace hlod::pjrt

// JAX's own cache of executables is keyed by the version. Programs read the release of CUDA from
// its end, to learn which operations they may use, and hlod reads all of those.
PJRT_Client::PJRT_Client(hlod::pjrt::Backend& backend, const hlod::pjrt::Compiler::Options& options)
    : backend(backend),
      compiler(options),
      version(fmt::format("hlod {}, {}, as cuda 13000", HLOD_VERSION, compiler.Identity())) {}
