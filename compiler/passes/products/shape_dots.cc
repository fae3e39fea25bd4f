// Turns dots into reductions, or marks them for a kernel and splits them along k.
#include <algorithm>

#include "compiler/kernel/graph.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/schedule.h"
#include "compiler/kernel/views.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/products/byte_matmul.h"
#include "compiler/passes/products/loop_dots.h"
#include "compiler/passes/products/product_time.h"
#include "compiler/passes/products/products.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

// Whether the operand's last dimension is not its array's.
bool IsTransposed(const Instruction& operand) {
  const Instruction& source = SkipReshapes(operand);
  return source.opcode == Opcode::kTranspose &&
         source.list(Attr::kDimensions).back() != source.shape.rank() - 1;
}

Instruction* AsReduction(const Instruction& dot, Builder& b) {
  constexpr int64_t kUnrolledTerms = 8;
  constexpr int64_t kLongRow = 1 << 14;
  const Dims& dims = dot.dims();
  const int64_t k = dot.operands[0]->dims()[2];
  const Dims all = {dims[0], dims[1], k, dims[2]};
  const Type type = ComputeType(dot.type());
  Instruction* lhs = b.Broadcast(b.Convert(dot.operands[0], type), all, {0, 1, 2});
  Instruction* rhs = b.Broadcast(b.Convert(dot.operands[1], type), all, {0, 2, 3});
  if (k <= kUnrolledTerms && IsFloat(type)) {
    Instruction* sum = b.Broadcast(b.Scalar(type, 0), dims);
    for (int64_t i = 0; i < k; ++i) {
      const auto term = [&](Instruction* x) {
        return b.Reshape(b.Slice(x, {0, 0, i, 0}, {dims[0], dims[1], i + 1, dims[2]}), dims);
      };
      sum = b.Add(Opcode::kFma, sum->shape, {term(lhs), term(rhs), sum});
    }
    return b.Convert(sum, dot.type());
  }
  Instruction* terms = b.Mul(lhs, rhs);
  // Long lines are cut into pieces, which have to lie as the matrix does.
  if (k > kLongRow && dims[2] == 1 && IsTransposed(*dot.operands[0]))
    return b.Convert(b.Sum(b.Transpose(terms, {0, 2, 1, 3}), {1}), dot.type());
  if (k > kLongRow && dims[1] == 1 && IsTransposed(*dot.operands[1]))
    return b.Convert(b.Sum(b.Transpose(terms, {0, 1, 3, 2}), {3}), dot.type());
  return b.Convert(b.Sum(terms, {2}), dot.type());
}

Status MakeReductions(Module& core, Computation& computation) {
  return Rewrite(core, computation, [](Instruction& x, Builder& b) {
    return x.opcode == Opcode::kDot ? AsReduction(x, b) : nullptr;
  });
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
  const auto padded = [&](int side, int64_t along) {
    Instruction* x = dot.operands[side];
    return b.PadInDim(x, b.Scalar(x->type(), 0), along, 0, pieces * length - k);
  };
  Instruction* lhs = b.Reshape(padded(0, 2), {batch, m, pieces, length});
  lhs = b.Reshape(b.Transpose(lhs, {0, 2, 1, 3}), {batch * pieces, m, length});
  Instruction* rhs = b.Reshape(padded(1, 1), {batch * pieces, length, n});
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

Instruction* ShapeDot(Instruction& dot, ProductTimer& timer, Builder& b, const ModuleConfig& config,
                      const Target& target) {
  if (const std::optional<Skinny> skinny = AsSkinny(dot, target)) {
    dot.attributes.Set(Attr::kProductKernel, ProductKernel::kSkinny);
    return SplitSkinny(dot, *skinny, b, target);
  }
  if (IsBetterAsReduction(dot)) return AsReduction(dot, b);
  std::optional<LibraryMatmul> bytes;
  std::optional<LibraryMatmul> matmul;
  if (config.libraries) {
    bytes = AsByteMatmul(dot, config, target);
    matmul = bytes ? bytes : AsLibraryMatmul(dot, target);
  }
  const std::optional<KernelPlan> kernel = timer.PlanKernel(dot, matmul);
  if (!kernel) return bytes ? nullptr : AlignedMatmul(dot, *matmul, b, target);
  dot.attributes.Set(Attr::kProductKernel, KernelFor(dot, target));
  return SplitAlongK(dot, kernel->pieces, PieceStep(dot), b);
}

}  // namespace

Status ShapeDots(Module& core, const ModuleConfig& config, const Target& target) {
  RETURN_IF_ERROR(
      Rewrite(core, {Opcode::kWhile}, [&](Instruction& loop, Builder&) -> StatusOr<Instruction*> {
        if (HasOnlySmallDots(*loop.called[1], target))
          RETURN_IF_ERROR(MakeReductions(core, *loop.called[1]));
        return nullptr;
      }));
  RETURN_IF_ERROR(MergeDots(core, target));
  // The sums of pieces add computations.
  for (size_t i = 0, count = core.computations.size(); i < count; ++i) {
    Computation& computation = *core.computations[i];
    if (!Occurs(computation, {Opcode::kDot})) continue;
    ProductTimer timer(computation, target);
    RETURN_IF_ERROR(Rewrite(core, computation, [&](Instruction& x, Builder& b) {
      return x.opcode == Opcode::kDot ? ShapeDot(x, timer, b, config, target) : nullptr;
    }));
  }
  SortComputations(core);
  return OkStatus();
}

}  // namespace hlod::passes
