// The passes that deal with a module's entry, layouts and calls.
// Each is explained at the top of its file.
#pragma once

#include "compiler/hlo/builder.h"
#include "compiler/hlo/module.h"
#include "compiler/launch/launch_plan.pb.h"
#include "config/module_config.h"
#include "support/status.h"

namespace hlod::passes {

Status InlineCalls(Module& module);
Status RemoveSchedulingOps(Module& module);

// Fills in the plan's `parameters`, `results` and `result_shape`, from a module that still has its
// dynamic dimensions.
Status DescribeEntry(const Module& module, const ModuleConfig& config, launch::Plan& plan);

// Gives the entry of a static module one physical array for each of the plan's parameter slots, and
// a root `tuple` of one for each result slot. The module's shapes and donations follow.
Status FlattenEntry(Module& module, const launch::Plan& plan);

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

// Whether a custom call is left to a handler. One whose target hlod knows itself never is.
bool IsHandled(const Instruction& call, const ModuleConfig& config);
// Comes after ExpandCustomCalls.
Status LowerHandledCalls(Module& module, const ModuleConfig& config);

Status DropLayouts(Module& module);

}  // namespace hlod::passes
