// The asynchronous instructions of sm_90a: `wgmma`, the copy engine, and barriers in shared memory.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "gpu/codegen/llvm/ir_builder.h"

namespace hlod::codegen {

// An operand of `wgmma` in shared memory.
struct SharedOperand {
  Value start;  // From OperandStart.
  int64_t offset;
  int64_t swizzle_bytes;
  int64_t panel_bytes;
  bool runs_along_k;
};
Value OperandStart(IrBuilder& ir, Pointer start);

// A batch of products lies between these two. Nothing else may touch its registers from the first
// until AwaitProducts.
void BeginProducts(IrBuilder& ir);
void EndProducts(IrBuilder& ir);
void AwaitProducts(IrBuilder& ir, int64_t batches_left = 0);

// Four warps multiply 64 rows by 16 terms by `columns`. `sums` is a list of PTX registers, laid out
// as `mma` has them.
struct GroupProduct {
  Type type;
  std::string_view sums;
  int64_t columns;
  bool adds;
};
void StartGroupProduct(const GroupProduct& product, const SharedOperand& left,
                       const SharedOperand& right);
void StartGroupProduct(const GroupProduct& product, std::span<const Value> left,
                       const SharedOperand& right);

// Lets `wgmma` and the copy engine see what this thread has stored in shared memory.
void FenceAsyncProxy(IrBuilder& ir);

// True in one lane of the warp, all of which must get here.
Value ElectLane(IrBuilder& ir);

// Each takes a barrier's address in shared memory.
void InitMbarrier(Value barrier, int64_t arrivals);
void Arrive(Value condition, Value barrier);
void ArriveExpecting(Value barrier, int64_t bytes);
// Until the phase of this parity has ended. A new barrier has just ended an odd one.
void AwaitPhase(Value barrier, Value parity);
// The box of the map that has its first element at `corner`.
void CopyBox(Value destination, Value map, const Values& corner, Value barrier);

}  // namespace hlod::codegen
