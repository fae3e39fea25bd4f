// What four warps of sm_90a do together: `wgmma` and `setmaxnreg`. Each warp multiplies its 16 rows
// at once, but the operands and the sums count as in use until it waits.
#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/tiles.h"
#include "gpu/emulator/machine/grid.h"
#include "gpu/emulator/machine/memory.h"

namespace hlod::emulator {
namespace {

constexpr int kWarpRows = 16;
constexpr int kMostColumns = 256;
constexpr int kDepthBytes = 32;
constexpr MemoryAccess kChunk{.space = Space::kShared, .element_bytes = kChunkBytes};

// An operation's `immediate`.
struct Shape {
  uint16_t columns : 9;
  uint16_t factor : 2;
  uint16_t left_is_transposed : 1;
  uint16_t right_is_transposed : 1;
  uint16_t unused : 3;
};

// A matrix in shared memory. It lies in lines that are as long as the swizzle, eight lines to a
// group. The lines run along k, unless the instruction says that the matrix is transposed.
struct Descriptor {
  explicit Descriptor(uint64_t bits)
      : start(Field(bits, 0)),
        panel_stride(Field(bits, 16)),
        group_stride(Field(bits, 32)),
        line_bytes(bits >> 62 == 0 ? 0 : 256 >> (bits >> 62)),
        is_known(line_bytes != 0 && (bits & 0x3fff'c000'c000'c000) == 0) {}

  static uint64_t Field(uint64_t bits, int first) { return (bits >> first & 0x3fff) << 4; }

  uint64_t At(int line, int byte) const {
    return Swizzled(start + line / 8 * group_stride + line % 8 * line_bytes +
                        byte / line_bytes * panel_stride + byte % line_bytes,
                    line_bytes);
  }

  // Whether every line of so many bytes starts where the swizzle's pattern expects it.
  bool IsAligned(int bytes) const {
    const uint64_t pattern = 8 * line_bytes;
    return group_stride % pattern == 0 &&
           (bytes <= line_bytes ? start % pattern + bytes <= line_bytes
                                : (start | panel_stride) % pattern == 0);
  }

  uint64_t start;
  uint64_t panel_stride;  // From one line's worth of a longer row to the next.
  uint64_t group_stride;
  int line_bytes;
  bool is_known;  // No witness shows a layout without a swizzle, or with a base offset.
};

// The warps of a group must go through the same instructions with the same operands. `step`
// stands for both.
void KeepInStep(Warp& warp, const Operation& operation, uint64_t step) {
  std::vector<uint64_t>& steps = warp.block().warpgroup_steps[warp.index() / kWarpsPerGroup];
  const size_t number = warp.products().steps++;
  if (number == steps.size()) steps.push_back(step);
  const int threads = (warp.index() / kWarpsPerGroup + 1) * kWarpsPerGroup * kWarpSize;
  if (steps[number] == step && threads <= warp.grid().dimensions().threads) return;
  warp.Fail(operation.line, 0, "a divergent warpgroup: its four warps do not all do the same");
}

std::optional<uint64_t> UniformValue(Warp& warp, const Operation& operation, Reg reg) {
  for (int lane = 1; lane < kWarpSize; ++lane) {
    if (warp.Lane(reg, lane) == warp.Lane(reg, 0)) continue;
    warp.Fail(operation.line, lane, "a divergent warpgroup: its lanes differ in an operand");
    return std::nullopt;
  }
  KeepInStep(warp, operation, warp.Lane(reg, 0) * 31 + operation.line);
  return warp.Lane(reg, 0);
}

void Lend(Warp& warp, const Operation& operation, Reg reg, int columns) {
  const std::string_view mistake = warp.async_registers().Lend(reg, columns);
  if (!mistake.empty()) warp.Fail(operation.line, 0, mistake);
}

void NoteLayout(Warp& warp, std::string_view side, const Descriptor& matrix, int element_bytes,
                bool is_transposed, bool has_panels) {
  if (!warp.grid().notes_forms()) return;
  warp.grid().NoteForm(fmt::format("{} operand of {}-byte elements {} k, swizzle {}, stride {}{}",
                                   side, element_bytes, is_transposed ? "across" : "along",
                                   matrix.line_bytes, matrix.group_stride,
                                   has_panels ? ", in panels" : ""));
}

// Reads this warp's rows of the left operand, or all columns of the right.
void ReadMatrix(Warp& warp, const Operation& operation, bool is_left, std::span<FactorRow> rows) {
  const auto shape = std::bit_cast<Shape>(operation.immediate);
  const auto factor = static_cast<Factor>(shape.factor);
  const bool is_transposed = is_left ? shape.left_is_transposed : shape.right_is_transposed;
  const int per_chunk = PerTileRow(factor);
  const int element_bytes = kChunkBytes / per_chunk;
  const int first = is_left ? warp.index() % kWarpsPerGroup * kWarpRows : 0;
  const int extent = is_left ? kWarpsPerGroup * kWarpRows : shape.columns;
  const int length = is_transposed ? extent * element_bytes : kDepthBytes;

  const std::optional<uint64_t> bits = UniformValue(warp, operation, operation.input(0));
  if (!bits) return;
  const Descriptor matrix(*bits);
  if (!matrix.is_known || !matrix.IsAligned(length)) {
    return warp.Fail(operation.line, 0,
                     fmt::format("the descriptor {:#x} is {}", *bits,
                                 matrix.is_known ? "misaligned" : "of a kind that is not known"));
  }
  NoteLayout(warp, is_left ? "left" : "right", matrix, element_bytes, is_transposed,
             length > matrix.line_bytes);

  // A chunk's first row, and its first place along k.
  const auto corner = [&](int chunk) {
    return is_transposed ? std::pair(chunk / (2 * per_chunk) * per_chunk, chunk % (2 * per_chunk))
                         : std::pair(chunk / 2, chunk % 2 * per_chunk);
  };
  AsyncProducts::Read read{operation.line, warp.async_registers().open_group()};
  for (int chunk = 0; chunk < 2 * rows.size(); ++chunk) {
    const auto [row, k] = corner(chunk);
    read.addresses.push_back(warp.grid().descriptor_base() +
                             (is_transposed ? matrix.At(k, (first + row) * element_bytes)
                                            : matrix.At(first + row, k * element_bytes)));
  }
  const auto unpack = [&](size_t chunk, std::byte* place) {
    const auto [row, k] = corner(chunk);
    std::array<uint32_t, kChunkBytes / 4> words;
    std::memcpy(words.data(), place, kChunkBytes);
    for (int i = 0; i < per_chunk; ++i) {
      const uint32_t element = element_bytes == 4 ? words[i] : words[i / 2] >> i % 2 * 16 & 0xffff;
      (is_transposed ? rows[row + i][k] : rows[row][k + i]) = Widen(factor, element);
    }
  };
  if (LocateEach(warp, {operation.line, kChunk, Use::kStartReading}, read.addresses, unpack)) {
    warp.products().reads.push_back(std::move(read));
  }
}

// The input is a descriptor, or the inputs are the upper and lower tile for each half of k.
void ReadLeft(Warp& warp, const Operation& operation, LaneMask) {
  std::vector<FactorRow>& rows = warp.products().left;
  rows.resize(kWarpRows);
  if (operation.reg_count == 1) return ReadMatrix(warp, operation, true, rows);
  const auto factor = static_cast<Factor>(std::bit_cast<Shape>(operation.immediate).factor);
  if (warp.grid().notes_forms()) {
    warp.grid().NoteForm(fmt::format("left operand of {}-byte elements in registers",
                                     kChunkBytes / PerTileRow(factor)));
  }
  for (int i = 0; i < operation.reg_count; ++i) {
    if (!operation.input(i).constant) Lend(warp, operation, operation.input(i), 0);
    UnpackTile(warp.Lanes<uint32_t>(operation.input(i)), factor, i / 2, &rows[i % 2 * kTileRows]);
  }
}

// The inputs are a descriptor, and whether the product adds to the sums.
void ReadRight(Warp& warp, const Operation& operation, LaneMask) {
  AsyncProducts& products = warp.products();
  products.right.resize(std::bit_cast<Shape>(operation.immediate).columns);
  products.next_column = 0;
  products.adds = UniformValue(warp, operation, operation.input(1)).value_or(0) != 0;
  ReadMatrix(warp, operation, false, products.right);
}

void MultiplyNextColumns(Warp& warp, const Operation& operation, LaneMask) {
  const auto shape = std::bit_cast<Shape>(operation.immediate);
  AsyncProducts& products = warp.products();
  for (int i = 0; i < kSumsPerLane; ++i) Lend(warp, operation, operation.regs[i], shape.columns);
  MultiplyRows(warp, operation, products.left.data(), &products.right[products.next_column],
               2 * PerTileRow(static_cast<Factor>(shape.factor)), products.adds);
  products.next_column += kTileRows;
}

void Fence(Warp& warp, const Operation& operation, LaneMask) {
  KeepInStep(warp, operation, operation.line);
  warp.async_registers().Fence();
}

void Commit(Warp& warp, const Operation& operation, LaneMask) {
  KeepInStep(warp, operation, operation.line);
  warp.async_registers().Commit();
}

// The operands count as read once more, so that whoever overwrites them has to follow the wait. Any
// one lane can then vouch for the warp.
void Wait(Warp& warp, const Operation& operation, LaneMask) {
  KeepInStep(warp, operation, operation.line);
  warp.async_registers().WaitForAllBut(operation.immediate);
  std::erase_if(warp.products().reads, [&](const AsyncProducts::Read& read) {
    return warp.async_registers().HasEnded(read.group) &&
           LocateEach(warp, {read.line, kChunk, Use::kEndReading}, read.addresses,
                      [](size_t, std::byte*) {});
  });
  warp.block().ordering.SynchronizeWarp(warp.index());
}

void EmitPart(Decoder& d, Handler handler, Shape shape, std::span<const Reg> outputs,
              std::span<const Reg> inputs) {
  Operation& operation = d.Emit(handler, outputs, inputs);
  operation.immediate = std::bit_cast<int16_t>(shape);
  operation.is_async = true;
}

Regs LentRegisters(Decoder& d, int index, int count) {
  Regs regs = d.Sources(index, count, kB32);
  std::ranges::copy_if(regs, back_inserter(d.builder().program().lent_registers),
                       [](Reg reg) { return !reg.constant; });
  return regs;
}

void DecodeProduct(Decoder& d) {
  d.Require("f32");
  const DataType type = d.TakeType();
  const std::optional<Factor> factor = FactorOf(type);
  if (!factor || d.TakeType().format != type.format) return d.Refuse("these types are not known");
  const int sum_count = d.operand(0).terms.size();
  const int columns = 2 * sum_count;
  if (columns % kTileRows != 0 || columns > kMostColumns ||
      !d.Take(fmt::format("m64n{}k{}", columns, 2 * PerTileRow(*factor)))) {
    return d.Refuse("its shape does not fit its sums and types");
  }
  const bool left_is_shared = d.operand(1).terms.size() == 1;
  d.RefuseUnless(d.Literal(4, 1) == 1 && d.Literal(5, 1) == 1, "a factor's sign must be 1");
  Shape shape{.columns = static_cast<uint16_t>(columns), .factor = *factor};
  if (*factor != kTensorFloat) {
    shape.left_is_transposed = left_is_shared && d.Literal(6, 1) != 0;
    shape.right_is_transposed = d.Literal(6 + left_is_shared, 1);
  }
  const Regs sums = LentRegisters(d, 0, sum_count);
  if (std::ranges::any_of(sums, [](Reg reg) { return reg.constant; })) {
    return d.Refuse("its sums must be registers");
  }
  EmitPart(d, ReadLeft, shape, {},
           left_is_shared ? Regs{d.Source(1, kB64)} : LentRegisters(d, 1, 4));
  EmitPart(d, ReadRight, shape, {}, Regs{d.Source(2, kB64), d.Source(3, kPredicate)});
  for (int first = 0; first < sum_count; first += kSumsPerLane) {
    const std::span<const Reg> block = std::span(sums).subspan(first, kSumsPerLane);
    EmitPart(d, MultiplyNextColumns, shape, block, block);
  }
}

void DecodeWarpgroupProduct(Decoder& d) {
  enum { kProduct, kFence, kCommit, kWait };
  RequireWholeWarp(d);
  d.builder().program().uses_async_proxy = true;
  const int form = d.RequireOneOf({"mma_async", "fence", "commit_group", "wait_group"});
  if (form == kProduct) return DecodeProduct(d);
  const int latest = form == kWait ? d.Literal(0, INT16_MAX) : 0;
  d.Emit(form == kFence ? Fence : form == kCommit ? Commit : Wait, {}, {}).immediate = latest;
}

// A warp that asks for more waits until others have given them up.
template <bool kIncreases>
void SetRegisterCount(Warp& warp, const Operation& operation, LaneMask) {
  const int64_t at_start = warp.grid().program().max_registers;
  const int64_t gain = operation.immediate - at_start - warp.products().gained_registers;
  if (at_start == 0 || (kIncreases ? gain < 0 : gain > 0)) {
    return warp.Fail(operation.line, 0,
                     at_start == 0 ? "setmaxnreg needs the kernel to state .maxnreg"
                                   : "setmaxnreg goes the other way than it says");
  }
  if (gain > warp.block().spare_registers) return warp.RepeatSegment();
  KeepInStep(warp, operation, operation.immediate);  // Triton's warps do it in different places.
  warp.block().spare_registers -= gain;
  warp.products().gained_registers += gain;
  warp.grid().NoteProgress();
}

void DecodeRegisterCount(Decoder& d) {
  RequireWholeWarp(d);
  d.Require("u32");
  const int count = d.Literal(0, 256);
  d.RefuseUnless(count >= 24 && count % 8 == 0, "it needs a multiple of 8 from 24 on");
  const bool increases = d.RequireOneOf({"dec", "inc"}) == 1;
  d.Emit(increases ? SetRegisterCount<true> : SetRegisterCount<false>, {}, {}).immediate = count;
  d.builder().segment().flow = Flow::kYield;
}

constexpr InstructionInfo kInstructions[] = {
    {"setmaxnreg", DecodeRegisterCount},
    {"wgmma", DecodeWarpgroupProduct},
};

}  // namespace

std::span<const InstructionInfo> WarpgroupInstructions() { return kInstructions; }

}  // namespace hlod::emulator
