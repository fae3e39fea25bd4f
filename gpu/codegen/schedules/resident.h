// The body of a kernel, for the schedules of compiler/kernel/resident_schedule.h.
#pragma once

#include "compiler/kernel/schedule.h"
#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

void EmitSchedule(Emitter& emitter, const ResidentSchedule& schedule);
void EmitSchedule(Emitter& emitter, const PartSchedule& schedule);

}  // namespace hlod::codegen
