// A layer that is taken out of a stack, updated and put back, as in a cache of keys and values, is
// updated where it lies. Whatever reads the new layer takes it from the new stack.
//   before:  layer = update(dynamic-slice(stack, n), row, i)
//            next = update(stack, layer, n)
//   after:   next = update(stack, row, n, i)
//            layer = dynamic-slice(next, n)
// The updates are slices or scatters. A result that joins all the layers again puts them back too.
#include <algorithm>
#include <deque>
#include <limits>
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "compiler/kernel/views.h"
#include "compiler/passes/simplify/in_place.h"
#include "compiler/passes/simplify/simplify.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// A layer may be a stack itself, as of keys and values.
constexpr int kMaxNesting = 3;
constexpr size_t kFewLayers = 4;

// How many leading dimensions of the stack count its layers, if the slice takes one of several.
std::optional<int64_t> LayerDims(const Instruction& slice) {
  if (slice.opcode != Opcode::kSlice && slice.opcode != Opcode::kDynamicSlice) return std::nullopt;
  const Dims& whole = slice.operands[0]->dims();
  int64_t leading = std::ssize(whole);
  while (leading > 0 && slice.dims()[leading - 1] == whole[leading - 1]) --leading;
  const bool is_layer = leading > 0 && Product(Pick(slice.dims(), Iota(leading))) == 1 &&
                        Product(Pick(whole, Iota(leading))) <= std::numeric_limits<int32_t>::max();
  return is_layer ? std::optional(leading) : std::nullopt;
}

// Every start of any other type keeps its value as an s64.
bool HasHugeStarts(const Instruction& x) { return x.operands.back()->type() == Type::kU64; }

// A slice of one layer, and the updates that lead from it to a new layer, the last first.
struct Chain {
  const Instruction* slice;
  std::vector<const Instruction*> updates;
};

std::optional<Chain> ChainTo(const Instruction& layer) {
  Chain chain{&SkipReshapes(layer)};
  while ((chain.slice->opcode == Opcode::kDynamicUpdateSlice && !HasHugeStarts(*chain.slice)) ||
         (chain.slice->opcode == Opcode::kScatter && chain.slice->shape.is_array())) {
    chain.updates.push_back(chain.slice);
    chain.slice = &SkipReshapes(*chain.slice->operands[0]);
  }
  const bool is_layer = LayerDims(*chain.slice) && chain.slice->dims() == layer.dims() &&
                        (chain.slice->opcode == Opcode::kSlice || !HasHugeStarts(*chain.slice));
  return is_layer ? std::optional(chain) : std::nullopt;
}

bool PutsBack(const Instruction& update, const Instruction& slice) {
  const auto starts_there = [&](int64_t d) {
    const Instruction* start = update.operands[2 + d];
    if (slice.opcode == Opcode::kDynamicSlice) return start == slice.operands[1 + d];
    const Literal* known = SplatOf(*start);
    return known != nullptr && known->IntegerAt(0) == slice.list(Attr::kSliceStarts)[d];
  };
  return update.operands[0] == slice.operands[0] &&
         std::ranges::all_of(Iota(*LayerDims(slice)), starts_there);
}

// The chains whose layers `x` puts back into their stack, if that is what it does.
std::vector<Chain> ChainsInto(const Instruction& x, const Users& users) {
  if (x.opcode == Opcode::kDynamicUpdateSlice) {
    const std::optional<Chain> chain = ChainTo(*x.operands[1]);
    return chain && PutsBack(x, *chain->slice) ? std::vector{*chain} : std::vector<Chain>();
  }
  // Any other concatenation may never be stored.
  const auto keeps_it = [&](const Instruction* user) {
    if (user != nullptr && user->opcode == Opcode::kReshape) user = users.Sole(user);
    return user != nullptr &&
           (user->opcode == Opcode::kTuple || user->opcode == Opcode::kDynamicUpdateSlice);
  };
  if (x.opcode != Opcode::kConcatenate || std::ranges::none_of(users.Of(&x), keeps_it)) return {};
  const int64_t d = x.list(Attr::kDimensions)[0];
  std::vector<Chain> chains;
  for (const Instruction* part : x.operands) {
    const std::optional<Chain> chain = ChainTo(*part);
    if (!chain || chain->slice->opcode != Opcode::kSlice || part->dims()[d] != 1 ||
        chain->slice->list(Attr::kSliceStarts)[d] != std::ssize(chains)) {
      return {};
    }
    chains.push_back(*chain);
    const Instruction* stack = chain->slice->operands[0];
    if (stack != chains[0].slice->operands[0] || stack->dims() != x.dims()) return {};
  }
  return chains;
}

