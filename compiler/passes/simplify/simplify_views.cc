// Merges and reorders broadcasts, reshapes, transposes and slices.
#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/passes/simplify/simplify_rules.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

bool AllAre(const Dims& values, int64_t wanted) {
  return std::ranges::all_of(values, [&](int64_t value) { return value == wanted; });
}

Instruction* SimplifyBroadcast(const Instruction& broadcast, Builder& b) {
  Instruction* x = broadcast.operands[0];
  const Dims& dims = broadcast.dims();
  const Dims& mapping = broadcast.list(Attr::kDimensions);
  if (IsSpread(*x)) return Respread(b, *x, dims, Pick(mapping, x->list(Attr::kDimensions)));
  if (x->dims().empty()) return dims.empty() ? x : nullptr;
  if (!std::ranges::is_sorted(mapping)) {
    Dims order = Iota(std::ssize(mapping));
    std::ranges::sort(order, {}, [&](int64_t d) { return mapping[d]; });
    return b.Broadcast(b.Transpose(x, order), dims, Pick(mapping, order));
  }
  if (x->shape.element_count() == broadcast.shape.element_count()) return b.Reshape(x, dims);
  if (!Contains(x->dims(), 1)) return nullptr;
  const Dims kept = NonUnitDims(x->dims());
  return b.Broadcast(b.Reshape(x, Pick(x->dims(), kept)), dims, Pick(mapping, kept));
}

// The dimensions of `to` that hold what the dimensions `varying` of `from` held, unless the reshape
// merges one of those with another.
std::optional<Dims> VaryingAfterReshape(const Dims& from, const Dims& varying, const Dims& to) {
  Dims result;
  size_t next = 0;  // In `from`.
  int64_t consumed = 1;
  int64_t produced = 1;
  bool group_varies = false;
  for (const int64_t d : NonUnitDims(to)) {
    bool starts_group = consumed == produced;
    for (produced *= to[d]; consumed < produced; ++next) {
      if (from[next] == 1) continue;
      const bool varies = Contains(varying, next);
      if (!starts_group && varies != group_varies) return std::nullopt;
      group_varies = varies;
      starts_group = false;
      consumed *= from[next];
    }
    if (group_varies) result.push_back(d);
  }
  return result;
}

Instruction* SimplifyReshape(const Instruction& reshape, Builder& b) {
  Instruction* x = reshape.operands[0];
  const Dims& dims = reshape.dims();
  if (x->dims() == dims) return x;
  if (x->dims().empty()) return b.Broadcast(x, dims);
  if (x->opcode == Opcode::kReshape) return b.Reshape(x->operands[0], dims);
  if (!IsSpread(*x)) return nullptr;
  std::optional<Dims> varying = VaryingAfterReshape(x->dims(), x->list(Attr::kDimensions), dims);
  if (!varying) return nullptr;
  if (x->opcode == Opcode::kIota) {
    return varying->size() == 1 ? Respread(b, *x, dims, *varying) : nullptr;
  }
  return b.Broadcast(b.Reshape(x->operands[0], Pick(dims, *varying)), dims, *varying);
}

Instruction* SimplifyTranspose(const Instruction& transpose, Builder& b) {
  Instruction* x = transpose.operands[0];
  const Dims& permutation = transpose.list(Attr::kDimensions);
  if (std::ranges::is_sorted(Pick(permutation, NonUnitDims(transpose.dims())))) {
    return b.Reshape(x, transpose.dims());
  }
  if (x->opcode == Opcode::kTranspose) {
    return b.Transpose(x->operands[0], Pick(x->list(Attr::kDimensions), permutation));
  }
  if (!IsSpread(*x)) return nullptr;
  return Respread(b, *x, transpose.dims(),
                  Pick(InversePermutation(permutation), x->list(Attr::kDimensions)));
}

// The elements that a slice takes, which can be moved onto another operand.
struct Section {
  Dims starts;
  Dims strides;
  Dims dims;

