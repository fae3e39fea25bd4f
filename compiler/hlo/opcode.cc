#include "compiler/hlo/opcode.h"

#include <iterator>

#include <absl/container/flat_hash_map.h>

namespace hlod {
namespace {

constexpr OpInfo kOps[] = {
    {Opcode::kAbs, "abs", 1, kElementwise},
    {Opcode::kAcos, "acos", 1, kElementwise},
    {Opcode::kAcosh, "acosh", 1, kElementwise},
    {Opcode::kAsin, "asin", 1, kElementwise},
    {Opcode::kAsinh, "asinh", 1, kElementwise},
    {Opcode::kAtan, "atan", 1, kElementwise},
    {Opcode::kAtanh, "atanh", 1, kElementwise},
    {Opcode::kCbrt, "cbrt", 1, kElementwise},
    {Opcode::kCeil, "ceil", 1, kElementwise},
    {Opcode::kClz, "count-leading-zeros", 1, kElementwise},
    {Opcode::kConvert, "convert", 1, kElementwise},
    {Opcode::kCos, "cosine", 1, kElementwise},
    {Opcode::kCosh, "cosh", 1, kElementwise},
    {Opcode::kErf, "erf", 1, kElementwise},
    {Opcode::kExp, "exponential", 1, kElementwise},
    {Opcode::kExp2, "exp2", 1, kElementwise},
    {Opcode::kExpm1, "exponential-minus-one", 1, kElementwise},
    {Opcode::kFloor, "floor", 1, kElementwise},
    {Opcode::kImag, "imag", 1, kElementwise},
    {Opcode::kIsFinite, "is-finite", 1, kElementwise},
    {Opcode::kLog, "log", 1, kElementwise},
    {Opcode::kLog1p, "log-plus-one", 1, kElementwise},
    {Opcode::kLog2, "log2", 1, kElementwise},
    {Opcode::kLogistic, "logistic", 1, kElementwise},
    {Opcode::kNegate, "negate", 1, kElementwise},
    {Opcode::kNot, "not", 1, kElementwise},
    {Opcode::kPopcnt, "popcnt", 1, kElementwise},
    {Opcode::kReal, "real", 1, kElementwise},
    {Opcode::kReducePrecision, "reduce-precision", 1, kElementwise},
    {Opcode::kRoundNearestAfz, "round-nearest-afz", 1, kElementwise},
    {Opcode::kRoundNearestEven, "round-nearest-even", 1, kElementwise},
    {Opcode::kRsqrt, "rsqrt", 1, kElementwise},
    {Opcode::kSign, "sign", 1, kElementwise},
    {Opcode::kSin, "sine", 1, kElementwise},
    {Opcode::kSinh, "sinh", 1, kElementwise},
    {Opcode::kSqrt, "sqrt", 1, kElementwise},
    {Opcode::kTan, "tan", 1, kElementwise},
    {Opcode::kTanh, "tanh", 1, kElementwise},
    {Opcode::kAdd, "add", 2, kElementwise | kCommutative},
    {Opcode::kAnd, "and", 2, kElementwise | kCommutative},
    {Opcode::kAtan2, "atan2", 2, kElementwise},
    {Opcode::kClamp, "clamp", 3, kElementwise},
    {Opcode::kCompare, "compare", 2, kElementwise},
    {Opcode::kComplex, "complex", 2, kElementwise},
    {Opcode::kDivide, "divide", 2, kElementwise},
    {Opcode::kFma, "fma", 3, kElementwise},
    {Opcode::kMaximum, "maximum", 2, kElementwise | kCommutative},
    {Opcode::kMinimum, "minimum", 2, kElementwise | kCommutative},
    {Opcode::kMulhi, "mulhi", 2, kElementwise | kCommutative},
    {Opcode::kMultiply, "multiply", 2, kElementwise | kCommutative},
    {Opcode::kOr, "or", 2, kElementwise | kCommutative},
    {Opcode::kPower, "power", 2, kElementwise},
    {Opcode::kRemainder, "remainder", 2, kElementwise},
    {Opcode::kSelect, "select", 3, kElementwise},
    {Opcode::kShiftLeft, "shift-left", 2, kElementwise},
    {Opcode::kShiftRightArithmetic, "shift-right-arithmetic", 2, kElementwise},
    {Opcode::kShiftRightLogical, "shift-right-logical", 2, kElementwise},
    {Opcode::kStochasticConvert, "stochastic-convert", 2, kElementwise},
    {Opcode::kSubtract, "subtract", 2, kElementwise},
    {Opcode::kXor, "xor", 2, kElementwise | kCommutative},
    {Opcode::kAddDependency, "add-dependency", 2, 0},
    {Opcode::kAfterAll, "after-all", kVariadic, 0},
    {Opcode::kConstant, "constant", 0, 0},
    {Opcode::kCopy, "copy", 1, 0},
    {Opcode::kDomain, "domain", 1, 0},
    {Opcode::kGetTupleElement, "get-tuple-element", 1, 0},
    {Opcode::kIota, "iota", 0, 0},
    {Opcode::kOptBarrier, "opt-barrier", 1, 0},
    {Opcode::kParameter, "parameter", 0, 0},
    {Opcode::kTuple, "tuple", kVariadic, 0},
    {Opcode::kBitcast, "bitcast", 1, 0},
    {Opcode::kBitcastConvert, "bitcast-convert", 1, 0},
    {Opcode::kBroadcast, "broadcast", 1, kMovesData},
    {Opcode::kConcatenate, "concatenate", kVariadic, kMovesData},
    {Opcode::kDynamicSlice, "dynamic-slice", kVariadic, kMovesData},
    {Opcode::kDynamicUpdateSlice, "dynamic-update-slice", kVariadic, kMovesData},
    {Opcode::kGather, "gather", 2, kMovesData},
    {Opcode::kPad, "pad", 2, kMovesData},
    {Opcode::kReshape, "reshape", 1, kMovesData},
    {Opcode::kReverse, "reverse", 1, kMovesData},
    {Opcode::kShuffle, "shuffle", 1, kMovesData},
    {Opcode::kSlice, "slice", 1, kMovesData},
    {Opcode::kTranspose, "transpose", 1, kMovesData},
    {Opcode::kDynamicReshape, "dynamic-reshape", kVariadic, 0},
    {Opcode::kGetDimensionSize, "get-dimension-size", 1, 0},
    {Opcode::kSetDimensionSize, "set-dimension-size", 2, 0},
    {Opcode::kMap, "map", kVariadic, 0},
    {Opcode::kReduce, "reduce", kVariadic, 0},
    {Opcode::kReduceWindow, "reduce-window", kVariadic, 0},
    {Opcode::kScan, "scan", kVariadic, 0},
    {Opcode::kScatter, "scatter", kVariadic, 0},
    {Opcode::kSelectAndScatter, "select-and-scatter", 3, 0},
    {Opcode::kSort, "sort", kVariadic, 0},
    {Opcode::kTopK, "topk", 1, 0},
    {Opcode::kBatchNormGrad, "batch-norm-grad", 5, 0},
    {Opcode::kBatchNormInference, "batch-norm-inference", 5, 0},
    {Opcode::kBatchNormTraining, "batch-norm-training", 3, 0},
    {Opcode::kCholesky, "cholesky", 1, 0},
    {Opcode::kConvolution, "convolution", 2, 0},
    {Opcode::kDot, "dot", 2, 0},
    {Opcode::kFft, "fft", 1, 0},
    {Opcode::kRaggedDot, "ragged-dot", 3, 0},
    {Opcode::kScaledDot, "scaled-dot", 4, 0},
    {Opcode::kTriangularSolve, "triangular-solve", 2, 0},
    {Opcode::kAsyncDone, "async-done", 1, 0},
    {Opcode::kAsyncStart, "async-start", kVariadic, 0},
    {Opcode::kAsyncUpdate, "async-update", kVariadic, 0},
    {Opcode::kCall, "call", kVariadic, 0},
    {Opcode::kConditional, "conditional", kVariadic, 0},
    {Opcode::kCopyDone, "copy-done", 1, 0},
    {Opcode::kCopyStart, "copy-start", 1, 0},
    {Opcode::kCustomCall, "custom-call", kVariadic, 0},
    {Opcode::kFusion, "fusion", kVariadic, 0},
    {Opcode::kWhile, "while", 1, 0},
    {Opcode::kInfeed, "infeed", 1, kSideEffect},
    {Opcode::kOutfeed, "outfeed", 2, kSideEffect},
    {Opcode::kRecv, "recv", 1, kSideEffect},
    {Opcode::kRecvDone, "recv-done", 1, kSideEffect},
    {Opcode::kRng, "rng", 2, kSideEffect},
    {Opcode::kRngBitGenerator, "rng-bit-generator", 1, 0},
    {Opcode::kRngGetAndUpdateState, "rng-get-and-update-state", 0, kSideEffect},
    {Opcode::kSend, "send", 2, kSideEffect},
    {Opcode::kSendDone, "send-done", 1, kSideEffect},
    {Opcode::kAllGather, "all-gather", kVariadic, kCollective},
    {Opcode::kAllGatherDone, "all-gather-done", 1, kCollective},
    {Opcode::kAllGatherStart, "all-gather-start", kVariadic, kCollective},
    {Opcode::kAllReduce, "all-reduce", kVariadic, kCollective},
    {Opcode::kAllReduceDone, "all-reduce-done", 1, kCollective},
    {Opcode::kAllReduceStart, "all-reduce-start", kVariadic, kCollective},
    {Opcode::kAllToAll, "all-to-all", kVariadic, kCollective},
    {Opcode::kCollectiveBroadcast, "collective-broadcast", kVariadic, kCollective},
    {Opcode::kCollectivePermute, "collective-permute", kVariadic, kCollective},
    {Opcode::kCollectivePermuteDone, "collective-permute-done", 1, kCollective},
    {Opcode::kCollectivePermuteStart, "collective-permute-start", kVariadic, kCollective},
    {Opcode::kCollectiveReduce, "collective-reduce", kVariadic, kCollective},
    {Opcode::kPartitionId, "partition-id", 0, 0},
    {Opcode::kRaggedAllToAll, "ragged-all-to-all", 6, kCollective},
    {Opcode::kReduceScatter, "reduce-scatter", kVariadic, kCollective},
    {Opcode::kReplicaId, "replica-id", 0, 0},
    {Opcode::kWindows, "windows", 1, kMovesData | kInternal},
    {Opcode::kPrefix, "prefix", kVariadic, kInternal},
    {Opcode::kLibraryCall, "library-call", kVariadic, kInternal},
    {Opcode::kAttention, "attention", kVariadic, kInternal},
    {Opcode::kUninitialized, "uninitialized", 0, kInternal},
};

constexpr bool ListsEveryOpcodeInOrder() {
  for (size_t i = 0; i < std::size(kOps); ++i) {
    if (kOps[i].opcode != static_cast<Opcode>(i)) return false;
  }
  return std::size(kOps) == kOpcodeCount;
}
static_assert(ListsEveryOpcodeInOrder());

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
