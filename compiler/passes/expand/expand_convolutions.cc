// Turns a convolution into a dot of its input's windows with its kernel, with the groups as the
// batch. The windows are a view, so no kernel has to store them.
#include <utility>

#include "compiler/passes/expand/expand.h"
#include "compiler/passes/expand/window.h"
#include "compiler/rewrite/rewrite.h"

namespace hlod::passes {
namespace {

// Dimension numbers list the batch (or the output feature), the feature, and then the spatial ones.
Dims Spatial(const Dims& labels) { return {labels.begin() + 2, labels.end()}; }

// [batch, position..., offset..., feature]
Instruction* InputWindows(const Instruction& convolution, Builder& b) {
  const Dims& labels = convolution.list(Attr::kInputDims);
  const Dims spatial = Spatial(labels);
  const int64_t rank = std::ssize(labels);
  const Window given = Window::Of(convolution);
  Window window = Window::Dense(Dims(rank, 1));
  for (Dims Window::* field : {&Window::size, &Window::stride, &Window::low, &Window::high,
                               &Window::base_dilation, &Window::dilation}) {
    for (size_t i = 0; i < spatial.size(); ++i) (window.*field)[spatial[i]] = (given.*field)[i];
  }
  Instruction* input = convolution.operands[0];
  Instruction* windows = window.All(b, window.Pad(b, input, b.Scalar(input->type(), 0)));

  Dims order = Concat(Dims{labels[0]}, spatial, Pick(OffsetDims(rank), spatial));
  order.push_back(labels[1]);
  Dims dims = Pick(windows->dims(), order);
  order = Concat(order, OtherDims(2 * rank, order));  // Those two have size 1.
  return b.Reshape(b.Transpose(windows, std::move(order)), std::move(dims));
}

// [offset..., input feature, output feature]
Instruction* Kernel(const Instruction& convolution, Builder& b) {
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

  Instruction* kernel = Kernel(convolution, b);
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

}  // namespace

Status ExpandConvolutions(Module& module) {
  return Rewrite(module, {Opcode::kConvolution}, ExpandConvolution);
}

}  // namespace hlod::passes
