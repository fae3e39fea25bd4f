// PJRT's executables: what they say of themselves, and how they are made, stored and loaded.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "clients/pjrt/compiled.h"
#include "clients/pjrt/layouts.h"

// It holds the lists that PJRT's functions point into.
struct PJRT_Executable {
  // Of the parameters or of the results.
  struct Lists {
    explicit Lists(const std::vector<hlod::pjrt::Port>& ports);

    std::vector<PJRT_Buffer_Type> types;
    std::vector<int64_t> dims;  // One array's after another's.
    std::vector<size_t> ranks;
    std::vector<const char*> memories;
    std::vector<size_t> memory_sizes;
    std::deque<PJRT_Layouts_MemoryLayout> owned_layouts;
    std::vector<PJRT_Layouts_MemoryLayout*> layouts;
  };

  explicit PJRT_Executable(std::shared_ptr<const hlod::pjrt::Compiled> shared);

  const std::shared_ptr<const hlod::pjrt::Compiled> compiled;
  Lists parameters;
  Lists results;
  std::vector<PJRT_NamedValue> costs;
};

namespace hlod::pjrt {

void DefineExecutables(PJRT_Api& api);

}  // namespace hlod::pjrt
