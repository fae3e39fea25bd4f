// Streams tiles through a ring of stages in shared memory, so that later ones are on their way
// while the tensor cores work on one. The copy engine brings what it can address, and threads the
// rest. A barrier in each step keeps the warps together, unless the kernel has a producer: then
// mbarriers pass each stage between that and the consumers.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include <absl/functional/function_ref.h>

#include "compiler/kernel/tiles.h"
#include "gpu/codegen/emitter/emitter.h"
#include "gpu/codegen/products/tensor_cores.h"

namespace hlod::codegen {

// A block takes one tile of each matrix in each step. Both ends are s32 values, and included.
struct Steps {
  Value first;
  Value last;
};

class TileRing {
 public:
  struct Matrix {
    TileLayout layout;
    std::function<NodeId(const Index& step, const Index& position, const Index& feature)> element;
    // Where a step's tile has its first position and feature.
    std::function<Point(const Index& step)> corner;
  };
  struct Options {
    int64_t step_count;
    // Whether a step's products may still be running during the next.
    bool lags = false;
    int64_t chunks_in_flight = SharedTile::kFewChunks;
  };

  // Must come before any loop or condition.
  TileRing(Emitter& emitter, Pointer memory, std::vector<Matrix> matrices, const Options& options);

  bool has_producer() const { return groups_ != nullptr && groups_->has_producer; }

  // The rest of the kernel. A producer runs `produce`, and it must call Produce
  // with the steps with which the consumers call Consume.
  void SplitRoles(absl::FunctionRef<void()> produce, absl::FunctionRef<void()> consume);
  void Produce(const Steps& steps);
  // `prepare` runs once the first tiles are on their way. `body` must call
  // Refill, best just after it has set the tensor cores to work. To consume again, all consumers
  // must first meet at a barrier.
  Values Consume(const Steps& steps, const Values& state, absl::FunctionRef<void()> prepare,
                 absl::FunctionRef<Values(const Index& step, const Values& state)> body);

  // During a step.
  SharedTile Tile(size_t matrix) const { return TileAt(matrix, current_.stage); }
  void Refill();

  // The consumer's warp, which the assembler knows to be the same in all lanes.
  const Index& warp() const { return warp_; }

  // Tells the producer what all consumers have decided. Both must call it, and it gives both that.
  Value Announce(Value decision) const;

 private:
  // A step's place in the ring.
  struct Turn {
    Value number;
    Index step;
    Index stage;
    Value parity;  // Of how often the stage has been used before, if there are mbarriers.
  };

  const BulkSource* BulkSourceOf(size_t matrix) const;
  bool has_mbarriers() const { return groups_ != nullptr && !groups_->bulk_sources.empty(); }
  bool threads_fill() const;
  int64_t lead() const { return stages_ - (options_.lags ? 2 : 1); }

  void InitMbarriers();
  void Enter(const Steps& steps);
  Turn TurnAt(Value number) const;
  SharedTile TileAt(size_t matrix, const Index& stage) const;
  Value Full(const Index& stage) const { return Mbarrier(stage); }
  Value Empty(const Index& stage) const { return Mbarrier(stage + stages_); }
  Value Mbarrier(const Index& number) const;

  void StartCopies(const Turn& turn);
  void Fill(Value number);
  void FillIfDue(Value number);
  void AwaitTurn();
  void Release();

  Emitter& emitter_;
  IrBuilder& ir_;
  const Warpgroups* const groups_;  // Null in a portable kernel.
  const std::vector<Matrix> matrices_;
  const Options options_;
  const int64_t stages_;
  std::vector<Pointer> memories_;  // For each matrix, and then the mbarriers.
  Index warp_;
  Steps steps_;
  Value shift_;  // From a step's number to its turn among all that the ring has had.
  Turn current_;
};

}  // namespace hlod::codegen
