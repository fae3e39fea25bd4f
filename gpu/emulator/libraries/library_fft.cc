// cuFFT's transforms, which are HLO's but for the scale of the inverse ones.

#include <utility>

#include "gpu/emulator/libraries/library.h"
#include "gpu/emulator/libraries/library_arrays.h"

namespace hlod::emulator {

Status RunFft(const launch::Fft& fft, const Buffers& buffers) {
  // In the order of Fft::Kind.
  constexpr FftType kTypes[] = {FftType::kFft, FftType::kIfft, FftType::kRfft, FftType::kIrfft};
  const FftType type = kTypes[fft.kind()];
  const auto real = static_cast<Type>(fft.real_type());
  const Dims length(fft.length().begin(), fft.length().end());

  Shape from = Shape::Array(real == Type::kF32 ? Type::kC64 : Type::kC128,
                            Concat(Dims{fft.batch()}, length));
  Shape to = from;
  if (type == FftType::kRfft || type == FftType::kIrfft) {
    from.type = real;
    to.dims.back() = length.back() / 2 + 1;
    if (type == FftType::kIrfft) std::swap(from, to);
  }
  const HostSpan& source = type == FftType::kIrfft ? buffers.outputs[1] : buffers.inputs[0];
  ASSIGN_OR_RETURN(Literal operand, LoadArray(source, from));
  ASSIGN_OR_RETURN(
      const std::vector<Literal> results,
      EvaluateOperation(Opcode::kFft,
                        Attributes().Set(Attr::kFftType, type).SetList(Attr::kFftLength, length),
                        {std::move(operand)}, to));
  const HostSpan& result = buffers.outputs[0];
  StoreArray(result, to, results[0]);
  if (type == FftType::kIfft || type == FftType::kIrfft) {
    for (int64_t i = 0; i < to.byte_size() / ByteWidth(real); ++i) {
      WriteElement(result, real, i, *ReadElement(result, real, i) * Product(length));
    }
  }
  if (type == FftType::kIrfft) source.Mark(ByteState::kUndefined);
  return OkStatus();
}

}  // namespace hlod::emulator
