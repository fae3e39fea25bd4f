// The moves that add loops, branches and calls to a random module.
#include <algorithm>

#include "tests/random/scope.h"

namespace hlod::random {
namespace {

// Grows a few moves in a callee, and gives a value like its first input.
Value GrowInside(const Scope& outer, Builder& b, const std::vector<Value>& inputs, int depth) {
  Scope inner(outer.dice, b, outer.most_elements, nullptr);
  for (const Value& input : inputs) inner.Keep(input);
  inner.Grow(outer.dice.Between(1, 2), depth);
  return inner.Within(inner.Mould(inner.Unused().back(), inputs[0]), inputs[0].bound);
}

// The bound that a value keeps through any number of rounds.
Value Settled(Scope& s, Value x) {
  if (!IsFloat(x.type())) return {x.op, x.type() == Type::kPred ? 1 : kAnySize};
  return {s.Within(x, 100).op, 100};
}

// Writes the layer numbered `counter` of `from` into `to`, as a scan stacks its outputs.
Instruction* CopyLayer(Builder& b, Instruction* from, Instruction* to, Instruction* counter) {
  Dims layer = to->dims();
  layer[0] = 1;
  Instructions starts(layer.size(), b.Index(0));
  starts[0] = counter;
  return b.DynamicUpdateSlice(to, b.DynamicSlice(from, starts, layer), starts);
}

}  // namespace

Value Conditional(Scope& s, Value x, int depth) {
  x = Settled(s, x);
  const bool has_predicate = s.dice.OneIn(2);
  const int64_t count = has_predicate ? 2 : s.dice.Between(1, 3);
  Instructions operands = {has_predicate ? s.Indices(Type::kPred, {}, 0, 1)
                                         : s.Indices(Type::kS32, {}, -1, count)};
  std::vector<Computation*> branches;
  for (int64_t i = 0; i < count; ++i) {
    operands.push_back(i == 0 ? x.op : Settled(s, s.Partner(x)).op);
    branches.push_back(
        s.b.NewComputation("branch", {x.op->shape}, [&](Builder& b, const Instructions& in) {
          return s.dice.OneIn(4) ? in[0] : GrowInside(s, b, {{in[0], x.bound}}, depth).op;
        }));
  }
  return {s.b.Add(Opcode::kConditional, x.op->shape, operands, {}, branches), x.bound};
}

// The state is a counter and two arrays. The counter advances by one, or by what the data says.
Value While(Scope& s, Value x, int depth) {
  x = Settled(s, x);
  const Value y = Settled(s, s.Partner(x));
  const int64_t limit = s.dice.Between(0, 4);
  Instruction* init = s.b.Tuple({s.Indices(Type::kS32, {}, 0, 1), x.op, y.op});
  Computation* condition =
      s.b.NewComputation("condition", {init->shape}, [&](Builder& b, const Instructions& in) {
        return b.Lt(b.GetTupleElement(in[0], 0), b.Index(limit));
      });
  Computation* body =
      s.b.NewComputation("body", {init->shape}, [&](Builder& b, const Instructions& in) {
        const Instructions state = b.Untuple(in[0]);
        Instruction* first = GrowInside(s, b, {{state[2], x.bound}, {state[1], x.bound}}, depth).op;
        Instruction* second = s.dice.OneOf({state[1], state[2], state[2], first});
        if (x.rank() > 0 && s.dice.OneIn(2)) second = CopyLayer(b, first, state[2], state[0]);
        if (s.dice.OneIn(3)) std::swap(first, second);
        Instruction* step = b.Index(1);
        if (s.dice.OneIn(3)) {
          Instruction* corner = b.Reshape(b.Slice(first, Dims(x.rank()), Dims(x.rank(), 1)), {});
          step = b.Add(step, b.Convert(b.Convert(corner, Type::kPred), Type::kS32));
        }
        return b.Tuple({b.Add(state[0], step), first, second});
      });
  const Instructions last = s.b.Untuple(s.b.While(init, condition, body));
  if (!s.dice.OneIn(3)) s.Keep({last[2], x.bound});
  if (s.dice.OneIn(4)) s.Keep({last[0], 5});
  return {last[1], x.bound};
}

}  // namespace hlod::random
