// Spells Hopper's instructions as inline assembly, in the forms that have a witness.
#include "gpu/codegen/products/hopper_instructions.h"

#include <string>

#include "support/format.h"

namespace hlod::codegen {
namespace {

// It has addresses and strides in units of 16 bytes. Eight lines are the swizzle's pattern.
Value Descriptor(const SharedOperand& operand) {
  const uint64_t swizzle = operand.swizzle_bytes == 128 ? 1 : operand.swizzle_bytes == 64 ? 2 : 3;
  const uint64_t panel_stride = operand.runs_along_k ? 0 : operand.panel_bytes / 16;
  const uint64_t group_stride = 8 * operand.swizzle_bytes / 16;
  const uint64_t bits =
      swizzle << 62 | group_stride << 32 | panel_stride << 16 | operand.offset / 16;
  return operand.start + operand.start.builder->Bits(Type::kU64, bits);
}

int IsTransposed(const SharedOperand& operand) { return operand.runs_along_k ? 0 : 1; }

// $0 is the right operand.
std::string ProductText(const GroupProduct& product, std::string_view left) {
  return fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3}, $0, {4}, 1, 1",
                     product.columns, Name(product.type), product.sums, left, product.adds ? 1 : 0);
}

}  // namespace

Value OperandStart(IrBuilder& ir, Pointer start) {
  return ir.Cast(ir.Address(start) >> 4 & 0x3fff, Type::kU64);
}

void BeginProducts(IrBuilder& ir) { ir.Asm("wgmma.fence.sync.aligned;", {}, {}); }

void EndProducts(IrBuilder& ir) { ir.Asm("wgmma.commit_group.sync.aligned;", {}, {}); }

void AwaitProducts(IrBuilder& ir, int64_t batches_left) {
  ir.Asm(fmt::format("wgmma.wait_group.sync.aligned {};", batches_left), {}, {});
}

void StartGroupProduct(const GroupProduct& product, const SharedOperand& left,
                       const SharedOperand& right) {
  right.start.builder->Asm(fmt::format("{}, {}, {};", ProductText(product, "$1"),
                                       IsTransposed(left), IsTransposed(right)),
                           {}, {Descriptor(right), Descriptor(left)});
}

void StartGroupProduct(const GroupProduct& product, std::span<const Value> left,
                       const SharedOperand& right) {
  right.start.builder->Asm(
      fmt::format("{}, {};", ProductText(product, "{$1, $2, $3, $4}"), IsTransposed(right)), {},
      {Descriptor(right), left[0], left[1], left[2], left[3]});
}

void FenceAsyncProxy(IrBuilder& ir) { ir.Asm("fence.proxy.async.shared::cta;", {}, {}); }

Value ElectLane(IrBuilder& ir) { return ir.Asm("elect.sync _|$0, -1;", {Type::kPred}, {})[0]; }

void InitMbarrier(Value barrier, int64_t arrivals) {
  barrier.builder->Asm(fmt::format("mbarrier.init.shared::cta.b64 [$0], {};", arrivals), {},
                       {barrier});
}

void Arrive(Value condition, Value barrier) {
  barrier.builder->Asm("@$0 mbarrier.arrive.shared::cta.b64 _, [$1];", {}, {condition, barrier});
}

void ArriveExpecting(Value barrier, int64_t bytes) {
  barrier.builder->Asm(fmt::format("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {};", bytes),
                       {}, {barrier});
}

void AwaitPhase(Value barrier, Value parity) {
  IrBuilder& ir = *barrier.builder;
  ir.DoWhile(
      {},
      [&](const Values&) -> Values {
        return {ir.Not(ir.Asm("mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2;",
                              {Type::kPred}, {barrier, parity})[0])};
      },
      Unrolling::kNever);
}

void CopyBox(Value destination, Value map, const Values& corner, Value barrier) {
  Values arguments = {destination, map, barrier};
  std::string coordinates;
  for (const Value& coordinate : corner) {
    coordinates += fmt::format("{}${}", coordinates.empty() ? "" : ", ", arguments.size());
    arguments.push_back(map.builder->Cast(coordinate, Type::kS32));
  }
  map.builder->Asm(fmt::format("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::"
                               "complete_tx::bytes [$0], [$1, {{{}}}], [$2];",
                               corner.size(), coordinates),
                   {}, arguments);
}

}  // namespace hlod::codegen
