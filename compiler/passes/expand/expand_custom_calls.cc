// Turns the custom calls that only stand for ordinary operations into those: ThreeFry,
// AllocateBuffer, GetRngSeed, lgamma, digamma and XLA's calls of cuBLAS and cuDNN. The verifier
// knows no custom call, so their shapes are checked here.
#include <algorithm>
#include <string>

#include "compiler/eval/gamma_calls.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/expand/random_bits.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"
#include "compiler/rewrite/xla_library_calls.h"

namespace hlod::passes {
namespace {

StatusOr<Instruction*> ExpandThreeFry(const Instruction& call, Builder& b) {
  const Instructions& in = call.operands;
  const auto is_like_first = [&](const Instruction* x) {
    return x->type() == Type::kU32 && x->dims() == in[0]->dims();
  };
  if (in.size() != 4 || !std::ranges::all_of(in, is_like_first)) {
    return InvalidArgument("ThreeFry takes four u32 arrays of equal dimensions");
  }
  const auto [low, high] = ThreeFry(b, {in[0], in[1]}, {in[2], in[3]});
  return b.Tuple({low, high});
}

StatusOr<Instruction*> Expand(const Instruction& call, uint64_t seed, Builder& b) {
  const std::string& target = call.attributes.bytes(Attr::kCustomCallTarget);
  if (target == "AllocateBuffer") return Zeros(b, call.shape);
  if (target == "GetRngSeed") return b.Integer(Type::kU64, seed);
  if (target == "cu_threefry2x32_ffi") return ExpandThreeFry(call, b);
  if (eval::IsGammaCall(call)) return eval::BuildGammaCall(b, call);
  return IsXlaLibraryCall(call) ? BuildXlaLibraryCall(b, call) : nullptr;
}

}  // namespace

Status ExpandCustomCalls(Module& module, uint64_t seed) {
  return Rewrite(module, {Opcode::kCustomCall},
                 [&](Instruction& call, Builder& b) -> StatusOr<Instruction*> {
                   ASSIGN_OR_RETURN(Instruction* const value, Expand(call, seed, b));
                   if (!value || Compatible(value->shape, call.shape)) return value;
                   return InvalidArgument("`{}` gives {}, but the result is declared as {}",
                                          call.attributes.bytes(Attr::kCustomCallTarget),
                                          ToString(value->shape), ToString(call.shape));
                 });
}

}  // namespace hlod::passes
