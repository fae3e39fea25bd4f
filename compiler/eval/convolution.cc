// convolution: the input under each of a block of windows becomes a row of a matrix, which is
// multiplied by the kernel. Padding and the holes of a dilated input are zeros.
#include <algorithm>
#include <tuple>

#include "compiler/eval/elements/conversion.h"
#include "compiler/eval/elements/strided.h"
#include "compiler/eval/matmul.h"
#include "compiler/eval/ops.h"

namespace hlod::eval {
namespace {

constexpr int64_t kNoElement = -1;

// Where each tap of the kernel meets the input, for each window.
class Taps {
 public:
  Taps(const Operation& op, const Dims& input) : op_(op), input_(input) {}

  // Row-major among the input's spatial positions, or kNoElement.
  const Dims& Positions(std::span<const int64_t> window) {
    positions_ = {0};
    for (size_t d = 0; d < input_.size(); ++d) {
      line_.resize(op_.list(Attr::kWindowSize)[d]);
      FillLine(d, window[d]);
      positions_.swap(outer_);
      positions_.clear();
      for (const int64_t outer : outer_) {
        for (const int64_t inner : line_) {
          const bool exists = outer != kNoElement && inner != kNoElement;
          positions_.push_back(exists ? outer * input_[d] + inner : kNoElement);
        }
      }
    }
    return positions_;
  }

 private:
  void FillLine(size_t d, int64_t window) {
    const int64_t spread = op_.list(Attr::kBaseDilation)[d];
    const int64_t dilation = op_.list(Attr::kWindowDilation)[d];
    __int128 at = __int128{window} * op_.list(Attr::kWindowStride)[d] - op_.list(Attr::kPadLow)[d];
    for (int64_t& position : line_) {
      const bool exists =
          at >= 0 && at <= __int128{input_[d] - 1} * spread && (spread == 1 || at % spread == 0);
      position = exists ? static_cast<int64_t>(spread == 1 ? at : at / spread) : kNoElement;
      at += dilation;
    }
  }

  const Operation& op_;
  const Dims& input_;
  Dims positions_;
  Dims outer_;
  Dims line_;
};

// {first, spatial..., second} of a list of {first, second, spatial...}.
Dims SecondLast(const Dims& roles) {
  return Concat(std::span(roles).first(1), std::span(roles).subspan(2),
                std::span(roles).subspan(1, 1));
}

// The kernel as [group, tap, input feature, output feature].
Literal ArrangeKernel(const Operation& op, int64_t groups) {
  const Dims& roles = op.list(Attr::kKernelDims);
  const Dims& reversal = op.list(Attr::kWindowReversal);
  Dims reversed;
  for (size_t d = 0; d < reversal.size(); ++d) {
    if (reversal[d] != 0) reversed.push_back(roles[d + 2]);
  }
  const Literal kernel = Transpose(Reverse(op.operands[1], reversed), SecondLast(roles));
  const int64_t features = kernel.dims()[0];
  return Transpose(Reshape(kernel, {groups, features / groups, kernel.element_count() / features}),
                   Dims{0, 2, 1});
}

// The input as [group, batch, position, feature].
Literal ArrangeInput(const Operation& op, int64_t groups) {
  const Literal input = Transpose(op.operands[0], SecondLast(op.list(Attr::kInputDims)));
  const int64_t batch = input.dims().front();
  const int64_t features = input.dims().back();
  const int64_t positions = input.element_count() / batch / features;
  if (op.integer(Attr::kBatchGroupCount) > 1) {
    return Reshape(input, {groups, batch / groups, positions, features});
  }
  return Transpose(Reshape(input, {batch, positions, groups, features / groups}), Dims{2, 0, 1, 3});
}

// Fills `sums`, which is [group, window, feature]. A window is a batch and a spatial position.
Status Convolve(const Operation& op, const Literal& input, const Literal& kernel,
                const Dims& windows, Literal& sums) {
  constexpr int64_t kPatchElements = 1 << 18;
  const Dims input_spatial =
      Pick(op.operands[0].dims(), std::span(op.list(Attr::kInputDims)).subspan(2));
  const auto [groups, depth, features] =
      std::tie(kernel.dims()[0], kernel.dims()[1], kernel.dims()[2]);
  const Dims strides = RowMajorStrides(input.dims());
  const int64_t width = ByteWidth(input.type());
  const int64_t run = input.dims()[3] * width;
  const int64_t count = Product(windows);
  const int64_t block = std::clamp<int64_t>(kPatchElements / depth, 1, count);
  Literal patches = Literal::Uninitialized(input.type(), {block, depth});

  Taps taps(op, input_spatial);
  Odometer window(windows);
  for (int64_t first = 0; first < count; first += block) {
    const int64_t rows = std::min(block, count - first);
    Dims sources;
    for (int64_t row = 0; row < rows; ++row, window.Next()) {
      for (const int64_t position : taps.Positions(std::span(window.index()).subspan(1))) {
        const int64_t source = window.index()[0] * strides[1] + position * strides[2];
        sources.push_back(position == kNoElement ? kNoElement : source);
      }
    }
    for (int64_t group = 0; group < groups; ++group) {
      const char* in = input.bytes().data() + group * strides[0] * width;
      char* out = patches.mutable_bytes().data();
      for (const int64_t source : sources) {
        out = source == kNoElement ? std::fill_n(out, run, 0)
                                   : std::copy_n(in + source * width, run, out);
      }
      RETURN_IF_ERROR(
          MultiplyAdd({input.type(), rows, features, depth, patches.data<char>().data(),
                       kernel.bytes().data() + group * depth * features * width,
                       sums.mutable_bytes().data() + (group * count + first) * features * width},
                      op.budget()));
      RETURN_IF_ERROR(op.budget().CheckClock());
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<Literal> EvalConvolution(Operation& op) {
  const int64_t input_size = op.operands[0].element_count();
  const int64_t kernel_size = op.operands[1].element_count();
  if (input_size == 0 || kernel_size == 0) return Literal::Zeros(op.instruction.shape);
  const Type type = AccumulatorType(op.operands[0].type(), op.operands[1].type(), op.type());
  const int64_t groups = op.integer(Attr::kFeatureGroupCount) * op.integer(Attr::kBatchGroupCount);
  const Dims order = SecondLast(op.list(Attr::kOutputDims));
  const Dims dims = Pick(op.dims(), order);
  const Dims windows(dims.begin(), dims.end() - 1);
  RETURN_IF_ERROR(
      op.budget().Fit((1.0 * input_size + kernel_size + Product(dims)) * ByteWidth(type)));
  RETURN_IF_ERROR(op.budget().Spend(1.0 * Product(windows) * kernel_size));

  Literal sums =
      Literal::Zeros(Shape::Array(type, {groups, Product(windows), dims.back() / groups}));
  RETURN_IF_ERROR(Convolve(op, Convert(ArrangeInput(op, groups), type),
                           Convert(ArrangeKernel(op, groups), type), windows, sums));
  const Literal ungrouped = Transpose(Convert(sums, op.type()), Dims{1, 0, 2});
  return Transpose(Reshape(ungrouped, dims), InversePermutation(order));
}

}  // namespace hlod::eval
