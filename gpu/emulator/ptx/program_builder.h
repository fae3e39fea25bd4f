// Collects a program's variables, registers, constants and operations, and cuts it into segments.
// Until AllocateRegisters runs, every register has a `row` of its own, whatever its width.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "gpu/emulator/ptx/program.h"
#include "gpu/emulator/ptx/syntax.h"

namespace hlod::emulator {

class ProgramBuilder {
 public:
  Program& program() { return program_; }
  Segment& segment() { return program_.segments.back(); }

  const Variable& AddVariable(Space space, std::string_view name, uint64_t bytes,
                              uint64_t alignment, bool dynamic);

  // Returns the first of `count`.
  Reg NewRegisters(bool wide, uint32_t count);
  Reg Constant(bool wide, uint64_t bits);
  Reg Carry();

  // Returns the segment that the next statement will start.
  int PlaceLabel();
  void StartStatement(int line, const std::optional<Term>& guard);
  void NoteMnemonic(std::string_view mnemonic);
  // Makes the current statement, which has emitted nothing yet, wait for the lanes of `members`.
  void Gather(Reg members);
  // For the rest of the current statement, under the same guard.
  void ContinueInNewSegment();
  Operation& Emit(Handler handler, std::span<const Reg> outputs, std::span<const Reg> inputs);

 private:
  void StartSegment();

  Program program_;
  absl::flat_hash_map<std::pair<bool, uint64_t>, Reg> constants_;
  absl::flat_hash_map<std::string_view, uint32_t> mnemonics_;
  std::optional<Reg> carry_;
  bool at_label_ = true;
  int line_ = 0;
};

}  // namespace hlod::emulator
