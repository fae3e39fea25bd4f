// Builds the kernel of a dot or of a reduction over pairs, and gives it its schedule.
#include "compiler/kernel/product_operands.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/product_tiles.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/kernels/scalar_ops.h"
#include "compiler/plan/kernels/traffic.h"
#include "compiler/timing/kernel_work.h"

namespace hlod::plan {
namespace {

using enum ProductExtents::Variable;

// How far apart a variable's neighbouring values are loaded. Those that share a byte count as 1.
int64_t Spacing(const Graph& graph, const Index& index, int variable) {
  constexpr int64_t kMostInAByte = 4;
  if (const int64_t stride = Stride(graph, index, variable); stride != 0) return std::abs(stride);
  Dims point(graph.indices().variable_count());
  const int64_t start = graph.indices().Evaluate(index, point);
  point[variable] = kMostInAByte;
  const int64_t moved = std::abs(graph.indices().Evaluate(index, point) - start);
  return moved <= 2 ? std::min<int64_t>(moved, 1) : moved;
}

// Whether most of what an operand loads is contiguous along k rather than along m or n.
int64_t RunsAlongK(const Kernel& kernel, int operand) {
  const Graph& graph = kernel.graph;
  int64_t votes = 0;
  for (const NodeId id : graph.Reachable(TiledOperands(kernel)[operand])) {
    const Node& load = graph[id];
    if (load.kind != Node::kLoad) continue;
    const int64_t along_k = Spacing(graph, load.index, kK);
    const int64_t across = Spacing(graph, load.index, operand == 0 ? kM : kN);
    // A vector of scales or of indices says little beside the matrix that it is for.
    const VariableSet both = OnlyVariable(kK) | OnlyVariable(kM + operand);
    const int64_t weight = (graph.indices().VariablesOf(load.index) & both) == both ? 4 : 1;
    votes += (along_k == 1 ? weight : 0) - (across == 1 ? weight : 0);
  }
  return votes > 0 ? 1 : 0;
}

// The bytes that the larger side keeps in shared memory for each of its elements.
int64_t TiledWidth(const Kernel& kernel) {
  int64_t widest = 1;
  for (const std::vector<NodeId>& nodes : TiledOperands(kernel)) {
    int64_t width = 0;
    for (const NodeId id : nodes) width += ByteWidth(kernel.graph[id].type);
    widest = std::max(widest, width);
  }
  return widest;
}

template <typename Tiled>
void SetSchedule(Kernel& kernel, Tiled schedule) {
  schedule.lhs_runs_along_k = RunsAlongK(kernel, 0);
  schedule.rhs_runs_along_k = RunsAlongK(kernel, 1);
  SetTiledSchedule(kernel, schedule);
}

// Puts the quickest of Hopper's forms in the kernel's place, if that is quicker than it.
void UseWarpgroups(Kernel& kernel, const Dims& extents, const Target& target) {
  std::vector<Kernel> forms = WarpgroupProducts(kernel, target);
  if (forms.empty()) return;
  const auto time = [&](const Kernel& form) { return timing::KernelUs(form, extents, target); };
  Kernel& quickest = *std::ranges::min_element(forms, {}, time);
  if (time(quickest) >= time(kernel)) return;
  quickest.portable.push_back(std::move(kernel));
  kernel = std::move(quickest);
}

void TileSkinny(Kernel& kernel, const ProductExtents& extents, const Skinny& skinny,
                Dims part_ends) {
  SkinnyProductSchedule schedule{.batch = extents.batch,
                                 .wide = skinny.wide,
                                 .narrow = skinny.narrow,
                                 .k = extents.k,
                                 .wide_operand = skinny.wide_operand,
                                 .wide_runs_along_k = RunsAlongK(kernel, skinny.wide_operand),
                                 .tile = skinny.tile};
  if (part_ends.empty()) part_ends = {skinny.wide};
  for (size_t i = 0; i < part_ends.size(); ++i) {
    schedule.part_tiles[i] = CeilDiv(part_ends[i] - (i == 0 ? 0 : part_ends[i - 1]), skinny.tile);
  }
  kernel.schedule = schedule;
  kernel.threads = skinny.warps * kWarpSize;
  kernel.blocks = schedule.batch * schedule.tiles().count();
}

Position At(const KernelBuilder& builder, std::initializer_list<int> variables) {
  Position position;
  for (const int variable : variables) position.push_back(builder.variable(variable));
  return position;
}

// These two add the reduction, and return the product's elements.

std::vector<NodeId> SumProducts(KernelBuilder& builder, const Instruction& dot,
                                const ProductExtents& extents, VariableSet variables) {
  Graph& graph = builder.graph();
  const bool is_short_integer = IsInteger(dot.type()) && BitWidth(dot.type()) <= 32;
  const Type type = is_short_integer ? Type::kS32 : ComputeType(dot.type());
  std::vector<NodeId> terms = {
      builder.Element(*dot.operands[0], At(builder, {kBatch, kM, kK})),
      builder.Element(*dot.operands[1], extents.ragged == kM ? At(builder, {kBatch, kGroup, kK, kN})
                                                             : At(builder, {kBatch, kK, kN}))};
  if (dot.attributes.as<ProductKernel>(Attr::kProductKernel) == ProductKernel::kPlain) {
    for (NodeId& term : terms) term = graph.Convert(term, type);
  }
  if (extents.ragged != 0)
    terms.push_back(builder.Element(*dot.operands[2], At(builder, {kBatch, kGroup})));
  const NodeId sum =
      builder.AddReduction({.terms = terms}, std::array{graph.Zero(type)}, variables).results[0];
  return {graph.Convert(sum, dot.type())};
}

std::vector<NodeId> ReducePairs(KernelBuilder& builder, const Instruction& reduce,
                                VariableSet variables) {
  Reduction reduction{.function = FunctionOf(builder.graph(), *reduce.called[0])};
  const size_t count = reduce.operands.size() / 2;
  for (size_t i = 0; i < count; ++i) {
    reduction.terms.push_back(
        builder.Element(*reduce.operands[i], At(builder, {kBatch, kM, kN, kK})));
    reduction.inits.push_back(builder.Element(*reduce.operands[count + i], {}));
  }
  const std::vector<NodeId> like = reduction.inits;
  return builder.AddReduction(std::move(reduction), like, variables).results;
}

}  // namespace

DraftStep DotKernel(const Scope& scope, std::span<const Instruction* const> members,
                    absl::FunctionRef<bool(BufferId)> is_needed) {
  const Instruction& product = *members[0];
  const ProductExtents extents = ExtentsOf(product);
  Dims variables = {extents.batch, extents.m, extents.n, extents.k};
  if (extents.ragged != 0) variables.push_back(extents.groups);
  KernelBuilder builder(scope, variables);
  const Index place = builder.indices().Flatten(
      extents.ragged == kK ? At(builder, {kGroup, kBatch, kM, kN}) : At(builder, {kBatch, kM, kN}),
      Leaves(product.shape)[0]->dims);
  const VariableSet of_result = OnlyVariable(kBatch) | OnlyVariable(kM) | OnlyVariable(kN) |
                                (extents.ragged == kK ? OnlyVariable(kGroup) : 0);
  const std::vector<NodeId> elements = IsDot(product)
                                           ? SumProducts(builder, product, extents, of_result)
                                           : ReducePairs(builder, product, of_result);
  for (const Instruction* member : members) {
    const BufferIds& buffers = scope.buffers[member->id];
    for (size_t i = 0; i < buffers.size(); ++i) {
      const NodeId value = member == &product ? elements[i] : builder.Computed(*member, place);
      builder.Forward(buffers[i], value);
      if (is_needed(buffers[i])) builder.AddStore(buffers[i], place, value);
    }
  }

  Kernel& kernel = builder.kernel();
  const auto kind = product.attributes.as<ProductKernel>(Attr::kProductKernel);
  if (kind == ProductKernel::kSkinny) {
    TileSkinny(kernel, extents, *AsSkinny(product, scope.target), product.list(Attr::kPartEnds));
  } else if (kind == ProductKernel::kTensor) {
    SetSchedule(kernel, TensorTiling(extents, TiledWidth(kernel), scope.target));
    UseWarpgroups(kernel, variables, scope.target);
  } else {
    SetSchedule(kernel, PlainTiling(extents, TiledWidth(kernel), scope.target));
  }
  const Shareable pairs = ShareablePairs(builder.kernel(), place);
  return std::move(builder).Finish(pairs);
}

}  // namespace hlod::plan
