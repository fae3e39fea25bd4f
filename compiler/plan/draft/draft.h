// A plan whose buffers have no addresses yet. Every value has a buffer of its own, and explicit
// copies put it where a loop, an update or the caller needs it. AssignBuffers removes most of them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "compiler/hlo/literal.h"
#include "compiler/kernel/kernel.h"
#include "compiler/launch/launch_plan.pb.h"

namespace hlod::plan {

using BufferId = int32_t;
using BufferIds = std::vector<BufferId>;
inline constexpr BufferId kNoBuffer = -1;

struct DraftBuffer {
  int64_t bytes = 0;
  launch::Buffer::Space space = launch::Buffer::TEMP;
  int64_t slot = 0;
  int64_t offset = 0;
  bool is_reusable = true;       // Whether other values may take its memory while it is dead.
  BufferId same_as = kNoBuffer;  // An earlier buffer whose memory it has in any case.
  std::shared_ptr<const Literal> value;  // Of a constant.
};

struct DraftStep;
using DraftSequence = std::vector<DraftStep>;

struct DraftStep {
  launch::Step step;  // The action and the traffic.
  BufferIds inputs;
  BufferIds outputs;
  // An input and an output that may be the same memory, as each thread reads before it writes.
  std::vector<std::pair<BufferId, BufferId>> shareable;

  std::shared_ptr<const Kernel> kernel;
  std::string description;  // Of the kernel.

  // A loop's condition and body, or the branches.
  std::vector<DraftSequence> nested;
  // What a loop's iterations start from. Its `outputs` are what they end with, in the same memory.
  BufferIds state;
  // If the loop goes on while any of these preds is true, and leaves the rows of the others alone.
  BufferId running_rows = kNoBuffer;
  // Of a kernel that runs a whole loop: the steps that it stands for.
  std::shared_ptr<const DraftSequence> as_launches;
};

class Draft {
 public:
  BufferId Add(DraftBuffer buffer);
  BufferId Temp(int64_t bytes) { return Add({.bytes = bytes}); }
  BufferId SameAs(BufferId buffer);
  BufferId Constant(std::shared_ptr<const Literal> value);
  BufferId RngState(int64_t bytes);
  int64_t bytes(BufferId buffer) const { return buffers[buffer].bytes; }

  // Adds nothing for an empty array.
  void AppendCopy(DraftSequence& steps, BufferId from, BufferId to) const;
  // Copies all at once: a source may be in the memory of a destination.
  void AppendCopies(DraftSequence& steps, BufferIds from, const BufferIds& to);

  std::vector<DraftBuffer> buffers;
  BufferId rng_state = kNoBuffer;
};

// Every buffer in scratch memory starts at a multiple of this.
inline constexpr int64_t kBufferAlignment = 256;

}  // namespace hlod::plan
