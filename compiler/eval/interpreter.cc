// Steps through a computation's schedule, and accounts for each value's memory and work.
#include "compiler/eval/interpreter.h"

#include <utility>

namespace hlod::eval {
namespace {

// A call is the one thing that takes room on the stack.
constexpr int kDeepestCall = 1000;

// Whether the result is made of values that exist already, or that a callee accounts for.
bool OnlyPassesValuesOn(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kCall:
    case Opcode::kConditional:
    case Opcode::kConstant:
    case Opcode::kCopy:
    case Opcode::kFusion:
    case Opcode::kGetTupleElement:
    case Opcode::kOptBarrier:
    case Opcode::kReshape:
    case Opcode::kTuple:
    case Opcode::kWhile:
      return true;
    default:
      return false;
  }
}

bool MayWriteInPlace(const Instruction& instruction) {
  return Has(instruction.opcode, kElementwise) || instruction.opcode == Opcode::kScatter ||
         instruction.opcode == Opcode::kDynamicUpdateSlice;
}

double ByteSize(const Shape& shape) {
  double bytes = shape.is_array() ? shape.byte_size() : 0;
  for (const Shape& element : shape.elements) bytes += ByteSize(element);
  return bytes;
}

double ElementCount(const Shape& shape) {
  double count = shape.is_array() ? shape.element_count() : 0;
  for (const Shape& element : shape.elements) count += ElementCount(element);
  return count;
}

bool IsEmptyArrays(const Shape& shape) {
  return shape.is_tuple()
             ? !shape.elements.empty() && std::ranges::all_of(shape.elements, IsEmptyArrays)
             : shape.is_array() && shape.element_count() == 0;
}

// The elements that an operation writes. Its own code counts any further work.
double ElementsWritten(const Operation& op) {
  const Opcode opcode = op.instruction.opcode;
  if (opcode == Opcode::kDynamicUpdateSlice || opcode == Opcode::kScatter) {
    if (!op.operands[0].is_shared()) return op.operands[1].element_count();
  }
  return ElementCount(op.instruction.shape);
}

}  // namespace

Budget& Operation::budget() const { return interpreter.budget(); }

ElementFunction& Operation::function(int index) const {
  return interpreter.FunctionOf(*instruction.called[index]);
}

Literal Operation::Results(std::vector<Literal> values) const {
  return instruction.shape.is_tuple() ? Literal::Tuple(std::move(values)) : std::move(values[0]);
}

Literal Operation::InFlight(std::vector<Literal> values) const {
  const std::vector<Shape>& shapes = instruction.shape.elements;
  while (values.size() < shapes.size()) values.push_back(Literal::Zeros(shapes[values.size()]));
  return Literal::Tuple(std::move(values));
}

StatusOr<Literal> Interpreter::Run(const Computation& computation, std::vector<Literal> arguments) {
  if (depth_ > kDeepestCall) {
    return ResourceExhausted("calls nest deeper than the limit of {}", kDeepestCall);
  }
  ++depth_;
  const Schedule& schedule = ScheduleOf(computation);
  std::vector<Literal> values(computation.instructions.size());
  RETURN_IF_ERROR(budget_.Spend(1));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const int32_t id = computation.parameters[i]->id;
    if (!schedule.is_needed[id]) continue;
    values[id] = std::move(arguments[i]);
    budget_.Hold(values[id]);
  }
  arguments.clear();
  for (const Schedule::Step& step : schedule.steps) {
    RETURN_IF_ERROR(ErrorAt(*step.instruction, RunStep(step, values)));
  }
  --depth_;
  budget_.Release(values[schedule.root]);
  return std::move(values[schedule.root]);
}

StatusOr<Literal> Interpreter::Run(const Instruction& instruction, std::vector<Literal> operands) {
  Operation op = {instruction, std::move(operands), *this};
  StatusOr<Literal> result = Execute(op);
  return result.ok() ? std::move(result) : ErrorAt(instruction, result.status());
}

Status Interpreter::RunStep(const Schedule::Step& step, std::vector<Literal>& values) {
  const Instruction& instruction = *step.instruction;
  Literal& result = values[instruction.id];
  if (instruction.opcode == Opcode::kGetTupleElement) {
    // Copying the whole tuple for each element would take quadratic time.
    const auto [id, is_last] = step.operands[0];
    result = values[id].elements()[instruction.integer(Attr::kIndex)];
    budget_.Hold(result);
    if (is_last) budget_.Release(std::exchange(values[id], {}));
    return OkStatus();
  }

  // Operands that are about to die still take room, unless the result can take their place.
  if (!OnlyPassesValuesOn(instruction) && !MayWriteInPlace(instruction)) {
    RETURN_IF_ERROR(budget_.Fit(ByteSize(instruction.shape)));
  }
  Operation op = {instruction, {}, *this};
  op.operands.reserve(step.operands.size());
  for (const auto [id, is_last] : step.operands) {
    if (is_last) budget_.Release(values[id]);
    op.operands.push_back(is_last ? std::exchange(values[id], {}) : values[id]);
  }
  ASSIGN_OR_RETURN(result, Execute(op));
  budget_.Hold(result);
  return OkStatus();
}

StatusOr<Literal> Interpreter::Execute(Operation& op) {
  const Shape& shape = op.instruction.shape;
  if (IsEmptyArrays(shape)) return Literal::Zeros(shape);
  if (OnlyPassesValuesOn(op.instruction)) {
    RETURN_IF_ERROR(budget_.Spend(1 + shape.elements.size()));
  } else {
    RETURN_IF_ERROR(budget_.Fit(ByteSize(shape)));
    RETURN_IF_ERROR(budget_.Spend(1 + ElementsWritten(op)));
  }
  return Dispatch(op);
}

void Interpreter::Forget(const Module& module) {
  for (const auto& computation : module.computations) {
    schedules_.erase(computation.get());
    functions_.erase(computation.get());
  }
}

const Schedule& Interpreter::ScheduleOf(const Computation& computation) {
  std::unique_ptr<Schedule>& schedule = schedules_[&computation];
  if (schedule == nullptr) schedule = std::make_unique<Schedule>(MakeSchedule(computation));
  return *schedule;
}

ElementFunction& Interpreter::FunctionOf(const Computation& computation) {
  std::unique_ptr<ElementFunction>& function = functions_[&computation];
  if (function == nullptr) {
    function = std::make_unique<ElementFunction>(computation, *computation.root, *this);
  }
  return *function;
}

}  // namespace hlod::eval
