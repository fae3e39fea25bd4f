// Makes an operation out of a function of one lane's values:
//   Reg sum = Apply<float, float>(d, [](float a, float b) { return a + b; }, x, y);
// The function runs for all 32 lanes, active or not, so it must be defined for every input.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "gpu/emulator/instructions/decoder.h"
#include "gpu/emulator/machine/warp.h"

// The baseline x86-64 has neither fused multiply-add nor wide vectors.
#if defined(__x86_64__)
#define HLOD_CLONE_FOR_FMA __attribute__((target_clones("fma", "default")))
#else
#define HLOD_CLONE_FOR_FMA
#endif

namespace hlod::emulator {

template <typename T>
using Storage = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
Storage<T> ToStorage(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value;
  } else {
    return std::bit_cast<Storage<T>>(value);
  }
}

template <typename Function, typename... Args>
void Lanewise(Warp& warp, const Operation& operation, LaneMask lanes) {
  using Result = Storage<std::invoke_result_t<Function, Args...>>;
  const auto run = [&](const Storage<Args>*... inputs) {
    PerLane<Result> results;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      results[lane] = ToStorage(Function{}(std::bit_cast<Args>(inputs[lane])...));
    }
    warp.Write(operation.regs[0], results, lanes);
  };
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    run(warp.Lanes<Storage<Args>>(operation.regs[1 + kIndex])...);
  }(std::index_sequence_for<Args...>{});
}

template <typename... Args, typename Function, typename... Inputs>
Reg Apply(Decoder& d, Function, Inputs... inputs) {
  static_assert(sizeof...(Args) == sizeof...(Inputs));
  constexpr bool kWide = sizeof(std::invoke_result_t<Function, Args...>) == 8;
  return d.Compute(Lanewise<Function, Args...>, kWide, {inputs...});
}

// The forms below are for arguments of one type. All but the first pick it by the first's width.

template <typename T, typename Function, typename... Inputs>
Reg ApplyAs(Decoder& d, Function function, Inputs... inputs) {
  return Apply<std::conditional_t<true, T, Inputs>...>(d, function, inputs...);
}

template <typename Function, typename... Inputs>
Reg ApplyUnsigned(Decoder& d, Function function, Reg first, Inputs... rest) {
  return first.wide ? ApplyAs<uint64_t>(d, function, first, rest...)
                    : ApplyAs<uint32_t>(d, function, first, rest...);
}

template <typename Function, typename... Inputs>
Reg ApplySigned(Decoder& d, Function function, Reg first, Inputs... rest) {
  return first.wide ? ApplyAs<int64_t>(d, function, first, rest...)
                    : ApplyAs<int32_t>(d, function, first, rest...);
}

template <typename Function, typename... Inputs>
Reg ApplyInteger(Decoder& d, DataType type, Function function, Inputs... inputs) {
  return type.is_signed() ? ApplySigned(d, function, inputs...)
                          : ApplyUnsigned(d, function, inputs...);
}

template <typename Function, typename... Inputs>
Reg ApplyFloat(Decoder& d, Function function, Reg first, Inputs... rest) {
  return first.wide ? ApplyAs<double>(d, function, first, rest...)
                    : ApplyAs<float>(d, function, first, rest...);
}

}  // namespace hlod::emulator
