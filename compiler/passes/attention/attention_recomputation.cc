// A differentiated scan stacks every value that its backward loop needs, and so the weights of each
// layer's attention, which then cannot be fused in either loop. Here the backward loop gets a copy
// of the way from the queries and keys to those values, and reads only small stacks.
#include <algorithm>
#include <optional>
#include <ranges>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/attention_tiling.h"
#include "compiler/kernel/views.h"
#include "compiler/passes/attention/attention.h"
#include "compiler/passes/attention/attention_forms.h"
#include "compiler/passes/loops/loop_iterations.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/replace.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/trip_count.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

constexpr size_t kMaxFollowed = 256;

bool Rearranges(const Instruction& x) {
  return x.opcode == Opcode::kReshape || x.opcode == Opcode::kTranspose;
}
bool RearrangesOrRepeats(const Instruction& x) {
  return Rearranges(x) || x.opcode == Opcode::kBroadcast;
}

const Instruction* Behind(const Instruction* value, bool (*is_skipped)(const Instruction&)) {
  while (is_skipped(*value)) value = value->operands[0];
  return value;
}

// If the dot gives the scores of an attention: it, and all that the softmax computes from it.
std::vector<const Instruction*> SoftmaxOf(const Instruction& dot, const Users& users) {
  const int64_t features = dot.operands[0]->dims()[2];
  const int64_t scores = dot.shape.element_count();
  if (!SuitsTensorCores(dot) || features > kMaxAttentionFeatures ||
      features > std::min(dot.dims()[1], dot.dims()[2])) {
    return {};
  }
  std::vector<const Instruction*> found = {&dot};
  absl::flat_hash_set<const Instruction*> seen;
  bool has_total = false;
  bool weighs = false;
  for (size_t next = 0; next < found.size(); ++next) {
    if (found.size() > kMaxFollowed) return {};
    const Instruction& value = *found[next];
    for (const Instruction* user : users.Of(&value)) {
      if (user == nullptr || !user->shape.is_array()) continue;
      weighs = weighs || (user->opcode == Opcode::kDot && value.shape.element_count() == scores);
      has_total = has_total || user->opcode == Opcode::kReduce;
      const bool is_cheap = IsElementwise(*user) || IsView(*user) ||
                            user->opcode == Opcode::kReduce || user->opcode == Opcode::kConcatenate;
      // A total that is repeated for the output's features has left the softmax.
      const int64_t size = user->shape.element_count();
      const bool stays = size <= value.shape.element_count() || size >= scores;
      if (is_cheap && stays && seen.insert(user).second) found.push_back(user);
    }
  }
  const bool has_exponential = std::ranges::count(found, Opcode::kExp, &Instruction::opcode) > 0;
  if (!has_exponential || !has_total || !weighs) found.clear();
  return found;
}

// Appends an element to the loop's state, and returns it as the body has it and hands it on.
Instruction* AddState(Module& module, Instruction& loop, Instruction* init) {
  Computation& body = *loop.called[1];
  const int64_t index = std::ssize(loop.shape.elements);
  for (Instruction* tuple :
       {&loop, loop.operands[0], loop.called[0]->parameters[0], body.parameters[0], body.root}) {
    tuple->shape.elements.push_back(init->shape);
  }
  Builder b(module, body);
  b.MadeFrom(loop);
  loop.operands[0]->operands.push_back(init);
  return body.root->operands.emplace_back(b.GetTupleElement(body.parameters[0], index));
}

Instructions LayerStarts(Builder& b, Instruction* place, const Instruction& stack) {
  Instructions starts(stack.shape.rank(), b.Integer(place->type(), 0));
  starts[0] = place;
  return starts;
}

// A loop that writes stacks, and a later one that reads them.
class LoopPair {
 public:
  LoopPair(Module& module, Computation& caller, Instruction& forward, Instruction& backward)
      : forward_(forward),
        backward_(backward),
        source_(*forward.called[1]),
        outer_(module, caller),
        b_(module, *backward.called[1]) {
    outer_.MadeFrom(forward);
  }

  // Returns the values that stand in for the backward loop's reads, if any do. Then all three
  // computations have had instructions appended.
  Replacements Recompute() {
    FindStacks();
    FindReads();
    if (reads_.empty()) return {};
    FindCopied();
    if (!Pays()) return {};
    copies_.resize(is_copied_.size());
    for (size_t id = 0; id < is_copied_.size(); ++id) {
      if (!is_copied_[id]) continue;
      const Instruction& value = *source_.instructions[id];
      copies_[id] = CopyWithOperands(b_, value,
                                     Each(value.operands, [&](Instruction* x) { return Get(*x); }));
    }
    Replacements replacements;
    for (const auto& [slice, layer] : reads_) replacements[slice] = copies_[layer->id];
    return replacements;
  }

