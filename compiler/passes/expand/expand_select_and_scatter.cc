// Turns select-and-scatter into two steps that need no atomics. First each window notes which of
// its offsets it selects, as one small integer. Then each element of the result looks at the few
// windows that cover it, and takes the source values of those that chose it.
#include <limits>
#include <optional>
#include <utility>

#include "compiler/passes/expand/expand.h"
#include "compiler/passes/expand/window.h"
#include "compiler/passes/simplify/combiners.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

constexpr int64_t kNoChoice = -1;
// An unknown combiner is applied in the order of the windows, if at most this many overlap.
constexpr int64_t kMaxUnrolledCover = 4096;

// A choice is the distance from the window's corner, as a number with one digit for each dimension.
// Digits count up to a whole number of strides, so that no distance of interest carries over.
class Expansion {
 public:
  Expansion(const Instruction& instruction, Builder& b)
      : b_(b),
        input_(instruction.operands[0]),
        source_(instruction.operands[1]),
        init_(instruction.operands[2]),
        select_(*instruction.called[0]),
        scatter_(*instruction.called[1]),
        window_(Window::Of(instruction)),
        rank_(input_->shape.rank()) {
    Dims covering(rank_);
    Dims radices(rank_);
    for (int64_t d = 0; d < rank_; ++d) {
      tile_.push_back(source_->dims()[d] == 1 ? window_.Span(d) : window_.stride[d]);
      covering[d] = CeilDiv(window_.Span(d), tile_[d]);
      radices[d] = covering[d] * tile_[d];
    }
    cover_ = Window::Dense(covering);
    for (int64_t d = 0; d < rank_; ++d) cover_.low[d] = cover_.high[d] = covering[d] - 1;
    weights_ = RowMajorStrides(radices);
    const int64_t choices = Product(radices);
    if (choices > std::numeric_limits<int8_t>::max()) type_ = Type::kS32;
    if (choices > std::numeric_limits<int32_t>::max()) type_ = Type::kS64;
  }

  Instruction* Build() {
    const std::optional<Opcode> known = KnownReducer(scatter_);
    Instruction* choices =
        window_.element_count() <= kMaxUnrolledWindow ? ChooseInOrder() : ChooseByReducing();
    choices = cover_.Pad(b_, choices, b_.Integer(type_, kNoChoice));
    Instruction* source = cover_.Pad(b_, source_, b_.Scalar(source_->type(), 0));
    return Untile(cover_.element_count() > (known ? kMaxUnrolledWindow : kMaxUnrolledCover)
                      ? CollectByReducing(choices, source, known)
                      : CollectInOrder(choices, source));
  }

 private:
  static Instruction* Apply(Builder& b, Computation& callee, Instruction* x, Instruction* y) {
    return MapCombiner(b, callee, {x, y}).front();
  }

  int64_t Encode(const Dims& digits, const Dims& scales) const {
    int64_t choice = 0;
    for (int64_t d = 0; d < rank_; ++d) choice += digits[d] * scales[d] * weights_[d];
    return choice;
  }

  // Encode for every index of `dims`, whose dimensions `places` hold the digits.
  Instruction* EncodeIotas(const Dims& dims, const Dims& places, const Dims& scales) const {
    Instruction* choice = b_.Full(type_, dims, 0);
    for (int64_t d = 0; d < rank_; ++d) {
      Instruction* digit = b_.Iota(type_, dims, places[d]);
      choice = b_.Add(choice, b_.Mul(digit, b_.IntegerLike(digit, scales[d] * weights_[d])));
    }
    return choice;
  }

  Instruction* ChooseInOrder() const {
    Instruction* padded = window_.Pad(b_, input_, b_.Scalar(input_->type(), 0));
    Instruction* best = window_.At(b_, padded, window_.Offset(0));
    Instruction* found = window_.Meets(b_, input_->dims(), window_.Offset(0));
    Instruction* zero = b_.Full(type_, best->dims(), 0);
    Instruction* choice = b_.Select(found, zero, b_.IntegerLike(zero, kNoChoice));
    for (int64_t element = 1; element < window_.element_count(); ++element) {
      const Dims offset = window_.Offset(element);
      Instruction* value = window_.At(b_, padded, offset);
      Instruction* counts = window_.Meets(b_, input_->dims(), offset);
      Instruction* keep = b_.Or(b_.Not(counts), b_.And(found, Apply(b_, select_, best, value)));
      best = b_.Select(keep, best, value);
      choice = b_.Select(keep, choice, b_.IntegerLike(zero, Encode(offset, window_.dilation)));
      found = b_.Or(found, counts);
    }
    return choice;
  }

  // A reduction pairs elements in any order, so the choices tell which of two is the earlier.
  Computation* NewChooser() const {
    const Shape value = Shape::Scalar(input_->type());
    const Shape choice = Shape::Scalar(type_);
    return b_.NewComputation(
        "choose", {value, choice, value, choice}, [&](Builder& b, const Instructions& in) {
          Instruction* in_order = b.Lt(in[1], in[3]);
          Instruction* keeps_earlier =
              Apply(b, select_, b.Select(in_order, in[0], in[2]), b.Select(in_order, in[2], in[0]));
          Instruction* none = b.Integer(type_, kNoChoice);
          Instruction* first =
              b.Or(b.Eq(in[3], none), b.And(b.Ne(in[1], none), b.Eq(keeps_earlier, in_order)));
          return b.Tuple({b.Select(first, in[0], in[2]), b.Select(first, in[1], in[3])});
        });
  }

