// Layouts bear on a value only where its bytes are seen: in `bitcast`, in feeds and at the entry.
// There they become transposes, and after that they are dropped.
#pragma once

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::passes {

// The row-major array that has the bytes of a device buffer of `shape`: of u8, if that is packed.
Shape BufferShape(const Shape& shape);
// Between a value of `shape` and a value of BufferShape(shape).
Instruction* ToBuffer(Builder& b, Instruction* logical, const Shape& shape);
Instruction* FromBuffer(Builder& b, Instruction* buffer, const Shape& shape);

// Turns each `bitcast` into transposes, reshapes and a bitcast-convert.
Status ExpandBitcasts(Module& module);

// Makes feeds carry a flat tuple of physical arrays, and gives each a fresh token:
//   infeed:   ((array...), token[]) infeed(after-all())
//   outfeed:  token[] outfeed(tuple(array...), after-all())
// kOperandLayouts then holds one tuple of the arrays' logical shapes, with their layouts.
Status LowerFeeds(Module& module);

Status DropLayouts(Module& module);

}  // namespace hlod::passes
