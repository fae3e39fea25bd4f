// The attributes of every operation, by family.
#include "compiler/formats/common/attribute_table.h"

#include <algorithm>
#include <array>
#include <initializer_list>

namespace hlod::formats {
namespace {

constexpr std::string_view kDirections[] = {"EQ", "NE", "GE", "GT", "LE", "LT"};
constexpr std::string_view kProductKernels[] = {"", "plain", "tensor", "skinny"};
constexpr std::string_view kPrecisions[] = {"default", "high", "highest"};
constexpr std::string_view kFftTypes[] = {"FFT", "IFFT", "RFFT", "IRFFT"};
constexpr std::string_view kTransposes[] = {"", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};
constexpr std::string_view kDistributions[] = {"", "rng_uniform", "rng_normal"};
constexpr std::string_view kRngAlgorithms[] = {"rng_default", "rng_three_fry", "rng_philox"};
constexpr std::string_view kApiVersions[] = {
    "API_VERSION_UNSPECIFIED", "API_VERSION_ORIGINAL", "API_VERSION_STATUS_RETURNING",
    "API_VERSION_STATUS_RETURNING_UNIFIED", "API_VERSION_TYPED_FFI"};
constexpr std::string_view kDotAlgorithms[] = {
    "unset",
    "dot_any_f8_any_f8_f32",
    "dot_any_f8_any_f8_f32_fast_accum",
    "dot_f16_f16_f16",
    "dot_f16_f16_f32",
    "dot_bf16_bf16_bf16",
    "dot_bf16_bf16_f32",
    "dot_bf16_bf16_f32_x3",
    "dot_bf16_bf16_f32_x6",
    "dot_tf32_tf32_f32",
    "dot_tf32_tf32_f32_x3",
    "dot_f32_f32_f32",
    "dot_f64_f64_f64",
    "dot_bf16_bf16_f32_x9",
    "dot_bf16_bf16_fp8x3",
    "dot_bf16_bf16_fp8x4",
};

AttributeSyntax Integer(std::string_view key, Attr attr, int64_t default_value = 0) {
  return {.key = key, .form = Form::kInteger, .attr = attr, .default_value = default_value};
}
AttributeSyntax Boolean(std::string_view key, Attr attr, bool default_value = false) {
  return {.key = key, .form = Form::kBoolean, .attr = attr, .default_value = default_value};
}
AttributeSyntax Enum(std::string_view key, Attr attr, std::span<const std::string_view> names,
                     int64_t default_value = 0) {
  return {key, Form::kEnum, attr, false, default_value, names};
}
AttributeSyntax List(std::string_view key, Attr attr) { return {key, Form::kList, attr}; }
AttributeSyntax Callee(std::string_view key, int slot = 0) {
  return {.key = key, .form = Form::kCallee, .slot = slot};
}
AttributeSyntax Ignored(std::string_view key, std::string_view placeholder = "") {
  return {.key = key, .form = Form::kIgnored, .placeholder = placeholder};
}
AttributeSyntax Required(AttributeSyntax syntax) {
  syntax.required = true;
  return syntax;
}

class Table {
 public:
  Table() {
    AddElementwiseAndStructure();
    AddDataMovement();
    AddApplications();
    AddLinearAlgebra();
    AddControl();
    AddEffects();
    AddCollectives();
    AddInternal();
  }

  const std::vector<AttributeSyntax>& Of(Opcode opcode) const {
    return rows_[static_cast<size_t>(opcode)];
  }

 private:
  using enum Opcode;

  void Add(std::initializer_list<Opcode> opcodes, std::initializer_list<AttributeSyntax> syntax) {
    for (const Opcode opcode : opcodes) {
      std::vector<AttributeSyntax>& row = rows_[static_cast<size_t>(opcode)];
      row.insert(row.end(), syntax);
    }
  }

