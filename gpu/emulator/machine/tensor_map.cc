// The conditions that the driver's manual puts on a tensor map.
#include "gpu/emulator/machine/tensor_map.h"

#include <algorithm>
#include <bit>
#include <string_view>
#include <utility>

#include "gpu/emulator/checks/async_proxy.h"

namespace hlod::emulator {

Status CheckTensorMap(const TensorMap& map, uint64_t buffer_address) {
  const auto refuse = [](std::string_view need) {
    return Internal("a tensor map that the driver would refuse: it needs {}", need);
  };
  const size_t rank = map.extents.size();
  if (rank < 1 || rank > 5 || map.box.size() != rank || map.strides.size() != rank - 1) {
    return refuse("1 to 5 dimensions");
  }
  const auto are_within = [](const std::vector<int64_t>& numbers, int64_t low, int64_t high) {
    return std::ranges::all_of(numbers, [&](int64_t x) { return low <= x && x <= high; });
  };
  const auto is_whole = [](int64_t bytes) { return bytes % kChunkBytes == 0; };
  const int64_t line_bytes = map.box[0] * map.element_bytes;
  const int swizzle = map.swizzle_bytes;
  const std::pair<bool, std::string_view> conditions[] = {
      {std::has_single_bit<unsigned>(map.element_bytes) && map.element_bytes <= 8,
       "elements of 1, 2, 4 or 8 bytes"},
      {is_whole(buffer_address + map.offset), "an address that is a multiple of 16"},
      {are_within(map.extents, 1, int64_t{1} << 32), "extents from 1 to 2^32"},
      {are_within(map.strides, 0, (int64_t{1} << 40) - 1) &&
           std::ranges::all_of(map.strides, is_whole),
       "strides that are multiples of 16 below 2^40"},
      {are_within(map.box, 1, 256), "a box with sides from 1 to 256"},
      {is_whole(line_bytes), "a box whose lines are a multiple of 16 bytes"},
      {swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128,
       "a swizzle of 32, 64 or 128 bytes"},
      {swizzle == 0 || line_bytes <= swizzle, "a box whose lines fit the swizzle"},
  };
  for (const auto& [holds, need] : conditions) {
    if (!holds) return refuse(need);
  }
  return OkStatus();
}

}  // namespace hlod::emulator
