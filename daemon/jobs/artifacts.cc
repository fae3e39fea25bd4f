// Joins a plan with its kernels' code, and their PTX modules into one.
#include "daemon/jobs/artifacts.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "compiler/launch/estimate.h"
#include "gpu/artifact/artifact.h"
#include "gpu/artifact/messages.h"
#include "support/ranges.h"

namespace hlod {
namespace {

// Cuts off the first directive, declaration or function, with the comments before it.
std::string_view TakeTopLevel(std::string_view& ptx) {
  int64_t depth = 0;
  size_t end = 0;
  while (end < ptx.size()) {
    const size_t start = std::exchange(end, std::min(ptx.find('\n', end), ptx.size() - 1) + 1);
    std::string_view line = ptx.substr(start, end - start);
    line = line.substr(0, line.find("//"));
    depth += std::ranges::count(line, '{') - std::ranges::count(line, '}');
    const bool is_header = line.starts_with(".version") || line.starts_with(".target") ||
                           line.starts_with(".address_size");
    if (depth == 0 && (is_header || line.find_first_of(";}") != std::string_view::npos)) break;
  }
  return std::exchange(ptx, ptx.substr(end)).substr(0, end);
}

// What makes two of them the same thing: all up to the body, without comments and spaces.
std::string Signature(std::string_view text) {
  std::string signature;
  for (size_t i = 0; i < text.size() && text[i] != '{'; ++i) {
    if (text.substr(i).starts_with("//")) i = std::min(text.find('\n', i), text.size() - 1);
    if (text[i] > ' ') signature += text[i];
  }
  return signature;
}

}  // namespace

std::vector<Bytes> KernelDescriptions(const Packet& planned) {
  return Mapped(Member(planned.json, "kernels"),
                [&](const Json& kernel) { return *planned.Attached(kernel); });
}

StatusOr<Assembled> AssembleArtifact(const Packet& planned, std::span<const BuiltKernel> kernels) {
  launch::Plan plan;
  const std::string_view serialized = planned.Attached(Member(planned.json, "plan"))->view();
  if (!ParseMessage(serialized, plan)) {
    return Unimplemented("the launch plan is too large, or nests loops and branches over {} deep",
                         kMaxNestedSteps);
  }
  std::vector<KernelCode> code;
  for (const size_t number : Member(planned.json, "kernel_code")) {
    const BuiltKernel& kernel = kernels[number];
    code.push_back({kernel.ptx.view(), kernel.cubin.view(), kernel.portable_ptx.view()});
  }
  std::vector<ConstantBytes> constants;
  for (const Json& constant : Member(planned.json, "constants")) {
    const uint64_t offset = IntegerOf(constant, "offset");
    constants.push_back({offset, planned.Attached(constant)->view()});
  }
  ASSIGN_OR_RETURN(std::string artifact, WriteArtifact(plan, code, constants, Input::kDisposable));
  return Assembled{.artifact = Bytes(std::move(artifact)),
                   .summary = {{"kernels", kernels.size()},
                               {"launches", plan.launches()},
                               {"bytes_moved", plan.bytes_moved()},
                               {"temp_bytes", plan.temp_bytes()},
                               {"estimated_us", RoundedUs(plan.estimate().us())}}};
}

// Each kernel is a module of its own, so the header and libdevice's helpers come many times.
StatusOr<std::string> PtxOf(std::string_view artifact) {
  ASSIGN_OR_RETURN(const Artifact program, ReadArtifact(artifact));
  std::string joined;
  size_t target_end = 0;
  absl::flat_hash_set<std::string> seen;
  for (const KernelCode& kernel : program.kernels) {
    for (std::string_view rest = kernel.ptx; !rest.empty();) {
      const std::string_view item = TakeTopLevel(rest);
      const std::string signature = Signature(item);
      if (signature.starts_with(".target") && target_end != 0) {
        // sm_90a takes in sm_90.
        if (signature.ends_with('a') && joined[target_end - 1] != 'a')
          joined.insert(target_end++, "a");
      } else if (signature.empty() || seen.insert(signature).second) {
        joined += item;
        if (signature.starts_with(".target")) target_end = joined.size() - 1;
      }
    }
  }
  return joined;
}

}  // namespace hlod
