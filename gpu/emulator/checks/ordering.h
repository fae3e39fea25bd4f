// Which accesses happen before which, by PTX's memory model: program order, barriers, and releases
// that an acquire has seen.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "gpu/emulator/ptx/program.h"

namespace hlod::emulator {

// Who touched memory, and when. There is one for each element that a launch writes, so it is small.
struct Access {
  static constexpr uint32_t kThreadMask = (1 << 10) - 1;
  static constexpr uint32_t kWrites = 1 << 10;
  static constexpr uint32_t kStrong = 1 << 11;
  static constexpr uint32_t kBlockScope = 1 << 12;
  static constexpr int kLineShift = 13;

  uint32_t block = 0;  // Counted from 1 in the order that blocks start; 0 if there was no access.
  uint32_t time = 0;   // On that block's clock.
  uint32_t details = 0;

  uint32_t thread() const { return details & kThreadMask; }
  bool writes() const { return (details & kWrites) != 0; }
  bool strong() const { return (details & kStrong) != 0; }
  bool block_scope() const { return (details & kBlockScope) != 0; }
  int line() const { return details >> kLineShift; }
  Access ByLane(int lane) const { return {block, time, details + lane}; }
};

// What threads know of each other's accesses, as an immutable graph that a launch's threads share.
// Passing knowledge on costs one node however much there is, where vector clocks would copy it all.
class Knowledge {
 public:
  using Set = uint32_t;
  static constexpr Set kNothing = 0;
  static constexpr int kAllWarps = -1;

  // What these lanes did before this time.
  struct Fact {
    uint32_t block = 0;
    int warp = kAllWarps;
    LaneMask lanes = kAllLanes;
    uint32_t time = 0;
  };

  Set Add(Set set, Fact fact);
  Set Join(Set a, Set b);
  // The same facts, but of no use between blocks.
  Set WithinBlock(Set set);
  bool Covers(Set set, const Access& access, uint32_t asking_block);

  // What a thread learns by acquiring the value at a location.
  Set& PublishedAt(const void* location) { return published_[location]; }

 private:
  struct Node {
    Fact fact;
    std::array<Set, 2> parents{};
    bool within_block = false;
    uint64_t last_search = 0;
  };

  Set Append(const Node& node);

  std::vector<Node> nodes_ = {Node{}};
  uint64_t searches_ = 0;
  // The last fact that a search found: neighbouring accesses tend to need the same one.
  struct {
    Set set = kNothing;
    uint32_t asking_block = 0;
    Fact fact;
  } last_found_;
  absl::flat_hash_map<const void*, Set> published_;
};

// One block's clock, and what each of its threads knows.
class Ordering {
 public:
  explicit Ordering(Knowledge& knowledge) : knowledge_(knowledge) {}

  void Start(uint32_t block, int threads);
  uint32_t block() const { return block_; }
  uint32_t now() const { return now_; }

  // The part of Follows that program order and whole barriers decide.
  bool PlainlyFollows(uint32_t thread, Access earlier) const {
    if (earlier.block != block_) return false;
    const uint32_t warp = thread / kWarpSize;
    return earlier.thread() == thread || earlier.time < barrier_time_ ||
           (earlier.thread() / kWarpSize == warp && earlier.time < warp_barrier_times_[warp]);
  }
  bool Follows(int thread, Access earlier);

  void SynchronizeBlock();
  void SynchronizeWarp(int warp);
  // The same lanes of each warp in the mask `warps`.
  void Synchronize(uint32_t warps, LaneMask lanes);

  void Fence(int thread, const MemoryAccess& fence);
  // A strong read, and a strong write, which `continues` a release sequence if it is an atomic.
  void Observe(int thread, const void* location, const MemoryAccess& access);
  void Publish(int thread, const void* location, const MemoryAccess& access, bool continues);

  // For an mbarrier: `known` with all that the thread has done and learnt, and lanes that learn it.
  Knowledge::Set Tell(int thread, Knowledge::Set known);
  void Learn(int warp, LaneMask lanes, Knowledge::Set known);

 private:
  struct Thread {
    Knowledge::Set acquired = Knowledge::kNothing;
    Knowledge::Set observed = Knowledge::kNothing;  // Its next fence acquires this.
    Knowledge::Set released = Knowledge::kNothing;  // Its last fence released this.
  };

  Thread& State(int thread);
  Knowledge::Set Release(int thread, bool block_scope);
  void Acquire(Thread& thread, Knowledge::Set set, bool block_scope);
  void Share(uint32_t warps, LaneMask lanes, Knowledge::Set set);

  Knowledge& knowledge_;
  uint32_t block_ = 0;
  int thread_count_ = 0;
  uint32_t now_ = 0;
  uint32_t barrier_time_ = 0;
  std::array<uint32_t, kWarpSize> warp_barrier_times_{};
  std::vector<Thread> threads_;  // Empty until one of them knows something.
};

}  // namespace hlod::emulator
