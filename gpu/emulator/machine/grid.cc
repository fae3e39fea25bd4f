// Maps a launch's memory, starts its blocks, gives warps random turns and releases barriers.
#include "gpu/emulator/machine/grid.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

#include "support/diagnostic.h"

namespace hlod::emulator {
namespace {

// Turns that all warps together may spend on reading flags while no global memory changes.
constexpr int64_t kMaxIdleTurns = 1 << 20;
constexpr int64_t kMaxBlocksRun = 1 << 28;
// No access asks for more alignment than this, and sectors and banks repeat within it.
constexpr uint64_t kAlignmentKept = 256;
constexpr int kDescriptorBits = 18;

void StartPhase(Block& block) {
  for (SharedHistory& history : block.shared_histories) history.StartPhase();
}

std::string DescribeThread(const Dimensions& dimensions, int64_t block, int thread) {
  return fmt::format("block ({},{}), thread {}", block % dimensions.blocks_x,
                     block / dimensions.blocks_x, thread);
}

}  // namespace

Grid::Grid(const Program& program, Dimensions dimensions, const EmulatorOptions& options,
           uint64_t seed)
    : program_(program),
      dimensions_(std::move(dimensions)),
      options_(options),
      random_(seed),
      segments_run_(program.segments.size()) {}

StatusOr<LaunchReport> Grid::Run(const Buffers& buffers, std::span<const TensorMap> tensor_maps) {
  tensor_maps_ = tensor_maps;
  MapVariables();
  RETURN_IF_ERROR(MapBuffers(buffers));
  RETURN_IF_ERROR(Within("kernel " + program_.name, CheckTensorMaps()));
  RETURN_IF_ERROR(ChooseBlocks());
  // Blocks that cannot signal to each other gain nothing from overlapping: their races are found
  // either way.
  const size_t resident = program_.communicates ? std::max(options_.resident_blocks, 1) : 1;
  while (blocks_.size() < resident && blocks_started_ < block_order_.size()) {
    StartNextBlock(blocks_.emplace_back(knowledge_));
  }
  while (!ready_.empty() && !failed()) RunOneTurn();
  RETURN_IF_ERROR(status_);
  if (notes_forms()) NoteMnemonics();
  return LaunchReport{program_.name, dimensions_.blocks_x * dimensions_.blocks_y,
                      static_cast<int64_t>(block_order_.size()), traffic_};
}

void Grid::MapVariables() {
  for (int index = 0; index < kSpaceCount; ++index) {
    const auto space = static_cast<Space>(index);
    const Layout& layout = program_.layout(space);
    const bool writable = space == Space::kShared || space == Space::kLocal;
    std::vector<std::byte>& storage = read_only_storage_[index];
    if (!writable) {
      storage = layout.contents;
      storage.resize(layout.bytes);
    }
    for (const Variable& variable : layout.variables) {
      const uint64_t offset = variable.dynamic ? layout.bytes : variable.offset;
      windows_[index].push_back({
          .name = variable.name,
          .space = space,
          .start = variable.address,
          .bytes = variable.dynamic ? dimensions_.dynamic_shared_bytes : variable.bytes,
          .location = offset,
          .data = writable ? nullptr : storage.data() + offset,
          .writable = writable,
          .may_race = space == Space::kShared,
          .meets_async_proxy = variable.dynamic && program_.uses_async_proxy,
      });
      if (variable.dynamic)
        descriptor_base_ = variable.address >> kDescriptorBits << kDescriptorBits;
    }
  }
}

Status Grid::MapBuffers(const Buffers& buffers) {
  const auto& [inputs, outputs] = buffers;
  std::vector<std::byte>& parameters = read_only_storage_[static_cast<int>(Space::kParam)];
  const size_t count = inputs.size() + outputs.size();
  const std::span arguments = std::as_bytes(std::span(dimensions_.arguments));
  const std::vector<Variable>& variables = program_.layout(Space::kParam).variables;
  const size_t declared = variables.size() - std::min(variables.size(), tensor_maps_.size());
  size_t address_bytes = count * sizeof(uint64_t);
  // A table may have room to spare.
  if (dimensions_.blocks_y > 1 && declared > 0)
    address_bytes = std::max<size_t>(address_bytes, variables[0].bytes);
  if ((declared == 0 ? 0 : variables[declared - 1].offset + variables[declared - 1].bytes) !=
      address_bytes + arguments.size()) {
    return Internal(
        "kernel {} has {} bytes of parameters, but is given {} buffers and {} arguments",
        program_.name, parameters.size(), count, dimensions_.arguments.size());
  }
  std::ranges::copy(arguments, parameters.begin() + address_bytes);
  std::vector<Window>& windows = windows_[static_cast<int>(Space::kGlobal)];
  for (size_t index = 0; index < count; ++index) {
    const bool is_output = index >= inputs.size();
    const int argument = is_output ? index - inputs.size() : index;
    const HostSpan& span = is_output ? outputs[argument] : inputs[argument];
    const uint64_t start =
        WindowMiddle(Space::kGlobal, windows.size()) + span.address % kAlignmentKept;
    std::memcpy(&parameters[index * sizeof start], &start, sizeof start);
    const auto overlaps = [&](const HostSpan& output) { return span.Overlaps(output); };
    windows.push_back({is_output ? "output" : "input", argument, Space::kGlobal, start, span.bytes,
                       span.address, span.data, span.states, is_output,
                       is_output || std::ranges::any_of(outputs, overlaps)});
  }
  return OkStatus();
}

Status Grid::CheckTensorMaps() const {
  const std::span<const Window> parameters = windows(Space::kParam);
  const size_t buffers =
      windows(Space::kGlobal).size() - program_.layout(Space::kGlobal).variables.size();
  if (parameters.size() < tensor_maps_.size()) return Internal("it is given too many tensor maps");
  for (size_t i = 0; i < tensor_maps_.size(); ++i) {
    const TensorMap& map = tensor_maps_[i];
    const Window& parameter = parameters.last(tensor_maps_.size())[i];
    if (parameter.bytes != kTensorMapBytes || parameter.start % kTensorMapAlignment != 0 ||
        map.buffer < 0 || map.buffer >= buffers) {
      return Internal("the parameter {} cannot take tensor map {}", parameter.name, i);
    }
    RETURN_IF_ERROR(CheckTensorMap(map, AddressOf(map) - map.offset));
  }
  return OkStatus();
}

const TensorMap* Grid::TensorMapAt(uint64_t address) const {
  const std::span<const Window> parameters = windows(Space::kParam).last(tensor_maps_.size());
  const auto found =
      std::ranges::find(parameters, address - GenericBase(Space::kParam), &Window::start);
  return found == parameters.end() ? nullptr : &tensor_maps_[found - parameters.begin()];
}

uint64_t Grid::AddressOf(const TensorMap& map) const {
  const size_t tables = program_.layout(Space::kGlobal).variables.size();
  return windows(Space::kGlobal)[tables + map.buffer].start + map.offset;
}

void Grid::NoteMnemonics() {
  std::vector<bool> has_run(program_.mnemonics.size());
  for (size_t position = 0; position < segments_run_.size(); ++position) {
    if (segments_run_[position] == 0) continue;
    for (const uint32_t number : program_.segments[position].mnemonics) has_run[number] = true;
  }
  for (size_t number = 0; number < has_run.size(); ++number) {
    if (has_run[number]) NoteForm(program_.mnemonics[number]);
  }
}

bool Grid::IsAboutToDeadlock() const { return idle_turns_ + 1 >= kMaxIdleTurns; }

Status Grid::ChooseBlocks() {
  const int64_t count = dimensions_.blocks_x * dimensions_.blocks_y;
  if (options_.sample_blocks) {
    block_order_ = options_.sample_blocks(count);
    std::erase_if(block_order_, [&](int64_t block) { return block < 0 || block >= count; });
  } else if (count <= kMaxBlocksRun) {
    block_order_.resize(count);
    std::iota(block_order_.begin(), block_order_.end(), 0);
  } else {
    return ResourceExhausted("kernel {} has {} blocks, too many to emulate", program_.name, count);
  }
  // A GPU starts blocks in ascending order, and those that wait for earlier ones rely on it.
  if (!program_.communicates) std::ranges::shuffle(block_order_, random_);
  return OkStatus();
}

void Grid::StartNextBlock(Block& block) {
  block.position = block_order_[blocks_started_++];
  block.ordering.Start(blocks_started_, dimensions_.threads);
  const uint64_t shared_bytes =
      program_.layout(Space::kShared).bytes + dimensions_.dynamic_shared_bytes;
  block.shared.resize(shared_bytes + kSlackBytes);
  block.shared_states.assign(shared_bytes + kSlackBytes, ByteState::kUndefined);
  block.shared_histories.resize(windows(Space::kShared).size());
  StartPhase(block);
  if (program_.uses_async_proxy) block.async_proxy.Start(dimensions_.dynamic_shared_bytes);
  block.mbarriers.clear();
  block.warpgroup_steps = {};
  block.spare_registers = 0;
  block.warps.clear();
  for (int first = 0; first < dimensions_.threads; first += kWarpSize) {
    const LaneMask lanes = kAllLanes >> std::max(first + kWarpSize - dimensions_.threads, 0);
    block.warps.emplace_back(*this, block, first / kWarpSize, lanes);
  }
  block.running_warps = ~0u >> (kWarpSize - block.warps.size());
  for (Warp& warp : block.warps) ready_.push_back(&warp);
}

Frame Grid::TakeFrame() {
  Frame frame;
  if (!spare_frames_.empty()) {
    frame = std::move(spare_frames_.back());
    spare_frames_.pop_back();
  }
  const uint64_t local_bytes = program_.layout(Space::kLocal).bytes * kWarpSize;
  frame.registers.resize(program_.rows * kRowBytes);
  frame.local.resize(local_bytes);
  frame.local_states.assign(local_bytes, ByteState::kUndefined);
  return frame;
}

void Grid::RunOneTurn() {
  std::swap(ready_[random_() % ready_.size()], ready_.back());
  Warp& warp = *ready_.back();
  Block& block = warp.block();
  const Warp::Stop stop = warp.Run();
  if (stop == Warp::Stop::kFailed) return;
  if (stop == Warp::Stop::kYielded) {
    if (++idle_turns_ < kMaxIdleTurns) return;
    return warp.Fail(warp.stopped_at().line, std::countr_zero(warp.alive()),
                     "a deadlock: the running blocks wait for memory that none of them changes");
  }
  ready_.pop_back();
  if (stop == Warp::Stop::kAtBarrier) {
    block.waiting_warps |= 1u << warp.index();
  } else {
    block.running_warps &= ~(1u << warp.index());
    spare_frames_.push_back(std::move(warp.frame()));
    NoteProgress();
  }
  ReleaseBarriers(block);
  if (block.running_warps == 0) EndBlock(block, warp.stopped_at().line);
}

void Grid::EndBlock(Block& block, int line) {
  // It would land in the memory of another block.
  for (const auto& [place, barrier] : block.mbarriers) {
    for (const BulkCopy& copy : barrier.copies)
      Fail(copy.line, block, copy.thread, "a copy has not been waited for: its block ends");
  }
  for (Warp& warp : block.warps) {
    if (warp.products().steps == block.warpgroup_steps[warp.index() / kWarpsPerGroup].size())
      continue;
    warp.Fail(line, 0, "a divergent warpgroup: this warp has left out what the others did");
  }
  if (blocks_started_ < block_order_.size()) StartNextBlock(block);
}

void Grid::ReleaseBarriers(Block& block) {
  for (uint32_t rest = block.waiting_warps; rest != 0;) {
    const Barrier barrier = block.warps[std::countr_zero(rest)].stopped_at().barrier;
    uint32_t arrived = 0;
    ForEachLane(rest, [&](int warp) {
      if (block.warps[warp].stopped_at().barrier.id == barrier.id) arrived |= 1u << warp;
    });
    rest &= ~arrived;
    if (barrier.threads != 0 ? std::popcount(arrived) * kWarpSize == barrier.threads
                             : arrived == block.running_warps && CheckAligned(block, arrived)) {
      Release(block, arrived);
    }
  }
  if (block.waiting_warps == 0 || block.waiting_warps != block.running_warps) return;
  Warp& warp = block.warps[std::countr_zero(block.waiting_warps)];
  warp.Fail(warp.stopped_at().line, std::countr_zero(warp.alive()),
            "a divergent barrier: the other threads never arrive");
}

// At bar.sync and its like, every thread of the block must execute the same instruction.
bool Grid::CheckAligned(Block& block, uint32_t warps) {
  Warp& first = block.warps[std::countr_zero(warps)];
  const Segment& barrier = first.stopped_at();
  if (!barrier.barrier.aligned) return true;
  for (const Warp& warp : block.warps) {
    if (!warp.lost_lanes() && &warp.stopped_at() == &barrier) continue;
    first.Fail(
        barrier.line, std::countr_zero(first.alive()),
        warp.lost_lanes()
            ? fmt::format("a divergent barrier: threads of warp {} have exited", warp.index())
            : fmt::format("a divergent barrier: warp {} waits at line {} instead", warp.index(),
                          warp.stopped_at().line));
    return false;
  }
  return true;
}

void Grid::Release(Block& block, uint32_t warps) {
  Warp::Votes votes;
  ForEachLane(warps, [&](int warp) {
    votes.in_favour += block.warps[warp].votes.in_favour;
    votes.threads += block.warps[warp].votes.threads;
  });
  ForEachLane(warps, [&](int warp) {
    block.warps[warp].votes = votes;
    ready_.push_back(&block.warps[warp]);
  });
  block.waiting_warps &= ~warps;
  if (warps == block.running_warps) {
    block.ordering.SynchronizeBlock();
    StartPhase(block);
  } else {
    block.ordering.Synchronize(warps, kAllLanes);
  }
}

void Grid::Fail(int line, const Block& block, int thread, std::string_view message) {
  if (failed()) return;
  status_ = Internal("kernel {}, PTX line {}, {}: {}", program_.name, line,
                     DescribeThread(dimensions_, block.position, thread), message);
}

std::string Grid::Describe(const Access& access) const {
  return DescribeThread(dimensions_, block_order_[access.block - 1], access.thread());
}

}  // namespace hlod::emulator
