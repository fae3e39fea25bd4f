// Between a library step's buffers and the evaluator, which does the step's arithmetic.
#pragma once

#include <vector>

#include "compiler/hlo/module.h"
#include "gpu/emulator/machine/host_memory.h"

namespace hlod::emulator {

// The array of `shape`, with its layout, at the start of the buffer. All of it must be defined.
StatusOr<Literal> LoadArray(const HostSpan& buffer, const Shape& shape);
void StoreArray(const HostSpan& buffer, const Shape& shape, const Literal& array);

// Evaluates one operation, and returns the arrays of its result.
StatusOr<std::vector<Literal>> EvaluateOperation(Opcode opcode, Attributes attributes,
                                                 std::vector<Literal> operands, Shape result);

}  // namespace hlod::emulator
