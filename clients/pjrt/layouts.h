// PJRT's extension that says how arrays lie in memory.
#pragma once

#include <string>

#include <xla/pjrt/c/pjrt_c_api_layouts_extension.h>

#include "compiler/hlo/shape.h"

struct PJRT_Layouts_MemoryLayout {
  explicit PJRT_Layouts_MemoryLayout(const hlod::Shape& shape);

  std::string text;  // As HLO writes it: "{1,0}".
};

namespace hlod::pjrt {

void DefineLayouts(PJRT_Api& api);

}  // namespace hlod::pjrt
