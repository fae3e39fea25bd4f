// Splits, joins and permutes digits as views do.
#include "compiler/passes/attention/attention_arrangement.h"

#include <algorithm>

#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Dimension i of the result has the digits of dimension `picks[i]` of `dims`.
std::optional<Arrangement> PickDimensions(const Arrangement& digits, const Dims& dims,
                                          const Dims& picks) {
  const std::optional<std::vector<Arrangement>> parts = ByDimension(digits, dims);
  if (!parts) return std::nullopt;
  std::vector<Arrangement> picked;
  for (const int64_t d : picks) picked.push_back((*parts)[d]);
  return Arranged(picked);
}

std::optional<Arrangement> ArrangementOfViewed(const Placed& placed) {
  const Instruction& view = *placed.value;
  const Dims& listed = view.list(Attr::kDimensions);
  switch (view.opcode) {
    case Opcode::kReshape:
      return placed.digits;
    case Opcode::kTranspose:
      return PickDimensions(placed.digits, view.dims(), InversePermutation(listed));
    case Opcode::kBroadcast:
      if (view.operands[0]->dims() != Pick(view.dims(), listed)) return std::nullopt;
      if (listed.empty()) return Arrangement();
      return PickDimensions(placed.digits, view.dims(), listed);
    default:
      return std::nullopt;
  }
}

// The positions of the digits, in the frame's order.
Dims FrameOrder(const Arrangement& digits, const Frame& frame) {
  Dims order = Iota(std::ssize(digits));
  std::ranges::sort(order, std::greater(),
                    [&](int64_t i) { return StrideInFrame(digits[i], frame); });
  return order;
}

}  // namespace

Arrangement Arranged(const std::vector<Arrangement>& parts) {
  Arrangement digits;
  for (const Arrangement& part : parts) {
    for (const Digit& digit : part) {
      if (digit.size == 1) continue;
      if (!digits.empty() && digits.back().role == digit.role &&
          digits.back().stride == digit.size * digit.stride) {
        digits.back() = {digit.role, digits.back().size * digit.size, digit.stride};
      } else {
        digits.push_back(digit);
      }
    }
  }
  return digits;
}

std::optional<std::vector<Arrangement>> ByDimension(const Arrangement& digits, const Dims& dims) {
  std::vector<Arrangement> parts(dims.size());
  Arrangement rest(digits.rbegin(), digits.rend());
  for (size_t d = 0; d < dims.size(); ++d) {
    for (int64_t wanted = dims[d]; wanted > 1;) {
      if (rest.empty()) return std::nullopt;
      Digit& next = rest.back();
      const int64_t taken = std::min(wanted, next.size);
      if (wanted % taken != 0 || next.size % taken != 0) return std::nullopt;
      wanted /= taken;
      next.size /= taken;
      parts[d].push_back({next.role, taken, next.stride * next.size});
      if (next.size == 1) rest.pop_back();
    }
  }
  return parts;
}

bool HasOnly(const Arrangement& digits, Role role) {
  return std::ranges::count(digits, role, &Digit::role) == std::ssize(digits);
}

bool Lacks(const Arrangement& digits, Role role) {
  return std::ranges::count(digits, role, &Digit::role) == 0;
}

std::vector<Digit> Without(std::vector<Digit> digits, Role role) {
  std::erase_if(digits, [&](const Digit& digit) { return digit.role == role; });
  return digits;
}

bool KeepsElements(const Instruction& instruction) {
  return instruction.opcode == Opcode::kReshape || instruction.opcode == Opcode::kTranspose ||
         IsElementwise(instruction);
}

std::optional<Arrangement> ArrangementOfUser(const Instruction& user, const Arrangement& operand) {
  if (!KeepsElements(user)) return std::nullopt;
  if (user.opcode != Opcode::kTranspose) return operand;
  return PickDimensions(operand, user.operands[0]->dims(), user.list(Attr::kDimensions));
}

Placed SkipViews(Placed placed) {
  while (std::optional<Arrangement> viewed = ArrangementOfViewed(placed)) {
    placed = {placed.value->operands[0], *std::move(viewed)};
  }
  return placed;
}

Placed SkipViewsAndConverts(Placed placed) {
  const auto is_wide_float = [](const Instruction* x) {
    return IsFloat(x->type()) && BitWidth(x->type()) >= 16;
  };
  placed = SkipViews(std::move(placed));
  while (placed.value->opcode == Opcode::kConvert && is_wide_float(placed.value) &&
         is_wide_float(placed.value->operands[0])) {
    placed = SkipViews(placed.Operand(0));
  }
  return placed;
}

Instruction* IntoFrame(Builder& b, const Placed& placed, const Frame& frame) {
  const Dims order = FrameOrder(placed.digits, frame);
  Dims dims;
  Dims mapping;
  int64_t above = Product(Sizes(frame));
  for (const int64_t i : order) {
    const int64_t stride = StrideInFrame(placed.digits[i], frame);
    const int64_t gap = above / (stride * placed.digits[i].size);
    if (gap > 1) dims.push_back(gap);
    mapping.push_back(std::ssize(dims));
    dims.push_back(placed.digits[i].size);
    above = stride;
  }
  if (above > 1) dims.push_back(above);
  Instruction* sorted = b.Transpose(b.Reshape(placed.value, Sizes(placed.digits)), order);
  return b.Reshape(b.Broadcast(sorted, dims, mapping), Sizes(frame));
}

Instruction* OutOfFrame(Builder& b, Instruction* framed, const Frame& frame,
                        const Arrangement& digits) {
  const Dims order = FrameOrder(digits, frame);
  return b.Transpose(b.Reshape(framed, Pick(Sizes(digits), order)), InversePermutation(order));
}

Instruction* SumInFrame(Builder& b, Instruction* framed, const Frame& frame,
                        const std::vector<Digit>& summed, const Arrangement& kept) {
  std::vector<Digit> all = summed;
  all.insert(all.end(), kept.begin(), kept.end());
  const Dims order = FrameOrder(all, frame);
  Dims reduced;
  for (int64_t d = 0; d < std::ssize(order); ++d) {
    if (order[d] < std::ssize(summed)) reduced.push_back(d);
  }
  return reduced.empty() ? framed : b.Sum(b.Reshape(framed, Pick(Sizes(all), order)), reduced);
}

Arrangement InFrameOrder(const Arrangement& digits, const Frame& frame) {
  Arrangement sorted;
  for (const int64_t i : FrameOrder(digits, frame)) sorted.push_back(digits[i]);
  return Arranged({sorted});
}

int64_t StrideInFrame(const Digit& digit, const Frame& frame) {
  int64_t stride = digit.stride;
  for (auto inner = frame.rbegin(); inner->role != digit.role; ++inner) stride *= inner->size;
  return stride;
}

Dims Sizes(const std::vector<Digit>& digits) {
  Dims sizes;
  for (const Digit& digit : digits) sizes.push_back(digit.size);
  return sizes;
}

}  // namespace hlod::passes
