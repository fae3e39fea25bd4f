// A bitonic network in the form whose every comparison puts the smaller element first. Places past
// a row's end then act as the largest elements without ever being compared, and whatever the
// comparator says, the result is a permutation.
#include <bit>

#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

// The lower place of the `pair`th comparison in a step: the number with a zero at `distance`.
Value LowerPlace(Value pair, Value distance) {
  const Value below = pair & (distance - 1);
  return (pair - below) * 2 + below;
}

}  // namespace

void EmitNetwork(Emitter& emitter, const SharedArrays& slots, int64_t tile, int64_t segment,
                 bool merge_only, SwapTest are_swapped) {
  if (segment == 1) return;
  IrBuilder& ir = emitter.ir();
  const int64_t levels = std::countr_zero<uint64_t>(segment);
  const int64_t steps = merge_only ? levels : levels * (levels + 1) / 2;
  // The state is the distance and half the length of the runs being merged.
  const Values start = {ir.Integer(Type::kS32, merge_only ? segment / 2 : 1),
                        ir.Integer(Type::kS32, merge_only ? segment : 1)};
  const auto step = [&](const Index&, const Values& state) -> Values {
    const Value distance = state[0];
    const Value half = state[1];
    const Value partner_mask = Select(Eq(distance, half), half * 2 - 1, distance);
    ShareOut(emitter, tile / 2, [&](const Index& pair) {
      const Value number = emitter.EmitIndex(pair);
      const Value lower = LowerPlace(number, distance);
      // A warp's lower slots cover half of the banks twice, so half of it starts with the higher.
      const Value is_reversed = Lt(distance, kWarpSize) & Ne(number & (kWarpSize / 2), 0);
      const Value start = Select(is_reversed, lower ^ partner_mask, lower);
      const Index first = emitter.Variable(start, tile);
      const Index second = emitter.Variable(start ^ partner_mask, tile);
      const Values a = slots.Read(first);
      const Values b = slots.Read(second);
      const Value swap =
          are_swapped(Select(is_reversed, b, a), Select(is_reversed, a, b), lower ^ partner_mask);
      emitter.If(emitter.Wrap(swap), [&] {
        slots.Write(first, b);
        slots.Write(second, a);
      });
    });
    ir.Barrier();
    const Value is_merged = Eq(distance, 1);
    return {Select(is_merged, half * 2, distance >> 1), Select(is_merged, half * 2, half)};
  };
  emitter.Loop(steps, start, step, Unrolling::kNever);
}

void EmitSchedule(Emitter& emitter, const SortSchedule& schedule) {
  const Reduction& sort = emitter.kernel().reductions[0];
  const int64_t segment = std::min<int64_t>(schedule.tile, PowerOfTwoAtLeast(schedule.length));
  const int64_t row_tiles = CeilDiv(schedule.length, schedule.tile);
  const Index first_row = emitter.Quotient(emitter.block(), row_tiles) * (schedule.tile / segment);
  const Index first_place = emitter.Remainder(emitter.block(), row_tiles) * schedule.tile;
  const auto for_each_slot = [&](auto body) {
    ShareOut(emitter, schedule.tile, [&](const Index& slot) {
      Point point = emitter.At(
          {emitter.Below(first_row + emitter.Quotient(slot, segment), schedule.rows),
           emitter.Below(first_place + emitter.Remainder(slot, segment), schedule.length)});
      body(slot, point);
    });
  };

  const SharedArrays shared(emitter, TypesOf(emitter.graph(), sort.terms), schedule.tile);
  for_each_slot([&](const Index& slot, Point& point) {
    shared.Write(slot, emitter.Emit(point(sort.terms)));
  });
  emitter.ir().Barrier();
  const auto are_swapped = [&](const Values& low, const Values& high, Value high_slot) {
    const Index place = emitter.Remainder(emitter.Variable(high_slot, schedule.tile), segment);
    const NodeId exists = emitter.graph().IsBelow(first_place + place, schedule.length);
    return emitter.Emit(exists) & emitter.Call(sort.function, high, low)[0];
  };
  EmitNetwork(emitter, shared, schedule.tile, segment, schedule.merge_only != 0, are_swapped);
  for_each_slot([&](const Index& slot, Point& point) {
    point.Give(sort.results, emitter.Wrap(shared.Read(slot)));
    emitter.EmitStoresAt({&point, 1});
  });
}

void EmitSchedule(Emitter& emitter, const ExchangeSchedule& schedule) {
  IrBuilder& ir = emitter.ir();
  Graph& graph = emitter.graph();
  const Kernel& kernel = emitter.kernel();
  const Reduction& sort = kernel.reductions[0];
  const int64_t places = PowerOfTwoAtLeast(schedule.length);
  const Index thread = emitter.block() * kernel.threads + emitter.thread();
  const Point::Coordinate row = emitter.Below(emitter.Quotient(thread, places / 2), schedule.rows);
  const Value pair = emitter.EmitIndex(emitter.Remainder(thread, places / 2));

  const Type type = FitsS32({0, places}) ? Type::kS32 : Type::kS64;
  const Values step = ir.Load(emitter.Input(kernel.inputs - 1), Type::kS64, 2);
  const Value lower = LowerPlace(ir.Cast(pair, type), ir.Cast(step[0], type));
  const Index low = emitter.Variable(lower, places);
  const Index high = emitter.Variable(lower ^ ir.Cast(step[1], type), places);
  emitter.If(graph.And(row.guard, graph.IsBelow(high, schedule.length)), [&] {
    Point points[] = {emitter.At({{row.index}, {low}}), emitter.At({{row.index}, {high}})};
    const std::vector<NodeId> a = points[0](sort.terms);
    const std::vector<NodeId> b = points[1](sort.terms);
    const Values later = emitter.Emit(b);
    const Value swap = emitter.Call(sort.function, later, emitter.Emit(a))[0];
    points[0].Give(sort.results, b);
    points[1].Give(sort.results, a);
    emitter.If(emitter.Wrap(swap), [&] { emitter.EmitStoresAt(points); });
  });
}

}  // namespace hlod::codegen
