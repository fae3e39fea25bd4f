// Holds a kernel's schedule to its extents, and its nodes to its arrays and reductions.
#include "compiler/kernel/verifier.h"

#include <algorithm>

#include "compiler/kernel/transcribe.h"

namespace hlod {
namespace {

// Whether the schedule goes over just the points that the variables have.
template <typename T>
bool Covers(const T& s, const Dims& extents) {
  const auto start = [&](const Dims& covered) {
    return std::ranges::mismatch(covered, extents).in1 == covered.end();
  };
  if constexpr (requires { s.elements; }) return start({s.elements});
  if constexpr (requires { s.slabs; }) return start({s.slabs * s.height * s.width});
  if constexpr (requires { s.results; }) return start({s.results, s.terms});
  if constexpr (requires { s.updates; }) return start({s.groups, s.updates});
  if constexpr (requires { s.rows + s.terms; }) return start({s.rows, s.terms});
  if constexpr (requires { s.rows + s.length; }) return start({s.rows, s.length});
  if constexpr (requires { s.length; }) return s.length == extents[1];
  if constexpr (requires { s.columns; }) return start({s.batch, s.rows, s.columns});
  if constexpr (requires { s.m; }) return start({s.batch, s.m, s.n, s.k});
  if constexpr (requires { s.wide; })
    return s.wide_operand == 0 ? start({s.batch, s.wide, s.narrow, s.k})
                               : start({s.batch, s.narrow, s.wide, s.k});
  return extents.empty();
}

// The kGiven nodes that the schedule has a value for.
std::vector<NodeId> Supplied(const Kernel& kernel) {
  std::vector<NodeId> nodes;
  const auto add = [&](const std::vector<NodeId>& more) {
    std::ranges::copy(more, back_inserter(nodes));
  };
  for (const Store& store : kernel.stores) add(store.combiner.parameters);
  for (const Reduction& reduction : kernel.reductions) {
    add(reduction.function.parameters);
    add(reduction.results);
  }
  if (const auto* part = std::get_if<PartSchedule>(&kernel.schedule)) nodes.push_back(part->band);
  if (const std::optional<AttentionParts>& parts = kernel.attention) {
    add({parts->exponential, parts->maximum, parts->total, parts->reciprocal});
    for (const AttentionParts::Product& product : parts->products) add({product.result});
    for (const AttentionParts::Sum& sum : parts->sums) add({sum.result});
  }
  return nodes;
}

}  // namespace

Status VerifyKernel(const Kernel& kernel, const Dims& extents, const Target& target) {
  const auto fault = [&](std::string_view what) {
    return Internal("the plan is wrong: a `{}` kernel {}", Name(kernel.schedule), what);
  };
  if (!std::visit([&](const auto& s) { return Covers(s, extents); }, kernel.schedule))
    return fault("has a schedule for other extents than its own");
  constexpr int64_t kMaxThreads = 1024;
  if (kernel.blocks < 1 || kernel.threads < 1 || kernel.threads > kMaxThreads ||
      kernel.dynamic_shared_bytes > target.shared_bytes_per_block) {
    return fault("cannot be launched");
  }
  for (const MemoryAccess& access : AccessesOf(kernel)) {
    if (access.array >= (access.is_store ? kernel.outputs : kernel.inputs))
      return fault("touches an array that it does not take");
  }
  const std::vector<NodeId> supplied = Supplied(kernel);
  for (const NodeId id : NeededNodes(kernel)) {
    if (kernel.graph[id].kind == Node::kGiven && std::ranges::count(supplied, id) == 0)
      return fault("needs a value that nothing supplies");
  }
  for (const Kernel& part : kernel.parts) RETURN_IF_ERROR(VerifyKernel(part, {}, target));
  if (kernel.portable.size() != (kernel.warpgroups ? 1 : 0) ||
      (kernel.warpgroups && kernel.copies > 1))
    return fault("has Hopper's instructions without a portable form, or in several copies");
  for (const Kernel& form : kernel.portable) {
    if (form.inputs != kernel.inputs || form.outputs != kernel.outputs)
      return fault("takes other arrays than its portable form");
    RETURN_IF_ERROR(VerifyKernel(form, extents, target));
  }
  return OkStatus();
}

}  // namespace hlod
