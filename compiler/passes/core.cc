// The rules of the core, each with the sentence that a failure quotes.
#include "compiler/passes/core.h"

#include <algorithm>
#include <vector>

#include "compiler/hlo/verifier.h"
#include "compiler/passes/boundary/boundary.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/simplify/combiners.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/values.h"

// Returns an Internal error that quotes the rule.
#define CORE_RULE(holds, rule) \
  if (!(holds)) return Internal("the core requires that {}", rule)
#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/views.h"
#include "compiler/launch/library_call.h"
#include "compiler/launch/library_support.h"
#include "compiler/passes/shaping/shaping.h"

namespace hlod::passes {
namespace {

bool IsControlFlow(Opcode opcode) {
  return opcode == Opcode::kWhile || opcode == Opcode::kConditional;
}

Status RefuseCustomCall(const std::string& target) {
  const bool is_pallas = target.starts_with("mosaic_gpu") || target == "tpu_custom_call" ||
                         target == "__gpu$xla.gpu.triton";
  return WithHint(Unimplemented("the custom call `{}` needs code from outside the module", target),
                  is_pallas ? "it is a Pallas kernel, which only XLA compiles: give `pallas_call` "
                              "`interpret=True`, or run this function with XLA"
                            : fmt::format("under JAX_PLATFORMS=hlod, register a handler for it "
                                          "with jax.ffi; for libhlod, compile with `--handler {}`",
                                          target));
}

Status Refuse(const Instruction& instruction, const ModuleConfig& config) {
  switch (instruction.opcode) {
    case Opcode::kRecv:
    case Opcode::kRecvDone:
    case Opcode::kSend:
    case Opcode::kSendDone:
      return WithHint(
          Unimplemented("`{}` is not supported", Name(instruction.opcode)),
          "use collective-permute between replicas, and infeed or outfeed for the host");
    case Opcode::kCustomCall:
      if (IsHandled(instruction, config)) break;
      return RefuseCustomCall(instruction.attributes.bytes(Attr::kCustomCallTarget));
    case Opcode::kConstant:
      if (instruction.literal) break;
      return WithHint(InvalidArgument("`constant({{...}})` has lost its data"),
                      "dump the module again with --xla_dump_large_constants");
    default:
      break;
  }
  return OkStatus();
}

bool IsCoreOpcode(const Instruction& instruction) {
  using enum Opcode;
  constexpr Opcode kOthers[] = {kAfterAll,
                                kAllGather,
                                kAllToAll,
                                kAttention,
                                kCollectiveBroadcast,
                                kCollectivePermute,
                                kConditional,
                                kConstant,
                                kCustomCall,
                                kDot,
                                kGetTupleElement,
                                kInfeed,
                                kIota,
                                kLibraryCall,
                                kOptBarrier,
                                kOutfeed,
                                kParameter,
                                kPrefix,
                                kRaggedDot,
                                kReduce,
                                kReplicaId,
                                kRngGetAndUpdateState,
                                kScatter,
                                kSort,
                                kTopK,
                                kTuple,
                                kUninitialized,
                                kWhile};
  const Opcode opcode = instruction.opcode;
  if (opcode == kStochasticConvert) return false;
  return IsElementwise(instruction) || Has(opcode, kMovesData) ||
         std::ranges::find(kOthers, opcode) != std::end(kOthers);
}

bool IsPlain(const Shape& shape) {
  return shape.dynamic_dims.empty() && shape.layout.empty() && shape.layout_properties.empty() &&
         std::ranges::all_of(shape.elements, IsPlain);
}

bool IsFlatTuple(const Instruction& value) {
  return value.opcode == Opcode::kTuple &&
         std::ranges::all_of(value.shape.elements, &Shape::is_array);
}

Status VerifyElementwise(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  const bool copies =
      opcode == Opcode::kConvert && instruction.operands[0]->type() == instruction.type();
  const bool may_be_complex =
      copies || opcode == Opcode::kReal || opcode == Opcode::kImag || opcode == Opcode::kSelect;
  for (const Instruction* operand : instruction.operands) {
    CORE_RULE(operand->dims() == instruction.dims(), "elementwise operands have equal dimensions");
    CORE_RULE(may_be_complex || !IsComplex(operand->type()), "arithmetic is not complex");
  }
  return OkStatus();
}

Status VerifyControlFlow(const Instruction& control) {
  const bool is_loop = control.opcode == Opcode::kWhile;
  for (size_t i = is_loop ? 0 : 1; i < control.operands.size(); ++i) {
    CORE_RULE(IsFlatTuple(*control.operands[i]), "control flow takes flat `tuple` instructions");
  }
  for (size_t i = is_loop ? 1 : 0; i < control.called.size(); ++i) {
    CORE_RULE(IsFlatTuple(*control.called[i]->root), "bodies and branches end in a flat `tuple`");
  }
  return OkStatus();
}

Status VerifyDot(const Instruction& dot) {
  const Shape& lhs = dot.operands[0]->shape;
  const Shape& rhs = dot.operands[1]->shape;
  const Dims& groups = dot.list(Attr::kRhsGroupDims);
  const int64_t more = std::ssize(groups);
  CORE_RULE(lhs.rank() == 3 && rhs.rank() == 3 + more && dot.list(Attr::kLhsBatchDims) == Dims{0} &&
                dot.list(Attr::kRhsBatchDims) == Dims{0} &&
                dot.list(Attr::kLhsContractingDims) == Dims{2} &&
                dot.list(Attr::kRhsContractingDims) == Dims{1 + more} && groups == Dims(more, 1),
            "a dot is [B,M,K] x [B,K,N], or x [B,G,K,N] for groups of rows");
  CORE_RULE(dot.opcode == Opcode::kDot ||
                (dot.operands[2]->shape.rank() == 2 && dot.list(Attr::kLhsRaggedDims) != Dims{0}),
            "each matrix of a ragged dot has its own groups of rows or of terms");
  CORE_RULE(
      IsFloat(lhs.type) ? BitWidth(lhs.type) >= 16 : IsInteger(lhs.type) && BitWidth(lhs.type) >= 8,
      "a dot takes floats of 16 bits or more, or integers of 8 or more");
  if (BitWidth(lhs.type) == 8 && IsInteger(rhs.type) && BitWidth(rhs.type) == 8 &&
      IsInteger(dot.type()) && BitWidth(dot.type()) == 32) {
    return OkStatus();  // Bytes may be signed or not, each side as it likes.
  }
  CORE_RULE(lhs.type == rhs.type, "a dot's operands have one type");
  CORE_RULE(dot.type() == lhs.type || (Info(dot.type()).kind == Info(lhs.type).kind &&
                                       BitWidth(dot.type()) > BitWidth(lhs.type)),
            "a dot gives its operands' type or a wider one of the same kind");
  return OkStatus();
}

Status VerifyReduce(const Instruction& reduce) {
  const std::optional<Opcode> known = KnownReducer(*reduce.called[0]);
  if (!known) return OkStatus();
  const Literal* init = SplatOf(*reduce.operands[1]);
  CORE_RULE(init && IsIdentityOf(*known, *init), "a known reducer starts from its identity");
  CORE_RULE(AccumulatorType(*known, reduce.type()) == reduce.type(),
            "narrow floats accumulate in f32");
  return OkStatus();
}

Status VerifyCollective(const Instruction& collective, int64_t copies) {
  const Dims ids =
      Concat(collective.list(Attr::kReplicaIds), collective.list(Attr::kSourceTargetPairs));
  const Dims& dimensions = collective.list(Attr::kDimensions);
  CORE_RULE(!ids.empty() && std::ranges::max(ids) < copies, "groups are explicit and in range");
  CORE_RULE(collective.operands.size() == 1 && (dimensions.empty() || dimensions == Dims{0}),
            "a collective has one operand, and works along dimension 0");
  return OkStatus();
}

Status VerifyOperands(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  const bool takes_tuples = IsControlFlow(opcode) || opcode == Opcode::kGetTupleElement ||
                            opcode == Opcode::kOptBarrier || opcode == Opcode::kOutfeed ||
                            opcode == Opcode::kCustomCall;
  for (const Instruction* operand : instruction.operands) {
    CORE_RULE(opcode == Opcode::kTuple || !IsEmptyArray(operand->shape),
              "only tuples take empty arrays");
    CORE_RULE(takes_tuples || !operand->shape.is_tuple(), "tuples are unpacked before use");
    CORE_RULE(opcode != Opcode::kGetTupleElement || operand->opcode != Opcode::kTuple,
              "the elements of a `tuple` are used directly");
  }
  return OkStatus();
}

Status VerifyInstruction(const Instruction& instruction, int64_t copies) {
  const Opcode opcode = instruction.opcode;
  CORE_RULE(IsCoreOpcode(instruction), fmt::format("no `{}` is left", Name(opcode)));
  CORE_RULE(IsPlain(instruction.shape), "shapes are static and row-major");
  RETURN_IF_ERROR(VerifyOperands(instruction));
  if (IsElementwise(instruction)) return VerifyElementwise(instruction);
  if (IsControlFlow(opcode)) return VerifyControlFlow(instruction);
  for (const Computation* callee : instruction.called) RETURN_IF_ERROR(CheckElementwise(*callee));
  if (Has(opcode, kCollective)) return VerifyCollective(instruction, copies);
  if (IsDot(instruction)) return VerifyDot(instruction);
  if (opcode == Opcode::kReduce) return VerifyReduce(instruction);
  CORE_RULE(opcode != Opcode::kOptBarrier || IsFlatTuple(*instruction.operands[0]),
            "a barrier takes a flat `tuple`");
  CORE_RULE(opcode != Opcode::kCustomCall ||
                (instruction.operands.size() == 1 && IsFlatTuple(*instruction.operands[0])),
            "a custom call takes a flat `tuple`");
  CORE_RULE(opcode != Opcode::kConstant || instruction.literal, "constants have their data");
  CORE_RULE(opcode != Opcode::kConstant || instruction.shape.is_array(), "constants are arrays");
  CORE_RULE(
      opcode != Opcode::kBroadcast || std::ranges::is_sorted(instruction.list(Attr::kDimensions)),
      "a broadcast has ascending dimensions");
  return OkStatus();
}

// Whether only dimensions of size 1 lie between the listed ones.
bool AreNeighbours(const Dims& dims, const Dims& listed) {
  Dims large = NonUnitDims(dims);
  const auto is_listed = [&](int64_t d) { return Contains(listed, d); };
  large.erase(large.begin(), std::ranges::find_if(large, is_listed));
  return std::ranges::is_partitioned(large, is_listed);
}

Status VerifyForSchedules(const Instruction& x, const Target& target) {
  switch (x.opcode) {
    case Opcode::kDot:
    case Opcode::kRaggedDot:
      CORE_RULE(x.attributes.as<ProductKernel>(Attr::kProductKernel) == KernelFor(x, target),
                "each dot has the kernel that suits it");
      break;
    case Opcode::kLibraryCall:
      CORE_RULE(LibrarySupports(LibraryCallOf(x), target.sm), "a library takes each call");
      break;
    case Opcode::kReduce:
      CORE_RULE(!IsPairReduction(x) ||
                    (x.operands[0]->shape.rank() == 4 && x.list(Attr::kDimensions) == Dims{3}),
                "a reduction over pairs takes [B,M,N,K]");
      CORE_RULE(
          AreNeighbours(x.operands[0]->dims(), x.list(Attr::kDimensions)) && AxisOf(x).along > 1,
          "a reduction runs along one axis");
      break;
    case Opcode::kSort:
      CORE_RULE(x.integer(Attr::kKept) > 0, "a sort says how much of it is read");
      break;
    case Opcode::kConcatenate:
      CORE_RULE(x.operands.size() <= kMaxConcatenated, "a concatenate has few operands");
      break;
    default:
      break;
  }
  return OkStatus();
}

Status VerifyOwnership(const Module& module) {
  std::vector<int> callers(module.computations.size());
  std::vector<bool> is_owned(module.computations.size());
  for (const auto& computation : module.computations) {
    for (const auto& caller : computation->instructions) {
      for (const Computation* callee : caller->called) {
        if (IsControlFlow(caller->opcode)) is_owned[callee->id] = true;
        CORE_RULE(++callers[callee->id] == 1 || !is_owned[callee->id],
                  "control flow has computations of its own");
      }
    }
  }
  return OkStatus();
}

// The core departs from HLO in one point: an outfeed's declared shape is not that of its operand.
Status VerifyAsHlo(const Module& module) {
  const Module plain = Clone(module);
  for (const auto& computation : plain.computations) {
    for (const auto& instruction : computation->instructions) {
      instruction->attributes.SetShapes(Attr::kOperandLayouts, {});
    }
  }
  return Verify(plain);
}

Status ForEachInstruction(const Module& module,
                          absl::FunctionRef<Status(const Instruction&)> check) {
  for (const auto& computation : module.computations) {
    for (const auto& instruction : computation->instructions) {
      RETURN_IF_ERROR(ErrorAt(*instruction, check(*instruction)));
    }
  }
  return OkStatus();
}

}  // namespace

Status RefuseUnsupported(const Module& module, const ModuleConfig& config) {
  return ForEachInstruction(module, [&](const Instruction& x) { return Refuse(x, config); });
}

Status VerifyCore(const Module& module) {
  RETURN_IF_ERROR(VerifyAsHlo(module));
  RETURN_IF_ERROR(VerifyOwnership(module));
  CORE_RULE(IsFlatTuple(*module.entry->root), "the entry ends in a flat `tuple`");
  CORE_RULE(std::ranges::all_of(module.parameter_shapes, &Shape::is_array),
            "the entry's parameters are arrays");
  return ForEachInstruction(module, [&](const Instruction& instruction) {
    return VerifyInstruction(instruction, module.replica_count);
  });
}

Status VerifyShaped(const Module& module, const Target& target) {
  RETURN_IF_ERROR(VerifyCore(module));
  return ForEachInstruction(module,
                            [&](const Instruction& x) { return VerifyForSchedules(x, target); });
}

}  // namespace hlod::passes
