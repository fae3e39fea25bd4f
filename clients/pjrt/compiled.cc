// Lines a plan's leaves up with the caller's arrays and tokens, and stores an executable.
#include "clients/pjrt/compiled.h"

#include <algorithm>
#include <utility>

#include "clients/pjrt/shapes.h"
#include "compiler/launch/signature.h"
#include "daemon/protocol/parts.h"
#include "support/diagnostic.h"

namespace hlod::pjrt {
namespace {

constexpr std::string_view kSavedFormat = "hlod executable 1";

Status Unfitting() { return DataLoss("the executable's arrays do not fit its artifact"); }

StatusOr<Port> ArrayPort(const launch::Leaf& leaf) {
  Shape shape = ShapeOf(leaf);
  if (shape.is_dynamic() || IsPacked(shape) || BufferType(shape.type) == PJRT_Buffer_Type_INVALID) {
    return WithHint(Unimplemented("the program takes or gives {}", ToStringWithLayout(shape)),
                    "arguments and results need fixed sizes, and a byte or more for each element");
  }
  const uint64_t bytes = BytesOf(shape);
  return Port{.shape = std::make_shared<const Shape>(std::move(shape)),
              .bytes = bytes,
              .slot = static_cast<int>(leaf.slot())};
}

// `on_host` lists positions, as `tokens` does.
StatusOr<std::vector<Port>> PortsOf(const PlanLeaves& leaves,
                                    const google::protobuf::RepeatedField<uint32_t>& tokens,
                                    const Json& on_host) {
  std::vector<Port> ports;
  for (const launch::Leaf& leaf : leaves) {
    ASSIGN_OR_RETURN(ports.emplace_back(), ArrayPort(leaf));
    // Without dynamic dimensions, slots count the leaves.
    if (leaf.slot() != ports.size() - 1) return Unfitting();
  }
  for (const uint32_t position : tokens) {
    if (position > ports.size()) return Unfitting();
    ports.insert(ports.begin() + position,
                 {.shape = std::make_shared<const Shape>(Shape::Token())});
  }
  for (const Json& position : on_host) {
    if (!position.is_number_unsigned() || position >= ports.size()) return Unfitting();
    ports[position].memory = MemoryKind::kPinnedHost;
  }
  return ports;
}

void PairDonors(Compiled& compiled) {
  std::vector<int> parameter_in_slot;
  for (int i = 0; i < std::ssize(compiled.parameters); ++i) {
    if (compiled.parameters[i].slot >= 0) parameter_in_slot.push_back(i);
  }
  for (int i = 0; i < std::ssize(compiled.results); ++i) {
    Port& result = compiled.results[i];
    if (result.slot < 0) continue;
    const launch::Leaf& leaf = compiled.artifact.plan.results(result.slot);
    if (!leaf.has_donor_slot()) continue;
    result.partner = parameter_in_slot.at(leaf.donor_slot());
    compiled.parameters[result.partner].partner = i;
  }
}

}  // namespace

Status RequireOneDevice(int64_t count) {
  if (count == 1) return OkStatus();
  return WithHint(Unimplemented("the program is for {} devices, and hlod runs one", count),
                  "use a mesh of one device, or run it without JAX_PLATFORMS=hlod");
}

std::string Serialize(const Saved& saved) {
  const auto& [artifact, key, outline] = saved.compilation;
  const std::string_view parts[] = {kSavedFormat,         artifact.view(), key,          outline,
                                    saved.program.view(), saved.format,    saved.options};
  return std::string(PackParts(parts).view());
}

StatusOr<Saved> Deserialize(std::string_view bytes) {
  const std::vector<Bytes> parts =
      UnpackParts(Bytes(std::string(bytes))).value_or(std::vector<Bytes>());
  if (parts.size() != 7 || parts[0].view() != kSavedFormat) {
    return WithHint(InvalidArgument("these bytes are not an executable of hlod's"),
                    "compile the function again under JAX_PLATFORMS=hlod");
  }
  const auto text = [&](int part) { return std::string(parts[part].view()); };
  // The artifact's copy is aligned, as its reader expects.
  return Saved{{Bytes(text(1)), text(2), text(3)}, Bytes(text(4)), text(5), text(6)};
}

StatusOr<std::shared_ptr<const Compiled>> Compiled::From(Saved saved, int sm) {
  auto compiled = std::make_shared<Compiled>(std::move(saved));
  const Compilation& compilation = compiled->saved.compilation;
  ASSIGN_OR_RETURN(compiled->artifact, ReadArtifact(compilation.artifact.view(), sm));
  const launch::Plan& plan = compiled->artifact.plan;
  const Json outline = ParseJson(compilation.outline).value_or(Json());
  RETURN_IF_ERROR(RequireOneDevice(std::max<int64_t>(plan.config().replicas(), 1) *
                                   std::max<int64_t>(IntegerOf(outline, "partitions"), 1)));
  compiled->name = TextOf(outline, "name");
  ASSIGN_OR_RETURN(compiled->parameters, PortsOf(plan.parameters(), plan.parameter_tokens(),
                                                 Member(outline, "host_parameters")));
  ASSIGN_OR_RETURN(compiled->results,
                   PortsOf(plan.results(), plan.result_tokens(), Member(outline, "host_results")));
  PairDonors(*compiled);
  return compiled;
}

}  // namespace hlod::pjrt
