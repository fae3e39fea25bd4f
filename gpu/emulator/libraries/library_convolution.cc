// cuDNN's three convolutions. They sum the same terms x * w * y, and differ only in which of the
// three arrays collects the products of the other two.

#include <optional>
#include <vector>

#include "compiler/launch/library_support.h"
#include "gpu/emulator/libraries/library.h"

namespace hlod::emulator {
namespace {

using launch::Convolution;

int64_t Count(const Convolution& c, int64_t (Convolution::Dimension::*size)() const) {
  int64_t count = 1;
  for (const Convolution::Dimension& d : c.dimensions()) count *= (d.*size)();
  return count;
}

// The pixel of x that an offset in the window of a pixel of y falls on, if it is not padding.
std::optional<int64_t> InputPixel(const Convolution& c, int64_t pixel, int64_t tap) {
  int64_t input = 0;
  int64_t stride = 1;
  for (int i = c.dimensions_size() - 1; i >= 0; --i) {
    const Convolution::Dimension& d = c.dimensions(i);
    const int64_t place =
        pixel % d.output_size() * d.stride() - d.padding() + tap % d.window() * d.dilation();
    if (place < 0 || place >= d.input_size()) return std::nullopt;
    input += place * stride;
    stride *= d.input_size();
    pixel /= d.output_size();
    tap /= d.window();
  }
  return input + pixel * stride;
}

// Calls `visit` with the positions in x, w and y of the first features of each pair of an output
// pixel and a window offset that falls inside the input.
void ForEachTap(const Convolution& c, absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const int64_t pixels = c.batch() * Count(c, &Convolution::Dimension::output_size);
  const int64_t taps = Count(c, &Convolution::Dimension::window);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const std::optional<int64_t> input = InputPixel(c, pixel, tap);
      if (!input) continue;
      visit(*input * c.input_features(), tap * (c.input_features() / c.groups()),
            pixel * c.output_features());
    }
  }
}

void Accumulate(const Convolution& c, const double* first, const double* second, double* sums,
                Accumulator accumulator) {
  const int64_t inputs = c.input_features() / c.groups();
  const int64_t outputs = c.output_features() / c.groups();
  const int64_t filter = Count(c, &Convolution::Dimension::window) * inputs;
  ForEachTap(c, [&](int64_t x_pixel, int64_t w_tap, int64_t y_pixel) {
    for (int64_t feature = 0; feature < c.output_features(); ++feature) {
      const int64_t x = x_pixel + feature / outputs * inputs;
      const int64_t w = w_tap + feature * filter;
      const int64_t y = y_pixel + feature;
      if (c.kind() == Convolution::FORWARD) {
        for (int64_t i = 0; i < inputs; ++i) accumulator.Add(sums[y], first[x + i] * second[w + i]);
      } else if (c.kind() == Convolution::DATA_GRADIENT) {
        for (int64_t i = 0; i < inputs; ++i) accumulator.Add(sums[x + i], first[y] * second[w + i]);
      } else {
        for (int64_t i = 0; i < inputs; ++i) accumulator.Add(sums[w + i], first[x + i] * second[y]);
      }
    }
  });
}

}  // namespace

Status RunConvolution(const launch::LibraryCall& call, Hardware hardware, const Buffers& buffers) {
  const Convolution& convolution = call.convolution();
  const auto type = static_cast<Type>(convolution.type());
  const ProductArithmetic arithmetic(type, convolution.allow_tf32(), hardware);
  const LibraryBufferSizes sizes = BufferSizes(call);
  std::vector<double> operands[2];
  for (int input = 0; input < 2; ++input) {
    for (int64_t i = 0; i < sizes.inputs[input] / ByteWidth(type); ++i) {
      const std::optional<double> value = ReadElement(buffers.inputs[input], type, i);
      if (!value) return Internal("element {} of input {} was never written", i, input);
      operands[input].push_back(arithmetic.Operand(*value));
    }
  }
  std::vector<double> sums(sizes.outputs[0] / ByteWidth(type));
  Accumulate(convolution, operands[0].data(), operands[1].data(), sums.data(), arithmetic);
  for (size_t i = 0; i < sums.size(); ++i) WriteElement(buffers.outputs[0], type, i, sums[i]);
  buffers.outputs[1].Mark(ByteState::kUndefined);
  return OkStatus();
}

}  // namespace hlod::emulator
