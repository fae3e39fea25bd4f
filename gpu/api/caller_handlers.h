// The handlers that a caller of the C interface has set, as the runtime calls them.
#pragma once

#include <map>
#include <span>
#include <string>

#include "gpu/api/shared_device.h"
#include "gpu/api/signature.h"
#include "gpu/runtime/handlers.h"
#include "hlod/hlod.h"

namespace hlod::api {

struct CallerHandler {
  hlod_handler function = nullptr;
  void* context = nullptr;
};

using HandlersByTarget = std::map<std::string, CallerHandler, std::less<>>;

// For one run, which has the device.
class CallerHandlers : public Handlers {
 public:
  CallerHandlers(SharedDevice& device, const Signature& signature, const HandlersByTarget& handlers,
                 void* stream)
      : device_(device), signature_(signature), handlers_(handlers), stream_(stream) {}

  // Whether each of the program's calls has one.
  Status Check() const;

  Status Call(const launch::Call& call, std::span<const DeviceSpan> operands,
              std::span<const DeviceSpan> results) override;

 private:
  SharedDevice& device_;
  const Signature& signature_;
  const HandlersByTarget& handlers_;
  void* const stream_;
};

}  // namespace hlod::api
