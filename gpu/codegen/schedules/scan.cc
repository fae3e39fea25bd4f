// Scans. Totals are always combined in the order of the row, since a reducer need not commute, and
// in a grouping that the shape alone decides, so that floats round alike in every run. A kernel
// may have several scans, of which each can use the results of those before it.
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

// Works on the totals of several rows at once, which come one after another.
class Combiner {
 public:
  Combiner(Emitter& emitter, const Reduction& scan, int64_t rows)
      : emitter_(emitter), scan_(scan), rows_(rows) {}

  const Reduction& scan() const { return scan_; }
  // The 32-bit words of the totals of the scans before this one.
  int64_t WordsBefore() const {
    int64_t words = 0;
    for (const Reduction& earlier : std::span(emitter_.kernel().reductions.data(), &scan_)) {
      for (const Type type : TypesOf(emitter_.graph(), earlier.terms))
        words += rows_ * CeilDiv(BitWidth(type), 32);
    }
    return words;
  }

  Total Nothing() const {
    Total nothing{.exists = emitter_.Emit(kFalse)};
    for (int64_t row = 0; row < rows_; ++row) {
      for (const Type type : TypesOf(emitter_.graph(), scan_.terms))
        nothing.values.push_back(emitter_.Emit(emitter_.graph().Zero(type)));
    }
    return nothing;
  }

  Value IsAtLeast(const Index& index, int64_t limit) const {
    return emitter_.Emit(emitter_.graph().IsNonNegative(index - limit));
  }

  Values After(const Values& earlier, const Values& later) const {
    return CombineEach(emitter_, {.reductions = {&scan_}}, rows_, earlier, later);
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
  const int64_t rows_;
};

// It is told a tile's total in one of the scans, and returns that of the tiles before it.
using Preceding = absl::FunctionRef<Total(const Combiner&, const Values& of_tile)>;

// Calls `scan` for one tile after another, and carries their totals along.
void WalkTiles(Emitter& emitter, int64_t rows, int64_t tiles,
               absl::FunctionRef<void(const Index& tile, Preceding)> scan) {
  Values nothing;
  for (const Reduction& reduction : emitter.kernel().reductions)
    Append(nothing, Combiner(emitter, reduction, rows).Nothing().values);
  const auto turn = [&](const Index& tile, const Values& carried) {
    Values next;
    scan(tile, [&](const Combiner& combiner, const Values& of_tile) {
      const auto own = carried.begin() + std::ssize(next);
      const Total before{{own, own + std::ssize(of_tile)}, combiner.IsAtLeast(tile, 1)};
      Append(next, combiner.After(before, of_tile));
      return before;
    });
    return next;
  };
  emitter.Loop(tiles, nothing, turn, Unrolling::kNever);
}

Values TermsAt(Emitter& emitter, const Reduction& scan, std::span<Point> points) {
  std::vector<NodeId> terms;
  for (Point& point : points) std::ranges::copy(point(scan.terms), back_inserter(terms));
  return emitter.Emit(terms);
}

// Scans the terms that a team takes at one time. Each of its warps has a run of them.
class TileScanner {
 public:
  TileScanner(Emitter& emitter, const ScanSchedule& schedule)
      : emitter_(emitter),
        schedule_(schedule),
        width_(std::min<int64_t>(schedule.team, kWarpSize)),
        warps_(schedule.team / width_),
        lane_(emitter.Remainder(emitter.thread(), width_)),
        warp_(emitter.Remainder(emitter.Quotient(emitter.thread(), width_), warps_)) {}

  void Scan(const Point::Coordinate& row, const Index& tile, Preceding preceding) const {
    std::vector<Point> points = PointsOf(row, tile);
    for (const Reduction& scan : emitter_.kernel().reductions)
      GiveResults(Combiner(emitter_, scan, 1), points, tile, preceding);
    emitter_.EmitStoresAt(points);
  }

 private:
  void GiveResults(const Combiner& combiner, std::span<Point> points, const Index& tile,
                   Preceding preceding) const {
    const Values loaded = TermsAt(emitter_, combiner.scan(), points);
    std::vector<Values> in_vector;
    std::vector<Total> before_vector;  // Within the warp.
    Total total = combiner.Nothing();
    for (int64_t u = 0; u < schedule_.unroll; ++u) {
      for (int64_t i = 0; i < schedule_.vector; ++i) {
        const Values term = Part(loaded, in_vector.size(), combiner.scan().terms.size());
        in_vector.push_back(i == 0 ? term : combiner.After(in_vector.back(), term));
      }
      const Values running = combiner.Running(in_vector.back(), width_);
      before_vector.push_back(combiner.After(total, combiner.OfFirst(running, lane_, width_)));
      total = combiner.After(total, combiner.OfFirst(running, width_, width_));
    }

    const Values by_warp = RunningByWarp(combiner, total.values, tile);
    const Total before_tile = preceding(combiner, combiner.OfFirst(by_warp, warps_, warps_).values);
    const Total before_warp = combiner.After(before_tile, combiner.OfFirst(by_warp, warp_, warps_));
    for (Total& before : before_vector) before = combiner.After(before_warp, before);
    for (size_t i = 0; i < points.size(); ++i) {
      const Values result = combiner.After(before_vector[i / schedule_.vector], in_vector[i]);
      points[i].Give(combiner.scan().results, emitter_.Wrap(result));
    }
  }

