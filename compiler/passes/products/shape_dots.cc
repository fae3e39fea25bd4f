// Turns dots into reductions, or splits them along k.
#include <algorithm>

#include "compiler/kernel/graph.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/schedule.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/products/library_matmul.h"
#include "compiler/passes/products/loop_dots.h"
#include "compiler/passes/products/products.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/users.h"

namespace hlod::passes {
namespace {

Instruction* AsReduction(const Instruction& dot, Builder& b) {
  const Dims& dims = dot.dims();
  const Dims all = {dims[0], dims[1], dot.operands[0]->dims()[2], dims[2]};
  const Type type = ComputeType(dot.type());
  Instruction* lhs = b.Broadcast(b.Convert(dot.operands[0], type), all, {0, 1, 2});
  Instruction* rhs = b.Broadcast(b.Convert(dot.operands[1], type), all, {0, 2, 3});
  return b.Convert(b.Sum(b.Mul(lhs, rhs), {2}), dot.type());
}

Status MakeReductions(Module& core, Computation& computation) {
  return Rewrite(core, computation, [](Instruction& x, Builder& b) {
    return x.opcode == Opcode::kDot ? AsReduction(x, b) : nullptr;
  });
}

// The work between a dot and memory: a chain of elementwise operations, each with one user, that
// ends in a result, in loop state or in another dot. A lone bias is left to the library's epilogue.
bool HasEpilogue(const Instruction& dot, const Users& users) {
  bool has_more_than_bias = false;
  for (const Instruction* value = users.Sole(&dot); value != nullptr; value = users.Sole(value)) {
    if (value->opcode == Opcode::kTuple || value->opcode == Opcode::kDot) return has_more_than_bias;
    if (value->opcode == Opcode::kReshape) continue;
    if (!Has(value->opcode, kElementwise)) return false;
    has_more_than_bias |=
        value->opcode != Opcode::kAdd ||
        std::ranges::count(value->operands, Opcode::kBroadcast, &Instruction::opcode) == 0;
  }
  return false;
}

// A product of few terms is bound by writing its result. If elementwise work follows, our kernel
// with an epilogue moves a fraction of the bytes, so such dots are kept from the library.
void PreferKernelsWithEpilogues(Computation& computation, const Target& target) {
  constexpr int64_t kFewTerms = 64;
  std::optional<Users> users;
  for (const auto& dot : computation.instructions) {
    // A small result stays in the cache, and is not worth the time that a kernel takes to compile.
    if (dot->opcode != Opcode::kDot || dot->operands[0]->dims()[2] > kFewTerms ||
        dot->shape.element_count() < 4 * target.resident_threads() ||
        std::min(dot->dims()[1], dot->dims()[2]) < TensorProductSchedule::kSmallTile ||
        !FitsTensorCores(*dot, target)) {
      continue;
    }
    if (!users) users.emplace(computation);
    if (HasEpilogue(*dot, *users))
      dot->attributes.Set(Attr::kProductKernel, KernelFor(*dot, target));
  }
}

// Each of about `wanted` pieces, whose length is a multiple of `step`, becomes a matrix of the
// batch.
Instruction* SplitAlongK(const Instruction& dot, int64_t wanted, int64_t step, Builder& b) {
  if (wanted <= 1) return nullptr;
  const int64_t batch = dot.dims()[0];
  const int64_t m = dot.dims()[1];
  const int64_t n = dot.dims()[2];
  const int64_t k = dot.operands[0]->dims()[2];
  const int64_t length = RoundUp(CeilDiv(k, wanted), step);
  const int64_t pieces = CeilDiv(k, length);
  Instruction* zero = b.Scalar(dot.operands[0]->type(), 0);
  Instruction* lhs = b.Reshape(b.PadInDim(dot.operands[0], zero, 2, 0, pieces * length - k),
                               {batch, m, pieces, length});
  lhs = b.Reshape(b.Transpose(lhs, {0, 2, 1, 3}), {batch * pieces, m, length});
  Instruction* rhs = b.Reshape(b.PadInDim(dot.operands[1], zero, 1, 0, pieces * length - k),
                               {batch * pieces, length, n});
  Instruction* parts =
      b.Add(Opcode::kDot, Shape::Array(ComputeType(dot.type()), {batch * pieces, m, n}), {lhs, rhs},
            dot.attributes);
  return b.Convert(b.Sum(b.Reshape(parts, {batch, pieces, m, n}), {1}), dot.type());
}

Instruction* SplitSkinny(const Instruction& dot, const Skinny& skinny, Builder& b,
                         const Target& target) {
  // ShapeReductions leaves a sum of so few terms to the kernel that uses it, which saves a launch.
  constexpr int64_t kFusedPieces = 8;
  if (skinny.fills_gpu) return nullptr;
  const int64_t tiles = dot.dims()[0] * CeilDiv(skinny.wide, skinny.tile);
  const int64_t step = skinny.warps * SkinnyProductSchedule::kWarpDepth;
  int64_t wanted = std::min(2 * target.multiprocessors / tiles, dot.operands[0]->dims()[2] / step);
  if (wanted <= 3 * kFusedPieces) wanted = std::min(wanted, kFusedPieces);
  return SplitAlongK(dot, wanted, step, b);
}

Instruction* SplitTiled(const Instruction& dot, Builder& b, const Target& target) {
  constexpr int64_t kTile = TensorProductSchedule::kSmallTile;
  constexpr int64_t kDeepestTile = 32;
  const Dims& dims = dot.dims();
  const int64_t tiles = dims[0] * CeilDiv(dims[1], kTile) * CeilDiv(dims[2], kTile);
  const int64_t wanted = std::min(2 * target.multiprocessors / tiles,
                                  dot.operands[0]->dims()[2] / target.max_threads_per_block);
  return wanted < 4 ? nullptr : SplitAlongK(dot, wanted, kDeepestTile, b);
}

}  // namespace

Status ShapeDots(Module& core, const ModuleConfig& config, const Target& target) {
  RETURN_IF_ERROR(
      Rewrite(core, {Opcode::kWhile}, [&](Instruction& loop, Builder&) -> StatusOr<Instruction*> {
        if (HasOnlySmallDots(*loop.called[1], target))
          RETURN_IF_ERROR(MakeReductions(core, *loop.called[1]));
        return nullptr;
      }));
  for (const auto& computation : core.computations)
    PreferKernelsWithEpilogues(*computation, target);
  RETURN_IF_ERROR(MergeDots(core, target));
  return Rewrite(core, {Opcode::kDot}, [&](Instruction& dot, Builder& b) -> Instruction* {
    if (const std::optional<Skinny> skinny = AsSkinny(dot, target))
      return SplitSkinny(dot, *skinny, b, target);
    if (IsBetterAsReduction(dot)) return AsReduction(dot, b);
    const std::optional<LibraryMatmul> matmul =
        config.libraries ? AsLibraryMatmul(dot, target) : std::nullopt;
    return matmul ? AlignedMatmul(dot, *matmul, b, target) : SplitTiled(dot, b, target);
  });
}

}  // namespace hlod::passes
