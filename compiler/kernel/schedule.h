// The ways of laying a kernel's iteration space over the GPU. Each names the kernel's variables in
// the order of their numbers, and has only int64_t fields, which lets it be stored as it is.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>
#include <variant>

#include "compiler/kernel/attention_schedule.h"
#include "compiler/kernel/order_schedules.h"
#include "compiler/kernel/product_schedule.h"
#include "compiler/kernel/resident_schedule.h"

namespace hlod {

// Variable: element. A thread takes `vector` neighbouring elements, at `unroll` places that are a
// block's worth of vectors apart.
struct ElementwiseSchedule {
  static constexpr std::string_view kName = "elementwise";
  int64_t elements;
  int64_t vector;
  int64_t unroll = 1;
};

// Variable: element = (slab * height + y) * width + x. Stores run along x and the kernel's
// `transposed` loads along y, so a block passes a square tile of those through shared memory.
struct TransposeSchedule {
  static constexpr std::string_view kName = "transpose";
  int64_t slabs;
  int64_t height;
  int64_t width;
  int64_t side;
  int64_t vector;
};

// Variables: result, term. Terms are neighbours in memory. A team of threads takes each result, and
// a thread `unroll` vectors of its terms at a time. If that covers the row, it stays in registers
// from one reduction to the next.
struct RowSchedule {
  static constexpr std::string_view kName = "rows";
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

// Variables: result, term. Results are neighbours in memory. A block is `lanes` vectors of results
// wide, and `depth` threads share the terms of each.
struct ColumnSchedule {
  static constexpr std::string_view kName = "columns";
  int64_t results;
  int64_t terms;
  int64_t lanes;
  int64_t depth;
  int64_t vector;
  int64_t unroll;
};

// Variables: update, element of its window. One block applies the updates in turn, for combiners
// that no atomic instruction can hold.
struct SerialScatterSchedule {
  static constexpr std::string_view kName = "serial_scatter";
  int64_t updates;
  int64_t window;
};

using LoopSchedules = std::tuple<ElementwiseSchedule, TransposeSchedule, RowSchedule,
                                 ColumnSchedule, SerialScatterSchedule>;

template <typename... Schedules>
std::variant<Schedules...> OneOf(std::tuple<Schedules...>);

using Schedule =
    decltype(OneOf(std::tuple_cat(LoopSchedules(), OrderSchedules(), ProductSchedules(),
                                  AttentionSchedules(), ResidentSchedules())));

inline std::string_view Name(const Schedule& schedule) {
  return std::visit([](const auto& chosen) { return chosen.kName; }, schedule);
}

}  // namespace hlod
