// Scans. Totals are always combined in the order of the row, since a reducer need not commute, and
// in a grouping that the shape alone decides, so that floats round alike in every run.
#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/schedules/reduction_passes.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

// The combination of some terms. A reducer need not have an identity, so there may be none.
struct Total {
  Values values;
  Value exists;
};

class Combiner {
 public:
  explicit Combiner(Emitter& emitter) : emitter_(emitter), scan_(emitter.kernel().reductions[0]) {}

  Total Nothing() const {
    Total nothing{.exists = emitter_.Emit(kFalse)};
    for (const Type type : TypesOf(emitter_.graph(), scan_.terms)) {
      nothing.values.push_back(emitter_.Emit(emitter_.graph().Zero(type)));
    }
    return nothing;
  }

  Value IsAtLeast(const Index& index, int64_t limit) const {
    return emitter_.Emit(emitter_.graph().IsNonNegative(index - limit));
  }

  Values After(const Values& earlier, const Values& later) const {
    return emitter_.Call(scan_.function, earlier, later);
  }
  Values After(const Total& earlier, const Values& later) const {
    return Select(earlier.exists, After(earlier.values, later), later);
  }
  Total After(const Total& earlier, const Total& later) const {
    return {Select(later.exists, After(earlier, later.values), earlier.values),
            earlier.exists | later.exists};
  }

  // The rest work among groups of `width` neighbouring lanes.

  Values Running(Values values, int64_t width) const {
    const Index lane = emitter_.Remainder(emitter_.thread(), width);
    for (int64_t distance = 1; distance < width; distance *= 2) {
      const Values earlier = Shuffled(Shuffle::kUp, values, distance, width);
      values = After(Total{earlier, IsAtLeast(lane, distance)}, values);
    }
    return values;
  }
  // From running totals: the total of the first `count` lanes.
  Total OfFirst(const Values& running, const Index& count, int64_t width) const {
    return {Shuffled(Shuffle::kFromLane, running, count - 1, width), IsAtLeast(count, 1)};
  }

 private:
  Values Shuffled(Shuffle mode, Values values, const Index& lane, int64_t width) const {
    if (width == 1) return values;
    for (Value& value : values) {
      value = emitter_.ir().ShuffleValue(mode, value, emitter_.EmitIndex(lane), width);
    }
    return values;
  }

  Emitter& emitter_;
  const Reduction& scan_;
};

// Scans the terms that a team takes at one time. Each of its warps has a run of them.
class TileScanner {
 public:
  TileScanner(Emitter& emitter, const ScanSchedule& schedule)
      : emitter_(emitter),
        combiner_(emitter),
        schedule_(schedule),
        scan_(emitter.kernel().reductions[0]),
        width_(std::min<int64_t>(schedule.team, kWarpSize)),
        warps_(schedule.team / width_),
        lane_(emitter.Remainder(emitter.thread(), width_)),
        warp_(emitter.Remainder(emitter.Quotient(emitter.thread(), width_), warps_)) {}

  // `preceding` is told the tile's total, and returns that of the tiles before it.
  void Scan(const Point::Coordinate& row, const Index& tile,
            absl::FunctionRef<Total(const Values&)> preceding) const {
    std::vector<Point> points = PointsOf(row, tile);
    std::vector<NodeId> terms;
    for (Point& point : points) std::ranges::copy(point(scan_.terms), back_inserter(terms));
    const Values loaded = emitter_.Emit(terms);

    std::vector<Values> in_vector;
    std::vector<Total> before_vector;  // Within the warp.
    Total total = combiner_.Nothing();
    for (int64_t u = 0; u < schedule_.unroll; ++u) {
      for (int64_t i = 0; i < schedule_.vector; ++i) {
        const Values term = Part(loaded, in_vector.size(), scan_.terms.size());
        in_vector.push_back(i == 0 ? term : combiner_.After(in_vector.back(), term));
      }
      const Values running = combiner_.Running(in_vector.back(), width_);
      before_vector.push_back(combiner_.After(total, combiner_.OfFirst(running, lane_, width_)));
      total = combiner_.After(total, combiner_.OfFirst(running, width_, width_));
    }

    const Values by_warp = RunningByWarp(total.values, tile);
    const Total before_tile = preceding(combiner_.OfFirst(by_warp, warps_, warps_).values);
    const Total before_warp =
        combiner_.After(before_tile, combiner_.OfFirst(by_warp, warp_, warps_));
    for (Total& before : before_vector) before = combiner_.After(before_warp, before);
    for (size_t i = 0; i < points.size(); ++i) {
      const Values result = combiner_.After(before_vector[i / schedule_.vector], in_vector[i]);
      points[i].Give(scan_.results, emitter_.Wrap(result));
    }
    emitter_.EmitStoresAt(points);
  }

