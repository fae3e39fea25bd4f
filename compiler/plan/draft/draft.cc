// Adds buffers and copies to a draft.
#include "compiler/plan/draft/draft.h"

#include <absl/container/flat_hash_set.h>

namespace hlod::plan {

KernelStep::KernelStep(Kernel kernel, Dims extents)
    : description(Serialize(kernel)),
      kernel(std::make_shared<const Kernel>(std::move(kernel))),
      extents(std::move(extents)) {}

std::vector<const DraftSequence*> DraftStep::nested() const {
  if (const auto* loop = as<LoopStep>()) return {&loop->condition, &loop->body};
  std::vector<const DraftSequence*> all;
  if (const auto* branch = as<BranchStep>()) {
    for (const DraftSequence& steps : branch->branches) all.push_back(&steps);
  }
  return all;
}

BufferId Draft::Add(DraftBuffer buffer) {
  buffers.push_back(std::move(buffer));
  return std::ssize(buffers) - 1;
}

BufferId Draft::SameAs(BufferId buffer) {
  DraftBuffer twin = buffers[buffer];
  twin.same_as = buffer;
  return Add(std::move(twin));
}

BufferId Draft::Constant(std::shared_ptr<const Literal> value) {
  const int64_t size = std::ssize(value->bytes());
  return Add({.bytes = size,
              .space = launch::Buffer::CONSTANT,
              .is_reusable = false,
              .value = std::move(value)});
}

BufferId Draft::RngState(int64_t bytes) {
  if (rng_state == kNoBuffer) {
    rng_state = Add({.bytes = bytes, .space = launch::Buffer::STATE, .is_reusable = false});
  }
  return rng_state;
}

void Draft::AppendCopy(DraftSequence& steps, BufferId from, BufferId to) const {
  if (bytes(from) == 0) return;
  steps.push_back({CopyStep(), {from}, {to}, {{from, to}}, 2 * bytes(from)});
}

void Draft::AppendCopies(DraftSequence& steps, BufferIds from, const BufferIds& to) {
  absl::flat_hash_set<BufferId> overwritten;
  for (const BufferId destination : to) overwritten.insert(buffers[destination].same_as);
  for (BufferId& source : from) {
    if (!overwritten.contains(source)) continue;
    const BufferId saved = Temp(bytes(source));
    AppendCopy(steps, std::exchange(source, saved), saved);
  }
  for (size_t i = 0; i < from.size(); ++i) AppendCopy(steps, from[i], to[i]);
}

}  // namespace hlod::plan