 private:
  struct Read {
    const Instruction* slice;
    const Instruction* layer;  // What the forward loop has put there.
  };

  const Instruction& Layer(int64_t stack) const {
    return *source_.root->operands[stack]->operands[1];
  }

  void FindStacks() {
    trips_ = TripCount(forward_).value_or(0);
    for (int64_t i = 0; i < std::ssize(source_.root->operands); ++i) {
      const Instruction& next = *source_.root->operands[i];
      if (next.opcode != Opcode::kDynamicUpdateSlice || StateIndex(*next.operands[0]) != i ||
          !OverwritesEveryLayer(next, forward_, trips_)) {
        continue;
      }
      if (written_place_ == nullptr) written_place_ = next.operands[2];
      if (next.operands[2] != written_place_) continue;
      stacks_.insert(i);
      stack_of_.try_emplace(Behind(&Layer(i), Rearranges), i);
    }
  }

  void FindReads() {
    const Computation& body = b_.computation();
    for (const auto& slice : body.instructions) {
      if (slice->opcode != Opcode::kDynamicSlice) continue;
      const std::optional<int64_t> index = StateIndex(*slice->operands[0]);
      if (!index || !PassesThrough(body, *index)) continue;
      const std::optional<int64_t> stack = ForwardResult(*backward_.operands[0]->operands[*index]);
      if (!stack || !stacks_.contains(*stack) || slice->dims() != Layer(*stack).dims()) continue;
      if (read_place_ == nullptr) read_place_ = slice->operands[1];
      if (slice->operands[1] == read_place_) reads_.push_back({slice.get(), &Layer(*stack)});
    }
  }

  std::optional<int64_t> ForwardResult(const Instruction& value) const {
    const bool is_result =
        value.opcode == Opcode::kGetTupleElement && value.operands[0] == &forward_;
    return is_result ? std::optional(value.integer(Attr::kIndex)) : std::nullopt;
  }

  // The softmax is copied, with the views that lead to it and with masks made of positions. Only
  // the reads of what is copied are kept.
  void FindCopied() {
    const size_t count = source_.instructions.size();
    const Users users(source_);
    std::vector<bool> in_softmax(count);
    for (const auto& dot : source_.instructions) {
      if (dot->opcode != Opcode::kDot) continue;
      for (const Instruction* value : SoftmaxOf(*dot, users)) in_softmax[value->id] = true;
    }
    const std::vector<Dependence> dependences = DependencesOf(source_);
    is_copied_.resize(count);
    is_needed_.resize(count);
    const auto follow = [&](const std::vector<bool>& wanted) {
      for (const Read& read : reads_) {
        if (wanted[Behind(read.layer, RearrangesOrRepeats)->id]) is_needed_[read.layer->id] = true;
      }
      for (const auto& value : source_.instructions | std::views::reverse) {
        if (!is_needed_[value->id] || StateIndex(*value)) continue;
        if (!in_softmax[value->id] && !RearrangesOrRepeats(*value) &&
            dependences[value->id] == Dependence::kCarried) {
          continue;
        }
        is_copied_[value->id] = true;
        for (const Instruction* operand : value->operands) is_needed_[operand->id] = true;
      }
    };
    follow(in_softmax);
    follow(is_copied_);
    std::erase_if(reads_, [&](const Read& read) {
      return !is_copied_[Behind(read.layer, RearrangesOrRepeats)->id];
    });
  }

  bool IsInvariant(const Instruction& value) const {
    const std::optional<int64_t> index = StateIndex(value);
    return index && PassesThrough(source_, *index);
  }

  // Whether the new stacks are much smaller than those that are read no more.
  bool Pays() const {
    double added = 0;
    for (const auto& value : source_.instructions) {
      if (!is_needed_[value->id] || is_copied_[value->id] || IsInvariant(*value)) continue;
      if (!stack_of_.contains(value.get())) added += value->shape.byte_size();
    }
    double spared = 0;
    for (const Read& read : reads_) spared += read.layer->shape.byte_size();
    return 2 * added < spared;
  }

