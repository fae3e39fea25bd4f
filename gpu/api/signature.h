// A plan's parameters, results and calls as the C interface shows them, and the way back from the
// caller's buffers to the plan's slots.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/hlo/shape.h"
#include "gpu/runtime/program.h"
#include "hlod/hlod.h"

namespace hlod::api {

// The memory of one run, checked.
struct Binding {
  struct Copy {
    DeviceSpan to;
    DeviceSpan from;
  };

  RunBuffers buffers;
  // The plan computes a result in its donor's memory, so an argument that the caller keeps is first
  // copied to the result's buffer, which then stands in for it.
  std::vector<Copy> copies;
};

class Signature {
 public:
  // `plan` outlives it.
  explicit Signature(const launch::Plan& plan);
  Signature(const Signature&) = delete;

  const std::vector<hlod_array>& parameters() const { return parameters_; }
  const std::vector<hlod_array>& results() const { return results_; }
  const std::vector<hlod_call>& calls() const { return calls_; }
  // `call` is one of the plan's.
  const hlod_call& Describe(const launch::Call& call) const { return calls_[numbers_.at(&call)]; }

  StatusOr<Binding> Bind(std::span<const hlod_buffer> arguments,
                         std::span<const hlod_buffer> results, DeviceSpan scratch) const;

 private:
  hlod_array Describe(const Shape& shape);
  void AddCall(const launch::Call& call);
  Status Check(std::span<const hlod_buffer> arguments, std::span<const hlod_buffer> results,
               DeviceSpan scratch) const;

  const launch::Plan& plan_;
  const size_t parameter_slots_;
  const size_t result_slots_;
  // What the arrays point to.
  std::deque<std::string> strings_;
  std::deque<Dims> lists_;
  std::deque<hlod_array> call_arrays_;
  std::deque<std::vector<hlod_array*>> call_lists_;
  std::vector<hlod_array> parameters_;
  std::vector<hlod_array> results_;
  std::vector<hlod_call> calls_;
  std::map<const launch::Call*, size_t> numbers_;
};

}  // namespace hlod::api
