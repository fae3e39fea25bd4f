// Flattens combiners to scalar arithmetic, and applies them to whole arrays.
#include "compiler/passes/simplify/combiners.h"

#include <utility>
#include <vector>

#include "compiler/passes/simplify/simplify.h"
#include "compiler/rewrite/callees.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

bool TakesCombiners(const Instruction& caller) {
  return caller.opcode != Opcode::kWhile && caller.opcode != Opcode::kConditional;
}

Instruction* SelectAmongBranches(const Instruction& conditional, Builder& b) {
  Instruction* selector = conditional.operands[0];
  const auto results_of = [&](int64_t branch) {
    return TakeApart(b, Inline(b, *conditional.called[branch], {conditional.operands[branch + 1]}));
  };
  const int64_t last = std::ssize(conditional.called) - 1;
  Instructions results = results_of(last);
  for (int64_t branch = 0; branch < last; ++branch) {
    Instruction* taken =
        selector->type() == Type::kPred ? selector : b.Eq(selector, b.Index(branch));
    const Instructions own = results_of(branch);
    for (size_t i = 0; i < own.size(); ++i) results[i] = b.Select(taken, own[i], results[i]);
  }
  return Assemble(b, conditional.shape, results);
}

// The state is (arguments..., results...), all flat.
Instructions MapInLoop(Builder& b, Computation& combiner, const Instructions& arguments) {
  const Dims dims = arguments[0]->dims();
  const int64_t count = Product(dims);
  const int64_t first_result = std::ssize(arguments);
  Instructions state = Each(arguments, [&](Instruction* x) { return b.Reshape(x, {count}); });
  for (const Shape* result : Leaves(combiner.root->shape)) {
    state.push_back(b.Full(result->type, {count}, 0));
  }
  state = b.For(count, state, [&](Builder& body, Instruction* i, Instructions arrays) {
    Instructions elements =
        Each({arrays.begin(), arrays.begin() + first_result},
             [&](Instruction* x) { return body.Reshape(body.DynamicSlice(x, {i}, {1}), {}); });
    Instruction* call =
        body.Add(Opcode::kCall, combiner.root->shape, std::move(elements), {}, {&combiner});
    auto array = arrays.begin() + first_result;
    for (Instruction* result : TakeApart(body, call)) {
      *array = body.DynamicUpdateSlice(*array, body.Reshape(result, {1}), {i});
      ++array;
    }
    return arrays;
  });
  return Each({state.begin() + first_result, state.end()},
              [&](Instruction* x) { return b.Reshape(x, dims); });
}

}  // namespace

std::vector<bool> CombinersAndTheirCallees(const Module& module) {
  return CalleesOf(module, TakesCombiners);
}

Status CheckElementwise(const Computation& computation) {
  for (const auto& instruction : computation.instructions) {
    const Opcode opcode = instruction->opcode;
    if (IsElementwise(*instruction) || SplatOf(*instruction) || opcode == Opcode::kParameter ||
        (opcode == Opcode::kTuple && instruction.get() == computation.root)) {
      continue;
    }
    return ErrorAt(*instruction, Internal("`{}` of shape {} cannot run inside a kernel's combiner",
                                          Name(opcode), ToString(instruction->shape)));
  }
  return OkStatus();
}

StatusOr<Instructions> ApplyToElements(Builder& b, const Computation& combiner,
                                       const Instructions& arguments) {
  RETURN_IF_ERROR(CheckElementwise(combiner));
  const Dims dims = arguments[0]->dims();
  Instructions copies;  // By the id of the original.
  for (const auto& original : combiner.instructions) {
    Instructions operands = Each(original->operands, [&](Instruction* x) { return copies[x->id]; });
    if (original->opcode == Opcode::kParameter) {
      copies.push_back(arguments[original->integer(Attr::kIndex)]);
    } else if (const Literal* scalar = SplatOf(*original)) {
      copies.push_back(b.Broadcast(b.Constant(*scalar), dims));
    } else if (original->opcode == Opcode::kTuple) {
      return operands;
    } else {
      copies.push_back(b.Add(original->opcode, Shape::Array(original->type(), dims),
                             std::move(operands), original->attributes));
    }
  }
  return Instructions{copies[combiner.root->id]};
}

Instructions MapCombiner(Builder& b, Computation& combiner, const Instructions& arguments) {
  StatusOr<Instructions> results = ApplyToElements(b, combiner, arguments);
  return results.ok() ? *std::move(results) : MapInLoop(b, combiner, arguments);
}

Instructions ReduceWhere(Builder& b, Instruction* counts, const Instructions& inputs,
                         const Instructions& inits, Dims dimensions, Computation& reducer) {
  const Instructions starts = Joined(inits, {b.Integer(Type::kPred, 0)});
  std::vector<Shape> scalars;
  for (const Instruction* x : Joined(starts, starts)) scalars.push_back(Shape::Scalar(x->type()));
  Computation* skipping =
      b.NewComputation("skipping", scalars, [&](Builder& nested, const Instructions& in) {
        const auto middle = in.begin() + std::ssize(starts);
        const Instructions first(in.begin(), middle - 1);
        const Instructions second(middle, in.end() - 1);
        Instructions results = MapCombiner(nested, reducer, Joined(first, second));
        for (size_t i = 0; i < results.size(); ++i) {
          results[i] =
              nested.Select(middle[-1], nested.Select(in.back(), results[i], first[i]), second[i]);
        }
        return nested.Tuple(Joined(results, {nested.Or(middle[-1], in.back())}));
      });
  Instructions results =
      b.Untuple(b.Reduce(Joined(inputs, {counts}), starts, std::move(dimensions), skipping));
  Instruction* any = results.back();
  results.pop_back();
  const Instructions alone =
      Each(inits, [&](Instruction* x) { return b.Broadcast(x, any->dims()); });
  results = MapCombiner(b, reducer, Joined(alone, results));
  for (size_t i = 0; i < results.size(); ++i) results[i] = b.Select(any, results[i], alone[i]);
  return results;
}

Status FlattenCombiners(Module& module) {
  if (!Occurs(module, {Opcode::kConditional})) return OkStatus();
  const std::vector<bool> is_nested = CombinersAndTheirCallees(module);
  const std::vector<bool> effects = ComputationsWithEffects(module);
  bool changed = false;
  RETURN_IF_ERROR(
      Rewrite(module, {Opcode::kConditional}, [&](Instruction& branch, Builder& b) -> Instruction* {
        if (!is_nested[b.computation().id] || HasEffect(branch, effects)) return nullptr;
        // A loop in a branch that is not taken might never end.
        for (const Computation* callee : branch.called) {
          if (Occurs(*callee, {Opcode::kWhile, Opcode::kConditional})) return nullptr;
        }
        changed = true;
        return SelectAmongBranches(branch, b);
      }));
  return changed ? Simplify(module) : OkStatus();
}

Status ExpandMaps(Module& module) {
  return Rewrite(module, {Opcode::kMap}, [](Instruction& map, Builder& b) {
    return MapCombiner(b, *map.called[0], map.operands).front();
  });
}

}  // namespace hlod::passes
