// Turns `scan` into kPrefix where its outputs are its carries and its body is elementwise and
// associative, and otherwise into a loop that calls the body.
#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/passes/expand/expand.h"
#include "compiler/passes/simplify/combiners.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// The body takes (input slices..., carries...) and gives (output slices..., carries...).
struct Scan {
  explicit Scan(const Instruction& scan)
      : instruction(scan),
        body(*scan.called[0]),
        inputs(OperandRange(scan, 0, scan.operands.size() - scan.integer(Attr::kNumCarries))),
        inits(OperandRange(scan, inputs.size(), scan.integer(Attr::kNumCarries))),
        outputs(scan.shape.elements.size() - inits.size()),
        dimension(scan.list(Attr::kDimensions)[0]),
        length(inputs[0]->dims()[dimension]),
        is_reverse(scan.flag(Attr::kIsReverse)) {}

  const Instruction& instruction;
  Computation& body;
  Instructions inputs;
  Instructions inits;
  size_t outputs;
  int64_t dimension;
  int64_t length;
  bool is_reverse;
};

bool IsRunningReduction(const Scan& scan) {
  const size_t count = scan.inits.size();
  const Instruction& root = *scan.body.root;
  if (scan.inputs.size() != count || scan.outputs != count || root.opcode != Opcode::kTuple) {
    return false;
  }
  const Instructions& parameters = scan.body.parameters;
  for (size_t i = 0; i < count; ++i) {
    if (root.operands[i] != root.operands[count + i]) return false;
    if (!Compatible(parameters[i]->shape, parameters[count + i]->shape)) return false;
    if (parameters[i]->dims() != parameters[0]->dims()) return false;
  }
  const bool is_known = count == 1 && IsKnownReducer(root.operands[0]->opcode) &&
                        std::ranges::is_permutation(root.operands[0]->operands, parameters);
  return (is_known || scan.instruction.flag(Attr::kIsAssociative)) &&
         CheckElementwise(scan.body).ok();
}

Instructions AsPrefix(const Scan& scan, Builder& b) {
  const size_t count = scan.inits.size();
  std::vector<Shape> scalars;
  scalars.reserve(2 * count);
  for (const Instruction* x : scan.body.parameters) scalars.push_back(Shape::Scalar(x->type()));
  Computation* reducer = b.NewComputation("scan", scalars, [&](Builder& nested, Instructions in) {
    std::rotate(in.begin(), in.begin() + count, in.end());  // The carries are the earlier values.
    Instructions results = MapCombiner(nested, scan.body, in);
    results.resize(count);
    return count == 1 ? results[0] : nested.Tuple(std::move(results));
  });

  const Dims& dims = scan.inputs[0]->dims();
  const Dims lanes = OtherDims(std::ssize(dims), Dims{scan.dimension});
  const Instructions inits =
      Each(scan.inits, [&](Instruction* x) { return b.Broadcast(x, dims, lanes); });
  const Instructions outputs =
      RunningReduction(b, scan.inputs, inits, *reducer, scan.dimension, scan.is_reverse);
  const int64_t last = scan.is_reverse ? 0 : scan.length - 1;
  return Joined(outputs, Each(outputs, [&](Instruction* x) {
                  return b.Reshape(b.SliceInDim(x, scan.dimension, last, last + 1),
                                   Pick(dims, lanes));
                }));
}

// The state is (inputs..., outputs..., carries...).
Instructions Step(const Scan& scan, Builder& b, Instruction* counter, Instructions state) {
  Instruction* position = scan.is_reverse ? b.Sub(b.Index(scan.length - 1), counter) : counter;
  const auto place_in = [&](const Instruction* x) {
    Instructions starts(x->shape.rank(), b.Index(0));
    Dims sizes = x->dims();
    starts[scan.dimension] = position;
    sizes[scan.dimension] = 1;
    return std::pair(starts, sizes);
  };
  const size_t first_output = scan.inputs.size();
  const size_t first_carry = first_output + scan.outputs;
  Instructions arguments;
  for (size_t i = 0; i < first_output; ++i) {
    const auto [starts, sizes] = place_in(state[i]);
    arguments.push_back(
        b.Reshape(b.DynamicSlice(state[i], starts, sizes), scan.body.parameters[i]->dims()));
  }
  arguments.insert(arguments.end(), state.begin() + first_carry, state.end());
  const Instructions results =
      b.Untuple(b.Add(Opcode::kCall, scan.body.root->shape, arguments, {}, {&scan.body}));
  for (size_t i = first_output; i < state.size(); ++i) {
    Instruction* result = results[i - first_output];
    if (i < first_carry) {
      const auto [starts, sizes] = place_in(state[i]);
      result = b.DynamicUpdateSlice(state[i], b.Reshape(result, sizes), starts);
    }
    state[i] = result;
  }
  return state;
}

Instructions AsLoop(const Scan& scan, Builder& b) {
  Instructions state;
  for (size_t i = 0; i < scan.outputs; ++i) {
    state.push_back(Zeros(b, scan.instruction.shape.elements[i]));
  }
  state = Joined(state, scan.inits);
  if (scan.length == 0) return state;
  state = b.For(scan.length, Joined(scan.inputs, state),
                [&](Builder& body, Instruction* counter, const Instructions& current) {
                  return Step(scan, body, counter, current);
                });
  return {state.begin() + std::ssize(scan.inputs), state.end()};
}

Instruction* ExpandScan(const Instruction& instruction, Builder& b) {
  const Scan scan(instruction);
  return b.Tuple(scan.length != 0 && IsRunningReduction(scan) ? AsPrefix(scan, b)
                                                              : AsLoop(scan, b));
}

}  // namespace

Status ExpandScans(Module& module) { return Rewrite(module, {Opcode::kScan}, ExpandScan); }

}  // namespace hlod::passes
