// The tasks of the constant service. A value is stored as its shape and its leaves' bytes, and is
// put into the format that a request asks for afterwards.

#include <string>
#include <vector>

#include "compiler/eval/constant_service.h"
#include "compiler/formats/literal_json.h"
#include "compiler/formats/npy.h"
#include "compiler/formats/proto/literal_proto.h"
#include "compiler/formats/text/printer.h"
#include "compiler/formats/text/text_reader.h"
#include "daemon/protocol/parts.h"
#include "daemon/protocol/requests.h"
#include "daemon/worker/tasks.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

StatusOr<std::vector<Literal>> ReadInputs(const Packet& task, const Module& module) {
  const Json& files = task.json["inputs"];
  const Shape parameters = Shape::Tuple(module.parameter_shapes);
  const std::vector<const Shape*> leaves = Leaves(parameters);
  if (files.size() != leaves.size()) {
    return WithHint(InvalidArgument("the parameters have {} arrays, but there are {} inputs",
                                    leaves.size(), files.size()),
                    "inputs are arg0.npy, arg1.npy and so on, one for each array");
  }
  std::vector<Literal> inputs;
  for (size_t i = 0; i < leaves.size(); ++i) {
    StatusOr<Literal> input = formats::ReadNpy(task.Attached(files[i])->view(), *leaves[i]);
    RETURN_IF_ERROR(Within(fmt::format("arg{}.npy", i), input.status()));
    inputs.push_back(*std::move(input));
  }
  return inputs;
}

Bytes PackValue(const eval::ConstantResult& result) {
  const std::string shape = ToStringWithLayout(result.shape);
  std::vector<std::string_view> parts = {shape};
  for (const Literal* leaf : Leaves(result.value)) parts.push_back(leaf->bytes());
  return PackParts(parts);
}

// Takes the leaves that it uses from the front of `leaves`.
StatusOr<Literal> Rebuild(const Shape& shape, std::span<const Bytes>& leaves) {
  if (shape.is_token()) return Literal::Token();
  if (shape.is_tuple()) {
    std::vector<Literal> elements;
    for (const Shape& element : shape.elements) {
      ASSIGN_OR_RETURN(elements.emplace_back(), Rebuild(element, leaves));
    }
    return Literal::Tuple(std::move(elements));
  }
  if (leaves.empty() || std::ssize(leaves.front().view()) != shape.byte_size()) {
    return DataLoss("a stored value does not fit its shape");
  }
  const std::string_view bytes = std::exchange(leaves, leaves.subspan(1)).front().view();
  return Literal::FromBytes(shape.type, shape.dims, bytes);
}

StatusOr<eval::ConstantResult> UnpackValue(const Bytes& packed) {
  const auto parts = UnpackParts(packed);
  const StatusOr<Shape> shape =
      formats::ParseShape(parts && !parts->empty() ? parts->front().view() : "");
  if (!shape.ok()) return DataLoss("a stored value has no shape");
  std::span<const Bytes> leaves = std::span(*parts).subspan(1);
  ASSIGN_OR_RETURN(Literal value, Rebuild(*shape, leaves));
  return eval::ConstantResult{std::move(value), *shape};
}

StatusOr<Packet> Format(const eval::ConstantResult& result, const Packet& task) {
  Packet formatted{.json = {{"parts", Json::array()}}};
  const auto add = [&](std::string part) {
    formatted.json["parts"].push_back(formatted.Attach(Bytes(std::move(part))));
  };
  switch (static_cast<LiteralFormat>(IntegerOf(task.json, "format"))) {
    case LiteralFormat::kJson:
      add(formats::LiteralToJson(result.value, result.shape));
      break;
    case LiteralFormat::kText:
      add(formats::PrintLiteral(result.value, result.shape));
      break;
    case LiteralFormat::kProto: {
      ASSIGN_OR_RETURN(std::string proto, formats::WriteLiteralProto(result.value, result.shape));
      add(std::move(proto));
      break;
    }
    case LiteralFormat::kNpy:
      for (const Literal* leaf : Leaves(result.value)) add(formats::WriteNpy(*leaf));
      break;
  }
  return formatted;
}

}  // namespace

StatusOr<Packet> EvaluateModule(WorkerState& state, const Packet& task) {
  Module module = *std::exchange(state.module, std::nullopt);
  eval::ConstantRequest request{.limits = state.eval_limits};
  if (task.json.contains("inputs")) {
    ASSIGN_OR_RETURN(request.inputs, ReadInputs(task, module));
  }
  if (task.json.contains("layout")) request.output_layout = task.json["layout"].get<Dims>();
  ASSIGN_OR_RETURN(const eval::ConstantResult value,
                   eval::ComputeConstant(std::move(module), std::move(request)));
  ASSIGN_OR_RETURN(Packet result, Format(value, task));
  result.json["value"] = result.Attach(PackValue(value));
  return result;
}

StatusOr<Packet> FormatValue(WorkerState& /*state*/, const Packet& task) {
  ASSIGN_OR_RETURN(const eval::ConstantResult value, UnpackValue(task.attachments.front()));
  return Format(value, task);
}

}  // namespace hlod
