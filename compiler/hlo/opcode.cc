// The rows of the op table.
#include "compiler/hlo/opcode.h"

#include <algorithm>
#include <iterator>

#include <absl/container/flat_hash_map.h>

#include "compiler/hlo/shape_rules.h"

namespace hlod {
namespace {

using enum Opcode;

constexpr OpInfo kOps[] = {
    {kAbs, "abs", 1, kElementwise},
    {kAcos, "acos", 1, kElementwise},
    {kAcosh, "acosh", 1, kElementwise},
    {kAsin, "asin", 1, kElementwise},
    {kAsinh, "asinh", 1, kElementwise},
    {kAtan, "atan", 1, kElementwise},
    {kAtanh, "atanh", 1, kElementwise},
    {kCbrt, "cbrt", 1, kElementwise},
    {kCeil, "ceil", 1, kElementwise},
    {kClz, "count-leading-zeros", 1, kElementwise},
    {kConvert, "convert", 1, kElementwise, InferConvert},
    {kCos, "cosine", 1, kElementwise},
    {kCosh, "cosh", 1, kElementwise},
    {kErf, "erf", 1, kElementwise},
    {kExp, "exponential", 1, kElementwise},
    {kExp2, "exp2", 1, kElementwise},
    {kExpm1, "exponential-minus-one", 1, kElementwise},
    {kFloor, "floor", 1, kElementwise},
    {kImag, "imag", 1, kElementwise},
    {kIsFinite, "is-finite", 1, kElementwise},
    {kLog, "log", 1, kElementwise},
    {kLog1p, "log-plus-one", 1, kElementwise},
    {kLog2, "log2", 1, kElementwise},
    {kLogistic, "logistic", 1, kElementwise},
    {kNegate, "negate", 1, kElementwise},
    {kNot, "not", 1, kElementwise},
    {kPopcnt, "popcnt", 1, kElementwise},
    {kReal, "real", 1, kElementwise},
    {kReducePrecision, "reduce-precision", 1, kElementwise, InferReducePrecision},
    {kRoundNearestAfz, "round-nearest-afz", 1, kElementwise},
    {kRoundNearestEven, "round-nearest-even", 1, kElementwise},
    {kRsqrt, "rsqrt", 1, kElementwise},
    {kSign, "sign", 1, kElementwise},
    {kSin, "sine", 1, kElementwise},
    {kSinh, "sinh", 1, kElementwise},
    {kSqrt, "sqrt", 1, kElementwise},
    {kTan, "tan", 1, kElementwise},
    {kTanh, "tanh", 1, kElementwise},
    {kAdd, "add", 2, kElementwise | kCommutative},
    {kAnd, "and", 2, kElementwise | kCommutative},
    {kAtan2, "atan2", 2, kElementwise},
    {kClamp, "clamp", 3, kElementwise, InferClamp},
    {kCompare, "compare", 2, kElementwise, InferCompare},
    {kComplex, "complex", 2, kElementwise, InferComplex},
    {kDivide, "divide", 2, kElementwise},
    {kFma, "fma", 3, kElementwise},
    {kMaximum, "maximum", 2, kElementwise | kCommutative},
    {kMinimum, "minimum", 2, kElementwise | kCommutative},
    {kMulhi, "mulhi", 2, kElementwise | kCommutative},
    {kMultiply, "multiply", 2, kElementwise | kCommutative},
    {kOr, "or", 2, kElementwise | kCommutative},
    {kPower, "power", 2, kElementwise},
    {kRemainder, "remainder", 2, kElementwise},
    {kSelect, "select", 3, kElementwise, InferSelect},
    {kShiftLeft, "shift-left", 2, kElementwise},
    {kShiftRightArithmetic, "shift-right-arithmetic", 2, kElementwise},
    {kShiftRightLogical, "shift-right-logical", 2, kElementwise},
    {kStochasticConvert, "stochastic-convert", 2, kElementwise, InferStochasticConvert},
    {kSubtract, "subtract", 2, kElementwise},
    {kXor, "xor", 2, kElementwise | kCommutative},
    {kAddDependency, "add-dependency", 2, kTakesAnything, InferAddDependency},
    {kAfterAll, "after-all", kVariadic, kTakesAnything, InferAfterAll},
    {kConstant, "constant", 0, 0, InferConstant},
    {kCopy, "copy", 1, kTakesAnything, InferIdentity},
    {kDomain, "domain", 1, kTakesAnything, InferIdentity},
    {kGetTupleElement, "get-tuple-element", 1, kTakesAnything, InferGetTupleElement},
    {kIota, "iota", 0, 0, InferIota},
    {kOptBarrier, "opt-barrier", 1, kTakesAnything, InferIdentity},
    {kParameter, "parameter", 0, kTakesAnything, InferDeclared},
    {kTuple, "tuple", kVariadic, kTakesAnything, InferTuple},
    {kBitcast, "bitcast", 1, 0, InferBitcast},
    {kBitcastConvert, "bitcast-convert", 1, 0, InferBitcastConvert},
    {kBroadcast, "broadcast", 1, kMovesData, InferBroadcast},
    {kConcatenate, "concatenate", kVariadic, kMovesData, InferConcatenate},
    {kDynamicSlice, "dynamic-slice", kVariadic, kMovesData, InferDynamicSlice},
    {kDynamicUpdateSlice, "dynamic-update-slice", kVariadic, kMovesData, InferDynamicUpdateSlice},
    {kGather, "gather", 2, kMovesData, InferGather},
    {kPad, "pad", 2, kMovesData, InferPad},
    {kReshape, "reshape", 1, kMovesData, InferReshape},
    {kReverse, "reverse", 1, kMovesData, InferReverse},
    {kShuffle, "shuffle", 1, kMovesData, InferShuffle},
    {kSlice, "slice", 1, kMovesData, InferSlice},
    {kTranspose, "transpose", 1, kMovesData, InferTranspose},
    {kDynamicReshape, "dynamic-reshape", kVariadic, 0, InferDynamicReshape},
    {kGetDimensionSize, "get-dimension-size", 1, 0, InferGetDimensionSize},
    {kSetDimensionSize, "set-dimension-size", 2, 0, InferSetDimensionSize},
    {kMap, "map", kVariadic, 0, InferMap, 1},
    {kReduce, "reduce", kVariadic, 0, InferReduce, 1},
    {kReduceWindow, "reduce-window", kVariadic, 0, InferReduceWindow, 1},
    {kScan, "scan", kVariadic, 0, InferScan, 1},
    {kScatter, "scatter", kVariadic, 0, InferScatter, 1},
    {kSelectAndScatter, "select-and-scatter", 3, 0, InferSelectAndScatter, 2},
    {kSort, "sort", kVariadic, 0, InferSort, 1},
    {kTopK, "topk", 1, 0, InferTopK},
    {kBatchNormGrad, "batch-norm-grad", 5, 0, InferBatchNorm},
    {kBatchNormInference, "batch-norm-inference", 5, 0, InferBatchNorm},
    {kBatchNormTraining, "batch-norm-training", 3, 0, InferBatchNorm},
    {kCholesky, "cholesky", 1, 0, InferCholesky},
    {kConvolution, "convolution", 2, 0, InferConvolution},
    {kDot, "dot", 2, 0, InferDot},
    {kFft, "fft", 1, 0, InferFft},
    {kRaggedDot, "ragged-dot", 3, 0, InferRaggedDot},
    {kScaledDot, "scaled-dot", 4, 0, InferScaledDot},
    {kTriangularSolve, "triangular-solve", 2, 0, InferTriangularSolve},
    {kAsyncDone, "async-done", 1, kTakesAnything, InferDone, kVariadic},
    {kAsyncStart, "async-start", kVariadic, kTakesAnything, InferAsyncStart, 1},
    {kAsyncUpdate, "async-update", kVariadic, kTakesAnything, InferAsyncUpdate, kVariadic},
    {kCall, "call", kVariadic, kTakesAnything, InferCall, 1},
    {kConditional, "conditional", kVariadic, kTakesAnything, InferConditional, kVariadic},
    {kCopyDone, "copy-done", 1, kTakesAnything, InferDone, kVariadic},
    {kCopyStart, "copy-start", 1, kTakesAnything, InferCopyStart},
    {kCustomCall, "custom-call", kVariadic, kTakesAnything, InferCustomCall, kVariadic},
    {kFusion, "fusion", kVariadic, kTakesAnything, InferCall, 1},
    {kWhile, "while", 1, kTakesAnything, InferWhile, 2},
    {kInfeed, "infeed", 1, kSideEffect | kTakesAnything, InferInfeed},
    {kOutfeed, "outfeed", 2, kSideEffect | kTakesAnything, InferOutfeed},
    {kRecv, "recv", 1, kSideEffect | kTakesAnything, InferRecv},
    {kRecvDone, "recv-done", 1, kSideEffect | kTakesAnything, InferTransferDone},
    {kRng, "rng", 2, kSideEffect, InferRng},
    {kRngBitGenerator, "rng-bit-generator", 1, 0, InferRngBitGenerator},
    {kRngGetAndUpdateState, "rng-get-and-update-state", 0, kSideEffect, InferRngState},
    {kSend, "send", 2, kSideEffect | kTakesAnything, InferSend},
    {kSendDone, "send-done", 1, kSideEffect | kTakesAnything, InferTransferDone},
    {kAllGather, "all-gather", kVariadic, kCollective, InferAllGather},
    {kAllGatherDone, "all-gather-done", 1, kCollective | kTakesAnything, InferDone, kVariadic},
    {kAllGatherStart, "all-gather-start", kVariadic, kCollective, InferAllGather},
    {kAllReduce, "all-reduce", kVariadic, kCollective, InferAllReduce, 1},
    {kAllReduceDone, "all-reduce-done", 1, kCollective | kTakesAnything, InferDone, kVariadic},
    {kAllReduceStart, "all-reduce-start", kVariadic, kCollective, InferAllReduce, 1},
    {kAllToAll, "all-to-all", kVariadic, kCollective, InferAllToAll},
    {kCollectiveBroadcast, "collective-broadcast", kVariadic, kCollective, InferRootedCollective},
    {kCollectivePermute, "collective-permute", kVariadic, kCollective, InferCollectivePermute},
    {kCollectivePermuteDone, "collective-permute-done", 1, kCollective | kTakesAnything, InferDone,
     kVariadic},
    {kCollectivePermuteStart, "collective-permute-start", kVariadic, kCollective,
     InferCollectivePermute},
    {kCollectiveReduce, "collective-reduce", kVariadic, kCollective, InferRootedCollective, 1},
    {kPartitionId, "partition-id", 0, 0, InferId},
    {kRaggedAllToAll, "ragged-all-to-all", 6, kCollective, InferRaggedAllToAll},
    {kReduceScatter, "reduce-scatter", kVariadic, kCollective, InferReduceScatter, 1},
    {kReplicaId, "replica-id", 0, 0, InferId},
    {kWindows, "windows", 1, kMovesData | kInternal, InferWindows},
    {kPrefix, "prefix", kVariadic, kInternal, InferPrefix, 1},
    {kLibraryCall, "library-call", kVariadic, kInternal | kTakesAnything, InferDeclared},
    {kAttention, "attention", kVariadic, kInternal | kTakesAnything, InferDeclared, 1},
    {kUninitialized, "uninitialized", 0, kInternal, InferDeclared},
};

constexpr bool ListsEveryOpcodeInOrder() {
  for (size_t i = 0; i < std::size(kOps); ++i) {
    if (kOps[i].opcode != static_cast<Opcode>(i)) return false;
  }
  return std::size(kOps) == kOpcodeCount;
}
static_assert(ListsEveryOpcodeInOrder());
static_assert(std::ranges::all_of(kOps, [](const OpInfo& op) {
  return op.infer != nullptr || (op.traits & kElementwise) != 0;
}));

}  // namespace

const OpInfo& Info(Opcode opcode) { return kOps[static_cast<size_t>(opcode)]; }

std::optional<Opcode> OpcodeFromName(std::string_view name) {
  static const auto by_name = [] {
    absl::flat_hash_map<std::string_view, Opcode> map;
    for (const OpInfo& op : kOps) {
      if (!Has(op.opcode, kInternal)) map.emplace(op.name, op.opcode);
    }
    return map;
  }();
  const auto found = by_name.find(name);
  if (found == by_name.end()) return std::nullopt;
  return found->second;
}

}  // namespace hlod
