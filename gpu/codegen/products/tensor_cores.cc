// Emits the copies into shared tiles, and the products of their fragments.
#include "gpu/codegen/products/tensor_cores.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "compiler/hlo/shape.h"
#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "support/format.h"

namespace hlod::codegen {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kLeftRegisters = 4;

// The elements in 16 bytes. One `mma` sums over twice as many.
int64_t ChunkLength(Type type) { return kVectorBytes / ByteWidth(type); }

// The registers of an operand, as the tensor cores take them.
struct Operand {
  Operand(Type type, std::span<const Value> registers, F32Operands f32)
      : f32(type == Type::kF32 ? f32 : F32Operands::kRound),
        rounded(registers.begin(), registers.end()) {
    if (type != Type::kF32) return;
    std::ranges::transform(registers, rounded.begin(), RoundToTf32);
    if (f32 == F32Operands::kRound) return;
    for (size_t i = 0; i < registers.size(); ++i) {
      IrBuilder& ir = *registers[i].builder;
      const Value rest = ir.Bitcast(registers[i], Type::kF32) - ir.Bitcast(rounded[i], Type::kF32);
      const Value is_finite = Lt(ir.Overloaded("fabs", {rest}), ir.Real(Type::kF32, kInfinity));
      const Value zero = ir.Integer(Type::kU32, 0);
      finite.push_back(Select(is_finite, rounded[i], zero));
      lost.push_back(Select(is_finite, RoundToTf32(rest), zero));
    }
  }

  F32Operands f32;
  Values rounded;
  // Where f32 is kept. Both are zero for an infinity, of which a correction would make NaN.
  Values finite;
  Values lost;
};

// `left` is for all rows of `sums`, and `right` for the 16 columns from `first` on.
void MultiplyAddColumns(Type type, const Operand& left, const Operand& right,
                        const Accumulator& sums, int64_t first) {
  const auto multiply = [&](std::span<const Value> a, std::span<const Value> b) {
    for (int64_t row = 0; row < sums.warp_rows(); row += 16) {
      for (int64_t half = 0; half < 2; ++half) {
        MultiplyTilesInto(sums.Blocks(row, first + 8 * half, 1), type,
                          a.subspan(row / 16 * kLeftRegisters), b.subspan(2 * half));
      }
    }
  };
  if (left.f32 == F32Operands::kKeep) multiply(left.lost, right.finite);
  if (left.f32 != F32Operands::kRound) multiply(left.finite, right.lost);
  if (left.f32 == F32Operands::kKeepMirrored) multiply(left.lost, right.finite);
  multiply(left.rounded, right.rounded);
}

// The bits of two f32s, from those of two floats of 16 bits.
Values WidenedPair(Value pair, Type type) {
  IrBuilder& ir = *pair.builder;
  if (type == Type::kBF16) {
    return {ir.Binary(Opcode::kShiftLeft, pair, ir.Integer(Type::kU32, 16)),
            pair & ir.Integer(Type::kU32, 0xFFFF0000)};
  }
  Values halves = ir.Asm("mov.b32 {$0, $1}, $2;", {type, type}, {pair});
  for (Value& half : halves)
    half = ir.Bitcast(ir.Asm("cvt.f32.f16 $0, $1;", {Type::kF32}, {half})[0], Type::kU32);
  return halves;
}

// Whether the nodes are one aligned vector in global memory.
bool IsOneLoad(const Graph& graph, const std::vector<NodeId>& nodes) {
  Node expected = graph[nodes[0]];
  const int64_t length = std::ssize(nodes);
  if (expected.kind != Node::kLoad || !expected.index.MovesInStepsOf(length) ||
      expected.index.constant % length != 0) {
    return false;
  }
  return std::ranges::all_of(nodes, [&](NodeId id) {
    const bool is_next = graph[id] == expected;
    ++expected.index.constant;
    return is_next;
  });
}

}  // namespace

// The 16 bytes of a line that a thread writes at once.
struct SharedTile::Chunk {
  Index position;
  Index feature;
  NodeId exists;
  std::vector<NodeId> elements;
};

