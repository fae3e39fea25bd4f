// Appends operations and constants, and starts a segment where control may change.
#include "gpu/emulator/ptx/program_builder.h"

#include <algorithm>
#include <cstring>

namespace hlod::emulator {

const Variable& ProgramBuilder::AddVariable(Space space, std::string_view name, uint64_t bytes,
                                            uint64_t alignment, bool dynamic) {
  Layout& layout = program_.layout(space);
  const auto is_dynamic = [](const Variable& variable) { return variable.dynamic; };
  if (dynamic) {
    // Every .extern array names the same memory.
    const auto other = std::ranges::find_if(layout.variables, is_dynamic);
    if (other != layout.variables.end()) return *other;
  }
  const uint64_t offset = (layout.bytes + alignment - 1) / alignment * alignment;
  layout.bytes = offset + bytes;
  if (space == Space::kGlobal || space == Space::kConst) layout.contents.resize(layout.bytes);
  // No better aligned than declared, so that code which counts on more fails here too.
  const uint64_t address = WindowMiddle(space, layout.variables.size()) + alignment;
  return layout.variables.emplace_back(
      Variable{std::string(name), address, offset, bytes, dynamic});
}

Reg ProgramBuilder::NewRegisters(bool wide, uint32_t count) {
  const Reg first{.row = program_.rows, .wide = wide};
  program_.rows += count;
  return first;
}

Reg ProgramBuilder::Constant(bool wide, uint64_t bits) {
  const size_t start = program_.constants.size();
  const Reg next{.row = static_cast<uint32_t>(start / kRowBytes), .wide = wide, .constant = true};
  const auto [entry, added] = constants_.try_emplace({wide, bits}, next);
  if (!added) return entry->second;
  program_.constants.resize(start + (wide ? 2 : 1) * kRowBytes);
  const uint64_t pattern = wide ? bits : (bits & 0xffffffff) | bits << 32;
  for (size_t at = start; at < program_.constants.size(); at += sizeof pattern) {
    std::memcpy(&program_.constants[at], &pattern, sizeof pattern);
  }
  return next;
}

Reg ProgramBuilder::Carry() {
  if (!carry_) carry_ = NewRegisters(false, 1);
  return *carry_;
}

int ProgramBuilder::PlaceLabel() {
  at_label_ = true;
  return program_.segments.size();
}

void ProgramBuilder::StartSegment() {
  const uint32_t position = program_.operations.size();
  program_.segments.push_back({.begin = position, .end = position});
  at_label_ = false;
}

void ProgramBuilder::StartStatement(int line, const std::optional<Term>& guard) {
  if (at_label_ || guard || segment().guarded || segment().gathers ||
      segment().flow != Flow::kNext) {
    StartSegment();
  }
  segment().line = line_ = line;
  if (!guard) return;
  segment().guarded = true;
  segment().guard_negated = guard->negated;
  segment().guard = guard->reg;
}

void ProgramBuilder::NoteMnemonic(std::string_view mnemonic) {
  const auto [entry, added] = mnemonics_.try_emplace(mnemonic, program_.mnemonics.size());
  if (added) program_.mnemonics.emplace_back(mnemonic);
  segment().mnemonics.push_back(entry->second);
}

void ProgramBuilder::Gather(Reg members) {
  if (segment().begin != segment().end && !segment().guarded) StartSegment();
  segment().line = line_;
  segment().gathers = true;
  segment().operand = members;
}

void ProgramBuilder::ContinueInNewSegment() {
  const Segment previous = segment();
  StartSegment();
  segment().guarded = previous.guarded;
  segment().guard_negated = previous.guard_negated;
  segment().guard = previous.guard;
}

Operation& ProgramBuilder::Emit(Handler handler, std::span<const Reg> outputs,
                                std::span<const Reg> inputs) {
  Operation& operation = program_.operations.emplace_back();
  operation.handler = handler;
  operation.line = line_;
  operation.output_count = outputs.size();
  operation.reg_count = outputs.size() + inputs.size();
  std::ranges::copy(inputs, std::ranges::copy(outputs, operation.regs.begin()).out);
  segment().end = program_.operations.size();
  return operation;
}

}  // namespace hlod::emulator
