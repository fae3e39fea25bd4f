// What `loc(...)` says of an operation, in the terms of HLO's metadata.
#pragma once

#include <cstdint>
#include <string_view>

#include <absl/container/flat_hash_map.h>

#include "compiler/formats/common/scanner.h"
#include "compiler/formats/stablehlo/syntax.h"
#include "compiler/hlo/module.h"

namespace hlod::formats::stablehlo {

class Locations {
 public:
  Locations(Scanner& in, const Dictionary& aliases);

  Provenance ProvenanceOf(const Place& place);

 private:
  // The outermost name, and the innermost frame. Strings still have their escapes.
  struct Origin {
    std::string_view name;
    std::string_view file;
    int64_t line = 0;
  };

  Origin ReadLoc(std::string_view loc);
  Origin Read();
  Origin ReadFused();
  Origin ReadNamedOrFile();

  Scanner& in_;
  absl::flat_hash_map<std::string_view, Origin> aliases_;
};

}  // namespace hlod::formats::stablehlo
