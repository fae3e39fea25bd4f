// Adds up a plan's memory by kind, and words the error.
#include "gpu/runtime/footprint.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "compiler/launch/signature.h"
#include "gpu/runtime/loaded_plan.h"
#include "support/diagnostic.h"
#include "support/text.h"

namespace hlod {
namespace {

constexpr size_t kBuffersNamed = 5;

struct NamedBuffer {
  uint64_t bytes = 0;
  std::string name;
};

uint64_t TotalBytes(const PlanLeaves& leaves) {
  const std::vector<uint64_t> bytes = SlotBytes(leaves);
  return std::accumulate(bytes.begin(), bytes.end(), uint64_t{0});
}

void AddLeaves(const PlanLeaves& leaves, std::string_view role, std::vector<NamedBuffer>& buffers) {
  for (int i = 0; i < leaves.size(); ++i) {
    if (leaves[i].has_donor_slot()) continue;
    const Shape shape = ShapeOf(leaves[i]);
    buffers.push_back({BufferBytes(shape), fmt::format("{} {}, {}", role, i, ToString(shape))});
  }
}

// The plan's own buffers have no names, so each goes by the first step that touches it.
void AddInternalBuffers(const Artifact& artifact, std::vector<NamedBuffer>& buffers) {
  const launch::Plan& plan = artifact.plan;
  std::set<uint32_t> seen;
  int number = 0;
  for (const launch::Step* step : NumberedSteps(plan)) {
    const auto add = [&](uint32_t position, launch::Buffer::Space space, std::string_view role) {
      const launch::Buffer& buffer = plan.buffers(position);
      if (buffer.space() != space || !seen.insert(position).second) return;
      std::string name = StepName(plan, *step);
      if (!step->origins().empty() && step->origins(0) < artifact.names.size()) {
        name += " for " + artifact.names[step->origins(0)].name;
      }
      buffers.push_back(
          {buffer.bytes(), fmt::format("{} of step {}, {}", role, number, Printable(name))});
    };
    for (const uint32_t input : step->inputs()) add(input, launch::Buffer::CONSTANT, "a constant");
    for (const uint32_t output : step->outputs()) add(output, launch::Buffer::TEMP, "an output");
    ++number;
  }
}

std::string LargestBuffers(const Artifact& artifact) {
  std::vector<NamedBuffer> buffers;
  AddLeaves(artifact.plan.parameters(), "argument", buffers);
  AddLeaves(artifact.plan.results(), "result", buffers);
  AddInternalBuffers(artifact, buffers);
  std::ranges::sort(buffers, [](const NamedBuffer& a, const NamedBuffer& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.name < b.name;
  });
  buffers.resize(std::min(buffers.size(), kBuffersNamed));
  std::string text;
  for (const auto& [bytes, name] : buffers) {
    text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", SizeForPeople(bytes), name);
  }
  return text;
}

}  // namespace

uint64_t FootprintBytes(const launch::Plan& plan) {
  return TotalBytes(plan.parameters()) + TotalBytes(plan.results()) + plan.temp_bytes() +
         plan.constant_bytes() + plan.state_bytes();
}

Status DoesNotFit(const Artifact& artifact, std::string_view reason) {
  const launch::Plan& plan = artifact.plan;
  return WithHint(
      ResourceExhausted(
          "the program does not fit the device: {}. It needs {}: {} for arguments, "
          "{} for results, {} for constants and {} of scratch memory. Its largest "
          "buffers have {}",
          reason, SizeForPeople(FootprintBytes(plan)), SizeForPeople(TotalBytes(plan.parameters())),
          SizeForPeople(TotalBytes(plan.results())), SizeForPeople(plan.constant_bytes()),
          SizeForPeople(plan.temp_bytes()), LargestBuffers(artifact)),
      "use a smaller batch, donate arguments, or recompute activations as jax.checkpoint does");
}

std::string SizeForPeople(uint64_t bytes) {
  for (const auto& [shift, unit] : {std::pair{30, "GiB"}, {20, "MiB"}, {10, "KiB"}}) {
    const double size = static_cast<double>(bytes) / (1 << shift);
    if (size >= 1) return fmt::format("{:.1f} {}", size, unit);
  }
  return fmt::format("{} bytes", bytes);
}

}  // namespace hlod
