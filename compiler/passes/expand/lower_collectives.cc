// Leaves only collectives that move bytes, each with one operand and explicit groups of copies:
//   all-gather  [1,...] -> [members,...]        all-to-all  [members,...] -> [members,...]
//   collective-permute, collective-broadcast
// Reductions become one of the first two and a `reduce`, and a group of one needs no collective.
// `replica-id` then numbers the copies, and `partition-id` is derived from it.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "compiler/passes/expand/expand.h"
#include "compiler/passes/simplify/combiners.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Past this, gathering every member's array costs more than a second exchange.
constexpr int64_t kMaxGatheredElements = int64_t{1} << 18;

Dims WithSize(Dims dims, int64_t d, int64_t size) {
  dims[d] = size;
  return dims;
}

// [members, ...] with its first dimension moved just before what was dimension `d` of the rest.
Dims FirstBefore(int64_t rank, int64_t d) {
  Dims order = Iota(rank + 1);
  std::rotate(order.begin(), order.begin() + 1, order.begin() + d + 1);
  return order;
}

// Builds exchanges within groups of one size.
class Exchange {
 public:
  Exchange(Builder& b, const Groups& groups, const DeviceGrid& grid)
      : b_(b), members_(std::ssize(groups[0])), grid_(grid) {
    for (const Dims& group : groups) ids_.insert(ids_.end(), group.begin(), group.end());
    groups_.SetList(Attr::kReplicaIds, ids_)
        .SetList(Attr::kReplicaGroupSizes, Dims(groups.size(), members_));
  }

  int64_t members() const { return members_; }

  // The running copy's place in its group, or -1 if it is in none.
  Instruction* Place() const {
    Literal table = Literal::Uninitialized(Type::kS32, {grid_.copies()});
    const std::span<int32_t> places = table.mutable_data<int32_t>();
    std::ranges::fill(places, -1);
    for (size_t i = 0; i < ids_.size(); ++i) places[ids_[i]] = static_cast<int32_t>(i % members_);
    Instruction* copy = b_.Add(Opcode::kReplicaId, Shape::Scalar(Type::kU32), {});
    return b_.Reshape(b_.DynamicSlice(b_.Constant(table), {copy}, {1}), {});
  }
  // Whether the running copy is in one of the groups, for each element of `dims`.
  Instruction* TakesPart(const Dims& dims) const {
    return b_.Broadcast(b_.Ge(Place(), b_.Index(0)), dims);
  }

  // Every member's `x`, along a new first dimension.
  Instruction* Gather(Instruction* x) const {
    return Move(Opcode::kAllGather, b_.Reshape(x, Concat(Dims{1}, x->dims())),
                Concat(Dims{members_}, x->dims()));
  }
  // Sends `parts[i]` to member i, and gives the part from each member.
  Instruction* Swap(Instruction* parts) const {
    return Move(Opcode::kAllToAll, parts, parts->dims());
  }
  Instruction* FromFirst(Instruction* x) const {
    return Move(Opcode::kCollectiveBroadcast, x, x->dims());
  }

  Instruction* From(Instruction* x, Instruction* root) const {
    Instructions starts(x->shape.rank() + 1, b_.Index(0));
    starts[0] = root;
    return b_.Reshape(b_.DynamicSlice(Gather(x), starts, Concat(Dims{1}, x->dims())), x->dims());
  }
  // The other members get zeros.
  Instruction* ReduceTo(Instruction* x, Computation& combiner, Instruction* root) const {
    Instruction* is_root = b_.Eq(Place(), b_.Clamp(b_.Index(0), root, b_.Index(members_ - 1)));
    return b_.Select(b_.Broadcast(is_root, x->dims()), AllReduce(x, combiner), b_.Like(x, 0));
  }

  // Cuts dimension `d` into one part for each member, along a new first dimension; and the reverse.
  Instruction* Cut(Instruction* x, int64_t d) const {
    Dims dims = WithSize(x->dims(), d, x->dims()[d] / members_);
    dims.insert(dims.begin() + d, members_);
    return b_.Transpose(b_.Reshape(x, dims), InversePermutation(FirstBefore(x->shape.rank(), d)));
  }
  Instruction* Splice(Instruction* parts, int64_t d) const {
    const Dims dims(parts->dims().begin() + 1, parts->dims().end());
    return b_.Reshape(b_.Transpose(parts, FirstBefore(std::ssize(dims), d)),
                      WithSize(dims, d, dims[d] * members_));
  }

  Instruction* Part(Instruction* parts, int64_t member) const {
    return b_.Reshape(b_.SliceInDim(parts, 0, member, member + 1),
                      {parts->dims().begin() + 1, parts->dims().end()});
  }

