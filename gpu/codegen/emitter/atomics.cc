// Uses a native atomic instruction where one fits, and else a loop of compare-and-swap.
#include "gpu/codegen/emitter/atomics.h"

#include <cmath>
#include <optional>
#include <string>

#include "support/format.h"

namespace hlod::codegen {
namespace {

// Looks through the widening and rounding that arithmetic on 16-bit floats is wrapped in.
NodeId Unconverted(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool is_convert = node.kind == Node::kOp && node.opcode == Opcode::kConvert;
  return is_convert ? node.operands[0] : id;
}

// The operation, if the combiner is just one operation on its two parameters.
std::optional<Opcode> SoleOperation(const Graph& graph, const Function& combiner, Type type) {
  const bool is_widened = type == Type::kF16 || type == Type::kBF16;
  const auto strip = [&](NodeId id) { return is_widened ? Unconverted(graph, id) : id; };
  const Node& root = graph[strip(combiner.results[0])];
  if (root.kind != Node::kOp || root.operands[1] == kNoNode || root.operands[2] != kNoNode ||
      root.type != (is_widened ? Type::kF32 : type)) {
    return std::nullopt;
  }
  const std::vector<NodeId> operands = {strip(root.operands[0]), strip(root.operands[1])};
  if (!std::ranges::is_permutation(operands, combiner.parameters)) return std::nullopt;
  return root.opcode;
}

// What follows `red.global.` in the instruction for this operation, if there is one.
std::optional<std::string> NativeForm(Opcode opcode, Type type, int sm) {
  const int bits = BitWidth(type);
  if (IsFloat(type)) {
    const bool exists = bits >= 32 || type == Type::kF16 || (type == Type::kBF16 && sm >= 90);
    if (opcode != Opcode::kAdd || !exists) return std::nullopt;
    return fmt::format("add.{}{}", bits == 16 ? "noftz." : "", Name(type));
  }
  if (!IsInteger(type) || bits < 32) return std::nullopt;
  switch (opcode) {
    case Opcode::kAdd:
      return fmt::format("add.u{}", bits);
    case Opcode::kMaximum:
      return fmt::format("max.{}", Name(type));
    case Opcode::kMinimum:
      return fmt::format("min.{}", Name(type));
    case Opcode::kAnd:
    case Opcode::kOr:
    case Opcode::kXor:
      return fmt::format("{}.b{}", Name(opcode), bits);
    default:
      return std::nullopt;
  }
}

// An element of fewer than 32 bits is swapped as part of the aligned word around it.
void EmitCompareAndSwap(Emitter& emitter, const Function& combiner, Pointer pointer, Value update) {
  IrBuilder& ir = emitter.ir();
  const int bits = 8 * ByteWidth(update.type);
  const Type word = bits == 64 ? Type::kU64 : Type::kU32;
  Value address = ir.Address(pointer);
  Value shift = ir.Integer(word, 0);
  Value others = shift;
  if (bits < 32) {
    shift = ir.Cast(address & 3, word) * 8;
    others = ir.Not(ir.Integer(word, (1 << bits) - 1) << shift);
    address = address & ~int64_t{3};
  }

  const std::string swap =
      fmt::format("mov.b{0} $0, $2;\n\t@$4 atom.global.cas.b{0} $0, [$1], $2, $3;", BitWidth(word));
  // The first swap guesses zero, and if that is wrong it serves as the load. An update that would
  // not change what it found is done, so that zeros and losing maxima do not queue for an element.
  ir.DoWhile(
      {ir.Integer(word, 0), ir.Bits(Type::kPred, 1)},
      [&](const Values& state) -> Values {
        const Value expected = state[0];
        const Value is_guess = state[1];
        const Value element = ir.Join({expected >> shift}, update.type);
        const Value combined = emitter.Call(combiner, {element}, {update})[0];
        const Value wanted = (expected & others) | (ir.Split(combined, word)[0] << shift);
        const Value found =
            ir.Asm(swap, {word}, {address, expected, wanted, is_guess | Ne(wanted, expected)})[0];
        return {found, ir.Bits(Type::kPred, 0), Ne(found, expected)};
      },
      Unrolling::kNever);
}

}  // namespace

void EmitAtomicUpdate(Emitter& emitter, const Function& combiner, Pointer address, Value update) {
  IrBuilder& ir = emitter.ir();
  const int bits = 8 * ByteWidth(update.type);
  const Value raw = ir.Split(update, UnsignedOfWidth(std::max(bits, 16)))[0];
  if (combiner.results[0] == combiner.parameters[1]) {
    ir.Asm(fmt::format("st.relaxed.gpu.global.b{} [$0], $1;", bits), {},
           {ir.Address(address), raw});
    return;
  }
  const std::optional<Opcode> opcode = SoleOperation(emitter.graph(), combiner, update.type);
  const std::optional<std::string> form =
      opcode ? NativeForm(*opcode, update.type, ir.sm()) : std::nullopt;
  if (!form) return EmitCompareAndSwap(emitter, combiner, address, update);

  const auto native = [&] {
    ir.Asm(fmt::format("red.global.{} [$0], $1;", *form), {}, {ir.Address(address), raw});
  };
  if (update.type != Type::kF32) return native();
  // The f32 instruction flushes subnormals. Beside an update of this size a subnormal element would
  // be rounded away anyway, and the sum cannot be subnormal.
  const Value is_tiny =
      Lt(ir.Overloaded("fabs", {update}), ir.Real(Type::kF32, std::ldexp(1, -100)));
  ir.If(ir.Not(is_tiny), native);
  ir.If(is_tiny, [&] { EmitCompareAndSwap(emitter, combiner, address, update); });
}

}  // namespace hlod::codegen
