// The table of operations. Most are an HLO operation under another name, whose attributes only have
// to be copied; the others name a rule.
#include <algorithm>
#include <initializer_list>

#include <absl/container/flat_hash_map.h>

#include "compiler/formats/stablehlo/translation.h"
#include "compiler/hlo/shape_rules.h"

namespace hlod::formats::stablehlo {
namespace {

using enum Opcode;

constexpr std::string_view kDirections[] = {"EQ", "NE", "GE", "GT", "LE", "LT"};
constexpr std::string_view kFftTypes[] = {"FFT", "IFFT", "RFFT", "IRFFT"};
constexpr std::string_view kTransposes[] = {"TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE",
                                            "ADJOINT"};
constexpr std::string_view kRngAlgorithms[] = {"DEFAULT", "THREE_FRY", "PHILOX"};

// An attribute, and where it goes.
struct Field {
  enum class Kind : uint8_t {
    kInteger,
    kIntegerOrZero,
    kDimension,  // An integer, for a list of one.
    kList,
    kFlag,
    kEnum,
    kString,
    kStructure,  // Of the fields that follow.
    kIgnored,
  };
  Kind kind;
  std::string_view key;
  Attr attr = {};
  std::span<const std::string_view> names;
};
using Kind = Field::Kind;

Field Integer(std::string_view key, Attr attr) { return {Kind::kInteger, key, attr}; }
Field Dimension(std::string_view key) { return {Kind::kDimension, key, Attr::kDimensions}; }
Field List(std::string_view key, Attr attr = Attr::kDimensions) { return {Kind::kList, key, attr}; }
Field Flag(std::string_view key, Attr attr) { return {Kind::kFlag, key, attr}; }
Field Enum(std::string_view key, Attr attr, std::span<const std::string_view> names) {
  return {Kind::kEnum, key, attr, names};
}
Field Structure(std::string_view key) { return {Kind::kStructure, key}; }
Field Ignored(std::string_view key) { return {Kind::kIgnored, key}; }

void Copy(const Field& field, AttributeValues& given, Attributes& attributes) {
  switch (field.kind) {
    case Kind::kInteger:
      attributes.Set(field.attr, given.Integer(field.key));
      break;
    case Kind::kIntegerOrZero:
      attributes.Set(field.attr, given.Integer(field.key, 0));
      break;
    case Kind::kDimension:
      attributes.SetList(field.attr, {given.Integer(field.key)});
      break;
    case Kind::kList:
      attributes.SetList(field.attr, given.Integers(field.key));
      break;
    case Kind::kFlag:
      attributes.Set(field.attr, given.Flag(field.key));
      break;
    case Kind::kEnum:
      attributes.Set(field.attr, given.Enum(field.key, field.names));
      break;
    case Kind::kString:
      attributes.SetBytes(field.attr, given.String(field.key));
      break;
    case Kind::kStructure:
      given.Unpack(field.key);
      break;
    case Kind::kIgnored:
      given.Find(field.key);
      break;
  }
}

StatusOr<Instructions> TranslateDirectly(Translation& op) { return op.Emit(); }

StatusOr<Instructions> TranslateTopK(Translation& op) {
  op.attributes.Set(Attr::kLargest, !op.given.Find("largest") || op.given.Flag("largest"));
  return op.Emit();
}

StatusOr<Instructions> TranslateToNothing(Translation& /*op*/) { return Instructions(); }

struct Row {
  Opcode opcode = kCall;
  Rule* rule = TranslateDirectly;
  std::vector<Field> fields;
  int regions = 0;  // Or kVariadic.
};

class Table {
 public:
  Table() {
    AddElementwise();
    AddDataMovement();
    AddIndexing();
    AddLinearAlgebra();
    AddApplications();
    AddControl();
    AddEffects();
    AddCollectives();
    AddShardy();
  }

  const Row* Find(std::string_view mnemonic) const {
    const auto found = rows_.find(mnemonic);
    return found == rows_.end() ? nullptr : &found->second;
  }

 private:
  Row& Add(std::string_view name, Opcode opcode, std::vector<Field> fields = {},
           Rule* rule = TranslateDirectly) {
    return rows_[name] = {opcode, rule, std::move(fields)};
  }
  Row& Add(std::string_view name, Rule* rule, std::vector<Field> fields = {}) {
    return Add(name, kCall, std::move(fields), rule);
  }