 private:
  std::vector<Point> PointsOf(const Point::Coordinate& row, const Index& tile) const {
    std::vector<Point> points;
    for (int64_t u = 0; u < schedule_.unroll; ++u) {
      const Index vector = ((tile * warps_ + warp_) * schedule_.unroll + u) * width_ + lane_;
      for (int64_t i = 0; i < schedule_.vector; ++i) {
        points.push_back(
            emitter_.At({row, emitter_.Below(vector * schedule_.vector + i, schedule_.terms)}));
      }
    }
    return points;
  }

  // Gives lane i the running total up to the team's warp i. Tiles use two sets of slots in turn,
  // which spares a second barrier.
  Values RunningByWarp(const Values& of_warp, const Index& tile) const {
    if (warps_ == 1) return of_warp;
    const int64_t slots = emitter_.kernel().threads / kWarpSize;
    const SharedArrays shared(emitter_, TypesOf(of_warp), 2 * slots);
    const Index first = emitter_.Remainder(tile, 2) * slots +
                        emitter_.Quotient(emitter_.thread(), schedule_.team) * warps_;
    emitter_.If(emitter_.graph().IsBelow(lane_, 1), [&] { shared.Write(first + warp_, of_warp); });
    emitter_.ir().Barrier();
    return combiner_.Running(shared.Read(first + emitter_.Remainder(lane_, warps_)), warps_);
  }

  Emitter& emitter_;
  const Combiner combiner_;
  const ScanSchedule& schedule_;
  const Reduction& scan_;
  const int64_t width_;
  const int64_t warps_;
  const Index lane_;
  const Index warp_;
};

// A row's tree of totals. Every word carries its own flag, so no fence has to order them.
class TotalTree {
 public:
  TotalTree(Emitter& emitter, const LookBackScanSchedule& schedule, const Index& row)
      : emitter_(emitter),
        ir_(emitter.ir()),
        combiner_(emitter),
        words_(schedule.words),
        first_entry_(row * schedule.entries),
        lane_(emitter.Remainder(emitter.thread(), kWarpSize)) {}

  // Run by one warp. At each level it adds up the earlier siblings of the node that holds the tile,
  // and the last tile of a node posts the node's total. So a block waits only for lower blocks.
  Total LookBack(const Index& tile, int64_t tiles, const Values& of_tile) const {
    constexpr int64_t kFanOut = LookBackScanSchedule::kFanOut;
    static_assert(kFanOut == kWarpSize);
    Total before = combiner_.Nothing();
    Index level = first_entry_;
    for (int64_t span = 1; span < tiles; span *= kFanOut) {
      const Index node = emitter_.Quotient(tile, span);
      const NodeId is_last =
          emitter_.graph().IsNonNegative(emitter_.Remainder(tile, span) - (span - 1));
      emitter_.If(emitter_.graph().And(is_last, emitter_.graph().IsBelow(lane_, 1)),
                  [&] { Post(level + node, combiner_.After(before, of_tile)); });
      const Index siblings = emitter_.Remainder(node, kFanOut);
      const Values posted = Await(level + node - siblings + lane_,
                                  combiner_.IsAtLeast(siblings - lane_, 1), TypesOf(of_tile));
      before = combiner_.After(
          combiner_.OfFirst(combiner_.Running(posted, kFanOut), siblings, kFanOut), before);
      level = level + CeilDiv(tiles, span);
    }
    return before;
  }

