// Groups the skinny dots that share an operand, and joins their weights.
#include <algorithm>
#include <deque>
#include <tuple>

#include <absl/container/flat_hash_map.h>

#include "compiler/kernel/fusible.h"
#include "compiler/kernel/product_schedule.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/views.h"
#include "compiler/passes/products/products.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

// Whether a few fusible instructions make the value from parameters and constants. It can then be
// computed as early as the first dot of a group, and depends on none of the others.
bool IsWeight(const Instruction& value) {
  constexpr size_t kMaxInstructions = 32;
  std::vector<const Instruction*> parts = {&value};
  for (size_t i = 0; i < parts.size(); ++i) {
    const Opcode opcode = parts[i]->opcode;
    const bool is_source = opcode == Opcode::kParameter || opcode == Opcode::kConstant ||
                           opcode == Opcode::kGetTupleElement;
    if ((!is_source && !IsFusible(*parts[i])) || parts.size() > kMaxInstructions) return false;
    parts.insert(parts.end(), parts[i]->operands.begin(), parts[i]->operands.end());
  }
  return true;
}

Instruction* CopyOfWeight(Builder& b, Instruction* weight) {
  if (weight->opcode == Opcode::kParameter) return weight;
  Instructions operands = weight->operands;
  for (Instruction*& operand : operands) operand = CopyOfWeight(b, operand);
  return CopyWithOperands(b, *weight, std::move(operands));
}

struct Group {
  Instructions weights;
  Dims ends;
  Instruction* merged = nullptr;
};

struct Member {
  Group* group;
  Skinny skinny;
  int64_t start;
};

class Merger {
 public:
  Merger(const Computation& computation, const Target& target) {
    for (const auto& dot : computation.instructions) {
      if (dot->opcode != Opcode::kDot) continue;
      const std::optional<Skinny> skinny = AsSkinny(*dot, target);
      // The merged dot may have tiles of the full width.
      const int64_t tile = SkinnyProductSchedule::kTileBytes / ByteWidth(dot->operands[0]->type());
      if (skinny && skinny->wide % tile == 0) Join(*dot, *skinny);
    }
    absl::erase_if(members_,
                   [](const auto& entry) { return entry.second.group->weights.size() == 1; });
  }

  bool has_groups() const { return !members_.empty(); }

  Instruction* Replace(const Instruction& dot, Builder& b) {
    const auto member = members_.find(&dot);
    if (member == members_.end()) return nullptr;
    const auto [group, skinny, start] = member->second;
    if (group->merged == nullptr) group->merged = Merge(*group, dot, skinny, b);
    return b.SliceInDim(group->merged, skinny.wide_dimension(), start, start + skinny.wide);
  }

 private:
  // The shared operand, its side, the result's type, and whether the weights are transposed.
  using Key = std::tuple<const Instruction*, int, Type, bool>;

  void Join(const Instruction& dot, const Skinny& skinny) {
    Instruction* weight = dot.operands[skinny.wide_operand];
    if (!IsWeight(*weight)) return;
    Group*& group = open_[{dot.operands[1 - skinny.wide_operand], skinny.wide_operand, dot.type(),
                           SkipReshapes(*weight).opcode == Opcode::kTranspose}];
    if (group == nullptr || group->weights.size() == SkinnyProductSchedule::kMaxParts)
      group = &groups_.emplace_back();
    const int64_t start = group->ends.empty() ? 0 : group->ends.back();
    members_[&dot] = {group, skinny, start};
    group->weights.push_back(weight);
    group->ends.push_back(start + skinny.wide);
  }

  static Instruction* Merge(const Group& group, const Instruction& first, const Skinny& skinny,
                            Builder& b) {
    Instructions weights = group.weights;
    for (Instruction*& weight : weights) weight = CopyOfWeight(b, weight);
    Instructions operands = first.operands;
    operands[skinny.wide_operand] = b.Concatenate(weights, skinny.wide_dimension());
    Shape shape = first.shape;
    shape.dims[skinny.wide_dimension()] = group.ends.back();
    return b.Add(Opcode::kDot, std::move(shape), std::move(operands),
                 Attributes(first.attributes).SetList(Attr::kPartEnds, group.ends));
  }

  std::deque<Group> groups_;
  absl::flat_hash_map<Key, Group*> open_;
  absl::flat_hash_map<const Instruction*, Member> members_;
};

}  // namespace

Status MergeDots(Module& core, const Target& target) {
  for (const auto& computation : core.computations) {
    Merger merger(*computation, target);
    if (!merger.has_groups()) continue;
    // Parameters cannot be copied, so they move to the front.
    std::ranges::sort(computation->instructions, {}, [](const auto& instruction) {
      return std::pair(instruction->opcode != Opcode::kParameter, instruction->id);
    });
    RETURN_IF_ERROR(Rewrite(core, *computation, [&](Instruction& instruction, Builder& b) {
      return merger.Replace(instruction, b);
    }));
  }
  return OkStatus();
}

}  // namespace hlod::passes
