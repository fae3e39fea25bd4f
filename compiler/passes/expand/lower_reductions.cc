// Brings reductions into the form that lets a kernel split them freely. With a known reducer:
//   - the init is its identity, and any other init is applied once, afterwards;
//   - sums and products of floats narrower than f32 accumulate in f32;
//   - a variadic reduce of independent known reducers becomes one reduce for each.
// A reduce over dimensions of size 1 becomes elementwise.
#include <optional>
#include <vector>

#include "compiler/passes/expand/expand.h"
#include "compiler/passes/simplify/combiners.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// The known reducer of each of `count` values, if each is combined with nothing but its own kind.
std::optional<std::vector<Opcode>> IndependentReducers(const Computation& reducer, size_t count) {
  const bool is_tuple = reducer.root->opcode == Opcode::kTuple;
  const Instructions results = is_tuple ? reducer.root->operands : Instructions{reducer.root};
  if (results.size() != count) return std::nullopt;
  std::vector<Opcode> opcodes;
  for (size_t i = 0; i < count; ++i) {
    Instruction* accumulator = reducer.parameters[i];
    Instruction* value = reducer.parameters[count + i];
    const Instructions& operands = results[i]->operands;
    const bool is_own = operands == Instructions{accumulator, value} ||
                        operands == Instructions{value, accumulator};
    if (!is_own || !IsKnownReducer(results[i]->opcode)) return std::nullopt;
    opcodes.push_back(results[i]->opcode);
  }
  return opcodes;
}

bool StartsFromIdentity(Opcode reducer, const Instruction& init) {
  const Literal* scalar = SplatOf(init);
  return scalar && IsIdentityOf(reducer, *scalar);
}

Instruction* ReduceKnown(Builder& b, Opcode reducer, Instruction* x, Instruction* init,
                         const Dims& dimensions) {
  const Type type = AccumulatorType(reducer, init->type());
  x = b.Convert(x, type);
  Instruction* result = nullptr;
  if (StartsFromIdentity(reducer, *init)) {
    result = b.Reduce(x, Widen(b, init, type), dimensions, reducer);
  } else {
    result = b.Reduce(x, b.Constant(NeutralOf(reducer, type)), dimensions, reducer);
    result = b.Binary(reducer, b.Broadcast(b.Convert(init, type), result->dims()), result);
  }
  return b.Convert(result, init->type());
}

bool IsLowered(const Instruction& reduce, Opcode reducer) {
  const Type type = reduce.operands[0]->type();
  return reduce.type() == type && AccumulatorType(reducer, type) == type &&
         KnownReducer(*reduce.called[0]) && StartsFromIdentity(reducer, *reduce.operands[1]);
}

Instruction* LowerReduce(Instruction& reduce, Builder& b) {
  const size_t count = reduce.operands.size() / 2;
  const Instructions inputs = OperandRange(reduce, 0, count);
  const Instructions inits = OperandRange(reduce, count, count);
  const Dims& dimensions = reduce.list(Attr::kDimensions);

  if (Product(Pick(inputs[0]->dims(), dimensions)) == 1) {
    const Dims& dims = Leaves(reduce.shape)[0]->dims;
    const Instructions results =
        MapCombiner(b, *reduce.called[0],
                    Joined(Each(inits, [&](Instruction* x) { return b.Broadcast(x, dims); }),
                           Each(inputs, [&](Instruction* x) { return b.Reshape(x, dims); })));
    return Assemble(b, reduce.shape, results);
  }

  const std::optional<std::vector<Opcode>> reducers = IndependentReducers(*reduce.called[0], count);
  if (!reducers || IsLowered(reduce, reducers->front())) return nullptr;
  Instructions results;
  for (size_t i = 0; i < count; ++i) {
    results.push_back(ReduceKnown(b, (*reducers)[i], inputs[i], inits[i], dimensions));
  }
  return Assemble(b, reduce.shape, results);
}

}  // namespace

Type AccumulatorType(Opcode reducer, Type type) {
  const bool rounds = IsFloat(type) && (reducer == Opcode::kAdd || reducer == Opcode::kMultiply);
  return rounds && BitWidth(type) < 32 ? Type::kF32 : type;
}

Status LowerReductions(Module& module) { return Rewrite(module, {Opcode::kReduce}, LowerReduce); }

}  // namespace hlod::passes
