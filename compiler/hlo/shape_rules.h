// The verifier's rules, one function for each kind of operation and one file for each family. Only
// InferShape calls them, after it has checked the counts of operands and callees.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/hlo/module.h"
#include "support/status.h"

#define REQUIRE(condition, ...)                            \
  do {                                                     \
    if (!(condition)) return InvalidArgument(__VA_ARGS__); \
  } while (false)

namespace hlod {

// No size, stride or padding is larger, so that sums of a few of them cannot overflow.
inline constexpr int64_t kMaxExtent = int64_t{1} << 59;

// rules_elementwise.cc
ShapeRule InferElementwise, InferCompare, InferComplex, InferSelect, InferClamp, InferConvert,
    InferStochasticConvert, InferReducePrecision;
// rules_movement.cc
ShapeRule InferIota, InferBitcast, InferBitcastConvert, InferBroadcast, InferConcatenate, InferPad,
    InferReshape, InferReverse, InferShuffle, InferSlice, InferTranspose, InferDynamicSlice,
    InferDynamicUpdateSlice, InferDynamicReshape, InferGetDimensionSize, InferSetDimensionSize;
// rules_indexing.cc
ShapeRule InferGather, InferScatter;
// rules_reduction.cc
ShapeRule InferMap, InferReduce, InferReduceWindow, InferSelectAndScatter, InferScan, InferSort,
    InferTopK, InferWindows, InferPrefix;
// rules_linalg.cc
ShapeRule InferDot, InferRaggedDot, InferScaledDot, InferConvolution, InferFft, InferCholesky,
    InferTriangularSolve, InferBatchNorm;
// rules_control.cc
ShapeRule InferDeclared, InferIdentity, InferConstant, InferTuple, InferGetTupleElement, InferCall,
    InferConditional, InferWhile, InferCustomCall, InferAsyncStart, InferAsyncUpdate, InferDone,
    InferCopyStart;
// rules_effects.cc
ShapeRule InferAfterAll, InferAddDependency, InferInfeed, InferOutfeed, InferSend, InferRecv,
    InferTransferDone, InferRng, InferRngBitGenerator, InferRngState, InferId;
// rules_collective.cc
ShapeRule InferAllReduce, InferAllGather, InferReduceScatter, InferAllToAll, InferRaggedAllToAll,
    InferRootedCollective, InferCollectivePermute;

// What the rules share. `what` is the name of an attribute or operand as a user would write it.

inline const Shape& OperandShape(const Instruction& op, size_t i) { return op.operands[i]->shape; }
std::vector<Shape> OperandShapes(const Instruction& op);
// The one shape, or a tuple of several.
Shape OneOrTuple(std::vector<Shape> shapes);
// An array of `type` with the dimensions of `model`, the dynamic ones included.
Shape WithType(const Shape& model, Type type);

// A set of TypeKinds.
enum Kinds : uint8_t {
  kPreds = 1 << static_cast<int>(TypeKind::kPred),
  kSignedIntegers = 1 << static_cast<int>(TypeKind::kSigned),
  kIntegers = kSignedIntegers | 1 << static_cast<int>(TypeKind::kUnsigned),
  kFloats = 1 << static_cast<int>(TypeKind::kFloat),
  kComplexes = 1 << static_cast<int>(TypeKind::kComplex),
  kNumbers = kIntegers | kFloats | kComplexes,
};
Status CheckKind(const Instruction& op, Type type, int kinds);

// The declared result is an array, whose type or dimensions the rule is about to use.
Status CheckDeclaredArray(const Instruction& op);
Status CheckShape(std::string_view what, const Shape& actual, const Shape& expected);
// `list` has one entry for each of `rank` dimensions, each from `least` to kMaxExtent.
Status CheckExtents(std::string_view what, const Dims& list, int64_t rank, int64_t least);
// `list` names distinct dimensions below `rank`.
Status CheckDimensions(std::string_view what, const Dims& list, int64_t rank);
// The only entry of kDimensions.
StatusOr<int64_t> OneDimension(const Instruction& op, int64_t rank);
// The first `count` operands have the same dimensions.
Status CheckSameDims(const Instruction& op, size_t count);
Status CheckParameters(const Computation& callee, std::span<const Shape> expected);
Status CheckSignature(const Computation& callee, std::span<const Shape> parameters,
                      const Shape& result);
// `callee` combines two sets of scalars with the types of `arrays`.
Status CheckReducer(const Computation& callee, std::span<Instruction* const> arrays);
// How many positions the instruction's window has in each of `dims`.
StatusOr<Dims> WindowPositions(const Instruction& op, const Dims& dims);

}  // namespace hlod
