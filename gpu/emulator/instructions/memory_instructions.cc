// Loads, stores, atomics, fences and address conversions.
#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <optional>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/values.h"
#include "gpu/emulator/machine/grid.h"
#include "gpu/emulator/machine/memory.h"

namespace hlod::emulator {
namespace {

// The first input of a load, a store or an atomic is the address.

template <typename T>
void Load(Warp& warp, const Operation& operation, LaneMask lanes) {
  const MemoryAccess& access = operation.access;
  lanes &= access.lanes;
  const PerLane<uint64_t> addresses = Addresses(warp, operation.input(0), access.offset);
  PerLane<std::byte*> places;
  if (!Locate(warp, {operation.line, access, Use::kRead, lanes, addresses}, places)) return;
  for (int element = 0; element < access.elements; ++element) {
    PerLane<Storage<T>> values{};
    ForEachLane(lanes, [&](int lane) {
      T value;
      std::memcpy(&value, places[lane] + element * sizeof(T), sizeof(T));
      values[lane] = value;
    });
    warp.Write(operation.regs[element], values, lanes);
  }
  if (!access.strong || !warp.grid().program().publishes) return;
  ForEachLane(lanes, [&](int lane) {
    warp.block().ordering.Observe(warp.thread(lane), places[lane], access);
  });
}

template <typename T>
void Store(Warp& warp, const Operation& operation, LaneMask lanes) {
  const MemoryAccess& access = operation.access;
  lanes &= access.lanes;
  const PerLane<uint64_t> addresses = Addresses(warp, operation.input(0), access.offset);
  PerLane<std::byte*> places;
  if (!Locate(warp, {operation.line, access, Use::kWrite, lanes, addresses}, places)) return;
  for (int element = 0; element < access.elements; ++element) {
    const auto* values = warp.Lanes<Storage<T>>(operation.input(1 + element));
    ForEachLane(lanes, [&](int lane) {
      const T value = values[lane];
      std::memcpy(places[lane] + element * sizeof(T), &value, sizeof(T));
    });
  }
  if (!access.strong || !warp.grid().program().publishes) return;
  ForEachLane(lanes, [&](int lane) {
    warp.block().ordering.Publish(warp.thread(lane), places[lane], access, false);
  });
}

// After the address come a value for each element, or the two of a compare-and-swap.
void Atomic(Warp& warp, const Operation& operation, LaneMask lanes) {
  const MemoryAccess& access = operation.access;
  const PerLane<uint64_t> addresses = Addresses(warp, operation.input(0), access.offset);
  const Request request{operation.line, access, Use::kUpdate, lanes, addresses};
  PerLane<std::byte*> places;
  if (!Locate(warp, request, places)) return;
  for (int element = 0; element < access.elements; ++element) {
    PerLane<uint64_t> olds{};
    ForEachLane(lanes, [&](int lane) {
      std::byte* place = places[lane] + element * access.element_bytes;
      uint64_t& old = olds[lane];
      std::memcpy(&old, place, access.element_bytes);
      const uint64_t operand = warp.Lane(operation.input(1 + element), lane);
      const uint64_t updated = !access.swaps    ? access.update(old, operand)
                               : old == operand ? warp.Lane(operation.input(2), lane)
                                                : old;
      if (updated == old) return;
      if (access.swaps) CheckSwap(warp, request, lane, updated ^ old);
      std::memcpy(place, &updated, access.element_bytes);
      warp.grid().NoteProgress();
    });
    if (operation.output_count == 0) continue;
    if (const Reg output = operation.regs[element]; output.wide) {
      warp.Write(output, olds, lanes);
    } else {
      PerLane<uint32_t> narrow;
      std::ranges::copy(olds, narrow.begin());
      warp.Write(output, narrow, lanes);
    }
  }
  if (!warp.grid().program().publishes) return;
  ForEachLane(lanes, [&](int lane) {
    Ordering& ordering = warp.block().ordering;
    // A `red` reads nothing, so it cannot acquire.
    if (operation.output_count != 0) ordering.Observe(warp.thread(lane), places[lane], access);
    ordering.Publish(warp.thread(lane), places[lane], access, true);
  });
}

void Fence(Warp& warp, const Operation& operation, LaneMask lanes) {
  ForEachLane(lanes,
              [&](int lane) { warp.block().ordering.Fence(warp.thread(lane), operation.access); });
}

void TakeSemantics(Decoder& d, MemoryAccess& access) {
  enum { kRelaxed, kVolatile, kAcquire, kRelease, kAcquireRelease, kSequential };
  const int order = d.TakeOneOf({"relaxed", "volatile", "acquire", "release", "acq_rel", "sc"});
  access.strong |= order >= 0;
  access.acquires = order == kAcquire || order >= kAcquireRelease;
  access.releases = order >= kRelease;
  // There are no clusters, so a cluster is one block.
  access.block_scope = d.TakeOneOf({"gpu", "sys", "cta", "cluster"}) >= 2;
  d.builder().program().publishes |= access.acquires || access.releases;
  if (!access.strong) return;
  d.builder().program().communicates = true;
  d.builder().segment().flow = Flow::kYield;
}

void TakeCacheHints(Decoder& d) {
  d.TakeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.TakeOneOf({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
               "L1::no_allocate"});
  d.TakeOneOf({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  d.TakeOneOf({"L2::64B", "L2::128B", "L2::256B"});
}

// Takes the space, the semantics, the vector length and the type.
DataType TakeAccess(Decoder& d, MemoryAccess& access) {
  DataType type = d.TakeType();
  access.space = TakeSpace(d);
  access.elements = 1 << (d.TakeOneOf({"v2", "v4", "v8"}) + 1);
  access.element_bytes = type.total_bits() / 8;
  if (type.kind == DataType::kPred || access.bytes() > 32) {
    d.Refuse("it does not take this type");
    access.element_bytes = 4;
    type = kB32;
  }
  TakeSemantics(d, access);
  return type;
}

// Every warp starts by loading its buffers' addresses, which needs no check once it is decoded.
void LoadPointer(Warp& warp, const Operation& operation, LaneMask lanes) {
  uint64_t pointer = 0;
  std::memcpy(&pointer, warp.grid().parameters() + operation.access.offset, sizeof pointer);
  PerLane<uint64_t> pointers;
  pointers.fill(pointer);
  warp.Write(operation.regs[0], pointers, lanes);
}

// The offset among the parameters, if `address` is the constant address of a pointer there.
std::optional<uint64_t> PointerOffset(const Program& program, const Term& address) {
  if (address.kind != Term::kVariable || address.space != Space::kParam) return std::nullopt;
  const std::vector<Variable>& parameters = program.layout(Space::kParam).variables;
  const uint64_t index = address.value >> WindowBits(Space::kParam);
  if (index >= parameters.size() || address.value % sizeof(uint64_t) != 0) return std::nullopt;
  const uint64_t offset = address.value - parameters[index].address;
  if (offset >= parameters[index].bytes / sizeof(uint64_t) * sizeof(uint64_t)) return std::nullopt;
  return parameters[index].offset + offset;
}

// The scalar access to `bytes` bytes at `offset` within a wider one.
MemoryAccess PartOf(MemoryAccess access, int offset, int bytes) {
  access.offset += offset;
  access.elements = 1;
  access.element_bytes = bytes;
  return access;
}

// LLVM widens a load over gaps and up to a whole vector, and says which bytes it wanted. The others
// may be undefined or someone else's, so they are not read.
Regs LoadUsedBytes(Decoder& d, const MemoryAccess& access, Reg address) {
  const auto is_used = [&](int offset, int bytes) {
    return (~d.used_bytes() >> offset & LowBits(bytes)) == 0;
  };
  if (is_used(0, access.bytes())) return EmitLoad(d, access, address);
  Regs values;
  for (int offset = 0; offset < access.bytes(); offset += access.element_bytes) {
    const int step = is_used(offset, access.element_bytes) ? access.element_bytes : 1;
    Regs parts;
    for (int at = offset; at < offset + access.element_bytes; at += step) {
      parts.push_back(is_used(at, step) ? EmitLoad(d, PartOf(access, at, step), address)[0]
                                        : d.Constant(0));
    }
    values.push_back(Pack(d, parts, 8 * step));
  }
  return values;
}

void DecodeLoad(Decoder& d) {
  MemoryAccess access;
  const DataType type = TakeAccess(d, access);
  d.Take("weak");
  access.non_coherent = d.Take("nc") || d.opcode() == "ldu";
  TakeCacheHints(d);
  const Reg address = Address(d, 1, access);
  const std::optional<uint64_t> offset =
      PointerOffset(d.builder().program(), d.operand(1).terms[0]);
  if (!offset || !type.wide() || access.elements != 1) {
    return d.SetAll(0, type, LoadUsedBytes(d, access, address), Fit::kAtLeast);
  }
  const Reg pointer = d.Temporary(true);
  d.Emit(LoadPointer, {&pointer, 1}, {}).access.offset = *offset;
  d.Set(0, type, pointer);
}

void DecodeStore(Decoder& d) {
  MemoryAccess access;
  const DataType type = TakeAccess(d, access);
  d.Take("weak");
  TakeCacheHints(d);
  const Reg address = Address(d, 0, access);
  const std::span<const Term> terms = d.Terms(1, access.elements);
  if (std::ranges::count(terms, "_", &Term::text) == 0) {
    return EmitStore(d, access, address, d.Sources(1, access.elements, type, Fit::kAtLeast));
  }
  for (int i = 0; i < access.elements; ++i) {
    if (terms[i].text == "_") continue;
    EmitStore(d, PartOf(access, i * access.element_bytes, access.element_bytes), address,
              {d.Source(terms[i], type, Fit::kAtLeast)});
  }
}

using Update = decltype(MemoryAccess::update);

template <typename T, typename Function>
uint64_t UpdateAs(uint64_t old, uint64_t operand) {
  const auto value = [](uint64_t bits) { return std::bit_cast<T>(static_cast<Storage<T>>(bits)); };
  return ToStorage<T>(Function{}(value(old), value(operand)));
}

template <typename Function>
Update IntegerUpdate(DataType type, Function) {
  if (type.is_signed())
    return type.wide() ? UpdateAs<int64_t, Function> : UpdateAs<int32_t, Function>;
  return type.wide() ? UpdateAs<uint64_t, Function> : UpdateAs<uint32_t, Function>;
}

// Of both halves of a word. For a single f16 or bf16, the upper half is 0 + 0.
template <float (*kWiden)(uint32_t), uint32_t (*kRound)(float)>
uint64_t AddHalves(uint64_t old, uint64_t operand) {
  const auto sum = [&](int shift) {
    return kRound(kWiden(old >> shift & 0xffff) + kWiden(operand >> shift & 0xffff)) << shift;
  };
  return sum(0) | sum(16);
}

Update FloatAddition(Decoder& d, DataType type, Space space) {
  if (type.bits == 16) {
    d.Require("noftz");
    return type.format == kF16 ? AddHalves<FromF16, ToF16> : AddHalves<FromBF16, ToBF16>;
  }
  d.RefuseUnless(type.count == 1 && (type.format == kF32 || type.format == kF64));
  if (type.wide()) return UpdateAs<double, std::plus<>>;
  // The hardware for global memory flushes subnormals; shared memory has a loop that does not.
  const auto exact = [](float a, float b) { return CanonicalNan(a + b); };
  const auto flushing = [](float a, float b) {
    return CanonicalNan(FlushSubnormal(FlushSubnormal(a) + FlushSubnormal(b)));
  };
  return space == Space::kShared ? UpdateAs<float, decltype(exact)>
                                 : UpdateAs<float, decltype(flushing)>;
}

Update TakeUpdate(Decoder& d, DataType type, Space space) {
  if (type.is_float()) {
    d.Require("add");
    return FloatAddition(d, type, space);
  }
  d.RefuseUnless(type.bits >= 32, "it does not take this type");
  const DataType bits{.bits = type.bits};
  const Update updates[] = {
      IntegerUpdate(bits, [](auto a, auto b) { return ToStorage(a) + ToStorage(b); }),
      IntegerUpdate(type, [](auto a, auto b) { return std::min(a, b); }),
      IntegerUpdate(type, [](auto a, auto b) { return std::max(a, b); }),
      [](uint64_t a, uint64_t b) { return a & b; },
      [](uint64_t a, uint64_t b) { return a | b; },
      [](uint64_t a, uint64_t b) { return a ^ b; },
      [](uint64_t, uint64_t b) { return b; },
      [](uint64_t a, uint64_t b) { return a >= b ? 0 : a + 1; },
      [](uint64_t a, uint64_t b) { return a == 0 || a > b ? b : a - 1; },
  };
  return updates[d.RequireOneOf({"add", "min", "max", "and", "or", "xor", "exch", "inc", "dec"})];
}

// atom, and red, which has no result.
void DecodeAtomic(Decoder& d) {
  const bool has_result = d.opcode() == "atom";
  MemoryAccess access{.strong = true};
  const DataType type = TakeAccess(d, access);
  access.swaps = has_result && access.elements == 1 && d.Take("cas");
  if (!access.swaps) access.update = TakeUpdate(d, type, access.space);
  Regs inputs = {Address(d, has_result, access)};
  for (const Reg value : d.Sources(has_result + 1, access.elements, type)) inputs.push_back(value);
  if (access.swaps) inputs.push_back(d.Source(3, type));
  const Regs olds = d.Temporaries(has_result ? access.elements : 0, type.wide());
  d.Emit(Atomic, olds, inputs).access = access;
  if (has_result) d.SetAll(0, type, olds);
}

void FenceAsyncProxy(Warp& warp, const Operation&, LaneMask lanes) {
  warp.block().async_proxy.Fence(warp.block().ordering, warp.index(), lanes);
}

void DecodeFence(Decoder& d) {
  if (d.Take("proxy")) {
    d.Require("async");
    d.Take("shared::cta");
    d.Emit(FenceAsyncProxy, {}, {});
    return;
  }
  MemoryAccess access;
  d.Take("gl");
  TakeSemantics(d, access);
  if (!access.strong) access.acquires = access.releases = true;
  d.builder().program().publishes = true;
  d.Emit(Fence, {}, {}).access = access;
}

void DecodeConvertAddress(Decoder& d) {
  const bool from_generic = d.Take("to");
  const Space space = TakeSpace(d);
  d.RefuseUnless(space != Space::kGeneric, "it needs a state space");
  d.Require("u64");
  const uint64_t shift = from_generic ? -GenericBase(space) : GenericBase(space);
  const Reg address = d.Source(1, kB64);
  d.Set(0, kB64, shift == 0 ? address : Add(d, address, d.Constant(shift, true)));
}

void DecodePrefetch(Decoder& d) {
  MemoryAccess access{.space = TakeSpace(d)};
  d.RequireOneOf({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
  Address(d, 0, access);
}

constexpr InstructionInfo kInstructions[] = {
    {"atom", DecodeAtomic},       {"cvta", DecodeConvertAddress},
    {"fence", DecodeFence},       {"ld", DecodeLoad},
    {"ldu", DecodeLoad},          {"membar", DecodeFence},
    {"prefetch", DecodePrefetch}, {"red", DecodeAtomic},
    {"st", DecodeStore},
};

// By the base-2 logarithm of the element's size.
constexpr Handler kLoads[] = {Load<uint8_t>, Load<uint16_t>, Load<uint32_t>, Load<uint64_t>};
constexpr Handler kStores[] = {Store<uint8_t>, Store<uint16_t>, Store<uint32_t>, Store<uint64_t>};

}  // namespace

std::span<const InstructionInfo> MemoryInstructions() { return kInstructions; }

Space TakeSpace(Decoder& d) {
  constexpr Space kSpaces[] = {Space::kGeneric, Space::kGlobal, Space::kParam, Space::kShared,
                               Space::kShared,  Space::kLocal,  Space::kConst, Space::kParam};
  return kSpaces[1 + d.TakeOneOf({"global", "param", "shared", "shared::cta", "local", "const",
                                  "param::entry"})];
}

Reg Address(Decoder& d, int index, MemoryAccess& access) {
  const Operand& operand = d.operand(index);
  d.RefuseUnless(operand.form == Operand::kAddress && operand.terms.size() == 1,
                 "an address goes in brackets");
  Term base = operand.terms[0];
  access.offset = operand.offset;
  if (base.kind == Term::kVariable && access.space == Space::kGeneric) {
    base.value += GenericBase(base.space);
  } else if (base.kind == Term::kVariable) {
    d.RefuseUnless(base.space == access.space, "the variable is in another state space");
  }
  return d.Source(base, base.bits == 32 ? kB32 : kB64);
}

Regs EmitLoad(Decoder& d, const MemoryAccess& access, Reg address) {
  Regs values = d.Temporaries(access.elements, access.element_bytes == 8);
  d.Emit(kLoads[std::countr_zero(access.element_bytes)], values, {&address, 1}).access = access;
  return values;
}

void EmitStore(Decoder& d, const MemoryAccess& access, Reg address, Regs values) {
  values.insert(values.begin(), address);
  d.Emit(kStores[std::countr_zero(access.element_bytes)], {}, values).access = access;
}

void MarkFirstGuesses(Program& program) {
  if (!program.communicates) return;
  const auto address = [](const Operation& operation) {
    return std::tuple(std::bit_cast<uint32_t>(operation.input(0)), operation.access.offset,
                      operation.access.bytes());
  };
  absl::flat_hash_set<std::tuple<uint32_t, int64_t, int>> swapped;
  for (const Operation& operation : program.operations) {
    if (operation.access.swaps) swapped.insert(address(operation));
  }
  for (Operation& operation : program.operations) {
    if (std::ranges::count(kLoads, operation.handler) != 0 &&
        swapped.contains(address(operation))) {
      operation.access.swaps = true;
    }
  }
}

}  // namespace hlod::emulator
