// Takes the products that a counted loop's recurrence does not wait for out of the loop, where
// those of many iterations are one large product:
//   - a product of a weight with what the counter selects, such as the input half of an RNN's, is
//     done beforehand, and the body reads its slice;
//   - a product that is only added to a running total, such as a weight's gradient, is done
//     afterwards from operands that the body has stacked, and so is any sum that is used likewise.
// If that takes much memory, the loop becomes a loop over stretches of its iterations.
#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/passes/expand/expand.h"
#include "compiler/passes/loops/loop_iterations.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/rewrite/dead_code.h"
#include "compiler/rewrite/loop_state.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/trip_count.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

using enum Dependence;

constexpr int64_t kMinStretch = 4;
// How many views are looked through. Simplifying leaves no longer chains in usual programs.
constexpr int kMaxViews = 4;

// Both follow the size of the GPU. On an H100 they are 12.4 MiB and 34,000.
int64_t MaxStackBytes(const Target& target) { return 48 * target.resident_threads(); }
bool IsWorthMoving(const Instruction& dot, const Target& target) {
  return dot.opcode == Opcode::kDot &&
         dot.shape.element_count() >= target.resident_threads() / 8 / dot.operands[0]->dims()[2];
}

// A body with barriers computes values again in order not to keep them, so it gets less room.
int64_t RoomForStacks(const Computation& body, const Target& target) {
  if (!Occurs(body, {Opcode::kOptBarrier})) return MaxStackBytes(target);
  int64_t state_bytes = 0;
  for (const Shape& array : body.root->shape.elements) state_bytes += array.byte_size();
  return std::min(MaxStackBytes(target), state_bytes / 32);
}

// The most iterations that divide the loop evenly and whose stacks fit.
std::optional<int64_t> StretchOf(int64_t trips, int64_t bytes_each, int64_t room) {
  int64_t stretch = std::min(trips, room / bytes_each);
  while (stretch >= kMinStretch && trips % stretch != 0) --stretch;
  return stretch >= kMinStretch ? std::optional(stretch) : std::nullopt;
}

bool Rearranges(const Instruction& x) {
  return x.opcode == Opcode::kReshape || x.opcode == Opcode::kTranspose;
}

bool IsZero(const Instruction& x) {
  const Literal* scalar = SplatOf(x);
  return scalar != nullptr && IsIdentityOf(Opcode::kAdd, *scalar);
}

Instruction* BehindViews(Instruction* value) {
  for (int i = 0; i < kMaxViews && Rearranges(*value); ++i) value = value->operands[0];
  return value;
}

// Another shape must not bring TF32 to a product that would have run without.
Instruction* DotLike(Builder& b, const Instruction& dot, Instruction* lhs, Instruction* rhs) {
  Attributes attributes = dot.attributes;
  if (IsBetterAsReduction(dot)) attributes.Set(Attr::kAlgorithm, DotAlgorithm::kUnset);
  return b.Add(Opcode::kDot,
               Shape::Array(dot.type(), {lhs->dims()[0], lhs->dims()[1], rhs->dims()[2]}),
               {lhs, rhs}, std::move(attributes));
}

// The gradient of an RNN that concatenates its input and its state may need only the state's part.
Instruction* NarrowProduct(const Instruction& slice, Builder& b, const Users& users) {
  Instruction* whole = slice.operands[0];
  const Instruction& dot = whole->opcode == Opcode::kReshape ? *whole->operands[0] : *whole;
  if (dot.opcode != Opcode::kDot || users.Count(whole) != 1 || users.Count(&dot) != 1 ||
      whole->shape.rank() == 0 || whole->dims().back() != dot.dims()[2] ||
      !std::equal(slice.dims().begin(), slice.dims().end() - 1, whole->dims().begin())) {
    return nullptr;
  }
  Instruction* rhs =
      b.SliceInDim(dot.operands[1], 2, slice.list(Attr::kSliceStarts).back(),
                   slice.list(Attr::kSliceLimits).back(), slice.list(Attr::kSliceStrides).back());
  return b.Reshape(DotLike(b, dot, dot.operands[0], rhs), slice.dims());
}

// The concatenate along k that a dot's left operand is, or null.
const Instruction* PartsOf(const Instruction& dot) {
  const Instruction* lhs = dot.operands[0];
  const Instruction& parts = lhs->opcode == Opcode::kReshape ? *lhs->operands[0] : *lhs;
  const bool is_along_k = parts.opcode == Opcode::kConcatenate &&
                          parts.list(Attr::kDimensions)[0] == parts.shape.rank() - 1 &&
                          parts.dims().back() == lhs->dims()[2];
  return is_along_k ? &parts : nullptr;
}

