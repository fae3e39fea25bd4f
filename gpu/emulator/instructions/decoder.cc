// Looks an opcode up among the families, and checks operands against their types.
#include "gpu/emulator/instructions/decoder.h"

#include <algorithm>
#include <array>
#include <bit>

#include <absl/container/flat_hash_map.h>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/values.h"

namespace hlod::emulator {
namespace {

// Opcodes such as `add` have one meaning for integers and another for floating point.
struct Meanings {
  DecodeFunction usual = nullptr;
  DecodeFunction floating = nullptr;
};

const absl::flat_hash_map<std::string_view, Meanings>& InstructionSet() {
  static const auto kSet = [] {
    absl::flat_hash_map<std::string_view, Meanings> set;
    for (const auto family : {IntegerInstructions(), BitInstructions(), ComparisonInstructions(),
                              ConversionInstructions(), MemoryInstructions(), ControlInstructions(),
                              WarpInstructions(), MatrixInstructions(), AsyncCopyInstructions(),
                              BulkCopyInstructions(), WarpgroupInstructions()}) {
      for (const auto& [opcode, decode] : family) set[opcode].usual = decode;
    }
    for (const auto& [opcode, decode] : FloatInstructions()) set[opcode].floating = decode;
    return set;
  }();
  return kSet;
}

}  // namespace

Decoder::Decoder(const Statement& statement, ProgramBuilder& builder)
    : statement_(statement),
      builder_(builder),
      first_temporary_(builder.program().rows),
      first_operation_(builder.program().operations.size()) {
  std::string_view rest = statement.mnemonic;
  opcode_ = rest.substr(0, rest.find('.'));
  for (rest.remove_prefix(opcode_.size()); !rest.empty();) {
    modifiers_.push_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(modifiers_.back().size() + 1);
  }
}

bool Decoder::Take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::TakeOneOf(std::initializer_list<std::string_view> choices) {
  for (int index = 0; index < choices.size() && !modifiers_.empty(); ++index) {
    if (Take(choices.begin()[index])) return index;
  }
  return -1;
}

int Decoder::RequireOneOf(std::initializer_list<std::string_view> choices) {
  const int choice = TakeOneOf(choices);
  if (choice < 0) Refuse(fmt::format("it needs a modifier such as .{}", *choices.begin()));
  return std::max(choice, 0);
}

DataType Decoder::TakeType() {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    if (const std::optional<DataType> type = FindDataType(*modifier)) {
      modifiers_.erase(modifier);
      return *type;
    }
  }
  Refuse("a type is missing or not known");
  return kB32;
}

bool Decoder::HasFloatType() const {
  return std::ranges::any_of(modifiers_, [](std::string_view modifier) {
    return FindDataType(modifier).value_or(kB32).is_float();
  });
}

const Operand& Decoder::operand(int index) {
  static const Operand kMissing{.terms = {Term{}}};
  operands_used_ = std::max(operands_used_, index + 1);
  if (index < operand_count()) return statement_.operands[index];
  Refuse("it has too few operands");
  return kMissing;
}

std::span<const Term> Decoder::Terms(int index, int count) {
  static constexpr std::array<Term, 128> kMissing{};
  const Operand& found = operand(index);
  if (found.form != Operand::kAddress && found.terms.size() == count) return found.terms;
  Refuse(fmt::format("operand {} should be {} value(s)", index + 1, count));
  return std::span(kMissing).first(count);
}

bool Decoder::CheckRegister(const Term& term, DataType type, Fit fit) {
  const bool fits = term.bits == type.total_bits() ||
                    (fit == Fit::kAtLeast && type.bits > 1 && term.bits > type.total_bits());
  if (term.kind == Term::kRegister && fits) return true;
  Refuse(fmt::format("`{}` is not a register of {} bit(s)", term.text, type.total_bits()));
  return false;
}

Reg Decoder::Source(const Term& term, DataType type, Fit fit) {
  if (const std::optional<uint64_t> bits = LiteralBits(term, type)) {
    return Constant(*bits, type.wide());
  }
  if (term.kind == Term::kName && !type.wide()) {
    if (const std::optional<Reg> special = ReadSpecialRegister(*this, term.text)) {
      return Resize(*this, *special, kB32, type.total_bits());
    }
  }
  if (!CheckRegister(term, type, fit)) return Constant(0, type.wide());
  if (!term.negated) return Resize(*this, term.reg, {.bits = term.bits}, type.total_bits());
  RefuseUnless(type.kind == DataType::kPred, "only a predicate can be negated");
  return Not(*this, term.reg);
}

