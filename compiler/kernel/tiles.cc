// Lays tiles out, finds the inputs that the copy engine can address, and counts registers.
#include "compiler/kernel/tiles.h"

#include <algorithm>
#include <numeric>

namespace hlod {
namespace {

constexpr int64_t kChunkBytes = 16;
constexpr int64_t kWidestSwizzle = 128;
constexpr int64_t kSwizzleAlignment = 8 * kWidestSwizzle;
// The limits of a tensor map.
constexpr size_t kMaxRank = 5;
constexpr int64_t kMaxLines = 256;
constexpr int64_t kMaxStride = int64_t{1} << 40;

// Each term of the load's index becomes a dimension. Those of the two sides must be plain.
std::optional<BulkSource> AsBulkSource(const Graph& graph, const StreamedMatrix& matrix) {
  const Node& load = graph[matrix.element];
  const TileLayout& layout = matrix.layout;
  if (load.kind != Node::kLoad || load.operands[0] != kTrue || layout.lines > kMaxLines) return {};
  const int64_t width = ByteWidth(load.type);
  const auto [along, across] = layout.is_transposed ? std::pair(matrix.positions, matrix.features)
                                                    : std::pair(matrix.features, matrix.positions);
  BulkSource source{.input = load.immediate,
                    .offset = load.index.constant * width,
                    .element_bytes = width,
                    .extents = {along.extent, across.extent},
                    .strides = {0, 0},
                    .coordinates = Position(2),
                    .panel_length = layout.panel_length(),
                    .lines = layout.lines};
  for (const auto& [id, coefficient] : load.index.terms) {
    const Atom& atom = graph.indices().atoms()[id];
    size_t axis = source.extents.size();
    if (atom.kind == Atom::kVariable && atom.operand == along.variable) {
      axis = 0;
    } else if (atom.kind == Atom::kVariable && atom.operand == across.variable) {
      axis = 1;
    } else if ((atom.variables & (OnlyVariable(along.variable) | OnlyVariable(across.variable))) !=
                   0 ||
               atom.range.low < 0) {
      return {};
    } else {
      source.extents.push_back(atom.range.high + 1);
      source.strides.emplace_back();
      source.coordinates.emplace_back();
    }
    source.strides[axis] = coefficient * width;
    source.coordinates[axis].terms.push_back({id, 1});
  }
  if (source.strides[0] != width) return {};
  source.strides.erase(source.strides.begin());
  const auto is_stride = [](int64_t bytes) {
    return bytes > 0 && bytes < kMaxStride && bytes % kChunkBytes == 0;
  };
  const bool fits = source.extents.size() <= kMaxRank && source.offset >= 0 &&
                    source.offset % kChunkBytes == 0 &&
                    std::ranges::all_of(source.strides, is_stride) &&
                    FitsS32({0, 2 * std::ranges::max(source.extents)});
  return fits ? std::optional(std::move(source)) : std::nullopt;
}

}  // namespace

TileLayout::TileLayout(Type type, int64_t positions, int64_t features, bool is_transposed)
    : type(type),
      is_transposed(is_transposed),
      lines(is_transposed ? RoundUp(features, kFeatureStep) : positions),
      length(is_transposed ? positions : RoundUp(features, kFeatureStep)),
      pitch(length + kChunkBytes / ByteWidth(type)) {}

TileLayout TileLayout::Swizzled() const {
  TileLayout layout = *this;
  layout.swizzle_bytes = std::gcd(length * ByteWidth(type), kWidestSwizzle);
  layout.pitch = layout.panel_length();
  return layout;
}

int64_t TileLayout::bytes() const {
  if (swizzle_bytes == 0) return lines * pitch * ByteWidth(type);
  return RoundUp(lines * length * ByteWidth(type), kSwizzleAlignment);
}

std::vector<BulkSource> BulkSources(const Graph& graph, std::span<const StreamedMatrix> matrices) {
  std::vector<BulkSource> sources;
  for (size_t i = 0; i < matrices.size(); ++i) {
    std::optional<BulkSource> source = AsBulkSource(graph, matrices[i]);
    if (source) sources.emplace_back(*std::move(source)).matrix = i;
  }
  return sources;
}

// Each of four schedulers has a quarter of them for its warps. A producer keeps its share, since
// nvJitLink ignores `setmaxnreg`.
int64_t Warpgroups::registers() const {
  constexpr int64_t kOfScheduler = (16 << 10) / kWarpSize;
  const int64_t warps = CeilDiv(resident_blocks * threads() / kWarpSize, 4);
  return std::min<int64_t>(kOfScheduler / warps / 8 * 8, 255);
}

int64_t Warpgroups::RingBytes(std::span<const StreamedMatrix> matrices) const {
  int64_t stage_bytes = 2 * kMbarrierBytes;
  for (const StreamedMatrix& matrix : matrices) stage_bytes += matrix.layout.bytes();
  return stages * stage_bytes;
}

// CUDA keeps 1 KiB for itself in each block, and the target's limit has allowed for one.
bool Warpgroups::HasRoomFor(int64_t shared_bytes, const Target& target) const {
  constexpr int64_t kReserved = 1 << 10;
  return resident_blocks * (shared_bytes + kReserved) <= target.shared_bytes_per_block + kReserved;
}

}  // namespace hlod
