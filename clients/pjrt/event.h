// PJRT's events.
#pragma once

#include <xla/pjrt/c/pjrt_c_api.h>

#include "clients/pjrt/moment.h"

struct PJRT_Event {
  hlod::pjrt::Watcher& watcher;
  hlod::pjrt::Moment moment;
  hlod::Status failure;  // Of what failed before it was queued.
};

namespace hlod::pjrt {

void DefineEvents(PJRT_Api& api);

}  // namespace hlod::pjrt
