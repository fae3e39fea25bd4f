// The order of all passes.
#include "compiler/passes/pipeline.h"

#include "compiler/passes/attention/attention.h"
#include "compiler/passes/boundary/boundary.h"
#include "compiler/passes/core.h"
#include "compiler/passes/expand/device_grid.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/libraries/library_calls.h"
#include "compiler/passes/loops/loop_counters.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/products/products.h"
#include "compiler/passes/scans/find_scans.h"
#include "compiler/passes/shaping/shaping.h"
#include "compiler/passes/simplify/barriers.h"
#include "compiler/passes/simplify/combiners.h"
#include "compiler/passes/simplify/in_place.h"
#include "compiler/passes/simplify/simplify.h"
#include "compiler/rewrite/dynamic_sizes.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

Status OptimizeControlFlow(Module& module, const ModuleConfig& config, const Target& target,
                           const PassObserver& observer) {
  if (!Occurs(module, {Opcode::kWhile, Opcode::kConditional})) return OkStatus();
  const auto batch_products = [&](Module& m) {
    return BatchLoopProducts(m, config.precision, target);
  };
  // The first two are for the loops that expansions have made.
  return RunPasses(
      module, observer,
      {
          {"inline-calls", InlineCalls},
          {"flatten-control-flow", FlattenControlFlow},
          {"simplify", Simplify},
          {"sink-constants", SinkConstants},
          {"decide-counter-tests", DecideCounterTests},
          {"simplify", Simplify},
          {"recompute-saved-weights",
           [&](Module& m) { return RecomputeSavedWeights(m, config, target); }},
          {"carry-conditions", CarryConditions},
          {"mark-unread-stacks", [&](Module& m) { return MarkUnreadStacks(m, target); }},
          {"batch-loop-products", batch_products},
          {"simplify", Simplify},
          {"scan-stacks-in-place", [&](Module& m) { return ScanStacksInPlace(m, target); }},
          {"hoist-invariants", HoistInvariants},
          {"simplify", Simplify},
          {"prune-control-flow", PruneControlFlow},
      });
}

}  // namespace

Status LowerToCore(Module& module, const ModuleConfig& config, const Target& target,
                   launch::Plan& plan, const PassObserver& observer) {
  DeviceGrid grid;
  const auto choose_grid = [&](Module& m) -> Status {
    ASSIGN_OR_RETURN(grid, ChooseDeviceGrid(m, config.replicas));
    plan.mutable_config()->set_replicas(grid.copies());
    return OkStatus();
  };
  return RunPasses(
      module, observer,
      {
          // What depends on layouts and dynamic dimensions, and then those themselves.
          {"infer-dynamic-result", InferDynamicResult},
          {"describe-entry", [&](Module& m) { return DescribeEntry(m, config, plan); }},
          {"expand-bitcasts", ExpandBitcasts},
          {"remove-dynamic-dimensions", RemoveDynamicDimensions},
          {"expand-custom-calls", [&](Module& m) { return ExpandCustomCalls(m, config.seed); }},
          {"lower-handled-calls", [&](Module& m) { return LowerHandledCalls(m, config); }},
          {"lower-feeds", LowerFeeds},
          {"drop-layouts", DropLayouts},
          {"flatten-entry", [&](Module& m) { return FlattenEntry(m, plan); }},

          // Structure.
          {"remove-scheduling-ops", RemoveSchedulingOps},
          {"choose-device-grid", choose_grid},
          {"expand-scans", ExpandScans},
          {"inline-calls", InlineCalls},
          {"find-scans", [&](Module& m) { return FindScans(m, config.precision); }},
          {"flatten-control-flow", FlattenControlFlow},
          {"flatten-barriers", FlattenBarriers},
          {"simplify", Simplify},  // Also removes empty arrays, so that no expansion meets one.
          {"flatten-combiners", FlattenCombiners},

          // Expansions. Each may make operations that a later one expands.
          {"expand-maps", ExpandMaps},
          {"lower-collectives", [&](Module& m) { return LowerCollectives(m, grid); }},
          {"expand-random", [&](Module& m) { return ExpandRandom(m, config.seed); }},
          {"expand-batch-norms", ExpandBatchNorms},
          {"expand-stochastic-converts", ExpandStochasticConverts},
          {"expand-dot-variants", ExpandDotVariants},
          {"expand-filters", [&](Module& m) { return ExpandFilters(m, target); }},
          {"use-libraries", [&](Module& m) { return UseLibraries(m, config, target); }},
          {"expand-ffts", ExpandFfts},
          {"expand-solvers", ExpandSolvers},
          {"expand-complex", ExpandComplex},
          {"expand-bitcast-converts", ExpandBitcastConverts},
          {"use-cudnn", [&](Module& m) { return UseCudnn(m, config, target); }},
          {"expand-convolutions", ExpandConvolutions},
          {"expand-reduce-windows", ExpandReduceWindows},
          {"expand-select-and-scatter", ExpandSelectAndScatter},
          {"simplify-scatters", SimplifyScatters},
          {"lower-reductions", LowerReductions},
          {"serialize-combiners", SerializeCombiners},
          {"lower-dots", [&](Module& m) { return LowerDots(m, config.precision); }},

          // Clean-up.
          {"simplify", Simplify},
          {"prune-barriers", PruneBarriers},
          {"scatter-into-tables",
           [&](Module& m) { return ScatterIntoTables(m, config.precision); }},
          {"optimize-control-flow",
           [&](Module& m) { return OptimizeControlFlow(m, config, target, observer); }},
          {"update-layers-in-place", UpdateLayersInPlace},
          {"refuse-unsupported", [&](Module& m) { return RefuseUnsupported(m, config); }},
      });
}

Status ShapeForSchedules(Module& core, const ModuleConfig& config, const Target& target,
                         const PassObserver& observer) {
  return RunPasses(
      core, observer,
      {
          {"fuse-attention", [&](Module& m) { return FuseAttention(m, config, target); }},
          {"follow-memory", [&](Module& m) { return FollowMemory(m, target); }},
          {"shape-pair-reductions", [&](Module& m) { return ShapePairReductions(m, target); }},
          {"split-operands", [&](Module& m) { return SplitOperands(m, target); }},
          {"factor-out-scales", [&](Module& m) { return FactorOutScales(m, config, target); }},
          {"shape-dots", [&](Module& m) { return ShapeDots(m, config, target); }},
          // Again, for the dots that have become reductions.
          {"follow-memory", [&](Module& m) { return FollowMemory(m, target); }},
          {"shape-scatters", [&](Module& m) { return ShapeScatters(m, target); }},
          {"shape-reductions", [&](Module& m) { return ShapeReductions(m, target); }},
          {"test-rectified-values", TestRectifiedValues},
          {"simplify", Simplify},
          {"choose-products", [&](Module& m) { return ChooseProducts(m, config, target); }},
          {"nest-concatenates", NestConcatenates},
          {"separate-overwritten", SeparateOverwrittenValues},
          {"limit-sorts", LimitSorts},
      });
}

}  // namespace hlod::passes
