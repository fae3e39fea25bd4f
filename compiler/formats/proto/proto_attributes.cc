// Which field of an HloInstructionProto holds each attribute.
#include "compiler/formats/proto/proto_attributes.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/common/attribute_table.h"
#include "compiler/formats/common/replica_groups.h"
#include "compiler/formats/common/scanner.h"
#include "compiler/formats/proto/proto_values.h"
#include "support/ranges.h"

namespace hlod::formats {
namespace {

using Proto = xla::HloInstructionProto;

int64_t IntegerField(const Proto& proto, Opcode opcode, Attr attr) {
  const xla::TriangularSolveOptions& solve = proto.triangular_solve_options();
  switch (attr) {
    case Attr::kIndex:
      return proto.tuple_index();
    case Attr::kIndexVectorDim:
      return opcode == Opcode::kGather ? proto.gather_dimension_numbers().index_vector_dim()
                                       : proto.scatter_dimension_numbers().index_vector_dim();
    case Attr::kIndicesAreSorted:
      return proto.indices_are_sorted();
    case Attr::kUniqueIndices:
      return proto.unique_indices();
    case Attr::kFeatureGroupCount:
      return std::max<int64_t>(proto.feature_group_count(), 1);
    case Attr::kBatchGroupCount:
      return std::max<int64_t>(proto.batch_group_count(), 1);
    case Attr::kAlgorithm:
      if (opcode == Opcode::kRngBitGenerator) return proto.rng_algorithm();
      return proto.precision_config().algorithm();
    case Attr::kIsStable:
      return proto.is_stable();
    case Attr::kK:
      return proto.k();
    case Attr::kLargest:
      return proto.largest();
    case Attr::kExponentBits:
      return proto.exponent_bits();
    case Attr::kMantissaBits:
      return proto.mantissa_bits();
    case Attr::kFftType:
      return proto.fft_type();
    case Attr::kEpsilon:
      return std::bit_cast<uint32_t>(proto.epsilon());
    case Attr::kFeatureIndex:
      return proto.feature_index();
    case Attr::kLeftSide:
      return solve.left_side();
    case Attr::kLower:
      return opcode == Opcode::kCholesky ? proto.cholesky_options().lower() : solve.lower();
    case Attr::kUnitDiagonal:
      return solve.unit_diagonal();
    case Attr::kTransposeA:
      // XLA's parser leaves it unset if the text does not say.
      return solve.transpose_a() != 0 ? solve.transpose_a()
                                      : xla::TriangularSolveOptions::NO_TRANSPOSE;
    case Attr::kDistribution:
      return proto.distribution();
    case Attr::kDelta:
      return proto.delta();
    case Attr::kNumCarries:
      return proto.num_carries();
    case Attr::kIsReverse:
      return proto.is_reverse();
    case Attr::kIsAssociative:
      return proto.is_associative() == Proto::TRI_STATE_TRUE;
    case Attr::kUseGlobalDeviceIds:
      return proto.use_global_device_ids();
    case Attr::kHasDynamicRoot:
      return proto.has_dynamic_root();
    case Attr::kIsHostTransfer:
      return proto.is_host_transfer();
    case Attr::kHasSideEffect:
      return proto.custom_call_has_side_effect();
    case Attr::kApiVersion:
      return proto.custom_call_api_version();
    default:
      return 0;
  }
}

const google::protobuf::RepeatedField<int64_t>& ListField(const Proto& proto, Opcode opcode,
                                                          Attr attr) {
  const bool is_gather = opcode == Opcode::kGather;
  const xla::GatherDimensionNumbers& gather = proto.gather_dimension_numbers();
  const xla::ScatterDimensionNumbers& scatter = proto.scatter_dimension_numbers();
  const xla::RaggedDotDimensionNumbers& ragged = proto.ragged_dot_dimension_numbers();
  const xla::DotDimensionNumbers& dot =
      opcode == Opcode::kRaggedDot ? ragged.dot_dimension_numbers() : proto.dot_dimension_numbers();
  switch (attr) {
    case Attr::kSliceSizes:
      return is_gather ? proto.gather_slice_sizes() : proto.dynamic_slice_sizes();
    case Attr::kLhsBatchDims:
      return dot.lhs_batch_dimensions();
    case Attr::kLhsContractingDims:
      return dot.lhs_contracting_dimensions();
    case Attr::kRhsBatchDims:
      return dot.rhs_batch_dimensions();
    case Attr::kRhsContractingDims:
      return dot.rhs_contracting_dimensions();
    case Attr::kLhsRaggedDims:
      return ragged.lhs_ragged_dimensions();
    case Attr::kRhsGroupDims:
      return ragged.rhs_group_dimensions();
    case Attr::kWindowDims:
      return is_gather ? gather.offset_dims() : scatter.update_window_dims();
    case Attr::kCollapsedDims:
      return is_gather ? gather.collapsed_slice_dims() : scatter.inserted_window_dims();
    case Attr::kIndexMap:
      return is_gather ? gather.start_index_map() : scatter.scatter_dims_to_operand_dims();
    case Attr::kOperandBatchingDims:
      return is_gather ? gather.operand_batching_dims() : scatter.input_batching_dims();
    case Attr::kIndicesBatchingDims:
      return is_gather ? gather.start_indices_batching_dims()
                       : scatter.scatter_indices_batching_dims();
    case Attr::kShifts:
      return proto.shuffle_mode().rotate().shifts();
    case Attr::kFftLength:
      return proto.fft_length();
    default:
      return proto.dimensions();
  }
}

// One field of each of a list of messages.
template <typename Messages, typename Getter>
Dims Column(const Messages& messages, Getter getter) {
  return ToDims(Mapped(messages, getter));
}

class AttributeReader {
 public:
  AttributeReader(const xla::HloModuleProto& module, const Proto& proto, const ReadLimits& limits,
                  ExpansionBudget& budget, Instruction& instruction)
      : module_(module),
        proto_(proto),
        limits_(limits),
        budget_(budget),
        instruction_(instruction),
        attributes_(instruction.attributes) {}

