// PJRT's loaded executables, which run a compiled program on buffers.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "clients/pjrt/client.h"
#include "clients/pjrt/compiled.h"
#include "clients/pjrt/custom_calls.h"
#include "gpu/runtime/program.h"

struct PJRT_LoadedExecutable {
  PJRT_LoadedExecutable(PJRT_Client& client, std::shared_ptr<const hlod::pjrt::Compiled> compiled)
      : client(client), compiled(std::move(compiled)), call_sites(this->compiled->artifact.plan) {}

  PJRT_Client& client;
  const std::shared_ptr<const hlod::pjrt::Compiled> compiled;
  hlod::pjrt::CallSites call_sites;
  std::atomic<bool> is_deleted = false;
  // The first run loads it, so a program that is only analysed need not fit the device. It belongs
  // to whoever has a turn on the queue.
  std::shared_ptr<hlod::Program> program;
};

namespace hlod::pjrt {

void DefineLoadedExecutables(PJRT_Api& api);

}  // namespace hlod::pjrt
