// HLO has one convolution where cuDNN has three. Differentiation spells the gradient of the input
// as a convolution with a dilated input and a reversed kernel, and that of the kernel as one whose
// window is as large as an image. Both are recognised by their attributes, which alone decide
// whether the rewrite is right.

#include <algorithm>
#include <utility>

#include "compiler/launch/library_support.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/libraries/library_rules.h"

namespace hlod::passes {
namespace {

using launch::Convolution;

// One spatial dimension of the HLO convolution.
struct Axis {
  int64_t input = 1;
  int64_t window = 1;
  int64_t output = 1;
  int64_t stride = 1;
  int64_t low = 0;
  int64_t base_dilation = 1;
  int64_t window_dilation = 1;
};

// What cuDNN is told, and the padding, which may be negative, that makes up for its having only
// one amount for both sides. It applies to x before the call, or to the gradient of x after it.
struct Fit {
  Convolution description;
  Dims low;
  Dims high;
};

int64_t Reach(int64_t window, int64_t dilation) { return (window - 1) * dilation + 1; }

// For a product that reads x, which has `d.input_size()` elements after `low` zeros.
void FitInput(Convolution::Dimension d, int64_t low, Fit& fit) {
  const int64_t reach = Reach(d.window(), d.dilation());
  const int64_t high = (d.output_size() - 1) * d.stride() + reach - d.input_size() - low;
  // Up to stride - 1 further elements at the end are never read, so they need no cropping.
  const int64_t slack = d.stride() - 1;
  const int64_t padding = std::clamp<int64_t>(std::min(low, high + slack), 0, reach - 1);
  const int dim = 1 + fit.description.dimensions_size();
  fit.low[dim] = low - padding;
  fit.high[dim] = std::clamp<int64_t>(0, high - padding, high - padding + slack);
  d.set_padding(padding);
  d.set_input_size(d.input_size() + fit.low[dim] + fit.high[dim]);
  *fit.description.add_dimensions() = std::move(d);
}

// cuDNN's tensor-core engines want whole vectors of features, and copy x to get them. Only in f16
// will an image's four do. If x is copied anyway, that copy adds the few that are missing.
void RoundUpFeatures(Fit& fit) {
  Convolution& description = fit.description;
  const int64_t features = description.input_features();
  const auto type = static_cast<Type>(description.type());
  const bool is_image = features == 3 || features == 4;
  const int64_t vector = is_image && type == Type::kF16 ? 4 : kLibraryAlignment / ByteWidth(type);
  const int64_t missing = RoundUp(features, vector) - features;
  const bool is_copied = fit.low != Dims(fit.low.size()) || fit.high != Dims(fit.high.size());
  if (!is_copied || description.groups() != 1 || (!is_image && 3 * missing > features)) return;
  fit.high.back() = missing;
  description.set_input_features(features + missing);
}

// For the gradient of x. Element i of the HLO result is element i + shift of cuDNN's, whose padding
// must not crop anything that the HLO result keeps.
void FitOutput(const Axis& axis, Fit& fit) {
  const int64_t reach = Reach(axis.window, axis.window_dilation);
  const int64_t slack = axis.base_dilation - 1;
  const int64_t uncropped = Reach(axis.input, axis.base_dilation) + reach - 1;
  const int64_t crop_low = reach - 1 - axis.low;
  const int64_t crop_high = uncropped - crop_low - axis.output;
  const int64_t padding =
      std::max<int64_t>(std::min({crop_low, crop_high + slack, reach - 1, (uncropped - 1) / 2}), 0);
  const int64_t shift = crop_low - padding;
  const int64_t least = uncropped - 2 * padding;
  const int64_t size = std::clamp(axis.output + shift, least, least + slack);

  const int dim = 1 + fit.description.dimensions_size();
  fit.low[dim] = -shift;
  fit.high[dim] = axis.output + shift - size;
  Convolution::Dimension& d = *fit.description.add_dimensions();
  d.set_input_size(size);
  d.set_window(axis.window);
  d.set_output_size(axis.input);
  d.set_stride(axis.base_dilation);
  d.set_padding(padding);
  d.set_dilation(axis.window_dilation);
}

class ConvolutionRule {
 public:
  ConvolutionRule(Builder& b, const Instruction& convolution, Precision precision, int sm)
      : b_(b),
        hlo_(convolution),
        lhs_(convolution.operands[0]),
        rhs_(convolution.operands[1]),
        input_dims_(convolution.list(Attr::kInputDims)),
        kernel_dims_(convolution.list(Attr::kKernelDims)),
        output_dims_(convolution.list(Attr::kOutputDims)),
        feature_groups_(convolution.integer(Attr::kFeatureGroupCount)),
        batch_groups_(convolution.integer(Attr::kBatchGroupCount)),
        precision_(precision),
        sm_(sm) {}

