// The steps that generated kernels run, for each kind of task.
#pragma once

#include <span>

#include <absl/functional/function_ref.h>

#include "compiler/plan/draft/scope.h"

namespace hlod::plan {

// Elementwise values and reductions that fusion has merged. Only the needed buffers are written.
DraftStep FusedKernel(const Scope& scope, std::span<const Instruction* const> members,
                      absl::FunctionRef<bool(BufferId)> is_needed);

// They work on results that already hold a copy of the operands, as does a fused slice update.
DraftSequence ScatterKernels(const Scope& scope, const Instruction& scatter);
// Fills a buffer of whole 64-bit words with zeros.
DraftStep ZeroKernel(const Scope& scope, BufferId buffer);

// A prefix, and then the members of its epilogue.
DraftSequence ScanKernels(const Scope& scope, std::span<const Instruction* const> members,
                          absl::FunctionRef<bool(BufferId)> is_needed);
DraftSequence TopKKernels(const Scope& scope, const Instruction& top_k);
DraftSequence SortKernels(const Scope& scope, const Instruction& sort,
                          absl::FunctionRef<bool(BufferId)> is_needed);
// A dot, and then the members of its epilogue.
DraftStep DotKernel(const Scope& scope, std::span<const Instruction* const> members,
                    absl::FunctionRef<bool(BufferId)> is_needed);

DraftSequence AttentionKernels(const Scope& scope, const Instruction& attention);

// Hands out the generator's 128-bit counter, and advances it.
DraftStep RngStateKernel(const Scope& scope, const Instruction& instruction);

}  // namespace hlod::plan
