// PJRT's client, with its one device and that device's two memories.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <xla/pjrt/c/pjrt_c_api.h>

#include "clients/pjrt/compiler.h"
#include "clients/pjrt/queue.h"
#include "clients/pjrt/staging.h"
#include "clients/pjrt/storage.h"

namespace hlod::pjrt {

// What all of a process's clients share. It lasts as long as the process.
struct Backend {
  Queue& queue;
  Allocator allocator;
  Staging staging;
};

struct Memory : PJRT_Memory {
  PJRT_Client* client = nullptr;
  MemoryKind kind = MemoryKind::kDevice;
  std::mutex mutex;
  std::map<const void*, std::shared_ptr<void>> user_data;
};

inline Memory& Own(PJRT_Memory* memory) { return *static_cast<Memory*>(memory); }

void DefineClients(PJRT_Api& api);
void DefineDevices(PJRT_Api& api);

}  // namespace hlod::pjrt

struct PJRT_DeviceDescription {
  std::string kind;
  std::string compute_capability;
  std::vector<PJRT_NamedValue> attributes;
};

struct PJRT_Device {
  explicit PJRT_Device(PJRT_Client& client);

  PJRT_Client& client;
  PJRT_DeviceDescription description;
  std::array<hlod::pjrt::Memory, 2> memories;  // By kind.
  std::array<PJRT_Memory*, 2> memory_list = {&memories[0], &memories[1]};
};

struct PJRT_Client {
  PJRT_Client(hlod::pjrt::Backend& backend, const hlod::pjrt::Compiler::Options& options);

  PJRT_Memory* memory(hlod::pjrt::MemoryKind kind) {
    return device.memory_list[static_cast<int>(kind)];
  }

  hlod::pjrt::Backend& backend;
  hlod::pjrt::Compiler compiler;
  const std::string version;
  PJRT_Device device{*this};
  const std::array<PJRT_Device*, 1> device_list = {&device};
};