// [x, h] W is x W1 + h W2, of which the first need not wait for the recurrence. That saves
// a launch too, unless something else needs [x, h].
bool IsWorthSplitting(const Instruction& dot, const std::vector<Dependence>& dependences,
                      const Users& users) {
  const Instruction* parts = PartsOf(dot);
  if (parts == nullptr || parts->operands.size() != 2 || BitWidth(dot.type()) < 32) return false;
  if (users.Count(parts) != 1 || users.Count(dot.operands[0]) != 1) return false;
  const auto [least, most] =
      std::minmax(dependences[parts->operands[0]->id], dependences[parts->operands[1]->id]);
  return dependences[dot.operands[1]->id] == kInvariant && least == kCounters && most == kCarried;
}

Instruction* SplitProduct(const Instruction& dot, Builder& b) {
  int64_t start = 0;
  const Instructions halves = Each(PartsOf(dot)->operands, [&](Instruction* part) {
    const int64_t k = part->dims().back();
    start += k;
    return DotLike(b, dot, b.Reshape(part, {dot.dims()[0], dot.dims()[1], k}),
                   b.SliceInDim(dot.operands[1], 1, start - k, start));
  });
  return b.Add(halves[0], halves[1]);
}

Status ReshapeProducts(Module& module, Computation& body, int64_t trips, const Target& target) {
  const Users users(body);
  absl::flat_hash_map<const Instruction*, bool> splits;
  const std::vector<Dependence> dependences = DependencesOf(body);
  const int64_t room = RoomForStacks(body, target);
  for (const auto& x : body.instructions) {
    splits[x.get()] =
        IsWorthMoving(*x, target) && IsWorthSplitting(*x, dependences, users) &&
        StretchOf(trips, x->shape.byte_size() + x->operands[0]->shape.byte_size(), room);
  }
  return Rewrite(module, body, [&](Instruction& x, Builder& b) -> Instruction* {
    if (x.opcode == Opcode::kSlice) return NarrowProduct(x, b, users);
    return splits[&x] ? SplitProduct(x, b) : nullptr;
  });
}

// A narrow total is rounded, and may overflow, after each term, which one large sum cannot imitate.
bool MayReorder(Type total, Precision precision) {
  return IsInteger(total) || (precision != Precision::kHighest && BitWidth(total) >= 32);
}

// A term that the body adds to an element of the state, which it uses for nothing else.
struct Term {
  int64_t total;
  Instructions chain;  // From the term, through views, to a dot or a reduce.
};

class LoopBatcher {
 public:
  LoopBatcher(Instruction& loop, Precision precision, const Target& target)
      : loop_(loop),
        body_(*loop.called[1]),
        target_(target),
        dependences_(DependencesOf(body_)),
        users_(body_),
        next_(body_.root->operands) {
    for (int64_t i = 0; i < std::ssize(next_); ++i) {
      if (MayReorder(next_[i]->type(), precision)) FindTerms(i);
    }
    const auto is_product = [](const Term& t) { return t.chain.back()->opcode == Opcode::kDot; };
    if (std::ranges::none_of(terms_, is_product)) terms_.clear();
    for (const Term& term : terms_) {
      for (Instruction* operand : Factors(*term.chain.back())) AddStack(BehindViews(operand));
    }
    for (const auto& x : body_.instructions) {
      if (!IsWorthMoving(*x, target)) continue;
      const auto [least, most] =
          std::minmax(dependences_[x->operands[0]->id], dependences_[x->operands[1]->id]);
      if (least == kInvariant && most == kCounters) AddEarly(x.get());
    }
  }

  StatusOr<Instruction*> Batch(int64_t trips, Builder& b) {
    const std::optional<int64_t> stretch =
        bytes_each_ == 0 ? std::nullopt
                         : StretchOf(trips, bytes_each_, RoomForStacks(body_, target_));
    if (!stretch) return nullptr;
    stretch_ = *stretch;
    Instructions state = loop_.operands[0]->operands;
    for (const Instruction* x : stacks_)
      state.push_back(b.Full(x->type(), Concat(Dims{stretch_}, x->dims()), 0));
    const auto run = [&](Builder& outer, Instruction*, const Instructions& current) {
      return RunStretch(outer, current);
    };
    state = stretch_ == trips ? RunStretch(b, state) : b.For(trips / stretch_, state, run);
    RETURN_IF_ERROR(EditBody(b.module()));
    state.resize(next_.size());
    return b.Tuple(state);
  }