  void AddElementwiseAndStructure() {
    Add({kCompare}, {Required(Enum("direction", Attr::kDirection, kDirections)),
                     {"type", Form::kComparisonType, Attr::kTotalOrder},
                     {"order", Form::kComparisonOrder, Attr::kTotalOrder}});
    Add({kAcos,  kAcosh, kAsin,  kAsinh, kAtan,     kAtanh, kCbrt, kCos,  kCosh, kErf, kExp, kExp2,
         kExpm1, kLog,   kLog1p, kLog2,  kLogistic, kRsqrt, kSin,  kSinh, kSqrt, kTan, kTanh},
        {{"result_accuracy", Form::kAccuracy, Attr::kHighestAccuracy}});
    Add({kReducePrecision}, {Required(Integer("exponent_bits", Attr::kExponentBits)),
                             Required(Integer("mantissa_bits", Attr::kMantissaBits))});
    Add({kGetTupleElement}, {Required(Integer("index", Attr::kIndex))});
    Add({kIota}, {Required({"iota_dimension", Form::kListOfOne, Attr::kDimensions})});
    Add({kDomain},
        {Ignored("domain", R"({kind="sharding", entry={replicated}, exit={replicated}})")});
  }

  void AddDataMovement() {
    Add({kBroadcast, kConcatenate, kReverse, kTranspose, kGetDimensionSize, kSetDimensionSize},
        {Required(List("dimensions", Attr::kDimensions))});
    Add({kReshape}, {Ignored("inferred_dimension")});
    Add({kShuffle}, {Required(List("dimensions", Attr::kDimensions)),
                     Required({"mode", Form::kShuffleMode}), List("shifts", Attr::kShifts)});
    Add({kSlice}, {Required({"slice", Form::kSlice})});
    Add({kPad}, {{"padding", Form::kPadding}});
    Add({kDynamicSlice}, {Required(List("dynamic_slice_sizes", Attr::kSliceSizes))});
    Add({kGather}, {Required(List("offset_dims", Attr::kWindowDims)),
                    Required(List("collapsed_slice_dims", Attr::kCollapsedDims)),
                    Required(List("start_index_map", Attr::kIndexMap)),
                    List("operand_batching_dims", Attr::kOperandBatchingDims),
                    List("start_indices_batching_dims", Attr::kIndicesBatchingDims),
                    Required(Integer("index_vector_dim", Attr::kIndexVectorDim)),
                    Required(List("slice_sizes", Attr::kSliceSizes)),
                    Boolean("indices_are_sorted", Attr::kIndicesAreSorted)});
  }

  void AddApplications() {
    Add({kMap}, {List("dimensions", Attr::kDimensions)});
    Add({kReduce, kScan, kSort}, {Required(List("dimensions", Attr::kDimensions))});
    Add({kScan},
        {Required(Integer("num_carries", Attr::kNumCarries)),
         Boolean("is_reverse", Attr::kIsReverse), Boolean("is_associative", Attr::kIsAssociative)});
    Add({kSort}, {Boolean("is_stable", Attr::kIsStable)});
    Add({kReduceWindow, kSelectAndScatter}, {{"window", Form::kWindow}});
    Add({kScatter}, {Required(List("update_window_dims", Attr::kWindowDims)),
                     Required(List("inserted_window_dims", Attr::kCollapsedDims)),
                     Required(List("scatter_dims_to_operand_dims", Attr::kIndexMap)),
                     List("input_batching_dims", Attr::kOperandBatchingDims),
                     List("scatter_indices_batching_dims", Attr::kIndicesBatchingDims),
                     Required(Integer("index_vector_dim", Attr::kIndexVectorDim)),
                     Boolean("indices_are_sorted", Attr::kIndicesAreSorted),
                     Boolean("unique_indices", Attr::kUniqueIndices)});
    Add({kMap, kReduce, kReduceWindow, kScan, kScatter, kSort}, {Required(Callee("to_apply"))});
    Add({kSelectAndScatter}, {Required(Callee("select", 0)), Required(Callee("scatter", 1))});
    Add({kTopK}, {Required(Integer("k", Attr::kK)), Boolean("largest", Attr::kLargest, true),
                  Ignored("is_stable")});
  }