Pointer SharedTile::At(const Index& position, const Index& feature) const {
  const Index& line = layout_.is_transposed ? feature : position;
  const Index& place = layout_.is_transposed ? position : feature;
  if (layout_.swizzle_bytes == 0)
    return emitter_->Element(memory_, offset_ + line * layout_.pitch + place, layout_.type);

  // The number of a chunk in its panel's line is mixed with the number of its 128 bytes.
  Graph& graph = emitter_->graph();
  const int64_t length = ChunkLength(layout_.type);
  const int64_t chunks = layout_.panel_length() / length;
  const auto low_bits = [&](const Index& index, int64_t divisor) {
    return graph.IndexValue(emitter_->Remainder(emitter_->Quotient(index, divisor), chunks));
  };
  const NodeId chunk =
      graph.Binary(Opcode::kXor, low_bits(place, length), low_bits(line, 8 / chunks));
  const Index in_line =
      graph.RuntimeIndex(chunk, chunks - 1) * length + emitter_->Remainder(place, length);
  return emitter_->Element(memory_, offset_ + OffsetOfPanel(line, place) + in_line, layout_.type);
}

// In elements, to the start of the line in the panel that has this place.
Index SharedTile::OffsetOfPanel(const Index& line, const Index& place) const {
  return (emitter_->Quotient(place, layout_.panel_length()) * layout_.lines + line) * layout_.pitch;
}

Pointer SharedTile::Panel(int64_t place) const {
  return emitter_->Element(memory_, offset_ + OffsetOfPanel(0, place), layout_.type);
}

// A line is shared by a power of two of threads, so a thread's chunks are a constant step apart.
SharedTile::Chunk SharedTile::ChunkOf(const Index& turn, Source source) const {
  Graph& graph = emitter_->graph();
  const int64_t length = ChunkLength(layout_.type);
  const int64_t team = PowerOfTwoAtLeast(layout_.length / length);
  const Index number = turn * emitter_->threads() + emitter_->thread();
  const Index line = emitter_->Quotient(number, team);
  const Index start = emitter_->Remainder(number, team) * length;
  const NodeId is_in_line = graph.IsBelow(start, layout_.length);
  Chunk chunk{layout_.is_transposed ? start : line, layout_.is_transposed ? line : start,
              graph.And(is_in_line, graph.IsBelow(line, layout_.lines))};
  for (int64_t i = 0; i < length; ++i) {
    chunk.elements.push_back(layout_.is_transposed ? source(start + i, line)
                                                   : source(line, start + i));
  }
  return chunk;
}

void SharedTile::CopyAsync(const Chunk& chunk) const {
  IrBuilder& ir = emitter_->ir();
  const Node load = emitter_->graph()[chunk.elements[0]];
  const Pointer from = emitter_->Element(emitter_->Input(load.immediate), load.index, load.type);
  const Pointer to = At(chunk.position, chunk.feature);
  // Copying no bytes fills the chunk with zeros.
  const Value bytes = Select(emitter_->Emit(load.operands[0]), ir.Integer(Type::kU32, kVectorBytes),
                             ir.Integer(Type::kU32, 0));
  emitter_->If(chunk.exists, [&] {
    ir.Asm("cp.async.cg.shared.global [$0], [$1], 16, $2;", {},
           {ir.Address(to), ir.Address(from), bytes});
  });
}

void SharedTile::Write(std::span<const Chunk> chunks) const {
  std::vector<NodeId> all;
  for (const Chunk& chunk : chunks) std::ranges::copy(chunk.elements, back_inserter(all));
  emitter_->Emit(all);
  for (const Chunk& chunk : chunks) {
    emitter_->If(chunk.exists, [&] {
      emitter_->ir().Store(At(chunk.position, chunk.feature), emitter_->Emit(chunk.elements));
    });
  }
}