 private:
  static Instructions Factors(const Instruction& source) {
    return OperandRange(source, 0, source.opcode == Opcode::kDot ? 2 : 1);
  }

  bool CanBeLate(const Instruction& x) const {
    if (x.opcode != Opcode::kReduce) return IsWorthMoving(x, target_);
    return KnownReducer(*x.called[0]) == Opcode::kAdd && IsZero(*x.operands[1]);
  }

  // No `convert` is looked through: the terms would be summed in another type than the total's.
  std::optional<Instructions> ChainOf(Instruction* term) {
    Instructions chain = {term};
    while (users_.Count(chain.back()) == 1 && Rearranges(*chain.back()))
      chain.push_back(chain.back()->operands[0]);
    if (users_.Count(chain.back()) != 1 || !CanBeLate(*chain.back())) return std::nullopt;
    return chain;
  }

  void FindTerms(int64_t total) {
    std::vector<Term> terms;
    bool has_total = false;
    for (Instructions pending = {next_[total]}; !pending.empty();) {
      Instruction* x = pending.back();
      pending.pop_back();
      if (users_.Count(x) != 1) continue;
      has_total |= StateIndex(*x) == total;
      if (x->opcode == Opcode::kAdd) {
        pending.insert(pending.end(), x->operands.begin(), x->operands.end());
      } else if (std::optional<Instructions> chain = ChainOf(x)) {
        terms.push_back({total, *std::move(chain)});
      }
    }
    if (has_total) std::ranges::move(terms, back_inserter(terms_));
  }

  void AddStack(Instruction* value) {
    if (std::ranges::count(stacks_, value) > 0) return;
    bytes_each_ += value->shape.byte_size();
    if (dependences_[value->id] == kCarried) stacks_.push_back(value);
  }

  int VaryingSide(const Instruction& dot) const {
    return dependences_[dot.operands[0]->id] == kCounters ? 0 : 1;
  }

  void AddEarly(Instruction* dot) {
    if (std::ranges::any_of(terms_, [&](const Term& t) { return t.chain.back() == dot; })) return;
    bytes_each_ += dot->shape.byte_size() + dot->operands[VaryingSide(*dot)]->shape.byte_size();
    early_.push_back(dot);
  }

  // As [batch, iteration, the varying operand's side, the other's].
  Instruction* EarlyProducts(Builder& b, Iterations& iterations, const Instruction& dot) const {
    const int side = VaryingSide(dot);
    Instruction* varying = b.Transpose(iterations.Stacked(*dot.operands[side]),
                                       side == 0 ? Dims{1, 0, 2, 3} : Dims{1, 0, 3, 2});
    Instruction* weight = iterations.Invariant(*dot.operands[1 - side]);
    if (side == 1) weight = b.Transpose(weight, {0, 2, 1});
    const Dims dims = varying->dims();
    Instruction* all =
        DotLike(b, dot, b.Reshape(varying, {dims[0], stretch_ * dims[2], dims[3]}), weight);
    return b.Reshape(all, {dims[0], stretch_, dims[2], weight->dims()[2]});
  }

  // The sum of the term over the stretch.
  Instruction* LateSum(Builder& b, Iterations& iterations, const Term& term) const {
    const Instruction& source = *term.chain.back();
    Instruction* first = iterations.Stacked(*source.operands[0]);
    Instruction* sum = nullptr;
    if (source.opcode == Opcode::kDot) {
      const Dims& dims = source.dims();
      const int64_t k = stretch_ * first->dims()[3];
      Instruction* second = b.Transpose(iterations.Stacked(*source.operands[1]), {1, 0, 2, 3});
      sum = DotLike(b, source, b.Reshape(b.Transpose(first, {1, 2, 0, 3}), {dims[0], dims[1], k}),
                    b.Reshape(second, {dims[0], k, dims[2]}));
    } else {
      Dims dimensions = {0};
      for (const int64_t d : source.list(Attr::kDimensions)) dimensions.push_back(d + 1);
      sum = b.Sum(first, dimensions);
    }
    for (size_t i = term.chain.size() - 1; i-- > 0;)
      sum = CopyWithOperands(b, *term.chain[i], {sum});
    return sum;
  }

