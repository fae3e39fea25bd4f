// Unrolls short reductions, and brings the others onto one axis.
#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/costs.h"
#include "compiler/kernel/fusible.h"
#include "compiler/kernel/schedule.h"
#include "compiler/kernel/views.h"
#include "compiler/passes/shaping/shaping.h"
#include "compiler/passes/simplify/combiners.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"
#include "compiler/timing/work.h"

namespace hlod::passes {
namespace {

// The kWindows, if it is those of an array, perhaps masked, or a product with them as in a
// depthwise convolution.
const Instruction* WindowsOf(const Instruction* input, bool may_multiply = true) {
  while (input->opcode == Opcode::kReshape || input->opcode == Opcode::kConvert ||
         input->opcode == Opcode::kTranspose || input->opcode == Opcode::kBroadcast) {
    input = input->operands[0];
  }
  if (input->opcode == Opcode::kSelect && SplatOf(*input->operands[2]))
    return WindowsOf(input->operands[1], false);
  if (input->opcode != Opcode::kMultiply || !may_multiply)
    return input->opcode == Opcode::kWindows ? input : nullptr;
  const Instruction* first = WindowsOf(input->operands[0], false);
  return first != nullptr ? first : WindowsOf(input->operands[1], false);
}

// How many terms of such windows a thread should add up in a straight line. That lets neighbouring
// results share their loads, and whatever follows join the kernel, but it takes many registers.
int64_t MostUnrolledTerms(const Instruction& windows, const Target& target) {
  constexpr int64_t kFew = 12;
  constexpr int64_t kMany = 49;
  const Dims& dims = windows.operands[0]->dims();
  const Dims& size = windows.list(Attr::kWindowSize);
  const Dims spanned = NonUnitDims(size);
  if (spanned.empty() || Product(dims) < target.resident_threads()) return kMany;
  const int64_t inner = Product(std::span(dims).subspan(spanned.back() + 1));
  const auto stride = [&](int64_t d) { return windows.list(Attr::kWindowStride)[d]; };
  const int64_t d = spanned.back();
  const bool slides = size[d] >= WindowSchedule::kLeastWidth && stride(d) == 1 &&
                      windows.list(Attr::kWindowDilation)[d] == 1 &&
                      WindowSchedule::Fits(windows.dims()[d], inner);
  const bool are_columns = inner >= kWarpSize && std::ranges::all_of(spanned, [&](int64_t e) {
                             return stride(e) >= size[e];
                           });
  return slides || are_columns ? kFew : kMany;
}

// Whether it is a short formula over arrays of at most `elements` that are broadcast, as the
// differences of all pairs of points are.
bool IsOverPairs(const Instruction& input, int64_t elements) {
  constexpr int kMaxVisits = 32;
  std::vector<const Instruction*> pending = {&input};
  for (int visits = 0; visits < kMaxVisits && !pending.empty(); ++visits) {
    const Instruction& value = *pending.back();
    pending.pop_back();
    if (value.shape.element_count() <= elements || value.opcode == Opcode::kIota) continue;
    if (!IsView(value) && !Has(value.opcode, kElementwise)) return false;
    pending.insert(pending.end(), value.operands.begin(), value.operands.end());
  }
  return pending.empty();
}

// What one multiprocessor would take for a line, with the work that its kernel is likely to take
// on.
double LoneLineUs(const Instructions& inputs, int64_t terms, const Target& target) {
  constexpr size_t kMaxVisits = 128;
  const timing::Rates rates = timing::RatesOf(target);
  absl::flat_hash_set<const Instruction*> seen;
  double instructions = 0;
  double bytes = 0;
  for (Instructions pending = inputs; !pending.empty() && seen.size() < kMaxVisits;) {
    const Instruction& value = *pending.back();
    pending.pop_back();
    if (!seen.insert(&value).second) continue;
    if (value.shape.element_count() < terms || value.operands.empty() || !IsFusible(value)) {
      bytes += value.shape.element_count() < terms ? 0 : ByteWidth(value.type());
      continue;
    }
    if (value.opcode == Opcode::kGather) bytes += timing::kSectorBytes;
    if (!IsView(value))
      instructions += OperationCost(value.opcode, value.type()) * rates.Slowness(value.type());
    std::ranges::copy(value.operands, back_inserter(pending));
  }
  const double cycles =
      std::max(instructions / rates.InstructionsPerCycle(), bytes / timing::kLoneBytesPerCycle);
  return terms * cycles / rates.cycles_per_us;
}

// Into how many pieces to cut each line, so that the first stage fills the GPU.
int64_t PieceCount(const Instructions& inputs, const Axis& axis, const Target& target) {
  const int64_t block = target.max_threads_per_block;
  const bool is_row = axis.inner == 1 || IsLongRow(axis);
  const bool is_slow =
      is_row && 4 * axis.outer <= target.multiprocessors && axis.along >= 2 * block &&
      LoneLineUs(inputs, axis.along * axis.inner, target) > 2 * timing::kSmallStepUs;
  // A row kernel gives each line a block, and a column kernel up to a warp's worth of threads.
  const bool is_enough = is_row
                             ? axis.outer >= target.multiprocessors || axis.along <= 16 * block
                             : axis.lines() * 8 >= target.resident_threads() || axis.along <= block;
  if (is_enough && !is_slow) return 1;
  const int64_t blocks = (is_row ? 16 : 4) * target.multiprocessors;
  const int64_t shortest = is_enough ? block / 4
                           : is_row  ? 4 * block
                                     : std::max<int64_t>(block / axis.inner, 32);
  const int64_t wanted = std::min(CeilDiv(blocks, axis.outer), axis.along / shortest);
  // Even pieces need no padding, and pieces of whole vectors keep the loads wide.
  for (const int64_t multiple : {8, 1}) {
    for (int64_t count = wanted; count > wanted / 3 && count > 1; --count) {
      if (axis.along % (count * multiple) == 0) return count;
    }
  }
  return std::max<int64_t>(wanted, 1);
}

class ReductionShaper {
 public:
  ReductionShaper(const Instruction& reduce, Builder& b, const Target& target)
      : b_(b),
        target_(target),
        reducer_(reduce.called[0]),
        inits_(OperandRange(reduce, reduce.operands.size() / 2, reduce.operands.size() / 2)) {}

