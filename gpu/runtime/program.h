// One replica of an artifact, loaded on a device, that runs on the caller's device buffers.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "gpu/artifact/artifact.h"
#include "gpu/runtime/device.h"
#include "gpu/runtime/execution.h"

namespace hlod {

inline constexpr uint64_t kSlotAlignment = 16;

// The memory of one run. SlotBytes gives the size of each slot, and the plan's temp_bytes that of
// the scratch memory. Slots are aligned to 16 bytes and the scratch memory to 256. What the program
// writes (results, scratch memory and donated parameters) must not overlap anything else.
struct RunBuffers {
  std::vector<DeviceSpan> parameters;
  std::vector<DeviceSpan> results;
  DeviceSpan scratch;

  bool operator==(const RunBuffers&) const = default;
};

// Where a run leaves the data of one of the plan's results.
DeviceSpan ResultData(const launch::Leaf& result, const RunBuffers& buffers);

class Program {
 public:
  // The program keeps nothing of `artifact`, and must not outlive `device`. One that does not fit
  // the device is ResourceExhausted.
  static StatusOr<std::unique_ptr<Program>> Load(Device& device, const Artifact& artifact,
                                                 uint32_t replica = 0);
  ~Program();

  const launch::Plan& plan() const { return plan_; }
  const RunPath& path() const { return history_.path; }

  // Queues a run on the device. It waits only where the host has a part: feeds, handlers,
  // collectives and control flow that was not recorded.
  Status Run(const RunBuffers& buffers, const RunOptions& options = {});

  // Device memory that holds the address of each result of the latest run, eight bytes each, until
  // the next call. A program with a hybrid result has none.
  StatusOr<DeviceSpan> ResultTable();

 private:
  // A run keeps its own, since those that a handler starts may push it off the list.
  using SharedPlacement = std::shared_ptr<BufferPlacement>;

  Program(Device& device, launch::Plan plan);

  Status LoadParts(const Artifact& artifact, uint32_t replica);
  Status Check(const RunBuffers& buffers) const;
  DeviceSpan SpaceOf(const launch::Buffer& buffer, const RunBuffers& buffers) const;
  StatusOr<SharedPlacement> Place(const RunBuffers& buffers);

  Device& device_;
  const launch::Plan plan_;
  const std::vector<uint64_t> parameter_bytes_;
  const std::vector<uint64_t> result_bytes_;
  LoadedPlan loaded_;
  Allocation constants_;
  Allocation state_;
  Allocation replica_id_;
  Allocation result_table_;
  std::list<std::pair<RunBuffers, SharedPlacement>> placements_;  // The latest first.
  int64_t placements_made_ = 0;
  RunHistory history_;
};

}  // namespace hlod
