// Emits kernels in which each thread takes a few vectors of elements.
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {

void EmitSchedule(Emitter& emitter, const ElementwiseSchedule& schedule) {
  Graph& graph = emitter.graph();
  const Index thread = emitter.block() * emitter.kernel().threads + emitter.thread();
  const int64_t each = schedule.vector * schedule.unroll;
  // Runs `body` in `count` threads from `first` on. Giving them a variable of their own tells the
  // simplifier that they stay inside the arrays.
  const auto in_threads = [&](int64_t first, int64_t count, auto body) {
    if (count == 0) return;
    const NodeId is_active = first == 0 && count * each == schedule.elements
                                 ? emitter.Along(0, thread * each, schedule.elements).guard
                                 : graph.IsWithin(thread - first, count);
    emitter.If(is_active, [&] {
      const bool is_all = is_active == kTrue && first == 0;
      body(is_all ? thread : emitter.Variable(emitter.EmitIndex(thread - first), count));
    });
  };

  // The threads in a group take turns along its vectors.
  const int64_t group = schedule.unroll == 1 ? 1 : emitter.kernel().threads;
  const int64_t rest = schedule.elements % (group * each);
  const int64_t whole = schedule.elements - rest;
  in_threads(0, whole / each, [&](const Index& number) {
    const Index first = emitter.Quotient(number, group) * group * schedule.unroll +
                        emitter.Remainder(number, group);
    std::vector<Point> points;
    points.reserve(each);
    for (int64_t i = 0; i < each; ++i) {
      const Index vector = first + i / schedule.vector * group;
      points.push_back(emitter.At({{vector * schedule.vector + i % schedule.vector}}));
    }
    emitter.EmitStoresAt(points);
  });
  in_threads(whole / each, rest, [&](const Index& number) {
    Point point = emitter.At({{number + whole}});
    emitter.EmitStoresAt({&point, 1});
  });
}

}  // namespace hlod::codegen