  Status Read(const AttributeSyntax& syntax) {
    const Opcode opcode = instruction_.opcode;
    const Attr attr = syntax.attr;
    switch (syntax.form) {
      case Form::kInteger:
      case Form::kBoolean:
      case Form::kFloat:
        attributes_.Set(attr, IntegerField(proto_, opcode, attr));
        break;
      case Form::kEnum:
        return ReadEnum(syntax);
      case Form::kEnumList:
        return ReadPrecisions(syntax);
      case Form::kList:
      case Form::kListOfOne:
        attributes_.SetList(attr, ToDims(ListField(proto_, opcode, attr)));
        break;
      case Form::kPairs:
        ReadPairs();
        break;
      case Form::kString:
        attributes_.SetBytes(attr, opcode == Opcode::kInfeed    ? proto_.infeed_config()
                                   : opcode == Opcode::kOutfeed ? proto_.outfeed_config()
                                                                : proto_.custom_call_target());
        break;
      case Form::kBackendConfig:
        return ReadBackendConfig();
      case Form::kChannelId:
        return proto_.channel_id() > 0 ? SetChannelId(attributes_, proto_.channel_id())
                                       : OkStatus();
      case Form::kShape:
      case Form::kShapes:
        return ReadOperandLayouts();
      case Form::kAliases:
        return ReadAliases();
      case Form::kComparisonType:
        if (proto_.comparison_type().empty()) break;
        return SetComparisonType(instruction_, proto_.comparison_type());
      case Form::kComparisonOrder:
        if (proto_.comparison_order().empty()) break;
        return SetComparisonOrder(instruction_, proto_.comparison_order());
      case Form::kAccuracy:
        return ReadAccuracy();
      case Form::kShuffleMode:
        if (proto_.shuffle_mode().has_rotate()) break;
        return Unimplemented("`shuffle` is supported only in the mode `rotate`");
      case Form::kOperandEncoding:
        return RefuseOperandEncodings();
      case Form::kSlice:
        ReadSlice();
        break;
      case Form::kPadding:
        ReadPadding();
        break;
      case Form::kWindow:
        ReadWindow();
        break;
      case Form::kDimLabels:
        return ReadConvolutionDimensions();
      case Form::kReplicaGroups:
        return ReadReplicaGroups();
      case Form::kLiteral:
      case Form::kCallee:
      case Form::kCallees:
      case Form::kIgnored:
        break;
    }
    return OkStatus();
  }

 private:
  static Status CheckEnumerator(const AttributeSyntax& syntax, int64_t value) {
    if (value >= 0 && value < std::ssize(syntax.names) && !syntax.names[value].empty()) {
      return OkStatus();
    }
    return value < std::ssize(syntax.names)
               ? InvalidArgument("{} is not a value of `{}`", value, syntax.key)
               : NewerThanHlod(fmt::format("the value {} of `{}`", value, syntax.key));
  }

  Status ReadAccuracy() {
    const Proto::Accuracy& accuracy = proto_.result_accuracy();
    attributes_.Set(Attr::kHighestAccuracy, accuracy.mode() != Proto::Accuracy::DEFAULT);
    if (!accuracy.has_tolerance()) return OkStatus();
    const Proto::Accuracy::Tolerance& tolerance = accuracy.tolerance();
    return SetTolerance(instruction_, {tolerance.atol(), tolerance.rtol(), tolerance.ulps()});
  }

