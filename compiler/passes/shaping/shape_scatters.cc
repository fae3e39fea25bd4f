// Keeps the updates of a scatter from waiting for each other:
//   - totals that each get many updates become words that one atomic instruction can update: narrow
//     ones are widened, and floats that only take maxima or minima become integers of equal order;
//   - updates that overwrite more than one atomic instruction can, elect the last for each element.
#include <algorithm>
#include <limits>
#include <optional>

#include "compiler/kernel/scatters.h"
#include "compiler/passes/shaping/shaping.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Between the bits of a float and an integer of the same rank among its kind, either way.
Instruction* FlipNegatives(Builder& b, Instruction* bits) {
  Instruction* magnitude =
      b.Broadcast(b.Constant(IdentityOf(Opcode::kMinimum, bits->type())), bits->dims());
  return b.Select(b.Lt(bits, b.Like(bits, 0)), b.Xor(bits, magnitude), bits);
}

// A NaN of either sign becomes the integer that beats all others, which is a NaN's again.
Instruction* RankOf(Builder& b, Instruction* x, Opcode reducer, Type integer) {
  const Opcode opposite = reducer == Opcode::kMaximum ? Opcode::kMinimum : Opcode::kMaximum;
  Instruction* winner = b.Broadcast(b.Constant(IdentityOf(opposite, integer)), x->dims());
  return b.Select(b.Ne(x, x), winner, FlipNegatives(b, b.BitcastConvert(x, integer)));
}

Instruction* ScatterWords(const Instruction& scatter, Builder& b, const Target& target) {
  // Converting the totals there and back has to be a small part of the work.
  constexpr int64_t kUpdatesForATotal = 8;
  const std::optional<Opcode> reducer = KnownReducer(*scatter.called[0]);
  const Type type = scatter.type();
  if (!reducer || IsComplex(type) || (type == Type::kPred && reducer == Opcode::kAdd))
    return nullptr;
  const bool by_rank =
      IsFloat(type) && (reducer == Opcode::kMaximum || reducer == Opcode::kMinimum);
  const bool is_dense =
      scatter.operands[2]->shape.element_count() >=
      std::max(kUpdatesForATotal * scatter.shape.element_count(), target.resident_threads());
  // In global memory, sums of 16-bit floats have instructions of their own.
  const bool pays = BinsOf(scatter, target) || (is_dense && (by_rank || !IsFloat(type)));
  if (!pays || (!by_rank && ByteWidth(type) >= 4)) return nullptr;

  const Type wide = ByteWidth(type) >= 4 ? type : IsFloat(type) ? Type::kF32 : Type::kS32;
  const Type word = by_rank ? SignedOfWidth(BitWidth(wide)) : wide;
  const auto as_words = [&](Instruction* x) {
    return by_rank ? RankOf(b, b.Convert(x, wide), *reducer, word) : b.Convert(x, wide);
  };
  Instruction* old = scatter.operands[0];
  Instruction* words = b.AddInferred(
      Opcode::kScatter, {as_words(old), scatter.operands[1], as_words(scatter.operands[2])},
      scatter.attributes, {b.NewCombiner(*reducer, word)});
  if (!by_rank) return b.Convert(words, type);
  return b.Select(b.Ne(old, old), old,
                  b.Convert(b.BitcastConvert(FlipNegatives(b, words), wide), type));
}

// Whether the combiner returns the updates as they are.
bool Overwrites(const Computation& combiner) {
  const Instruction* root = combiner.root;
  const Instructions updates(combiner.parameters.begin() + std::ssize(combiner.parameters) / 2,
                             combiner.parameters.end());
  return root->opcode == Opcode::kTuple ? root->operands == updates : root == updates[0];
}

Instruction* ElectLastUpdates(const Instruction& scatter, Builder& b) {
  // An election visits every element, and an update under a lock costs as much as dozens of those.
  constexpr int64_t kElementsForAnUpdate = 64;
  const size_t arrays = scatter.operands.size() / 2;
  const Dims& dims = scatter.operands[0]->dims();
  const Shape& updates = scatter.operands.back()->shape;
  const int64_t count = updates.element_count();
  if (Product(dims) / kElementsForAnUpdate > count || count > std::numeric_limits<int32_t>::max())
    return nullptr;

  Instruction* nobody = b.Full(Type::kS32, dims, -1);
  Instruction* numbers = b.Reshape(b.Iota(Type::kS32, {count}, 0), updates.dims);
  Instruction* winners =
      b.AddInferred(Opcode::kScatter, {nobody, scatter.operands[arrays], numbers},
                    scatter.attributes, {b.NewCombiner(Opcode::kMaximum, Type::kS32)});
  const Attributes by_number = Attributes()
                                   .SetList(Attr::kCollapsedDims, {0})
                                   .SetList(Attr::kIndexMap, {0})
                                   .SetList(Attr::kSliceSizes, {1})
                                   .Set(Attr::kIndexVectorDim, std::ssize(dims));
  Instructions results;
  for (size_t i = 0; i < arrays; ++i) {
    Instruction* flat = b.Reshape(scatter.operands[arrays + 1 + i], {count});
    Instruction* won = b.AddInferred(Opcode::kGather, {flat, winners}, by_number);
    results.push_back(b.Select(b.Eq(winners, nobody), scatter.operands[i], won));
  }
  return Assemble(b, scatter.shape, results);
}

}  // namespace

Status ShapeScatters(Module& core, const Target& target) {
  return Rewrite(core, {Opcode::kScatter}, [&](Instruction& scatter, Builder& b) -> Instruction* {
    if (CollisionsOf(scatter) == Collisions::kAtomic) return ScatterWords(scatter, b, target);
    const bool elects =
        CollisionsOf(scatter) == Collisions::kLocked && Overwrites(*scatter.called[0]);
    return elects ? ElectLastUpdates(scatter, b) : nullptr;
  });
}

}  // namespace hlod::passes
