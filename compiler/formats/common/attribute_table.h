// Which attributes each operation takes in HLO text, and how they are spelt. The text reader and
// the printer both work from this table, so they cannot disagree.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/hlo/attributes.h"
#include "compiler/hlo/opcode.h"

namespace hlod::formats {

enum class Form : uint8_t {
  // The value of one Attr.
  kInteger,        // 3
  kBoolean,        // true
  kFloat,          // 0.001
  kEnum,           // One of `names`.
  kEnumList,       // {highest,default}
  kList,           // {0,1}
  kListOfOne,      // 1
  kPairs,          // {{0,1},{1,0}}
  kString,         // "text"
  kBackendConfig,  // A string, JSON or an MLIR dictionary.
  kChannelId,      // 1
  kShape,          // f32[2]{0}
  kShapes,         // {f32[2]{0}, s32[]}
  kAliases,        // {{0}: (1, {})}
  kComparisonType,
  kComparisonOrder,  // Never printed: every version of XLA reads the type.
  kAccuracy,         // {mode=highest} or {tolerance={atol=0,rtol=0,ulps=2}}
  // The values of several.
  kSlice,          // {[0:8:2], [1:3]}
  kPadding,        // 0_0x-1_2_1
  kWindow,         // {size=3x3 stride=2x2}
  kDimLabels,      // b01f_01io->b01f
  kReplicaGroups,  // {{0,1},{2,3}} or [2,2]<=[4]
  // Other parts of the instruction.
  kCallee,   // The computation at `slot` of Instruction::called.
  kCallees,  // All of them.
  kLiteral,
  kShuffleMode,      // `rotate`, the only one.
  kOperandEncoding,  // Sparsity or block scaling, which are refused.
  // No part of the meaning.
  kIgnored,
};

struct AttributeSyntax {
  std::string_view key;
  Form form = Form::kIgnored;
  Attr attr = {};
  bool required = false;
  int64_t default_value = 0;
  std::span<const std::string_view> names;  // By value.
  int slot = 0;
  std::string_view placeholder;  // Printed for an ignored attribute that XLA's parser insists on.
};

// In the order in which they are printed. Those that any instruction may carry are not listed.
const std::vector<AttributeSyntax>& AttributesOf(Opcode opcode);

// What passes note on an instruction. Only the printer uses these, so that no input can set them.
std::span<const AttributeSyntax> Decisions();

// The value of an enumerator, whatever its case.
std::optional<int64_t> FindEnumerator(const AttributeSyntax& syntax, std::string_view name);

// The fields of a `window`. Padding, which is two lists, is not among them.
struct WindowField {
  std::string_view key;
  Attr attr;
  int64_t default_value;
};
inline constexpr WindowField kWindowFields[] = {
    {"stride", Attr::kWindowStride, 1},
    {"lhs_dilate", Attr::kBaseDilation, 1},
    {"rhs_dilate", Attr::kWindowDilation, 1},
    {"rhs_reversal", Attr::kWindowReversal, 0},
};

// The three parts of `dim_labels`: the letters of the first two dimensions, and what follows.
struct DimLabels {
  Attr attr;
  std::string_view letters;
  std::string_view separator;
};
inline constexpr DimLabels kDimLabels[] = {
    {Attr::kInputDims, "bf", "_"},
    {Attr::kKernelDims, "oi", "->"},
    {Attr::kOutputDims, "bf", ""},
};

}  // namespace hlod::formats