  Instruction* ChooseByReducing() const {
    Instruction* zero = b_.Scalar(input_->type(), 0);
    Instruction* none = b_.Integer(type_, kNoChoice);
    Instruction* values = window_.All(b_, window_.Pad(b_, input_, zero));
    Instruction* choices = EncodeIotas(values->dims(), OffsetDims(rank_), window_.dilation);
    if (window_.HasPadding()) {
      choices = b_.Select(window_.AllMeet(b_, input_->dims()), choices,
                          b_.Broadcast(none, values->dims()));
    }
    return b_.GetTupleElement(
        b_.Reduce({values, choices}, {zero, none}, OffsetDims(rank_), NewChooser()), 1);
  }

  // The padded input is cut into tiles of one stride, whose elements all lie under the same
  // windows. These are its dimensions then: [tile 0, place in tile 0, tile 1, place in tile 1...].
  Dims TiledDims() const {
    Dims dims;
    for (int64_t d = 0; d < rank_; ++d) {
      dims.push_back(source_->dims()[d] + cover_.size[d] - 1);
      dims.push_back(tile_[d]);
    }
    return dims;
  }

  Dims EveryOther(int64_t first) const {
    Dims dims = Iota(rank_);
    for (int64_t& d : dims) d = 2 * d + first;
    return dims;
  }

  // For each element, the choice with which the first of the windows that cover it would mean it.
  Instruction* SeenFromFirstWindow(const Dims& dims) const {
    Instruction* in_tile = EncodeIotas(dims, EveryOther(1), Dims(rank_, 1));
    return b_.Add(in_tile, b_.IntegerLike(in_tile, Encode(cover_.low, tile_)));
  }

  Instruction* CollectInOrder(Instruction* choices, Instruction* source) const {
    const Dims dims = TiledDims();
    Instruction* own = SeenFromFirstWindow(dims);
    Instruction* total = b_.Broadcast(init_, dims);
    for (int64_t element = 0; element < cover_.element_count(); ++element) {
      const Dims offset = cover_.Offset(element);
      const auto of_window = [&](Instruction* x) {
        return b_.Broadcast(cover_.At(b_, x, offset), dims, EveryOther(0));
      };
      Instruction* chosen =
          b_.Eq(of_window(choices), b_.Sub(own, b_.IntegerLike(own, Encode(offset, tile_))));
      total = b_.Select(chosen, Apply(b_, scatter_, total, of_window(source)), total);
    }
    return total;
  }

  Instruction* CollectByReducing(Instruction* choices, Instruction* source,
                                 std::optional<Opcode> known) const {
    const Dims dims = Concat(TiledDims(), cover_.size);
    const Dims windows = OtherDims(3 * rank_, Iota(2 * rank_));
    const auto of_windows = [&](Instruction* x) {
      return b_.Broadcast(cover_.All(b_, x), dims, Concat(EveryOther(0), windows));
    };
    Instruction* own = b_.Sub(SeenFromFirstWindow(dims), EncodeIotas(dims, windows, tile_));
    Instruction* chosen = b_.Eq(of_windows(choices), own);
    if (!known) return ReduceWhere(b_, chosen, {of_windows(source)}, {init_}, windows, scatter_)[0];
    Instruction* neutral = b_.Broadcast(b_.Constant(NeutralOf(*known, init_->type())), dims);
    return b_.Reduce(b_.Select(chosen, of_windows(source), neutral), init_, windows, *known);
  }

  // From tiles back to the input's elements, without its padding and holes.
  Instruction* Untile(Instruction* tiled) const {
    Dims covered(rank_);
    Dims dilated(rank_);
    Dims low(rank_);
    Dims high(rank_);
    for (int64_t d = 0; d < rank_; ++d) {
      covered[d] = tiled->dims()[2 * d] * tile_[d];
      dilated[d] = (input_->dims()[d] - 1) * window_.base_dilation[d] + 1;
      low[d] = -window_.low[d];
      high[d] = dilated[d] + window_.low[d] - covered[d];
    }
    Instruction* whole = b_.Pad(b_.Reshape(tiled, covered), init_, std::move(low), std::move(high));
    return b_.Slice(whole, Dims(rank_, 0), dilated, window_.base_dilation);
  }

  Builder& b_;
  Instruction* input_;
  Instruction* source_;
  Instruction* init_;
  Computation& select_;
  Computation& scatter_;
  Window window_;
  int64_t rank_;
  Dims tile_;
  Window cover_;  // Over the source: the windows that cover one tile.
  Dims weights_;  // Of a choice's digits.
  Type type_ = Type::kS8;
};

}  // namespace

Status ExpandSelectAndScatter(Module& module) {
  return Rewrite(module, {Opcode::kSelectAndScatter}, [](Instruction& instruction, Builder& b) {
    return Expansion(instruction, b).Build();
  });
}

}  // namespace hlod::passes