  StatusOr<Instructions> Reduce(Instructions inputs, const Dims& dimensions) {
    const Dims dims = inputs[0]->dims();
    const Dims kept = OtherDims(dims.size(), dimensions);
    if (IsShort(*inputs[0], dimensions)) return Unroll(inputs, dimensions);

    Dims reduced = OtherDims(dims.size(), kept);
    std::erase_if(reduced, [&](int64_t d) { return dims[d] == 1; });
    const auto is_between = [&](int64_t d) {
      return dims[d] > 1 && d > reduced.front() && d < reduced.back();
    };
    const auto gap = std::find_if(kept.rbegin(), kept.rend(), is_between);
    const Axis axis = Axis::Of(dims, reduced);
    if (gap == kept.rend()) return Reshaped(AlongAxis(inputs, axis), Pick(dims, kept));

    // Dimensions at the minor end are reduced first, where they are contiguous, unless they make
    // short rows and the others make longer columns.
    if (Product(std::span(dims).subspan(reduced.back() + 1)) == 1) {
      Dims outer;
      Dims minor;
      for (const int64_t d : dimensions) (d < *gap ? outer : minor).push_back(d);
      const int64_t row = Product(Pick(dims, minor));
      if (row < 8 * kWarpSize && row < Product(Pick(dims, outer))) {
        ASSIGN_OR_RETURN(inputs, Reduce(inputs, outer));
        for (int64_t& d : minor) d -= std::ssize(outer);
        return Reduce(inputs, minor);
      }
      ASSIGN_OR_RETURN(inputs, Reduce(inputs, minor));
      return Reduce(inputs, outer);
    }
    const Dims before = Iota(reduced.front());
    const Dims order = Concat(before, reduced, OtherDims(dims.size(), before, reduced));
    inputs = Each(inputs, [&](Instruction* x) { return b_.Transpose(x, order); });
    return Reshaped(AlongAxis(inputs, axis), Pick(dims, kept));
  }

