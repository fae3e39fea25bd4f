// Compiles a scalar computation to steps on registers, and interprets one that is more.
#include "compiler/eval/element_function.h"

#include <algorithm>
#include <cstring>

#include "compiler/eval/elements/strided.h"
#include "compiler/eval/interpreter.h"
#include "support/ranges.h"

namespace hlod::eval {
namespace {

// Past these, a computation is interpreted: inlining calls could multiply its size without end.
constexpr int64_t kMostInstructions = 4096;
constexpr int kDeepestCall = 16;

bool IsScalar(const Shape& shape) { return shape.is_array() && shape.element_count() == 1; }

bool IsCommutativeOpOfParameters(const Computation& computation, const Instruction& root) {
  return Has(root.opcode, kCommutative) && root.opcode != Opcode::kCompare &&
         computation.parameters.size() == 2 &&
         std::ranges::is_permutation(root.operands, computation.parameters);
}

}  // namespace

// Turns a computation into steps. A value is the list of the registers of its leaves.
class ElementCompiler {
 public:
  using Value = std::vector<int64_t>;

  explicit ElementCompiler(ElementFunction& function) : function_(function) {}

  bool Compile(const Computation& computation, const Instruction& root) {
    std::vector<Value> arguments;
    for (const Instruction* parameter : computation.parameters) {
      if (!IsScalar(parameter->shape)) return false;
      arguments.push_back({function_.AddRegister(parameter->type(), false)});
    }
    std::optional<Value> result = Inline(computation, root, arguments, 0);
    if (!result) return false;
    for (const int64_t source : *result) {
      // Writing one output must not change an input that another output is a copy of.
      const bool is_input = source < std::ssize(arguments) && result->size() > 1;
      function_.results_.push_back(is_input ? CopyOf(*computation.parameters[source], source)
                                            : source);
    }
    return true;
  }

 private:
  std::optional<Value> Inline(const Computation& computation, const Instruction& root,
                              const std::vector<Value>& arguments, int depth) {
    instructions_ += root.id + 1;
    if (instructions_ > kMostInstructions || depth > kDeepestCall) return std::nullopt;
    std::vector<bool> needed(root.id + 1);
    needed[root.id] = true;
    for (int64_t id = root.id; id >= 0; --id) {
      if (!needed[id]) continue;
      for (const Instruction* operand : computation.instructions[id]->operands) {
        needed[operand->id] = true;
      }
    }

    std::vector<Value> values(root.id + 1);
    for (int64_t id = 0; id <= root.id; ++id) {
      if (!needed[id]) continue;
      const Instruction& instruction = *computation.instructions[id];
      const auto operands =
          Mapped(instruction.operands, [&](const Instruction* x) { return values[x->id]; });
      std::optional<Value> value = instruction.opcode == Opcode::kParameter
                                       ? arguments[instruction.integer(Attr::kIndex)]
                                       : Translate(instruction, operands, depth);
      if (!value) return std::nullopt;
      values[id] = *std::move(value);
    }
    return values[root.id];
  }

  std::optional<Value> Translate(const Instruction& instruction, const std::vector<Value>& operands,
                                 int depth) {
    switch (instruction.opcode) {
      case Opcode::kCall:
      case Opcode::kFusion:
        return Inline(*instruction.called[0], *instruction.called[0]->root, operands, depth + 1);
      case Opcode::kTuple: {
        Value leaves;
        for (const Value& operand : operands) {
          leaves.insert(leaves.end(), operand.begin(), operand.end());
        }
        return leaves;
      }
      case Opcode::kGetTupleElement: {
        auto first = operands[0].begin();
        for (int64_t i = 0; i < instruction.integer(Attr::kIndex); ++i) {
          first += std::ssize(Leaves(instruction.operands[0]->shape.elements[i]));
        }
        return Value(first, first + std::ssize(Leaves(instruction.shape)));
      }
      default:
        return IsScalar(instruction.shape) ? TranslateScalar(instruction, operands) : std::nullopt;
    }
  }