  int64_t Last(size_t d) const { return starts[d] + (dims[d] - 1) * strides[d]; }

  Instruction* Of(Instruction* x, Builder& b) const {
    Dims limits(dims.size());
    for (size_t d = 0; d < dims.size(); ++d) limits[d] = Last(d) + 1;
    return b.Slice(x, starts, std::move(limits), strides);
  }
};

Instruction* SliceOfSlice(Section section, const Instruction& inner, Builder& b) {
  for (size_t d = 0; d < section.dims.size(); ++d) {
    const int64_t stride = inner.list(Attr::kSliceStrides)[d];
    section.starts[d] = inner.list(Attr::kSliceStarts)[d] + section.starts[d] * stride;
    section.strides[d] = section.dims[d] == 1 ? 1 : section.strides[d] * stride;
  }
  return section.Of(inner.operands[0], b);
}

Instruction* SliceOfSpread(const Section& section, const Instruction& spread, Builder& b) {
  const Dims& mapping = spread.list(Attr::kDimensions);
  const Section varying = {Pick(section.starts, mapping), Pick(section.strides, mapping),
                           Pick(section.dims, mapping)};
  if (spread.opcode == Opcode::kBroadcast) {
    return b.Broadcast(varying.Of(spread.operands[0], b), section.dims, mapping);
  }
  const bool still_counts = varying.starts[0] == 0 && varying.strides[0] == 1;
  return still_counts ? Respread(b, spread, section.dims, mapping) : nullptr;
}

// Looks at a bounded number of parts, since a concatenation may have as many slices as parts.
Instruction* SliceOfConcatenate(Section section, const Instruction& concatenate, Builder& b) {
  constexpr size_t kMaxParts = 256;
  if (concatenate.operands.size() > kMaxParts) return nullptr;
  const int64_t d = concatenate.list(Attr::kDimensions)[0];
  for (Instruction* part : concatenate.operands) {
    const int64_t size = part->dims()[d];
    if (section.starts[d] < size) return section.Last(d) < size ? section.Of(part, b) : nullptr;
    section.starts[d] -= size;
  }
  return nullptr;
}

Instruction* SliceOfPad(Section section, const Instruction& pad, Builder& b) {
  if (!AllAre(pad.list(Attr::kPadInterior), 0)) return nullptr;
  Instruction* x = pad.operands[0];
  for (size_t d = 0; d < section.dims.size(); ++d) {
    section.starts[d] -= pad.list(Attr::kPadLow)[d];
    if (section.starts[d] < 0 || section.Last(d) >= x->dims()[d]) return nullptr;
  }
  return section.Of(x, b);
}

Instruction* SimplifySlice(const Instruction& slice, Builder& b) {
  Instruction* x = slice.operands[0];
  if (x->dims() == slice.dims()) return x;
  const auto section = [&] {
    return Section{slice.list(Attr::kSliceStarts), slice.list(Attr::kSliceStrides), slice.dims()};
  };
  switch (x->opcode) {
    case Opcode::kBroadcast:
    case Opcode::kIota:
      return SliceOfSpread(section(), *x, b);
    case Opcode::kConcatenate:
      return SliceOfConcatenate(section(), *x, b);
    case Opcode::kPad:
      return SliceOfPad(section(), *x, b);
    case Opcode::kSlice:
      return SliceOfSlice(section(), *x, b);
    default:
      return nullptr;
  }
}

// A pad that only crops is a slice.
Instruction* SimplifyPad(const Instruction& pad, Builder& b) {
  Instruction* x = pad.operands[0];
  if (x->opcode == Opcode::kBroadcast && x->operands[0] == pad.operands[1]) {
    return b.Broadcast(pad.operands[1], pad.dims());
  }
  Section section = {pad.list(Attr::kPadLow), Dims(pad.dims().size(), 1), pad.dims()};
  for (size_t d = 0; d < section.dims.size(); ++d) {
    const bool spreads = pad.list(Attr::kPadInterior)[d] > 0 && x->dims()[d] > 1;
    if (spreads || section.starts[d] > 0 || pad.list(Attr::kPadHigh)[d] > 0) return nullptr;
    section.starts[d] = -section.starts[d];
  }
  return section.Of(x, b);
}

