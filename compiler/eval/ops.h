// What each operation computes, grouped by the file that defines it. These are called only for
// results that have elements, and may take the bytes of their operands.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/eval/budget.h"
#include "compiler/hlo/literal.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::eval {

class ElementFunction;
class Interpreter;

// An instruction about to run.
struct Operation {
  const Instruction& instruction;
  std::vector<Literal> operands;
  Interpreter& interpreter;

  Type type() const { return instruction.type(); }
  const Dims& dims() const { return instruction.dims(); }
  int64_t integer(Attr attr) const { return instruction.integer(attr); }
  bool flag(Attr attr) const { return instruction.flag(attr); }
  const Dims& list(Attr attr) const { return instruction.list(attr); }

  Budget& budget() const;
  // A callee that takes and gives scalars.
  ElementFunction& function(int index = 0) const;
  // A tuple of the values if the instruction gives a tuple, else the only one.
  Literal Results(std::vector<Literal> values) const;
  // The tuple that starts an asynchronous operation: the values, then a context of zeros.
  Literal InFlight(std::vector<Literal> values) const;
};

// elementwise.cc. An operand may be a scalar that stands for its broadcast.
StatusOr<Literal> EvalElementwise(Operation& op);

// movement.cc
StatusOr<Literal> EvalBitcast(Operation& op);
StatusOr<Literal> EvalBitcastConvert(Operation& op);
StatusOr<Literal> EvalConcatenate(Operation& op);
StatusOr<Literal> EvalDynamicSlice(Operation& op);
StatusOr<Literal> EvalDynamicUpdateSlice(Operation& op);
StatusOr<Literal> EvalIota(Operation& op);
StatusOr<Literal> EvalPad(Operation& op);
StatusOr<Literal> EvalSlice(Operation& op);

// indexing.cc
StatusOr<Literal> EvalGather(Operation& op);
StatusOr<Literal> EvalScatter(Operation& op);

// reduce.cc
StatusOr<Literal> EvalMap(Operation& op);
StatusOr<Literal> EvalReduce(Operation& op);

// window.cc
StatusOr<Literal> EvalPrefix(Operation& op);
StatusOr<Literal> EvalReduceWindow(Operation& op);
StatusOr<Literal> EvalSelectAndScatter(Operation& op);
StatusOr<Literal> EvalWindows(Operation& op);

// sort.cc
StatusOr<Literal> EvalSort(Operation& op);
StatusOr<Literal> EvalTopK(Operation& op);

// dot.cc and convolution.cc
StatusOr<Literal> EvalDot(Operation& op);
StatusOr<Literal> EvalRaggedDot(Operation& op);
StatusOr<Literal> EvalScaledDot(Operation& op);
StatusOr<Literal> EvalConvolution(Operation& op);

// batch_norm.cc and fft.cc
StatusOr<Literal> EvalBatchNorm(Operation& op);
StatusOr<Literal> EvalFft(Operation& op);

// solver_calls.cc
StatusOr<Literal> EvalCholesky(Operation& op);
StatusOr<Literal> EvalTriangularSolve(Operation& op);
bool IsSolverCall(std::string_view target);
StatusOr<Literal> EvalSolverCall(Operation& op);

// random_bits.cc
StatusOr<Literal> EvalRngBitGenerator(Operation& op);
StatusOr<Literal> EvalThreeFryCall(Operation& op);

// control.cc
StatusOr<Literal> EvalAsyncStart(Operation& op);
StatusOr<Literal> EvalConditional(Operation& op);
StatusOr<Literal> EvalScan(Operation& op);
StatusOr<Literal> EvalWhile(Operation& op);

// collectives.cc and custom_calls.cc
StatusOr<Literal> EvalCollective(Operation& op);
StatusOr<Literal> EvalCustomCall(Operation& op);

}  // namespace hlod::eval
