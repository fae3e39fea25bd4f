// Operations that only say where in their operand an element is.
#pragma once

#include "compiler/hlo/module.h"
#include "compiler/kernel/index.h"
#include "config/target.h"

namespace hlod {

bool IsView(const Instruction& instruction);

// The position in a view's operand of the element at `position`.
Position ViewedPosition(const Instruction& view, const Position& position, IndexPool& indices);

// The value that has the same bytes as `value` and is not a reshape.
const Instruction& SkipReshapes(const Instruction& value);

// An array seen as [outer, along, inner], for work that runs along the middle dimension.
struct Axis {
  int64_t outer = 1;
  int64_t along = 1;
  int64_t inner = 1;

  // `dimensions` are neighbours, but for any of size 1 between them.
  static Axis Of(const Dims& dims, const Dims& dimensions);
  int64_t lines() const { return outer * inner; }
  int64_t elements() const { return lines() * along; }
  // The row-major number of a place on a line.
  Index Element(const Index& line, const Index& place, IndexPool& indices) const;
  bool operator==(const Axis&) const = default;
};

// The axis of a reduce, prefix or sort.
inline Axis AxisOf(const Instruction& instruction) {
  return Axis::Of(instruction.operands[0]->dims(), instruction.list(Attr::kDimensions));
}

// Whether there are many terms and only a few results between one and the next, as with the
// coordinates of points. Such a reduction runs along rows.
inline bool IsLongRow(const Axis& axis) { return axis.inner <= 4 && axis.along >= 8 * kWarpSize; }

}  // namespace hlod
