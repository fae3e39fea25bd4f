// The ways of laying a kernel's iteration space over the GPU. Each has only int64_t fields, which
// lets it be stored and printed as it is.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <variant>

#include "compiler/kernel/attention_schedule.h"
#include "compiler/kernel/order_schedules.h"
#include "compiler/kernel/product_schedule.h"
#include "compiler/kernel/resident_schedule.h"
#include "compiler/kernel/schedule_names.h"

namespace hlod {

// A thread takes `vector` neighbouring elements, at `unroll` places that are a
// block's worth of vectors apart.
struct ElementwiseSchedule {
  static constexpr ScheduleNames kNames = {"elementwise", "element", "elements vector unroll"};
  int64_t elements;
  int64_t vector;
  int64_t unroll = 1;
};

// Variable: element = (slab * height + y) * width + x. Stores run along x and the kernel's
// `transposed` loads along y, so a block passes a square tile of those through shared memory.
struct TransposeSchedule {
  static constexpr ScheduleNames kNames = {"transpose", "element",
                                           "slabs height width side vector"};
  // The general form has the last three in its indices.
  enum Variable : uint8_t { kElement, kSlab, kY, kX };
  int64_t slabs;
  int64_t height;
  int64_t width;
  int64_t side;
  int64_t vector;
};

// Terms are neighbours in memory. A team of threads takes each result, and
// a thread `unroll` vectors of its terms at a time. If that covers the row, it stays in registers
// from one reduction to the next.
struct RowSchedule {
  static constexpr ScheduleNames kNames = {"rows", "result term",
                                           "results terms team vector unroll band together"};
  // No node depends on the last, a row's place in its band.
  enum Variable : uint8_t { kResult, kTerm, kInBand };
  int64_t results;
  int64_t terms;
  int64_t team;  // A power of two up to a warp, or whole warps.
  int64_t vector;
  int64_t unroll;
  // If the kernel also reduces across rows: how many rows a block takes. Otherwise 0.
  int64_t band;
  // A team takes this many neighbouring results at once, which share loads and arithmetic.
  int64_t together = 1;
};

// Results are neighbours in memory. A block is `lanes` vectors of results
// wide, and `depth` threads share the terms of each.
struct ColumnSchedule {
  static constexpr ScheduleNames kNames = {"columns", "result term",
                                           "results terms lanes depth vector unroll run"};
  // No node depends on the last two, a thread's place in its block.
  enum Variable : uint8_t { kResult, kTerm, kLane, kLevel };
  int64_t results;
  int64_t terms;
  int64_t lanes;
  int64_t depth;
  int64_t vector;
  int64_t unroll;
  // A thread takes this many neighbouring terms at a time, for arrays that lie along those.
  int64_t run = 1;
};

// A window slides along lines: result = (slab * length + place) * inner + column, and term = row *
// width + offset. The kernel's `held` values depend on the place and the offset only through their
// sum. For one row of the window at a time, a block holds them for `lanes` columns and `depth` runs
// of places in shared memory, and a thread takes one run.
struct WindowSchedule {
  static constexpr ScheduleNames kNames = {
      "window", "result term", "results terms width length inner lanes depth run weight"};
  // What a thread takes in one turn of its loop over memory, and of that over the terms.
  static constexpr int64_t kLoadsInFlight = 8;
  static constexpr int64_t kTermsInTurn = 16;
  static constexpr int64_t kLeastWidth = 7;  // That repays holding a row.
  static constexpr int64_t kLeastLanes = 8;  // If there are as many columns: a sector.
  // Whether lines of this many places give a block enough to do.
  static constexpr bool Fits(int64_t length, int64_t inner) {
    return length >= 16 && length * inner >= 128;
  }
  int64_t results;
  int64_t terms;
  int64_t width;
  int64_t length;
  int64_t inner;
  int64_t lanes;  // A power of two.
  int64_t depth;
  int64_t run;  // Odd, so that the threads of a warp meet different banks, and at most `width`.
  // In a filter, the node that the one held value is multiplied by. It is the same at every place.
  // Otherwise kNoNode, and the held values are the terms.
  int64_t weight;

  int64_t window_rows() const { return terms / width; }
  int64_t held_places() const { return depth * run + width - 1; }
};

// A scatter of many updates into few totals. Each block takes a share of one group's updates, and
// keeps totals of its own in shared memory, which it combines with the array's at the end.
struct BinsSchedule {
  static constexpr ScheduleNames kNames = {
      "bins", "group update", "groups updates totals copies window vector unroll neutral"};
  int64_t groups;
  int64_t updates;  // Of each group.
  int64_t totals;   // Likewise.
  // Each run of `window` threads has one of `copies` of the totals, so that a warp's never meet.
  int64_t copies;
  int64_t window;
  int64_t vector;
  int64_t unroll;
  int64_t neutral;  // The bits that a total starts from.
};

// A scatter whose combiner no atomic instruction can hold. A thread applies one element of the
// updates while it has a lock. Those are the last output, and elements share them in turn.
struct LockedScatterSchedule {
  static constexpr ScheduleNames kNames = {"locked_scatter", "element", "elements locks"};
  int64_t elements;
  int64_t locks;
};

using Schedule = std::variant<ElementwiseSchedule, TransposeSchedule, RowSchedule, ColumnSchedule,
                              WindowSchedule, BinsSchedule, LockedScatterSchedule, ScanSchedule,
                              LookBackScanSchedule, ColumnScanSchedule, SortSchedule,
                              ExchangeSchedule, SelectSchedule, WarpSortSchedule, RadixSortSchedule,
                              RadixCountSchedule, RadixScatterSchedule, ProductSchedule,
                              TensorProductSchedule, SkinnyProductSchedule, AttentionSchedule,
                              AttentionTermsSchedule, ResidentSchedule, PartSchedule>;

template <typename T>
using WordsOf = std::array<int64_t, sizeof(T) / sizeof(int64_t)>;

inline std::string_view Name(const Schedule& schedule) {
  return std::visit([](const auto& chosen) { return chosen.kNames.name; }, schedule);
}

}  // namespace hlod