 private:
  static constexpr int64_t kFlag = int64_t{1} << 32;

  Value AddressOf(const Index& entry, int64_t word) const {
    const Pointer trees = emitter_.Output(emitter_.kernel().outputs - 1);
    return ir_.Address(emitter_.Element(trees, entry * words_ + word, Type::kU64));
  }

  void Post(const Index& entry, const Values& total) const {
    int64_t word = 0;
    for (const Value& value : total) {
      for (const Value& bits : ir_.Split(value, Type::kU32)) {
        ir_.Asm("st.relaxed.gpu.global.u64 [$0], $1;", {},
                {AddressOf(entry, word++), ir_.Cast(bits, Type::kU64) | kFlag});
      }
    }
  }

  Values Await(const Index& entry, Value is_wanted, const std::vector<Type>& types) const {
    const Value flag = ir_.Integer(Type::kU64, kFlag);
    const Values words = emitter_.DoWhile({}, [&](const Values&) {
      Values loaded;
      Value in_all = flag;
      for (int64_t word = 0; word < words_; ++word) {
        loaded.push_back(ir_.Asm("mov.b64 $0, $1;\n\t@$2 ld.relaxed.gpu.global.u64 $0, [$3];",
                                 {Type::kU64}, {flag, is_wanted, AddressOf(entry, word)})[0]);
        in_all = in_all & loaded.back();
      }
      loaded.push_back(Ne(Ballot(Eq(in_all, 0)), 0));
      return loaded;
    });
    Values total;
    auto word = words.begin();
    for (const Type type : types) {
      Values pieces(CeilDiv(BitWidth(type), 32));
      for (Value& piece : pieces) piece = ir_.Cast(*word++, Type::kU32);
      total.push_back(ir_.Join(pieces, type));
    }
    return total;
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const Combiner combiner_;
  const int64_t words_;
  const Index first_entry_;
  const Index lane_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const ScanSchedule& schedule) {
  const Combiner combiner(emitter);
  const Index team = emitter.block() * (emitter.kernel().threads / schedule.team) +
                     emitter.Quotient(emitter.thread(), schedule.team);
  const int64_t tiles = CeilDiv(schedule.terms, schedule.team * schedule.vector * schedule.unroll);
  emitter.Loop(tiles, combiner.Nothing().values, [&](const Index& tile, const Values& carried) {
    Values next;
    const auto preceding = [&](const Values& of_tile) {
      const Total before{carried, combiner.IsAtLeast(tile, 1)};
      next = combiner.After(before, of_tile);
      return before;
    };
    TileScanner(emitter, schedule).Scan(emitter.Below(team, schedule.rows), tile, preceding);
    return next;
  });
}

void EmitSchedule(Emitter& emitter, const LookBackScanSchedule& schedule) {
  const int64_t tiles = emitter.kernel().blocks / schedule.rows;
  const Index row = emitter.Remainder(emitter.block(), schedule.rows);
  const Index tile = emitter.Quotient(emitter.block(), schedule.rows);
  const auto preceding = [&](const Values& of_tile) -> Total {
    const SharedArrays shared(emitter, TypesOf(of_tile), 1);
    emitter.If(emitter.graph().IsBelow(emitter.thread(), kWarpSize), [&] {
      const Total before = TotalTree(emitter, schedule, row).LookBack(tile, tiles, of_tile);
      ShareOut(emitter, 1, [&](const Index&) { shared.Write(0, before.values); });
    });
    emitter.ir().Barrier();
    return {shared.Read(0), Combiner(emitter).IsAtLeast(tile, 1)};
  };
  const ScanSchedule tiling{schedule.rows, schedule.terms, emitter.kernel().threads,
                            schedule.vector, schedule.unroll};
  TileScanner(emitter, tiling).Scan({row}, tile, preceding);
}

}  // namespace hlod::codegen
