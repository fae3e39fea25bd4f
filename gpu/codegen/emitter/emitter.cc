// Places each node in its outermost scope, and groups accesses into vectors.
#include "gpu/codegen/emitter/emitter.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/scatters.h"
#include "gpu/codegen/emitter/atomics.h"
#include "gpu/codegen/emitter/operations.h"
#include "support/format.h"

namespace hlod::codegen {
namespace {

// The f32 that a node converts to bf16 and back, if that is what it does.
NodeId RoundedThroughBFloat16(const Graph& graph, NodeId id) {
  for (const Type type : {Type::kF32, Type::kBF16}) {
    const Node& node = graph[id];
    if (node.kind != Node::kOp || node.opcode != Opcode::kConvert || node.type != type)
      return kNoNode;
    id = node.operands[0];
  }
  return graph[id].type == Type::kF32 ? id : kNoNode;
}

}  // namespace

Emitter::Emitter(Kernel& kernel, IrBuilder& ir) : kernel_(kernel), ir_(ir) {
  KeepFirstThreads(kernel.threads);
  block_ = Variable(ir.BlockId(), kernel.blocks);
  if (kernel.copies == 1) {
    for (int64_t i = 0; i < kernel.inputs + kernel.outputs; ++i)
      pointers_.push_back(ir.Parameter(i));
    return;
  }
  const auto add_pointers = [&](Value first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) pointers_.push_back(ir.TableEntry(first + i));
  };
  add_pointers(ir.BlockIdY() * kernel.inputs, kernel.inputs);
  add_pointers(ir.BlocksY() * kernel.inputs + ir.BlockIdY() * kernel.outputs, kernel.outputs);
}

Emitter::Emitter(Kernel& part, IrBuilder& ir, std::vector<Pointer> pointers)
    : kernel_(part),
      ir_(ir),
      pointers_(std::move(pointers)),
      scopes_(ir.depth() + 1, {0, ir.depth()}) {
  KeepFirstThreads(part.threads);
}

void Emitter::KeepFirstThreads(int64_t count) {
  threads_ = count;
  thread_ = Variable(ir_.ThreadId(), count);
}

NodeId Emitter::Wrap(Value value) {
  const NodeId id = graph().Given(value.type, 0);
  nodes_[id] = Here(value);
  return id;
}

std::vector<NodeId> Emitter::Wrap(const Values& values) {
  std::vector<NodeId> ids;
  for (const Value& value : values) ids.push_back(Wrap(value));
  return ids;
}

Index Emitter::Variable(Value value, int64_t extent) {
  Index variable = graph().indices().NewVariable(extent);
  if (!variable.is_constant()) atoms_[variable.terms[0].atom] = Here(value);
  return variable;
}

bool Emitter::IsVisible(const Scoped& known) const {
  return known.depth < std::ssize(scopes_) && scopes_[known.depth].id == known.scope;
}

Emitter::Scoped Emitter::Place(int depth, absl::FunctionRef<Value()> build) {
  Scoped placed{.depth = std::max(depth, scopes_.back().floor)};
  placed.scope = scopes_[placed.depth].id;
  ir_.AtDepth(placed.depth, [&] { placed.value = build(); });
  return placed;
}

void Emitter::InScope(bool is_loop, absl::FunctionRef<void()> body) {
  scopes_.push_back({scope_count_++, is_loop ? scopes_.back().floor : ir_.depth()});
  body();
  scopes_.pop_back();
}

void Emitter::If(NodeId condition, absl::FunctionRef<void()> body) {
  if (condition == kTrue) return body();
  if (condition != kFalse) ir_.If(Emit(condition), [&] { InScope(false, body); });
}

Values Emitter::IfElse(NodeId condition, absl::FunctionRef<Values()> if_true,
                       absl::FunctionRef<Values()> if_false) {
  if (condition == kTrue) return if_true();
  if (condition == kFalse) return if_false();
  const auto in_scope = [&](absl::FunctionRef<Values()> side) {
    Values results;
    InScope(false, [&] { results = side(); });
    return results;
  };
  return ir_.IfElse(
      Emit(condition), [&] { return in_scope(if_true); }, [&] { return in_scope(if_false); });
}

