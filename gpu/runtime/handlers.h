// The caller's code behind a program's custom calls.
#pragma once

#include <span>
#include <string>

#include "compiler/launch/launch_plan.pb.h"
#include "gpu/runtime/device.h"

namespace hlod {

class Handlers {
 public:
  virtual ~Handlers() = default;

  // `call` is one of the program's plan, and each of its operands and results has a span, which is
  // empty for a token. The earlier steps may still be queued on the device, and the later ones are
  // queued on return. Meanwhile the device and the program may be used for other runs.
  virtual Status Call(const launch::Call& call, std::span<const DeviceSpan> operands,
                      std::span<const DeviceSpan> results) = 0;
};

// The error for a call that nothing serves.
Status NoHandler(const std::string& target);

}  // namespace hlod