  void AddLinearAlgebra() {
    Add({kBatchNormGrad, kBatchNormInference, kBatchNormTraining},
        {Required({"epsilon", Form::kFloat, Attr::kEpsilon}),
         Required(Integer("feature_index", Attr::kFeatureIndex))});
    Add({kCholesky}, {Boolean("lower", Attr::kLower)});
    Add({kTriangularSolve},
        {Boolean("left_side", Attr::kLeftSide), Boolean("lower", Attr::kLower),
         Boolean("unit_diagonal", Attr::kUnitDiagonal),
         Enum("transpose_a", Attr::kTransposeA, kTransposes, /*default_value=*/1)});
    Add({kFft}, {Required(Enum("fft_type", Attr::kFftType, kFftTypes)),
                 Required(List("fft_length", Attr::kFftLength))});
    Add({kConvolution}, {{"window", Form::kWindow},
                         Required({"dim_labels", Form::kDimLabels}),
                         Integer("feature_group_count", Attr::kFeatureGroupCount, 1),
                         Integer("batch_group_count", Attr::kBatchGroupCount, 1),
                         Ignored("convolution_kind")});
    Add({kDot, kRaggedDot, kScaledDot}, {List("lhs_batch_dims", Attr::kLhsBatchDims),
                                         List("lhs_contracting_dims", Attr::kLhsContractingDims),
                                         List("rhs_batch_dims", Attr::kRhsBatchDims),
                                         List("rhs_contracting_dims", Attr::kRhsContractingDims)});
    Add({kConvolution, kDot}, {{"sparsity_config", Form::kOperandEncoding},
                               {"block_scaling_config", Form::kOperandEncoding}});
    Add({kRaggedDot}, {List("lhs_ragged_dims", Attr::kLhsRaggedDims),
                       List("rhs_group_dims", Attr::kRhsGroupDims)});
    Add({kConvolution, kDot, kRaggedDot, kScaledDot, kCustomCall},
        {{.key = "operand_precision",
          .form = Form::kEnumList,
          .attr = Attr::kOperandPrecision,
          .names = kPrecisions},
         Enum("algorithm", Attr::kAlgorithm, kDotAlgorithms)});
  }

  void AddControl() {
    Add({kWhile}, {Required(Callee("condition", 0)), Required(Callee("body", 1))});
    Add({kConditional}, {Callee("true_computation", 0),
                         Callee("false_computation", 1),
                         {"branch_computations", Form::kCallees}});
    Add({kCall}, {Required(Callee("to_apply")), Ignored("is_composite")});
    Add({kFusion}, {Ignored("kind", "kLoop"), Required(Callee("calls"))});
    Add({kAsyncStart}, {Required(Callee("calls"))});
    Add({kAsyncUpdate, kAsyncDone}, {Ignored("calls")});
    Add({kAsyncStart, kAsyncUpdate, kAsyncDone},
        {Ignored("async_execution_thread"), Ignored("async_group_id")});
    Add({kAsyncStart, kCall, kFusion}, {Ignored("output_to_operand_aliasing")});
    Add({kCopyStart},
        {Ignored("cross_program_prefetch_index"), Ignored("is_cross_program_prefetch")});
    Add({kCustomCall}, {Required({"custom_call_target", Form::kString, Attr::kCustomCallTarget}),
                        {"window", Form::kWindow},
                        {"dim_labels", Form::kDimLabels},
                        Integer("feature_group_count", Attr::kFeatureGroupCount),
                        Integer("batch_group_count", Attr::kBatchGroupCount),
                        {"operand_layout_constraints", Form::kShapes, Attr::kOperandLayouts},
                        Boolean("custom_call_has_side_effect", Attr::kHasSideEffect),
                        {"output_to_operand_aliasing", Form::kAliases, Attr::kAliases},
                        Enum("api_version", Attr::kApiVersion, kApiVersions),
                        {"called_computations", Form::kCallees},
                        Callee("to_apply"),
                        {"literal", Form::kLiteral},
                        {"backend_config", Form::kBackendConfig, Attr::kBackendConfig},
                        Ignored("schedule"),
                        Ignored("padding_type")});
  }

