// Rules for what passes between a program and others: collectives, feeds and transfers.
#include <algorithm>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/common/replica_groups.h"
#include "compiler/formats/stablehlo/translation.h"
#include "compiler/formats/stablehlo/types.h"
#include "compiler/hlo/shape_rules.h"

namespace hlod::formats::stablehlo {
namespace {

// A handle of 0 is none.
Status SetChannel(Translation& op) {
  op.given.Unpack("channel_handle");
  op.given.Find("type");
  const int64_t handle = op.given.Integer("handle", 0);
  return handle == 0 ? OkStatus() : SetChannelId(op.attributes, handle);
}

// `@name`, or `#stablehlo.mesh<axes = [<name = "x", size = 2>, ...], device_ids = dense<...>>`
StatusOr<Mesh> ReadMesh(const Syntax& syntax, AttributeValues& groups) {
  if (groups.Open("mesh").Peek() == '@') {
    const std::string name = groups.String("mesh");
    const auto found = syntax.meshes.find(name);
    REQUIRE(found != syntax.meshes.end(), "no mesh is named {}", Excerpt(name));
    return found->second;
  }
  AttributeValues fields = groups.Fields("mesh");
  Mesh mesh = {.device_ids = fields.Integers("device_ids")};
  for (AttributeValues& item : fields.Items("axes")) {
    AttributeValues axis = item.Fields("axes");
    mesh.axis_names.push_back(axis.String("name"));
    mesh.axis_sizes.push_back(axis.Integer("size"));
  }
  return mesh;
}

// `<mesh = ..., axes = [#stablehlo.axis_ref<name = "x", sub_axis_info = (1)2>]>`
Status SetMeshGroups(Translation& op, AttributeValues given) {
  ASSIGN_OR_RETURN(const Mesh mesh, ReadMesh(op.syntax, given));
  MeshGroups groups = {.axis_sizes = mesh.axis_sizes, .device_ids = mesh.device_ids};
  for (AttributeValues& item : given.Items("axes")) {
    AttributeValues reference = item.Fields("axes");
    MeshGroups::Axis& axis = groups.grouped.emplace_back();
    axis.index =
        std::ranges::find(mesh.axis_names, reference.String("name")) - mesh.axis_names.begin();
    if (!reference.Find("sub_axis_info")) continue;
    Scanner& in = reference.Open("sub_axis_info");
    in.Accept("#stablehlo.sub_axis_info");
    in.Expect('(');
    axis.pre_size = in.Integer();
    in.Expect(')');
    axis.size = in.Integer();
  }
  return SetReplicaGroups(op.attributes, groups, given.budget());
}

// A row for each group, filled up with -1; or the axes of a mesh.
Status SetGroups(Translation& op) {
  constexpr std::string_view kKey = "replica_groups";
  if (op.opcode == Opcode::kCollectivePermute || !op.given.Find(kKey)) return OkStatus();
  if (op.given.Open(kKey).Peek() == '#') return SetMeshGroups(op, op.given.Fields(kKey));
  const Dims dims = op.given.Tensor(kKey).dims;
  const Dims ids = op.given.Integers(kKey);
  if (ids.empty()) return OkStatus();
  REQUIRE(dims.size() == 2, "`replica_groups` has {} dimensions, not 2", dims.size());
  std::vector<Dims> groups(dims[0]);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] != -1) groups[i / dims[1]].push_back(ids[i]);
  }
  REQUIRE(!std::ranges::any_of(groups, &Dims::empty), "`replica_groups` has an empty group");
  SetReplicaGroups(op.attributes, groups);
  return OkStatus();
}

// HLO's all-to-all leaves the pieces that it receives along the dimension that it split.
Instruction* MovePieces(Builder& b, Instruction* x, int64_t pieces, int64_t from, int64_t to) {
  Dims split = x->dims();
  split[from] /= pieces;
  Dims joined = split;
  joined[to] *= pieces;
  split.insert(split.begin() + from, pieces);
  Dims order = OtherDims(std::ssize(split), Dims{from});
  order.insert(order.begin() + to, from);
  return b.Reshape(b.Transpose(b.Reshape(x, std::move(split)), std::move(order)),
                   std::move(joined));
}

// The types of what an infeed or a recv gives before its token.
StatusOr<std::vector<Shape>> ReceivedTypes(const Translation& op) {
  REQUIRE(!op.types.empty() && op.types.back().is_token(), "the last result of {} is a token",
          Excerpt(op.source.name));
  for (const Shape& type : op.types) RETURN_IF_ERROR(CheckSizesAreKnown(type));
  return std::vector<Shape>(op.types.begin(), op.types.end() - 1);
}

// From (data, token), where the data of several results is a tuple.
Instructions Received(Translation& op, Instruction* pair, bool is_tuple) {
  Instruction* data = op.b.GetTupleElement(pair, 0);
  Instructions results = is_tuple ? op.b.Untuple(data) : Instructions{data};
  results.push_back(op.b.GetTupleElement(pair, 1));
  return results;
}

