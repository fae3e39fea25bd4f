// sort and topk. Every sort is stable. A comparator that orders by one key gets a radix sort; any
// other gets a merge sort, which ends whatever the comparator answers.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "compiler/eval/element_function.h"
#include "compiler/eval/elements/arithmetic.h"
#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/eval/ops.h"

namespace hlod::eval {
namespace {

// What sorting needs beside the arrays, for each element.
constexpr double kScratchBytes = 32;

// Unsigned numbers that ascend as the elements do; floats are in total order.
Literal OrderKeys(const Literal& array, bool descending) {
  const TypeInfo& type = Info(array.type());
  Literal keys = Convert(array.Reinterpret(UnsignedOfWidth(8 * ByteWidth(type.type)), array.dims()),
                         Type::kU64);
  const uint64_t sign = type.kind == TypeKind::kSigned ? uint64_t{1} << (type.bits - 1) : 0;
  const uint64_t flip = descending ? ~uint64_t{0} >> (64 - type.bits) : 0;
  for (uint64_t& key : keys.mutable_data<uint64_t>()) {
    key = (type.kind == TypeKind::kFloat ? TotalOrderKey(key, type) : key ^ sign) ^ flip;
  }
  return keys;
}

// Sorts the first `k` of `positions` by their keys, and ties by position.
void PartialSort(const uint64_t* keys, std::span<int64_t> positions, int64_t k) {
  const auto before = [keys](int64_t a, int64_t b) {
    return std::pair(keys[a], a) < std::pair(keys[b], b);
  };
  std::nth_element(positions.begin(), positions.begin() + k, positions.end(), before);
  std::sort(positions.begin(), positions.begin() + k, before);
}

// Sorts `keys`, which have `bits` bits, and `positions` with them.
Status RadixSort(std::span<uint64_t> keys, std::span<int64_t> positions, int bits, Budget& budget) {
  constexpr int kDigitBits = 8;
  constexpr uint64_t kDigits = 1 << kDigitBits;
  Literal key_scratch = Literal::Uninitialized(Type::kU64, {std::ssize(keys)});
  Literal position_scratch = Literal::Uninitialized(Type::kS64, {std::ssize(keys)});
  const std::span<int64_t> result = positions;
  std::span<uint64_t> next_keys = key_scratch.mutable_data<uint64_t>();
  std::span<int64_t> next_positions = position_scratch.mutable_data<int64_t>();
  for (int shift = 0; shift < bits; shift += kDigitBits) {
    RETURN_IF_ERROR(budget.Spend(keys.size()));
    std::array<size_t, kDigits> places = {};
    for (const uint64_t key : keys) ++places[(key >> shift) % kDigits];
    if (std::ranges::max(places) == keys.size()) continue;
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (size_t i = 0; i < keys.size(); ++i) {
      const size_t place = places[(keys[i] >> shift) % kDigits]++;
      next_keys[place] = keys[i];
      next_positions[place] = positions[i];
    }
    std::swap(keys, next_keys);
    std::swap(positions, next_positions);
  }
  if (positions.data() != result.data()) std::ranges::copy(positions, result.begin());
  return OkStatus();
}

// The positions of the elements in sorted order, each row of `length` by itself.
StatusOr<Dims> OrderByKeys(const Literal& array, bool descending, int64_t length, Budget& budget) {
  constexpr int64_t kShortRow = 64;
  Literal keys = OrderKeys(array, descending);
  const std::span<uint64_t> all_keys = keys.mutable_data<uint64_t>();
  Dims order = Iota(array.element_count());
  for (int64_t start = 0; start < std::ssize(order); start += length) {
    const std::span row = std::span(order).subspan(start, length);
    if (length <= kShortRow) {
      RETURN_IF_ERROR(budget.Spend(length));
      PartialSort(all_keys.data(), row, length);
    } else {
      RETURN_IF_ERROR(
          RadixSort(all_keys.subspan(start, length), row, BitWidth(array.type()), budget));
    }
  }
  return order;
}

// Whether `right` does with the odd parameters what `left` does with the even ones.
bool Mirrors(const Instruction* left, const Instruction* right) {
  using Pair = std::pair<const Instruction*, const Instruction*>;
  std::vector<Pair> pending = {{left, right}};
  absl::flat_hash_set<Pair> seen;
  while (!pending.empty()) {
    const auto [a, b] = pending.back();
    pending.pop_back();
    if (!seen.emplace(a, b).second) continue;
    if (a->opcode != b->opcode || !Compatible(a->shape, b->shape)) return false;
    if (a->opcode == Opcode::kParameter) {
      const int64_t number = a->integer(Attr::kIndex);
      if (number % 2 != 0 || b->integer(Attr::kIndex) != number + 1) return false;
      continue;
    }
    if (a->attributes != b->attributes || a->called != b->called ||
        a->operands.size() != b->operands.size()) {
      return false;
    }
    if (a->opcode == Opcode::kConstant &&
        (!a->literal || !b->literal || *a->literal != *b->literal)) {
      return false;
    }
    for (size_t i = 0; i < a->operands.size(); ++i)
      pending.emplace_back(a->operands[i], b->operands[i]);
  }
  return true;
}

// Floats under an ordinary comparison, made ready for total order. NaN has no place in it.
std::optional<Literal> WithoutSignedZeros(const Literal& floats) {
  Literal keys = Convert(floats, EvaluationType(floats.type()));
  const auto tidy = []<typename T>(std::span<T> values) {
    for (T& value : values) value += T{0};
    return std::ranges::none_of(values, [](T value) { return std::isnan(value); });
  };
  const bool is_ordered = keys.type() == Type::kF32 ? tidy(keys.mutable_data<float>())
                                                    : tidy(keys.mutable_data<double>());
  return is_ordered ? std::optional(std::move(keys)) : std::nullopt;
}

// If the comparator is key(a) < key(b) or key(a) > key(b), the key of every element.
StatusOr<std::optional<Literal>> ComputeKeys(const Operation& op) {
  const Computation& comparator = *op.instruction.called[0];
  const Instruction& root = *comparator.root;
  const auto direction = root.attributes.as<Direction>(Attr::kDirection);
  if (!op.function().is_compiled() || root.opcode != Opcode::kCompare ||
      (direction != Direction::kLt && direction != Direction::kGt) ||
      IsComplex(root.operands[0]->type()) || !Mirrors(root.operands[0], root.operands[1])) {
    return std::nullopt;
  }
  InputPointers in;
  for (const Literal& operand : op.operands) in.insert(in.end(), 2, operand.bytes().data());
  Literal keys = Literal::Uninitialized(root.operands[0]->type(), op.operands[0].dims());
  ElementFunction key(comparator, *root.operands[0], op.interpreter);
  RETURN_IF_ERROR(key.Apply(in, {keys.mutable_bytes().data()}, keys.element_count()));
  if (IsFloat(keys.type()) && !root.flag(Attr::kTotalOrder)) return WithoutSignedZeros(keys);
  return keys;
}

// A bottom-up merge sort. A block of merges advances together, to share each comparator call.
class MergeSorter {
 public:
  explicit MergeSorter(const Operation& op)
      : arrays_(op.operands),
        comparator_(op.function()),
        order_(Iota(arrays_[0].element_count())),
        merged_(order_.size()),
        heads_(2 * arrays_.size()) {}

