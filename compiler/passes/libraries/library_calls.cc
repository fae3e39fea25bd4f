// Hands each operation to its library's rule, and builds the calls.
#include "compiler/passes/libraries/library_calls.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "compiler/launch/library_call.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/libraries/library_rules.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// The computations that a loop runs, directly or not.
absl::flat_hash_set<const Computation*> Repeated(const Module& module) {
  absl::flat_hash_set<const Computation*> repeated;
  for (const auto& computation : module.computations | std::views::reverse) {
    const bool is_repeated = repeated.contains(computation.get());
    for (const auto& caller : computation->instructions) {
      if (is_repeated || caller->opcode == Opcode::kWhile)
        repeated.insert(caller->called.begin(), caller->called.end());
    }
  }
  return repeated;
}

bool TakesSmallMatrices(const Instruction& solver) {
  constexpr int64_t kMaxOrder = 8;
  if (solver.operands.empty() || solver.operands[0]->shape.rank() < 2) return false;
  const Dims& dims = solver.operands[0]->dims();
  return Product(dims) > 0 && std::max(dims.back(), dims[dims.size() - 2]) <= kMaxOrder;
}

}  // namespace

Instructions CallLibrary(Builder& b, const launch::LibraryCall& call,
                         const LibraryOperands& operands) {
  Instructions arrays = operands.inputs;
  std::vector<Shape> shapes = operands.fresh;
  Attributes attributes = CallAttributes(call);
  if (operands.updated != nullptr) {
    attributes.SetList(Attr::kAliases, {operands.updated_position, std::ssize(arrays)});
    arrays.push_back(operands.updated);
    shapes.insert(shapes.begin() + operands.updated_position, operands.updated->shape);
  }
  Shape stored;
  for (const Shape& shape : shapes) stored.elements.push_back(Interleaved(shape));
  Instructions results = b.Untuple(
      b.Add(Opcode::kLibraryCall, std::move(stored),
            Each(arrays, [&](Instruction* x) { return Interleave(b, x); }), std::move(attributes)));
  for (size_t i = 0; i < results.size(); ++i) results[i] = Deinterleave(b, results[i], shapes[i]);
  return results;
}

Status UseLibraries(Module& module, const ModuleConfig& config, const Target& target) {
  const absl::flat_hash_set<const Computation*> repeated = Repeated(module);
  const auto rule = [&](Instruction& instruction, Builder& b) -> StatusOr<Instruction*> {
    // A call would keep the loop around it, such as a Kalman filter's, from being one kernel.
    const bool prefers_loops =
        repeated.contains(&b.computation()) && TakesSmallMatrices(instruction);
    if (instruction.opcode == Opcode::kCustomCall) {
      return SolverCallByLibrary(b, instruction, target.sm, prefers_loops);
    }
    if (!config.libraries) return nullptr;
    switch (instruction.opcode) {
      case Opcode::kConvolution:
        return ConvolutionByLibrary(b, instruction, config.precision, target.sm);
      case Opcode::kFft:
        return FftByLibrary(b, instruction, target.sm);
      case Opcode::kCholesky:
        return prefers_loops ? nullptr : CholeskyByLibrary(b, instruction, target.sm);
      default:
        return prefers_loops ? nullptr : TriangularSolveByLibrary(b, instruction, target.sm);
    }
  };
  return Rewrite(module,
                 {Opcode::kConvolution, Opcode::kFft, Opcode::kCholesky, Opcode::kTriangularSolve,
                  Opcode::kCustomCall},
                 rule);
}

}  // namespace hlod::passes