  // A value of the forward loop's body, in the backward loop's.
  Instruction* Get(Instruction& value) {
    Instruction*& copy = copies_[value.id];
    if (copy != nullptr) return copy;
    b_.MadeFrom(value);
    if (IsInvariant(value)) {
      Instruction* outside = forward_.operands[0]->operands[StateIndex(value).value()];
      return copy = Pass(outside, [&](const Instruction& x) { return &x == outside; });
    }
    const auto known = stack_of_.find(&value);
    const int64_t index = known != stack_of_.end() ? known->second : AddStack(value);
    Instruction* stack = Pass(outer_.GetTupleElement(&forward_, index),
                              [&](const Instruction& x) { return ForwardResult(x) == index; });
    copy = b_.DynamicSlice(stack, LayerStarts(b_, read_place_, *stack), Layer(index).dims());
    for (const Instruction* view = &Layer(index); view != &value; view = view->operands[0]) {
      copy = view->opcode == Opcode::kReshape
                 ? b_.Reshape(copy, view->operands[0]->dims())
                 : b_.Transpose(copy, InversePermutation(view->list(Attr::kDimensions)));
    }
    return copy;
  }

  // Hands a value to the backward loop, unless that has it already.
  Instruction* Pass(Instruction* outside, absl::FunctionRef<bool(const Instruction&)> is_same) {
    const Computation& body = b_.computation();
    for (int64_t i = 0; i < std::ssize(body.root->operands); ++i) {
      if (is_same(*backward_.operands[0]->operands[i]) && PassesThrough(body, i)) {
        return body.root->operands[i];
      }
    }
    return AddState(b_.module(), backward_, outside);
  }

  int64_t AddStack(Instruction& value) {
    Instruction* zeros =
        Zeros(outer_, Shape::Array(value.type(), Concat(Dims{trips_}, value.dims())));
    Instruction* stack = AddState(b_.module(), forward_, zeros);
    Builder b(b_.module(), source_);
    b.MadeFrom(value);
    source_.root->operands.back() =
        b.DynamicUpdateSlice(stack, b.Reshape(&value, Concat(Dims{1}, value.dims())),
                             LayerStarts(b, written_place_, *stack));
    return std::ssize(source_.root->operands) - 1;
  }

  Instruction& forward_;
  Instruction& backward_;
  Computation& source_;  // The forward loop's body.
  Builder outer_;
  Builder b_;  // In the backward loop's body.
  int64_t trips_ = 0;
  Instruction* written_place_ = nullptr;
  Instruction* read_place_ = nullptr;
  absl::flat_hash_set<int64_t> stacks_;  // Elements of the forward loop's state.
  absl::flat_hash_map<const Instruction*, int64_t> stack_of_;
  std::vector<Read> reads_;
  // These three go by the ids in `source_`.
  std::vector<bool> is_needed_;
  std::vector<bool> is_copied_;
  Instructions copies_;
};

// The loops that have an exponential, and whose results this one starts from.
Instructions ForwardLoopsOf(const Instruction& loop) {
  Instructions loops;
  for (const Instruction* init : loop.operands[0]->operands) {
    if (init->opcode != Opcode::kGetTupleElement) continue;
    Instruction* source = init->operands[0];
    if (source->opcode == Opcode::kWhile && std::ranges::count(loops, source) == 0) {
      loops.push_back(source);
    }
  }
  std::erase_if(loops, [](const Instruction* x) { return !Occurs(*x->called[1], {Opcode::kExp}); });
  return loops;
}

}  // namespace

Status RecomputeSavedWeights(Module& core, const ModuleConfig& config, const Target& target) {
  if (!FusesAttention(config, target)) return OkStatus();
  const std::vector<bool> effects = ComputationsWithEffects(core);
  const auto put_in_order = [&](Computation& computation, const Replacements& replacements) {
    ReplaceAll(computation, replacements, computation.instructions.size(), effects);
  };
  for (const auto& caller : core.computations) {
    bool has_changed = false;
    for (size_t id = 0, given = caller->instructions.size(); id < given; ++id) {
      Instruction& backward = *caller->instructions[id];
      if (backward.opcode != Opcode::kWhile) continue;
      for (Instruction* forward : ForwardLoopsOf(backward)) {
        const Replacements replacements = LoopPair(core, *caller, *forward, backward).Recompute();
        if (replacements.empty()) continue;
        put_in_order(*forward->called[1], {});
        put_in_order(*backward.called[1], replacements);
        has_changed = true;
      }
    }
    if (has_changed) put_in_order(*caller, {});
  }
  return OkStatus();
}

}  // namespace hlod::passes
