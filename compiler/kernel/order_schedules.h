// The schedules that scan, sort and select. See schedule.h and docs/internals/sorting.md.
#pragma once

#include <bit>
#include <cstdint>

#include "compiler/kernel/schedule_names.h"

namespace hlod {

// A team of threads walks along each row, carrying its running total. A
// thread takes `unroll` vectors at a time.
struct ScanSchedule {
  static constexpr ScheduleNames kNames = {"scan", "row term", "rows terms team vector unroll"};
  int64_t rows;
  int64_t terms;
  int64_t team;  // A power of two.
  int64_t vector;
  int64_t unroll;
};

// A block scans one tile of a row, and learns what precedes it from totals
// that earlier blocks post. Those form a tree for each row: an entry for each tile, then one for
// each kFanOut tiles, and so on. The trees are in the last output, which must start as zeros.
struct LookBackScanSchedule {
  static constexpr ScheduleNames kNames = {"scan_look_back", "row term",
                                           "rows terms vector unroll entries words"};
  static constexpr int64_t kFanOut = 32;
  int64_t rows;
  int64_t terms;
  int64_t vector;
  int64_t unroll;
  int64_t entries;  // In each tree.
  int64_t words;    // In each entry: a u64 for each 32 bits of a total, with a flag above them.
};

// Neighbouring rows are neighbours in memory. A block takes a strip of `lanes` vectors of rows, and
// `depth` threads take `unroll` terms each of a tile of it. The block walks down its strip, unless
// there are `entries`: then it has one tile, and each vector of rows has a tree as above.
struct ColumnScanSchedule {
  static constexpr ScheduleNames kNames = {"scan_columns", "row term",
                                           "rows terms lanes depth vector unroll entries words"};
  int64_t rows;
  int64_t terms;
  int64_t lanes;
  int64_t depth;  // A power of two up to a warp, which it is where there are trees.
  int64_t vector;
  int64_t unroll;
  int64_t entries = 0;
  int64_t words = 0;
};

// A block sorts `tile` places in shared memory with a bitonic network. A
// tile holds part of a row, or several rows that are each rounded up to a power of two.
struct SortSchedule {
  static constexpr ScheduleNames kNames = {"sort", "row place", "rows length tile merge_only"};
  int64_t rows;
  int64_t length;
  int64_t tile;
  int64_t merge_only;  // Whether each tile is bitonic already.
};

// One step of that network between tiles. The last input holds two s64: the
// distance of the step, and what a place is xored with to find its partner.
struct ExchangeSchedule {
  static constexpr ScheduleNames kNames = {"sort_exchange", "row place", "rows length"};
  int64_t rows;
  int64_t length;
};

// In the schedules below, the first term is a u32 or u64 key. The others are the parts of an
// element, each with a result and a store. Equal keys keep their order.

// A block finds the `kept` smallest keys in a piece of a row. Each
// piece has at least that many, and the ranks of one piece follow those of the piece before.
struct SelectSchedule {
  static constexpr ScheduleNames kNames = {"select", "row place rank",
                                           "length kept pieces turns vector unroll capacity"};
  int64_t length;
  int64_t kept;
  int64_t pieces;
  int64_t turns;  // In each, a thread looks at `unroll` vectors.
  int64_t vector;
  int64_t unroll;
  int64_t capacity;  // Of the buffer of candidates: a power of two.
};

// A team within a warp finds the `kept` smallest keys of a short row. Each thread sorts the best
// `items` of its share in registers. Then either the best of their heads leaves in each round, or
// the threads merge their lists.
struct WarpSortSchedule {
  static constexpr ScheduleNames kNames = {
      "warp_sort", "row place rank", "rows length kept team items vector turns key_bits merges"};
  int64_t rows;
  int64_t length;
  int64_t kept;
  int64_t team;   // These three are powers of two.
  int64_t items;  // At least `kept`, if there are several turns.
  int64_t vector;
  int64_t turns;     // In each, a thread looks at `items` places.
  int64_t key_bits;  // At most 32.
  int64_t merges = 0;

  int place_bits() const { return std::bit_width<uint64_t>(length - 1); }
  // A key and its place are compared as one number.
  bool fits_one_word() const { return key_bits + place_bits() <= 32; }
};

inline constexpr int kRadixBits = 8;
inline constexpr int64_t kRadixDigits = 1 << kRadixBits;
// A thread's share of a tile is a multiple of this.
inline constexpr int64_t kRadixUnroll = 4;

// A block sorts a row by radix in shared memory, `items` places a thread.
struct RadixSortSchedule {
  static constexpr ScheduleNames kNames = {"radix_sort", "row place", "length items passes"};
  // Two orders of 16-bit places, and two digits of each key.
  static constexpr int64_t kBytesPerPlace = 6;
  // Parts up to this size are put in order there too, in the room of an order and the digits.
  static constexpr int64_t kMaxStagedBytes = 4;
  int64_t length;
  int64_t items;
  int64_t passes;
};

// How a pass over longer rows is divided: a block takes a segment, which is `tiles` tiles.
struct RadixSegments {
  int64_t length;
  int64_t segments;
  int64_t tiles;
  int64_t items;
};

// Variables: row, place, counter = segment * kRadixDigits + digit. The key is one digit, and the
// one result is how often it occurs in the segment.
struct RadixCountSchedule : RadixSegments {
  static constexpr ScheduleNames kNames = {"radix_count", "row place counter",
                                           "length segments tiles items"};
};

// The same variables and key, with that count as the one init. Moves every element to its place.
struct RadixScatterSchedule : RadixSegments {
  static constexpr ScheduleNames kNames = {"radix_scatter", "row place counter",
                                           "length segments tiles items"};
  // Beside the parts: a 16-bit place and a digit.
  static constexpr int64_t kBytesPerPlace = 3;
};

}  // namespace hlod