void Emitter::WithoutHoisting(absl::FunctionRef<void()> body) {
  const int floor = std::exchange(scopes_.back().floor, ir_.depth());
  body();
  scopes_.back().floor = floor;
}

Limit Emitter::LimitOf(int64_t variable) const {
  const auto limit = std::ranges::find(kernel_.limits, variable, &Limit::variable);
  return limit == kernel_.limits.end() ? Limit() : *limit;
}

Point::Coordinate Emitter::Along(int64_t variable, const Index& index, int64_t extent) const {
  const Limit limit = LimitOf(variable);
  if (!limit.extent.is_constant()) return Below(index, limit.extent);
  // A launch that gives only the number of steps has whole ones.
  return limit.turns.is_constant() ? Below(index, extent) : Point::Coordinate{index};
}

Index Emitter::StepsAlong(int64_t variable, int64_t count) const {
  const Index turns = LimitOf(variable).turns;
  return turns.is_constant() ? count : turns;
}

Index Emitter::Times(const Index& x, const Index& count, int64_t high) const {
  if (count.is_constant() || x.is_constant())
    return count.is_constant() ? x * count.constant : count * x.constant;
  IndexPool& indices = graph().indices();
  const int64_t argument = indices.atoms()[count.terms[0].atom].operand;
  return indices.Intern({Atom::kProduct, argument, x, {0, high}, indices.VariablesOf(x)});
}

Index Emitter::TakeDigit(Index& number, const Index& count) const {
  if (count.is_constant())
    return Remainder(std::exchange(number, Quotient(number, count.constant)), count.constant);
  IndexPool& indices = graph().indices();
  Atom part = {Atom::kModulo,
               indices.atoms()[count.terms[0].atom].operand,
               number,
               {0, indices.RangeOf(count).high - 1},
               indices.VariablesOf(number)};
  const Index digit = indices.Intern(part);
  part.kind = Atom::kRatio;
  part.range = {0, indices.RangeOf(number).high / 2};
  number = indices.Intern(part);
  return digit;
}

Values Emitter::LoopAlong(int64_t variable, int64_t count, const Values& state,
                          absl::FunctionRef<Values(const Index&, const Values&)> body) {
  return Loop(StepsAlong(variable, count), state, body, Unrolling::kNever);
}

Values Emitter::Loop(const Index& count, const Values& state,
                     absl::FunctionRef<Values(const Index&, const Values&)> body,
                     Unrolling unrolling) {
  const int64_t most = graph().indices().RangeOf(count).high;
  if (most == 1) return body(0, state);
  const Value last_turn = EmitIndex(count);
  Values with_counter = state;
  with_counter.push_back(ir_.Integer(FitsS32({0, most}) ? Type::kS32 : Type::kS64, 0));
  Values last = ir_.DoWhile(
      with_counter,
      [&](Values current) {
        const Value counter = current.back();
        current.pop_back();
        InScope(true, [&] { current = body(Variable(counter, most), current); });
        const Value next = counter + 1;
        current.push_back(next);
        current.push_back(Lt(next, last_turn));
        return current;
      },
      unrolling);
  last.pop_back();
  return last;
}

Values Emitter::DoWhile(const Values& state, absl::FunctionRef<Values(const Values&)> body,
                        Unrolling unrolling) {
  return ir_.DoWhile(
      state,
      [&](Values current) {
        InScope(true, [&] { current = body(current); });
        return current;
      },
      unrolling);
}

Value Emitter::EmitArgument(const Node& node) {
  Values words = {ir_.Argument(node.immediate)};
  if (BitWidth(node.type) > 32) words.push_back(ir_.Argument(node.immediate + 1));
  return ir_.Join(words, node.type);
}

Value Emitter::EmitWithArguments(const Atom& atom, Value dividend) {
  const auto argument = [&](int64_t i) { return ir_.Argument(atom.operand + i); };
  if (atom.kind == Atom::kArgument) return argument(0);
  const Value x = ir_.Cast(dividend, Type::kU32);
  if (atom.kind == Atom::kProduct) return x * argument(0);
  const Value ratio =
      ir_.Binary(Opcode::kShiftRightLogical, ir_.MultiplyHigh(x, argument(1)), argument(2));
  return atom.kind == Atom::kRatio ? ratio : x - ratio * argument(0);
}

