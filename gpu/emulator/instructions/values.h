// The steps that many instructions share. Operations work on 32 or 64 bits only, so an instruction
// on narrower or packed values unpacks and widens them, computes, and narrows the result.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <absl/functional/function_ref.h>

#include "gpu/emulator/instructions/decoder.h"
#include "gpu/emulator/ptx/float_formats.h"

namespace hlod::emulator {

constexpr uint64_t LowBits(int count) { return count >= 64 ? ~uint64_t{0} : (1ull << count) - 1; }

// Truncates a value of `type` to `bits`, or extends it as its type says.
Reg Resize(Decoder& d, Reg value, DataType type, int bits);

// Element `index` of `bits` each, counted from the low end; and the reverse.
Reg Extract(Decoder& d, Reg packed, int bits, int index);
Reg Pack(Decoder& d, std::span<const Reg> elements, int bits);

// Sets operand 0 from the `arity` operands after it, calling `compute` for each packed element.
void ForEachElement(Decoder& d, DataType type, int arity,
                    absl::FunctionRef<Reg(std::span<Reg>)> compute);

Reg Not(Decoder& d, Reg predicate);
Reg And(Decoder& d, Reg a, Reg b);
Reg Or(Decoder& d, Reg a, Reg b);
Reg Xor(Decoder& d, Reg a, Reg b);
Reg Add(Decoder& d, Reg a, Reg b);
Reg Select(Decoder& d, Reg predicate, Reg if_true, Reg if_false);
Reg Minimum(Decoder& d, DataType type, Reg a, Reg b);
Reg Maximum(Decoder& d, DataType type, Reg a, Reg b);

// One of .rn, .rz, .rm and .rp.
std::optional<Rounding> TakeRounding(Decoder& d);

// An f64 stays one, and every other format becomes an f32.
Reg WidenFloat(Decoder& d, Reg value, FloatFormat format);
// From an f32 or an f64.
Reg RoundFloat(Decoder& d, Reg value, FloatFormat format,
               Rounding rounding = Rounding::kNearestEven);
Reg FlushSubnormals(Decoder& d, Reg value, FloatFormat format);
// Of an f32 or an f64: .sat clamps to [0, 1] and makes NaN 0; .relu clamps below and keeps NaN.
Reg Saturate(Decoder& d, Reg value);
Reg Rectify(Decoder& d, Reg value);

}  // namespace hlod::emulator
