// Asks the driver's management library, which unlike CUDA creates no context and reserves no
// memory.

#include <array>

#include <absl/cleanup/cleanup.h>

#include "daemon/worker/tasks.h"
#include "support/shared_library.h"

namespace hlod {
namespace {

// Calls a function of NVML, all of which return 0 for success.
template <typename... Args>
bool Call(const SharedLibrary& library, const char* name, Args... args) {
  const auto function = library.Find<int(Args...)>(name);
  return function != nullptr && function(args...) == 0;
}

}  // namespace

StatusOr<Packet> FindGpu(WorkerState& /*state*/, const Packet& /*task*/) {
  Packet result{.json = Json::object()};
  const StatusOr<SharedLibrary> library = SharedLibrary::Open("libnvidia-ml.so.1");
  if (!library.ok() || !Call(*library, "nvmlInit_v2")) return result;
  const SharedLibrary nvml = *library;
  const absl::Cleanup shutdown = [nvml] { Call(nvml, "nvmlShutdown"); };

  std::array<char, 96> text{};
  const unsigned room = text.size();
  if (Call(nvml, "nvmlSystemGetDriverVersion", text.data(), room)) {
    result.json["driver"] = text.data();
  }
  if (int cuda = 0; Call(nvml, "nvmlSystemGetCudaDriverVersion", &cuda)) {
    result.json["cuda"] = fmt::format("{}.{}", cuda / 1000, cuda % 1000 / 10);
  }
  void* device = nullptr;
  int major = 0;
  int minor = 0;
  if (Call(nvml, "nvmlDeviceGetHandleByIndex_v2", 0U, &device) &&
      Call(nvml, "nvmlDeviceGetCudaComputeCapability", device, &major, &minor) &&
      Call(nvml, "nvmlDeviceGetName", device, text.data(), room)) {
    result.json["sm"] = 10 * major + minor;
    result.json["name"] = text.data();
  }
  return result;
}

}  // namespace hlod
