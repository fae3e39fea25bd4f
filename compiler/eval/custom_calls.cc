// The custom calls that need no outside code.
#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "compiler/eval/gamma_calls.h"
#include "compiler/eval/interpreter.h"
#include "compiler/eval/ops.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/placement.h"
#include "compiler/rewrite/xla_library_calls.h"

namespace hlod::eval {
namespace {

// Row i was swapped with row pivots[i]. A pivot that is out of range swaps nothing.
StatusOr<Literal> PivotsToPermutation(Operation& op) {
  if (op.operands.size() != 1 || op.operands[0].type() != Type::kS32 || op.dims().empty() ||
      op.operands[0].dims().empty()) {
    return InvalidArgument("a permutation is made from one array of s32 pivots");
  }
  Dims dims = op.operands[0].dims();
  const int64_t swaps = std::exchange(dims.back(), op.dims().back());
  if (dims != op.dims()) return InvalidArgument("the pivots and the permutation differ in batch");
  Literal result = Literal::Uninitialized(Type::kS32, dims);
  const int64_t size = dims.back();
  for (int64_t batch = 0; batch * size < result.element_count(); ++batch) {
    const std::span rows = result.mutable_data<int32_t>().subspan(batch * size, size);
    std::iota(rows.begin(), rows.end(), int64_t{0});
    for (int64_t i = 0; i < std::min(swaps, size); ++i) {
      const int64_t pivot = op.operands[0].IntegerAt(batch * swaps + i);
      if (pivot >= 0 && pivot < size) std::swap(rows[i], rows[pivot]);
    }
  }
  return result;
}

StatusOr<Literal> RunExpansion(Operation& op,
                               StatusOr<Instruction*> (*build)(Builder&, const Instruction&)) {
  Module module;
  Computation& expansion = *module.AddComputation("expansion");
  Builder builder(module, expansion);
  Instruction call = op.instruction;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    call.operands[i] = builder.Parameter(i, call.operands[i]->shape);
  }
  ASSIGN_OR_RETURN(expansion.root, build(builder, call));
  StatusOr<Literal> result = op.interpreter.Run(expansion, std::move(op.operands));
  op.interpreter.Forget(module);
  return result;
}

StatusOr<Literal> Run(Operation& op, const std::string& target) {
  if (IsPlacement(op.instruction)) return std::move(op.operands[0]);
  if (target == "AllocateBuffer") return Literal::Zeros(op.instruction.shape);
  if (target == "cu_lu_pivots_to_permutation") return PivotsToPermutation(op);
  if (target == "cu_threefry2x32_ffi") return EvalThreeFryCall(op);
  if (target == "GetRngSeed") {
    return InvalidArgument("the result is not a constant: it depends on the seed");
  }
  if (IsSolverCall(target)) return EvalSolverCall(op);
  if (IsXlaLibraryCall(op.instruction)) return RunExpansion(op, BuildXlaLibraryCall);
  if (IsGammaCall(op.instruction)) return RunExpansion(op, BuildGammaCall);
  return Unimplemented("the custom call `{}` needs code that hlod does not have", target);
}

}  // namespace

StatusOr<Literal> EvalCustomCall(Operation& op) {
  const std::string& target = op.instruction.attributes.bytes(Attr::kCustomCallTarget);
  ASSIGN_OR_RETURN(Literal result, Run(op, target));
  if (Compatible(result.shape(), op.instruction.shape)) return result;
  return InvalidArgument("`{}` gives {}, but the result is declared as {}", target,
                         ToString(result.shape()), ToString(op.instruction.shape));
}

}  // namespace hlod::eval
