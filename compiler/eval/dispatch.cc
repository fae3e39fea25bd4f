// Finds the code for each opcode, and holds that of the operations that take a line or two.
#include <utility>

#include "compiler/eval/elements/strided.h"
#include "compiler/eval/interpreter.h"
#include "compiler/eval/ops.h"
#include "support/diagnostic.h"

namespace hlod::eval {
namespace {

StatusOr<Literal> FirstOperand(Operation& op) { return std::move(op.operands[0]); }
StatusOr<Literal> MakeToken(Operation&) { return Literal::Token(); }
StatusOr<Literal> MakeZeros(Operation& op) { return Literal::Zeros(op.instruction.shape); }
StatusOr<Literal> MakeTuple(Operation& op) { return Literal::Tuple(std::move(op.operands)); }

template <int kIndex>
StatusOr<Literal> Element(Operation& op) {
  return op.operands[0].elements()[kIndex];
}

StatusOr<Literal> GetTupleElement(Operation& op) {
  return op.operands[0].elements()[op.integer(Attr::kIndex)];
}

StatusOr<Literal> Constant(Operation& op) {
  if (op.instruction.literal != nullptr) return *op.instruction.literal;
  return WithHint(InvalidArgument("the dump left out the data of this constant"),
                  "dump the module again with --xla_dump_large_constants");
}

StatusOr<Literal> GetDimensionSize(Operation& op) {
  const int64_t size = op.instruction.operands[0]->dims()[op.list(Attr::kDimensions)[0]];
  return Literal::FromInteger(op.type(), size);
}

StatusOr<Literal> EvalBroadcast(Operation& op) {
  return Broadcast(op.operands[0], op.dims(), op.list(Attr::kDimensions));
}

StatusOr<Literal> EvalReshape(Operation& op) { return Reshape(op.operands[0], op.dims()); }

StatusOr<Literal> EvalReverse(Operation& op) {
  return Reverse(op.operands[0], op.list(Attr::kDimensions));
}

StatusOr<Literal> EvalTranspose(Operation& op) {
  return Transpose(op.operands[0], op.list(Attr::kDimensions));
}

StatusOr<Literal> Call(Operation& op) {
  return op.interpreter.Run(*op.instruction.called[0], std::move(op.operands));
}

StatusOr<Literal> CopyStart(Operation& op) { return op.InFlight({op.operands[0], op.operands[0]}); }
StatusOr<Literal> Send(Operation& op) { return op.InFlight({op.operands[0]}); }

Status NotConstant(std::string_view source) {
  return WithHint(InvalidArgument("the result is not a constant: it depends on {}", source),
                  "compile the module and run it with hlo-run");
}

StatusOr<Literal> RefuseInfeed(Operation&) { return NotConstant("data from an infeed"); }
StatusOr<Literal> RefuseRecv(Operation&) {
  return NotConstant("data from another device or a host");
}
StatusOr<Literal> RefuseRng(Operation&) { return NotConstant("random numbers from `rng`"); }

StatusOr<Literal> RefuseUnknown(Operation& op) {
  return Unimplemented("the evaluator does not run `{}`", Name(op.instruction.opcode));
}

using Evaluation = StatusOr<Literal> (*)(Operation& op);

Evaluation EvaluationOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAbs:
    case Opcode::kAcos:
    case Opcode::kAcosh:
    case Opcode::kAdd:
    case Opcode::kAnd:
    case Opcode::kAsin:
    case Opcode::kAsinh:
    case Opcode::kAtan:
    case Opcode::kAtan2:
    case Opcode::kAtanh:
    case Opcode::kCbrt:
    case Opcode::kCeil:
    case Opcode::kClamp:
    case Opcode::kClz:
    case Opcode::kCompare:
    case Opcode::kComplex:
    case Opcode::kConvert:
    case Opcode::kCos:
    case Opcode::kCosh:
    case Opcode::kDivide:
    case Opcode::kErf:
    case Opcode::kExp:
    case Opcode::kExp2:
    case Opcode::kExpm1:
    case Opcode::kFloor:
    case Opcode::kFma:
    case Opcode::kImag:
    case Opcode::kIsFinite:
    case Opcode::kLog:
    case Opcode::kLog1p:
    case Opcode::kLog2:
    case Opcode::kLogistic:
    case Opcode::kMaximum:
    case Opcode::kMinimum:
    case Opcode::kMulhi:
    case Opcode::kMultiply:
    case Opcode::kNegate:
    case Opcode::kNot:
    case Opcode::kOr:
    case Opcode::kPopcnt:
    case Opcode::kPower:
    case Opcode::kReal:
    case Opcode::kReducePrecision:
    case Opcode::kRemainder:
    case Opcode::kRoundNearestAfz:
    case Opcode::kRoundNearestEven:
    case Opcode::kRsqrt:
    case Opcode::kSelect:
    case Opcode::kShiftLeft:
    case Opcode::kShiftRightArithmetic:
    case Opcode::kShiftRightLogical:
    case Opcode::kSign:
    case Opcode::kSin:
    case Opcode::kSinh:
    case Opcode::kSqrt:
    case Opcode::kStochasticConvert:
    case Opcode::kSubtract:
    case Opcode::kTan:
    case Opcode::kTanh:
    case Opcode::kXor:
      return EvalElementwise;
    case Opcode::kAddDependency:
    case Opcode::kAllReduceDone:
    case Opcode::kAsyncUpdate:
    case Opcode::kCopy:
    case Opcode::kDomain:
    case Opcode::kOptBarrier:
      return FirstOperand;
    case Opcode::kAfterAll:
    case Opcode::kOutfeed:
    case Opcode::kSendDone:
      return MakeToken;
    case Opcode::kSend:
      return Send;
    case Opcode::kConstant:
      return Constant;
    case Opcode::kGetTupleElement:
      return GetTupleElement;
    case Opcode::kIota:
      return EvalIota;
    case Opcode::kUninitialized:
      return MakeZeros;
    case Opcode::kTuple:
      return MakeTuple;
    case Opcode::kBitcast:
      return EvalBitcast;
    case Opcode::kBitcastConvert:
      return EvalBitcastConvert;
    case Opcode::kBroadcast:
      return EvalBroadcast;
    case Opcode::kConcatenate:
      return EvalConcatenate;
    case Opcode::kDynamicSlice:
      return EvalDynamicSlice;
    case Opcode::kDynamicUpdateSlice:
      return EvalDynamicUpdateSlice;
    case Opcode::kGather:
      return EvalGather;
    case Opcode::kPad:
      return EvalPad;
    case Opcode::kReshape:
      return EvalReshape;
    case Opcode::kReverse:
      return EvalReverse;
    case Opcode::kSlice:
      return EvalSlice;
    case Opcode::kTranspose:
      return EvalTranspose;
    case Opcode::kWindows:
      return EvalWindows;
    case Opcode::kGetDimensionSize:
      return GetDimensionSize;
    case Opcode::kMap:
      return EvalMap;
    case Opcode::kPrefix:
      return EvalPrefix;
    case Opcode::kReduce:
      return EvalReduce;
    case Opcode::kReduceWindow:
      return EvalReduceWindow;
    case Opcode::kScan:
      return EvalScan;
    case Opcode::kScatter:
      return EvalScatter;
    case Opcode::kSelectAndScatter:
      return EvalSelectAndScatter;
    case Opcode::kSort:
      return EvalSort;
    case Opcode::kTopK:
      return EvalTopK;
    case Opcode::kBatchNormGrad:
    case Opcode::kBatchNormInference:
    case Opcode::kBatchNormTraining:
      return EvalBatchNorm;
    case Opcode::kCholesky:
      return EvalCholesky;
    case Opcode::kConvolution:
      return EvalConvolution;
    case Opcode::kDot:
      return EvalDot;
    case Opcode::kFft:
      return EvalFft;
    case Opcode::kRaggedDot:
      return EvalRaggedDot;
    case Opcode::kScaledDot:
      return EvalScaledDot;
    case Opcode::kTriangularSolve:
      return EvalTriangularSolve;
    case Opcode::kAllGatherDone:
    case Opcode::kAsyncDone:
    case Opcode::kCollectivePermuteDone:
      return Element<1>;
    case Opcode::kAsyncStart:
      return EvalAsyncStart;
    case Opcode::kCall:
    case Opcode::kFusion:
      return Call;
    case Opcode::kConditional:
      return EvalConditional;
    case Opcode::kCopyDone:
      return Element<0>;
    case Opcode::kCopyStart:
      return CopyStart;
    case Opcode::kCustomCall:
      return EvalCustomCall;
    case Opcode::kWhile:
      return EvalWhile;
    case Opcode::kInfeed:
      return RefuseInfeed;
    case Opcode::kRecv:
    case Opcode::kRecvDone:
      return RefuseRecv;
    case Opcode::kRng:
    case Opcode::kRngGetAndUpdateState:
      return RefuseRng;
    case Opcode::kRngBitGenerator:
      return EvalRngBitGenerator;
    case Opcode::kAllGather:
    case Opcode::kAllGatherStart:
    case Opcode::kAllReduce:
    case Opcode::kAllReduceStart:
    case Opcode::kAllToAll:
    case Opcode::kCollectiveBroadcast:
    case Opcode::kCollectivePermute:
    case Opcode::kCollectivePermuteStart:
    case Opcode::kCollectiveReduce:
    case Opcode::kPartitionId:
    case Opcode::kRaggedAllToAll:
    case Opcode::kReduceScatter:
    case Opcode::kReplicaId:
      return EvalCollective;
    case Opcode::kAttention:
    case Opcode::kDynamicReshape:
    case Opcode::kLibraryCall:
    case Opcode::kParameter:
    case Opcode::kSetDimensionSize:
    case Opcode::kShuffle:
      return RefuseUnknown;
  }
  return RefuseUnknown;
}

}  // namespace

StatusOr<Literal> Dispatch(Operation& op) { return EvaluationOf(op.instruction.opcode)(op); }

}  // namespace hlod::eval
