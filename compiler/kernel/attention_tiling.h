// Sizes attention's tiles to the registers and the shared memory of the target.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/kernel/attention_operands.h"
#include "compiler/kernel/attention_parts.h"
#include "config/target.h"

namespace hlod {

// Of any one matrix.
inline constexpr int64_t kMaxAttentionFeatures = 256;

// These four look only at the matrices among the operands.

// Whether the smallest tiles fit.
bool Fits(const AttentionOperands& operands, const Target& target);
// Over how many blocks a forward pass spreads the columns of a row, to fill the GPU.
int64_t SplitCount(const AttentionOperands& operands, const Target& target);
// The same for a gradient's pass, whose blocks would otherwise be few and long.
int64_t GradientSplitCount(const AttentionOperands& operands, const Target& target);
// The largest divisor of `most` that a pass which gives terms can sum over, and still fill the GPU.
int64_t RepeatCount(const AttentionOperands& operands, int64_t most, const Target& target);

// All of the schedule but the order of its rows.
AttentionSchedule TileAttention(const AttentionOperands& operands, const Graph& graph,
                                const AttentionParts& parts, const Target& target);
int64_t SharedBytes(const AttentionSchedule& schedule, const Graph& graph,
                    const AttentionParts& parts);

AttentionTermsSchedule TileTerms(const AttentionOperands& operands, const Graph& graph,
                                 const AttentionParts& parts, const Target& target);
int64_t SharedBytes(const AttentionTermsSchedule& schedule, const Graph& graph,
                    const AttentionParts& parts);

// Hopper's form of a kernel, if it has one that is worth having.
bool SuitsWarpgroups(const AttentionOperands& operands, const Target& target);
struct WarpgroupAttention {
  AttentionSchedule schedule;
  Warpgroups groups;
  int64_t shared_bytes;
};
std::optional<WarpgroupAttention> TileForWarpgroups(const AttentionOperands& operands,
                                                    const Graph& graph, const AttentionParts& parts,
                                                    const Target& target);

}  // namespace hlod
