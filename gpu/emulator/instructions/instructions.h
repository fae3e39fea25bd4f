// The instructions that the emulator knows, a family to a file.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "gpu/emulator/instructions/decoder.h"
#include "gpu/emulator/ptx/program.h"

namespace hlod::emulator {

using DecodeFunction = void (*)(Decoder& decoder);

struct InstructionInfo {
  std::string_view opcode;
  DecodeFunction decode;
};

std::span<const InstructionInfo> IntegerInstructions();
std::span<const InstructionInfo> BitInstructions();
std::span<const InstructionInfo> FloatInstructions();
std::span<const InstructionInfo> ComparisonInstructions();
std::span<const InstructionInfo> ConversionInstructions();
std::span<const InstructionInfo> MemoryInstructions();
std::span<const InstructionInfo> ControlInstructions();
std::span<const InstructionInfo> WarpInstructions();
std::span<const InstructionInfo> MatrixInstructions();
std::span<const InstructionInfo> AsyncCopyInstructions();
std::span<const InstructionInfo> BulkCopyInstructions();
std::span<const InstructionInfo> WarpgroupInstructions();

// The rest of a `cp.async.bulk`.
void DecodeBulkCopy(Decoder& d);

// Such as %tid.x.
std::optional<Reg> ReadSpecialRegister(Decoder& d, std::string_view name);

// Makes the instruction wait for the lanes that an operand names, and returns that operand. It must
// come before anything that emits an operation.
Reg GatherMembers(Decoder& d, int index);

// Takes the modifier that names a state space; without one, the address is generic.
Space TakeSpace(Decoder& d);

// Reads an operand in brackets: returns its base, and puts its offset into `access`.
Reg Address(Decoder& d, int index, MemoryAccess& access);

Regs EmitLoad(Decoder& d, const MemoryAccess& access, Reg address);
void EmitStore(Decoder& d, const MemoryAccess& access, Reg address, Regs values);

// A compare-and-swap loop starts from an ordinary load, whose value is only a guess: it may race,
// and cover bytes beyond the element. Marks the loads whose address a compare-and-swap uses too.
void MarkFirstGuesses(Program& program);

}  // namespace hlod::emulator
