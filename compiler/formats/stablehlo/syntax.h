// MLIR text as a tree. An operation looks the same here whether it was written in its custom or in
// its generic form. Names of values are resolved; attributes and locations are left as pieces of
// the text, for whoever knows what to expect of them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/hlo/shape.h"
#include "support/diagnostic.h"

namespace hlod::formats::stablehlo {

struct NamedAttribute {
  std::string_view key;
  std::string_view value;  // Empty for a flag, which says `true` by being there.
  // In `{...}` any tool may leave a note. Elsewhere an attribute is part of the meaning.
  bool is_discardable = false;
};
using Dictionary = std::vector<NamedAttribute>;

// Where something was written, and where it was traced from.
struct Place {
  std::string_view value;  // "%3", or empty.
  Location location;
  std::string_view operation;  // "stablehlo.add"; empty for an argument.
  std::string_view loc;        // "loc(#loc7)", or empty.
};

// Values are numbered through the module in the order of their definitions.
using ValueId = int64_t;

struct Operation;

struct Region {
  ValueId first_argument = 0;
  std::vector<Place> arguments;
  std::vector<Operation> operations;
  std::vector<ValueId> results;   // What its terminator returns.
  std::vector<ValueId> captures;  // Used in it, at any depth, and defined outside. Ascending.
};

struct Operation {
  std::string_view name;  // "stablehlo.add"
  Place place;
  std::vector<ValueId> operands;
  ValueId first_result = 0;
  int64_t result_count = 0;
  Dictionary attributes;
  std::vector<Region> regions;
};

struct Function {
  std::string name;
  Place place;
  bool is_private = false;
  // Where an argument or a result has no attributes, these may end early.
  std::vector<Dictionary> argument_attributes;
  std::vector<Dictionary> result_attributes;
  Region body;
  bool has_body = false;
};

// What an alias or a resource's name stands for.
using Definitions = absl::flat_hash_map<std::string_view, std::string_view>;

// Devices in a grid whose axes have names.
struct Mesh {
  std::vector<std::string> axis_names;
  Dims axis_sizes;
  Dims device_ids;  // In row-major order. If there are none, they count from 0.
};

struct Syntax {
  std::string name;
  Dictionary attributes;
  std::vector<Function> functions;
  std::vector<Shape> types;  // By ValueId.
  Dictionary aliases;        // `#loc7 = loc(...)`, in the order written.
  Definitions resources;
  absl::flat_hash_map<std::string, Mesh> meshes;

  std::span<const Shape> TypesOf(ValueId first, size_t count) const {
    return std::span(types).subspan(first, count);
  }
  std::vector<Shape> TypesOf(std::span<const ValueId> values) const;
};

// The name without its dialect, where that is StableHLO, CHLO, MHLO or func: these agree on
// whatever they share a name for.
std::string_view Mnemonic(std::string_view operation);

Status UnsupportedOperation(std::string_view name);

}  // namespace hlod::formats::stablehlo
