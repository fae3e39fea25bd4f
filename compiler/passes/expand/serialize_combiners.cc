// No kernel can hold a reducer or comparator that has arrays or loops in it. A `reduce`, `prefix`
// or `sort` with one becomes a loop that calls it for one element at a time: slow, but right.
#include <bit>

#include "compiler/passes/expand/expand.h"
#include "compiler/passes/simplify/combiners.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Arrays seen as [rows, length], where a row lies along the dimensions that an operation works on.
class Rows {
 public:
  Rows(const Dims& dims, const Dims& along)
      : order_(Concat(OtherDims(std::ssize(dims), along), along)),
        reordered_(Pick(dims, order_)),
        length_(Product(Pick(dims, along))) {}

  int64_t length() const { return length_; }
  int64_t count() const { return Product(reordered_) / length_; }

  Instructions From(Builder& b, const Instructions& arrays) const {
    return Each(arrays, [&](Instruction* x) {
      return b.Reshape(b.Transpose(x, order_), {count(), length_});
    });
  }
  Instructions Back(Builder& b, const Instructions& rows) const {
    return Each(rows, [&](Instruction* x) {
      return b.Transpose(b.Reshape(x, reordered_), InversePermutation(order_));
    });
  }
  Instructions Column(Builder& b, const Instructions& rows, Instruction* i) const {
    return Each(rows,
                [&](Instruction* x) { return b.DynamicSlice(x, {b.Index(0), i}, {count(), 1}); });
  }

 private:
  Dims order_;
  Dims reordered_;
  int64_t length_;
};

// The state is (totals..., inputs...).
Instructions ReduceInLoop(const Instruction& reduce, Builder& outer) {
  const int64_t count = std::ssize(reduce.operands) / 2;
  const Rows rows(reduce.operands[0]->dims(), reduce.list(Attr::kDimensions));
  const auto step = [&](Builder& b, Instruction* i, const Instructions& state) {
    const Instructions totals(state.begin(), state.begin() + count);
    const Instructions inputs(state.begin() + count, state.end());
    return Joined(MapCombiner(b, *reduce.called[0], Joined(totals, rows.Column(b, inputs, i))),
                  inputs);
  };
  Instructions totals = Each(OperandRange(reduce, count, count), [&](Instruction* init) {
    return outer.Broadcast(init, {rows.count(), 1});
  });
  totals = outer.For(rows.length(),
                     Joined(totals, rows.From(outer, OperandRange(reduce, 0, count))), step);
  totals.resize(count);
  return Each(totals,
              [&](Instruction* x) { return outer.Reshape(x, Leaves(reduce.shape)[0]->dims); });
}

Instructions PrefixInLoop(const Instruction& prefix, Builder& outer) {
  const Rows rows(prefix.operands[0]->dims(), prefix.list(Attr::kDimensions));
  const bool is_reverse = prefix.flag(Attr::kIsReverse);
  const auto step = [&](Builder& b, Instruction* i, Instructions state) {
    Instruction* done = is_reverse ? b.Sub(b.Index(rows.length() - 1), i) : i;
    Instruction* next = b.Add(done, b.Index(is_reverse ? -1 : 1));
    const Instructions totals = MapCombiner(
        b, *prefix.called[0], Joined(rows.Column(b, state, done), rows.Column(b, state, next)));
    for (size_t k = 0; k < state.size(); ++k) {
      state[k] = b.DynamicUpdateSlice(state[k], totals[k], {b.Index(0), next});
    }
    return state;
  };
  return rows.Back(outer, outer.For(rows.length() - 1, rows.From(outer, prefix.operands), step));
}

// Bisects the sorted elements before number `i` of a line, for the place after all that are not
// greater than it. The state is (place, i, lines...).
Instruction* FindPlace(Builder& outer, Computation& comparator, const Instructions& lines,
                       Instruction* i) {
  const int64_t steps = std::bit_width(static_cast<uint64_t>(lines[0]->dims()[1] - 1));
  const auto step = [&](Builder& b, Instruction* k, Instructions state) {
    Instruction* stride = b.Binary(Opcode::kShiftLeft, b.Index(1), b.Sub(b.Index(steps - 1), k));
    Instruction* further = b.Min(b.Add(state[0], stride), state[1]);
    Instructions pairs;
    for (Instruction* line : std::span(state).subspan(2)) {
      for (Instruction* at : {state[1], b.Sub(further, b.Index(1))}) {
        pairs.push_back(b.Reshape(b.DynamicSlice(line, {b.Index(0), at}, {1, 1}), {}));
      }
    }
    state[0] = b.Select(MapCombiner(b, comparator, pairs)[0], state[0], further);
    return state;
  };
  return outer.For(steps, Joined({outer.Index(0), i}, lines), step)[0];
}

// An insertion sort, which is stable and makes n log n comparisons. The moves are parallel.
Instructions SortInLoop(const Instruction& sort, Builder& outer) {
  const Rows rows(sort.operands[0]->dims(), sort.list(Attr::kDimensions));
  const int64_t insertions = rows.length() - 1;
  if (insertions == 0) return sort.operands;
  const Dims dims = {1, rows.length()};
  const auto step = [&](Builder& b, Instruction* counter, Instructions state) {
    const Instructions corner = {b.Div(counter, b.Index(insertions)), b.Index(0)};
    Instruction* i = b.Add(b.Rem(counter, b.Index(insertions)), b.Index(1));
    const Instructions lines =
        Each(state, [&](Instruction* x) { return b.DynamicSlice(x, corner, dims); });
    Instruction* place = b.Broadcast(FindPlace(b, *sort.called[0], lines, i), dims);
    Instruction* position = b.Iota(Type::kS32, dims, 1);
    Instruction* moves = b.And(b.Gt(position, place), b.Le(position, b.Broadcast(i, dims)));
    for (size_t k = 0; k < state.size(); ++k) {
      Instruction* element = b.Reshape(b.DynamicSlice(lines[k], {b.Index(0), i}, {1, 1}), {});
      Instruction* line = b.Select(moves, b.PadInDim(lines[k], element, 1, 1, -1), lines[k]);
      line = b.Select(b.Eq(position, place), b.Broadcast(element, dims), line);
      state[k] = b.DynamicUpdateSlice(state[k], line, corner);
    }
    return state;
  };
  return rows.Back(outer,
                   outer.For(rows.count() * insertions, rows.From(outer, sort.operands), step));
}

Instruction* Serialize(const Instruction& op, Builder& b) {
  if (CheckElementwise(*op.called[0]).ok()) return nullptr;
  if (op.opcode == Opcode::kReduce) return Assemble(b, op.shape, ReduceInLoop(op, b));
  return Assemble(b, op.shape,
                  op.opcode == Opcode::kSort ? SortInLoop(op, b) : PrefixInLoop(op, b));
}

}  // namespace

Status SerializeCombiners(Module& module) {
  return Rewrite(module, {Opcode::kReduce, Opcode::kPrefix, Opcode::kSort}, Serialize);
}

}  // namespace hlod::passes
