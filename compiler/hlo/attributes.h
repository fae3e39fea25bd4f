// What an instruction has besides its operands, callees and shape. Only what bears on the meaning
// is kept, and in one generic form, so that hashing and comparing cannot overlook an attribute.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/hlo/shape.h"

namespace hlod {

// An attribute that is absent reads as 0, false or empty. Where HLO's default is something else
// (strides, dilations, group counts, `largest`), readers fill it in.
enum class Attr : uint8_t {
  // Lists of integers.
  kDimensions,  // Also iota's one dimension.
  kSliceStarts,
  kSliceLimits,
  kSliceStrides,
  kSliceSizes,  // dynamic-slice and gather.
  kShifts,      // shuffle: how far each of kDimensions is rotated.
  kPadLow,
  kPadHigh,  // pad, and the padding of a window.
  kPadInterior,
  kWindowSize,
  kWindowStride,
  kBaseDilation,
  kWindowDilation,
  kWindowReversal,
  kInputDims,   // convolution: batch, feature, spatial...
  kKernelDims,  // output feature, input feature, spatial...
  kOutputDims,  // batch, feature, spatial...
  kLhsBatchDims,
  kLhsContractingDims,
  kRhsBatchDims,
  kRhsContractingDims,
  kLhsRaggedDims,
  kRhsGroupDims,
  kOperandPrecision,  // 0 default, 1 high, 2 highest; empty if all are default.
  kWindowDims,        // gather's offset_dims, scatter's update_window_dims.
  kCollapsedDims,     // collapsed_slice_dims, inserted_window_dims.
  kIndexMap,          // start_index_map, scatter_dims_to_operand_dims.
  kOperandBatchingDims,
  kIndicesBatchingDims,
  kFftLength,
  kReplicaIds,
  kReplicaGroupSizes,  // The groups one after another, and the size of each.
  kSourceTargetPairs,  // source, target, source, target...
  kAliases,            // Pairs of leaf numbers: of the result, and among the operands' leaves.

  // Integers, booleans and the enumerations below.
  kIndex,  // A parameter's number; a tuple element's index.
  kDirection,
  kTotalOrder,
  kHighestAccuracy,  // result_accuracy rules out the hardware's approximations.
  kIndexVectorDim,
  kIndicesAreSorted,
  kUniqueIndices,
  kFeatureGroupCount,
  kBatchGroupCount,
  kAlgorithm,  // A DotAlgorithm or an RngAlgorithm.
  kIsStable,
  kK,
  kLargest,
  kExponentBits,
  kMantissaBits,
  kFftType,
  kEpsilon,  // The bits of an f32.
  kFeatureIndex,
  kLeftSide,
  kLower,
  kUnitDiagonal,
  kTransposeA,
  kDistribution,
  kDelta,
  kNumCarries,
  kIsReverse,
  kIsAssociative,
  kChannelId,  // One more than the id, so that 0 means none.
  kUseGlobalDeviceIds,
  kHasDynamicRoot,  // A collective's last operand names its root.
  kIsHostTransfer,
  kHasSideEffect,
  kApiVersion,

  // Bytes.
  kCustomCallTarget,
  kBackendConfig,  // Of custom calls alone: elsewhere it is another compiler's note to itself.
  kFeedConfig,     // infeed_config, outfeed_config.

  // Lists of shapes.
  kOperandLayouts,  // operand_layout_constraints; outfeed_shape.

  // The rest are decisions of hlod's passes. Dumps show them, and no reader accepts them.
  kLibraryCall,    // Bytes: see LibraryCallOf.
  kProductKernel,  // Of a dot that no library runs: a ProductKernel.
  kPartEnds,       // Of a merged dot, a list: where each weight's part of the result ends.
  kKept,           // Of a sort: how many elements of each row are read. The rest stay unwritten.
  kKeptFromEnd,
  kRowsStopAlone,  // Of a loop: see RunningRows.
  // Of attention: see AttentionOperands.
  kProductCount,
  kSumCount,
  kHasMaxima,
  kSplits,
  kDividesSum,
  kRoundsCorrectly,
  kLimitExponents,  // These three are lists.
  kLimitsByColumn,
  kResultStrides,
};

enum class ProductKernel : uint8_t { kUnchosen, kPlain, kTensor, kSkinny };
enum class Direction : uint8_t { kEq, kNe, kGe, kGt, kLe, kLt };
// These are numbered as in XLA's protocol buffers.
enum class FftType : uint8_t { kFft, kIfft, kRfft, kIrfft };
enum class TransposeA : uint8_t { kNoTranspose = 1, kTranspose, kAdjoint };
enum class Distribution : uint8_t { kUniform = 1, kNormal };
enum class RngAlgorithm : uint8_t { kDefault, kThreeFry, kPhilox };
enum class DotAlgorithm : uint8_t {
  kUnset,
  kF8F32,
  kF8F32FastAccumulation,
  kF16F16,
  kF16F32,
  kBF16BF16,
  kBF16F32,
  kBF16F32X3,
  kBF16F32X6,
  kTF32,
  kTF32X3,
  kF32,
  kF64,
  kBF16F32X9,
  kBF16F8X3,
  kBF16F8X4,
};

class Attributes {
 public:
  using Value = std::variant<int64_t, Dims, std::string, std::vector<Shape>>;
  using Entry = std::pair<Attr, Value>;

  int64_t integer(Attr attr) const;
  bool flag(Attr attr) const { return integer(attr) != 0; }
  template <typename Enum>
  Enum as(Attr attr) const {
    return static_cast<Enum>(integer(attr));
  }
  const Dims& list(Attr attr) const;
  const std::string& bytes(Attr attr) const;
  const std::vector<Shape>& shapes(Attr attr) const;

  // Setting 0 or something empty removes the entry, so that equal meanings compare equal.
  Attributes& Set(Attr attr, int64_t value);
  template <typename Enum>
    requires std::is_enum_v<Enum>
  Attributes& Set(Attr attr, Enum value) {
    return Set(attr, static_cast<int64_t>(value));
  }
  Attributes& SetList(Attr attr, Dims value);
  Attributes& SetBytes(Attr attr, std::string value);
  Attributes& SetShapes(Attr attr, std::vector<Shape> value);

  const std::vector<Entry>& entries() const { return entries_; }  // In the order of Attr.
  bool operator==(const Attributes& other) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace hlod
