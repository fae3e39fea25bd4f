// Emits a scatter that applies its updates one after another.
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {

void EmitSchedule(Emitter& emitter, const SerialScatterSchedule& schedule) {
  const int64_t threads = emitter.kernel().threads;
  emitter.Loop(
      schedule.updates, {},
      [&](const Index& update, const Values&) {
        emitter.Loop(
            CeilDiv(schedule.window, threads), {},
            [&](const Index& turn, const Values&) {
              const Point::Coordinate place =
                  emitter.Below(turn * threads + emitter.thread(), schedule.window);
              emitter.ir().Barrier();
              // An update reads what earlier ones stored.
              emitter.WithoutHoisting([&] {
                Point point = emitter.At({{update}, place});
                emitter.EmitStoresAt({&point, 1});
              });
              return Values();
            },
            Unrolling::kNever);
        return Values();
      },
      Unrolling::kNever);
}

}  // namespace hlod::codegen