  Instruction* Apply() {
    const int64_t rank = std::ssize(input_dims_) - 2;
    if (rank < 1 || rank > 3 || !HoldsExactly(lhs_->type()) || !HoldsExactly(rhs_->type()) ||
        lhs_->shape.element_count() == 0 || rhs_->shape.element_count() == 0 ||
        hlo_.shape.element_count() == 0 || IsBoundByMemory()) {
      return nullptr;
    }
    ReadAxes();
    const bool dilated = !AllAre(1, &Axis::base_dilation);
    Instruction* result = nullptr;
    if (dilated || rhs_->opcode == Opcode::kReverse) result = AsDataGradient();
    if (dilated) return result;
    const bool features_first = input_dims_[1] < input_dims_[0];
    if (result == nullptr && features_first) result = AsFilterGradient();
    if (result == nullptr) result = AsForward();
    return result != nullptr ? result : AsFilterGradient();
  }

 private:
  // With a few terms for each result and no mixing of features, generated code keeps up with the
  // memory, and takes in the padding and whatever follows.
  bool IsBoundByMemory() const {
    constexpr int64_t kMaxTerms = 9;
    return feature_groups_ > 1 && feature_groups_ == input_features() &&
           feature_groups_ == output_features() &&
           rhs_->shape.element_count() <= kMaxTerms * feature_groups_;
  }

  // A small convolution takes as long as its launch either way, so it keeps its precision.
  bool UsesTf32() const {
    constexpr double kLeastMultiplications = 1 << 22;
    const double terms =
        static_cast<double>(rhs_->shape.element_count()) / static_cast<double>(output_features());
    return hlo_.type() == Type::kF32 && AllowsTf32(hlo_, precision_) &&
           terms * static_cast<double>(hlo_.shape.element_count()) >= kLeastMultiplications;
  }

  // The call works in the result's type.
  bool HoldsExactly(Type operand) const { return operand == hlo_.type() || IsWidened(operand); }
  bool IsWidened(Type operand) const {
    return hlo_.type() == Type::kF32 && (operand == Type::kF16 || operand == Type::kBF16);
  }

  // A convolution of one dimension gets a first one of size 1.
  void ReadAxes() {
    if (input_dims_.size() == 3) axes_.emplace_back();
    for (size_t i = 0; i + 2 < input_dims_.size(); ++i) {
      axes_.push_back({.input = lhs_->dims()[input_dims_[i + 2]],
                       .window = rhs_->dims()[kernel_dims_[i + 2]],
                       .output = hlo_.dims()[output_dims_[i + 2]],
                       .stride = hlo_.list(Attr::kWindowStride)[i],
                       .low = hlo_.list(Attr::kPadLow)[i],
                       .base_dilation = hlo_.list(Attr::kBaseDilation)[i],
                       .window_dilation = hlo_.list(Attr::kWindowDilation)[i]});
    }
  }

  bool AllAre(int64_t value, int64_t Axis::* field) const {
    return std::ranges::all_of(axes_, [&](const Axis& axis) { return axis.*field == value; });
  }