Regs Decoder::Sources(int index, int count, DataType type, Fit fit) {
  Regs regs;
  for (const Term& term : Terms(index, count)) regs.push_back(Source(term, type, fit));
  return regs;
}

int Decoder::Literal(int index, int limit) {
  const Term& term = Terms(index, 1)[0];
  if (term.kind == Term::kInteger && term.value <= limit) return term.value;
  Refuse(fmt::format("operand {} should be a number up to {}", index + 1, limit));
  return 0;
}

void Decoder::Set(const Term& term, DataType type, Reg value, Fit fit) {
  if (term.text == "_" || !CheckRegister(term, type, fit)) return;
  Move(term.reg, Resize(*this, value, type, term.bits));
}

void Decoder::SetAll(int index, DataType type, std::span<const Reg> values, Fit fit) {
  const std::span<const Term> terms = Terms(index, values.size());
  for (size_t i = 0; i < values.size(); ++i) Set(terms[i], type, values[i], fit);
}

void Decoder::Move(Reg destination, Reg value) {
  // Where the last operation made the value, it can write to the destination itself.
  std::vector<Operation>& operations = builder_.program().operations;
  if (operations.size() > first_operation_ && !value.constant && value.row >= first_temporary_) {
    const auto outputs = std::span(operations.back().regs).first(operations.back().output_count);
    if (const auto output = std::ranges::find(outputs, value); output != outputs.end()) {
      *output = destination;
      return;
    }
  }
  const auto copy = [](auto bits) { return bits; };
  Emit(value.wide ? Lanewise<decltype(copy), uint64_t> : Lanewise<decltype(copy), uint32_t>,
       {&destination, 1}, {&value, 1});
}

Regs Decoder::Temporaries(int count, bool wide) {
  Regs regs(count);
  for (Reg& reg : regs) reg = Temporary(wide);
  return regs;
}

Reg Decoder::Compute(Handler handler, bool wide, std::initializer_list<Reg> inputs, int immediate) {
  const Reg output = Temporary(wide);
  Emit(handler, {&output, 1}, inputs).immediate = immediate;
  return output;
}

void Decoder::Refuse(std::string_view why) {
  if (refusal_.empty()) refusal_ = why;
}

Status Decoder::Finish() {
  if (!modifiers_.empty()) Refuse(fmt::format("the modifier .{} is not known", modifiers_[0]));
  RefuseUnless(operands_used_ >= operand_count(), "it has too many operands");
  if (refusal_.empty()) return OkStatus();
  return Unimplemented("PTX line {}: cannot emulate `{}`: {}", statement_.line, statement_.mnemonic,
                       refusal_);
}

std::optional<uint64_t> LiteralBits(const Term& term, DataType type) {
  const bool is_single = term.kind == Term::kSingle;
  if (is_single || term.kind == Term::kDouble) {
    if (type.total_bits() == (is_single ? 32 : 64)) return term.value;
    if (type.format != (is_single ? kF64 : kF32)) return std::nullopt;
    return Encode(type.format, Rounding::kNearestEven, Decode(is_single ? kF32 : kF64, term.value));
  }
  if ((term.kind != Term::kInteger && term.kind != Term::kVariable) || type.is_float()) {
    return std::nullopt;
  }
  if (type.kind == DataType::kPred) return term.value != 0;
  return term.value & LowBits(type.total_bits());
}

Status DecodeStatement(const Statement& statement, ProgramBuilder& builder) {
  builder.StartStatement(statement.line, statement.guard);
  Decoder decoder(statement, builder);
  const auto found = InstructionSet().find(decoder.opcode());
  if (found == InstructionSet().end()) {
    decoder.Refuse("the instruction is not known");
  } else if (const auto [usual, floating] = found->second;
             usual == nullptr || (floating != nullptr && decoder.HasFloatType())) {
    floating(decoder);
  } else {
    usual(decoder);
  }
  builder.NoteMnemonic(statement.mnemonic);
  return decoder.Finish();
}

}  // namespace hlod::emulator
