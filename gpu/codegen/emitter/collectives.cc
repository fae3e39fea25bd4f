// Shuffles, votes and barriers, for values of any type.
#include "gpu/codegen/emitter/collectives.h"

#include "support/format.h"

namespace hlod::codegen {

void Repeat(Emitter& emitter, int64_t count, absl::FunctionRef<void(const Index&)> body) {
  const auto without_state = [&](const Index& counter, const Values&) {
    body(counter);
    return Values();
  };
  emitter.Loop(count, {}, without_state, Unrolling::kNever);
}

void ShareOut(Emitter& emitter, int64_t count, absl::FunctionRef<void(const Index&)> body) {
  const int64_t threads = emitter.kernel().threads;
  Repeat(emitter, CeilDiv(count, threads), [&](const Index& turn) {
    const Index number = turn * threads + emitter.thread();
    emitter.If(emitter.graph().IsBelow(number, count), [&] { body(number); });
  });
}

Value Ballot(Value condition) {
  return condition.builder->Asm("vote.sync.ballot.b32 $0, $1, -1;", {Type::kU32}, {condition})[0];
}

Value FromLane(Value x, Value lane) { return x.builder->ShuffleValue(Shuffle::kFromLane, x, lane); }

void WarpBarrier(IrBuilder& ir) { ir.Asm("bar.warp.sync -1;", {}, {}); }

Value BarrierAny(Value condition) {
  return condition.builder->Asm("bar.red.or.pred $0, 0, $1;", {Type::kPred}, {condition})[0];
}

Value BarrierAny(Value condition, NamedBarrier barrier) {
  const std::string text =
      fmt::format("barrier.red.or.pred $0, {}, {}, $1;", barrier.number, barrier.threads);
  return condition.builder->Asm(text, {Type::kPred}, {condition})[0];
}

void Barrier(Emitter& emitter) {
  if (emitter.threads() == emitter.kernel().threads) return emitter.ir().Barrier();
  emitter.ir().Asm(fmt::format("bar.sync 1, {};", emitter.threads()), {}, {});
}

Value BarrierAny(Emitter& emitter, Value condition) {
  if (emitter.threads() == emitter.kernel().threads) return BarrierAny(condition);
  return BarrierAny(condition, {.number = 1, .threads = emitter.threads()});
}

void SharedAdd(Pointer counter, Value amount) {
  IrBuilder& ir = *amount.builder;
  ir.Asm("red.shared.add.u32 [$0], $1;", {}, {ir.Address(counter), amount});
}

Value SharedFetchAdd(Value condition, Pointer counter, Value amount) {
  IrBuilder& ir = *amount.builder;
  return ir.Asm("mov.b32 $0, 0;\n\t@$1 atom.shared.add.u32 $0, [$2], $3;", {Type::kS32},
                {condition, ir.Address(counter), amount})[0];
}

}  // namespace hlod::codegen