  StatusOr<Dims> Sort(int64_t length) && {
    for (int64_t run = 1; run < length; run *= 2) {
      for (int64_t row = 0; row < std::ssize(order_); row += length) {
        for (int64_t start = row; start < row + length; start += 2 * run) {
          const int64_t middle = std::min(start + run, row + length);
          merges_.push_back({start, middle, middle, std::min(middle + run, row + length), start});
          if (merges_.size() == kBlock) RETURN_IF_ERROR(FinishMerges());
        }
      }
      RETURN_IF_ERROR(FinishMerges());
      order_.swap(merged_);
    }
    return std::move(order_);
  }

 private:
  struct Merge {
    int64_t left;
    int64_t left_end;
    int64_t right;
    int64_t right_end;
    int64_t out;
  };

  Status FinishMerges() {
    while (true) {
      std::erase_if(merges_, [this](const Merge& merge) { return FinishIfOneSided(merge); });
      if (merges_.empty()) return OkStatus();
      RETURN_IF_ERROR(Advance());
    }
  }

  bool FinishIfOneSided(const Merge& merge) {
    if (merge.left < merge.left_end && merge.right < merge.right_end) return false;
    const auto in = order_.begin();
    const auto out = std::copy(in + merge.left, in + merge.left_end, merged_.begin() + merge.out);
    std::copy(in + merge.right, in + merge.right_end, out);
    return true;
  }