  void AddEffects() {
    Add({kInfeed}, {{"infeed_config", Form::kString, Attr::kFeedConfig}});
    Add({kOutfeed}, {{"outfeed_shape", Form::kShape, Attr::kOperandLayouts},
                     {"outfeed_config", Form::kString, Attr::kFeedConfig}});
    Add({kRecv, kRecvDone, kSend, kSendDone}, {{"channel_id", Form::kChannelId, Attr::kChannelId},
                                               Boolean("is_host_transfer", Attr::kIsHostTransfer)});
    Add({kRng}, {Required(Enum("distribution", Attr::kDistribution, kDistributions))});
    Add({kRngBitGenerator}, {Required(Enum("algorithm", Attr::kAlgorithm, kRngAlgorithms))});
    Add({kRngGetAndUpdateState}, {Required(Integer("delta", Attr::kDelta))});
  }

  void AddCollectives() {
    const auto grouped = {kAllGather,        kAllGatherStart, kAllReduce,
                          kAllReduceStart,   kAllToAll,       kCollectiveBroadcast,
                          kCollectiveReduce, kRaggedAllToAll, kReduceScatter};
    const auto permutes = {kCollectivePermute, kCollectivePermuteStart};
    const AttributeSyntax channel = {"channel_id", Form::kChannelId, Attr::kChannelId};
    Add(grouped, {channel, {"replica_groups", Form::kReplicaGroups}, Ignored("constrain_layout")});
    Add(permutes,
        {channel, Required({"source_target_pairs", Form::kPairs, Attr::kSourceTargetPairs})});
    Add({kAllGather, kAllGatherStart, kAllReduce, kAllReduceStart, kCollectiveReduce,
         kReduceScatter},
        {Boolean("use_global_device_ids", Attr::kUseGlobalDeviceIds)});
    Add({kCollectiveBroadcast, kCollectiveReduce},
        {Boolean("has_dynamic_root", Attr::kHasDynamicRoot)});
    Add({kAllGather, kAllGatherStart, kReduceScatter},
        {Required(List("dimensions", Attr::kDimensions))});
    Add({kAllToAll, kRaggedAllToAll}, {List("dimensions", Attr::kDimensions)});
    Add({kAllReduce, kAllReduceStart, kCollectiveReduce, kReduceScatter},
        {Required(Callee("to_apply"))});
  }

  // These are printed in dumps, and never read.
  void AddInternal() {
    Add({kWindows}, {List("size", Attr::kWindowSize), List("stride", Attr::kWindowStride),
                     List("dilation", Attr::kWindowDilation)});
    Add({kPrefix}, {List("dimensions", Attr::kDimensions), Boolean("is_reverse", Attr::kIsReverse),
                    Callee("to_apply")});
    Add({kLibraryCall}, {{"output_to_operand_aliasing", Form::kAliases, Attr::kAliases}});
    Add({kAttention}, {{"calls", Form::kCallees}, List("widens", Attr::kOperandPrecision)});
  }

  std::array<std::vector<AttributeSyntax>, kOpcodeCount> rows_;
};

}  // namespace

const std::vector<AttributeSyntax>& AttributesOf(Opcode opcode) {
  static const Table* const table = new Table;
  return table->Of(opcode);
}

std::span<const AttributeSyntax> Decisions() {
  static const AttributeSyntax kDecisions[] = {
      {"call", Form::kString, Attr::kLibraryCall},
      Enum("kernel", Attr::kProductKernel, kProductKernels),
      List("part_ends", Attr::kPartEnds),
      Integer("kept", Attr::kKept),
      Boolean("kept_from_end", Attr::kKeptFromEnd),
      Boolean("rows_stop_alone", Attr::kRowsStopAlone),
      Integer("products", Attr::kProductCount),
      Integer("sums", Attr::kSumCount),
      Boolean("has_maxima", Attr::kHasMaxima),
      Integer("splits", Attr::kSplits),
      Boolean("divides_sum", Attr::kDividesSum),
      Boolean("rounds_correctly", Attr::kRoundsCorrectly),
      List("limit_exponents", Attr::kLimitExponents),
      List("limits_by_column", Attr::kLimitsByColumn),
      List("result_strides", Attr::kResultStrides),
  };
  return kDecisions;
}

std::optional<int64_t> FindEnumerator(const AttributeSyntax& syntax, std::string_view name) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  for (size_t value = 0; value < syntax.names.size() && !name.empty(); ++value) {
    if (std::ranges::equal(syntax.names[value], name, {}, lower, lower)) return value;
  }
  return std::nullopt;
}

}  // namespace hlod::formats
