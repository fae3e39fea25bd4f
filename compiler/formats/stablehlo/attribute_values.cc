// Goes back to an attribute's text when it is asked for, and notes that it was.
#include "compiler/formats/stablehlo/attribute_values.h"

#include <algorithm>

#include "compiler/formats/common/assemble.h"
#include "compiler/formats/stablehlo/tokens.h"
#include "support/spelling.h"

namespace hlod::formats::stablehlo {
namespace {

// "3", "3 : i64", "true"
int64_t ReadInteger(Scanner& in) {
  if (IsLetter(in.Peek())) return in.Boolean();
  const int64_t value = in.Integer();
  if (in.PeekTouching() == '.' || in.PeekTouching() == 'x') in.FailExpected("a decimal integer");
  return value;
}

// After an opening bracket, to the one that closes it.
Dims ReadNestedIntegers(Scanner& in) {
  Dims values;
  for (int64_t depth = 1; depth > 0 && in.ok();) {
    if (in.Accept('[')) {
      ++depth;
    } else if (in.Accept(']') || in.Accept('>')) {
      --depth;
    } else if (in.Accept(':')) {
      ReadIdentifier(in);
    } else if (!in.Accept(',')) {
      values.push_back(ReadInteger(in));
    }
  }
  return values;
}

}  // namespace

std::optional<std::string_view> AttributeValues::Find(std::string_view key) {
  const auto found = std::ranges::find(entries_, key, &NamedAttribute::key);
  if (found == entries_.end()) return std::nullopt;
  found->is_discardable = true;
  return found->value;
}

Scanner& AttributeValues::Open(std::string_view key) {
  if (const std::optional<std::string_view> value = Find(key)) {
    Revisit(in_, *value);
  } else {
    in_.Check(owner_, InvalidArgument("{} needs the attribute `{}`", Excerpt(owner_), key));
  }
  return in_;
}

int64_t AttributeValues::Integer(std::string_view key, std::optional<int64_t> fallback) {
  return fallback && !Find(key) ? *fallback : ReadInteger(Open(key));
}

bool AttributeValues::Flag(std::string_view key) {
  const std::optional<std::string_view> value = Find(key);
  return value && (value->empty() || *value == "unit" || ReadInteger(Open(key)) != 0);
}

std::string AttributeValues::String(std::string_view key) {
  return Find(key) ? ReadString(Open(key)) : "";
}

int64_t AttributeValues::Enum(std::string_view key, std::span<const std::string_view> names) {
  if (Open(key).Peek() == '#') {
    // The kind of enumeration stands before the `<` or after it.
    const bool names_kind = ReadSigilName(in_, '#').find('.') != std::string_view::npos;
    in_.Expect('<');
    if (!names_kind) ReadIdentifier(in_);
  }
  const std::string_view name = ReadKey(in_);
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  in_.Check(name, WithHint(InvalidArgument("{} is not a value of `{}`", Excerpt(name), key),
                           SpellingHint(name, names)));
  return 0;
}

Dense AttributeValues::Tensor(std::string_view key) {
  return ReadDense(Open(key), text_.resources, text_.budget);
}

Dims AttributeValues::Integers(std::string_view key) {
  if (!Find(key)) return {};
  if (Open(key).Accept("array<")) {
    ReadIdentifier(in_);
    in_.Accept(':');
  } else if (in_.Peek() == 'd') {
    return ReadTensorOfIntegers();
  } else {
    in_.Expect('[');
  }
  return ReadNestedIntegers(in_);
}

Dims AttributeValues::ReadTensorOfIntegers() {
  const Scanner::Position start = in_.position();
  const auto [dims, elements] = ReadDense(in_, text_.resources, text_.budget);
  if (!IsInteger(elements.type()) && elements.type() != Type::kPred) {
    in_.Check(start, InvalidArgument("expected integers, found {}", Name(elements.type())));
  }
  in_.Check(start, text_.budget.Spend(Product(dims), sizeof(int64_t)));
  if (!in_.ok()) return {};
  Dims values(Product(dims));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = elements.IntegerAt(elements.dims().empty() ? 0 : i);
  }
  return values;
}

std::vector<AttributeValues> AttributeValues::Items(std::string_view key) {
  std::vector<AttributeValues> items;
  if (!Find(key)) return items;
  Open(key).List('[', ']',
                 [&] { items.emplace_back(text_, owner_, Dictionary{{key, SkipValue(in_)}}); });
  return items;
}

AttributeValues AttributeValues::Fields(std::string_view key) {
  AttributeValues fields(text_, owner_, {});
  if (const std::optional<std::string_view> value = Find(key)) {
    fields.entries_.push_back({key, *value});
    fields.Unpack(key);
    fields.entries_.erase(fields.entries_.begin());
  }
  return fields;
}

void AttributeValues::Unpack(std::string_view key) {
  if (!Find(key)) return;
  if (Open(key).Peek() == '#') ReadSigilName(in_, '#');
  ReadDictionary(in_, entries_, /*is_discardable=*/in_.Peek() == '{');
}

void AttributeValues::CheckAllRead() {
  const auto unread = std::ranges::find(entries_, false, &NamedAttribute::is_discardable);
  if (unread == entries_.end()) return;
  in_.Check(unread->value, NewerThanHlod(fmt::format("the attribute {} of {}", Excerpt(unread->key),
                                                     Excerpt(owner_))));
}

}  // namespace hlod::formats::stablehlo
