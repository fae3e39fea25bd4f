// One elementwise operation on elements of any types: widen, compute, round.
#pragma once

#include <array>
#include <cstdint>

#include "compiler/eval/elements/arithmetic.h"
#include "compiler/eval/elements/conversion.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::eval {

class ElementwiseOp {
 public:
  // For an elementwise instruction; only the types of its operands count, not their dimensions.
  static StatusOr<ElementwiseOp> For(const Instruction& instruction);
  // For add, multiply or another operation of two operands and no attributes, all of one type.
  static ElementwiseOp Binary(Opcode opcode, Type type);

  // `count` is at most kBlock. `out` may equal an input whose elements are as wide.
  void Run(const LoopInputs& in, void* out, int64_t count) const {
    if (converts_) return RunConverting(in, out, count);
    loop_(in, out, count, options_);
  }

 private:
  // The types of a value in memory and in the loop.
  struct Route {
    Type stored;
    Type compute;
  };

  ElementwiseOp(ArithmeticLoop loop, std::span<const Route> operands, Route result);
  static ElementwiseOp Uniform(ArithmeticLoop loop, int64_t arity, Route operand, Route result);
  static ElementwiseOp Arithmetic(Opcode opcode, int64_t arity, Type operand, Type result);
  static ElementwiseOp Compare(const Instruction& instruction);
  static ElementwiseOp ReducePrecision(const Instruction& instruction);
  static ElementwiseOp Choose(const Instruction& instruction);

  void RunConverting(LoopInputs in, void* out, int64_t count) const;

  ArithmeticLoop loop_ = nullptr;
  LoopOptions options_;
  std::array<Conversion, 3> inputs_;
  Conversion output_;
  bool converts_ = false;
};

}  // namespace hlod::eval