  std::vector<Point> PointsOf(const Point::Coordinate& row, const Index& tile) const {
    std::vector<Point> points;
    for (int64_t u = 0; u < schedule_.unroll; ++u) {
      const Index vector = ((tile * warps_ + warp_) * schedule_.unroll + u) * width_ + lane_;
      for (int64_t i = 0; i < schedule_.vector; ++i) {
        Point::Coordinate term = emitter_.Below(vector * schedule_.vector + i, schedule_.terms);
        // A lone row is in no index, so its guard would not keep idle teams from reading it.
        if (schedule_.rows == 1) term.guard = emitter_.graph().And(term.guard, row.guard);
        points.push_back(emitter_.At({row, term}));
      }
    }
    return points;
  }

  // Gives lane i the running total up to the team's warp i. Tiles use two sets of slots in turn,
  // which spares a second barrier.
  Values RunningByWarp(const Combiner& combiner, const Values& of_warp, const Index& tile) const {
    if (warps_ == 1) return of_warp;
    const int64_t slots = emitter_.kernel().threads / kWarpSize;
    const SharedArrays shared(emitter_, TypesOf(of_warp), 2 * slots);
    const Index first = emitter_.Remainder(tile, 2) * slots +
                        emitter_.Quotient(emitter_.thread(), schedule_.team) * warps_;
    emitter_.If(emitter_.graph().IsBelow(lane_, 1), [&] { shared.Write(first + warp_, of_warp); });
    emitter_.ir().Barrier();
    return combiner.Running(shared.Read(first + emitter_.Remainder(lane_, warps_)), warps_);
  }

  Emitter& emitter_;
  const ScanSchedule& schedule_;
  const int64_t width_;
  const int64_t warps_;
  const Index lane_;
  const Index warp_;
};

// Scans a tile of a strip of rows. To load and store, the threads of a warp lie along the rows. For
// the totals they change places, so that those of one vector of rows are neighbours in a warp.
class StripScanner {
 public:
  StripScanner(Emitter& emitter, const ColumnScanSchedule& schedule, const Index& strip)
      : emitter_(emitter),
        schedule_(schedule),
        strip_(strip),
        x_(emitter.Remainder(emitter.thread(), schedule.lanes)),
        y_(emitter.Quotient(emitter.thread(), schedule.lanes)) {}

  void Scan(const Index& tile, Preceding preceding) const {
    std::vector<Point> points;
    const Index first_row = (strip_ * schedule_.lanes + x_) * schedule_.vector;
    const Index first_term = (tile * schedule_.depth + y_) * schedule_.unroll;
    for (int64_t u = 0; u < schedule_.unroll; ++u) {
      for (int64_t i = 0; i < schedule_.vector; ++i) {
        points.push_back(emitter_.At({emitter_.Below(first_row + i, schedule_.rows),
                                      emitter_.Below(first_term + u, schedule_.terms)}));
      }
    }
    for (const Reduction& scan : emitter_.kernel().reductions)
      GiveResults(Combiner(emitter_, scan, schedule_.vector), points, tile, preceding);
    emitter_.EmitStoresAt(points);
  }

 private:
  void GiveResults(const Combiner& combiner, std::span<Point> points, const Index& tile,
                   Preceding preceding) const {
    const Values loaded = TermsAt(emitter_, combiner.scan(), points);
    const auto term = [&](int64_t u) { return Part(loaded, u, loaded.size() / schedule_.unroll); };

    Values own = term(0);
    for (int64_t u = 1; u < schedule_.unroll; ++u) own = combiner.After(own, term(u));
    const Total before = Before(combiner, own, tile, preceding);
    Values running = combiner.After(before, term(0));
    for (int64_t u = 0; u < schedule_.unroll; ++u) {
      if (u > 0) running = combiner.After(running, term(u));
      for (int64_t i = 0; i < schedule_.vector; ++i) {
        points[u * schedule_.vector + i].Give(
            combiner.scan().results, emitter_.Wrap(Part(running, i, combiner.scan().terms.size())));
      }
    }
  }