  Status RefuseOperandEncodings() const {
    for (const auto* encodings : {&proto_.sparsity_config(), &proto_.block_scaling_config()}) {
      if (encodings->has_lhs() || encodings->has_rhs()) return UnsupportedProduct();
    }
    return OkStatus();
  }

  Status ReadEnum(const AttributeSyntax& syntax) {
    if (syntax.attr == Attr::kDirection) {
      const std::string& name = proto_.comparison_direction();
      const std::optional<int64_t> direction = FindEnumerator(syntax, name);
      if (!direction) return InvalidArgument("{} is not a value of `direction`", Excerpt(name));
      attributes_.Set(syntax.attr, *direction);
      return OkStatus();
    }
    const int64_t value = IntegerField(proto_, instruction_.opcode, syntax.attr);
    attributes_.Set(syntax.attr, value);
    return CheckEnumerator(syntax, value);
  }

  Status ReadPrecisions(const AttributeSyntax& syntax) {
    Dims values = ToDims(proto_.precision_config().operand_precision());
    for (const int64_t value : values) RETURN_IF_ERROR(CheckEnumerator(syntax, value));
    attributes_.SetList(syntax.attr, std::move(values));
    return OkStatus();
  }

  void ReadPairs() {
    Dims pairs;
    for (const Proto::SourceTarget& pair : proto_.source_target_pairs()) {
      pairs.insert(pairs.end(), {pair.source(), pair.target()});
    }
    attributes_.SetList(Attr::kSourceTargetPairs, std::move(pairs));
  }

  Status ReadBackendConfig() {
    const Proto::Payload& payload = proto_.backend_config_payload();
    const std::string* config = payload.has_value() ? &payload.value() : &proto_.backend_config();
    if (payload.has_id()) {
      if (payload.id() < 0 || payload.id() >= module_.payloads_size()) {
        return InvalidArgument("the module has no payload {}", payload.id());
      }
      config = &module_.payloads(static_cast<int>(payload.id()));
      RETURN_IF_ERROR(budget_.Spend(std::ssize(*config), 1));
    }
    attributes_.SetBytes(Attr::kBackendConfig, *config);
    return OkStatus();
  }

  Status ReadOperandLayouts() {
    std::vector<Shape> shapes;
    if (instruction_.opcode != Opcode::kOutfeed) {
      for (const xla::ShapeProto& shape : proto_.operand_shapes_with_layout()) {
        ASSIGN_OR_RETURN(shapes.emplace_back(), ShapeFromProto(shape, limits_));
      }
    } else if (proto_.has_outfeed_shape()) {
      ASSIGN_OR_RETURN(shapes.emplace_back(), ShapeFromProto(proto_.outfeed_shape(), limits_));
    }
    attributes_.SetShapes(Attr::kOperandLayouts, std::move(shapes));
    return OkStatus();
  }

  Status ReadAliases() {
    std::vector<Alias> aliases;
    for (const Proto::Aliasing& alias : proto_.output_operand_aliasing()) {
      aliases.push_back({ToDims(alias.output_shape_index()), alias.operand_index(),
                         ToDims(alias.operand_shape_index())});
    }
    return SetAliases(instruction_, aliases);
  }

  void ReadSlice() {
    using Dimension = Proto::SliceDimension;
    const auto& dims = proto_.slice_dimensions();
    attributes_.SetList(Attr::kSliceStarts, Column(dims, &Dimension::start))
        .SetList(Attr::kSliceLimits, Column(dims, &Dimension::limit))
        .SetList(Attr::kSliceStrides, Column(dims, &Dimension::stride));
  }

  void ReadPadding() {
    using Dimension = xla::PaddingConfig::Dimension;
    const auto& dims = proto_.padding_config().dimensions();
    attributes_.SetList(Attr::kPadLow, Column(dims, &Dimension::edge_padding_low))
        .SetList(Attr::kPadHigh, Column(dims, &Dimension::edge_padding_high))
        .SetList(Attr::kPadInterior, Column(dims, &Dimension::interior_padding));
  }

  void ReadWindow() {
    using Dimension = xla::Window::Dimension;
    const auto& dims = proto_.window().dimensions();
    attributes_.SetList(Attr::kWindowSize, Column(dims, &Dimension::size))
        .SetList(Attr::kWindowStride, Column(dims, &Dimension::stride))
        .SetList(Attr::kPadLow, Column(dims, &Dimension::padding_low))
        .SetList(Attr::kPadHigh, Column(dims, &Dimension::padding_high))
        .SetList(Attr::kWindowDilation, Column(dims, &Dimension::window_dilation))
        .SetList(Attr::kBaseDilation, Column(dims, &Dimension::base_dilation))
        .SetList(Attr::kWindowReversal, Column(dims, &Dimension::window_reversal));
  }

