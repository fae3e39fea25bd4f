// Turns one PTX instruction into operations. The function for its opcode takes the modifiers and
// operands that it understands, and any that are left over refuse the instruction. After a refusal
// every method still returns something harmless, so those functions need not check for errors.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <absl/container/inlined_vector.h>

#include "gpu/emulator/ptx/program.h"
#include "gpu/emulator/ptx/program_builder.h"
#include "gpu/emulator/ptx/syntax.h"
#include "support/status.h"

namespace hlod::emulator {

using Regs = absl::InlinedVector<Reg, 8>;

// Loads, stores and conversions accept registers that are wider than their type.
enum class Fit : uint8_t { kExact, kAtLeast };

class Decoder {
 public:
  Decoder(const Statement& statement, ProgramBuilder& builder);

  std::string_view opcode() const { return opcode_; }
  uint32_t used_bytes() const { return statement_.used_bytes; }
  ProgramBuilder& builder() { return builder_; }

  bool Take(std::string_view modifier);
  // The position of the choice that is present, or -1.
  int TakeOneOf(std::initializer_list<std::string_view> choices);
  int RequireOneOf(std::initializer_list<std::string_view> choices);
  void Require(std::string_view modifier) { RequireOneOf({modifier}); }
  DataType TakeType();
  bool HasFloatType() const;

  int operand_count() const { return statement_.operands.size(); }
  const Operand& operand(int index);
  // The terms of an operand that must have `count` of them.
  std::span<const Term> Terms(int index, int count);

  Reg Source(const Term& term, DataType type, Fit fit = Fit::kExact);
  Reg Source(int index, DataType type, Fit fit = Fit::kExact) {
    return Source(Terms(index, 1)[0], type, fit);
  }
  Regs Sources(int index, int count, DataType type, Fit fit = Fit::kExact);
  // An operand that must be a number up to `limit`.
  int Literal(int index, int limit);

  // Stores a value of `type`, extending it if the register is wider.
  void Set(const Term& term, DataType type, Reg value, Fit fit = Fit::kExact);
  void Set(int index, DataType type, Reg value, Fit fit = Fit::kExact) {
    Set(Terms(index, 1)[0], type, value, fit);
  }
  void SetAll(int index, DataType type, std::span<const Reg> values, Fit fit = Fit::kExact);
  void Move(Reg destination, Reg value);

  Reg Temporary(bool wide) { return builder_.NewRegisters(wide, 1); }
  Regs Temporaries(int count, bool wide);
  Reg Constant(uint64_t bits, bool wide = false) { return builder_.Constant(wide, bits); }
  Operation& Emit(Handler handler, std::span<const Reg> outputs, std::span<const Reg> inputs) {
    return builder_.Emit(handler, outputs, inputs);
  }
  // Emits an operation with one output, and returns that.
  Reg Compute(Handler handler, bool wide, std::initializer_list<Reg> inputs, int immediate = 0);

  void Refuse(std::string_view why);
  void RefuseUnless(bool valid, std::string_view why = "this form is not known") {
    if (!valid) Refuse(why);
  }
  Status Finish();

 private:
  bool CheckRegister(const Term& term, DataType type, Fit fit);

  const Statement& statement_;
  ProgramBuilder& builder_;
  std::string_view opcode_;
  absl::InlinedVector<std::string_view, 8> modifiers_;
  const uint32_t first_temporary_;
  const size_t first_operation_;
  int operands_used_ = 0;
  std::string refusal_;
};

// A number's bits as a value of `type`, if it can be one.
std::optional<uint64_t> LiteralBits(const Term& term, DataType type);

Status DecodeStatement(const Statement& statement, ProgramBuilder& builder);

}  // namespace hlod::emulator
