// The op table: what each operation is. Readers, the printer, the verifier and passes consult it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "support/status.h"

namespace hlod {

enum class Opcode : uint8_t {
  // Elementwise, of one operand.
  kAbs,
  kAcos,
  kAcosh,
  kAsin,
  kAsinh,
  kAtan,
  kAtanh,
  kCbrt,
  kCeil,
  kClz,
  kConvert,
  kCos,
  kCosh,
  kErf,
  kExp,
  kExp2,
  kExpm1,
  kFloor,
  kImag,
  kIsFinite,
  kLog,
  kLog1p,
  kLog2,
  kLogistic,
  kNegate,
  kNot,
  kPopcnt,
  kReal,
  kReducePrecision,
  kRoundNearestAfz,
  kRoundNearestEven,
  kRsqrt,
  kSign,
  kSin,
  kSinh,
  kSqrt,
  kTan,
  kTanh,
  // Elementwise, of several.
  kAdd,
  kAnd,
  kAtan2,
  kClamp,
  kCompare,
  kComplex,
  kDivide,
  kFma,
  kMaximum,
  kMinimum,
  kMulhi,
  kMultiply,
  kOr,
  kPower,
  kRemainder,
  kSelect,
  kShiftLeft,
  kShiftRightArithmetic,
  kShiftRightLogical,
  kStochasticConvert,
  kSubtract,
  kXor,
  // Sources and structure.
  kAddDependency,
  kAfterAll,
  kConstant,
  kCopy,
  kDomain,
  kGetTupleElement,
  kIota,
  kOptBarrier,
  kParameter,
  kTuple,
  // Data movement.
  kBitcast,
  kBitcastConvert,
  kBroadcast,
  kConcatenate,
  kDynamicSlice,
  kDynamicUpdateSlice,
  kGather,
  kPad,
  kReshape,
  kReverse,
  kShuffle,
  kSlice,
  kTranspose,
  // Dynamic dimensions.
  kDynamicReshape,
  kGetDimensionSize,
  kSetDimensionSize,
  // Operations that apply a computation to elements.
  kMap,
  kReduce,
  kReduceWindow,
  kScan,
  kScatter,
  kSelectAndScatter,
  kSort,
  kTopK,
  // Linear algebra.
  kBatchNormGrad,
  kBatchNormInference,
  kBatchNormTraining,
  kCholesky,
  kConvolution,
  kDot,
  kFft,
  kRaggedDot,
  kScaledDot,
  kTriangularSolve,
  // Control.
  kAsyncDone,
  kAsyncStart,
  kAsyncUpdate,
  kCall,
  kConditional,
  kCopyDone,
  kCopyStart,
  kCustomCall,
  kFusion,
  kWhile,
  // Random numbers and the outside world.
  kInfeed,
  kOutfeed,
  kRecv,
  kRecvDone,
  kRng,
  kRngBitGenerator,
  kRngGetAndUpdateState,
  kSend,
  kSendDone,
  // Replicas.
  kAllGather,
  kAllGatherDone,
  kAllGatherStart,
  kAllReduce,
  kAllReduceDone,
  kAllReduceStart,
  kAllToAll,
  kCollectiveBroadcast,
  kCollectivePermute,
  kCollectivePermuteDone,
  kCollectivePermuteStart,
  kCollectiveReduce,
  kPartitionId,
  kRaggedAllToAll,
  kReduceScatter,
  kReplicaId,

  // The rest are made by hlod's passes, and no reader accepts them.

  // windows(x): every window of x, unpadded. The result has a dimension of window positions for
  // each of x's, then one of offsets in the window for each of x's:
  // result[p..., w...] = x[p * kWindowStride + w * kWindowDilation], with w below kWindowSize.
  kWindows,
  // prefix(x...): the inclusive running reduction along kDimensions[0] with the associative
  // called[0], which takes the earlier values first. From the far end if kIsReverse. One operand
  // gives an array, several a tuple.
  kPrefix,
  // library-call(x...): a step of one of NVIDIA's libraries, which Attr::kLibraryCall describes.
  // A matrix product gives an array, and its workspace is left to the planner. Any other call gives
  // a flat tuple of all its outputs; kAliases names those that start as a copy of an operand.
  kLibraryCall,
  // attention(q, k, v, extra...): a product, a softmax and a product in one step.
  kAttention,
  // uninitialized(): an array of which no element is read before it is replaced. The evaluator
  // gives zeros.
  kUninitialized,
};
inline constexpr size_t kOpcodeCount = static_cast<size_t>(Opcode::kUninitialized) + 1;

enum OpTrait : uint32_t {
  kElementwise = 1 << 0,  // Includes clamp and select, some of whose operands may be scalars.
  kCommutative = 1 << 1,
  kMovesData = 1 << 2,   // Each element of the result is an element of an operand.
  kSideEffect = 1 << 3,  // Never removed, merged, hoisted or reordered with another effect.
  kCollective = 1 << 4,
  kInternal = 1 << 5,
  kTakesAnything = 1 << 6,  // Tuples and tokens too. The others take arrays, and at least one.
};

inline constexpr int kVariadic = -1;

struct Instruction;
struct Shape;
using ShapeRule = StatusOr<Shape>(const Instruction& op);

struct OpInfo {
  Opcode opcode;
  std::string_view name;
  int arity;
  uint32_t traits;
  ShapeRule* infer = nullptr;  // None for one that is plainly elementwise.
  int callees = 0;
};

const OpInfo& Info(Opcode opcode);
std::optional<Opcode> OpcodeFromName(std::string_view name);  // Never an internal one.

inline std::string_view Name(Opcode opcode) { return Info(opcode).name; }
inline bool Has(Opcode opcode, OpTrait trait) { return (Info(opcode).traits & trait) != 0; }

}  // namespace hlod