Instruction* SimplifyReverse(const Instruction& reverse, Builder& b) {
  Instruction* x = reverse.operands[0];
  const Dims& reversed = reverse.list(Attr::kDimensions);
  const bool is_twice = x->opcode == Opcode::kReverse;
  Dims needed;
  for (const int64_t d : NonUnitDims(x->dims())) {
    if (IsSpread(*x) && !Contains(x->list(Attr::kDimensions), d)) continue;
    const bool already = is_twice && Contains(x->list(Attr::kDimensions), d);
    if (Contains(reversed, d) != already) needed.push_back(d);
  }
  if (!is_twice && !needed.empty() && needed == reversed) return nullptr;
  return b.Reverse(is_twice ? x->operands[0] : x, std::move(needed));
}

// A constant start as the operation clamps it.
std::optional<int64_t> KnownStart(const Instruction& index, int64_t highest) {
  if (highest == 0) return 0;
  const Literal* value = SplatOf(index);
  if (!value) return std::nullopt;
  const int64_t start = value->IntegerAt(0);
  return start < 0 && IsUnsigned(index.type()) ? highest : std::clamp<int64_t>(start, 0, highest);
}

}  // namespace

Instruction* Respread(Builder& b, const Instruction& spread, Dims dims, Dims mapping) {
  if (spread.opcode == Opcode::kIota) return b.Iota(spread.type(), std::move(dims), mapping[0]);
  return b.Broadcast(spread.operands[0], std::move(dims), std::move(mapping));
}

Instruction* SimplifyView(Instruction& view, Builder& b) {
  switch (view.opcode) {
    case Opcode::kBroadcast:
      return SimplifyBroadcast(view, b);
    case Opcode::kConcatenate:
      return view.operands.size() == 1 ? view.operands[0] : nullptr;
    case Opcode::kIota:
      return view.dims()[view.list(Attr::kDimensions)[0]] == 1 ? b.Like(&view, 0) : nullptr;
    case Opcode::kPad:
      return SimplifyPad(view, b);
    case Opcode::kReshape:
      return SimplifyReshape(view, b);
    case Opcode::kReverse:
      return SimplifyReverse(view, b);
    case Opcode::kSlice:
      return SimplifySlice(view, b);
    case Opcode::kTranspose:
      return SimplifyTranspose(view, b);
    default:
      return nullptr;
  }
}

Instruction* SimplifyDynamicSlice(Instruction& instruction, Builder& b) {
  const bool updates = instruction.opcode == Opcode::kDynamicUpdateSlice;
  Instruction* x = instruction.operands[0];
  const Dims& sizes = updates ? instruction.operands[1]->dims() : instruction.dims();
  if (sizes == x->dims()) return updates ? instruction.operands[1] : x;
  if (!updates && SplatOf(*x)) return b.Broadcast(x->operands[0], sizes);

  const size_t first = updates ? 2 : 1;
  Instructions indices = OperandRange(instruction, first, sizes.size());
  Dims known;
  for (size_t d = 0; d < sizes.size(); ++d) {
    const std::optional<int64_t> start = KnownStart(*indices[d], x->dims()[d] - sizes[d]);
    if (!start) continue;
    known.push_back(*start);
    const Literal* written = SplatOf(*indices[d]);
    if (!written || written->IntegerAt(0) != *start) {
      indices[d] = b.Integer(indices[d]->type(), *start);
    }
  }
  if (!updates && known.size() == sizes.size()) {
    return Section{known, Dims(sizes.size(), 1), sizes}.Of(x, b);
  }
  if (indices == OperandRange(instruction, first, sizes.size())) return nullptr;
  return updates ? b.DynamicUpdateSlice(x, instruction.operands[1], indices)
                 : b.DynamicSlice(x, indices, sizes);
}

}  // namespace hlod::passes