  std::optional<Value> TranslateScalar(const Instruction& instruction,
                                       const std::vector<Value>& operands) {
    switch (instruction.opcode) {
      case Opcode::kBroadcast:
      case Opcode::kCopy:
      case Opcode::kReshape:
        return operands[0];
      case Opcode::kBitcastConvert:
        if (BitWidth(instruction.type()) != BitWidth(instruction.operands[0]->type()) ||
            BitWidth(instruction.type()) < 8) {
          return std::nullopt;
        }
        return operands[0];
      case Opcode::kConstant:
        if (instruction.literal == nullptr) return std::nullopt;
        return Value{Constant(*instruction.literal)};
      default:
        break;
    }
    if (!Has(instruction.opcode, kElementwise)) return std::nullopt;
    const StatusOr<ElementwiseOp> op = ElementwiseOp::For(instruction);
    if (!op.ok()) return std::nullopt;
    ElementFunction::Step step = {*op, {}, function_.AddRegister(instruction.type(), true)};
    for (size_t i = 0; i < operands.size(); ++i) step.operands[i] = operands[i][0];
    function_.steps_.push_back(step);
    return Value{step.result};
  }

  int64_t Constant(const Literal& scalar) {
    const int64_t index = function_.AddRegister(scalar.type(), true);
    std::ranges::copy(Repeat(scalar, {kBlock}).bytes(), function_.registers_[index].mutable_data());
    return index;
  }

  int64_t CopyOf(Instruction& parameter, int64_t source) {
    const Instruction copy = {
        .opcode = Opcode::kConvert, .shape = parameter.shape, .operands = {&parameter}};
    return TranslateScalar(copy, {{source}})->front();
  }

  ElementFunction& function_;
  int64_t instructions_ = 0;
};

ElementFunction::ElementFunction(const Computation& computation, const Instruction& root,
                                 Interpreter& interpreter)
    : interpreter_(interpreter) {
  if (!ElementCompiler(*this).Compile(computation, root)) {
    interpreted_ = &computation;
    registers_.clear();
    steps_.clear();
  } else if (IsCommutativeOpOfParameters(computation, root)) {
    commutative_op_ = root.opcode;
  }
}

ElementFunction::ElementFunction(Opcode opcode, Type type, Interpreter& interpreter)
    : interpreter_(interpreter), commutative_op_(opcode) {
  steps_.push_back({ElementwiseOp::Binary(opcode, type),
                    {AddRegister(type, false), AddRegister(type, false)},
                    AddRegister(type, false)});
  results_ = {steps_[0].result};
}

int64_t ElementFunction::AddRegister(Type type, bool has_storage) {
  Register& added = registers_.emplace_back(Register{.width = ByteWidth(type)});
  if (has_storage) added.storage.resize(kBlock * added.width / sizeof(Complex));
  added.data = added.mutable_data();
  return std::ssize(registers_) - 1;
}

Status ElementFunction::Apply(const InputPointers& in, const OutputPointers& out, int64_t count) {
  if (!is_compiled()) {
    for (int64_t i = 0; i < count; ++i) RETURN_IF_ERROR(Interpret(in, out, i));
    return OkStatus();
  }
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t lanes = std::min(kBlock, count - start);
    RETURN_IF_ERROR(interpreter_.budget().Spend(lanes * std::max<int64_t>(steps_.size(), 1)));
    RunBlock(in, out, start, lanes);
  }
  return OkStatus();
}

void ElementFunction::RunBlock(const InputPointers& in, const OutputPointers& out, int64_t start,
                               int64_t count) {
  for (size_t i = 0; i < in.size(); ++i) registers_[i].data = in[i] + start * registers_[i].width;
  for (const Step& step : steps_) {
    const auto [a, b, c] = step.operands;
    const LoopInputs operands = {registers_[a].data, registers_[b].data, registers_[c].data};
    Register& result = registers_[step.result];
    if (results_.size() == 1 && results_[0] == step.result) {
      return step.op.Run(operands, out[0] + start * result.width, count);
    }
    step.op.Run(operands, result.mutable_data(), count);
  }
  for (size_t i = 0; i < out.size(); ++i) {
    const Register& result = registers_[results_[i]];
    std::memmove(out[i] + start * result.width, result.data, count * result.width);
  }
}

Status ElementFunction::Interpret(const InputPointers& in, const OutputPointers& out,
                                  int64_t index) {
  std::vector<Literal> arguments;
  for (size_t i = 0; i < in.size(); ++i) {
    const Type type = interpreted_->parameters[i]->type();
    const size_t width = ByteWidth(type);
    arguments.push_back(Literal::FromBytes(type, {}, {in[i] + index * width, width}));
  }
  ASSIGN_OR_RETURN(const Literal result, interpreter_.Run(*interpreted_, std::move(arguments)));
  const std::vector<const Literal*> leaves = Leaves(result);
  for (size_t i = 0; i < out.size(); ++i) {
    const std::string_view bytes = leaves[i]->bytes();
    std::ranges::copy(bytes, out[i] + index * bytes.size());
  }
  return OkStatus();
}

}  // namespace hlod::eval
