// Times a kernel that has a dot's tiles, and plain loads in place of its operands' formulas.
#include "compiler/passes/products/product_time.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/kernel/fusible.h"
#include "compiler/kernel/product_operands.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/views.h"
#include "compiler/launch/library_support.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/products/operand_source.h"
#include "compiler/timing/kernel_work.h"
#include "compiler/timing/library_work.h"

namespace hlod::passes {
namespace {

using enum ProductExtents::Variable;
using Sources = std::array<OperandSource, 2>;

// The library's rates have been measured and ours have not, and a kernel takes time to compile.
bool IsClearlyQuicker(double kernel_us, double library_us) {
  return 1.15 * kernel_us + 2 * timing::kSmallStepUs < library_us;
}

// The work between a dot and memory: a chain of elementwise operations, each with one user, that
// ends in a result, in loop state or in another dot. A lone bias or scale is left to the library.
bool HasEpilogue(const Instruction& dot, const launch::Matmul& call, const Users& users,
                 const Target& target) {
  const Opcode joins = TakesScale(call) ? Opcode::kMultiply : Opcode::kAdd;
  bool has_more = false;
  for (const Instruction* value = users.Sole(&dot); value != nullptr; value = users.Sole(value)) {
    if (value->opcode == Opcode::kTuple) return has_more;
    // A dot that reads its operand once takes that work in.
    if (value->opcode == Opcode::kDot)
      return has_more && !AsSkinny(*value, target) && !IsBetterAsReduction(*value);
    if (value->opcode == Opcode::kReshape || value->opcode == Opcode::kConvert) continue;
    if (!Has(value->opcode, kElementwise)) return false;
    has_more |= value->opcode != joins ||
                std::ranges::count(value->operands, Opcode::kBroadcast, &Instruction::opcode) == 0;
  }
  return false;
}

bool RunsAlongK(const Sources& sources, int side) {
  return sources[side].is_row_major.value_or(true) == (side == 0);
}

template <typename Tiled>
double TiledUs(Tiled schedule, Type term, Type result, const Sources& sources,
               const Target& target) {
  Kernel kernel{.inputs = 2, .outputs = 1};
  Graph& graph = kernel.graph;
  const Dims extents = {schedule.batch, schedule.m, schedule.n, schedule.k};
  const Position at = graph.indices().NewPosition(extents);
  const auto index = [&](int major, int minor) {
    return (at[kBatch] * extents[major] + at[major]) * extents[minor] + at[minor];
  };
  Reduction& sum = kernel.reductions.emplace_back();
  for (const int side : {0, 1}) {
    const int width = std::bit_floor<unsigned>(std::clamp(1.5 * sources[side].bytes, 1.0, 8.0));
    const Index place = RunsAlongK(sources, side) ? index(kM + side, kK) : index(kK, kM + side);
    const Type loaded = width == ByteWidth(term) ? term : SignedOfWidth(8 * width);
    sum.terms.push_back(graph.Convert(graph.Load(loaded, side, place, kTrue), term));
  }
  sum.results = {graph.Given(result, OnlyVariable(kBatch) | OnlyVariable(kM) | OnlyVariable(kN))};
  kernel.stores.push_back({.index = index(kM, kN), .value = sum.results[0]});
  schedule.lhs_runs_along_k = RunsAlongK(sources, 0);
  schedule.rhs_runs_along_k = RunsAlongK(sources, 1);
  SetTiledSchedule(kernel, schedule);

  timing::Work work = timing::WorkOf(kernel, extents, target);
  work.instructions += 1.0 * schedule.batch * schedule.k *
                       (sources[0].instructions * schedule.m * schedule.tiles().along_n +
                        sources[1].instructions * schedule.n * schedule.tiles().along_m);
  return timing::TimeOf(work, timing::RatesOf(target)).us;
}

KernelPlan QuickestKernel(const Instruction& dot, const Sources& sources, const Target& target) {
  const bool on_tensor_cores = KernelFor(dot, target) == ProductKernel::kTensor;
  const Type sum = IsFloat(dot.type()) ? ComputeType(dot.type()) : dot.type();
  const Type term = on_tensor_cores ? dot.operands[0]->type() : sum;
  const ProductExtents whole = ExtentsOf(dot);
  KernelPlan quickest = {.us = HUGE_VAL};
  for (int64_t pieces = 1; pieces == 1 || pieces * 2 * PieceStep(dot) <= whole.k;
       pieces += std::max<int64_t>(std::bit_floor<uint64_t>(pieces) / 2, 1)) {
    ProductExtents extents = whole;
    extents.batch *= pieces;
    if (pieces > 1) extents.k = RoundUp(CeilDiv(whole.k, pieces), PieceStep(dot));
    const Type result = pieces > 1 ? sum : dot.type();
    int64_t blocks = 0;
    const auto time = [&](const auto& schedule) {
      blocks = schedule.blocks();
      return TiledUs(schedule, term, result, sources, target);
    };
    double us = on_tensor_cores ? time(TensorTiling(extents, ByteWidth(term), target))
                                : time(PlainTiling(extents, ByteWidth(term), target));
    if (pieces > 1) us += PassUs(1.0 * pieces * dot.shape.element_count() * ByteWidth(sum), target);
    if (us < 0.95 * quickest.us) quickest = {pieces, us};
    if (blocks >= 4 * target.multiprocessors) break;
  }
  return quickest;
}

}  // namespace

double PassUs(double bytes, const Target& target) {
  return timing::TimeOf({.arrays = {timing::Traffic::Of(bytes)}}, timing::RatesOf(target)).us;
}

double LibraryUs(const ProductExtents& extents, Type operands, bool allow_tf32,
                 const Target& target) {
  const auto [batch, m, n, k, groups, ragged] = extents;
  launch::LibraryCall call;
  launch::Matmul& matmul = *call.mutable_matmul();
  matmul.set_batch(batch);
  matmul.set_m(m);
  matmul.set_n(n);
  matmul.set_k(k);
  matmul.set_allow_tf32(allow_tf32);
  // Large products are padded until they are aligned.
  const auto row_major = [](Type type, int64_t rows, int64_t columns) {
    return StridedMatrix(type, {rows * RoundUp(columns, 8), RoundUp(columns, 8), 1});
  };
  *matmul.mutable_lhs() = row_major(operands, m, k);
  *matmul.mutable_rhs() = row_major(operands, k, n);
  *matmul.mutable_result() = row_major(Type::kF32, m, n);
  return timing::LibraryUs(call, target);
}

int64_t PieceStep(const Instruction& dot) {
  return std::max(128 / ByteWidth(dot.operands[0]->type()), 32);
}

std::optional<KernelPlan> ProductTimer::PlanKernel(const Instruction& dot,
                                                   const std::optional<LibraryMatmul>& matmul) {
  double around_us = 0;  // What the library needs before and after its call.
  Sources sources;
  for (const int side : {0, 1}) {
    const Instruction& operand = *dot.operands[side];
    OperandSource& source = sources[side] = SourceOf(operand);
    if (matmul && !source.is_row_major && source.bytes > 0) return std::nullopt;
    if (source.is_stored_anyway)
      source = {1.0 * ByteWidth(operand.type()), 0, source.is_row_major, true};
    if (!matmul) continue;
    const Instruction* stored = matmul->operands[side];
    if (stored != nullptr && (source.is_stored_anyway || !IsFusible(SkipReshapes(*stored))))
      continue;
    const Type type =
        static_cast<Type>((side == 0 ? matmul->call.lhs() : matmul->call.rhs()).type());
    const int64_t users = stored == nullptr ? 1 : users_.Count(&SkipReshapes(*stored));
    around_us += PassUs(operand.shape.element_count() * (source.bytes + ByteWidth(type)), target_) /
                 std::max<int64_t>(users, 1);
  }

  double library_us = HUGE_VAL;
  const ProductExtents extents = ExtentsOf(dot);
  if (matmul) {
    if (HasEpilogue(dot, matmul->call, users_, target_))
      around_us += PassUs(2.0 * dot.shape.byte_size(), target_);
    // By itself, the library loses only on matrices that leave its tiles mostly empty.
    if (around_us == 0 && std::max(extents.m, extents.n) > TensorProductSchedule::kNarrowTile)
      return std::nullopt;
    launch::LibraryCall call;
    *call.mutable_matmul() = matmul->call;
    library_us = timing::LibraryUs(call, target_) + around_us;
  }

  std::vector<double> key;
  for (const int64_t number :
       Dims{extents.batch, extents.m, extents.n, extents.k, static_cast<int64_t>(dot.type()),
            static_cast<int64_t>(dot.operands[0]->type()), dot.integer(Attr::kAlgorithm)}) {
    key.push_back(number);
  }
  for (const int side : {0, 1})
    key.insert(key.end(),
               {sources[side].bytes, sources[side].instructions, 1.0 * RunsAlongK(sources, side)});
  const auto [entry, is_new] = known_.try_emplace(std::move(key));
  if (is_new) entry->second = QuickestKernel(dot, sources, target_);
  return IsClearlyQuicker(entry->second.us, library_us) ? std::optional(entry->second)
                                                        : std::nullopt;
}

}  // namespace hlod::passes