Emitter::Scoped Emitter::EmitAtom(int64_t id) {
  if (const Scoped& known = atoms_[id]; IsVisible(known)) return known;
  const Atom atom = graph().indices().atoms()[id];
  if (atom.kind == Atom::kRuntime) return EmitNode(atom.operand);
  const Scoped dividend = EmitSum(atom.dividend);
  const Scoped result = Place(dividend.depth, [&] {
    if (atom.kind != Atom::kQuotient && atom.kind != Atom::kRemainder)
      return ir_.Cast(EmitWithArguments(atom, dividend.value), Type::kS32);
    const Value x = ir_.Cast(dividend.value, UnsignedOfWidth(BitWidth(dividend.value.type)));
    return ir_.Cast(atom.kind == Atom::kQuotient ? x / atom.operand : x % atom.operand,
                    FitsS32(atom.range) ? Type::kS32 : Type::kS64);
  });
  return atoms_[id] = result;
}

Emitter::Scoped Emitter::EmitSum(const Index& index) {
  if (const Scoped& known = sums_[index]; IsVisible(known)) return known;
  // Arithmetic wraps, so only the sum has to fit its type.
  const Type type = FitsS32(graph().indices().RangeOf(index)) ? Type::kS32 : Type::kS64;
  if (index.is_constant()) return {ir_.Integer(type, index.constant), 0, 0};

  Scoped sum;
  if (index.constant != 0) {
    const Scoped rest = EmitSum(index - index.constant);
    sum = Place(rest.depth, [&] { return ir_.Cast(rest.value, type) + index.constant; });
  } else {
    // Later atoms tend to belong to inner loops, so the sum of the others is shared and hoisted.
    Index others = index;
    const Index::Term last = others.terms.back();
    others.terms.pop_back();
    const Scoped rest = EmitSum(others);
    const Scoped atom = EmitAtom(last.atom);
    sum = Place(std::max(rest.depth, atom.depth), [&] {
      Value term = ir_.Cast(atom.value, type);
      if (last.coefficient != 1) term = term * last.coefficient;
      return others.is_constant() ? term : ir_.Cast(rest.value, type) + term;
    });
  }
  return sums_[index] = sum;
}

Pointer Emitter::Element(Pointer base, const Index& index, Type type) {
  const Pointer start = ir_.Offset(base, EmitIndex(index - index.constant), ByteWidth(type));
  return ir_.Offset(start, index.constant * ByteWidth(type));
}

Emitter::Scoped Emitter::EmitNode(NodeId id) {
  if (const Scoped& known = nodes_[id]; IsVisible(known)) return known;
  const Node node = graph()[id];
  if (node.kind == Node::kConstant) return {ir_.Bits(node.type, node.immediate), 0, 0};
  if (node.kind == Node::kLoad) {
    EmitLoad(id);
    return nodes_[id];
  }
  Scoped result;
  if (node.kind == Node::kArgument) {
    result = Place(0, [&] { return EmitArgument(node); });
  } else if (node.kind == Node::kIndex) {
    const Scoped sum = EmitSum(node.index);
    result = Place(sum.depth, [&] { return ir_.Cast(sum.value, node.type); });
  } else if (node.kind == Node::kIsNonNegative) {
    const Scoped sum = EmitSum(node.index);
    result = Place(sum.depth, [&] { return Ge(sum.value, 0); });
  } else if (const NodeId rounded = RoundedThroughBFloat16(graph(), id);
             rounded != kNoNode && ir_.sm() >= 80) {
    // Packing it above a zero gives the f32 at once, and at four times the rate of a conversion.
    const Scoped x = EmitNode(rounded);
    result = Place(x.depth, [&] {
      const Values pair = {x.value, ir_.Real(Type::kF32, 0)};
      return ir_.Bitcast(ir_.Asm("cvt.rn.bf16x2.f32 $0, $1, $2;", {Type::kU32}, pair)[0],
                         Type::kF32);
    });
  } else {
    Values operands;
    int depth = 0;
    for (const NodeId operand : node.operands) {
      if (operand == kNoNode) break;
      const Scoped emitted = EmitNode(operand);
      operands.push_back(emitted.value);
      depth = std::max(depth, emitted.depth);
    }
    result = Place(depth, [&] { return EmitOperation(ir_, node, operands); });
  }
  return nodes_[id] = result;
}

