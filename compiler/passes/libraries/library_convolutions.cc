// HLO has one convolution where cuDNN has three. Differentiation spells the gradient of the input
// as a convolution with a dilated input and a reversed kernel, and that of the kernel as one whose
// window is as large as an image. Each rewrite is right whatever a convolution was made for; its
// attributes and its layout only say which suits it.

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/launch/library_support.h"
#include "compiler/passes/expand/expand.h"
#include "compiler/passes/libraries/library_calls.h"
#include "compiler/passes/libraries/library_rules.h"
#include "compiler/rewrite/rewrite.h"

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

// An operand, with its dimensions listed as HLO does: the one that goes to the result, the features
// that are summed over, and the spatial ones.
struct Operand {
  Instruction* array;
  Dims labels;
  int grouped = 0;  // Which of the first two counts the groups too.
  Dims reversed;    // The dimensions that are read backwards.

  int64_t size(int label) const { return array->dims()[labels[label]]; }

  void Reverse(int64_t dimension) {
    if (std::erase(reversed, dimension) == 0)
      reversed.insert(std::ranges::lower_bound(reversed, dimension), dimension);
  }
};

// Which dimension of one of cuDNN's arrays counts the groups too.
enum class GroupsIn : uint8_t { kFirst, kLast };

// What cuDNN is told, and the padding, which may be negative, that makes up for its having only
// one amount for both sides and no holes. It applies to x before the call, or to the gradient of x
// after it.
struct Fit {
  Convolution description;
  Dims low;
  Dims high;
  Dims interior;
};

int64_t Reach(int64_t window, int64_t dilation) { return (window - 1) * dilation + 1; }

// For a product that reads x. With `is_filter_gradient` the HLO kernel is y, so that the window and
// the output change places, as do the stride and the dilation.
void FitInput(const Axis& axis, bool is_filter_gradient, Fit& fit) {
  Convolution::Dimension d;
  d.set_input_size(Reach(axis.input, axis.base_dilation));
  d.set_window(is_filter_gradient ? axis.output : axis.window);
  d.set_output_size(is_filter_gradient ? axis.window : axis.output);
  d.set_stride(is_filter_gradient ? axis.window_dilation : axis.stride);
  d.set_dilation(is_filter_gradient ? axis.stride : axis.window_dilation);
  const int64_t low = axis.low;
  const int64_t reach = Reach(d.window(), d.dilation());
  const int64_t high = (d.output_size() - 1) * d.stride() + reach - d.input_size() - low;
  // Up to stride - 1 further elements at the end are never read, so they need no cropping.
  const int64_t slack = d.stride() - 1;
  const int64_t padding = std::clamp<int64_t>(std::min(low, high + slack), 0, reach - 1);
  const int dim = 1 + fit.description.dimensions_size();
  fit.low[dim] = low - padding;
  fit.high[dim] = std::clamp<int64_t>(0, high - padding, high - padding + slack);
  fit.interior[dim] = axis.base_dilation - 1;
  d.set_padding(padding);
  d.set_input_size(d.input_size() + fit.low[dim] + fit.high[dim]);
  *fit.description.add_dimensions() = std::move(d);
}