void SharedTile::Fill(Source source, int64_t chunks_in_flight) const {
  const Graph& graph = emitter_->graph();
  const int64_t team = PowerOfTwoAtLeast(layout_.length / ChunkLength(layout_.type));
  int64_t turns = CeilDiv(layout_.lines * team, emitter_->threads());
  // Lines past the end of a short matrix hold a constant.
  for (; turns > 1; --turns) {
    const Chunk last = ChunkOf(turns - 1, source);
    const auto is_constant = [&](NodeId id) { return graph[id].kind == Node::kConstant; };
    if (!std::ranges::all_of(last.elements, is_constant)) break;
    Write({&last, 1});
  }

  std::vector<Chunk> copies;
  for (int64_t turn = 0; turn < turns; ++turn) {
    Chunk chunk = ChunkOf(turn, source);
    if (!IsOneLoad(graph, chunk.elements)) break;
    copies.push_back(std::move(chunk));
  }
  if (std::ssize(copies) == turns) {
    for (const Chunk& chunk : copies) CopyAsync(chunk);
    return;
  }

  const int64_t together = std::gcd(turns, chunks_in_flight);
  emitter_->WithoutHoisting([&] {
    Repeat(*emitter_, turns / together, [&](const Index& round) {
      std::vector<Chunk> chunks;
      chunks.reserve(together);
      for (int64_t i = 0; i < together; ++i)
        chunks.push_back(ChunkOf(round * together + i, source));
      Write(chunks);
    });
  });
}

// Loads 16 positions by 32 bytes of features as four quarters, one a register. `positions_first`
// says which way the second quarter lies from the first.
Values SharedTile::LoadQuarters(const Index& position, int64_t feature, bool positions_first,
                                bool sums_over_positions) const {
  const Position lane = emitter_->graph().indices().Unflatten(
      emitter_->Remainder(emitter_->thread(), kWarpSize), Dims{2, 2, 8});
  Index lane_position = position + lane[positions_first ? 1 : 0] * 8;
  Index lane_feature = lane[positions_first ? 0 : 1] * ChunkLength(layout_.type) + feature;
  Index& line = layout_.is_transposed ? lane_feature : lane_position;
  line = line + lane[2];

  return LoadTiles(emitter_->ir(), At(lane_position, lane_feature),
                   sums_over_positions != layout_.is_transposed);
}

// The right operands for 16 features and one step of a sum over positions.
Values SharedTile::LoadWeighed(int64_t position, int64_t feature) const {
  if (layout_.type != Type::kF32) {
    return LoadQuarters(position, feature, /*positions_first=*/true, /*sums_over_positions=*/true);
  }
  // A sum may take its terms in any order, so they come in the one in which threads hold weights.
  Values registers;
  for (int i = 0; i < 4; ++i) {
    const Pointer element = At(WarpMatrix::ColumnOf(*emitter_, i % 2) + position,
                               WarpMatrix::RowOf(*emitter_, i / 2) + feature);
    registers.push_back(emitter_->ir().Load(element, Type::kF32));
  }
  return registers;
}

void SharedTile::TimesTransposeOf(const SharedTile& other, const Index& warp,
                                  const Accumulator& products, F32Operands f32) const {
  products.Clear();
  for (int64_t feature = 0; feature < features(); feature += 2 * ChunkLength(layout_.type)) {
    Values left;
    for (int64_t row = 0; row < products.warp_rows(); row += 16) {
      std::ranges::copy(LoadQuarters(warp * products.warp_rows() + row, feature,
                                     /*positions_first=*/true, /*sums_over_positions=*/false),
                        back_inserter(left));
    }
    const Operand rows(layout_.type, left, f32);
    for (int64_t column = 0; column < other.positions(); column += 16) {
      const Values right = other.LoadQuarters(column, feature, /*positions_first=*/false,
                                              /*sums_over_positions=*/false);
      MultiplyAddColumns(layout_.type, rows, {layout_.type, right, f32}, products, column);
    }
  }
}

void SharedTile::AddWeighted(std::span<const Value> weights, Type type, const Accumulator& sums,
                             F32Operands f32) const {
  if (type != layout_.type) return AddWidened(weights, sums, f32);
  const int64_t per_step = sums.warp_rows() / 16 * kLeftRegisters;
  for (int64_t position = 0; position < positions(); position += 2 * ChunkLength(layout_.type)) {
    const Operand left(layout_.type, weights.first(per_step), f32);
    for (int64_t feature = 0; feature < features(); feature += 16) {
      MultiplyAddColumns(layout_.type, left, {layout_.type, LoadWeighed(position, feature), f32},
                         sums, feature);
    }
    weights = weights.subspan(per_step);
  }
}

