// What a product's kernel passes through the tiles of its two operands.
#pragma once

#include <array>
#include <vector>

#include "compiler/kernel/kernel.h"

namespace hlod {

// Of a dot, its two terms. Of a reduction over pairs, the last values on the way to its terms that
// are loaded for each k and m but for no n, and those for each k and n but for no m.
std::array<std::vector<NodeId>, 2> TiledOperands(const Kernel& kernel);

// How many neighbours of these values of an operand a thread brings to their tiles: what one load
// holds, unless that would leave threads idle or cross the end of a line.
int64_t TileVector(const Graph& graph, std::span<const NodeId> values,
                   const ProductSchedule& schedule, int operand);

// Gives the kernel a ProductSchedule or a TensorProductSchedule, and its launch dimensions.
template <typename Tiled>
void SetTiledSchedule(Kernel& kernel, const Tiled& schedule) {
  if constexpr (requires { schedule.shared_bytes(); })
    kernel.dynamic_shared_bytes = schedule.shared_bytes();
  kernel.threads = schedule.threads();
  kernel.blocks = schedule.blocks();
  kernel.schedule = schedule;
}

}  // namespace hlod
