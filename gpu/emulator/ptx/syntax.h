// One PTX instruction as the parser hands it to the decoder, with its names resolved.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "gpu/emulator/ptx/float_formats.h"
#include "gpu/emulator/ptx/program.h"

namespace hlod::emulator {

struct DataType {
  enum Kind : uint8_t { kPred, kBits, kUnsigned, kSigned, kFloat };

  Kind kind = kBits;
  int bits = 32;  // Of one element.
  int count = 1;  // 2 for packed types such as f16x2.
  FloatFormat format{};

  int total_bits() const { return bits * count; }
  bool wide() const { return total_bits() == 64; }
  bool is_signed() const { return kind == kSigned; }
  bool is_float() const { return kind == kFloat; }
  bool is_integer() const { return kind == kSigned || kind == kUnsigned; }
  DataType element() const { return {kind, bits, 1, format}; }
};

inline constexpr DataType kPredicate{DataType::kPred, 1};
inline constexpr DataType kB32{DataType::kBits, 32};
inline constexpr DataType kB64{DataType::kBits, 64};

// From a name without its dot, such as "f16x2".
std::optional<DataType> FindDataType(std::string_view name);

struct Term {
  enum Kind : uint8_t {
    kRegister,
    kInteger,
    kSingle,  // `value` holds the bits of an f32,
    kDouble,  // or of an f64.
    kVariable,
    kName,  // A special register, a label or the sink `_`.
  };

  Kind kind = kInteger;
  bool negated = false;
  Space space = Space::kGeneric;  // Of a variable, whose address is `value`.
  int bits = 0;                   // Of a register; 1 for a predicate.
  Reg reg;
  uint64_t value = 0;
  std::string_view text;
};

struct Operand {
  enum Form : uint8_t {
    kPlain,
    kList,     // {a, b} or a|b
    kAddress,  // [a+offset], or a tensor map with coordinates: [a, {b, c}]
  };

  Form form = kPlain;
  absl::InlinedVector<Term, 1> terms;
  int64_t offset = 0;
};

struct Statement {
  int line = 0;
  std::string_view mnemonic;  // With its modifiers, such as "ld.global.f32".
  std::optional<Term> guard;
  std::vector<Operand> operands;
  // A bit for each byte of a load that matters, from the pragma before it.
  uint32_t used_bytes = ~0u;
};

}  // namespace hlod::emulator