  void AddElementwise() {
    for (const Opcode opcode :
         {kAbs,   kAcos,   kAcosh,    kAdd,     kAnd,      kAsin,      kAsinh,    kAtan,
          kAtan2, kAtanh,  kCbrt,     kCeil,    kClamp,    kComplex,   kConvert,  kCos,
          kCosh,  kDivide, kErf,      kExp,     kExp2,     kFloor,     kFma,      kImag,
          kLog,   kLog2,   kLogistic, kMaximum, kMinimum,  kMulhi,     kMultiply, kNegate,
          kNot,   kOr,     kPopcnt,   kPower,   kReal,     kRemainder, kRsqrt,    kSelect,
          kSign,  kSin,    kSinh,     kSqrt,    kSubtract, kTan,       kTanh,     kXor}) {
      Add(Name(opcode), opcode, {}, TranslateFunction);
    }
    Add("count_leading_zeros", kClz);
    Add("exponential_minus_one", kExpm1, {}, TranslateFunction);
    Add("is_finite", kIsFinite);
    Add("log_plus_one", kLog1p, {}, TranslateFunction);
    Add("round_nearest_afz", kRoundNearestAfz);
    Add("round_nearest_even", kRoundNearestEven);
    Add("shift_left", kShiftLeft);
    Add("shift_right_arithmetic", kShiftRightArithmetic);
    Add("shift_right_logical", kShiftRightLogical);
    Add("stochastic_convert", kStochasticConvert);
    Add("compare", kCompare, {Enum("comparison_direction", Attr::kDirection, kDirections)},
        TranslateCompare);
    Add("reduce_precision", kReducePrecision,
        {Integer("exponent_bits", Attr::kExponentBits),
         Integer("mantissa_bits", Attr::kMantissaBits)});
  }

  void AddDataMovement() {
    Add("constant", TranslateConstant);
    Add("constant_like", TranslateConstantLike);
    Add("iota", kIota, {Dimension("iota_dimension")});
    Add("bitcast_convert", kBitcastConvert);
    Add("broadcast", TranslateBroadcast);
    Add("broadcast_in_dim", TranslateBroadcastInDim);
    Add("concatenate", kConcatenate, {Dimension("dimension")});
    Add("copy", kCopy);
    Add("pad", kPad,
        {List("edge_padding_low", Attr::kPadLow), List("edge_padding_high", Attr::kPadHigh),
         List("interior_padding", Attr::kPadInterior)});
    Add("reshape", kReshape);
    Add("reverse", kReverse, {List("dimensions")});
    Add("slice", kSlice,
        {List("start_indices", Attr::kSliceStarts), List("limit_indices", Attr::kSliceLimits),
         List("strides", Attr::kSliceStrides)},
        TranslateSlice);
    Add("transpose", kTranspose, {List("permutation")});
    Add("get_dimension_size", kGetDimensionSize, {Dimension("dimension")});
    Add("set_dimension_size", kSetDimensionSize, {Dimension("dimension")});
    Add("dynamic_pad", kPad, {}, TranslateDynamicPad);
    Add("real_dynamic_slice", kSlice, {}, TranslateRealDynamicSlice);
    Add("dynamic_reshape", TranslateDynamicReshape);
    Add("dynamic_iota", TranslateDynamicShape);
    Add("dynamic_broadcast_in_dim", TranslateDynamicShape,
        {Ignored("known_expanding_dimensions"), Ignored("known_nonexpanding_dimensions")});
  }

  void AddIndexing() {
    const Field vector_dim = {Kind::kIntegerOrZero, "index_vector_dim", Attr::kIndexVectorDim};
    const Field is_sorted = Flag("indices_are_sorted", Attr::kIndicesAreSorted);
    Add("dynamic_slice", kDynamicSlice, {List("slice_sizes", Attr::kSliceSizes)});
    Add("dynamic_update_slice", kDynamicUpdateSlice);
    std::vector<Field> gather = {Structure("dimension_numbers"),
                                 List("offset_dims", Attr::kWindowDims),
                                 List("collapsed_slice_dims", Attr::kCollapsedDims),
                                 List("start_index_map", Attr::kIndexMap),
                                 List("operand_batching_dims", Attr::kOperandBatchingDims),
                                 List("start_indices_batching_dims", Attr::kIndicesBatchingDims),
                                 vector_dim,
                                 is_sorted};
    Add("dynamic_gather", kGather, gather, TranslateDynamicGather);
    gather.push_back(List("slice_sizes", Attr::kSliceSizes));
    Add("gather", kGather, gather);
    Add("torch_index_select", kGather, {}, TranslateIndexSelect);
    Add("scatter", kScatter,
        {Structure("scatter_dimension_numbers"), List("update_window_dims", Attr::kWindowDims),
         List("inserted_window_dims", Attr::kCollapsedDims),
         List("scatter_dims_to_operand_dims", Attr::kIndexMap),
         List("input_batching_dims", Attr::kOperandBatchingDims),
         List("scatter_indices_batching_dims", Attr::kIndicesBatchingDims), vector_dim, is_sorted,
         Flag("unique_indices", Attr::kUniqueIndices)},
        TranslateReduction)
        .regions = 1;
  }