  // They must be what `dim_labels` can spell.
  Status SetLabelledDims(Attr attr, const Dims& lettered, const Dims& spatial) {
    constexpr size_t kMaxSpatial = 10;
    constexpr int64_t kMaxRank = 64;
    Dims dims = Concat(lettered, spatial);
    const auto is_valid = [&](int64_t dim) {
      return dim >= 0 && dim < kMaxRank && std::ranges::count(dims, dim) == 1;
    };
    if (spatial.size() > kMaxSpatial || !std::ranges::all_of(dims, is_valid)) {
      return InvalidArgument("{{{}}} are not a convolution's dimensions", Join(dims));
    }
    attributes_.SetList(attr, std::move(dims));
    return OkStatus();
  }

  Status ReadConvolutionDimensions() {
    if (!proto_.has_convolution_dimension_numbers()) return OkStatus();
    const xla::ConvolutionDimensionNumbers& numbers = proto_.convolution_dimension_numbers();
    RETURN_IF_ERROR(SetLabelledDims(
        Attr::kInputDims, {numbers.input_batch_dimension(), numbers.input_feature_dimension()},
        ToDims(numbers.input_spatial_dimensions())));
    RETURN_IF_ERROR(SetLabelledDims(
        Attr::kKernelDims,
        {numbers.kernel_output_feature_dimension(), numbers.kernel_input_feature_dimension()},
        ToDims(numbers.kernel_spatial_dimensions())));
    return SetLabelledDims(Attr::kOutputDims,
                           {numbers.output_batch_dimension(), numbers.output_feature_dimension()},
                           ToDims(numbers.output_spatial_dimensions()));
  }

  static MeshGroups ToMeshGroups(const xla::MeshReplicaGroups& proto) {
    const xla::MeshReplicaGroups::Mesh& mesh = proto.mesh();
    MeshGroups groups = {
        .axis_sizes = Column(mesh.axes(), &xla::MeshReplicaGroups::Mesh::Axis::size),
        .device_ids = ToDims(mesh.device_ids())};
    if (mesh.has_iota_transform()) {
      groups.device_iota = {ToDims(mesh.iota_transform().reshape_dims()),
                            ToDims(mesh.iota_transform().transpose_perm())};
    }
    for (const xla::MeshReplicaGroups::AxisReference& reference : proto.axes()) {
      MeshGroups::Axis& axis = groups.grouped.emplace_back();
      axis.index = reference.mesh_axis_index();
      if (!reference.has_sub_axis_info()) continue;
      axis.pre_size = reference.sub_axis_info().pre_size();
      axis.size = reference.sub_axis_info().size();
    }
    return groups;
  }

  Status ReadReplicaGroups() {
    if (proto_.has_mesh_axes_replica_group_list()) {
      return SetReplicaGroups(attributes_, ToMeshGroups(proto_.mesh_axes_replica_group_list()),
                              budget_);
    }
    const xla::CollectiveDeviceList& list = proto_.collective_device_list();
    if (proto_.has_iota_collective_device_list() || list.has_iota_replica_group_list()) {
      const xla::IotaReplicaGroups& iota = list.has_iota_replica_group_list()
                                               ? list.iota_replica_group_list()
                                               : proto_.iota_collective_device_list();
      const IotaGroups groups = {
          iota.num_replica_groups(),
          iota.num_devices_per_group(),
          {ToDims(iota.iota_reshape_dims()), ToDims(iota.iota_transpose_perm())}};
      return SetReplicaGroups(attributes_, groups, budget_);
    }
    std::vector<Dims> groups;
    for (const xla::ReplicaGroup& group :
         proto_.replica_groups().empty() ? list.replica_groups() : proto_.replica_groups()) {
      groups.push_back(ToDims(group.replica_ids()));
    }
    SetReplicaGroups(attributes_, groups);
    return OkStatus();
  }

  const xla::HloModuleProto& module_;
  const Proto& proto_;
  const ReadLimits& limits_;
  ExpansionBudget& budget_;
  Instruction& instruction_;
  Attributes& attributes_;
};

}  // namespace

Status ReadProtoAttributes(const xla::HloModuleProto& module, const xla::HloInstructionProto& proto,
                           const ReadLimits& limits, ExpansionBudget& budget,
                           Instruction& instruction) {
  AttributeReader reader(module, proto, limits, budget, instruction);
  for (const AttributeSyntax& syntax : AttributesOf(instruction.opcode)) {
    RETURN_IF_ERROR(reader.Read(syntax));
  }
  return OkStatus();
}

}  // namespace hlod::formats