  // The dimensions of one of the call's arrays, whose features are the last.
  Dims ArrayDims(int64_t count, int64_t Axis::* size, int64_t features) const {
    Dims dims = {count};
    for (const Axis& axis : axes_) dims.push_back(axis.*size);
    dims.push_back(features);
    return dims;
  }
  int64_t feature_dim() const { return std::ssize(axes_) + 1; }

  int64_t batch() const { return lhs_->dims()[input_dims_[0]]; }
  int64_t input_features() const { return lhs_->dims()[input_dims_[1]]; }
  int64_t output_features() const { return hlo_.dims()[output_dims_[1]]; }

  Fit Start(Convolution::Kind kind, int64_t batch, int64_t inputs, int64_t outputs,
            int64_t groups) const {
    Fit fit{.low = Dims(axes_.size() + 2), .high = Dims(axes_.size() + 2)};
    fit.description.set_kind(kind);
    fit.description.set_type(static_cast<uint32_t>(hlo_.type()));
    fit.description.set_batch(batch);
    fit.description.set_input_features(inputs);
    fit.description.set_output_features(outputs);
    fit.description.set_groups(groups);
    fit.description.set_allow_tf32(UsesTf32());
    return fit;
  }

  Instruction* AsForward() {
    if (batch_groups_ != 1) return nullptr;
    Fit fit =
        Start(Convolution::FORWARD, batch(), input_features(), output_features(), feature_groups_);
    for (const Axis& axis : axes_) {
      FitInput(DimensionOf(axis.input, axis.window, axis.output, axis.stride, axis.window_dilation),
               axis.low, fit);
    }
    RoundUpFeatures(fit);
    if (!LibrarySupports(fit.description, sm_)) return nullptr;
    Instruction* x = Pad(Arrange(lhs_, input_dims_, 0), fit);
    Instruction* w = Arrange(Kernel(/*reversed=*/false), kernel_dims_, 0);
    w = b_.PadInDim(w, b_.Scalar(hlo_.type(), 0), feature_dim(), 0, fit.high.back());
    return Restore(Call(fit, x, w, ArrayDims(batch(), &Axis::output, output_features())), 0);
  }

  // The batch is summed over, the kernel is y, and strides and dilations change places.
  Instruction* AsFilterGradient() {
    if (feature_groups_ != 1) return nullptr;
    Fit fit = Start(Convolution::FILTER_GRADIENT, input_features(), batch(), output_features(),
                    batch_groups_);
    for (const Axis& axis : axes_) {
      FitInput(DimensionOf(axis.input, axis.output, axis.window, axis.window_dilation, axis.stride),
               axis.low, fit);
    }
    RoundUpFeatures(fit);
    if (!LibrarySupports(fit.description, sm_)) return nullptr;
    Instruction* x = Pad(Arrange(lhs_, input_dims_, 1), fit);
    Instruction* y = Arrange(Kernel(/*reversed=*/false), kernel_dims_, 1);
    const int64_t inputs = batch() / batch_groups_;
    const Dims w = ArrayDims(output_features(), &Axis::output, inputs + fit.high.back());
    return Restore(b_.SliceInDim(Call(fit, x, y, w), feature_dim(), 0, inputs), 1);
  }

  // The input is y, and within each group the kernel's two kinds of features change places.
  Instruction* AsDataGradient() {
    if (batch_groups_ != 1 || !AllAre(1, &Axis::stride)) return nullptr;
    Fit fit = Start(Convolution::DATA_GRADIENT, batch(), output_features(), input_features(),
                    feature_groups_);
    for (const Axis& axis : axes_) FitOutput(axis, fit);
    if (!LibrarySupports(fit.description, sm_)) return nullptr;
    const int64_t per_group = output_features() / feature_groups_;

    Instruction* w = Arrange(Kernel(/*reversed=*/true), kernel_dims_, feature_groups_ == 1 ? 1 : 0);
    if (feature_groups_ != 1) {
      const Dims& dims = w->dims();
      const int64_t window = Product(dims) / dims.front() / dims.back();
      w = b_.Reshape(w, {feature_groups_, per_group, window, dims.back()});
      w = b_.Reshape(b_.Transpose(w, {0, 3, 2, 1}),
                     ArrayDims(input_features(), &Axis::window, per_group));
    }
    Dims x = {batch()};
    for (const Convolution::Dimension& d : fit.description.dimensions())
      x.push_back(d.input_size());
    x.push_back(output_features());
    return Restore(Pad(Call(fit, Arrange(lhs_, input_dims_, 0), w, x), fit), 0);
  }

