// Reads blocks, and operations in their generic form.
#include "compiler/formats/stablehlo/region_parser.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "compiler/formats/stablehlo/tokens.h"

namespace hlod::formats::stablehlo {
namespace {

bool IsTerminator(std::string_view name) {
  return Mnemonic(name) == "return" || name == "sdy.return";
}

}  // namespace

Region RegionParser::ReadRegion(std::vector<Argument> arguments) {
  const Scanner::Level level(in_);
  in_.Expect('{');
  if (in_.Peek() == '^' && arguments.empty()) {
    ReadSigilName(in_, '^');
    if (in_.Peek() == '(') arguments = ReadArguments();
    in_.Expect(':');
  }
  Region region = {.first_argument = std::ssize(value_types_)};
  Region* const outer = std::exchange(innermost_, &region);
  const size_t outer_names = names_in_order_.size();
  for (Argument& argument : arguments) {
    if (!argument.place.value.empty()) Define(argument.place.value, {std::ssize(value_types_)});
    value_types_.push_back(std::move(argument.type));
    region.arguments.push_back(argument.place);
  }
  do {
    if (in_.Peek() == '}') in_.FailExpected("a `return`");
    ReadOperation(region);
  } while (in_.ok() && !IsTerminator(region.operations.back().name));
  in_.Expect('}');
  region.results = std::move(region.operations.back().operands);
  region.operations.pop_back();

  for (const std::string_view name : std::span(names_in_order_).subspan(outer_names)) {
    names_.erase(name);
  }
  names_in_order_.resize(outer_names);
  innermost_ = outer;
  PassCapturesOn(region);
  return region;
}

// What a region takes from beyond the one around it, that one must take too.
void RegionParser::PassCapturesOn(Region& region) {
  std::vector<ValueId>& captures = region.captures;
  std::ranges::sort(captures);
  captures.erase(std::ranges::unique(captures).begin(), captures.end());
  for (const ValueId value : captures) {
    if (!in_.ok()) return;
    // It becomes an element of a few tuples.
    constexpr int64_t kCopies = 8;
    in_.Check(in_.position(), SpendOnShape(budget_, value_types_[value], kCopies));
    if (value < innermost_->first_argument) innermost_->captures.push_back(value);
  }
}

Place RegionParser::ReadArgumentName() {
  const Location location = in_.LocationOf(in_.position());
  const std::string_view name = ReadSigilName(in_, '%');
  in_.Expect(':');
  return {name, location};
}

std::vector<Argument> RegionParser::ReadArguments() {
  std::vector<Argument> arguments;
  in_.List('(', ')', [&] {
    Argument& argument = arguments.emplace_back(Argument{ReadArgumentName(), types_.Read()});
    argument.place.loc = SkipLoc(in_);
  });
  return arguments;
}

void RegionParser::Define(std::string_view name, Values values) {
  if (names_.try_emplace(name, values).second) return names_in_order_.push_back(name);
  in_.Check(name, InvalidArgument("{} is already defined", Excerpt(name)));
}

void RegionParser::ReadOperation(Region& region) {
  Draft op;
  if (in_.Peek() == '%') ReadResultNames(op);
  op.place.location = in_.LocationOf(in_.position());
  const bool is_generic = in_.Peek() == '"';
  op.name = is_generic ? ReadQuoted(in_) : ReadIdentifier(in_);
  if (op.name.empty()) in_.FailExpected("an operation");
  op.place.operation = op.name;
  if (!op.result_names.empty()) op.place.value = op.result_names[0].first;
  // Each dialect has custom forms of its own.
  if (!is_generic && Mnemonic(op.name).find('.') != std::string_view::npos &&
      !op.name.starts_with("sdy.")) {
    in_.Check(op.name, UnsupportedOperation(op.name));
  }
  is_generic ? ReadGeneric(op) : ReadCustom(op);
  op.place.loc = SkipLoc(in_);

  if (!op.result_names.empty() && op.result_count != std::ssize(op.result_types)) {
    in_.Check(op.name, InvalidArgument("{} has {} results, and names for {}", Excerpt(op.name),
                                       op.result_types.size(), op.result_count));
  }
  op.result_count = std::ssize(op.result_types);
  ValueId next = op.first_result = std::ssize(value_types_);
  std::ranges::move(op.result_types, std::back_inserter(value_types_));
  for (const auto& [name, count] : op.result_names) {
    Define(name, {next, count});
    next += count;
  }
  region.operations.push_back(std::move(static_cast<Operation&>(op)));
}

void RegionParser::ReadResultNames(Draft& op) {
  do {
    const std::string_view name = ReadSigilName(in_, '%');
    const int64_t count = in_.Accept(':') ? in_.Integer() : 1;
    if (count < 1 || count > std::ssize(in_.rest())) {
      return in_.Check(name, InvalidArgument("{} cannot name {} results", Excerpt(name), count));
    }
    op.result_names.emplace_back(name, count);
    op.result_count += count;
  } while (in_.Accept(','));
  in_.Expect('=');
}

// "name"(operands) <{properties}> ({region}, ...) {attributes} : (types) -> types
void RegionParser::ReadGeneric(Draft& op) {
  ReadOperands(op);
  if (in_.Accept('<')) {
    ReadDictionary(in_, op.attributes, /*is_discardable=*/false);
    in_.Expect('>');
  }
  if (in_.Peek() == '(') in_.List('(', ')', [&] { op.regions.push_back(ReadRegion({})); });
  ReadOptionalAttributes(op);
  ReadTypes(op);
}

// With no arrow, a lone result has the last type, and several have those of the operands.
void RegionParser::ReadTypes(Draft& op) {
  in_.Expect(':');
  std::vector<Shape> types = types_.ReadList();
  if (in_.Accept("->")) {
    CheckOperandTypes(op, types);
    op.result_types = types_.ReadList();
  } else if (op.result_count == 1 && !types.empty()) {
    op.result_types.push_back(std::move(types.back()));
  } else {
    CheckOperandTypes(op, types);
    if (op.result_count > 0) op.result_types = std::move(types);
  }
}

void RegionParser::CheckOperandTypes(const Draft& op, const std::vector<Shape>& types) {
  if (types.size() != op.operands.size()) {
    in_.Check(op.name, InvalidArgument("{} has {} operands, and types for {}", Excerpt(op.name),
                                       op.operands.size(), types.size()));
  }
  for (size_t i = 0; i < types.size() && in_.ok(); ++i) {
    const Shape& actual = value_types_[op.operands[i]];
    if (Compatible(actual, types[i])) continue;
    in_.Check(op.name, InvalidArgument("operand {} of {} is {}, not {}", i, Excerpt(op.name),
                                       ToString(actual), ToString(types[i])));
  }
}

void RegionParser::ReadOptionalAttributes(Draft& op) {
  if (in_.Peek() == '{') ReadDictionary(in_, op.attributes, /*is_discardable=*/true);
}

void RegionParser::ReadOperands(Draft& op) {
  in_.List('(', ')', [&] { op.operands.push_back(ReadOperand()); });
}

// "%name" or "%name#2"
ValueId RegionParser::ReadOperand() {
  const std::string_view name = ReadSigilName(in_, '%');
  const int64_t index = in_.AcceptTouching('#') ? in_.Integer() : 0;
  const auto found = names_.find(name);
  if (found == names_.end()) {
    in_.Check(name, WithHint(InvalidArgument("no value is named {}", Excerpt(name)),
                             "a value is defined before it is used, in the same function"));
  } else if (index < 0 || index >= found->second.count) {
    in_.Check(name, InvalidArgument("{} has no result {}", Excerpt(name), index));
  }
  if (!in_.ok()) return 0;
  const ValueId value = found->second.first + index;
  if (value < innermost_->first_argument) innermost_->captures.push_back(value);
  return value;
}

}  // namespace hlod::formats::stablehlo