 private:
  bool IsShort(const Instruction& input, const Dims& dimensions) const {
    const int64_t terms = Product(Pick(input.dims(), dimensions));
    // In order and with init once, which is the surest reading of an unusual reducer.
    if (terms <= (KnownReducer(*reducer_) ? 8 : 16)) return true;
    if (const Instruction* windows = WindowsOf(&input))
      return terms <= MostUnrolledTerms(*windows, target_);
    // Results that far outnumber what they are made from are better not stored.
    const int64_t results = input.shape.element_count() / terms;
    return terms <= 32 && results >= target_.resident_threads() && IsOverPairs(input, results / 4);
  }

  Instructions Reshaped(const Instructions& values, const Dims& dims) {
    return Each(values, [&](Instruction* x) { return b_.Reshape(x, dims); });
  }

  StatusOr<Instructions> Unroll(const Instructions& inputs, const Dims& dimensions) {
    const Dims dims = inputs[0]->dims();
    const Dims kept = OtherDims(dims.size(), dimensions);
    const Dims reduced = OtherDims(dims.size(), kept);
    Instructions totals =
        Each(inits_, [&](Instruction* init) { return b_.Broadcast(init, Pick(dims, kept)); });
    for (int64_t term = 0; term < Product(Pick(dims, reduced)); ++term) {
      Dims starts(dims.size());
      Dims limits = dims;
      for (int64_t i = std::ssize(reduced) - 1, rest = term; i >= 0; rest /= dims[reduced[i--]]) {
        starts[reduced[i]] = rest % dims[reduced[i]];
        limits[reduced[i]] = starts[reduced[i]] + 1;
      }
      const Instructions terms =
          Each(inputs, [&](Instruction* x) { return b_.Slice(x, starts, limits); });
      ASSIGN_OR_RETURN(totals, ApplyToElements(b_, *reducer_,
                                               Joined(totals, Reshaped(terms, Pick(dims, kept)))));
    }
    return totals;
  }

  Instructions OneStage(const Instructions& inputs, const Axis& axis) {
    Instruction* reduce =
        b_.Reduce(Reshaped(inputs, {axis.outer, axis.along, axis.inner}), inits_, {1}, reducer_);
    return inputs.size() == 1 ? Instructions{reduce} : b_.Untuple(reduce);
  }

  Instructions AlongAxis(Instructions inputs, const Axis& axis) {
    int64_t pieces = PieceCount(inputs, axis, target_);
    if (pieces == 1) return OneStage(inputs, axis);
    const int64_t length =
        axis.along % pieces == 0 ? axis.along / pieces : RoundUp(CeilDiv(axis.along, pieces), 8);
    pieces = CeilDiv(axis.along, length);
    if (pieces == 1) return OneStage(inputs, axis);
    inputs = Reshaped(inputs, {axis.outer, axis.along, axis.inner});
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = b_.PadInDim(inputs[i], inits_[i], 1, 0, pieces * length - axis.along);
    return OneStage(OneStage(inputs, {axis.outer * pieces, length, axis.inner}),
                    {axis.outer, pieces, axis.inner});
  }

  Builder& b_;
  const Target& target_;
  Computation* reducer_;
  const Instructions inits_;
};

}  // namespace

Status ShapeReductions(Module& core, const Target& target) {
  return Rewrite(core, {Opcode::kReduce},
                 [&](Instruction& reduce, Builder& b) -> StatusOr<Instruction*> {
                   if (reduce.flag(Attr::kProductKernel)) return nullptr;
                   ASSIGN_OR_RETURN(const Instructions results,
                                    ReductionShaper(reduce, b, target)
                                        .Reduce(OperandRange(reduce, 0, reduce.operands.size() / 2),
                                                reduce.list(Attr::kDimensions)));
                   return reduce.shape.is_tuple() ? b.Tuple(results) : results[0];
                 });
}

}  // namespace hlod::passes