  // Each merge takes its right head if that is before its left one, and else the left one.
  Status Advance() {
    const size_t count = merges_.size();
    std::array<std::array<int64_t, kBlock>, 2> positions;
    for (size_t i = 0; i < count; ++i) {
      positions[0][i] = order_[merges_[i].right];
      positions[1][i] = order_[merges_[i].left];
    }
    InputPointers in;
    for (size_t k = 0; k < heads_.size(); ++k) {
      const Literal& array = arrays_[k / 2];
      Take(array.data<char>().data(), std::span(positions[k % 2]).first(count),
           ByteWidth(array.type()), heads_[k].bytes);
      in.push_back(heads_[k].bytes);
    }
    std::array<char, kBlock> takes_right;
    RETURN_IF_ERROR(comparator_.Apply(in, {takes_right.data()}, count));
    for (size_t i = 0; i < count; ++i) {
      const int64_t right = takes_right[i] != 0 ? 1 : 0;
      merged_[merges_[i].out++] = positions[1 - right][i];
      merges_[i].right += right;
      merges_[i].left += 1 - right;
    }
    return OkStatus();
  }

  const std::vector<Literal>& arrays_;
  ElementFunction& comparator_;
  Dims order_;
  Dims merged_;
  std::vector<Merge> merges_;
  std::vector<BlockBuffer> heads_;
};

StatusOr<Dims> SortedOrder(const Operation& op, int64_t length) {
  ASSIGN_OR_RETURN(const std::optional<Literal> keys, ComputeKeys(op));
  if (!keys) return MergeSorter(op).Sort(length);
  const Attributes& compare = op.instruction.called[0]->root->attributes;
  return OrderByKeys(*keys, compare.as<Direction>(Attr::kDirection) == Direction::kGt, length,
                     op.budget());
}

Literal TakeAll(const Literal& array, const Dims& positions, Dims dims) {
  Literal result = Literal::Uninitialized(array.type(), std::move(dims));
  Take(array.data<char>().data(), positions, ByteWidth(array.type()),
       result.mutable_bytes().data());
  return result;
}

}  // namespace

StatusOr<Literal> EvalSort(Operation& op) {
  const Dims permutation = ToBack(op.operands[0].shape().rank(), op.list(Attr::kDimensions)[0]);
  RETURN_IF_ERROR(op.budget().Fit(kScratchBytes * op.operands[0].element_count()));
  for (Literal& operand : op.operands) operand = Transpose(operand, permutation);
  ASSIGN_OR_RETURN(const Dims order, SortedOrder(op, op.operands[0].dims().back()));
  for (Literal& operand : op.operands) {
    operand = Transpose(TakeAll(operand, order, operand.dims()), InversePermutation(permutation));
  }
  return op.Results(std::move(op.operands));
}

StatusOr<Literal> EvalTopK(Operation& op) {
  const Literal& array = op.operands[0];
  const int64_t k = op.integer(Attr::kK);
  RETURN_IF_ERROR(op.budget().Fit(kScratchBytes * array.element_count()));
  const Literal keys = OrderKeys(array, op.flag(Attr::kLargest));
  Dims dims = array.dims();
  const int64_t length = std::exchange(dims.back(), k);
  Literal indices = Literal::Uninitialized(Type::kS32, dims);
  int32_t* index = indices.mutable_data<int32_t>().data();
  Dims chosen;
  Dims row(length);
  for (int64_t start = 0; start < array.element_count(); start += length) {
    RETURN_IF_ERROR(op.budget().Spend(length));
    std::iota(row.begin(), row.end(), start);
    PartialSort(keys.data<uint64_t>().data(), row, k);
    for (const int64_t position : std::span(row).first(k)) {
      chosen.push_back(position);
      *index++ = static_cast<int32_t>(position - start);
    }
  }
  return Literal::Tuple({TakeAll(array, chosen, dims), std::move(indices)});
}

}  // namespace hlod::eval
