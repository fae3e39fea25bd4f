// A planned loop seen by itself: the arrays that are left of its buffers once they share memory,
// and its steps as work on those arrays.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "compiler/plan/draft/draft.h"

namespace hlod::plan {

struct LoopArray {
  int64_t bytes = 0;
  std::optional<Type> type;  // Of its elements, or another type of their width.
  bool is_read = false;
  bool is_written = false;
  bool is_written_whole = false;  // By some one piece of work.
  bool has_atomics = false;
  bool steers = false;  // Whether a loop's condition or a branch's selector is in it.
  // Where the draft has it: an array that is only read, or state as the loop leaves it.
  BufferId buffer = kNoBuffer;

  int64_t width() const { return ByteWidth(type.value_or(Type::kU8)); }
};

// What one launch did.
struct LoopWork {
  std::shared_ptr<const Kernel> kernel;  // Its variables are the line and, if any, the term.
  Dims inputs;                           // Numbers of arrays.
  Dims outputs;
  int64_t lines = 1;
  int64_t terms = 1;
  double repeats = 0;  // Roughly how often it is done in each iteration.
};

struct LoopExcerpt {
  struct State {
    int64_t array;
    int64_t source;  // The array that it starts as a copy of.
    Dims dims;
    size_t copy;  // The step that makes that copy.
  };

  std::vector<LoopArray> arrays;
  std::vector<State> state;
  std::vector<LoopWork> work;
  std::vector<Phase> phases;  // Their parts are the work.

  LoopWork Copy(int64_t from, int64_t to) const;
};

// `steps` copy each of the `shapes` into the state of a loop, which is the last of them. Fails if
// the loop has any step but copies, control flow, and kernels that are elementwise or reduce.
StatusOr<LoopExcerpt> ExcerptOf(const Draft& draft, const DraftSequence& steps,
                                const std::vector<Shape>& shapes);

}  // namespace hlod::plan
