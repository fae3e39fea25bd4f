// Finds each operation's shape rule, after the checks that all of them need.
#include <algorithm>
#include <array>

#include "compiler/hlo/shape_rules.h"
#include "compiler/hlo/verifier.h"

namespace hlod {
namespace {

using enum Opcode;

enum Takes : uint8_t {
  kArrays,    // At least one, if their number is free.
  kAnything,  // Tuples and tokens too.
};

struct Rule {
  Opcode opcode = kAdd;
  ShapeRule* infer = InferElementwise;
  Takes takes = kArrays;
  int callees = 0;
};

// Operations that are not listed are plainly elementwise.
constexpr Rule kRules[] = {
    {kCompare, InferCompare},
    {kComplex, InferComplex},
    {kSelect, InferSelect},
    {kClamp, InferClamp},
    {kConvert, InferConvert},
    {kStochasticConvert, InferStochasticConvert},
    {kReducePrecision, InferReducePrecision},
    {kParameter, InferDeclared, kAnything},
    {kLibraryCall, InferDeclared, kAnything},
    {kAttention, InferDeclared, kAnything},
    {kUninitialized, InferDeclared},
    {kCopy, InferIdentity, kAnything},
    {kDomain, InferIdentity, kAnything},
    {kOptBarrier, InferIdentity, kAnything},
    {kConstant, InferConstant},
    {kTuple, InferTuple, kAnything},
    {kGetTupleElement, InferGetTupleElement, kAnything},
    {kIota, InferIota},
    {kBitcast, InferBitcast},
    {kBitcastConvert, InferBitcastConvert},
    {kBroadcast, InferBroadcast},
    {kConcatenate, InferConcatenate},
    {kPad, InferPad},
    {kReshape, InferReshape},
    {kReverse, InferReverse},
    {kShuffle, InferShuffle},
    {kSlice, InferSlice},
    {kTranspose, InferTranspose},
    {kDynamicSlice, InferDynamicSlice},
    {kDynamicUpdateSlice, InferDynamicUpdateSlice},
    {kDynamicReshape, InferDynamicReshape},
    {kGetDimensionSize, InferGetDimensionSize},
    {kSetDimensionSize, InferSetDimensionSize},
    {kGather, InferGather},
    {kScatter, InferScatter, kArrays, 1},
    {kMap, InferMap, kArrays, 1},
    {kReduce, InferReduce, kArrays, 1},
    {kReduceWindow, InferReduceWindow, kArrays, 1},
    {kScan, InferScan, kArrays, 1},
    {kSort, InferSort, kArrays, 1},
    {kPrefix, InferPrefix, kArrays, 1},
    {kSelectAndScatter, InferSelectAndScatter, kArrays, 2},
    {kTopK, InferTopK},
    {kWindows, InferWindows},
    {kDot, InferDot},
    {kRaggedDot, InferRaggedDot},
    {kScaledDot, InferScaledDot},
    {kConvolution, InferConvolution},
    {kFft, InferFft},
    {kCholesky, InferCholesky},
    {kTriangularSolve, InferTriangularSolve},
    {kBatchNormGrad, InferBatchNorm},
    {kBatchNormInference, InferBatchNorm},
    {kBatchNormTraining, InferBatchNorm},
    {kCall, InferCall, kAnything, 1},
    {kFusion, InferCall, kAnything, 1},
    {kConditional, InferConditional, kAnything, kVariadic},
    {kWhile, InferWhile, kAnything, 2},
    {kCustomCall, InferCustomCall, kAnything, kVariadic},
    {kAsyncStart, InferAsyncStart, kAnything, 1},
    {kAsyncUpdate, InferAsyncUpdate, kAnything, kVariadic},
    {kAsyncDone, InferDone, kAnything, kVariadic},
    {kCopyDone, InferDone, kAnything, kVariadic},
    {kAllGatherDone, InferDone, kAnything, kVariadic},
    {kAllReduceDone, InferDone, kAnything, kVariadic},
    {kCollectivePermuteDone, InferDone, kAnything, kVariadic},
    {kCopyStart, InferCopyStart, kAnything},
    {kAfterAll, InferAfterAll, kAnything},
    {kAddDependency, InferAddDependency, kAnything},
    {kInfeed, InferInfeed, kAnything},
    {kOutfeed, InferOutfeed, kAnything},
    {kSend, InferSend, kAnything},
    {kRecv, InferRecv, kAnything},
    {kSendDone, InferTransferDone, kAnything},
    {kRecvDone, InferTransferDone, kAnything},
    {kRng, InferRng},
    {kRngBitGenerator, InferRngBitGenerator},
    {kRngGetAndUpdateState, InferRngState},
    {kPartitionId, InferId},
    {kReplicaId, InferId},
    {kAllReduce, InferAllReduce, kArrays, 1},
    {kAllReduceStart, InferAllReduce, kArrays, 1},
    {kAllGather, InferAllGather},
    {kAllGatherStart, InferAllGather},
    {kReduceScatter, InferReduceScatter, kArrays, 1},
    {kAllToAll, InferAllToAll},
    {kRaggedAllToAll, InferRaggedAllToAll},
    {kCollectiveBroadcast, InferRootedCollective},
    {kCollectiveReduce, InferRootedCollective, kArrays, 1},
    {kCollectivePermute, InferCollectivePermute},
    {kCollectivePermuteStart, InferCollectivePermute},
};

constexpr auto kRulesByOpcode = [] {
  std::array<Rule, kOpcodeCount> table;
  for (const Rule& rule : kRules) table[static_cast<size_t>(rule.opcode)] = rule;
  return table;
}();

bool IsUnbounded(const Shape& shape) {
  return Contains(shape.dims, kUnbounded) || std::ranges::any_of(shape.elements, IsUnbounded);
}

// Sizes cannot be checked against `?`. RemoveDynamicDimensions refuses such a module.
bool TouchesUnbounded(const Instruction& op) {
  if (IsUnbounded(op.shape)) return true;
  return op.opcode != kGetTupleElement &&
         std::ranges::any_of(op.operands,
                             [](const Instruction* x) { return IsUnbounded(x->shape); });
}

}  // namespace

StatusOr<Shape> InferShape(const Instruction& instruction) {
  const OpInfo& op = Info(instruction.opcode);
  const Rule& rule = kRulesByOpcode[static_cast<size_t>(op.opcode)];
  const int64_t operands = std::ssize(instruction.operands);
  const int64_t callees = std::ssize(instruction.called);
  REQUIRE(op.arity == kVariadic || operands == op.arity, "`{}` takes {} operand{}, not {}", op.name,
          op.arity, op.arity == 1 ? "" : "s", operands);
  REQUIRE(rule.callees == kVariadic || callees == rule.callees,
          "`{}` calls {} computation{}, not {}", op.name, rule.callees,
          rule.callees == 1 ? "" : "s", callees);
  if (rule.takes == kArrays) {
    REQUIRE(operands > 0 || op.arity == 0, "`{}` has no operands", op.name);
    for (const Instruction* operand : instruction.operands) {
      REQUIRE(operand->shape.is_array(), "`{}` takes arrays, but `{}` is {}", op.name,
              operand->name(), ToString(operand->shape));
    }
  }
  if (TouchesUnbounded(instruction)) return instruction.shape;
  return rule.infer(instruction);
}

}  // namespace hlod
