// What the radix schedules share: a tile of a row, and its stable sort by one digit. Everything is
// a loop over shared memory, so that neither the code nor the registers grow with the tile.
#pragma once

#include <cstdint>
#include <vector>

#include <absl/functional/function_ref.h>

#include "compiler/kernel/order_schedules.h"
#include "gpu/codegen/emitter/emitter.h"

namespace hlod::codegen {

// An array in shared memory.
struct SharedSpan {
  Pointer At(const Index& index) const { return emitter->Element(base, index, type); }
  Value Read(const Index& index) const { return emitter->ir().Load(At(index), type); }
  void Write(const Index& index, Value value) const { emitter->ir().Store(At(index), value); }
  SharedSpan From(const Index& index) const { return {emitter, At(index), type}; }

  Emitter* emitter;
  Pointer base;
  Type type;
};

// Hands out the kernel's dynamic shared memory.
class SharedSpace {
 public:
  explicit SharedSpace(Emitter& emitter) : emitter_(emitter), next_(emitter.ir().DynamicShared()) {}

  // The array's size is a multiple of 16 bytes.
  SharedSpan Take(Type type, int64_t length);

 private:
  Emitter& emitter_;
  Pointer next_;
};

// The slots of a tile are the places of a row from `first` on, and may run past its end.
struct RowTile {
  int64_t size() const { return items * emitter.kernel().threads; }
  Point::Coordinate PlaceOf(const Index& slot) const { return emitter.Below(first + slot, length); }
  Point At(Point::Coordinate place) const { return emitter.At({{row}, std::move(place), {0}}); }
  // Evaluates the nodes at every slot.
  void Load(const std::vector<NodeId>& nodes,
            absl::FunctionRef<void(const Index& slot, const Values&)> use) const;
  // Slots past the end get the largest key, which keeps them at the end.
  Value PaddedKey(const Index& slot, Value key) const;

  Emitter& emitter;
  Index row;
  Index first;
  int64_t length;
  int64_t items;
};

// A counter for each warp and digit, and a total for each digit.
class DigitCounters {
 public:
  DigitCounters(Emitter& emitter, SharedSpace& space);

  void Clear() const;
  void Count(Value digit) const;
  // Waits for all warps to have counted, and sets the totals. A warp's counters then say what the
  // warps before it have counted.
  void AddUp() const;
  // Makes the calling warp add to each of `offsets` the totals of all lower digits.
  void AddLowerTotals(const SharedSpan& offsets) const;

  struct Entry {
    Value place;
    Value digit;
  };
  // Writes the places of `items` entries for each thread to `sorted`, in the order of their digits.
  void Sort(int64_t items, absl::FunctionRef<Entry(const Index& slot)> entry,
            const SharedSpan& sorted) const;

  const SharedSpan& totals() const { return totals_; }
  // After a sort: where each digit's places end.
  SharedSpan ends() const { return counters_.From((warps_ - 1) * kRadixDigits); }

 private:
  SharedSpan OwnCounters() const { return counters_.From(warp_ * kRadixDigits); }
  Pointer OwnCounter(Value digit) const;
  Value Rank(Value digit) const;

  Emitter& emitter_;
  IrBuilder& ir_;
  const int64_t warps_;
  const Index warp_;
  const Index lane_;
  const SharedSpan counters_;
  const SharedSpan totals_;
};

}  // namespace hlod::codegen
