// The family of attention and its gradient, for the usual heads and masks.
#pragma once

#include <string>
#include <vector>

namespace hlod {

std::vector<std::string> AttentionModules();

}  // namespace hlod
