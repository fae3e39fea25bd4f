// The body of a kernel, for each of the schedules of compiler/kernel/order_schedules.h.
#pragma once

#include "compiler/kernel/order_schedules.h"
#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

void EmitSchedule(Emitter& emitter, const ScanSchedule& schedule);
void EmitSchedule(Emitter& emitter, const LookBackScanSchedule& schedule);
void EmitSchedule(Emitter& emitter, const SortSchedule& schedule);
void EmitSchedule(Emitter& emitter, const ExchangeSchedule& schedule);
void EmitSchedule(Emitter& emitter, const SelectSchedule& schedule);
void EmitSchedule(Emitter& emitter, const RadixSortSchedule& schedule);
void EmitSchedule(Emitter& emitter, const RadixCountSchedule& schedule);
void EmitSchedule(Emitter& emitter, const RadixScatterSchedule& schedule);

// Runs a bitonic network on `tile` slots of shared memory, which sorts each `segment` of them.
// Every step ends with a barrier. `are_swapped` is asked about a lower and a higher slot's
// elements.
using SwapTest = absl::FunctionRef<Value(const Values& low, const Values& high, Value high_slot)>;
void EmitNetwork(Emitter& emitter, const SharedArrays& slots, int64_t tile, int64_t segment,
                 bool merge_only, SwapTest are_swapped);

}  // namespace hlod::codegen
