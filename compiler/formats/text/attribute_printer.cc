// Prints each form of attribute as XLA does.
#include "compiler/formats/text/attribute_printer.h"

#include <algorithm>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/common/element_text.h"
#include "compiler/formats/common/scanner.h"
#include "compiler/formats/text/printer.h"

namespace hlod::formats {
namespace {

std::string Braced(std::string_view text) { return fmt::format("{{{}}}", text); }

bool AllAre(const Dims& values, int64_t value) {
  return std::ranges::count(values, value) == std::ssize(values);
}

// "{{0,1},{2}}"
std::string PrintGroups(std::span<const int64_t> values, const Dims& sizes) {
  return Braced(Join(sizes, ",", [&](int64_t size) {
    const std::span<const int64_t> group = values.first(size);
    values = values.subspan(size);
    return Braced(Join(group));
  }));
}

std::string PrintSlice(const Attributes& attributes) {
  const Dims& starts = attributes.list(Attr::kSliceStarts);
  return Braced(Join(Iota(std::ssize(starts)), ", ", [&](int64_t i) {
    const int64_t stride = attributes.list(Attr::kSliceStrides)[i];
    return fmt::format("[{}:{}{}]", starts[i], attributes.list(Attr::kSliceLimits)[i],
                       stride == 1 ? "" : fmt::format(":{}", stride));
  }));
}

std::string PrintPadding(const Attributes& attributes) {
  const Dims& low = attributes.list(Attr::kPadLow);
  const Dims& interior = attributes.list(Attr::kPadInterior);
  const bool has_interior = !AllAre(interior, 0);
  return Join(Iota(std::ssize(low)), "x", [&](int64_t i) {
    return fmt::format("{}_{}{}", low[i], attributes.list(Attr::kPadHigh)[i],
                       has_interior ? fmt::format("_{}", interior[i]) : "");
  });
}

std::string PrintWindow(const Attributes& attributes) {
  std::string out = "size=" + Join(attributes.list(Attr::kWindowSize), "x");
  if (!AllAre(attributes.list(Attr::kPadLow), 0) || !AllAre(attributes.list(Attr::kPadHigh), 0)) {
    out += " pad=" + PrintPadding(attributes);
  }
  for (const WindowField& field : kWindowFields) {
    const Dims& values = attributes.list(field.attr);
    if (!AllAre(values, field.default_value)) {
      out += fmt::format(" {}={}", field.key, Join(values, "x"));
    }
  }
  return Braced(out);
}

std::string PrintDimLabels(const Attributes& attributes) {
  std::string out;
  for (const DimLabels& part : kDimLabels) {
    const Dims& positions = attributes.list(part.attr);
    std::string labels(std::ranges::max(positions) + 1, '?');
    for (size_t role = 0; role < positions.size(); ++role) {
      labels[positions[role]] = role < 2 ? part.letters[role] : static_cast<char>('0' + role - 2);
    }
    out += labels;
    out += part.separator;
  }
  return out;
}

std::string PrintAliases(const Instruction& instruction) {
  const Dims& leaves = instruction.list(Attr::kAliases);
  const LeafNumbering inputs = NumberOperandLeaves(instruction);
  const LeafNumbering outputs({&instruction.shape});
  return Braced(Join(Iota(std::ssize(leaves) / 2), ", ", [&](int64_t i) {
    return PrintAlias({leaves[2 * i + 1], leaves[2 * i]}, inputs, outputs);
  }));
}

bool IsAtDefault(const AttributeSyntax& syntax, const Instruction& instruction) {
  const auto lacks = [&](Attr attr) {
    return std::ranges::count(instruction.attributes.entries(), attr, &Attributes::Entry::first) ==
           0;
  };
  switch (syntax.form) {
    case Form::kInteger:
    case Form::kBoolean:
    case Form::kEnum:
      return instruction.integer(syntax.attr) == syntax.default_value;
    case Form::kPadding:
      return lacks(Attr::kPadLow);
    case Form::kWindow:
      return lacks(Attr::kWindowSize);
    case Form::kDimLabels:
      return lacks(Attr::kInputDims);
    case Form::kLiteral:
      return instruction.literal == nullptr;
    case Form::kComparisonOrder:
    case Form::kOperandEncoding:
      return true;
    case Form::kReplicaGroups:
      return false;
    case Form::kIgnored:
      return syntax.placeholder.empty();
    default:
      return lacks(syntax.attr);
  }
}

}  // namespace

std::optional<std::string> PrintAttributeValue(const AttributeSyntax& syntax,
                                               const Instruction& instruction) {
  if (!syntax.required && IsAtDefault(syntax, instruction)) return std::nullopt;
  const Attributes& attributes = instruction.attributes;
  const Attr attr = syntax.attr;
  const auto name_of = [&](int64_t value) { return std::string(syntax.names[value]); };
  switch (syntax.form) {
    case Form::kInteger:
      return std::to_string(attributes.integer(attr));
    case Form::kBoolean:
      return attributes.flag(attr) ? "true" : "false";
    case Form::kFloat: {
      std::string out;
      AppendScalar(out, Type::kF32, attributes.integer(attr));
      return out;
    }
    case Form::kEnum:
      return name_of(attributes.integer(attr));
    case Form::kEnumList:
      return Braced(Join(attributes.list(attr), ",", name_of));
    case Form::kList:
      return Braced(Join(attributes.list(attr)));
    case Form::kListOfOne:
      return Join(attributes.list(attr));
    case Form::kPairs:
      return PrintGroups(attributes.list(attr), Dims(attributes.list(attr).size() / 2, 2));
    case Form::kString:
    case Form::kBackendConfig:
      return Quoted(attributes.bytes(attr));
    case Form::kChannelId:
      return std::to_string(attributes.integer(attr) - 1);
    case Form::kShape:
      return ToStringWithLayout(attributes.shapes(attr).front());
    case Form::kShapes:
      return Braced(Join(attributes.shapes(attr), ", ", ToStringWithLayout));
    case Form::kAliases:
      return PrintAliases(instruction);
    case Form::kComparisonType:
      return attributes.as<Order>(attr) == Order::kWeak ? "WEAKORDER" : "TOTALORDER";
    case Form::kAccuracy:
      return "{mode=highest}";
    case Form::kShuffleMode:
      return "rotate";
    case Form::kSlice:
      return PrintSlice(attributes);
    case Form::kPadding:
      return PrintPadding(attributes);
    case Form::kWindow:
      return PrintWindow(attributes);
    case Form::kDimLabels:
      return PrintDimLabels(attributes);
    case Form::kReplicaGroups:
      return PrintGroups(attributes.list(Attr::kReplicaIds),
                         attributes.list(Attr::kReplicaGroupSizes));
    case Form::kLiteral:
      return PrintLiteral(*instruction.literal);
    case Form::kIgnored:
      return std::string(syntax.placeholder);
    case Form::kCallee:
    case Form::kCallees:
    case Form::kComparisonOrder:
    case Form::kOperandEncoding:
      break;
  }
  return std::nullopt;
}

std::string PrintAlias(const Donation& alias, const LeafNumbering& inputs,
                       const LeafNumbering& outputs) {
  const std::span<const int64_t> input = inputs.PathOf(alias.parameter_leaf);
  std::string out = fmt::format("({}, {})", input[0], Braced(Join(input.subspan(1))));
  if (alias.result_leaf < 0) return out;
  const std::span<const int64_t> output = outputs.PathOf(alias.result_leaf);
  return fmt::format("{}: {}", Braced(Join(output.subspan(1))), out);
}

}  // namespace hlod::formats
