// MLIR's types, as shapes.
#pragma once

#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/formats/common/limits.h"
#include "compiler/formats/common/scanner.h"

namespace hlod::formats::stablehlo {

// "f32", "ui8", "complex<f64>"
Type ReadElementType(Scanner& in);
// "tensor<2x3xf32>", "tensor<?xi1, #stablehlo.bounds<8>>"
Shape ReadTensorType(Scanner& in);

// A size that is `?` without a bound is kUnbounded, until the program's arguments fix it.
bool HasUnknownSize(const Shape& type);
// Gives `type` the sizes that it lacks, if `model` is of the same form.
void TakeSizes(Shape& type, const Shape& model);
// Refuses a type that still lacks a size, or whose sizes have turned out too large.
Status CheckSizesAreKnown(const Shape& type);

// Charges for `copies` of a shape that the text does not spell out.
Status SpendOnShape(ExpansionBudget& budget, const Shape& shape, int64_t copies = 1);

class TypeReader {
 public:
  TypeReader(Scanner& in, ExpansionBudget& budget) : in_(in), budget_(budget) {}

  // A tensor, a tuple, a token, or a future, which stands for what it will hold.
  Shape Read();
  // "(a, b)" or "a, b"
  std::vector<Shape> ReadList();
  // "!name = tuple<...>"
  void ReadAlias();

 private:
  std::vector<Shape> ReadElements();
  // An alias nests as deeply as what it stands for.
  void CheckNesting(const Shape& shape);

  Scanner& in_;
  ExpansionBudget& budget_;
  absl::flat_hash_map<std::string_view, Shape> aliases_;
};

}  // namespace hlod::formats::stablehlo
