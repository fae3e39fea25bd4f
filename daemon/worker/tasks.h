// What a worker can be asked to do.
#pragma once

#include <memory>
#include <optional>

#include "compiler/eval/evaluator.h"
#include "compiler/formats/common/limits.h"
#include "compiler/hlo/module.h"
#include "daemon/protocol/packet.h"
#include "gpu/toolkit/toolkit.h"
#include "support/status.h"

namespace hlod {

// What a worker keeps between tasks.
struct WorkerState {
  formats::ReadLimits read_limits;
  eval::EvalLimits eval_limits;
  std::unique_ptr<Toolkit> toolkit;
  Json toolchain;                // What identifies the toolkit and LLVM.
  std::optional<Module> module;  // Canonical.
};

// A task with a `source` first makes that the worker's module.
StatusOr<Packet> RunTask(WorkerState& state, Packet task);

// Finds the toolkit, unless that has been done.
Status LoadToolchain(WorkerState& state);

// The tasks, each with what it takes and gives. Those marked * use up the module.

// -> llvm, assembler, libdevice, location
StatusOr<Packet> DescribeToolchain(WorkerState& state, const Packet& task);
// -> name, sm and driver of the first GPU; nothing if there is none
StatusOr<Packet> FindGpu(WorkerState& state, const Packet& task);
// file -> warnings
StatusOr<Packet> Check(WorkerState& state, const Packet& task);
// -> fingerprint, name, signature
StatusOr<Packet> Identify(WorkerState& state, const Packet& task);
// * config, target -> plan, kernels, constants, outline, ms
StatusOr<Packet> PlanModule(WorkerState& state, const Packet& task);
// description, target, toolchain -> PTX, ms
StatusOr<Packet> EmitKernel(WorkerState& state, const Packet& task);
// PTX of several kernels, target, toolchain -> their cubins, ms
StatusOr<Packet> AssembleKernels(WorkerState& state, const Packet& task);
// artifact -> artifact, with the module's names
StatusOr<Packet> NameSteps(WorkerState& state, const Packet& task);
// * config, target -> names, an attachment for each, and perhaps stopped_by
StatusOr<Packet> DumpStages(WorkerState& state, const Packet& task);
// outlines -> nearest, and how the module differs from it
StatusOr<Packet> CompareOutlines(WorkerState& state, const Packet& task);
// * inputs, layout, format -> value, parts
StatusOr<Packet> EvaluateModule(WorkerState& state, const Packet& task);
// value, format -> parts
StatusOr<Packet> FormatValue(WorkerState& state, const Packet& task);

}  // namespace hlod
