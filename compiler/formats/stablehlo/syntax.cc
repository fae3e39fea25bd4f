// Queries on the syntax tree.
#include "compiler/formats/stablehlo/syntax.h"

#include "compiler/formats/common/scanner.h"
#include "support/ranges.h"

namespace hlod::formats::stablehlo {

std::vector<Shape> Syntax::TypesOf(std::span<const ValueId> values) const {
  return Mapped(values, [&](ValueId value) { return types[value]; });
}

std::string_view Mnemonic(std::string_view operation) {
  for (const std::string_view dialect : {"stablehlo.", "chlo.", "mhlo.", "func."}) {
    if (operation.starts_with(dialect)) return operation.substr(dialect.size());
  }
  return operation;
}

Status UnsupportedOperation(std::string_view name) {
  return WithHint(Unimplemented("hlod does not read the operation {}", Excerpt(name)),
                  "docs/stablehlo.md lists what it reads of StableHLO, CHLO and Shardy");
}

}  // namespace hlod::formats::stablehlo