// An s32 that counts the layers before the slice's, and how many there are in all.
std::pair<Instruction*, int64_t> LayerNumber(Builder& b, const Instruction& slice) {
  const Dims& dims = slice.operands[0]->dims();
  Instruction* number = b.Index(0);
  int64_t count = 1;
  for (const int64_t d : Iota(*LayerDims(slice))) {
    Instruction* start = slice.opcode == Opcode::kSlice ? b.Index(slice.list(Attr::kSliceStarts)[d])
                                                        : slice.operands[1 + d];
    if (start->type() != Type::kS32) start = b.Convert(start, Type::kS64);
    start = b.Clamp(b.IntegerLike(start, 0), start, b.IntegerLike(start, dims[d] - 1));
    number = b.Add(b.Mul(number, b.Index(dims[d])), b.Convert(start, Type::kS32));
    count *= dims[d];
  }
  return {number, count};
}

// A u64 that becomes negative was out of a scatter's bounds anyway.
Instruction* AsIndex(Builder& b, Instruction* x) {
  return x->type() == Type::kS32 ? x : b.Convert(x, Type::kS64);
}

// These two apply an update of a layer to a stack that has one more dimension.

Instruction* UpdateSliceOfLayer(Builder& b, const Instruction& update, Instruction* stack,
                                Instruction* number) {
  Instructions starts = Each(OperandRange(update, 2, update.dims().size()),
                             [&](Instruction* x) { return AsIndex(b, x); });
  starts.insert(starts.begin(), b.Convert(number, starts[0]->type()));
  Instruction* window = update.operands[1];
  return b.DynamicUpdateSlice(stack, b.Reshape(window, Concat(Dims{1}, window->dims())), starts);
}

Instruction* ScatterIntoLayer(Builder& b, const Instruction& scatter, Instruction* stack,
                              Instruction* number) {
  Instruction* indices = AsIndex(b, scatter.operands[1]);
  const int64_t vector_dim = scatter.integer(Attr::kIndexVectorDim);
  if (vector_dim == indices->shape.rank())
    indices = b.Reshape(indices, Concat(indices->dims(), Dims{1}));
  Dims component = indices->dims();
  component[vector_dim] = 1;
  indices = b.Concatenate({b.Broadcast(b.Convert(number, indices->type()), component), indices},
                          vector_dim);
  Attributes attributes = scatter.attributes;
  for (const Attr list : {Attr::kIndexMap, Attr::kCollapsedDims, Attr::kOperandBatchingDims}) {
    Dims dims = scatter.list(list);
    for (int64_t& d : dims) ++d;
    attributes.SetList(list, list == Attr::kOperandBatchingDims ? dims : Concat(Dims{0}, dims));
  }
  return b.AddInferred(Opcode::kScatter, {stack, indices, scatter.operands[2]}, attributes,
                       scatter.called);
}

// Puts `value`, and all that it needs, before `place`, unless it needs that or an effect after it.
bool MoveBefore(Computation& computation, const Instruction& value, const Instruction& place,
                const std::vector<bool>& effects) {
  const int32_t first = place.id;
  if (value.id < first) return true;
  const std::span span = std::span(computation.instructions).subspan(first, value.id + 1 - first);
  std::vector<bool> is_needed(span.size());
  is_needed.back() = true;
  for (size_t i = span.size(); i-- > 0;) {
    if (!is_needed[i]) continue;
    if (i == 0 || HasEffect(*span[i], effects)) return false;
    for (const Instruction* operand : span[i]->operands) {
      if (operand->id >= first) is_needed[operand->id - first] = true;
    }
  }
  std::ranges::sort(span, {},
                    [&](const auto& x) { return std::pair(!is_needed[x->id - first], x->id); });
  for (int32_t i = 0; i < std::ssize(span); ++i) span[i]->id = first + i;
  return true;
}

