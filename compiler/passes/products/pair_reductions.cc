// Finds the reductions whose terms are a formula of all pairs from two arrays, as in a table of
// distances or a product over another semiring, and gives them the dimensions of a product:
//   before:  d = f32[512,64,256] abs(subtract(broadcast(x), broadcast(y))),  reduce(d) along {1}
//   after:   reduce(f32[1,512,256,64] ...) along {3}, kernel=plain
#include <algorithm>

#include "compiler/kernel/fusible.h"
#include "compiler/kernel/views.h"
#include "compiler/passes/products/products.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"
#include "compiler/timing/work.h"

namespace hlod::passes {
namespace {

// Shorter sums are unrolled, which lets them fuse, and narrower tables would reuse little.
constexpr int64_t kLeastTerms = 9;
constexpr int64_t kLeastSide = 16;
constexpr int64_t kMostUnrolledTerms = 32;  // By ShapeReductions, over pairs.

VariableSet SetOf(const Dims& dimensions) {
  VariableSet set = 0;
  for (const int64_t d : dimensions) set |= OnlyVariable(d);
  return set;
}

// For each array behind a short formula, the dimensions of the terms along which it varies.
// Nothing if one of them varies along all.
std::vector<VariableSet> SourcesOf(const Instruction& reduce) {
  constexpr int kMaxVisits = 48;
  const Dims& dims = reduce.operands[0]->dims();
  const VariableSet all = SetOf(NonUnitDims(dims));
  IndexPool indices;
  const Position whole = indices.NewPosition(dims);
  std::vector<std::pair<const Instruction*, Position>> formula;
  formula.reserve(kMaxVisits);
  for (size_t i = 0; i < reduce.operands.size() / 2; ++i)
    formula.emplace_back(reduce.operands[i], whole);

  std::vector<VariableSet> sources;
  for (size_t next = 0; next < formula.size(); ++next) {
    const auto [value, position] = formula[next];
    const auto visit = [&](const Instruction* operand, const Position& at) {
      if (std::ranges::count(formula, std::pair(operand, at)) == 0)
        formula.emplace_back(operand, at);
    };
    VariableSet varies = 0;
    for (const Index& index : position) varies |= indices.VariablesOf(index);
    if (value->opcode == Opcode::kIota) continue;
    if (varies != all) {
      sources.push_back(varies);
    } else if (IsView(*value)) {
      visit(value->operands[0], ViewedPosition(*value, position, indices));
    } else if (Has(value->opcode, kElementwise)) {
      for (const Instruction* operand : value->operands) visit(operand, position);
    } else {
      return {};
    }
    if (formula.size() > kMaxVisits) return {};
  }
  return sources;
}

struct Roles {
  Dims batch;
  Dims m;
  Dims n;
};

std::optional<Roles> RolesOf(const Instruction& reduce) {
  const Dims& dims = reduce.operands[0]->dims();
  const VariableSet reduced = SetOf(reduce.list(Attr::kDimensions));
  std::vector<VariableSet> sources = SourcesOf(reduce);
  std::erase_if(sources, [&](VariableSet source) { return (source & reduced) == 0; });
  const auto size = [&](VariableSet set) {
    int64_t elements = 1;
    for (size_t d = 0; d < dims.size(); ++d) elements *= (set & OnlyVariable(d)) != 0 ? dims[d] : 1;
    return elements;
  };
  // The two sides are those of the pair of sources that shares most work.
  VariableSet m = 0;
  VariableSet n = 0;
  for (const VariableSet left : sources) {
    for (const VariableSet right : sources) {
      const VariableSet rows = left & ~right & ~reduced;
      const VariableSet columns = right & ~left & ~reduced;
      if (rows < columns && std::min(size(rows), size(columns)) > std::min(size(m), size(n))) {
        m = rows;
        n = columns;
      }
    }
  }
  const auto has_both = [&](VariableSet source) { return (source & m) != 0 && (source & n) != 0; };
  if (std::min(size(m), size(n)) < kLeastSide || std::ranges::any_of(sources, has_both))
    return std::nullopt;
  Roles roles;
  for (const int64_t d : OtherDims(dims.size(), reduce.list(Attr::kDimensions))) {
    const VariableSet own = OnlyVariable(d);
    ((m & own) != 0 ? roles.m : (n & own) != 0 ? roles.n : roles.batch).push_back(d);
  }
  return roles;
}

// Less work than two launches' worth is left to fuse with its neighbours, and to stay inside a
// resident loop. A thread keeps 16 of each total.
bool IsLarge(const Instruction& reduce, const Target& target) {
  constexpr size_t kMaxTotals = 3;
  constexpr double kInstructionsOfATerm = 4;
  const Shape& input = reduce.operands[0]->shape;
  const double us =
      timing::RatesOf(target).InstructionsUs(kInstructionsOfATerm * input.element_count());
  return input.rank() < 63 && reduce.operands.size() <= 2 * kMaxTotals &&
         input.element_count() >= kLeastTerms * Leaves(reduce.shape)[0]->element_count() &&
         us > 2 * timing::kSmallStepUs;
}

// Into how many pieces to cut the terms, so that a small table fills the GPU.
int64_t PieceCount(const Instruction& reduce, int64_t results, int64_t terms,
                   const Target& target) {
  constexpr int64_t kShortestPiece = 256;
  if (!KnownReducer(*reduce.called[0])) return 1;
  return std::max<int64_t>(
      std::min(4 * target.resident_threads() / results, terms / kShortestPiece), 1);
}

// Null if there would be too few threads.
Instruction* AsProduct(const Instruction& reduce, const Roles& roles, Builder& b,
                       const Target& target) {
  const Dims& dims = reduce.operands[0]->dims();
  const Dims kept = Concat(roles.batch, roles.m, roles.n);
  const Dims reduced = OtherDims(dims.size(), kept);
  const auto size = [&](const Dims& role) { return Product(Pick(dims, role)); };
  const Dims table = {size(roles.batch), size(roles.m), size(roles.n)};
  const int64_t terms = size(reduced);
  int64_t pieces = PieceCount(reduce, size(kept), terms, target);
  if (pieces * size(kept) < target.resident_threads() / 16) return nullptr;
  const int64_t length = pieces == 1 ? terms : RoundUp(CeilDiv(terms, pieces), 16);
  pieces = CeilDiv(terms, length);

  const size_t count = reduce.operands.size() / 2;
  const Instructions inits = OperandRange(reduce, count, count);
  Instructions inputs;
  for (size_t i = 0; i < count; ++i) {
    Instruction* x = b.Transpose(reduce.operands[i], Concat(kept, reduced));
    x = b.PadInDim(b.Reshape(x, Concat(table, Dims{terms})), inits[i], 3, 0,
                   pieces * length - terms);
    x = b.Transpose(b.Reshape(x, Concat(table, Dims{pieces, length})), {3, 0, 1, 2, 4});
    inputs.push_back(b.Reshape(x, {pieces * table[0], table[1], table[2], length}));
  }
  Instruction* product = b.Reduce(inputs, inits, {3}, reduce.called[0]);
  product->attributes.Set(Attr::kProductKernel, ProductKernel::kPlain);
  if (pieces > 1)
    product = b.Reduce({b.Reshape(product, {pieces, size(kept)})}, inits, {0}, reduce.called[0]);

  Dims order = Iota(std::ssize(kept));
  std::ranges::sort(order, {}, [&](int64_t i) { return kept[i]; });
  return Assemble(b, reduce.shape, Each(TakeApart(b, product), [&](Instruction* x) {
                    return b.Transpose(b.Reshape(x, Pick(dims, kept)), order);
                  }));
}

// A table of few terms that is reduced in turn need never be stored, if its terms are unrolled.
bool IsBetterUnrolled(const Instruction& reduce, const Users& users) {
  constexpr int kMaxSteps = 8;
  if (Product(Pick(reduce.operands[0]->dims(), reduce.list(Attr::kDimensions))) >
      kMostUnrolledTerms)
    return false;
  const Instruction* value = &reduce;
  for (int step = 0; step < kMaxSteps && users.Count(value) > 0; ++step) {
    value = users.Of(value)[0];
    if (value == nullptr || !IsFusible(*value)) return value && value->opcode == Opcode::kReduce;
  }
  return false;
}

}  // namespace

Status ShapePairReductions(Module& core, const Target& target) {
  absl::flat_hash_map<const Instruction*, Roles> found;
  for (const auto& computation : core.computations) {
    std::optional<Users> users;
    for (const auto& x : computation->instructions) {
      if (x->opcode != Opcode::kReduce || !IsLarge(*x, target)) continue;
      std::optional<Roles> roles = RolesOf(*x);
      if (!roles) continue;
      if (!users) users.emplace(*computation);
      if (!IsBetterUnrolled(*x, *users)) found[x.get()] = *std::move(roles);
    }
  }
  if (found.empty()) return OkStatus();
  return Rewrite(core, {Opcode::kReduce}, [&](Instruction& reduce, Builder& b) -> Instruction* {
    const auto roles = found.find(&reduce);
    return roles == found.end() ? nullptr : AsProduct(reduce, roles->second, b, target);
  });
}

}  // namespace hlod::passes
