// Counts the instructions of operations and of kernels.
#include "compiler/kernel/costs.h"

namespace hlod {

int64_t OperationCost(Opcode opcode, Type type) {
  const int64_t width = ByteWidth(type) > 4 ? 2 : 1;
  switch (opcode) {
    case Opcode::kRsqrt:
    case Opcode::kSqrt:
    case Opcode::kDivide:
    case Opcode::kExp:
    case Opcode::kExp2:
      return 8 * width * width;
    case Opcode::kAcos:
    case Opcode::kAcosh:
    case Opcode::kAsin:
    case Opcode::kAsinh:
    case Opcode::kAtan:
    case Opcode::kAtanh:
    case Opcode::kCbrt:
    case Opcode::kCosh:
    case Opcode::kErf:
    case Opcode::kExpm1:
    case Opcode::kLog:
    case Opcode::kLog1p:
    case Opcode::kLog2:
    case Opcode::kLogistic:
    case Opcode::kRemainder:
    case Opcode::kSinh:
    case Opcode::kTanh:
      return 16 * width * width;
    case Opcode::kAtan2:
    case Opcode::kCos:
    case Opcode::kPower:
    case Opcode::kSin:
    case Opcode::kTan:
      return 80 * width;
    default:
      return width;
  }
}

int64_t NodeCost(const Graph& graph, const Node& node) {
  if (node.kind == Node::kFma) return OperationCost(Opcode::kAdd, node.type);
  const Type type = graph[node.operands[0]].type;
  using enum Opcode;
  const Opcode opcode = node.opcode;
  if (opcode == kBitcastConvert || opcode == kComplex || opcode == kReal || opcode == kImag)
    return 0;
  if (IsFloat(type) && (opcode == kNegate || opcode == kAbs)) return 0;  // Operands have a flag.
  // A rotation is one instruction, which the left shift has been counted for.
  const auto is = [&](int operand, Opcode wanted) {
    return graph[node.operands[operand]].opcode == wanted;
  };
  if (opcode == kOr && is(0, kShiftLeft) && is(1, kShiftRightLogical)) return -1;
  if (opcode == kConvert && IsInteger(type) && BitWidth(type) <= 16 && IsFloat(node.type)) return 3;
  const bool is_by_constant =
      node.operands[1] != kNoNode && graph[node.operands[1]].kind == Node::kConstant;
  if (IsInteger(type) && (opcode == kDivide || opcode == kRemainder))
    return (is_by_constant ? 4 : 28) * OperationCost(kAdd, type);
  const bool is_coarse =
      type == Type::kF32 && node.immediate == static_cast<int64_t>(Accuracy::kBFloat16);
  if (is_coarse && (opcode == kExp || opcode == kTanh)) return 4;
  return OperationCost(opcode, type);
}

int64_t PointCost(const Kernel& kernel, int64_t access, VariableSet variables) {
  int64_t cost = 0;
  const auto add = [&](VariableSet own, int64_t instructions) {
    if ((own & variables) == variables) cost += instructions;
  };
  for (const NodeId id : kernel.graph.Reachable(Roots(kernel))) {
    const Node& node = kernel.graph[id];
    if (node.kind == Node::kOp || node.kind == Node::kFma)
      add(node.variables, NodeCost(kernel.graph, node));
    if (node.kind == Node::kLoad) add(node.variables, access);
  }
  for (const Store& store : kernel.stores)
    add(kernel.graph.indices().VariablesOf(store.index), access);
  return cost;
}

}  // namespace hlod
