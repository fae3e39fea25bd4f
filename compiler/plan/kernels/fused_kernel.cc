// Builds the kernel of merged elementwise values and reductions.
#include "compiler/kernel/fusible.h"
#include "compiler/plan/kernels/domain.h"
#include "compiler/plan/kernels/kernel_builder.h"
#include "compiler/plan/kernels/kernels.h"
#include "compiler/plan/kernels/scalar_ops.h"
#include "compiler/plan/kernels/tiling.h"
#include "compiler/plan/kernels/traffic.h"

namespace hlod::plan {
namespace {

std::vector<NodeId> AddReduce(KernelBuilder& builder, const Instruction& reduce, const Index& term,
                              bool across_rows) {
  const size_t count = reduce.operands.size() / 2;
  Reduction reduction{.function = FunctionOf(builder.graph(), *reduce.called[0]),
                      .across_rows = across_rows};
  for (size_t i = 0; i < count; ++i) {
    reduction.terms.push_back(builder.FlatElement(*reduce.operands[i], term));
    reduction.inits.push_back(builder.Element(*reduce.operands[count + i], {}));
  }
  const std::vector<NodeId> like = reduction.inits;
  return builder.AddReduction(std::move(reduction), like, OnlyVariable(0)).results;
}

}  // namespace

DraftStep FusedKernel(const Scope& scope, std::span<const Instruction* const> members,
                      absl::FunctionRef<bool(BufferId)> is_needed) {
  const Domain domain = *Domain::Of(members, scope.target);
  const Axis& axis = domain.axis();
  KernelBuilder builder(scope,
                        domain.reduces() ? Dims{axis.lines(), axis.along} : Dims{axis.lines()});
  const Index line = builder.variable(0);
  const Index term =
      domain.reduces() ? axis.Element(line, builder.variable(1), builder.indices()) : line;

  for (const Instruction* member : members) {
    const Domain::Role role = domain.RoleOf(*member);
    Index index = role == Domain::Role::kPerTerm ? term : line;
    if (role == Domain::Role::kAcrossRows) {
      index = builder.indices().Quotient(line, domain.band()) * axis.along + builder.variable(1);
    }
    if (!UpdatedOperands(*member).empty()) {
      builder.StoreUpdate(*member, index);
      continue;
    }
    const std::vector<NodeId> values =
        member->opcode == Opcode::kReduce
            ? AddReduce(builder, *member, term, role == Domain::Role::kAcrossRows)
            : std::vector{builder.Computed(*member, index)};
    for (size_t i = 0; i < values.size(); ++i) {
      const BufferId buffer = scope.buffers[member->id][i];
      builder.Forward(buffer, values[i]);
      if (is_needed(buffer)) builder.AddStore(buffer, index, values[i]);
    }
  }

  Kernel& kernel = builder.kernel();
  if (domain.reduces()) {
    TileReduction(kernel, axis, domain.band(), scope.target);
  } else {
    TileElementwise(kernel, axis.lines(), scope.target);
  }
  Shareable pairs = ShareablePairs(kernel, term);
  if (line != term) std::ranges::copy(ShareableResults(kernel, line), back_inserter(pairs));
  return std::move(builder).Finish(pairs);
}

}  // namespace hlod::plan
