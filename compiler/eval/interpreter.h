// Runs computations, an instruction at a time, and keeps what one evaluation shares among them.
#pragma once

#include <memory>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/eval/budget.h"
#include "compiler/eval/element_function.h"
#include "compiler/eval/ops.h"
#include "compiler/eval/schedule.h"
#include "compiler/hlo/module.h"
#include "support/status.h"

namespace hlod::eval {

// After an error, an interpreter is of no further use.
class Interpreter {
 public:
  // Unless `is_only_replica`, whatever tells replicas apart is refused.
  Interpreter(const EvalLimits& limits, bool is_only_replica)
      : budget_(limits), is_only_replica_(is_only_replica) {}

  StatusOr<Literal> Run(const Computation& computation, std::vector<Literal> arguments);
  StatusOr<Literal> Run(const Instruction& instruction, std::vector<Literal> operands);

  ElementFunction& FunctionOf(const Computation& computation);
  // Drops what was prepared for the computations of a module that is about to be destroyed.
  void Forget(const Module& module);
  Budget& budget() { return budget_; }
  bool is_only_replica() const { return is_only_replica_; }

 private:
  const Schedule& ScheduleOf(const Computation& computation);
  Status RunStep(const Schedule::Step& step, std::vector<Literal>& values);
  StatusOr<Literal> Execute(Operation& op);

  Budget budget_;
  bool is_only_replica_;
  int depth_ = 0;
  absl::flat_hash_map<const Computation*, std::unique_ptr<Schedule>> schedules_;
  absl::flat_hash_map<const Computation*, std::unique_ptr<ElementFunction>> functions_;
};

// Computes an operation. dispatch.cc has the one switch over all opcodes.
StatusOr<Literal> Dispatch(Operation& op);

}  // namespace hlod::eval