  void AddLinearAlgebra() {
    std::vector<Field> dot = {Structure("dot_dimension_numbers"),
                              Structure("ragged_dot_dimension_numbers"),
                              List("lhs_batching_dimensions", Attr::kLhsBatchDims),
                              List("rhs_batching_dimensions", Attr::kRhsBatchDims),
                              List("lhs_contracting_dimensions", Attr::kLhsContractingDims),
                              List("rhs_contracting_dimensions", Attr::kRhsContractingDims)};
    Add("dot_general", kDot, dot, TranslateDotGeneral);
    dot.push_back(List("lhs_ragged_dimensions", Attr::kLhsRaggedDims));
    dot.push_back(List("rhs_group_dimensions", Attr::kRhsGroupDims));
    Add("ragged_dot", kRaggedDot, dot, TranslateDotGeneral);
    Add("dot", kDot, {}, TranslateDot);
    Add("einsum", TranslateEinsum);
    Add("unary_einsum", TranslateEinsum);
    for (const std::string_view name : {"convolution", "dynamic_conv"}) {
      Add(name, kConvolution,
          {Integer("feature_group_count", Attr::kFeatureGroupCount),
           Integer("batch_group_count", Attr::kBatchGroupCount)},
          TranslateConvolution);
    }
    Add("fft", kFft,
        {Enum("fft_type", Attr::kFftType, kFftTypes), List("fft_length", Attr::kFftLength)});
    Add("cholesky", kCholesky, {Flag("lower", Attr::kLower)});
    Add("triangular_solve", kTriangularSolve,
        {Flag("left_side", Attr::kLeftSide), Flag("lower", Attr::kLower),
         Flag("unit_diagonal", Attr::kUnitDiagonal),
         Enum("transpose_a", Attr::kTransposeA, kTransposes)});
    const std::vector<Field> feature = {Integer("feature_index", Attr::kFeatureIndex)};
    Add("batch_norm_grad", kBatchNormGrad, feature, TranslateBatchNorm);
    Add("batch_norm_inference", kBatchNormInference, feature, TranslateBatchNorm);
    Add("batch_norm_training", kBatchNormTraining, feature, TranslateBatchNorm);
  }

  void AddApplications() {
    const Field window = List("window_dimensions", Attr::kWindowSize);
    Add("map", kMap, {List("dimensions")}, TranslateReduction).regions = 1;
    Add("reduce", kReduce, {List("dimensions")}, TranslateReduction).regions = 1;
    Add("reduce_window", kReduceWindow, {window}, TranslateReduceWindow).regions = 1;
    Add("select_and_scatter", kSelectAndScatter, {window}, TranslateReduceWindow).regions = 2;
    Add("sort", kSort, {Flag("is_stable", Attr::kIsStable)}, TranslateSort).regions = 1;
    Add("scan", kScan,
        {Dimension("dimension"), Flag("is_reverse", Attr::kIsReverse),
         Flag("is_associative", Attr::kIsAssociative), Ignored("operandSegmentSizes"),
         Ignored("resultSegmentSizes"), Ignored("scan_dim_size")},
        TranslateScan)
        .regions = 1;
    for (const std::string_view name : {"top_k", "topk"}) {
      Add(name, kTopK, {Integer("k", Attr::kK), Ignored("is_stable")}, TranslateTopK);
    }
  }

  void AddControl() {
    Add("tuple", kTuple);
    Add("get_tuple_element", kGetTupleElement, {Integer("index", Attr::kIndex)});
    Add("optimization_barrier", kOptBarrier, {}, TranslateBarrier);
    Add("while", TranslateWhile).regions = 2;
    Add("if", kConditional, {}, TranslateBranches).regions = 2;
    Add("case", kConditional, {}, TranslateBranches).regions = kVariadic;
    Add("call", TranslateCall, {Ignored("arg_attrs"), Ignored("res_attrs"), Ignored("no_inline")});
    Add("composite", TranslateComposite, {Ignored("version")}).regions = kVariadic;
    Add("custom_call", kCustomCall,
        {Flag("has_side_effect", Attr::kHasSideEffect), Ignored("result_tilings"),
         Ignored("custom_call_schedule")},
        TranslateCustomCall);
    // Nothing runs beside a program's steps, so what is started is done at once.
    Add("async_start", TranslateBody).regions = 1;
    Add("async_done", TranslateIdentity);
  }

