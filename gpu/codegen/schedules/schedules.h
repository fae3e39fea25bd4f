// The body of a kernel, for each of the LoopSchedules of compiler/kernel/schedule.h.
#pragma once

#include "compiler/kernel/schedule.h"
#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

void EmitSchedule(Emitter& emitter, const ElementwiseSchedule& schedule);
void EmitSchedule(Emitter& emitter, const TransposeSchedule& schedule);
void EmitSchedule(Emitter& emitter, const RowSchedule& schedule);
void EmitSchedule(Emitter& emitter, const ColumnSchedule& schedule);
void EmitSchedule(Emitter& emitter, const SerialScatterSchedule& schedule);

}  // namespace hlod::codegen