// A register of the tile has the two positions whose weights a thread holds.
void SharedTile::AddWidened(std::span<const Value> weights, const Accumulator& sums,
                            F32Operands f32) const {
  const int64_t per_step = sums.warp_rows() / 16 * kLeftRegisters;
  // TF32 holds the tile's numbers as they are, so only a product that keeps f32 takes them apart.
  const Type right_type = f32 == F32Operands::kRound ? layout_.type : Type::kF32;
  for (int64_t position = 0; position < positions(); position += 16) {
    const Operand lefts[] = {{Type::kF32, weights.first(per_step), f32},
                             {Type::kF32, weights.subspan(per_step, per_step), f32}};
    for (int64_t feature = 0; feature < features(); feature += 16) {
      const Values pairs = LoadWeighed(position, feature);
      for (const int half : {0, 1}) {
        Values right = WidenedPair(pairs[half], layout_.type);
        std::ranges::copy(WidenedPair(pairs[half + 2], layout_.type), back_inserter(right));
        MultiplyAddColumns(Type::kF32, lefts[half], {right_type, right, f32}, sums, feature);
      }
    }
    weights = weights.subspan(2 * per_step);
  }
}

// The hardware applies the swizzle to the address that it would have without one.
SharedOperand SharedTile::OperandAt(Value start, int64_t position, int64_t feature,
                                    bool sums_over_positions) const {
  const auto [line, place] =
      layout_.is_transposed ? std::pair(feature, position) : std::pair(position, feature);
  const int64_t offset = OffsetOfPanel(line, place).constant + place % layout_.panel_length();
  return {.start = start,
          .offset = offset * ByteWidth(layout_.type),
          .swizzle_bytes = layout_.swizzle_bytes,
          .panel_bytes = layout_.lines * layout_.swizzle_bytes,
          .runs_along_k = sums_over_positions == layout_.is_transposed};
}

void SharedTile::StartProduct(const SharedTile& other, const Index& warp,
                              const Accumulator& products, bool adds) const {
  IrBuilder& ir = emitter_->ir();
  const Index first =
      emitter_->Quotient(warp, Warpgroups::kThreads / kWarpSize) * Warpgroups::kRows;
  const Index rows = layout_.is_transposed ? OffsetOfPanel(0, first) : OffsetOfPanel(first, 0);
  const Value left = OperandStart(ir, emitter_->Element(memory_, offset_ + rows, layout_.type));
  const Value right = OperandStart(ir, other.Panel(0));
  const std::string sums = products.Blocks(0, 0, other.positions() / 8);
  BeginProducts(ir);
  for (int64_t feature = 0; feature < features(); feature += kFeatureStep) {
    StartGroupProduct({layout_.type, sums, other.positions(), adds || feature > 0},
                      OperandAt(left, 0, feature, /*sums_over_positions=*/false),
                      other.OperandAt(right, 0, feature, /*sums_over_positions=*/false));
  }
  EndProducts(ir);
}

// Only products whose width is a power of two have a witness.
void SharedTile::StartWeightedSum(std::span<const Value> weights, const Accumulator& sums) const {
  IrBuilder& ir = emitter_->ir();
  const Value start = OperandStart(ir, Panel(0));
  BeginProducts(ir);
  for (int64_t position = 0; position < positions(); position += kFeatureStep) {
    for (int64_t feature = 0; feature < features();) {
      const int64_t width = std::bit_floor<uint64_t>(features() - feature);
      StartGroupProduct({layout_.type, sums.Blocks(0, feature, width / 8), width, /*adds=*/true},
                        weights, OperandAt(start, position, feature, /*sums_over_positions=*/true));
      feature += width;
    }
    weights = weights.subspan(kLeftRegisters);
  }
  EndProducts(ir);
}

void AwaitTiles(Emitter& emitter, int64_t groups_left) {
  IrBuilder& ir = emitter.ir();
  ir.Asm(
      groups_left == 0 ? "cp.async.wait_all;" : fmt::format("cp.async.wait_group {};", groups_left),
      {}, {});
  if (emitter.kernel().warpgroups) FenceAsyncProxy(ir);
  Barrier(emitter);
}

}  // namespace hlod::codegen
