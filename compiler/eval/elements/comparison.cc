// The loops of compare and select.
#include <functional>
#include <type_traits>
#include <utility>

#include "compiler/eval/elements/arithmetic.h"
#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"

namespace hlod::eval {
namespace {

// Compares what `Key` makes of each element.
template <typename T, typename Key>
ArithmeticLoop Compare(Direction direction, Key) {
  const auto loop = []<typename Relation>(Relation) {
    return LoopOf<T, 2>([](T a, T b, const LoopOptions& options) -> uint8_t {
      return Relation{}(Key{}(a, options), Key{}(b, options));
    });
  };
  const ArithmeticLoop by_direction[] = {loop(std::equal_to()),      loop(std::not_equal_to()),
                                         loop(std::greater_equal()), loop(std::greater()),
                                         loop(std::less_equal()),    loop(std::less())};
  return by_direction[static_cast<int>(direction)];
}

template <typename Word>
void Select(const LoopInputs& in, void* out, int64_t count, const LoopOptions&) {
  const auto* chosen = static_cast<const uint8_t*>(in[0]);
  const auto* on_true = static_cast<const Word*>(in[1]);
  const auto* on_false = static_cast<const Word*>(in[2]);
  for (int64_t i = 0; i < count; ++i) {
    // Reading both lets the compiler do without a branch.
    const Word a = on_true[i];
    const Word b = on_false[i];
    static_cast<Word*>(out)[i] = chosen[i] != 0 ? a : b;
  }
}

}  // namespace

ArithmeticLoop CompareLoop(Direction direction, Type compute) {
  const auto itself = [](auto x, const LoopOptions&) { return x; };
  switch (compute) {
    case Type::kS32:
      return Compare<int32_t>(direction, itself);
    case Type::kU32:
      return Compare<uint32_t>(direction, itself);
    case Type::kS64:
      return Compare<int64_t>(direction, itself);
    case Type::kU64:
      return Compare<uint64_t>(direction, itself);
    case Type::kF32:
      return Compare<float>(direction, itself);
    case Type::kF64:
      return Compare<double>(direction, itself);
    default:
      return Compare<Complex>(
          direction, [](Complex z, const LoopOptions&) { return std::pair(z.real(), z.imag()); });
  }
}

ArithmeticLoop TotalOrderLoop(Direction direction) {
  return Compare<uint64_t>(direction, [](uint64_t bits, const LoopOptions& options) {
    return TotalOrderKey(bits, *options.stored);
  });
}

ArithmeticLoop SelectLoop(int width) {
  return WithWord(width, []<typename Word>(Word) -> ArithmeticLoop { return Select<Word>; });
}

}  // namespace hlod::eval
