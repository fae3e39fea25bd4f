// Emits the filling of a ring's stages, and the waits between filling, using and filling again.
#include "gpu/codegen/products/tile_ring.h"

#include <algorithm>
#include <utility>

#include "config/target.h"
#include "gpu/codegen/emitter/collectives.h"
#include "gpu/codegen/products/hopper_instructions.h"
#include "support/format.h"

namespace hlod::codegen {

TileRing::TileRing(Emitter& emitter, Pointer memory, std::vector<Matrix> matrices,
                   const Options& options)
    : emitter_(emitter),
      ir_(emitter.ir()),
      groups_(emitter.kernel().warpgroups ? &*emitter.kernel().warpgroups : nullptr),
      matrices_(std::move(matrices)),
      options_(options),
      stages_(groups_ != nullptr ? groups_->stages : kStreamStages),
      memories_{memory} {
  for (const Matrix& matrix : matrices_)
    memories_.push_back(ir_.Offset(memories_.back(), stages_ * matrix.layout.bytes()));
  if (has_mbarriers()) InitMbarriers();
}

const BulkSource* TileRing::BulkSourceOf(size_t matrix) const {
  if (groups_ == nullptr) return nullptr;
  const auto found = std::ranges::find(groups_->bulk_sources, matrix, &BulkSource::matrix);
  return found == groups_->bulk_sources.end() ? nullptr : &*found;
}

bool TileRing::threads_fill() const {
  return groups_ == nullptr || groups_->bulk_sources.size() < matrices_.size();
}

void TileRing::InitMbarriers() {
  ir_.Asm(".reg .s32 turns_taken;\n\tmov.s32 turns_taken, 0;", {}, {});
  emitter_.If(emitter_.graph().IsBelow(emitter_.thread(), 1), [&] {
    for (int64_t stage = 0; stage < stages_; ++stage) {
      InitMbarrier(Full(stage), 1);
      if (has_producer()) InitMbarrier(Empty(stage), groups_->consumer_threads() / kWarpSize);
    }
    FenceAsyncProxy(ir_);
  });
  ir_.Barrier();
}

void TileRing::SplitRoles(absl::FunctionRef<void()> produce, absl::FunctionRef<void()> consume) {
  warp_ = emitter_.Quotient(emitter_.thread(), kWarpSize);
  if (groups_ == nullptr) return consume();
  ir_.ShareRegistersAmong(groups_->resident_blocks);
  const int64_t consumer_warps = groups_->consumer_threads() / kWarpSize;
  const Value warp = FromLane(emitter_.EmitIndex(warp_), ir_.Integer(Type::kU32, 0));
  warp_ = emitter_.Variable(warp, consumer_warps);
  if (!has_producer()) return consume();
  emitter_.IfElse(
      emitter_.Wrap(Eq(warp, consumer_warps)),
      [&] {
        produce();
        return Values();
      },
      [&] {
        emitter_.KeepFirstThreads(groups_->consumer_threads());
        consume();
        return Values();
      });
}

Value TileRing::Announce(Value decision) const {
  if (!has_producer()) return decision;
  return BarrierAny(decision, {.number = 2, .threads = groups_->threads()});
}

// Phases go on from where the last pass has left them.
void TileRing::Enter(const Steps& steps) {
  steps_ = steps;
  if (!has_mbarriers()) return;
  const Value taken = ir_.Asm("mov.s32 $0, turns_taken;", {Type::kS32}, {})[0];
  shift_ = taken - steps.first;
  ir_.Asm("mov.s32 turns_taken, $0;", {}, {steps.last + shift_ + 1});
}

TileRing::Turn TileRing::TurnAt(Value number) const {
  const Index step = emitter_.Variable(number, options_.step_count);
  if (!has_mbarriers()) return {number, step, emitter_.Remainder(step, stages_)};
  const Value turn = ir_.Cast(number + shift_, Type::kU32);
  return {number, step, emitter_.Variable(ir_.Cast(turn % stages_, Type::kS32), stages_),
          turn / stages_ & 1};
}

SharedTile TileRing::TileAt(size_t matrix, const Index& stage) const {
  const TileLayout& layout = matrices_[matrix].layout;
  return {emitter_, layout, memories_[matrix], stage * (layout.bytes() / ByteWidth(layout.type))};
}

Value TileRing::Mbarrier(const Index& number) const {
  static_assert(Warpgroups::kMbarrierBytes == sizeof(uint64_t));
  return ir_.Address(emitter_.Element(memories_.back(), number, Type::kU64));
}

// By one thread.
void TileRing::StartCopies(const Turn& turn) {
  int64_t bytes = 0;
  for (const BulkSource& source : groups_->bulk_sources)
    bytes += source.lines * matrices_[source.matrix].layout.length * source.element_bytes;
  const Value full = Full(turn.stage);
  ArriveExpecting(full, bytes);
  for (const BulkSource& source : groups_->bulk_sources) {
    const Matrix& matrix = matrices_[source.matrix];
    const Value map = ir_.TensorMapAddress(&source - groups_->bulk_sources.data());
    Point point = matrix.corner(turn.step);
    Values corner;
    for (const Index& coordinate : source.coordinates)
      corner.push_back(emitter_.EmitIndex(point(coordinate)));
    const Value start = corner[0];
    for (int64_t first = 0; first < matrix.layout.length; first += source.panel_length) {
      corner[0] = start + first;
      CopyBox(ir_.Address(TileAt(source.matrix, turn.stage).Panel(first)), map, corner, full);
    }
  }
}

void TileRing::Produce(const Steps& steps) {
  Enter(steps);
  emitter_.If(emitter_.Wrap(ElectLane(ir_)), [&] {
    emitter_.DoWhile(
        {steps.first},
        [&](const Values& current) -> Values {
          const Turn turn = TurnAt(current[0]);
          AwaitPhase(Empty(turn.stage), turn.parity ^ 1);
          StartCopies(turn);
          return {current[0] + 1, Lt(current[0], steps.last)};
        },
        Unrolling::kNever);
  });
}

void TileRing::Fill(Value number) {
  const Turn turn = TurnAt(number);
  if (has_mbarriers()) {
    emitter_.If(emitter_.graph().IsBelow(warp_, 1),
                [&] { emitter_.If(emitter_.Wrap(ElectLane(ir_)), [&] { StartCopies(turn); }); });
  }
  for (size_t i = 0; i < matrices_.size(); ++i) {
    if (BulkSourceOf(i) != nullptr) continue;
    const auto source = [&](const Index& position, const Index& feature) {
      return matrices_[i].element(turn.step, position, feature);
    };
    TileAt(i, turn.stage).Fill(source, options_.chunks_in_flight);
  }
}

// With several steps' copies on their way, each step has a group of them, even an empty one.
void TileRing::FillIfDue(Value number) {
  emitter_.If(emitter_.Wrap(Le(number, steps_.last)), [&] { Fill(number); });
  if (threads_fill() && lead() > 1) ir_.Asm("cp.async.commit_group;", {}, {});
}

void TileRing::Refill() {
  if (!has_producer() && options_.step_count > 1) FillIfDue(current_.number + lead());
}

// Past the barrier, no warp still reads the stage that Refill writes.
void TileRing::AwaitTurn() {
  if (threads_fill()) {
    AwaitTiles(emitter_, lead() - 1);
  } else if (!has_producer()) {
    ir_.Barrier();
  }
  if (has_mbarriers()) AwaitPhase(Full(current_.stage), current_.parity);
}

void TileRing::Release() {
  WarpBarrier(ir_);  // One lane speaks for what all have read.
  Value is_due = ElectLane(ir_);
  if (options_.lags) is_due = is_due & Gt(current_.number, steps_.first);
  Arrive(is_due,
         Empty(emitter_.Remainder(current_.stage + (options_.lags ? stages_ - 1 : 0), stages_)));
}

Values TileRing::Consume(const Steps& steps, const Values& state, absl::FunctionRef<void()> prepare,
                         absl::FunctionRef<Values(const Index&, const Values&)> body) {
  Enter(steps);
  // The streams come first, as they are on their way while the others may have to be computed.
  if (!has_producer() && lead() == 1) {
    Fill(steps.first);
  } else if (!has_producer()) {
    Repeat(emitter_, lead(),
           [&](const Index& ahead) { FillIfDue(steps.first + emitter_.EmitIndex(ahead)); });
  }
  prepare();
  Values first = state;
  first.push_back(steps.first);
  Values last = emitter_.DoWhile(
      first,
      [&](Values current) {
        current_ = TurnAt(current.back());
        current.pop_back();
        AwaitTurn();
        current = body(current_.step, current);
        if (has_producer()) Release();
        current.insert(current.end(), {current_.number + 1, Lt(current_.number, steps.last)});
        return current;
      },
      groups_ != nullptr ? Unrolling::kNever : Unrolling::kAllowed);
  last.pop_back();
  return last;
}

}  // namespace hlod::codegen