  // Every copy combines in the same order, so all get the same bits.
  Instruction* Combine(Instruction* parts, Computation& combiner) const {
    if (const std::optional<Opcode> known = KnownReducer(combiner); known && members_ > 1) {
      return b_.Reduce(parts, b_.Constant(NeutralOf(*known, parts->type())), {0}, *known);
    }
    Instructions total = {Part(parts, 0)};
    for (int64_t member = 1; member < members_; ++member) {
      Instruction* part = Part(parts, member);
      const Type type = combiner.root->type();
      total = MapCombiner(b_, combiner, {b_.Convert(total[0], type), b_.Convert(part, type)});
    }
    return b_.Convert(total[0], parts->type());
  }

  Instruction* AllReduce(Instruction* x, Computation& combiner) const {
    const int64_t count = x->shape.element_count();
    if (members_ <= 2 || count <= kMaxGatheredElements / members_) {
      return Combine(Gather(x), combiner);
    }
    Instruction* flat = b_.PadInDim(b_.Reshape(x, {count}), b_.Scalar(x->type(), 0), 0, 0,
                                    RoundUp(count, members_) - count);
    Instruction* share = Combine(Swap(Cut(flat, 0)), combiner);
    return b_.Reshape(b_.SliceInDim(Splice(Gather(share), 0), 0, 0, count), x->dims());
  }

 private:
  Instruction* Move(Opcode opcode, Instruction* x, Dims dims) const {
    if (members_ == 1) {
      const bool all_take_part = std::ssize(ids_) == grid_.copies();
      return all_take_part ? x : b_.Select(TakesPart(dims), x, b_.Like(x, 0));
    }
    Attributes attributes = groups_;
    if (opcode != Opcode::kCollectiveBroadcast) attributes.SetList(Attr::kDimensions, {0});
    return b_.Add(opcode, Shape::Array(x->type(), std::move(dims)), {x}, std::move(attributes));
  }

  Builder& b_;
  int64_t members_;
  DeviceGrid grid_;
  Dims ids_;
  Attributes groups_;
};

// Each row of the output finds the slice that covers it, if any, and reads its row from the sender.
StatusOr<Instruction*> RaggedAllToAll(const Instruction& ragged, const Exchange& exchange,
                                      Builder& b) {
  Instruction* input = ragged.operands[0];
  Instruction* output = ragged.operands[1];
  const int64_t slices = ragged.operands[2]->shape.element_count();
  if (slices % exchange.members() != 0) {
    return InvalidArgument("{} slices do not divide among {} members", slices, exchange.members());
  }
  if (slices == 0 || IsEmptyArray(input->shape)) return output;
  const Dims dims = {exchange.members(), slices / exchange.members(), output->dims()[0]};
  const auto from_senders = [&](int operand) {
    Instruction* sent = b.Reshape(ragged.operands[operand], {dims[0], dims[1]});
    return b.Broadcast(b.Convert(exchange.Swap(sent), Type::kS64), dims, {0, 1});
  };
  Instruction* in_slice = b.Sub(b.Iota(Type::kS64, dims, 2), from_senders(4));
  Instruction* covers = b.And(b.Ge(in_slice, b.Like(in_slice, 0)), b.Lt(in_slice, from_senders(3)));
  Instruction* sender =
      b.Mul(b.Iota(Type::kS64, dims, 0), b.IntegerLike(in_slice, input->dims()[0]));
  Instruction* rows =
      b.Select(covers, b.Add(b.Add(sender, from_senders(2)), in_slice), b.Like(in_slice, -1));
  rows = b.Reduce(rows, b.Integer(Type::kS64, -1), {0, 1}, Opcode::kMaximum);

  Instruction* received =
      b.Add(Opcode::kGather, output->shape, {exchange.Splice(exchange.Gather(input), 0), rows},
            Attributes()
                .SetList(Attr::kWindowDims, OtherDims(output->shape.rank(), Dims{0}))
                .SetList(Attr::kCollapsedDims, {0})
                .SetList(Attr::kIndexMap, {0})
                .Set(Attr::kIndexVectorDim, 1)
                .SetList(Attr::kSliceSizes, WithSize(output->dims(), 0, 1)));
  return b.Select(b.Broadcast(b.Ge(rows, b.Like(rows, 0)), output->dims(), {0}), received, output);
}

StatusOr<Instruction*> ExchangeArray(const Instruction& collective, const Exchange& exchange,
                                     Instruction* x) {
  if (collective.opcode == Opcode::kAllReduce) return exchange.AllReduce(x, *collective.called[0]);
  if (collective.opcode == Opcode::kCollectiveBroadcast) return exchange.FromFirst(x);
  const int64_t d = collective.list(Attr::kDimensions)[0];
  if (collective.opcode == Opcode::kAllGather) return exchange.Splice(exchange.Gather(x), d);
  if (x->dims()[d] % exchange.members() != 0) {
    return InvalidArgument("dimension {} of {} does not divide among {} members", d,
                           ToString(x->shape), exchange.members());
  }
  Instruction* parts = exchange.Swap(exchange.Cut(x, d));
  if (collective.opcode == Opcode::kAllToAll) return exchange.Splice(parts, d);
  return exchange.Combine(parts, *collective.called[0]);
}