  void AddEffects() {
    const std::vector<Field> transfer = {Flag("is_host_transfer", Attr::kIsHostTransfer),
                                         Ignored("source_target_pairs")};
    Add("add_dependency", kAddDependency);
    Add("after_all", kAfterAll);
    Add("create_token", kAfterAll);
    Add("infeed", kInfeed, {{Kind::kString, "infeed_config", Attr::kFeedConfig}}, TranslateInfeed);
    Add("outfeed", kOutfeed, {{Kind::kString, "outfeed_config", Attr::kFeedConfig}},
        TranslateOutfeed);
    Add("send", kSend, transfer, TranslateSend);
    Add("recv", kRecv, transfer, TranslateRecv);
    Add("rng", kRng, {}, TranslateRng);
    Add("rng_bit_generator", kRngBitGenerator,
        {Enum("rng_algorithm", Attr::kAlgorithm, kRngAlgorithms)});
  }

  void AddCollectives() {
    const Field global = Flag("use_global_device_ids", Attr::kUseGlobalDeviceIds);
    Add("partition_id", kPartitionId);
    Add("replica_id", kReplicaId);
    Add("all_gather", kAllGather, {Dimension("all_gather_dim"), global}, TranslateCollective);
    Add("all_reduce", kAllReduce, {global}, TranslateCollective).regions = 1;
    Add("reduce_scatter", kReduceScatter, {Dimension("scatter_dimension"), global},
        TranslateCollective)
        .regions = 1;
    Add("all_to_all", kAllToAll, {Dimension("split_dimension")}, TranslateAllToAll);
    Add("ragged_all_to_all", kRaggedAllToAll, {}, TranslateRaggedAllToAll);
    Add("cross-replica-sum", kAllReduce, {}, TranslateCrossReplicaSum);
    const Field root = Flag("has_dynamic_root", Attr::kHasDynamicRoot);
    Add("collective_broadcast", kCollectiveBroadcast, {root}, TranslateCollective);
    Add("collective_reduce", kCollectiveReduce, {global, root}, TranslateCollective).regions = 1;
    Add("collective_permute", kCollectivePermute,
        {List("source_target_pairs", Attr::kSourceTargetPairs)}, TranslateCollective);
  }

  // Outside a manual computation, Shardy's values are whole arrays, and its operations say only
  // where those lie.
  void AddShardy() {
    for (const std::string_view name :
         {"sdy.all_gather", "sdy.all_reduce", "sdy.all_slice", "sdy.all_to_all",
          "sdy.collective_permute", "sdy.data_flow_edge", "sdy.func_data_flow_edge",
          "sdy.propagation_barrier", "sdy.reduce_scatter", "sdy.replicated_to_unreduced",
          "sdy.reshard", "sdy.sharded_to_unreduced", "sdy.sharding_constraint"}) {
      Add(name, TranslateIdentity);
    }
    Add("sdy.constant", TranslateConstant);
    Add("sdy.sharding_group", TranslateToNothing);
    Add("sdy.manual_computation", TranslateManualComputation).regions = 1;
    Add("sdy.named_computation", TranslateBody).regions = 1;
  }

  absl::flat_hash_map<std::string_view, Row> rows_;
};

}  // namespace

StatusOr<Instructions> Translate(std::string_view mnemonic, Translation& op) {
  constexpr std::string_view kImplicit = "broadcast_";  // As in `chlo.broadcast_add`.
  static const Table* const table = new Table;
  const Row* row = table->Find(mnemonic);
  if (row == nullptr && IsSpecialFunction(mnemonic)) return TranslateSpecialFunction(mnemonic, op);
  if (row == nullptr && mnemonic.starts_with(kImplicit) && mnemonic == Mnemonic(op.source.name)) {
    RETURN_IF_ERROR(BroadcastOperands(op));
    return Translate(mnemonic.substr(kImplicit.size()), op);
  }
  if (row == nullptr) return UnsupportedOperation(op.source.name);
  REQUIRE(row->regions == kVariadic || row->regions == std::ssize(op.source.regions),
          "{} has {} regions, where it takes {}", Excerpt(op.source.name), op.source.regions.size(),
          row->regions);
  op.opcode = row->opcode;
  for (const Field& field : row->fields) Copy(field, op.given, op.attributes);
  return row->rule(op);
}

}  // namespace hlod::formats::stablehlo