// The loads, `load` among them, that fill the widest aligned vector around it.
std::vector<NodeId> Emitter::Neighbours(NodeId load) const {
  Node probe = graph()[load];
  const int64_t offset = probe.index.constant;
  for (int64_t length = kVectorBytes / ByteWidth(probe.type); length > 1; length /= 2) {
    if (!probe.index.MovesInStepsOf(length)) continue;
    std::vector<NodeId> loads;
    for (int64_t lane = 0; lane < length; ++lane) {
      probe.index.constant = offset - FloorMod(offset, length) + lane;
      const std::optional<NodeId> neighbour = graph().Find(probe);
      if (!neighbour) break;
      loads.push_back(*neighbour);
    }
    if (std::ssize(loads) == length) return loads;
  }
  return {load};
}

void Emitter::EmitLoad(NodeId id) {
  const std::vector<NodeId> loads = Neighbours(id);
  const Node first = graph()[loads[0]];
  const Scoped guard = EmitNode(first.operands[0]);
  const Scoped start = EmitSum(first.index - first.index.constant);
  Values values;
  Scoped placed = Place(std::max(guard.depth, start.depth), [&] {
    const Pointer address = Element(Input(first.immediate), first.index, first.type);
    values = first.operands[0] == kTrue
                 ? ir_.Load(address, first.type, loads.size())
                 : ir_.LoadOrZero(guard.value, address, first.type, loads.size());
    return values[0];
  });
  for (size_t i = 0; i < loads.size(); ++i) {
    placed.value = values[i];
    nodes_[loads[i]] = placed;
  }
}

Values Emitter::Emit(std::span<const NodeId> ids) {
  std::vector<NodeId> loads;
  absl::flat_hash_set<NodeId> seen;
  for (std::vector<NodeId> pending(ids.begin(), ids.end()); !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second || IsVisible(nodes_[id])) continue;
    if (graph()[id].kind == Node::kLoad) loads.push_back(id);
    graph().ForEachOperand(id, [&](NodeId operand) { pending.push_back(operand); });
  }
  std::ranges::sort(loads);
  for (const NodeId load : loads) EmitNode(load);

  Values values;
  for (const NodeId id : ids) values.push_back(Emit(id));
  return values;
}

void Emitter::StartCopy(std::span<const NodeId> values, Pointer to) {
  const Node first = graph()[values[0]];
  const int64_t bytes = std::ssize(values) * ByteWidth(first.type);
  if (ir_.sm() < 80 || bytes < 4 || first.kind != Node::kLoad ||
      !std::ranges::equal(Neighbours(values[0]), values)) {
    return ir_.Store(to, Emit(values));
  }
  const Pointer from = Element(Input(first.immediate), first.index, first.type);
  // Copying no bytes fills the place with zeros.
  const Value copied =
      Select(Emit(first.operands[0]), ir_.Integer(Type::kU32, bytes), ir_.Integer(Type::kU32, 0));
  ir_.Asm(fmt::format("cp.async.{}.shared.global [$0], [$1], {}, $2;",
                      bytes == kVectorBytes ? "cg" : "ca", bytes),
          {}, {ir_.Address(to), ir_.Address(from), copied});
}

void Emitter::AwaitCopies() {
  if (ir_.sm() >= 80) ir_.Asm("cp.async.wait_all;", {}, {});
}

Values Emitter::Call(const Function& function, const Values& first, const Values& second) {
  absl::flat_hash_map<NodeId, Value> values;
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    values[function.parameters[i]] = i < first.size() ? first[i] : second[i - first.size()];
  }
  const auto evaluate = [&](const auto& self, NodeId id) -> Value {
    if (const auto known = values.find(id); known != values.end()) return known->second;
    const Node& node = graph()[id];
    if (node.kind == Node::kConstant) return ir_.Bits(node.type, node.immediate);
    Values operands;
    graph().ForEachOperand(id, [&](NodeId operand) { operands.push_back(self(self, operand)); });
    const Value value = EmitOperation(ir_, node, operands);
    return values[id] = value;
  };
  Values results;
  for (const NodeId result : function.results) results.push_back(evaluate(evaluate, result));
  return results;
}

