// Makes the nodes of constants, elementwise operations and scalar computations.
#include "compiler/plan/kernels/scalar_ops.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace hlod::plan {
namespace {

// Whether the operation works on an element's bits as they are.
bool KeepsType(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kBitcastConvert:
    case Opcode::kConvert:
    case Opcode::kImag:
    case Opcode::kReal:
    case Opcode::kSelect:
      return true;
    case Opcode::kCompare:
      return instruction.flag(Attr::kTotalOrder);
    case Opcode::kReducePrecision:
      return Info(instruction.type()).non_finite == NonFinite::kIeee;
    default:
      return false;
  }
}

int64_t Immediate(const Instruction& instruction, Accuracy accuracy) {
  const auto field = [&](Attr attr) { return static_cast<int32_t>(instruction.integer(attr)); };
  // A field that is not narrowed stays whole, also where the operation works in a wider type.
  const auto width = [&](Attr attr, int own) {
    return instruction.integer(attr) < own ? field(attr) : 64;
  };
  const TypeInfo& info = Info(instruction.type());
  switch (instruction.opcode) {
    case Opcode::kCompare:
      return std::bit_cast<int64_t>(Comparison{field(Attr::kDirection), field(Attr::kTotalOrder)});
    case Opcode::kReducePrecision:
      return std::bit_cast<int64_t>(
          ReducedPrecision{width(Attr::kExponentBits, info.exponent_bits),
                           width(Attr::kMantissaBits, info.mantissa_bits)});
    default:
      return static_cast<int64_t>(accuracy);
  }
}

NodeId Fma(Graph& graph, NodeId a, NodeId b, NodeId c) {
  return graph.Add({.kind = Node::kFma, .type = graph[a].type, .operands = {a, b, c}});
}

// a * b + c in f32, for operands from a narrower type. An inexact result is made odd, so that
// rounding it to that type gives what rounding once would.
NodeId FmaRoundedToOdd(Graph& graph, NodeId a, NodeId b, NodeId c) {
  using enum Opcode;
  const auto unary = [&](Opcode opcode, NodeId x) {
    return graph.Op(opcode, Type::kF32, std::array{x});
  };
  const NodeId sum = Fma(graph, a, b, c);
  // Taking the sum from the larger term is exact.
  const NodeId product_is_larger =
      graph.Compare(Direction::kGe, unary(kAbs, graph.Binary(kMultiply, a, b)), unary(kAbs, c));
  const NodeId dropped =
      graph.Select(product_is_larger, graph.Binary(kAdd, Fma(graph, a, b, unary(kNegate, sum)), c),
                   Fma(graph, a, b, graph.Binary(kSubtract, c, sum)));
  const NodeId zero = graph.Zero(Type::kF32);
  const NodeId outward =
      graph.Select(graph.Compare(Direction::kLt, sum, zero), unary(kNegate, dropped), dropped);

  const NodeId one = graph.Constant(Type::kU32, 1);
  NodeId bits = graph.Op(kBitcastConvert, Type::kU32, std::array{sum});
  bits = graph.Select(graph.Compare(Direction::kLt, outward, zero),
                      graph.Binary(kSubtract, bits, one), bits);
  bits = graph.Select(graph.Compare(Direction::kGt, unary(kAbs, dropped), zero),
                      graph.Binary(kOr, bits, one), bits);
  return graph.Op(kBitcastConvert, Type::kF32, std::array{bits});
}

// The hardware's division multiplies by this too, but would have to find it in every thread.
std::optional<NodeId> Reciprocal(Graph& graph, NodeId divisor) {
  const Node& node = graph[divisor];
  if (node.kind != Node::kConstant || ComputeType(node.type) != Type::kF32) return std::nullopt;
  const auto reciprocal = static_cast<float>(1 / DecodeFloat(node.type, node.immediate));
  if (!std::isnormal(reciprocal)) return std::nullopt;
  return graph.Constant(Type::kF32, std::bit_cast<uint32_t>(reciprocal));
}

}  // namespace

NodeId ConstantNode(Graph& graph, const Literal& scalar) {
  const Type part = RealPart(scalar.type());
  const auto part_at = [&](int number) {
    uint64_t bits = 0;
    std::memcpy(&bits, scalar.bytes().data() + number * ByteWidth(part), ByteWidth(part));
    return graph.Constant(part, bits);
  };
  if (!IsComplex(scalar.type())) return part_at(0);
  return graph.Op(Opcode::kComplex, scalar.type(), std::array{part_at(0), part_at(1)});
}

NodeId ElementwiseNode(Graph& graph, const Instruction& instruction,
                       std::span<const NodeId> operands, Accuracy accuracy) {
  const Type type = instruction.type();
  const int64_t immediate = Immediate(instruction, accuracy);
  if (KeepsType(instruction)) return graph.Op(instruction.opcode, type, operands, immediate);

  std::array<NodeId, 3> wide;
  for (size_t i = 0; i < operands.size(); ++i) {
    wide[i] = graph.Convert(operands[i], ComputeType(graph[operands[i]].type));
  }
  if (instruction.opcode == Opcode::kFma) {
    const auto fma = BitWidth(type) < 32 ? FmaRoundedToOdd : Fma;
    return graph.Convert(fma(graph, wide[0], wide[1], wide[2]), type);
  }
  if (instruction.opcode == Opcode::kDivide && accuracy != Accuracy::kFull) {
    if (const std::optional<NodeId> factor = Reciprocal(graph, operands[1]))
      return graph.Convert(
          graph.Op(Opcode::kMultiply, Type::kF32, std::array{wide[0], *factor}, immediate), type);
  }
  const NodeId result =
      instruction.opcode == Opcode::kClamp
          ? graph.Binary(Opcode::kMinimum, graph.Binary(Opcode::kMaximum, wide[1], wide[0]),
                         wide[2])
          : graph.Op(instruction.opcode, ComputeType(type), std::span(wide).first(operands.size()),
                     immediate);
  return graph.Convert(result, type);
}

std::vector<NodeId> Apply(Graph& graph, const Computation& computation,
                          std::span<const NodeId> arguments, Accuracy accuracy) {
  std::vector<NodeId> nodes(computation.instructions.size(), kNoNode);
  const auto operands_of = [&](const Instruction& instruction) {
    std::vector<NodeId> operands;
    operands.reserve(instruction.operands.size());
    for (const Instruction* operand : instruction.operands) operands.push_back(nodes[operand->id]);
    return operands;
  };
  for (const auto& instruction : computation.instructions) {
    if (instruction->opcode == Opcode::kParameter) {
      nodes[instruction->id] = arguments[instruction->integer(Attr::kIndex)];
    } else if (instruction->opcode == Opcode::kConstant) {
      nodes[instruction->id] = ConstantNode(graph, *instruction->literal);
    } else if (instruction->opcode != Opcode::kTuple) {
      nodes[instruction->id] =
          ElementwiseNode(graph, *instruction, operands_of(*instruction), accuracy);
    }
  }
  const Instruction& root = *computation.root;
  return root.opcode == Opcode::kTuple ? operands_of(root) : std::vector{nodes[root.id]};
}

Function FunctionOf(Graph& graph, const Computation& computation) {
  Function function;
  for (const Instruction* parameter : computation.parameters) {
    function.parameters.push_back(graph.Given(parameter->type(), 0));
  }
  function.results = Apply(graph, computation, function.parameters);
  return function;
}

}  // namespace hlod::plan
