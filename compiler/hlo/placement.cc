// The custom calls that are only hints about sharding, layout or memory.
#include "compiler/hlo/placement.h"

#include <algorithm>
#include <string_view>

namespace hlod {
namespace {

constexpr std::string_view kPlacementTargets[] = {"LayoutConstraint",
                                                  "MoveToDevice",
                                                  "MoveToHost",
                                                  "SPMDFullToShardShape",
                                                  "SPMDShardToFullShape",
                                                  "Sharding",
                                                  "annotate_device_placement",
                                                  "xla.sdy.FuncResultSharding",
                                                  "xla.sdy.GlobalToLocalShape",
                                                  "xla.sdy.LocalToGlobalShape"};

}  // namespace

bool IsPlacement(const Instruction& op) {
  if (op.opcode == Opcode::kDomain) return true;
  return op.opcode == Opcode::kCustomCall && op.operands.size() == 1 &&
         std::ranges::count(kPlacementTargets, op.attributes.bytes(Attr::kCustomCallTarget)) > 0 &&
         Compatible(op.shape, op.operands[0]->shape);
}

}  // namespace hlod