class LayerUpdater {
 public:
  explicit LayerUpdater(const Computation& computation) {
    const Users users(computation);
    for (const auto& x : computation.instructions) Claim(*x, ChainsInto(*x, users));
  }

  bool has_work() const { return !roles_.empty(); }

  Instruction* Replacement(const Instruction& x, Builder& b) {
    const auto role = roles_.find(&x);
    if (role == roles_.end()) return nullptr;
    const Instruction* slice = role->second.slice;
    Instruction*& stack = *role->second.stack;
    if (slice == nullptr) return stack;
    if (stack == nullptr) stack = slice->operands[0];
    if (&x != slice) {
      const auto [number, count] = LayerNumber(b, *slice);
      const auto update = x.opcode == Opcode::kScatter ? ScatterIntoLayer : UpdateSliceOfLayer;
      stack = b.Reshape(update(b, x, b.Reshape(stack, Concat(Dims{count}, x.dims())), number),
                        stack->dims());
    }
    Instructions operands = slice->operands;
    operands[0] = stack;
    Instruction* layer = CopyWithOperands(b, *slice, operands);
    if (role->second.is_one_of_few) finished_layers_.emplace_back(layer, &stack);
    return b.Reshape(layer, x.dims());
  }

  // A kernel that reads both keys and values would keep two versions of their stack alive.
  void ReadFromLastVersions(Computation& computation, const std::vector<bool>& effects) const {
    for (const auto& [layer, stack] : finished_layers_) {
      if (MoveBefore(computation, **stack, *layer, effects)) layer->operands[0] = *stack;
    }
  }

 private:
  struct Role {
    Instruction** stack;         // Its latest version.
    const Instruction* slice;    // Null for the instruction that puts the layers back.
    bool is_one_of_few = false;  // Whether it finishes one of a few layers that are joined.
  };

  void Claim(const Instruction& end, const std::vector<Chain>& chains) {
    const auto is_taken = [&](const Instruction* x) { return roles_.contains(x); };
    const auto is_contested = [&](const Chain& chain) {
      return is_taken(chain.slice) || std::ranges::any_of(chain.updates, is_taken);
    };
    if (std::ranges::all_of(chains, [](const Chain& chain) { return chain.updates.empty(); }) ||
        std::ranges::any_of(chains, is_contested)) {
      return;
    }
    Instruction** stack = &stacks_.emplace_back();
    roles_[&end] = {stack, nullptr};
    for (const auto& [slice, updates] : chains) {
      roles_[slice] = {stack, slice};
      for (const Instruction* update : updates) roles_[update] = {stack, slice};
      if (!updates.empty())
        roles_[updates[0]].is_one_of_few = chains.size() > 1 && chains.size() <= kFewLayers;
    }
  }

  std::deque<Instruction*> stacks_;
  std::vector<std::pair<Instruction*, Instruction**>> finished_layers_;  // With their stacks.
  absl::flat_hash_map<const Instruction*, Role> roles_;
};

}  // namespace

Status UpdateLayersInPlace(Module& module) {
  for (int round = 0; round < kMaxNesting; ++round) {
    bool changed = false;
    std::vector<bool> effects;
    for (const auto& computation : module.computations) {
      if (!Occurs(*computation, {Opcode::kDynamicUpdateSlice, Opcode::kScatter})) continue;
      LayerUpdater updater(*computation);
      if (!updater.has_work()) continue;
      if (!changed) effects = ComputationsWithEffects(module);
      changed = true;
      RETURN_IF_ERROR(Rewrite(module, *computation, [&](Instruction& x, Builder& b) {
        return updater.Replacement(x, b);
      }));
      updater.ReadFromLastVersions(*computation, effects);
    }
    if (!changed) break;
    RETURN_IF_ERROR(Simplify(module));
  }
  return OkStatus();
}

}  // namespace hlod::passes
