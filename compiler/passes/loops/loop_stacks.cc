// A scan starts each stack of outputs as zeros, and then overwrites every layer. So a large stack
// can start as anything: as kUninitialized, which the planner need not write, or as the stack of
// inputs that it is a new version of, which is then updated in place. Control flow is flat.
#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/passes/loops/loop_counters.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/trip_count.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// The elements of the state that are large stacks, which the loop overwrites and never reads.
Dims StacksOf(const Instruction& loop, const Users& users, const Target& target) {
  const int64_t trips = TripCount(loop).value_or(0);
  const Instructions& state = loop.called[1]->root->operands;
  Dims stacks;
  for (int64_t i = 0; i < std::ssize(state) && trips >= 2; ++i) {
    const Instruction& next = *state[i];
    // A smaller stack might be copied into shared memory.
    if (next.opcode == Opcode::kDynamicUpdateSlice && StateIndex(*next.operands[0]) == i &&
        users.Count(next.operands[0]) == 1 && users.Count(&next) == 1 &&
        next.shape.byte_size() > target.shared_bytes_per_block &&
        OverwritesEveryLayer(next, loop, trips)) {
      stacks.push_back(i);
    }
  }
  return stacks;
}

StatusOr<Instruction*> MarkStacksOf(Instruction& loop, Builder& b, const Target& target) {
  Instructions state = loop.operands[0]->operands;
  for (const int64_t i : StacksOf(loop, Users(*loop.called[1]), target))
    state[i] = b.Add(Opcode::kUninitialized, state[i]->shape, {});
  loop.operands[0] = b.Tuple(state);
  return nullptr;
}

// The array that a layer is a part of, or an update of a part of, or of several.
const Instruction& OriginOf(const Instruction& layer) {
  using enum Opcode;
  constexpr Opcode kKeeping[] = {kConcatenate, kDynamicSlice, kDynamicUpdateSlice,
                                 kReshape,     kScatter,      kSlice};
  const Instruction* value = &layer;
  while (std::ranges::count(kKeeping, value->opcode) > 0) value = value->operands[0];
  return *value;
}

// The element of the loop's state whose memory the loop's `result` has to end up in, if any: that
// of a donated parameter, or of the state of the loop around it.
std::optional<int64_t> Predecessor(const Module& module, const Computation& caller,
                                   const Instruction& loop, int64_t result) {
  if (caller.root->opcode != Opcode::kTuple) return std::nullopt;
  const Instructions& results = caller.root->operands;
  const auto place = std::ranges::find_if(results, [&](const Instruction* x) {
    return x->opcode == Opcode::kGetTupleElement && x->operands[0] == &loop &&
           x->integer(Attr::kIndex) == result;
  });
  if (place == results.end()) return std::nullopt;
  const int64_t slot = place - results.begin();
  const auto donation = std::ranges::find(module.donations, slot, &Donation::result_leaf);
  const Instructions& state = loop.operands[0]->operands;
  const auto source = std::ranges::find_if(state, [&](const Instruction* x) {
    if (&caller != module.entry) return StateIndex(*x) == slot;
    return donation != module.donations.end() && x == caller.parameters[donation->parameter_leaf];
  });
  return source == state.end() ? std::nullopt : std::optional(source - state.begin());
}

// The body's one read of a stack of inputs, if that is of the layer that `update` overwrites.
Instruction* ReadOfLayer(const Computation& body, const Users& users, int64_t input,
                         const Instruction& update) {
  const Instruction* stack = body.root->operands[input];
  if (!PassesThrough(body, input) || stack->shape != update.shape || users.Count(stack) != 2)
    return nullptr;
  Instruction* read = users.Of(stack)[0];
  const bool is_same = read->opcode == Opcode::kDynamicSlice &&
                       read->dims() == update.operands[1]->dims() &&
                       read->operands[1] == update.operands[2];
  return is_same ? read : nullptr;
}

// Until its iteration comes, a layer of the outputs is then still that of the inputs.
StatusOr<Instruction*> StartFromInputs(Instruction& loop, Builder& b, const Target& target) {
  Computation& body = *loop.called[1];
  const Users users(body);
  Instructions state = loop.operands[0]->operands;
  absl::flat_hash_map<const Instruction*, int64_t> moved_reads;
  for (const int64_t i : StacksOf(loop, users, target)) {
    const Instruction& update = *body.root->operands[i];
    std::optional<int64_t> input = StateIndex(OriginOf(*update.operands[1]));
    if (!input) input = Predecessor(b.module(), b.computation(), loop, i);
    const Instruction* read = input ? ReadOfLayer(body, users, *input, update) : nullptr;
    if (read != nullptr && moved_reads.emplace(read, i).second) state[i] = state[*input];
  }
  if (moved_reads.empty()) return nullptr;
  loop.operands[0] = b.Tuple(state);
  RETURN_IF_ERROR(Rewrite(b.module(), body, [&](Instruction& x, Builder& inner) -> Instruction* {
    if (const auto moved = moved_reads.find(&x); moved != moved_reads.end())
      x.operands[0] = inner.GetTupleElement(body.parameters[0], moved->second);
    return nullptr;
  }));
  return nullptr;
}

}  // namespace

bool OverwritesEveryLayer(const Instruction& update, const Instruction& loop, int64_t trips) {
  Dims layer = update.dims();
  if (layer.empty() || std::exchange(layer[0], 1) != trips || update.operands[1]->dims() != layer)
    return false;
  const std::optional<Progression> place = ProgressionOf(*update.operands[2], loop);
  return place && ((place->first == 0 && place->step == 1) ||
                   (place->first == trips - 1 && place->step == -1));
}

// Not inside other loops, whose one kernel would copy a stack whether or not it has been written.
Status MarkUnreadStacks(Module& module, const Target& target) {
  return Rewrite(module, *module.entry, [&](Instruction& x, Builder& b) -> StatusOr<Instruction*> {
    return x.opcode == Opcode::kWhile ? MarkStacksOf(x, b, target) : nullptr;
  });
}

Status ScanStacksInPlace(Module& module, const Target& target) {
  return Rewrite(module, {Opcode::kWhile},
                 [&](Instruction& loop, Builder& b) { return StartFromInputs(loop, b, target); });
}

}  // namespace hlod::passes
