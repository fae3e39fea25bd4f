// The body of a kernel, for each schedule.
#pragma once

#include "compiler/kernel/schedule.h"
#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

void EmitSchedule(Emitter& emitter, const ElementwiseSchedule& schedule);
void EmitSchedule(Emitter& emitter, const TransposeSchedule& schedule);
void EmitSchedule(Emitter& emitter, const RowSchedule& schedule);
void EmitSchedule(Emitter& emitter, const ColumnSchedule& schedule);
void EmitSchedule(Emitter& emitter, const WindowSchedule& schedule);
void EmitSchedule(Emitter& emitter, const BinsSchedule& schedule);
void EmitSchedule(Emitter& emitter, const LockedScatterSchedule& schedule);
void EmitSchedule(Emitter& emitter, const ScanSchedule& schedule);
void EmitSchedule(Emitter& emitter, const LookBackScanSchedule& schedule);
void EmitSchedule(Emitter& emitter, const ColumnScanSchedule& schedule);
void EmitSchedule(Emitter& emitter, const SortSchedule& schedule);
void EmitSchedule(Emitter& emitter, const ExchangeSchedule& schedule);
void EmitSchedule(Emitter& emitter, const SelectSchedule& schedule);
void EmitSchedule(Emitter& emitter, const WarpSortSchedule& schedule);
void EmitSchedule(Emitter& emitter, const RadixSortSchedule& schedule);
void EmitSchedule(Emitter& emitter, const RadixCountSchedule& schedule);
void EmitSchedule(Emitter& emitter, const RadixScatterSchedule& schedule);
void EmitSchedule(Emitter& emitter, const ProductSchedule& schedule);
void EmitSchedule(Emitter& emitter, const TensorProductSchedule& schedule);
void EmitSchedule(Emitter& emitter, const SkinnyProductSchedule& schedule);
void EmitSchedule(Emitter& emitter, const AttentionSchedule& schedule);
void EmitSchedule(Emitter& emitter, const AttentionTermsSchedule& schedule);
void EmitSchedule(Emitter& emitter, const ResidentSchedule& schedule);
void EmitSchedule(Emitter& emitter, const PartSchedule& schedule);

// Asks for the start of the block's share to be brought into the L2 cache. It reads nothing, so it
// may run while the kernel before is still at work.
void PrefetchWideOperand(Emitter& emitter, const SkinnyProductSchedule& schedule);

// Runs a bitonic network on `tile` slots of shared memory, which sorts each `segment` of them.
// Every step ends with a barrier. `are_swapped` is asked about a lower and a higher slot's
// elements.
using SwapTest = absl::FunctionRef<Value(const Values& low, const Values& high, Value high_slot)>;
void EmitNetwork(Emitter& emitter, const SharedArrays& slots, int64_t tile, int64_t segment,
                 bool merge_only, SwapTest are_swapped);

}  // namespace hlod::codegen
