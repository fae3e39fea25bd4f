// A computation on scalars, such as a reducer or a comparator, applied to many at once. Its
// instructions become steps on registers that each hold a block of elements, so the cost of
// interpreting them is shared by the block.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "compiler/eval/elementwise.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::eval {

class Interpreter;

using InputPointers = absl::InlinedVector<const char*, 8>;
using OutputPointers = absl::InlinedVector<char*, 4>;

class ElementFunction {
 public:
  // Computes `root`, which may be any instruction of `computation` if that has no control flow.
  ElementFunction(const Computation& computation, const Instruction& root,
                  Interpreter& interpreter);
  // The function that is one operation of two operands.
  ElementFunction(Opcode opcode, Type type, Interpreter& interpreter);

  // False if the computation holds more than scalar arithmetic, and is run once an element.
  bool is_compiled() const { return interpreted_ == nullptr; }
  // The opcode, if all that the function does is to combine its two parameters commutatively.
  std::optional<Opcode> commutative_op() const { return commutative_op_; }

  // Takes `count` consecutive elements for each parameter and gives as many for each leaf of the
  // result. An output may equal an input.
  Status Apply(const InputPointers& in, const OutputPointers& out, int64_t count);

 private:
  friend class ElementCompiler;

  struct Register {
    int64_t width;
    std::vector<Complex> storage;  // Complex for its alignment. Empty for a parameter.
    const char* data = nullptr;

    char* mutable_data() { return reinterpret_cast<char*>(storage.data()); }
  };
  struct Step {
    ElementwiseOp op;
    std::array<int64_t, 3> operands;
    int64_t result;
  };

  int64_t AddRegister(Type type, bool has_storage);
  void RunBlock(const InputPointers& in, const OutputPointers& out, int64_t start, int64_t count);
  Status Interpret(const InputPointers& in, const OutputPointers& out, int64_t index);

  Interpreter& interpreter_;
  const Computation* interpreted_ = nullptr;
  std::optional<Opcode> commutative_op_;
  std::vector<Register> registers_;  // The parameters come first.
  std::vector<Step> steps_;
  std::vector<int64_t> results_;
};

}  // namespace hlod::eval