  static Convolution::Dimension DimensionOf(int64_t input, int64_t window, int64_t output,
                                            int64_t stride, int64_t dilation) {
    Convolution::Dimension d;
    d.set_input_size(input);
    d.set_window(window);
    d.set_output_size(output);
    d.set_stride(stride);
    d.set_dilation(dilation);
    return d;
  }

  // The kernel as the window applies it, or its reverse. Reversals cancel where they can.
  Instruction* Kernel(bool reversed) const {
    const bool peel = rhs_->opcode == Opcode::kReverse;
    const Dims& reversal = hlo_.list(Attr::kWindowReversal);
    Dims dims;
    for (size_t i = 0; i < kernel_dims_.size(); ++i) {
      bool flip = peel && Contains(rhs_->list(Attr::kDimensions), kernel_dims_[i]);
      if (i >= 2) flip ^= reversed != (!reversal.empty() && reversal[i - 2] != 0);
      if (flip) dims.push_back(kernel_dims_[i]);
    }
    std::ranges::sort(dims);
    return b_.Reverse(peel ? rhs_->operands[0] : rhs_, std::move(dims));
  }

  // Of an array's first two labelled dimensions, number `first` goes before the spatial ones and
  // the other after them.
  static Dims Order(const Dims& labelled, int first) {
    return Concat(Dims{labelled[first]}, std::span(labelled).subspan(2), Dims{labelled[1 - first]});
  }

  Instruction* Arrange(Instruction* array, const Dims& labelled, int first) const {
    array = b_.Transpose(b_.Convert(array, hlo_.type()), Order(labelled, first));
    Dims dims = array->dims();
    if (dims.size() == 3) dims.insert(dims.begin() + 1, 1);
    return b_.Reshape(array, std::move(dims));
  }

  Instruction* Restore(Instruction* array, int first) const {
    const Dims order = Order(output_dims_, first);
    return b_.Transpose(b_.Reshape(array, Pick(hlo_.dims(), order)), InversePermutation(order));
  }

  Instruction* Pad(Instruction* array, const Fit& fit) const {
    return b_.Pad(array, b_.Scalar(hlo_.type(), 0), fit.low, fit.high);
  }

  Instruction* Call(const Fit& fit, Instruction* first, Instruction* second, Dims result) const {
    launch::LibraryCall call;
    *call.mutable_convolution() = fit.description;
    const Shape workspace = Shape::Array(Type::kU8, {WorkspaceBytes(fit.description, sm_)});
    return CallLibrary(b_, call,
                       {.inputs = {first, second},
                        .fresh = {Shape::Array(hlo_.type(), std::move(result)), workspace}})[0];
  }

  Builder& b_;
  const Instruction& hlo_;
  Instruction* const lhs_;
  Instruction* const rhs_;
  const Dims& input_dims_;
  const Dims& kernel_dims_;
  const Dims& output_dims_;
  const int64_t feature_groups_;
  const int64_t batch_groups_;
  const Precision precision_;
  const int sm_;
  std::vector<Axis> axes_;
};

}  // namespace

Instruction* ConvolutionByLibrary(Builder& b, const Instruction& convolution, Precision precision,
                                  int sm) {
  return ConvolutionRule(b, convolution, precision, sm).Apply();
}

}  // namespace hlod::passes
