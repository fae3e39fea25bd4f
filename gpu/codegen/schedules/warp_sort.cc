// Sorts and top-k of short rows, without shared memory or barriers. An entry is a key with its
// place below it, so no two are equal, and ties go to the earlier place. Entries are signed.
#include <algorithm>
#include <limits>

#include "config/target.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();

Value Least(Value a, Value b) { return a.builder->Binary(Opcode::kMinimum, a, b); }

void Order(Value& low, Value& high) {
  const Value a = low;
  const Value b = high;
  if (BitWidth(a.type) <= 32) {
    low = Least(a, b);
    high = a.builder->Binary(Opcode::kMaximum, a, b);
  } else {
    const Value swaps = Lt(b, a);
    low = Select(swaps, b, a);
    high = Select(swaps, a, b);
  }
}

// Batcher's odd-even merge sort.
void Sort(Values& entries) {
  const size_t count = entries.size();
  for (size_t half = 1; half < count; half *= 2) {
    for (size_t distance = half; distance > 0; distance /= 2) {
      for (size_t i = distance % half; i + distance < count; ++i) {
        const bool is_lower = (i - distance % half) / distance % 2 == 0;
        if (is_lower && i / (2 * half) == (i + distance) / (2 * half))
          Order(entries[i], entries[i + distance]);
      }
    }
  }
}

// Sorts a list that rises and then falls, or the other way round.
void SortBitonic(Values& entries) {
  for (size_t distance = entries.size() / 2; distance > 0; distance /= 2) {
    for (size_t i = 0; i < entries.size(); ++i) {
      if ((i & distance) == 0) Order(entries[i], entries[i + distance]);
    }
  }
}

// The better half of two sorted lists, sorted.
Values Merged(Values a, const Values& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] = Least(a[i], b[a.size() - 1 - i]);
  SortBitonic(a);
  return a;
}

class WarpSortEmitter {
 public:
  WarpSortEmitter(Emitter& emitter, const WarpSortSchedule& schedule)
      : emitter_(emitter),
        ir_(emitter.ir()),
        schedule_(schedule),
        select_(emitter.kernel().reductions[0]),
        type_(schedule.fits_one_word() ? Type::kS32 : Type::kS64),
        worst_(ir_.Integer(type_, type_ == Type::kS32 ? kLargest : kLargest << 32 | kLargest)),
        member_(emitter.Remainder(emitter.thread(), schedule.team)),
        row_(emitter.Below(emitter.block() * (emitter.kernel().threads / schedule.team) +
                               emitter.Quotient(emitter.thread(), schedule.team),
                           schedule.rows)) {}

  void Emit() {
    const Values best = emitter_.Loop(
        schedule_.turns, Values(schedule_.items, worst_),
        [&](const Index& turn, const Values& so_far) {
          Values entries = Load(turn);
          Sort(entries);
          return schedule_.turns == 1 ? entries : Merged(so_far, entries);
        },
        Unrolling::kNever);
    schedule_.merges != 0 ? MergeLists(best) : PlayRounds(best);
  }

 private:
  // Leaves each member with `items` neighbouring ranks.
  void MergeLists(Values list) {
    for (int64_t members = 2; members <= schedule_.team; members *= 2) {
      for (int64_t distance = members / 2; distance > 0; distance /= 2) {
        // The first step meets the other half in the opposite order, which makes both bitonic.
        const bool mirrors = distance == members / 2;
        const Value partner = ir_.Integer(Type::kS32, mirrors ? members - 1 : distance);
        const Value is_upper = Ne(emitter_.EmitIndex(member_) & distance, 0);
        Values theirs = list;
        for (Value& entry : theirs) entry = ir_.ShuffleValue(Shuffle::kButterfly, entry, partner);
        if (mirrors) std::ranges::reverse(theirs);
        for (size_t i = 0; i < list.size(); ++i)
          list[i] = Select(Lt(theirs[i], list[i]) ^ is_upper, theirs[i], list[i]);
      }
      SortBitonic(list);
    }
    Store(member_ * schedule_.items, list);
  }

