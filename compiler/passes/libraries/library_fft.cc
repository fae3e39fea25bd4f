// cuFFT does not divide an inverse transform by its length, and promises a real result only for a
// spectrum with the symmetry of one. Both are made up for on the way in.

#include "compiler/launch/library_support.h"
#include "compiler/passes/libraries/library_rules.h"

namespace hlod::passes {
namespace {

using launch::Fft;

Fft::Kind KindOf(FftType type) {
  switch (type) {
    case FftType::kFft:
      return Fft::FORWARD;
    case FftType::kIfft:
      return Fft::INVERSE;
    case FftType::kRfft:
      return Fft::REAL_TO_COMPLEX;
    case FftType::kIrfft:
      break;
  }
  return Fft::COMPLEX_TO_REAL;
}

// Element i becomes element -i, modulo the size, along each transformed dimension but the last.
Instruction* Mirror(Builder& b, Instruction* x, int64_t first) {
  for (int64_t d = first; d + 1 < x->shape.rank(); ++d) {
    Instruction* rest = b.Reverse(b.SliceInDim(x, d, 1, x->dims()[d]), {d});
    x = b.Concatenate({b.SliceInDim(x, d, 0, 1), rest}, d);
  }
  return x;
}

// HLO ignores the part of the first and the middle frequency that is not conjugate-symmetric.
// `combine` is kAdd for the real parts and kSubtract for the imaginary ones.
Instruction* Symmetrize(Builder& b, Instruction* part, Opcode combine, const Dims& length) {
  const int64_t rank = part->shape.rank();
  Instruction* frequency = b.Iota(Type::kS32, part->dims(), rank - 1);
  Instruction* is_own_mirror = b.Eq(frequency, b.IntegerLike(frequency, 0));
  if (length.back() % 2 == 0) {
    is_own_mirror =
        b.Or(is_own_mirror, b.Eq(frequency, b.IntegerLike(frequency, length.back() / 2)));
  }
  if (length.size() == 1) {
    return combine == Opcode::kAdd ? part : b.Select(is_own_mirror, b.Like(part, 0), part);
  }
  Instruction* twice = b.Binary(combine, part, Mirror(b, part, rank - std::ssize(length)));
  return b.Select(is_own_mirror, b.Mul(twice, b.Like(twice, 0.5)), part);
}

Instruction* PrepareInverse(Builder& b, Instruction* spectrum, const Dims& length, bool to_real) {
  const auto part = [&](Opcode which, Opcode combine) {
    Instruction* x = b.Unary(which, spectrum);
    x = b.Mul(x, b.Like(x, 1.0 / Product(length)));
    return to_real ? Symmetrize(b, x, combine, length) : x;
  };
  return b.Add(Opcode::kComplex, spectrum->shape,
               {part(Opcode::kReal, Opcode::kAdd), part(Opcode::kImag, Opcode::kSubtract)});
}

}  // namespace

Instruction* FftByLibrary(Builder& b, const Instruction& fft, int sm) {
  const Dims& length = fft.list(Attr::kFftLength);
  launch::LibraryCall call;
  Fft& description = *call.mutable_fft();
  description.set_kind(KindOf(fft.attributes.as<FftType>(Attr::kFftType)));
  description.set_real_type(static_cast<uint32_t>(RealPart(fft.type())));
  description.set_batch(Product(std::span(fft.dims()).first(fft.dims().size() - length.size())));
  description.mutable_length()->Add(length.begin(), length.end());
  if (!LibrarySupports(description, sm)) return nullptr;

  Instruction* x = fft.operands[0];
  if (description.kind() == Fft::COMPLEX_TO_REAL) {
    x = PrepareInverse(b, x, length, /*to_real=*/true);
    return CallLibrary(b, call, {.updated = x, .fresh = {fft.shape}, .updated_position = 1})[0];
  }
  if (description.kind() == Fft::INVERSE) x = PrepareInverse(b, x, length, /*to_real=*/false);
  return CallLibrary(b, call, {.inputs = {x}, .fresh = {fft.shape}})[0];
}

}  // namespace hlod::passes
