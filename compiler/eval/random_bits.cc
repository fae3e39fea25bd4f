// The counter-based generators Threefry-2x32 and Philox-4x32, laid out over arrays as XLA does.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/ops.h"

namespace hlod::eval {
namespace {

using Pair = std::array<uint32_t, 2>;
using Quad = std::array<uint32_t, 4>;

Pair Halves(uint64_t x) { return std::bit_cast<Pair>(x); }

Pair ThreeFry(Pair key, Pair x) {
  constexpr std::array<std::array<int, 4>, 2> kRotations = {{{13, 15, 26, 6}, {17, 29, 16, 24}}};
  const std::array<uint32_t, 3> keys = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
  x = {x[0] + keys[0], x[1] + keys[1]};
  for (uint32_t group = 1; group <= 5; ++group) {
    for (const int rotation : kRotations[(group - 1) % 2]) {
      x[0] += x[1];
      x[1] = std::rotl(x[1], rotation) ^ x[0];
    }
    x = {x[0] + keys[group % 3], x[1] + keys[(group + 1) % 3] + group};
  }
  return x;
}

Quad Philox(Pair key, Quad x) {
  for (int round = 0; round < 10; ++round) {
    const Pair first = Halves(uint64_t{0xD2511F53} * x[0]);
    const Pair second = Halves(uint64_t{0xCD9E8D57} * x[2]);
    x = {second[1] ^ x[1] ^ key[0], second[0], first[1] ^ x[3] ^ key[1], first[0]};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return x;
}

// The two words of a block go to neighbours along the first even dimension, or else the longest.
void FillThreeFry32(std::span<uint64_t> state, Dims dims, std::span<uint32_t> out) {
  if (dims.empty()) dims = {1};
  auto split = std::ranges::find_if(dims, [](int64_t size) { return size % 2 == 0; });
  if (split == dims.end()) split = std::ranges::max_element(dims);
  const int64_t inner = Product({split + 1, dims.end()});
  for (int64_t start = 0; start < std::ssize(out); start += *split * inner) {
    for (int64_t i = 0; i < *split; i += 2) {
      for (int64_t j = 0; j < inner; ++j) {
        const Pair block = ThreeFry(Halves(state[0]), Halves(state[1]++));
        out[start + i * inner + j] = block[0];
        if (i + 1 < *split) out[start + (i + 1) * inner + j] = block[1];
      }
    }
  }
}

void FillThreeFry64(std::span<uint64_t> state, std::span<uint64_t> out) {
  for (uint64_t& value : out) {
    value = std::bit_cast<uint64_t>(ThreeFry(Halves(state[0]), Halves(state[1]++)));
  }
}

void FillPhilox(std::span<uint64_t> state, std::span<uint32_t> out) {
  const bool stores_high_half = state.size() > 2;
  unsigned __int128 counter = state[stores_high_half ? 2 : 0];
  counter = counter << 64 | state[1];
  for (size_t start = 0; start < out.size(); start += 4) {
    const Quad block = Philox(Halves(state[0]), std::bit_cast<Quad>(counter++));
    std::copy_n(block.begin(), std::min(block.size(), out.size() - start), &out[start]);
  }
  state[1] = counter;
  if (stores_high_half) state[2] = counter >> 64;
}

}  // namespace

StatusOr<Literal> EvalRngBitGenerator(Operation& op) {
  const Shape& shape = *Leaves(op.instruction.shape).back();
  Literal state = std::move(op.operands[0]);
  if (state.bytes().size() < 2 * sizeof(uint64_t) || BitWidth(shape.type) > 64) {
    return Unimplemented("no generator makes {} from a state of {}", Name(shape.type),
                         ToString(state.shape()));
  }
  const bool is_wide = BitWidth(shape.type) == 64;
  RETURN_IF_ERROR(op.budget().Fit(8.0 * shape.element_count()));
  Literal bits = Literal::Uninitialized(is_wide ? Type::kU64 : Type::kU32, shape.dims);
  const std::span words = state.mutable_data<uint64_t>();
  if (op.instruction.attributes.as<RngAlgorithm>(Attr::kAlgorithm) != RngAlgorithm::kThreeFry) {
    FillPhilox(words, bits.mutable_data<uint32_t>());
  } else if (is_wide) {
    FillThreeFry64(words, bits.mutable_data<uint64_t>());
  } else {
    FillThreeFry32(words, shape.dims, bits.mutable_data<uint32_t>());
  }
  bits = Convert(bits, UnsignedOfWidth(std::bit_floor<unsigned>(BitWidth(shape.type))))
             .Reinterpret(shape.type, shape.dims);
  return op.instruction.shape.is_tuple() ? Literal::Tuple({state, bits}) : bits;
}

// (key 0, key 1, x 0, x 1) gives (y 0, y 1), element by element.
StatusOr<Literal> EvalThreeFryCall(Operation& op) {
  const auto fits = [&](const Literal& operand) {
    return operand.type() == Type::kU32 && operand.dims() == op.operands[0].dims();
  };
  if (op.operands.size() != 4 || !std::ranges::all_of(op.operands, fits)) {
    return InvalidArgument("Threefry takes four u32 arrays of one shape");
  }
  const auto in = [&](int operand) { return op.operands[operand].data<uint32_t>(); };
  const std::span first = op.operands[2].mutable_data<uint32_t>();
  const std::span second = op.operands[3].mutable_data<uint32_t>();
  for (size_t i = 0; i < first.size(); ++i) {
    const Pair block = ThreeFry({in(0)[i], in(1)[i]}, {first[i], second[i]});
    first[i] = block[0];
    second[i] = block[1];
  }
  return Literal::Tuple({op.operands[2], op.operands[3]});
}

}  // namespace hlod::eval
