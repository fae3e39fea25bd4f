// The control flow of a loop that runs as one kernel.
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

class ResidentEmitter {
 public:
  ResidentEmitter(Emitter& emitter, const ResidentSchedule& schedule)
      : emitter_(emitter), ir_(emitter.ir()), kernel_(emitter.kernel()), schedule_(schedule) {
    const Pointer shared = kernel_.dynamic_shared_bytes > 0 ? ir_.DynamicShared() : Pointer();
    for (const auto& [space, start, bytes] : kernel_.arrays) {
      if (space == Placement::kGlobal) {
        arrays_.push_back(start < kernel_.inputs ? emitter.Input(start)
                                                 : emitter.Output(start - kernel_.inputs));
      } else {
        arrays_.push_back(space == Placement::kShared ? ir_.Offset(shared, start)
                                                      : ir_.Private(bytes));
      }
    }
  }

  void Emit() {
    const Index band = schedule_.by_threads ? emitter_.block() * kernel_.threads + emitter_.thread()
                                            : emitter_.block();
    band_ = emitter_.EmitIndex(band);
    emitter_.If(emitter_.graph().IsBelow(band, schedule_.bands), [&] { Emit(kernel_.phases); });
  }

 private:
  void Emit(const std::vector<Phase>& phases) {
    for (const Phase& phase : phases) {
      switch (phase.kind) {
        case Phase::kPart:
          EmitPart(kernel_.parts[phase.number]);
          break;
        case Phase::kBarrier:
          ir_.Barrier();
          break;
        case Phase::kRepeat:
          if (phase.number > 0)
            Repeat(emitter_, phase.number, [&](const Index&) { Emit(phase.nested[0]); });
          break;
        case Phase::kWhile:
          EmitWhile(phase);
          break;
        case Phase::kBranch:
          EmitBranch(phase);
          break;
      }
    }
  }

  // An emitter of its own keeps what one part has loaded from being reused after another's stores.
  void EmitPart(Kernel part) {
    std::vector<Pointer> pointers = arrays_;
    pointers.insert(pointers.end(), arrays_.begin(), arrays_.end());
    Emitter emitter(part, ir_, std::move(pointers));
    const auto& schedule = std::get<PartSchedule>(part.schedule);
    emitter.Define(schedule.band, ir_.Cast(band_, part.graph[schedule.band].type));
    EmitSchedule(emitter, schedule);
  }

  bool IsOfBlock(int64_t array) const {
    return !schedule_.by_threads && kernel_.arrays[array].space != Placement::kPrivate;
  }

  Value AnyIsTrue(int64_t array) {
    const int64_t count = kernel_.arrays[array].bytes;
    const int64_t readers = IsOfBlock(array) ? kernel_.threads : 1;
    const Index reader = IsOfBlock(array) ? emitter_.thread() : 0;
    const auto or_next = [&](const Index& turn, const Values& any) -> Values {
      const Index place = emitter_.Remainder(turn * readers + reader, count);
      return {any[0] | ir_.Load(emitter_.Element(arrays_[array], place, Type::kPred), Type::kPred)};
    };
    const Value any =
        emitter_.Loop(CeilDiv(count, readers), {ir_.Bits(Type::kPred, 0)}, or_next)[0];
    return IsOfBlock(array) ? BarrierAny(any) : any;
  }

  void EmitWhile(const Phase& loop) {
    emitter_.DoWhile({}, [&](const Values&) -> Values {
      Emit(loop.nested[0]);
      const Value goes_on = AnyIsTrue(loop.number);
      emitter_.If(emitter_.Wrap(goes_on), [&] { Emit(loop.nested[1]); });
      return {goes_on};
    });
  }

  void EmitBranch(const Phase& branch) {
    const Pointer selector = arrays_[branch.number];
    const Value chosen = kernel_.arrays[branch.number].bytes == 1
                             ? ir_.Cast(ir_.Not(ir_.Load(selector, Type::kPred)), Type::kU32)
                             : ir_.Load(selector, Type::kU32);
    if (IsOfBlock(branch.number)) ir_.Barrier();
    const int64_t last = std::ssize(branch.nested) - 1;
    for (int64_t i = 0; i <= last; ++i) {
      emitter_.If(emitter_.Wrap(i < last ? Eq(chosen, i) : Ge(chosen, i)),
                  [&] { Emit(branch.nested[i]); });
    }
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const Kernel& kernel_;
  const ResidentSchedule& schedule_;
  std::vector<Pointer> arrays_;
  Value band_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const ResidentSchedule& schedule) {
  ResidentEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
