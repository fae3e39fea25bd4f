// Serves a program's custom calls, with Python callbacks and with handlers of XLA's FFI.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "clients/pjrt/client.h"
#include "clients/pjrt/ffi_handler.h"
#include "gpu/runtime/handlers.h"

struct PJRT_ExecuteContext {
  hlod::pjrt::UserData user_data;
};

namespace hlod::pjrt {

// What an executable keeps of its calls, in the order of CallsOf. Its first run sets them up.
struct CallSites {
  struct Site {
    std::unique_ptr<FfiAttributes> attributes;
    std::optional<FfiHandler> handler;  // None for a callback.
  };

  // The plan outlives it.
  explicit CallSites(const launch::Plan& plan);

  const std::vector<const launch::Call*> calls;
  std::mutex mutex;  // For adding sites.
  std::vector<Site> sites;
};

// For one run. It is made and destroyed without a turn on the queue.
class CustomCalls : public Handlers, private FfiRun {
 public:
  CustomCalls(Backend& backend, CallSites& sites, const PJRT_ExecuteContext* context);

  // Comes before the run's turn, so that nothing has happened if a handler is missing.
  Status Instantiate();
  // In the turn, before Call: the device, and the loaded program's copy of the plan.
  void Begin(Device& device, const launch::Plan& plan);

  Status Call(const launch::Call& call, std::span<const DeviceSpan> operands,
              std::span<const DeviceSpan> results) override;

 private:
  struct Use {
    const CallSites::Site* site = nullptr;
    std::optional<FfiStates> states;
  };

  StatusOr<CallSites::Site> SetUp(const launch::Call& call);
  Status Serve(const launch::Call& call, Use& use, std::span<void* const> addresses);
  Status ServeOnHost(const launch::Call& call, Use& use, std::span<const DeviceSpan> spans);

  void* stream() const override { return backend_.queue.stream(); }
  int64_t id() const override { return id_; }
  const UserData& user_data() const override;
  StatusOr<void*> Allocate(uint64_t bytes) override;
  void Free(void* address) override { scratch_.erase(address); }

  Backend& backend_;
  CallSites& sites_;
  const PJRT_ExecuteContext* const context_;
  int64_t id_ = 0;
  Device* device_ = nullptr;
  std::map<void*, std::shared_ptr<void>> scratch_;
  std::map<const launch::Call*, Use> uses_;
};

// Contexts of runs, and the extension for the FFI.
void DefineCustomCalls(PJRT_Api& api);

}  // namespace hlod::pjrt
