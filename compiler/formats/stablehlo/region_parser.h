// Reads regions and the operations in them, and resolves the names of values. region_parser.cc has
// what all operations share and the generic form; custom_forms.cc has the others.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/formats/common/limits.h"
#include "compiler/formats/common/scanner.h"
#include "compiler/formats/stablehlo/syntax.h"
#include "compiler/formats/stablehlo/types.h"

namespace hlod::formats::stablehlo {

struct Argument {
  Place place;
  Shape type;
};

class RegionParser {
 public:
  // The type of each value that is defined goes to `value_types`.
  RegionParser(Scanner& in, TypeReader& types, ExpansionBudget& budget,
               std::vector<Shape>& value_types)
      : in_(in), types_(types), budget_(budget), value_types_(value_types) {}

  // "{...}". Without `arguments`, it may declare its own after `^bb0`.
  Region ReadRegion(std::vector<Argument> arguments);
  // "%name:"
  Place ReadArgumentName();

 private:
  // `%name` stands for one value, and `%name:3` for three.
  struct Values {
    ValueId first = 0;
    int64_t count = 1;
  };

  // An operation while it is read.
  struct Draft : Operation {
    std::vector<std::pair<std::string_view, int64_t>> result_names;
    std::vector<Shape> result_types;
  };

  // region_parser.cc
  void ReadOperation(Region& region);
  void ReadResultNames(Draft& op);
  void ReadGeneric(Draft& op);
  void ReadTypes(Draft& op);
  void CheckOperandTypes(const Draft& op, const std::vector<Shape>& types);
  void ReadOptionalAttributes(Draft& op);
  void ReadOperands(Draft& op);
  ValueId ReadOperand();
  std::vector<Argument> ReadArguments();
  void Define(std::string_view name, Values values);
  void PassCapturesOn(Region& region);

  // custom_forms.cc
  void ReadCustom(Draft& op);
  void ReadItems(Draft& op);
  void ReadKeyword(Draft& op, std::string_view keyword);
  void ReadConstant(Draft& op);
  void ReadWhile(Draft& op);
  void ReadReduce(Draft& op);
  void ReadReducer(Draft& op);
  Region ShortReducer(const Draft& op, std::string_view combiner);
  void ReadWithBody(Draft& op);

  Scanner& in_;
  TypeReader& types_;
  ExpansionBudget& budget_;
  std::vector<Shape>& value_types_;
  absl::flat_hash_map<std::string_view, Values> names_;
  std::vector<std::string_view> names_in_order_;
  Region* innermost_ = nullptr;
};

}  // namespace hlod::formats::stablehlo