  void PlayRounds(Values best) {
    best.resize(std::min(schedule_.items, schedule_.kept));

    // Each member stores the winner of one round, so they store together once all have one.
    const int64_t rounds = std::min(schedule_.kept, schedule_.team);
    emitter_.Loop(
        CeilDiv(schedule_.kept, rounds), best,
        [&](const Index& batch, Values state) {
          state.push_back(worst_);
          state = emitter_.Loop(
              rounds, state,
              [&](const Index& round, const Values& now) { return Play(round, now); },
              Unrolling::kNever);
          Store(batch * schedule_.team + member_, {state.back()});
          state.pop_back();
          return state;
        },
        Unrolling::kNever);
  }

  Values Load(const Index& turn) {
    std::vector<Point::Coordinate> places;
    std::vector<NodeId> keys;
    const int64_t vectors = schedule_.items / schedule_.vector;
    for (int64_t i = 0; i < schedule_.items; ++i) {
      const Index vector = (turn * vectors + i / schedule_.vector) * schedule_.team + member_;
      places.push_back(
          emitter_.Below(vector * schedule_.vector + i % schedule_.vector, schedule_.length));
      keys.push_back(emitter_.At({row_, places.back(), {0}})(select_.terms[0]));
    }
    Values entries = emitter_.Emit(keys);
    for (size_t i = 0; i < entries.size(); ++i) {
      const Value place = ir_.Cast(emitter_.EmitIndex(places[i].index), Type::kU32);
      Value high = type_ == Type::kS32 ? entries[i] << schedule_.place_bits() | place : entries[i];
      high = high ^ (kLargest + 1);
      const Value entry =
          type_ == Type::kS32 ? ir_.Bitcast(high, type_) : ir_.Join({place, high}, type_);
      entries[i] = Select(emitter_.Emit(places[i].guard), entry, worst_);
    }
    return entries;
  }

  // The state is the thread's list, and then the winner that it has to store.
  Values Play(const Index& round, Values state) {
    const Value winner = LeastInTeam(state[0]);
    const Value has_won = Eq(winner, state[0]);
    const size_t listed = state.size() - 1;
    for (size_t i = 0; i < listed; ++i)
      state[i] = Select(has_won, i + 1 < listed ? state[i + 1] : worst_, state[i]);
    const Value is_mine = Eq(emitter_.EmitIndex(member_ - round), 0);
    state.back() = Select(is_mine, winner, state.back());
    return state;
  }

  Value LeastInTeam(Value entry) {
    if (schedule_.team == kWarpSize && ir_.sm() >= 80) {
      const auto least = [&](Value word) {
        return ir_.Asm("redux.sync.min.s32 $0, $1, -1;", {word.type}, {word})[0];
      };
      if (type_ == Type::kS32) return least(entry);
      const Values words = ir_.Split(entry, Type::kU32);
      const Value key = least(words[1]);
      const Value place =
          least(Select(Eq(words[1], key), words[0], ir_.Integer(Type::kU32, kLargest)));
      return ir_.Join({place, key}, type_);
    }
    for (int64_t distance = schedule_.team / 2; distance > 0; distance /= 2) {
      entry = Least(
          entry, ir_.ShuffleValue(Shuffle::kButterfly, entry, ir_.Integer(Type::kS32, distance)));
    }
    return entry;
  }

  // Fetches the parts of the entries from their places.
  void Store(const Index& first_rank, const Values& entries) {
    std::vector<Point> points;
    for (const Value& entry : entries) {
      const Point::Coordinate rank =
          emitter_.Below(first_rank + std::ssize(points), schedule_.kept);
      const Value bits = entry & ((int64_t{1} << schedule_.place_bits()) - 1);
      const Index place = emitter_.Variable(ir_.Cast(bits, Type::kS32), schedule_.length);
      Point& point = points.emplace_back(emitter_.At({row_, {place, rank.guard}, rank}));
      for (size_t i = 0; i < select_.results.size(); ++i)
        point.Give(select_.results[i], point(select_.terms[i + 1]));
    }
    emitter_.EmitStoresAt(points);
  }

  Emitter& emitter_;
  IrBuilder& ir_;
  const WarpSortSchedule& schedule_;
  const Reduction& select_;
  const Type type_;  // Of an entry.
  const Value worst_;
  const Index member_;
  const Point::Coordinate row_;
};

}  // namespace

void EmitSchedule(Emitter& emitter, const WarpSortSchedule& schedule) {
  WarpSortEmitter(emitter, schedule).Emit();
}

}  // namespace hlod::codegen