// Few features fill neither cuDNN's vectors nor its tiles. Where a row, its padding and the window
// are whole strides, as for patches or a spectrogram, the pixels of a stride can count as one pixel
// with all their features. That moves nothing in any of the three arrays.
std::optional<Convolution> WithWiderPixels(const Convolution& description) {
  Convolution wider = description;
  Convolution::Dimension& d = *wider.mutable_dimensions()->rbegin();
  const int64_t stride = d.stride();
  const int64_t bytes =
      description.input_features() * ByteWidth(static_cast<Type>(description.type()));
  if (description.groups() != 1 || bytes > kLibraryAlignment || stride == 1 || d.dilation() != 1 ||
      stride * bytes % kLibraryAlignment != 0 || d.window() % stride != 0 ||
      d.padding() % stride != 0 || d.input_size() % stride != 0) {
    return std::nullopt;
  }
  wider.set_input_features(description.input_features() * stride);
  d.set_input_size(d.input_size() / stride);
  d.set_window(d.window() / stride);
  d.set_padding(d.padding() / stride);
  d.set_stride(1);
  return wider;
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
  const Dims none(fit.low.size());
  const bool is_copied = fit.low != none || fit.high != none || fit.interior != none;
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
        lhs_{convolution.operands[0], convolution.list(Attr::kInputDims),
             convolution.integer(Attr::kFeatureGroupCount) > 1 ? 1 : 0},
        rhs_{convolution.operands[1], convolution.list(Attr::kKernelDims)},
        output_labels_(convolution.list(Attr::kOutputDims)),
        groups_(convolution.integer(Attr::kFeatureGroupCount) *
                convolution.integer(Attr::kBatchGroupCount)),
        precision_(precision),
        sm_(sm) {}

  // Null, having built nothing, if the convolution is to be generated.
  Instruction* Apply() {
    const int64_t rank = std::ssize(output_labels_) - 2;
    if (rank < 1 || rank > 3 || !HoldsExactly(lhs_.array->type()) ||
        !HoldsExactly(rhs_.array->type()) || lhs_.array->shape.element_count() == 0 ||
        rhs_.array->shape.element_count() == 0 || hlo_.shape.element_count() == 0) {
      return nullptr;
    }
    const bool is_reversed = rhs_.array->opcode == Opcode::kReverse;
    ReadWindow();
    if (IsBoundByMemory(PerGroup(lhs_, 1), &Axis::window)) return nullptr;
    if (SlidesAnImage()) {
      if (groups_ == 1 && IsBoundByMemory(PerGroup(lhs_, 0), &Axis::output)) return nullptr;
      // Of a transposed convolution, whose holes thus become a stride.
      if (Total(&Axis::base_dilation) > Total(&Axis::window_dilation)) ExchangeOperands();
      return AsFilterGradient();
    }
    const bool is_transposed = is_reversed || Total(&Axis::base_dilation) > 1;
    Instruction* result = is_transposed && Total(&Axis::stride) == 1 ? AsDataGradient() : nullptr;
    return result != nullptr ? result : AsForward();
  }

 private:
  // With a few terms for each result and no mixing of features, generated code keeps up with the
  // memory, and takes in the padding and whatever follows. cuDNN has kernels for many such filters
  // side by side, but a single one fills one column of its tiles.
  bool IsBoundByMemory(int64_t inputs, int64_t Axis::* filter) const {
    const double most_terms = groups_ > 1 ? 9 : 49;
    return inputs == 1 && PerGroup(rhs_, 0) == 1 && Total(filter) <= most_terms;
  }

  // Nor has it anything for a long filter of one feature.
  bool Suits(const Convolution& description) const {
    constexpr int64_t kMaxPlainFilter = 255;
    const auto is_long = [](const Convolution::Dimension& d) {
      return d.window() > kMaxPlainFilter;
    };
    if (description.input_features() == groups_ && description.output_features() == groups_ &&
        std::ranges::any_of(description.dimensions(), is_long)) {
      return false;
    }
    return LibrarySupports(description, sm_);
  }

  // Whether the kernel is better taken for an image and the result for a filter. cuDNN wants few
  // windows to cover one element. Unless the two counts are far apart, the layout decides: in the
  // gradient of a filter, what is summed over is the batch, and comes first.
  bool SlidesAnImage() const {
    constexpr double kFarApart = 64;
    const double as_given = Total(&Axis::window) / Total(&Axis::stride);
    const double otherwise = Total(&Axis::output) / Total(&Axis::window_dilation);
    return lhs_.labels[1] < lhs_.labels[0] ? otherwise <= kFarApart * as_given
                                           : kFarApart * otherwise < as_given;
  }

  // The same sums arise if the input slides over the kernel, in the opposite direction.
  void ExchangeOperands() {
    std::swap(lhs_, rhs_);
    std::swap(output_labels_[0], output_labels_[1]);
    is_exchanged_ = true;
    for (Axis& axis : axes_) {
      std::swap(axis.input, axis.window);
      std::swap(axis.base_dilation, axis.window_dilation);
      axis.low = (axis.output - 1) * axis.stride - axis.low;
    }
  }

  // A small convolution takes as long as its launch either way, so it keeps its precision.
  bool UsesTf32() const {
    constexpr double kLeastMultiplications = 1 << 22;
    const double terms = Total(&Axis::window) * static_cast<double>(PerGroup(rhs_, 1));
    return hlo_.type() == Type::kF32 && AllowsTf32(hlo_, precision_) &&
           terms * static_cast<double>(hlo_.shape.element_count()) >= kLeastMultiplications;
  }

  // The call works in the result's type.
  bool HoldsExactly(Type operand) const { return operand == hlo_.type() || IsWidened(operand); }
  bool IsWidened(Type operand) const {
    return hlo_.type() == Type::kF32 && (operand == Type::kF16 || operand == Type::kBF16);
  }

  // A convolution of one dimension gets a first one of size 1. Reversals cancel where they can.
  void ReadWindow() {
    if (rhs_.array->opcode == Opcode::kReverse) {
      for (const int64_t dimension : rhs_.array->list(Attr::kDimensions)) rhs_.Reverse(dimension);
      rhs_.array = rhs_.array->operands[0];
    }
    if (output_labels_.size() == 3) axes_.emplace_back();
    const Dims& reversal = hlo_.list(Attr::kWindowReversal);
    for (int i = 0; i + 2 < std::ssize(output_labels_); ++i) {
      axes_.push_back({.input = lhs_.size(i + 2),
                       .window = rhs_.size(i + 2),
                       .output = hlo_.dims()[output_labels_[i + 2]],
                       .stride = hlo_.list(Attr::kWindowStride)[i],
                       .low = hlo_.list(Attr::kPadLow)[i],
                       .base_dilation = hlo_.list(Attr::kBaseDilation)[i],
                       .window_dilation = hlo_.list(Attr::kWindowDilation)[i]});
      if (!reversal.empty() && reversal[i] != 0) rhs_.Reverse(rhs_.labels[i + 2]);
    }
  }

  double Total(int64_t Axis::* field) const {
    double total = 1;
    for (const Axis& axis : axes_) total *= static_cast<double>(axis.*field);
    return total;
  }

  int64_t PerGroup(const Operand& operand, int label) const {
    return operand.size(label) / (operand.grouped == label ? groups_ : 1);
  }

  // The dimensions of one of the call's arrays, whose features are the last.
  Dims ArrayDims(int64_t count, int64_t Axis::* size, int64_t features) const {
    Dims dims = {count};
    for (const Axis& axis : axes_) dims.push_back(axis.*size);
    dims.push_back(features);
    return dims;
  }
  int64_t feature_dim() const { return std::ssize(axes_) + 1; }

  // The features are those of one group.
  Fit Start(Convolution::Kind kind, int64_t batch, int64_t inputs, int64_t outputs) const {
    const Dims none(axes_.size() + 2);
    Fit fit{.low = none, .high = none, .interior = none};
    fit.description.set_kind(kind);
    fit.description.set_type(static_cast<uint32_t>(hlo_.type()));
    fit.description.set_batch(batch);
    fit.description.set_input_features(groups_ * inputs);
    fit.description.set_output_features(groups_ * outputs);
    fit.description.set_groups(groups_);
    fit.description.set_allow_tf32(UsesTf32());
    return fit;
  }

  Instruction* AsForward() {
    const int64_t batch = PerGroup(lhs_, 0);
    Fit fit = Start(Convolution::FORWARD, batch, PerGroup(lhs_, 1), PerGroup(rhs_, 0));
    for (const Axis& axis : axes_) FitInput(axis, /*is_filter_gradient=*/false, fit);
    RoundUpFeatures(fit);
    if (!Suits(fit.description)) return nullptr;
    Instruction* x = Pad(Arrange(lhs_, 0, GroupsIn::kLast), fit);
    Instruction* w = b_.PadInDim(Arrange(rhs_, 0, GroupsIn::kFirst), b_.Scalar(hlo_.type(), 0),
                                 feature_dim(), 0, fit.high.back());
    const Dims y = ArrayDims(batch, &Axis::output, fit.description.output_features());
    return Restore(Call(fit, x, w, y), 0, GroupsIn::kLast);
  }

  // The features that are summed over are cuDNN's batch.
  Instruction* AsFilterGradient() {
    const int64_t inputs = PerGroup(lhs_, 0);
    Fit fit = Start(Convolution::FILTER_GRADIENT, PerGroup(lhs_, 1), inputs, PerGroup(rhs_, 0));
    for (const Axis& axis : axes_) FitInput(axis, /*is_filter_gradient=*/true, fit);
    RoundUpFeatures(fit);
    if (!Suits(fit.description)) return nullptr;
    Instruction* x = Pad(Arrange(lhs_, 1, GroupsIn::kLast), fit);
    Instruction* y = Arrange(rhs_, 1, GroupsIn::kLast);
    const Dims w =
        ArrayDims(fit.description.output_features(), &Axis::output, inputs + fit.high.back());
    return Restore(b_.SliceInDim(Call(fit, x, y, w), feature_dim(), 0, inputs), 1,
                   GroupsIn::kFirst);
  }

  // The input is y, and the kernel is reversed and has its two kinds of features exchanged.
  Instruction* AsDataGradient() {
    const int64_t batch = PerGroup(lhs_, 0);
    Fit fit = Start(Convolution::DATA_GRADIENT, batch, PerGroup(rhs_, 0), PerGroup(lhs_, 1));
    for (const Axis& axis : axes_) FitOutput(axis, fit);
    if (!Suits(fit.description)) return nullptr;
    Operand kernel = rhs_;
    for (const int64_t dimension : std::span(rhs_.labels).subspan(2)) kernel.Reverse(dimension);
    Instruction* w = Arrange(kernel, 1, GroupsIn::kFirst);
    Instruction* y = Arrange(lhs_, 0, GroupsIn::kLast);
    Dims x = {batch};
    for (const Convolution::Dimension& d : fit.description.dimensions())
      x.push_back(d.input_size());
    x.push_back(fit.description.input_features());
    return Restore(Pad(Call(fit, y, w, x), fit), 0, GroupsIn::kLast);
  }

  // Of an array's first two labelled dimensions, number `first` goes before the spatial ones and
  // the other after them.
  static Dims Order(const Dims& labels, int first) {
    return Concat(Dims{labels[first]}, std::span(labels).subspan(2), Dims{labels[1 - first]});
  }

  Instruction* MoveGroups(Instruction* array, GroupsIn from, GroupsIn to) const {
    if (groups_ == 1 || from == to) return array;
    Dims dims = array->dims();
    const int64_t pixels = Product(dims) / dims.front() / dims.back();
    if (from == GroupsIn::kFirst) {
      dims.front() /= groups_;
      array = b_.Reshape(array, {groups_, dims.front(), pixels, dims.back()});
      dims.back() *= groups_;
      return b_.Reshape(b_.Transpose(array, {1, 2, 0, 3}), std::move(dims));
    }
    dims.back() /= groups_;
    array = b_.Reshape(array, {dims.front(), pixels, groups_, dims.back()});
    dims.front() *= groups_;
    return b_.Reshape(b_.Transpose(array, {2, 0, 1, 3}), std::move(dims));
  }

  Instruction* Arrange(const Operand& operand, int first, GroupsIn groups) const {
    Instruction* array = b_.Convert(b_.Reverse(operand.array, operand.reversed), hlo_.type());
    array = MoveGroups(b_.Transpose(array, Order(operand.labels, first)),
                       operand.grouped == first ? GroupsIn::kFirst : GroupsIn::kLast, groups);
    Dims dims = array->dims();
    if (dims.size() == 3) dims.insert(dims.begin() + 1, 1);
    return b_.Reshape(array, std::move(dims));
  }

  // The result's groups are in the dimension that it has from HLO's kernel.
  Instruction* Restore(Instruction* array, int first, GroupsIn groups) const {
    const int grouped = is_exchanged_ ? 0 : 1;
    array = MoveGroups(array, groups, grouped == first ? GroupsIn::kFirst : GroupsIn::kLast);
    const Dims order = Order(output_labels_, first);
    array = b_.Reshape(array, Pick(hlo_.dims(), order));
    if (is_exchanged_) array = b_.Reverse(array, OtherDims(std::ssize(order) - 1, Dims{0}));
    return b_.Transpose(array, InversePermutation(order));
  }

  Instruction* Pad(Instruction* array, const Fit& fit) const {
    return b_.Pad(array, b_.Scalar(hlo_.type(), 0), fit.low, fit.high, fit.interior);
  }

  Instruction* Call(const Fit& fit, Instruction* first, Instruction* second, Dims result) const {
    launch::LibraryCall call;
    *call.mutable_convolution() = WithWiderPixels(fit.description).value_or(fit.description);
    const Shape workspace = Shape::Array(Type::kU8, {WorkspaceBytes(fit.description, sm_)});
    return CallLibrary(b_, call,
                       {.inputs = {first, second},
                        .fresh = {Shape::Array(hlo_.type(), std::move(result)), workspace}})[0];
  }

  Builder& b_;
  const Instruction& hlo_;
  Operand lhs_;
  Operand rhs_;
  Dims output_labels_;
  bool is_exchanged_ = false;
  const int64_t groups_;
  const Precision precision_;
  const int sm_;
  std::vector<Axis> axes_;
};

}  // namespace

Status UseCudnn(Module& module, const ModuleConfig& config, const Target& target) {
  if (!config.libraries) return OkStatus();
  return Rewrite(module, {Opcode::kConvolution}, [&](Instruction& convolution, Builder& b) {
    return ConvolutionRule(b, convolution, config.precision, target.sm).Apply();
  });
}

}  // namespace hlod::passes
