// The entry of attention's schedule.
#pragma once

#include "compiler/kernel/attention_schedule.h"
#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

void EmitSchedule(Emitter& emitter, const AttentionSchedule& schedule);

}  // namespace hlod::codegen
