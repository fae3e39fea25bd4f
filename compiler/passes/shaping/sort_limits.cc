// Follows slices and reversals back to the sorts that they read.
#include <absl/container/flat_hash_map.h>

#include "compiler/kernel/index.h"
#include "compiler/passes/shaping/shaping.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

// For each dimension, the positions that are read. The arrays of a sort's tuple share one box.
using Box = std::vector<Range>;
using Boxes = absl::flat_hash_map<const Instruction*, Box>;

Box Whole(const Instruction& value) {
  const Shape& array = value.shape.is_tuple() && value.opcode == Opcode::kSort
                           ? value.shape.elements[0]
                           : value.shape;
  Box box;
  for (const int64_t size : array.dims) box.push_back({0, size - 1});
  return box;
}

Box ReadOfOperand(const Instruction& user, Box box, const Instruction& operand) {
  if (user.opcode == Opcode::kSlice) {
    for (size_t d = 0; d < box.size(); ++d) {
      const int64_t start = user.list(Attr::kSliceStarts)[d];
      const int64_t stride = user.list(Attr::kSliceStrides)[d];
      box[d] = {start + box[d].low * stride, start + box[d].high * stride};
    }
  } else if (user.opcode == Opcode::kReverse) {
    for (const int64_t d : user.list(Attr::kDimensions))
      box[d] = {user.dims()[d] - 1 - box[d].high, user.dims()[d] - 1 - box[d].low};
  } else if (user.opcode != Opcode::kGetTupleElement || operand.opcode != Opcode::kSort) {
    return Whole(operand);
  }
  return box;
}

void Limit(Instruction& sort, const Box& box) {
  const int64_t dimension = sort.list(Attr::kDimensions)[0];
  const int64_t first = box[dimension].high + 1;
  const int64_t last = sort.operands[0]->dims()[dimension] - box[dimension].low;
  sort.attributes.Set(Attr::kKept, std::min(first, last)).Set(Attr::kKeptFromEnd, last < first);
}

void LimitSorts(Computation& computation) {
  Boxes boxes = {{computation.root, Whole(*computation.root)}};
  for (int64_t id = std::ssize(computation.instructions) - 1; id >= 0; --id) {
    Instruction& user = *computation.instructions[id];
    const Box box = boxes.try_emplace(&user, Whole(user)).first->second;
    if (user.opcode == Opcode::kSort) Limit(user, box);
    for (const Instruction* operand : user.operands) {
      const Box read = ReadOfOperand(user, box, *operand);
      Box& all = boxes.try_emplace(operand, read).first->second;
      for (size_t d = 0; d < all.size(); ++d)
        all[d] = {std::min(all[d].low, read[d].low), std::max(all[d].high, read[d].high)};
    }
  }
}

}  // namespace

Status LimitSorts(Module& core) {
  for (const auto& computation : core.computations) {
    if (Occurs(*computation, {Opcode::kSort})) LimitSorts(*computation);
  }
  return OkStatus();
}

}  // namespace hlod::passes
