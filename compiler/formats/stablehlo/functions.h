// The module's functions by name. Each becomes a computation that is made empty when it is first
// asked for and filled in later, so that a long chain of calls needs no recursion.
#pragma once

#include <deque>
#include <optional>
#include <string_view>

#include <absl/container/flat_hash_map.h>

#include "compiler/formats/stablehlo/syntax.h"
#include "compiler/hlo/module.h"

namespace hlod::formats::stablehlo {

class Functions {
 public:
  struct Entry {
    const Function* function = nullptr;
    Computation* computation = nullptr;
  };

  explicit Functions(Module& module) : module_(module) {}

  Status Declare(const Function& function);
  // Of one that has a body.
  StatusOr<const Function*> Find(std::string_view name) const;
  StatusOr<Computation*> ComputationOf(std::string_view name);

  // A function whose computation is still empty.
  std::optional<Entry> TakePending();

 private:
  Module& module_;
  absl::flat_hash_map<std::string_view, Entry> functions_;
  std::deque<Entry> pending_;
};

Status CallsItself(std::string_view function);
// HLO has no recursion. The computations' ids are their positions.
Status RefuseRecursion(const Module& module);

}  // namespace hlod::formats::stablehlo