  // The total of all that precedes the thread's terms.
  Total Before(const Combiner& combiner, const Values& own, const Index& tile,
               Preceding preceding) const {
    const int64_t depth = schedule_.depth;
    if (depth == 1) return preceding(combiner, own);
    // The padding keeps a warp from meeting a bank twice where it lies along the rows.
    const int64_t pitch = depth + std::max<int64_t>(kWarpSize / schedule_.lanes, 1);
    const SharedArrays shared(emitter_, TypesOf(own), schedule_.lanes * pitch);
    shared.Write(x_ * pitch + y_, own);
    emitter_.ir().Barrier();
    const Index place = emitter_.Remainder(emitter_.thread(), depth);
    const Index slot = emitter_.Quotient(emitter_.thread(), depth) * pitch + place;
    const Values running = combiner.Running(shared.Read(slot), depth);
    const Total before_tile = preceding(combiner, combiner.OfFirst(running, depth, depth).values);
    shared.Write(slot, combiner.After(before_tile, combiner.OfFirst(running, place, depth)).values);
    emitter_.ir().Barrier();
    return {shared.Read(x_ * pitch + y_), combiner.IsAtLeast(tile + y_, 1)};
  }

  Emitter& emitter_;
  const ColumnScanSchedule& schedule_;
  const Index strip_;
  const Index x_;
  const Index y_;
};

// A row's tree of totals. Every word carries its own flag, so no fence has to order them.
class TotalTree {
 public:
  TotalTree(Emitter& emitter, const Combiner& combiner, int64_t entries, int64_t words,
            const Index& number)
      : emitter_(emitter),
        ir_(emitter.ir()),
        combiner_(combiner),
        entries_(entries),
        first_word_((number * words + combiner.WordsBefore()) * entries),
        lane_(emitter.Remainder(emitter.thread(), kWarpSize)) {}

  // Run by one warp. At each level it adds up the earlier siblings of the node that holds the tile,
  // and the last tile of a node posts the node's total. So a block waits only for lower blocks.
  Total LookBack(const Index& tile, int64_t tiles, const Values& of_tile) const {
    constexpr int64_t kFanOut = LookBackScanSchedule::kFanOut;
    static_assert(kFanOut == kWarpSize);
    Total before = combiner_.Nothing();
    Index level = 0;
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
    return ir_.Address(emitter_.Element(trees, first_word_ + word * entries_ + entry, Type::kU64));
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
    int64_t count = 0;
    for (const Type type : types) count += CeilDiv(BitWidth(type), 32);
    const Values words = emitter_.DoWhile({}, [&](const Values&) {
      Values loaded;
      Value in_all = flag;
      for (int64_t word = 0; word < count; ++word) {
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
  const int64_t entries_;
  const Index first_word_;
  const Index lane_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const ScanSchedule& schedule) {
  const Index team = emitter.block() * (emitter.kernel().threads / schedule.team) +
                     emitter.Quotient(emitter.thread(), schedule.team);
  const int64_t tiles = CeilDiv(schedule.terms, schedule.team * schedule.vector * schedule.unroll);
  WalkTiles(emitter, 1, tiles, [&](const Index& tile, Preceding preceding) {
    TileScanner(emitter, schedule).Scan(emitter.Below(team, schedule.rows), tile, preceding);
  });
}

void EmitSchedule(Emitter& emitter, const LookBackScanSchedule& schedule) {
  const int64_t tiles = emitter.kernel().blocks / schedule.rows;
  const Index row = emitter.Remainder(emitter.block(), schedule.rows);
  const Index tile = emitter.Quotient(emitter.block(), schedule.rows);
  const auto preceding = [&](const Combiner& combiner, const Values& of_tile) -> Total {
    const SharedArrays shared(emitter, TypesOf(of_tile), 1);
    emitter.If(emitter.graph().IsBelow(emitter.thread(), kWarpSize), [&] {
      const TotalTree tree(emitter, combiner, schedule.entries, schedule.words, row);
      const Total before = tree.LookBack(tile, tiles, of_tile);
      ShareOut(emitter, 1, [&](const Index&) { shared.Write(0, before.values); });
    });
    emitter.ir().Barrier();
    return {shared.Read(0), combiner.IsAtLeast(tile, 1)};
  };
  const ScanSchedule tiling{schedule.rows, schedule.terms, emitter.kernel().threads,
                            schedule.vector, schedule.unroll};
  TileScanner(emitter, tiling).Scan({row}, tile, preceding);
}

void EmitSchedule(Emitter& emitter, const ColumnScanSchedule& schedule) {
  const int64_t strips = CeilDiv(schedule.rows, schedule.lanes * schedule.vector);
  const int64_t tiles = CeilDiv(schedule.terms, schedule.depth * schedule.unroll);
  const Index strip = emitter.Remainder(emitter.block(), strips);
  const StripScanner scanner(emitter, schedule, strip);
  if (schedule.entries == 0) {
    return WalkTiles(emitter, schedule.vector, tiles, [&](const Index& tile, Preceding preceding) {
      scanner.Scan(tile, preceding);
    });
  }
  const Index tile = emitter.Quotient(emitter.block(), strips);
  const Index number = strip * schedule.lanes + emitter.Quotient(emitter.thread(), kWarpSize);
  scanner.Scan(tile, [&](const Combiner& combiner, const Values& of_tile) {
    return TotalTree(emitter, combiner, schedule.entries, schedule.words, number)
        .LookBack(tile, tiles, of_tile);
  });
}

}  // namespace hlod::codegen
