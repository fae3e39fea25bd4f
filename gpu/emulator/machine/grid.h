// One launch of a kernel: its memory, its blocks, and whose turn it is.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "gpu/emulator/checks/access_history.h"
#include "gpu/emulator/checks/async_proxy.h"
#include "gpu/emulator/checks/ordering.h"
#include "gpu/emulator/machine/host_memory.h"
#include "gpu/emulator/machine/mbarrier.h"
#include "gpu/emulator/machine/options.h"
#include "gpu/emulator/machine/tensor_map.h"
#include "gpu/emulator/machine/warp.h"
#include "gpu/emulator/ptx/program.h"
#include "support/status.h"

namespace hlod::emulator {

struct Dimensions {
  int64_t blocks_x = 1;
  int64_t blocks_y = 1;
  int threads = 1;
  uint64_t dynamic_shared_bytes = 0;
  std::vector<uint32_t> arguments;
};

// A buffer or a variable, as a kernel addresses it.
struct Window {
  std::string_view name;
  int argument = -1;  // Its position among the inputs or the outputs, if it is a buffer.
  Space space = Space::kGlobal;
  uint64_t start = 0;
  uint64_t bytes = 0;
  // A device address; in the other spaces, an offset in the storage of a block, thread or launch.
  uint64_t location = 0;
  std::byte* data = nullptr;  // Null in shared and local memory.
  ByteState* states = nullptr;
  bool writable = false;
  bool may_race = false;
  bool meets_async_proxy = false;
};

// The place of a block that is running. The next block to start takes it over.
struct Block {
  explicit Block(Knowledge& knowledge) : ordering(knowledge) {}

  int64_t position = 0;
  std::vector<Warp> warps;
  uint32_t running_warps = 0;  // A bit for each that has not exited,
  uint32_t waiting_warps = 0;  // and for each at a barrier.
  std::vector<std::byte> shared;
  std::vector<ByteState> shared_states;
  Ordering ordering;
  std::vector<SharedHistory> shared_histories;  // One for each variable.
  AsyncProxy async_proxy;
  absl::flat_hash_map<const std::byte*, Mbarrier> mbarriers;  // By their place in `shared`.
  // For each group of four warps, a digest of each instruction that they must all execute.
  std::array<std::vector<uint64_t>, kWarpSize / kWarpsPerGroup> warpgroup_steps;
  int64_t spare_registers = 0;  // For one thread of a warp.
};

class Grid {
 public:
  Grid(const Program& program, Dimensions dimensions, const EmulatorOptions& options,
       uint64_t seed);

  // The kernel's parameters are a pointer for each buffer, the arguments, and then the maps.
  StatusOr<LaunchReport> Run(const Buffers& buffers, std::span<const TensorMap> tensor_maps = {});

  const Program& program() const { return program_; }
  const Dimensions& dimensions() const { return dimensions_; }
  const EmulatorOptions& options() const { return options_; }
  std::span<const Window> windows(Space space) const { return windows_[static_cast<int>(space)]; }
  const std::byte* parameters() const {
    return read_only_storage_[static_cast<int>(Space::kParam)].data();
  }
  AccessHistory& global_history() { return global_history_; }
  Traffic& traffic() { return traffic_; }

  // Null if the generic address is not that of such a parameter.
  const TensorMap* TensorMapAt(uint64_t address) const;
  uint64_t AddressOf(const TensorMap& map) const;
  // A descriptor has only the low bits of an address. These are the rest, in dynamic shared memory.
  uint64_t descriptor_base() const { return descriptor_base_; }

  bool notes_forms() const { return options_.forms != nullptr; }
  void NoteForm(std::string form) { options_.forms->insert(std::move(form)); }
  void NoteSegment(int position) { segments_run_[position] = 1; }

  Frame TakeFrame();
  // Memory has changed, so a warp that spins may get further.
  void NoteProgress() { idle_turns_ = 0; }
  bool IsAboutToDeadlock() const;

  // The first failure is kept.
  void Fail(int line, const Block& block, int thread, std::string_view message);
  bool failed() const { return !status_.ok(); }
  // "block (3,0), thread 17"
  std::string Describe(const Access& access) const;

 private:
  void MapVariables();
  Status MapBuffers(const Buffers& buffers);
  Status CheckTensorMaps() const;
  Status ChooseBlocks();
  void StartNextBlock(Block& block);
  void RunOneTurn();
  void EndBlock(Block& block, int line);
  void NoteMnemonics();
  void ReleaseBarriers(Block& block);
  void Release(Block& block, uint32_t warps);
  bool CheckAligned(Block& block, uint32_t warps);

  const Program& program_;
  Dimensions dimensions_;
  const EmulatorOptions& options_;
  std::minstd_rand random_;
  Status status_;
  Traffic traffic_;

  std::array<std::vector<Window>, kSpaceCount> windows_;
  std::array<std::vector<std::byte>, kSpaceCount> read_only_storage_;
  std::span<const TensorMap> tensor_maps_;
  uint64_t descriptor_base_ = 0;
  std::vector<uint8_t> segments_run_;
  Knowledge knowledge_;
  AccessHistory global_history_{false};

  std::vector<int64_t> block_order_;
  size_t blocks_started_ = 0;
  std::deque<Block> blocks_;
  std::vector<Warp*> ready_;
  std::vector<Frame> spare_frames_;
  int64_t idle_turns_ = 0;
};

}  // namespace hlod::emulator
