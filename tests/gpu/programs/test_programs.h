// Launch plans written by hand, so that the runtime is tested apart from the compiler.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/artifact/artifact.h"

namespace hlod {

class TestProgram {
 public:
  using Buffers = std::initializer_list<uint32_t>;
  using Steps = std::initializer_list<launch::Step>;

  TestProgram() { plan.set_sm(80); }

  // Each returns a position in the plan's buffers. `text` is a shape, as in HLO.
  uint32_t Parameter(std::string_view text);
  uint32_t Result(std::string_view text);
  uint32_t Temp(uint64_t bytes);
  uint32_t State(uint64_t bytes);
  uint32_t Constant(int32_t value);
  uint32_t AddBuffer(launch::Buffer::Space space, uint32_t slot, uint64_t offset, uint64_t bytes);

  // Kernels on s32 scalars. The result may be one of the operands. From sm_90 on they start early.
  launch::Step Add(uint32_t sum, uint32_t a, uint32_t b);
  launch::Step Less(uint32_t predicate, uint32_t a, uint32_t b);
  // Any other: `body` finds the operands in %a and %b, and the result's address in %at.
  launch::Step Kernel(std::string_view body, uint32_t out, uint32_t a, uint32_t b);

  static launch::Step Step(Buffers inputs, Buffers outputs);
  static launch::Step Copy(uint32_t to, uint32_t from);
  static launch::Step Repeat(int64_t count, Steps body);
  static launch::Step While(uint32_t predicate, Steps condition, Steps body);
  static launch::Step Branch(uint32_t selector, std::initializer_list<Steps> branches);
  static launch::Step Infeed(uint32_t to, std::string_view shape, const std::string& queue);
  static launch::Step Outfeed(uint32_t from, std::string_view shape, const std::string& queue);
  // Of the handler of `target`, on s32 scalars.
  static launch::Step Call(const std::string& target, uint32_t result, uint32_t operand);

  void Do(Steps steps);
  // A cubin is `cubin_prefix` and then the PTX, or is absent if the prefix is empty.
  StatusOr<std::string> Write(std::string_view cubin_prefix = "") const;

  launch::Plan plan;

 private:
  std::vector<std::string> ptx_;
  std::string constants_;
};

// s32[] n -> s32[]: 1 + 2 + ... + n, in a loop whose count depends on the data.
TestProgram SumUpTo();
// s32[] i or pred[] -> s32[]: 10 more than the number of the branch that ran.
TestProgram WhichBranch(std::string_view selector_shape);
// s32[] x -> s32[]: count * x, in a counted loop.
TestProgram Times(int64_t count);
// s32[] x -> s32[]: three times over, x = 4 * f(4 * x), where `f` is a handler's.
TestProgram AroundACall();

}  // namespace hlod
