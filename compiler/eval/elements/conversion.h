// Conversions between element types. Arithmetic is written for seven compute types only; every
// other type is widened to one of them, exactly, and rounded back.
#pragma once

#include <complex>
#include <cstdint>

#include "compiler/hlo/literal.h"
#include "compiler/hlo/type.h"

namespace hlod::eval {

using Complex = std::complex<double>;

// Elements are converted and computed this many at a time, so that they stay in the first cache.
inline constexpr int64_t kBlock = 256;

// Room for a block of any type.
struct BlockBuffer {
  alignas(32) char bytes[kBlock * sizeof(Complex)];
};

// s32, u32, s64, u64, f32, f64 or c128: the first that holds every value of `type`.
Type EvaluationType(Type type);

// Converts elements as `convert` does.
class Conversion {
 public:
  using Loop = void (*)(const void* in, void* out, int64_t count, const TypeInfo& stored);

  Conversion() = default;
  Conversion(Type from, Type to);

  bool is_identity() const { return widen_ == nullptr && narrow_ == nullptr; }
  // `count` is at most kBlock. `in` may equal `out` if the types are of one width.
  void Run(const void* in, void* out, int64_t count) const;

 private:
  const TypeInfo* from_ = &Info(Type::kU8);
  const TypeInfo* to_ = from_;
  Loop widen_ = nullptr;
  Loop narrow_ = nullptr;
};

Literal Convert(const Literal& array, Type type);

}  // namespace hlod::eval
