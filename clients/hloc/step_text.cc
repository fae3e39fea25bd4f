// Spells the problems of library calls, and estimates of time.
#include "clients/hloc/step_text.h"

#include "compiler/hlo/shape.h"
#include "compiler/launch/estimate.h"
#include "support/format.h"

namespace hlod {
namespace {

std::string_view TypeName(uint32_t type) { return Name(static_cast<Type>(type)); }

std::string DescribeMatmul(const launch::Matmul& matmul) {
  std::string text = fmt::format("{} m={} n={} k={}", TypeName(matmul.lhs().type()), matmul.m(),
                                 matmul.n(), matmul.k());
  if (matmul.batch() > 1) text += fmt::format(", batch {}", matmul.batch());
  if (matmul.has_bias()) text += ", bias";
  if (matmul.activation() != launch::Matmul::NONE) {
    text += ", " + launch::Matmul::Activation_Name(matmul.activation());
  }
  return text;
}

std::string DescribeConvolution(const launch::Convolution& convolution) {
  Dims size;
  Dims window;
  for (const launch::Convolution::Dimension& dimension : convolution.dimensions()) {
    size.push_back(dimension.input_size());
    window.push_back(dimension.window());
  }
  return fmt::format("{} {} over {}, {} to {} features, batch {}", TypeName(convolution.type()),
                     Join(window, "x"), Join(size, "x"), convolution.input_features(),
                     convolution.output_features(), convolution.batch());
}

}  // namespace

std::string DescribeProblem(const launch::LibraryCall& call) {
  if (call.has_matmul()) return DescribeMatmul(call.matmul());
  if (call.has_convolution()) return DescribeConvolution(call.convolution());
  if (call.has_fft()) {
    const launch::Fft& fft = call.fft();
    return fmt::format("{} length {}, batch {}", TypeName(fft.real_type()),
                       Join(Dims(fft.length().begin(), fft.length().end()), "x"), fft.batch());
  }
  const launch::Solver& solver = call.solver();
  return fmt::format("{} m={} n={}, batch {}", TypeName(solver.type()), solver.m(), solver.n(),
                     solver.batch());
}

std::string DescribeEstimate(const launch::Estimate& estimate) {
  return fmt::format("about {} us (floor {}, limited by {})", RoundedUs(estimate.us()),
                     RoundedUs(estimate.floor_us()), LimitName(estimate.limit()));
}

Json EstimateFields(const launch::Estimate& estimate) {
  return {{"estimated_us", RoundedUs(estimate.us())},
          {"floor_us", RoundedUs(estimate.floor_us())},
          {"limit", LimitName(estimate.limit())}};
}

}  // namespace hlod
