// What the schedules share: it turns nodes and index expressions into code. Each is emitted once,
// outside every loop that it does not depend on, and neighbouring accesses become vectors.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "compiler/kernel/kernel.h"
#include "gpu/codegen/emitter/point.h"
#include "gpu/codegen/llvm/ir_builder.h"

namespace hlod::codegen {

inline constexpr int64_t kVectorBytes = 16;

class Emitter {
 public:
  Emitter(Kernel& kernel, IrBuilder& ir);
  // For a kernel that is a part of another, which it gets its inputs and outputs from. All of its
  // code stays where the builder is now.
  Emitter(Kernel& part, IrBuilder& ir, std::vector<Pointer> pointers);

  const Kernel& kernel() const { return kernel_; }
  Graph& graph() const { return kernel_.graph; }
  IrBuilder& ir() const { return ir_; }
  const Index& thread() const { return thread_; }
  const Index& block() const { return block_; }
  // Those that run the code being built: all of the block's, until only the first go on.
  int64_t threads() const { return threads_; }
  void KeepFirstThreads(int64_t count);

  Index Quotient(const Index& x, int64_t d) const { return graph().indices().Quotient(x, d); }
  Index Remainder(const Index& x, int64_t d) const { return graph().indices().Remainder(x, d); }
  // A coordinate that is guarded against reaching `extent`.
  Point::Coordinate Below(const Index& index, const Index& extent) const {
    return {index, graph().IsNonNegative(extent - 1 - index)};
  }
  // Likewise for a variable's own extent, which a launch may cut short.
  Point::Coordinate Along(int64_t variable, const Index& index, int64_t extent) const;
  // The number of steps along a variable: what the launch says, or else `count`.
  Index StepsAlong(int64_t variable, int64_t count) const;
  // `count` is a number of steps. The product is at most `high`.
  Index Times(const Index& x, const Index& count, int64_t high) const;
  // Returns `number` modulo the steps along an OpenExtent::kDigit, and leaves the quotient in its
  // place.
  Index TakeDigit(Index& number, const Index& count) const;
  Point At(std::vector<Point::Coordinate> coordinates) const {
    return {graph(), std::move(coordinates)};
  }

  // A node or an index that stands for a value that the schedule has computed.
  NodeId Wrap(Value value);
  std::vector<NodeId> Wrap(const Values& values);
  void Define(NodeId given, Value value) { nodes_[given] = Here(value); }
  Index Variable(Value value, int64_t extent);

  Value Emit(NodeId id) { return EmitNode(id).value; }
  // Issues the loads first, so that they are in flight together.
  Values Emit(std::span<const NodeId> ids);
  Value EmitIndex(const Index& index) { return EmitSum(index).value; }
  Values Call(const Function& function, const Values& first, const Values& second);

  Pointer Input(int64_t number) const { return pointers_[number]; }
  Pointer Output(int64_t number) const { return pointers_[kernel_.inputs + number]; }
  Pointer Element(Pointer base, const Index& index, Type type);

  // Puts up to 16 bytes' worth of values in shared memory, where they are after AwaitCopies. A
  // plain vector goes there without passing through registers, and the thread does not wait for it.
  void StartCopy(std::span<const NodeId> values, Pointer to);
  void AwaitCopies();

  // Takes stores that a Point has copied. Every value is computed before the first is stored, so an
  // output may be an input too.
  void EmitStores(std::span<const Store> stores);
  // All of the kernel's stores, at each of the points.
  void EmitStoresAt(std::span<Point> points);
  // Afterwards the kernel is as it was before they were seated.
  void EmitRiders();

  void If(NodeId condition, absl::FunctionRef<void()> body);
  Values IfElse(NodeId condition, absl::FunctionRef<Values()> if_true,
                absl::FunctionRef<Values()> if_false);
  // Nothing that `body` emits is moved out of the enclosing loops.
  void WithoutHoisting(absl::FunctionRef<void()> body);
  // Runs `body` for each counter in [0, count), which is at least 1, and returns the last state.
  Values Loop(const Index& count, const Values& state,
              absl::FunctionRef<Values(const Index& counter, const Values& state)> body,
              Unrolling unrolling = Unrolling::kAllowed);
  // For the steps along a variable.
  Values LoopAlong(int64_t variable, int64_t count, const Values& state,
                   absl::FunctionRef<Values(const Index& counter, const Values& state)> body);
  // As IrBuilder::DoWhile, for a body that uses this emitter.
  Values DoWhile(const Values& state, absl::FunctionRef<Values(const Values& state)> body,
                 Unrolling unrolling = Unrolling::kAllowed);

 private:
  // A value, and the loop or condition that it cannot be used outside of.
  struct Scoped {
    Value value;
    int depth = 0;
    int64_t scope = -1;
  };
  struct Scope {
    int64_t id;
    int floor;  // The depth of the innermost condition, out of which nothing may be moved.
  };

  bool IsVisible(const Scoped& known) const;
  Scoped Here(Value value) const { return {value, ir_.depth(), scopes_.back().id}; }
  Scoped Place(int depth, absl::FunctionRef<Value()> build);
  void InScope(bool is_loop, absl::FunctionRef<void()> body);

  Limit LimitOf(int64_t variable) const;
  Value EmitArgument(const Node& node);
  Value EmitWithArguments(const Atom& atom, Value dividend);
  Scoped EmitNode(NodeId id);
  Scoped EmitAtom(int64_t id);
  Scoped EmitSum(const Index& index);
  void EmitLoad(NodeId id);
  std::vector<NodeId> Neighbours(NodeId load) const;
  size_t VectorLength(std::span<const Store> stores) const;

  Kernel& kernel_;
  IrBuilder& ir_;
  std::vector<Pointer> pointers_;
  std::vector<Scope> scopes_ = {{0, 0}};
  int64_t scope_count_ = 1;
  absl::flat_hash_map<NodeId, Scoped> nodes_;
  absl::flat_hash_map<int64_t, Scoped> atoms_;
  absl::flat_hash_map<Index, Scoped> sums_;
  int64_t threads_ = 0;
  Index thread_;
  Index block_;
};

// An array in shared memory for each of several types, indexed together.
class SharedArrays {
 public:
  SharedArrays(Emitter& emitter, const std::vector<Type>& types, int64_t length);

  void Write(const Index& index, const Values& values) const;
  Values Read(const Index& index) const;

 private:
  Emitter* emitter_;
  std::vector<Type> types_;
  std::vector<Pointer> arrays_;
};

std::vector<Type> TypesOf(const Graph& graph, const std::vector<NodeId>& nodes);

}  // namespace hlod::codegen