// A collective-reduce, or a collective-broadcast whose roots are known only when it runs.
Instructions ExchangeWithRoots(const Instruction& collective, const Exchange& exchange,
                               Builder& b) {
  const bool has_roots = collective.flag(Attr::kHasDynamicRoot);
  Instructions results(collective.operands.begin(), collective.operands.end() - has_roots);
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    Instruction* root = has_roots
                            ? b.Reshape(b.SliceInDim(collective.operands.back(), 0, i, i + 1), {})
                            : b.Index(0);
    results[i] = collective.called.empty()
                     ? exchange.From(results[i], root)
                     : exchange.ReduceTo(results[i], *collective.called[0], root);
  }
  return results;
}

StatusOr<Instructions> ExchangeOperands(const Instruction& collective, const Exchange& exchange,
                                        Builder& b) {
  if (collective.opcode == Opcode::kCollectiveReduce || collective.flag(Attr::kHasDynamicRoot)) {
    return ExchangeWithRoots(collective, exchange, b);
  }
  Instructions results;
  if (collective.opcode == Opcode::kRaggedAllToAll) {
    ASSIGN_OR_RETURN(results.emplace_back(), RaggedAllToAll(collective, exchange, b));
  } else if (collective.opcode == Opcode::kAllToAll && collective.list(Attr::kDimensions).empty()) {
    const Dims part = Concat(Dims{1}, collective.operands[0]->dims());
    Instruction* parts = exchange.Swap(b.Concatenate(
        Each(collective.operands, [&](Instruction* x) { return b.Reshape(x, part); }), 0));
    for (int64_t i = 0; i < exchange.members(); ++i) results.push_back(exchange.Part(parts, i));
  } else {
    for (Instruction* x : collective.operands) {
      ASSIGN_OR_RETURN(results.emplace_back(), ExchangeArray(collective, exchange, x));
    }
  }
  return results;
}

// Groups of different sizes take turns, and each copy keeps the result of its own.
StatusOr<Instructions> ExchangeInGroups(const Instruction& collective, const Groups& groups,
                                        const DeviceGrid& grid, Builder& b) {
  std::map<size_t, Groups> by_size;
  for (const Dims& group : groups) by_size[group.size()].push_back(group);
  Instructions results;
  for (const auto& [size, equal_groups] : by_size) {
    const Exchange exchange(b, equal_groups, grid);
    ASSIGN_OR_RETURN(Instructions own, ExchangeOperands(collective, exchange, b));
    for (size_t i = 0; i < results.size(); ++i) {
      own[i] = b.Select(exchange.TakesPart(own[i]->dims()), own[i], results[i]);
    }
    results = std::move(own);
  }
  return results;
}

Instruction* Permute(Instruction* x, const Groups& pairs, const DeviceGrid& grid, Builder& b) {
  if (pairs.empty()) return b.Like(x, 0);
  if (grid.copies() == 1) return x;
  Dims flat;
  for (const Dims& pair : pairs) flat.insert(flat.end(), pair.begin(), pair.end());
  return b.Add(Opcode::kCollectivePermute, x->shape, {x},
               Attributes().SetList(Attr::kSourceTargetPairs, std::move(flat)));
}

Instruction* LowerId(Opcode opcode, const DeviceGrid& grid, Builder& b) {
  const bool is_replica = opcode == Opcode::kReplicaId;
  if ((is_replica ? grid.replicas : grid.partitions) == 1) return b.Integer(Type::kU32, 0);
  Instruction* copy = b.Add(Opcode::kReplicaId, Shape::Scalar(Type::kU32), {});
  return b.Binary(is_replica ? Opcode::kDivide : Opcode::kRemainder, copy,
                  b.Integer(Type::kU32, grid.partitions));
}

StatusOr<Instruction*> Lower(const Instruction& instruction, const DeviceGrid& grid, Builder& b) {
  if (!Has(instruction.opcode, kCollective)) return LowerId(instruction.opcode, grid, b);
  ASSIGN_OR_RETURN(const Groups groups, GroupsOf(instruction, grid));
  if (instruction.opcode == Opcode::kCollectivePermute) {
    return Assemble(b, instruction.shape, Each(instruction.operands, [&](Instruction* x) {
                      return Permute(x, groups, grid, b);
                    }));
  }
  ASSIGN_OR_RETURN(const Instructions results, ExchangeInGroups(instruction, groups, grid, b));
  return Assemble(b, instruction.shape, results);
}

}  // namespace

Status LowerCollectives(Module& module, const DeviceGrid& grid) {
  module.replica_count = grid.copies();
  module.num_partitions = 1;
  return Rewrite(
      module,
      {Opcode::kAllGather, Opcode::kAllReduce, Opcode::kAllToAll, Opcode::kCollectiveBroadcast,
       Opcode::kCollectivePermute, Opcode::kCollectiveReduce, Opcode::kPartitionId,
       Opcode::kRaggedAllToAll, Opcode::kReduceScatter, Opcode::kReplicaId},
      [&](Instruction& instruction, Builder& b) { return Lower(instruction, grid, b); });
}

}  // namespace hlod::passes
