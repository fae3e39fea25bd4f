// The operations whose kernels are worth making before anybody asks for them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hlod {

struct Family {
  std::string_view name;
  // HLO text. Each holds one operation, as JAX writes it for a call outside `jit`, at a size that
  // stands for all those with the same general form.
  std::vector<std::string> (*modules)();
};

// The most useful first.
std::span<const Family> Families();

}  // namespace hlod
