// Turns a convolution into a dot of its input's windows with its kernel, with the groups as the
// batch. The windows are a view, so no kernel has to store them. A filter mixes no features, so
// neither a library nor a product's tiles suit it: it becomes a sum over its windows.
#include <utility>

#include "compiler/kernel/graph.h"
#include "compiler/kernel/schedule.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/expand/window.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Dimension numbers list the batch (or the output feature), the feature, and then the spatial ones.
Dims Spatial(const Dims& labels) { return {labels.begin() + 2, labels.end()}; }

// The window in all dimensions of the input.
Window InputWindow(const Instruction& convolution) {
  const Dims spatial = Spatial(convolution.list(Attr::kInputDims));
  const Window given = Window::Of(convolution);
  Window window = Window::Dense(Dims(convolution.dims().size(), 1));
  for (Dims Window::* field : {&Window::size, &Window::stride, &Window::low, &Window::high,
                               &Window::base_dilation, &Window::dilation}) {
    for (size_t i = 0; i < spatial.size(); ++i) (window.*field)[spatial[i]] = (given.*field)[i];
  }
  return window;
}

// [batch, position..., offset..., feature]
Instruction* InputWindows(const Instruction& convolution, Builder& b) {
  const Dims& labels = convolution.list(Attr::kInputDims);
  const Dims spatial = Spatial(labels);
  const int64_t rank = std::ssize(labels);
  const Window window = InputWindow(convolution);
  Instruction* input = convolution.operands[0];
  Instruction* windows = window.All(b, window.Pad(b, input, b.Scalar(input->type(), 0)));

  Dims order = Concat(Dims{labels[0]}, spatial, Pick(OffsetDims(rank), spatial));
  order.push_back(labels[1]);
  Dims dims = Pick(windows->dims(), order);
  order = Concat(order, OtherDims(2 * rank, order));  // Those two have size 1.
  return b.Reshape(b.Transpose(windows, std::move(order)), std::move(dims));
}

// [offset..., input feature, output feature]
Instruction* Weights(const Instruction& convolution, Builder& b) {
  const Dims& labels = convolution.list(Attr::kKernelDims);
  const Dims spatial = Spatial(labels);
  const Dims& reversal = convolution.list(Attr::kWindowReversal);
  Dims reversed;
  for (size_t i = 0; i < reversal.size(); ++i) {
    if (reversal[i] != 0) reversed.push_back(spatial[i]);
  }
  return b.Transpose(b.Reverse(convolution.operands[1], std::move(reversed)),
                     Concat(spatial, Dims{labels[1], labels[0]}));
}

Instruction* ExpandConvolution(const Instruction& convolution, Builder& b) {
  const int64_t batch_groups = convolution.integer(Attr::kBatchGroupCount);
  const int64_t feature_groups = convolution.integer(Attr::kFeatureGroupCount);
  const int64_t groups = batch_groups * feature_groups;  // One of the two is 1.
  const Dims& labels = convolution.list(Attr::kOutputDims);
  const Dims order = Concat(Dims{labels[0]}, Spatial(labels), Dims{labels[1]});
  const Dims dims = Pick(convolution.dims(), order);
  const int64_t outputs = dims.back() / groups;
  const int64_t rows = Product(dims) / dims.back();

  Instruction* kernel = Weights(convolution, b);
  const int64_t inputs = kernel->dims()[kernel->shape.rank() - 2];
  const int64_t offsets = Product(convolution.list(Attr::kWindowSize));
  kernel = b.Reshape(kernel, {offsets, inputs, groups, outputs});

  Instruction* windows = b.Reshape(InputWindows(convolution, b),
                                   {batch_groups, rows, offsets, feature_groups, inputs});
  windows = b.Reshape(b.Transpose(windows, {0, 3, 1, 2, 4}), {groups, rows, offsets, inputs});

  Instruction* product =
      b.Dot(convolution.type(), windows, kernel, {{2, 3}, {0, 1}, {0}, {2}},
            Attributes()
                .SetList(Attr::kOperandPrecision, convolution.list(Attr::kOperandPrecision))
                .Set(Attr::kAlgorithm, convolution.integer(Attr::kAlgorithm)));
  return b.Transpose(b.Reshape(b.Transpose(product, {1, 0, 2}), dims), InversePermutation(order));
}