// Makes one operand of all that come before the token. Returns its type as the text has it, without
// the layout in which a custom call or an infeed may have given it.
StatusOr<Shape> PackSent(Translation& op, bool always_tuple) {
  REQUIRE(!op.operands.empty(), "the last operand of {} is a token", Excerpt(op.source.name));
  std::vector<Shape> types = op.syntax.TypesOf(op.source.operands);
  types.pop_back();
  if (types.size() == 1 && !always_tuple) return types[0];
  Instruction* token = op.operands.back();
  op.operands.pop_back();
  op.operands = {op.b.Tuple(std::move(op.operands)), token};
  return Shape::Tuple(std::move(types));
}

Instruction* StartTransfer(Translation& op, const Shape& data) {
  return op.b.Add(op.opcode, Shape::Tuple({data, Shape::Scalar(Type::kU32), Shape::Token()}),
                  op.operands, op.attributes);
}

}  // namespace

StatusOr<Instructions> TranslateCollective(Translation& op) {
  RETURN_IF_ERROR(SetChannel(op));
  RETURN_IF_ERROR(SetGroups(op));
  return op.source.regions.empty() ? op.Emit() : TranslateReduction(op);
}

StatusOr<Instructions> TranslateCrossReplicaSum(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(1));
  RETURN_IF_ERROR(SetGroups(op));
  return op.Emit({op.b.NewCombiner(Opcode::kAdd, op.operands[0]->type())});
}

StatusOr<Instructions> TranslateRaggedAllToAll(Translation& op) {
  RETURN_IF_ERROR(SetGroups(op));
  if (op.given.Find("channel_id")) {
    RETURN_IF_ERROR(SetChannelId(op.attributes, op.given.Integer("channel_id")));
  }
  return op.Emit();
}

StatusOr<Instructions> TranslateAllToAll(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(op.types.size(), op.types.size()));
  RETURN_IF_ERROR(SetChannel(op));
  RETURN_IF_ERROR(SetGroups(op));
  const int64_t from = op.attributes.list(Attr::kDimensions)[0];
  const int64_t to = op.given.Integer("concat_dimension");
  const int64_t pieces = op.given.Integer("split_count");
  // HLO has no count of pieces, so the one group of all is spelt out.
  if (op.attributes.list(Attr::kReplicaIds).empty() && pieces > 0) {
    RETURN_IF_ERROR(
        SetReplicaGroups(op.attributes, IotaGroups{1, pieces, {{pieces}, {0}}}, op.given.budget()));
  }
  for (const int64_t size : op.attributes.list(Attr::kReplicaGroupSizes)) {
    REQUIRE(size == pieces, "`all_to_all` has {} pieces for a group of {}", pieces, size);
  }
  Instructions results;
  for (Instruction* x : op.operands) {
    RETURN_IF_ERROR(CheckDimensions("`split_dimension`", {from}, x->shape.rank()));
    RETURN_IF_ERROR(CheckDimensions("`concat_dimension`", {to}, x->shape.rank()));
    REQUIRE(pieces > 0 && x->dims()[from] % pieces == 0 && x->dims()[to] <= kMaxExtent / pieces,
            "dimension {} of {} does not divide into {} pieces", from, ToString(x->shape), pieces);
    Instruction* exchanged = op.b.Add(Opcode::kAllToAll, x->shape, {x}, op.attributes);
    results.push_back(MovePieces(op.b, exchanged, pieces, from, to));
  }
  return results;
}

StatusOr<Instructions> TranslateInfeed(Translation& op) {
  ASSIGN_OR_RETURN(std::vector<Shape> data, ReceivedTypes(op));
  RETURN_IF_ERROR(SetLayouts(op.given, "layout", data));
  const Shape shape = Shape::Tuple({Shape::Tuple(std::move(data)), Shape::Token()});
  return Received(op, op.b.Add(op.opcode, shape, op.operands, op.attributes), /*is_tuple=*/true);
}

StatusOr<Instructions> TranslateOutfeed(Translation& op) {
  ASSIGN_OR_RETURN(const Shape data, PackSent(op, /*always_tuple=*/true));
  op.attributes.SetShapes(Attr::kOperandLayouts, {data});
  return op.Emit();
}

StatusOr<Instructions> TranslateSend(Translation& op) {
  RETURN_IF_ERROR(SetChannel(op));
  ASSIGN_OR_RETURN(const Shape data, PackSent(op, /*always_tuple=*/false));
  op.operands = {StartTransfer(op, data)};
  op.opcode = Opcode::kSendDone;
  return op.Emit();
}

StatusOr<Instructions> TranslateRecv(Translation& op) {
  RETURN_IF_ERROR(SetChannel(op));
  ASSIGN_OR_RETURN(const std::vector<Shape> types, ReceivedTypes(op));
  const Shape data = OneOrTuple(types);
  Instruction* done = op.b.Add(Opcode::kRecvDone, Shape::Tuple({data, Shape::Token()}),
                               {StartTransfer(op, data)}, op.attributes);
  return Received(op, done, /*is_tuple=*/types.size() != 1);
}

}  // namespace hlod::formats::stablehlo