  // Takes and gives the loop's state followed by the stacks. The loop in between also carries the
  // number of the iteration within the stretch, and the early products.
  Instructions RunStretch(Builder& b, const Instructions& state) {
    Iterations iterations(b, dependences_, body_, state, stretch_);
    Instructions inner = Joined(state, {b.Index(0)});
    for (const Instruction* dot : early_) inner.push_back(EarlyProducts(b, iterations, *dot));
    Instruction* init = b.Tuple(inner);
    body_.parameters[0]->shape = init->shape;
    Computation* condition =
        b.NewComputation("stretch", {init->shape}, [&](Builder& test, const Instructions& in) {
          Instruction* place = test.GetTupleElement(in[0], std::ssize(state));
          return test.Lt(place, test.Index(stretch_));
        });
    Instructions last = b.Untuple(b.While(init, condition, &body_));
    last.resize(state.size());
    for (size_t i = 0; i < stacks_.size(); ++i)
      iterations.Give(*stacks_[i], last[next_.size() + i]);
    for (const Term& term : terms_)
      last[term.total] = b.Add(last[term.total], LateSum(b, iterations, term));
    return last;
  }

  Status EditBody(Module& module) {
    Builder b(module, body_);
    b.MadeFrom(*body_.root);
    Instruction* parameter = body_.parameters[0];
    const int64_t place_index = std::ssize(next_) + std::ssize(stacks_);
    Instruction* place = b.GetTupleElement(parameter, place_index);
    Instructions next = next_;
    for (Instruction* value : stacks_) {
      Instructions starts(value->shape.rank() + 1, b.Index(0));
      starts[0] = place;
      next.push_back(b.DynamicUpdateSlice(b.GetTupleElement(parameter, std::ssize(next)),
                                          b.Reshape(value, Concat(Dims{1}, value->dims())),
                                          starts));
    }
    next.push_back(b.Add(place, b.Index(1)));
    absl::flat_hash_map<const Instruction*, std::pair<int64_t, int>> slices;
    for (const Instruction* dot : early_) {
      slices[dot] = {std::ssize(next), VaryingSide(*dot)};
      next.push_back(b.GetTupleElement(parameter, std::ssize(next)));
    }
    body_.root = b.Tuple(next);

    absl::flat_hash_map<const Instruction*, bool> is_late;
    for (const Term& term : terms_) is_late[term.chain[0]] = true;
    return Rewrite(module, body_, [&](Instruction& x, Builder& inner) -> Instruction* {
      if (x.opcode == Opcode::kAdd && (is_late[x.operands[0]] || is_late[x.operands[1]])) {
        // A term plus zero is that term, which the next sum drops.
        const int late = is_late[x.operands[0]] ? 0 : 1;
        return x.operands[IsZero(*x.operands[1 - late]) ? late : 1 - late];
      }
      const auto early = slices.find(&x);
      if (early == slices.end()) return nullptr;
      const auto [index, side] = early->second;
      Instruction* all = inner.GetTupleElement(parameter, index);
      const Dims& dims = all->dims();
      Instructions starts(4, inner.Index(0));
      starts[1] = inner.GetTupleElement(parameter, place_index);
      Instruction* own =
          inner.Reshape(inner.DynamicSlice(all, starts, {dims[0], 1, dims[2], dims[3]}),
                        {dims[0], dims[2], dims[3]});
      return side == 0 ? own : inner.Transpose(own, {0, 2, 1});
    });
  }

  const Instruction& loop_;
  Computation& body_;
  const Target& target_;
  const std::vector<Dependence> dependences_;
  const Users users_;
  const Instructions next_;  // The state after an iteration, as it was.
  Instructions early_;
  std::vector<Term> terms_;
  Instructions stacks_;  // The carried values that the terms are made from.
  int64_t bytes_each_ = 0;
  int64_t stretch_ = 0;
};

std::optional<int64_t> TripsOfCandidate(const Instruction& loop) {
  const std::optional<int64_t> trips = TripCount(loop);
  return trips >= kMinStretch && Occurs(*loop.called[1], {Opcode::kDot}) ? trips : std::nullopt;
}

}  // namespace

Status BatchLoopProducts(Module& module, Precision precision, const Target& target) {
  bool has_candidates = false;
  RETURN_IF_ERROR(
      Rewrite(module, {Opcode::kWhile}, [&](Instruction& loop, Builder&) -> StatusOr<Instruction*> {
        if (const std::optional<int64_t> trips = TripsOfCandidate(loop)) {
          has_candidates = true;
          RETURN_IF_ERROR(ReshapeProducts(module, *loop.called[1], *trips, target));
        }
        return nullptr;
      }));
  if (!has_candidates) return OkStatus();
  RemoveDeadCode(module);
  return Rewrite(module, {Opcode::kWhile},
                 [&](Instruction& loop, Builder& b) -> StatusOr<Instruction*> {
                   const std::optional<int64_t> trips = TripsOfCandidate(loop);
                   if (!trips) return nullptr;
                   return LoopBatcher(loop, precision, target).Batch(*trips, b);
                 });
}

}  // namespace hlod::passes