// How many of the first stores make one aligned vector.
size_t Emitter::VectorLength(std::span<const Store> stores) const {
  const Store& first = stores[0];
  size_t run = 1;
  while (run < stores.size() && stores[run].output == first.output &&
         stores[run].guard == first.guard && stores[run].index == first.index + run) {
    ++run;
  }
  int64_t length = first.combiner.results.empty()
                       ? kVectorBytes / ByteWidth(graph()[first.value].type)
                       : AtomicOf(graph(), first.combiner, ir_.sm()).vector;
  while (length > run || !first.index.MovesInStepsOf(length) ||
         first.index.constant % length != 0) {
    length /= 2;
  }
  return length;
}

void Emitter::EmitStores(std::span<const Store> stores) {
  std::vector<Store> sorted;
  for (int64_t output = 0; output < kernel_.outputs; ++output) {
    std::ranges::copy_if(stores, back_inserter(sorted),
                         [&](const Store& s) { return s.output == output; });
  }
  // A reversed row is stored backwards.
  for (auto run = sorted.begin(); run != sorted.end();) {
    auto end = run + 1;
    while (end != sorted.end() && end->output == run->output && end->index == end[-1].index - 1)
      ++end;
    std::reverse(run, end);
    run = end;
  }
  std::vector<NodeId> roots;
  for (const Store& store : sorted) std::ranges::copy(Roots(graph(), store), back_inserter(roots));
  Emit(roots);

  for (std::span<const Store> rest = sorted; !rest.empty();) {
    const Store& first = rest[0];
    Values values(VectorLength(rest));
    for (size_t i = 0; i < values.size(); ++i) values[i] = Emit(rest[i].value);
    const Pointer address = Element(Output(first.output), first.index, values[0].type);
    If(first.guard, [&] {
      if (first.combiner.results.empty()) {
        ir_.Store(address, values);
      } else {
        EmitAtomicUpdate(*this, first.combiner, address, values);
      }
    });
    rest = rest.subspan(values.size());
  }
}

void Emitter::EmitStoresAt(std::span<Point> points) {
  std::vector<Store> stores;
  for (Point& point : points) {
    for (const Store& store : kernel_.stores) stores.push_back(point(store));
  }
  EmitStores(stores);
}

void Emitter::EmitRiders() {
  const Riders riders = std::exchange(kernel_.riders, {});
  if (riders.stores.empty()) return;
  If(graph().IsBelow(block_ + thread_, 1), [&] { EmitStores(riders.stores); });
  const auto end_of_inputs = pointers_.begin() + kernel_.inputs;
  pointers_.erase(end_of_inputs - riders.inputs, end_of_inputs);
  kernel_.inputs -= riders.inputs;
  kernel_.outputs -= riders.outputs;
}

SharedArrays::SharedArrays(Emitter& emitter, const std::vector<Type>& types, int64_t length)
    : emitter_(&emitter), types_(types) {
  for (const Type type : types) arrays_.push_back(emitter.ir().Shared(length * ByteWidth(type)));
}

void SharedArrays::Write(const Index& index, const Values& values) const {
  for (size_t i = 0; i < types_.size(); ++i) {
    emitter_->ir().Store(emitter_->Element(arrays_[i], index, types_[i]), values[i]);
  }
}

Values SharedArrays::Read(const Index& index) const {
  Values values;
  for (size_t i = 0; i < types_.size(); ++i) {
    values.push_back(
        emitter_->ir().Load(emitter_->Element(arrays_[i], index, types_[i]), types_[i]));
  }
  return values;
}

std::vector<Type> TypesOf(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::vector<Type> types;
  types.reserve(nodes.size());
  for (const NodeId id : nodes) types.push_back(graph[id].type);
  return types;
}

}  // namespace hlod::codegen
