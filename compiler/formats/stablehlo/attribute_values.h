// Reads the attributes of one operation as the types that the caller expects. A failure goes to
// the scanner, with its place, and the value returned is then harmless.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/formats/common/limits.h"
#include "compiler/formats/common/scanner.h"
#include "compiler/formats/stablehlo/dense.h"
#include "compiler/formats/stablehlo/syntax.h"

namespace hlod::formats::stablehlo {

// The text of a module, and what is needed to read a value anywhere in it.
struct Text {
  Scanner& in;
  const Definitions& resources;
  ExpansionBudget& budget;
};

class AttributeValues {
 public:
  // `owner` is the name, in the text, of what has the attributes.
  AttributeValues(const Text& text, std::string_view owner, Dictionary entries)
      : text_(text), in_(text.in), owner_(owner), entries_(std::move(entries)) {}

  // As it is written. This and all that follow mark the attribute as read.
  std::optional<std::string_view> Find(std::string_view key);
  // The scanner, moved to a value that must be there.
  Scanner& Open(std::string_view key);

  // Without a fallback, the attribute is required.
  int64_t Integer(std::string_view key, std::optional<int64_t> fallback = std::nullopt);
  bool Flag(std::string_view key);
  // A string or a symbol. Empty if absent, as are the lists below.
  std::string String(std::string_view key);
  // The position in `names` of `LT` or `#stablehlo<comparison_direction LT>`.
  int64_t Enum(std::string_view key, std::span<const std::string_view> names);
  Dense Tensor(std::string_view key);
  // "[1, 2]", "array<i64: 1, 2>" or a tensor; booleans are 0 and 1. Rows follow each other.
  Dims Integers(std::string_view key);
  // The items of "[a, b]", each under `key`.
  std::vector<AttributeValues> Items(std::string_view key);

  // The fields of a structure, kept apart from these. None if it is absent.
  AttributeValues Fields(std::string_view key);
  // Replaces a dictionary, or a structure such as `#stablehlo.gather<a = [1]>`, with its fields.
  void Unpack(std::string_view key);
  ExpansionBudget& budget() const { return text_.budget; }
  // Fails if an attribute that bears on the meaning has not been read.
  void CheckAllRead();

 private:
  Dims ReadTensorOfIntegers();

  const Text& text_;
  Scanner& in_;
  std::string_view owner_;
  Dictionary entries_;  // One that has been read is marked as discardable.
};

}  // namespace hlod::formats::stablehlo
