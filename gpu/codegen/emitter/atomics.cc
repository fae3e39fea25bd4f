// Uses a native atomic instruction where one fits, and else a loop of compare-and-swap.
#include "gpu/codegen/emitter/atomics.h"

#include <cmath>
#include <string>

#include "compiler/kernel/scatters.h"
#include "support/format.h"

namespace hlod::codegen {
namespace {

bool IsShared(Value address) { return address.type == Type::kU32; }

// The modifiers of an access that may meet those of other threads.
std::string_view Relaxed(Value address) {
  return IsShared(address) ? "relaxed.cta.shared" : "relaxed.gpu.global";
}

std::string_view SpaceOf(Value address) { return IsShared(address) ? "shared" : "global"; }

// The updates' bits in registers. Several that are narrower than a word fill whole ones.
Values Packed(IrBuilder& ir, const Values& updates) {
  const int bits = 8 * ByteWidth(updates[0].type);
  const int packed_bits = std::max<int>(bits, std::min<int>(bits * updates.size(), 32));
  const Type word = UnsignedOfWidth(std::max(packed_bits, 16));
  const size_t in_word = packed_bits / bits;
  Values words;
  for (size_t i = 0; i < updates.size(); ++i) {
    const Value part = ir.Split(updates[i], word)[0];
    if (i % in_word == 0) {
      words.push_back(part);
    } else {
      words.back() = words.back() | (part << (i % in_word * bits));
    }
  }
  return words;
}

// `instruction[.vN].type [address], words`.
void EmitWithWords(IrBuilder& ir, std::string_view instruction, std::string_view type,
                   Value address, Values words) {
  std::string list = "$1";
  for (size_t i = 2; i <= words.size(); ++i) list += fmt::format(", ${}", i);
  const std::string text = words.size() == 1 ? fmt::format("{}.{} [$0], $1;", instruction, type)
                                             : fmt::format("{}.v{}.{} [$0], {{{}}};", instruction,
                                                           words.size(), type, list);
  words.insert(words.begin(), address);
  ir.Asm(text, {}, words);
}

void EmitStore(IrBuilder& ir, Value address, const Values& updates) {
  const Values words = Packed(ir, updates);
  const size_t bits = 8 * updates.size() * ByteWidth(updates[0].type) / words.size();
  EmitWithWords(ir, fmt::format("st.{}", Relaxed(address)), fmt::format("b{}", bits), address,
                words);
}

void EmitInstruction(IrBuilder& ir, Opcode opcode, Value address, const Values& updates) {
  const Type type = updates[0].type;
  std::string operation = opcode == Opcode::kMaximum   ? "max"
                          : opcode == Opcode::kMinimum ? "min"
                                                       : std::string(Name(opcode));
  std::string suffix(Name(type));
  if (BitWidth(type) == 16) {
    operation += ".noftz";
    if (updates.size() > 1) suffix += "x2";
  } else if (IsInteger(type) && opcode != Opcode::kMaximum && opcode != Opcode::kMinimum) {
    suffix[0] = opcode == Opcode::kAdd ? 'u' : 'b';
  }
  EmitWithWords(ir, fmt::format("red.{}.{}", SpaceOf(address), operation), suffix, address,
                Packed(ir, updates));
}

// Floats without their sign bit are ordered as signed integers are, above all those with it, and
// those with it in the reverse order of unsigned integers. A NaN wins if it has the sign of the
// side that wins, which an update can be given. One that is in memory may have either, so each
// update looks first. That also spares most of them their atomic.
void EmitOrderedBits(IrBuilder& ir, Opcode opcode, Value address, Value update) {
  const int bits = BitWidth(update.type);
  const bool is_maximum = opcode == Opcode::kMaximum;
  const Type word = SignedOfWidth(bits);
  const std::string load = fmt::format("ld.{}.b{} $0, [$1];", Relaxed(address), bits);
  const Value seen = ir.Bitcast(ir.Asm(load, {word}, {address})[0], update.type);
  const Value loses = is_maximum ? Lt(update, seen) : Gt(update, seen);
  const Value matters = Eq(seen, seen) & ir.Not(loses);

  const uint64_t nan = ~uint64_t{0} >> (64 - bits + (is_maximum ? 1 : 0));
  const Value raw = Select(Eq(update, update), ir.Bitcast(update, word), ir.Bits(word, nan));
  ir.Asm(
      fmt::format("@$2 red.{0}.{1}.s{3} [$0], $1;\n\t@$3 red.{0}.{2}.u{3} [$0], $1;",
                  SpaceOf(address), is_maximum ? "max" : "min", is_maximum ? "min" : "max", bits),
      {}, {address, raw, matters & Ge(raw, 0), matters & Lt(raw, 0)});
}

// An element of fewer than 32 bits is swapped as part of the aligned word around it.
void EmitCompareAndSwap(Emitter& emitter, const Function& combiner, Value address, Value update) {
  IrBuilder& ir = emitter.ir();
  const int bits = 8 * ByteWidth(update.type);
  const Type word = bits == 64 ? Type::kU64 : Type::kU32;
  Value shift = ir.Integer(word, 0);
  Value others = shift;
  if (bits < 32) {
    shift = ir.Cast(address & 3, word) * 8;
    others = ir.Not(ir.Integer(word, (1 << bits) - 1) << shift);
    address = address & ~int64_t{3};
  }

  const std::string swap =
      fmt::format("mov.b{0} $0, $2;\n\t@$4 atom.{1}.cas.b{0} $0, [$1], $2, $3;", BitWidth(word),
                  SpaceOf(address));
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

// In global memory the f32 instruction flushes subnormals. Beside an update that is not tiny a
// subnormal element would be rounded away anyway, and the sum cannot be subnormal.
void EmitSumOfFloats(Emitter& emitter, const Function& combiner, Value address,
                     const Values& updates) {
  IrBuilder& ir = emitter.ir();
  Value has_tiny = ir.Bits(Type::kPred, 0);
  for (const Value update : updates) {
    has_tiny =
        has_tiny | Lt(ir.Overloaded("fabs", {update}), ir.Real(Type::kF32, std::ldexp(1, -100)));
  }
  ir.If(ir.Not(has_tiny), [&] { EmitInstruction(ir, Opcode::kAdd, address, updates); });
  ir.If(has_tiny, [&] {
    if (updates.size() == 1) return EmitCompareAndSwap(emitter, combiner, address, updates[0]);
    const auto in_turn = [&](const Values& state) -> Values {
      const Value lane = state[0];
      Value update = updates[0];
      for (size_t i = 1; i < updates.size(); ++i) update = Select(Eq(lane, i), updates[i], update);
      EmitSumOfFloats(emitter, combiner, address + ir.Cast(lane * 4, address.type), {update});
      return {lane + 1, Lt(lane + 1, updates.size())};
    };
    ir.DoWhile({ir.Integer(Type::kU32, 0)}, in_turn, Unrolling::kNever);
  });
}

}  // namespace

void EmitAtomicUpdate(Emitter& emitter, const Function& combiner, Pointer pointer,
                      const Values& updates) {
  IrBuilder& ir = emitter.ir();
  const Value address = ir.Address(pointer);
  const Atomic atomic = AtomicOf(emitter.graph(), combiner, ir.sm());
  switch (atomic.form) {
    case Atomic::kStore:
      return EmitStore(ir, address, updates);
    case Atomic::kInstruction:
      if (updates[0].type == Type::kF32 && !IsShared(address))
        return EmitSumOfFloats(emitter, combiner, address, updates);
      return EmitInstruction(ir, atomic.opcode, address, updates);
    case Atomic::kOrderedBits:
      return EmitOrderedBits(ir, atomic.opcode, address, updates[0]);
    case Atomic::kSwap:
      return EmitCompareAndSwap(emitter, combiner, address, updates[0]);
  }
}

}  // namespace hlod::codegen
