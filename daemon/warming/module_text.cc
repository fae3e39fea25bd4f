// Prints each instruction as it is added.
#include "daemon/warming/module_text.h"

#include <algorithm>
#include <cctype>

#include "support/diagnostic.h"

namespace hlod {

using Value = ModuleText::Value;

Value ModuleText::Add(std::string_view type, const Extents& extents, std::string_view call) {
  Value value{fmt::format("v{}", values_++), type, extents};
  entry_ += fmt::format("  {} = {}[{}] {}\n", value.name, type, Join(extents), call);
  return value;
}

Value ModuleText::Parameter(std::string_view type, const Extents& extents) {
  return Add(type, extents, fmt::format("parameter({})", parameters_++));
}

Value ModuleText::Constant(std::string_view type, std::string_view number, const Extents& extents) {
  return Broadcast(Add(type, {}, fmt::format("constant({})", number)), extents);
}

Value ModuleText::Map(std::string_view operation, const std::vector<Value>& operands) {
  const std::string names = Join(operands, ", ", &Value::name);
  const Value& last = operands.back();
  if (std::isupper(operation.front()) != 0) {
    return Add("pred", last.extents, fmt::format("compare({}), direction={}", names, operation));
  }
  return Add(operation == "is-finite" ? "pred" : last.type, last.extents,
             fmt::format("{}({})", operation, names));
}

Value ModuleText::Convert(const Value& value, std::string_view type) {
  if (value.type == type) return value;
  return Add(type, value.extents, fmt::format("convert({})", value.name));
}

Value ModuleText::Broadcast(const Value& value, const Extents& extents, const Extents& along) {
  if (value.extents == extents) return value;
  return Add(value.type, extents,
             fmt::format("broadcast({}), dimensions={{{}}}", value.name, Join(along)));
}

Value ModuleText::Reduce(std::string_view opcode, const Value& value, std::string_view initial,
                         const Extents& along) {
  const Value start = Constant(value.type, initial);
  computations_ += fmt::format(
      "from_{0} {{\n  a = {1}[] parameter(0)\n  b = {1}[] parameter(1)\n  c = {1}[] {2}(a, "
      "b)\n}}\n",
      start.name, value.type, opcode);
  Extents kept;
  for (int64_t i = 0; i < std::ssize(value.extents); ++i) {
    if (std::ranges::count(along, i) == 0) kept.push_back(value.extents[i]);
  }
  return Add(value.type, kept,
             fmt::format("reduce({0}, {1}), dimensions={{{2}}}, to_apply=from_{1}", value.name,
                         start.name, Join(along)));
}

std::string ModuleText::Finish() const {
  return fmt::format("HloModule warming\n{}ENTRY main {{\n{}}}\n", computations_, entry_);
}

}  // namespace hlod
