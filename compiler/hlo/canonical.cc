// Copies what is live in a fixed order, without names or interior layouts; equal callees merge.
#include "compiler/hlo/canonical.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "compiler/hlo/builder.h"
#include "compiler/hlo/encoding.h"
#include "compiler/hlo/placement.h"

namespace hlod {
namespace {

// Whether something outside HLO's values sees the bytes of the result.
bool ExposesLayout(Opcode opcode) {
  return opcode == Opcode::kBitcast || opcode == Opcode::kCustomCall || opcode == Opcode::kInfeed ||
         opcode == Opcode::kRecv || opcode == Opcode::kSend;
}

void DropLayout(Shape& shape) {
  shape.layout.clear();
  shape.layout_properties.clear();
  for (Shape& element : shape.elements) DropLayout(element);
}

void NormalizeAttributes(Instruction& op) {
  // A collective's channel changes how its groups are read; the number itself is only a name.
  if (Has(op.opcode, kCollective)) op.attributes.Set(Attr::kChannelId, op.flag(Attr::kChannelId));
  if (op.opcode == Opcode::kReduce || op.opcode == Opcode::kReverse) {
    Dims dimensions = op.list(Attr::kDimensions);
    std::ranges::sort(dimensions);
    op.attributes.SetList(Attr::kDimensions, std::move(dimensions));
  }
  if (op.opcode == Opcode::kAsyncUpdate || op.opcode == Opcode::kAsyncDone) op.called.clear();
}

// What is known of the computations so far, by their ids in the original module.
struct Callees {
  std::vector<Computation*> canonical;
  std::vector<bool> effects;
};

// Copies what is live in one computation: the parameters, each effect in turn and the root, every
// one after its operands. Control predecessors are left out, since the effects' order obeys them.
class Copier {
 public:
  Copier(const Computation& source, Computation& target, const Callees& callees)
      : source_(source), target_(target), callees_(callees), copies_(source.instructions.size()) {}

  // Returns whether the computation has an effect.
  bool Run() {
    bool has_effect = false;
    for (const Instruction* parameter : source_.parameters) CopyWithOperands(*parameter);
    for (const auto& op : source_.instructions) {
      if (!HasEffect(*op, callees_.effects) || IsPlacement(*op)) continue;
      has_effect = true;
      CopyWithOperands(*op);
    }
    CopyWithOperands(*source_.root);
    target_.root = copies_[source_.root->id];
    DropInteriorLayouts();
    return has_effect;
  }

 private:
  void CopyWithOperands(const Instruction& last) {
    std::vector<std::pair<const Instruction*, size_t>> stack = {{&last, 0}};
    while (!stack.empty()) {
      auto& [op, next_operand] = stack.back();
      if (copies_[op->id] != nullptr) {
        stack.pop_back();
      } else if (next_operand < op->operands.size()) {
        const Instruction* operand = op->operands[next_operand++];
        stack.emplace_back(operand, 0);
      } else {
        copies_[op->id] = IsPlacement(*op) ? copies_[op->operands[0]->id] : Copy(*op);
      }
    }
  }

  Instruction* Copy(const Instruction& op) {
    Instruction copy = op;
    copy.control_predecessors.clear();
    for (Instruction*& operand : copy.operands) operand = copies_[operand->id];
    for (Computation*& callee : copy.called) callee = callees_.canonical[callee->id];
    NormalizeAttributes(copy);
    // A placement that is left out may have changed the layout that a bitcast reads.
    if (op.opcode == Opcode::kBitcast && copy.operands[0]->shape != op.operands[0]->shape) {
      copy.operands[0] = target_.Add({.opcode = Opcode::kCopy,
                                      .shape = op.operands[0]->shape,
                                      .operands = copy.operands,
                                      .provenance = op.operands[0]->provenance});
    }
    return target_.Add(std::move(copy));
  }

  void DropInteriorLayouts() {
    std::vector<bool> is_bitcast(target_.instructions.size());
    for (const auto& op : target_.instructions) {
      if (op->opcode == Opcode::kBitcast) is_bitcast[op->operands[0]->id] = true;
    }
    for (const auto& op : target_.instructions) {
      if (!is_bitcast[op->id] && !ExposesLayout(op->opcode)) DropLayout(op->shape);
    }
  }

  const Computation& source_;
  Computation& target_;
  const Callees& callees_;
  std::vector<Instruction*> copies_;  // By the id of the original.
};

// Without this, a live computation could take its provenance from an equal one that is never
// called.
std::vector<bool> Reachable(const Module& module) {
  std::vector<bool> reachable(module.computations.size());
  reachable[module.entry->id] = true;
  for (int32_t id = module.entry->id; id >= 0; --id) {
    if (!reachable[id]) continue;
    for (const auto& op : module.computations[id]->instructions) {
      for (const Computation* callee : op->called) reachable[callee->id] = true;
    }
  }
  return reachable;
}

}  // namespace

Module Canonicalize(const Module& module) {
  Module result = WithoutComputations(module);
  result.name = "canonical";
  std::ranges::sort(result.donations, {}, &Donation::parameter_leaf);

  const std::vector<bool> reachable = Reachable(module);
  Callees callees{std::vector<Computation*>(reachable.size()), std::vector<bool>(reachable.size())};
  absl::flat_hash_map<std::string, Computation*> by_content;
  for (const auto& source : module.computations) {
    if (!reachable[source->id]) continue;
    Computation* copy = result.AddComputation("");
    callees.effects[source->id] = Copier(*source, *copy, callees).Run();
    if (source.get() == module.entry) {
      result.entry = copy;
      break;
    }
    // Equal callees become one. Each call still runs it anew, so no effect is merged.
    std::string content;
    Encode(*copy, content);
    callees.canonical[source->id] = by_content.try_emplace(std::move(content), copy).first->second;
  }
  SortComputations(result);

  int32_t origin = 0;
  for (const auto& computation : result.computations) {
    computation->name = "computation." + std::to_string(computation->id);
    for (const auto& op : computation->instructions) op->origin = origin++;
  }
  return result;
}

Digest Fingerprint(const Module& canonical) {
  Hasher hasher;
  std::string bytes;
  EncodeSignature(canonical, bytes);
  hasher.Add(bytes);
  for (const auto& computation : canonical.computations) {
    bytes.clear();
    Encode(*computation, bytes);
    hasher.Add(bytes);
  }
  return hasher.Finish();
}

}  // namespace hlod
