// A plan whose buffers have no addresses yet. Every value has a buffer of its own, and explicit
// copies put it where a loop, an update or the caller needs it. AssignBuffers removes most of them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/hlo/literal.h"
#include "compiler/hlo/module.h"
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
  bool is_uninitialized = false;         // Whether it may be read before it is written.
  // For people. Both are empty for memory that holds no value of the module.
  std::string_view name;
  const Shape* shape = nullptr;
};

struct DraftStep;
using DraftSequence = std::vector<DraftStep>;

struct CopyStep {};

struct KernelStep {
  KernelStep(Kernel kernel, Dims extents);

  std::string description;
  std::shared_ptr<const Kernel> kernel;
  Dims extents;  // Of its variables.
  // Of a kernel that runs a whole loop: the steps that it stands for.
  std::shared_ptr<const DraftSequence> as_launches;
};

// The step's one input is the condition's result, unless there is a trip count.
struct LoopStep {
  std::optional<int64_t> trip_count;
  DraftSequence condition;
  DraftSequence body;
  // What the iterations start from. The step's outputs are what they end with, in the same memory.
  BufferIds state;
  // If the loop goes on while any of these preds is true, and leaves the rows of the others alone.
  BufferId running_rows = kNoBuffer;
  std::string why_not_resident;
};

// The step's one input selects a branch, which writes twins of the step's outputs.
struct BranchStep {
  std::vector<DraftSequence> branches;
  // What the branches may overwrite. Only one of them runs, so each gets twins of its own.
  BufferIds state;
  std::vector<BufferIds> twins;  // For each branch.
};

// A library call, a collective, a feed or the like, which is no concern of the later stages. Only
// its action is set.
using RuntimeStep = launch::Step;

struct DraftStep {
  template <typename Action>
  const Action* as() const {
    return std::get_if<Action>(&action);
  }
  // A loop's condition and body, or the branches.
  std::vector<const DraftSequence*> nested() const;

  std::variant<CopyStep, KernelStep, LoopStep, BranchStep, RuntimeStep> action;
  BufferIds inputs;
  BufferIds outputs;
  // An input and an output that may be the same memory, as each thread reads before it writes.
  std::vector<std::pair<BufferId, BufferId>> shareable;
  int64_t bytes_moved = 0;
  std::vector<int32_t> origins;  // When profiling: see Instruction::origin.
};

class Draft {
 public:
  BufferId Add(DraftBuffer buffer);
  BufferId Temp(int64_t bytes) { return Add({.bytes = bytes}); }
  // Scratch memory for a leaf of the instruction.
  BufferId Holding(const Instruction& value, const Shape& leaf) {
    return Add({.bytes = leaf.byte_size(), .name = value.name(), .shape = &leaf});
  }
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
