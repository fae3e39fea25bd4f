// Emits kernels that pass a square tile through shared memory.
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

using enum TransposeSchedule::Variable;

constexpr int64_t kBanks = 32;

// A tile is kept as squares of 32 by 32 words with a padded pitch, and each square starts four
// banks after its neighbours. A warp then meets no bank twice, whichever way it runs.
constexpr int64_t kPitch = kBanks + 1;
constexpr int64_t kSquareWords = kBanks * kPitch;

Index WordOf(const Emitter& emitter, const Index& y, const Index& x) {
  return emitter.Quotient(y, kBanks) * (2 * kSquareWords + 4) +
         emitter.Quotient(x, kBanks) * (kSquareWords + 4) + emitter.Remainder(y, kBanks) * kPitch +
         emitter.Remainder(x, kBanks);
}

Type WordFor(Type type) { return ByteWidth(type) < 4 ? Type::kU32 : type; }

}  // namespace

void EmitSchedule(Emitter& emitter, const TransposeSchedule& schedule) {
  IrBuilder& ir = emitter.ir();
  Graph& graph = emitter.graph();
  const Kernel& kernel = emitter.kernel();
  const int64_t side = schedule.side;
  const int64_t vector = schedule.vector;
  Index slab = emitter.block();
  const Index tile_x =
      emitter.TakeDigit(slab, emitter.StepsAlong(kX, CeilDiv(schedule.width, side)));
  const Index tile_y =
      emitter.TakeDigit(slab, emitter.StepsAlong(kY, CeilDiv(schedule.height, side)));
  slab = emitter.Variable(emitter.EmitIndex(slab), schedule.slabs);

  // The thread's places in the tile: a line, and a distance along it.
  std::vector<std::pair<Index, Index>> places;
  const int64_t line_threads = side / vector;
  for (int64_t line = 0; line < side; line += kernel.threads / line_threads) {
    for (int64_t lane = 0; lane < vector; ++lane) {
      places.emplace_back(emitter.Quotient(emitter.thread(), line_threads) + line,
                          emitter.Remainder(emitter.thread(), line_threads) * vector + lane);
    }
  }
  const auto point_at = [&](const Index& y_in_tile, const Index& x_in_tile) {
    const Point::Coordinate y = emitter.Along(kY, tile_y * side + y_in_tile, schedule.height);
    const Point::Coordinate x = emitter.Along(kX, tile_x * side + x_in_tile, schedule.width);
    return emitter.At({{0, graph.And(y.guard, x.guard)}, {slab}, {y.index}, {x.index}});
  };

  const std::vector<Type> types = TypesOf(graph, kernel.transposed);
  std::vector<Type> words(types.size());
  std::ranges::transform(types, words.begin(), WordFor);
  const SharedArrays shared(emitter, words, WordOf(emitter, side - 1, side - 1).constant + 1);

  std::vector<NodeId> loads;
  for (const auto& [x, y] : places)
    std::ranges::copy(point_at(y, x)(kernel.transposed), back_inserter(loads));
  const Values loaded = emitter.Emit(loads);
  auto next = loaded.begin();
  for (const auto& [x, y] : places) {
    Values values;
    for (const Type word : words) {
      const Value value = *next++;
      values.push_back(value.type == word ? value : ir.Split(value, word)[0]);
    }
    shared.Write(WordOf(emitter, y, x), values);
  }
  ir.Barrier();

  std::vector<Point> points;
  for (const auto& [y, x] : places) {
    Values values = shared.Read(WordOf(emitter, y, x));
    for (size_t i = 0; i < values.size(); ++i) {
      if (words[i] != types[i]) values[i] = ir.Join({values[i]}, types[i]);
    }
    points.push_back(point_at(y, x));
    points.back().Give(kernel.transposed, emitter.Wrap(values));
  }
  emitter.EmitStoresAt(points);
}

}  // namespace hlod::codegen
