// What `std::views::transform` and C++23's `std::ranges::to` would do together.
#pragma once

#include <functional>
#include <iterator>
#include <type_traits>
#include <vector>

namespace hlod {

// What `function`, which may be a pointer to a member, makes of each item, in order.
template <typename Items, typename Function>
auto Mapped(Items&& items, Function function) {
  std::vector<std::decay_t<std::invoke_result_t<Function&, decltype(*std::begin(items))>>> results;
  results.reserve(std::size(items));
  for (auto&& item : items) results.push_back(std::invoke(function, item));
  return results;
}

}  // namespace hlod
