// Moves a concatenation past the elementwise operations and reductions that follow it.
#include "compiler/passes/attention/attention_joined.h"

#include <algorithm>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "compiler/passes/attention/attention_arrangement.h"
#include "compiler/passes/attention/attention_forms.h"
#include "compiler/passes/simplify/simplify.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

constexpr size_t kMaxParts = 4;
constexpr size_t kMaxFollowed = 128;

// Where a dimension is cut.
struct Cut {
  int64_t dimension;
  Dims ends;

  static Cut Of(const Instruction& concatenate) {
    Cut cut{concatenate.list(Attr::kDimensions)[0]};
    for (const Instruction* part : concatenate.operands) {
      cut.ends.push_back(cut.start(cut.ends.size()) + part->dims()[cut.dimension]);
    }
    return cut;
  }
  int64_t start(size_t part) const { return part == 0 ? 0 : ends[part - 1]; }
};

bool FollowsFromProduct(const Instruction& concatenate) {
  std::vector<const Instruction*> found(concatenate.operands.begin(), concatenate.operands.end());
  for (size_t next = 0; next < found.size() && next < kMaxFollowed; ++next) {
    const Instruction& value = *found[next];
    if (value.opcode == Opcode::kDot && SuitsTensorCores(value)) return true;
    if (KeepsElements(value))
      found.insert(found.end(), value.operands.begin(), value.operands.end());
  }
  return false;
}

bool ReducesAlong(const Instruction& user, int64_t dimension) {
  return user.opcode == Opcode::kReduce && user.operands.size() == 2 &&
         KnownReducer(*user.called[0]) && Contains(user.list(Attr::kDimensions), dimension);
}

// What has to be done by parts, if the concatenation goes into a softmax and only parts come out.
// That includes what a gradient computes from a padded cotangent before it meets the rest.
std::vector<const Instruction*> SoftmaxAround(const Instruction& concatenate, const Users& users) {
  const int64_t dimension = concatenate.list(Attr::kDimensions)[0];
  std::vector<const Instruction*> found = {&concatenate};
  absl::flat_hash_set<const Instruction*> seen = {&concatenate};
  const auto add = [&](const Instruction* x) {
    if (seen.insert(x).second) found.push_back(x);
  };
  std::vector<const Instruction*> reductions;
  for (size_t next = 0; next < found.size(); ++next) {
    if (found.size() > kMaxFollowed) return {};
    for (const Instruction* user : users.Of(found[next])) {
      if (user == nullptr) return {};
      if (IsElementwise(*user)) {
        add(user);
      } else if (ReducesAlong(*user, dimension)) {
        reductions.push_back(user);
      } else if (user->opcode != Opcode::kSlice) {
        return {};
      }
    }
  }
  if (reductions.empty() || std::ranges::count(found, Opcode::kExp, &Instruction::opcode) == 0) {
    return {};
  }
  found.erase(found.begin());
  for (size_t next = 0; next < found.size() && found.size() < 2 * kMaxFollowed; ++next) {
    for (const Instruction* operand : found[next]->operands) {
      if (IsElementwise(*operand)) add(operand);
    }
  }
  found.insert(found.end(), reductions.begin(), reductions.end());
  return found;
}

// Simplify takes slices of concatenations, of broadcasts and of what has been padded.
Instruction* Part(Builder& b, Instruction* x, const Cut& cut, size_t part) {
  const int64_t d = cut.dimension;
  if (x->opcode == Opcode::kPad && (cut.ends[part] <= x->list(Attr::kPadLow)[d] ||
                                    cut.start(part) >= x->dims()[d] - x->list(Attr::kPadHigh)[d])) {
    x = b.Broadcast(x->operands[1], x->dims());
  }
  return b.SliceInDim(x, d, cut.start(part), cut.ends[part]);
}

Instruction* ByParts(Builder& b, const Instruction& operation, const Cut& cut) {
  Instructions parts;
  for (size_t i = 0; i < cut.ends.size(); ++i) {
    const Instructions operands =
        Each(operation.operands, [&](Instruction* x) { return Part(b, x, cut, i); });
    parts.push_back(CopyWithOperands(b, operation, operands));
    parts.back()->shape.dims = operands[0]->dims();
  }
  return b.Concatenate(parts, cut.dimension);
}

Instruction* ReducedByParts(Builder& b, const Instruction& reduce, const Cut& cut) {
  Instruction* whole = nullptr;
  for (size_t i = 0; i < cut.ends.size(); ++i) {
    Instruction* part = Part(b, reduce.operands[0], cut, i);
    part = part->shape.element_count() == reduce.shape.element_count()
               ? b.Reshape(part, reduce.dims())
               : CopyWithOperands(b, reduce, {part, reduce.operands[1]});
    whole = whole ? b.Binary(KnownReducer(*reduce.called[0]).value(), whole, part) : part;
  }
  return whole;
}

absl::flat_hash_map<const Instruction*, Cut> FindCuts(const Computation& computation) {
  absl::flat_hash_map<const Instruction*, Cut> cuts;
  std::optional<Users> users;
  for (const auto& value : computation.instructions) {
    if (value->opcode != Opcode::kConcatenate || value->operands.size() > kMaxParts ||
        !FollowsFromProduct(*value)) {
      continue;
    }
    if (!users) users.emplace(computation);
    for (const Instruction* x : SoftmaxAround(*value, *users)) cuts.try_emplace(x, Cut::Of(*value));
  }
  return cuts;
}

}  // namespace

Status SplitJoinedScores(Module& core) {
  bool has_split = false;
  for (const auto& computation : core.computations) {
    if (!Occurs(*computation, {Opcode::kExp})) continue;
    const absl::flat_hash_map<const Instruction*, Cut> cuts = FindCuts(*computation);
    if (cuts.empty()) continue;
    has_split = true;
    RETURN_IF_ERROR(Rewrite(core, *computation, [&](Instruction& x, Builder& b) -> Instruction* {
      const auto cut = cuts.find(&x);
      if (cut == cuts.end()) return nullptr;
      return (x.opcode == Opcode::kReduce ? ReducedByParts : ByParts)(b, x, cut->second);
    }));
  }
  return has_split ? Simplify(core) : OkStatus();
}

}  // namespace hlod::passes