// Whether each feature is filtered by itself, in a way that generated code is good at: with a wide
// window that slides, or with a small one over an array of one feature.
bool IsFilter(const Instruction& convolution, const Target& target) {
  constexpr int64_t kSmallWindow = 49;
  constexpr int64_t kFewFilters = 8;  // For each feature. More fill the tiles of a product.
  // cuDNN has kernels for the usual depthwise layers of images.
  constexpr int64_t kLargestLayer = 81;
  const Instruction& input = *convolution.operands[0];
  const Dims& labels = convolution.list(Attr::kInputDims);
  const Dims& output_labels = convolution.list(Attr::kOutputDims);
  const int64_t features = convolution.integer(Attr::kFeatureGroupCount);
  const Type type = convolution.type();
  const int64_t filters = convolution.dims()[output_labels[1]] / features;
  if (input.dims()[labels[1]] != features || filters > kFewFilters ||
      convolution.integer(Attr::kBatchGroupCount) != 1 || convolution.flag(Attr::kAlgorithm) ||
      convolution.operands[1]->type() != input.type() || BitWidth(input.type()) < 16 ||
      IsComplex(type) || (type != input.type() && type != ComputeType(input.type())) ||
      convolution.shape.element_count() < target.resident_threads() / 8) {
    return false;
  }
  const Window window = InputWindow(convolution);
  if (Product(window.base_dilation) != 1) return false;
  if (features * filters == 1 && window.element_count() <= kSmallWindow) return true;
  const Dims spanned = NonUnitDims(window.size);
  if (spanned.empty() ||
      (spanned.size() > 1 && features * filters > 1 && window.element_count() <= kLargestLayer)) {
    return false;
  }
  const int64_t d = spanned.back();
  const int64_t width = window.size[d];
  const int64_t length = convolution.dims()[output_labels[InversePermutation(labels)[d]]];
  const int64_t inner =
      Product(std::span(input.dims()).subspan(d + 1)) * (labels[1] > d ? filters : 1);
  const int64_t held_bytes =
      width * std::min(inner, WindowSchedule::kLeastLanes) * ByteWidth(ComputeType(type));
  return window.stride[d] == 1 && window.dilation[d] == 1 && width >= WindowSchedule::kLeastWidth &&
         width <= 2 * length && WindowSchedule::Fits(length, inner) &&
         2 * held_bytes <= target.shared_bytes_per_block;
}

Instruction* ExpandFilter(const Instruction& convolution, Builder& b) {
  const Dims& labels = convolution.list(Attr::kInputDims);
  const Dims offsets = OffsetDims(std::ssize(labels));
  const Type type = ComputeType(convolution.type());
  const Window window = InputWindow(convolution);
  Instruction* input = b.Convert(convolution.operands[0], type);
  // Each feature is repeated for each of its filters.
  Dims dims = input->dims();
  const int64_t outputs = convolution.dims()[convolution.list(Attr::kOutputDims)[1]];
  Dims repeated = dims;
  repeated.insert(repeated.begin() + labels[1] + 1, outputs / dims[labels[1]]);
  dims[labels[1]] = outputs;
  input = b.Reshape(
      b.Broadcast(input, repeated, OtherDims(std::ssize(repeated), Dims{labels[1] + 1})), dims);
  Instruction* windows = window.All(b, window.Pad(b, input, b.Scalar(type, 0)));
  const Dims mapping = Concat(Pick(offsets, Spatial(labels)), Dims{offsets[labels[1]], labels[1]});
  Instruction* weights =
      b.Broadcast(b.Convert(Weights(convolution, b), type), windows->dims(), mapping);
  Instruction* sums = b.Convert(b.Sum(b.Mul(windows, weights), offsets), convolution.type());
  return b.Transpose(sums, Pick(labels, InversePermutation(convolution.list(Attr::kOutputDims))));
}

}  // namespace

Status ExpandFilters(Module& module, const Target& target) {
  return Rewrite(module, {Opcode::kConvolution}, [&](Instruction& convolution, Builder& b) {
    return IsFilter(convolution, target) ? ExpandFilter(convolution, b) : nullptr;
  });
}

Status ExpandConvolutions(Module& module) {
  return Rewrite(module, {Opcode::kConvolution}, ExpandConvolution);
}

}  // namespace hlod::passes
