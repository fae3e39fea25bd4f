// The table of PTX's data types.
#include "gpu/emulator/ptx/syntax.h"

#include <absl/container/flat_hash_map.h>

namespace hlod::emulator {

std::optional<DataType> FindDataType(std::string_view name) {
  using enum DataType::Kind;
  static const absl::flat_hash_map<std::string_view, DataType> kTypes = {
      {"pred", kPredicate},
      {"b8", {kBits, 8}},
      {"b16", {kBits, 16}},
      {"b32", {kBits, 32}},
      {"b64", {kBits, 64}},
      {"u8", {kUnsigned, 8}},
      {"u16", {kUnsigned, 16}},
      {"u32", {kUnsigned, 32}},
      {"u64", {kUnsigned, 64}},
      {"s8", {kSigned, 8}},
      {"s16", {kSigned, 16}},
      {"s32", {kSigned, 32}},
      {"s64", {kSigned, 64}},
      {"u16x2", {kUnsigned, 16, 2}},
      {"s16x2", {kSigned, 16, 2}},
      {"e4m3x2", {kFloat, 8, 2, kE4M3}},
      {"e5m2x2", {kFloat, 8, 2, kE5M2}},
      {"f16", {kFloat, 16, 1, kF16}},
      {"f16x2", {kFloat, 16, 2, kF16}},
      {"bf16", {kFloat, 16, 1, kBF16}},
      {"bf16x2", {kFloat, 16, 2, kBF16}},
      {"tf32", {kFloat, 32, 1, kTF32}},
      {"f32", {kFloat, 32, 1, kF32}},
      {"f32x2", {kFloat, 32, 2, kF32}},
      {"f64", {kFloat, 64, 1, kF64}},
  };
  const auto found = kTypes.find(name);
  if (found == kTypes.end()) return std::nullopt;
  return found->second;
}

}  // namespace hlod::emulator
