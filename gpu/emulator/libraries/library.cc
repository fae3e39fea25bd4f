// Checks a library step's buffers, and hands it to the code for its kind.
#include "gpu/emulator/libraries/library.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/launch/library_support.h"
#include "gpu/emulator/ptx/float_formats.h"
#include "support/diagnostic.h"

namespace hlod::emulator {
namespace {

Status CheckSizes(std::string_view role, std::span<const HostSpan> buffers,
                  std::span<const int64_t> sizes) {
  if (buffers.size() != sizes.size()) {
    return Internal("it takes {} {}s, but is given {}", sizes.size(), role, buffers.size());
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (buffers[i].bytes < sizes[i]) {
      return Internal("{} {} has {} bytes, but needs {}", role, i, buffers[i].bytes, sizes[i]);
    }
    if (buffers[i].address % kLibraryAlignment != 0) {
      return Internal("{} {} is not aligned to {} bytes", role, i, kLibraryAlignment);
    }
  }
  return OkStatus();
}

Status CheckBuffers(const LibraryBufferSizes& sizes, const Buffers& buffers) {
  RETURN_IF_ERROR(CheckSizes("input", buffers.inputs, sizes.inputs));
  RETURN_IF_ERROR(CheckSizes("output", buffers.outputs, sizes.outputs));
  std::vector<HostSpan> others = buffers.inputs;
  for (size_t i = 0; i < buffers.outputs.size(); ++i) {
    for (const HostSpan& other : others) {
      if (other.Overlaps(buffers.outputs[i]))
        return Internal("output {} overlaps another buffer", i);
    }
    others.push_back(buffers.outputs[i]);
  }
  return OkStatus();
}

Status InCall(const launch::LibraryCall& call, const Status& status) {
  if (status.ok()) return status;
  return Within(LibraryCallName(call), status);
}

template <typename T>
T Get(const HostSpan& buffer, int64_t index) {
  T value;
  std::memcpy(&value, buffer.data + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void Put(const HostSpan& buffer, int64_t index, T value) {
  std::memcpy(buffer.data + index * sizeof(T), &value, sizeof(T));
  if (buffer.states == nullptr) return;
  std::fill_n(buffer.states + index * sizeof(T), sizeof(T), ByteState::kDefined);
}

bool UsesTf32(Type operands, bool allow_tf32, Hardware hardware) {
  return operands == Type::kF32 && allow_tf32 && hardware.sm >= 80;
}

}  // namespace

Status CheckLibraryBuffers(const launch::LibraryCall& call, const Buffers& buffers) {
  return InCall(call, CheckBuffers(BufferSizes(call), buffers));
}

Status RunLibraryCall(const launch::LibraryCall& call, Hardware hardware, const Buffers& buffers) {
  if (call.has_matmul()) return InCall(call, RunMatmul(call.matmul(), hardware, buffers));
  if (call.has_convolution()) return InCall(call, RunConvolution(call, hardware, buffers));
  if (call.has_fft()) return InCall(call, RunFft(call.fft(), buffers));
  return InCall(call, RunSolver(call.solver(), buffers));
}

std::optional<double> ReadElement(const HostSpan& buffer, Type type, int64_t index) {
  const int width = ByteWidth(type);
  for (int byte = 0; byte < width && buffer.states != nullptr; ++byte) {
    if (buffer.states[index * width + byte] != ByteState::kDefined) return std::nullopt;
  }
  if (type == Type::kF64) return Get<double>(buffer, index);
  if (type == Type::kF32) return Get<float>(buffer, index);
  if (type == Type::kS8) return Get<int8_t>(buffer, index);
  if (width == 1) return Decode(type == Type::kF8E5M2 ? kE5M2 : kE4M3, Get<uint8_t>(buffer, index));
  const auto bits = Get<uint16_t>(buffer, index);
  return type == Type::kF16 ? FromF16(bits) : FromBF16(bits);
}

void WriteElement(const HostSpan& buffer, Type type, int64_t index, double value) {
  if (type == Type::kF64) return Put(buffer, index, value);
  if (type == Type::kF32) return Put(buffer, index, CanonicalNan(value));
  if (type == Type::kS32) return Put(buffer, index, static_cast<int32_t>(value));
  Put<uint16_t>(buffer, index,
                Encode(type == Type::kF16 ? kF16 : kBF16, Rounding::kNearestEven, value));
}

ProductArithmetic::ProductArithmetic(Type operands, bool allow_tf32, Hardware hardware)
    : Accumulator{hardware.worst_case &&
                  (BitWidth(operands) == 16 || UsesTf32(operands, allow_tf32, hardware))} {
  if (UsesTf32(operands, allow_tf32, hardware)) {
    to_tf32_ = hardware.worst_case ? Rounding::kZero : Rounding::kNearestEven;
  }
}

double ProductArithmetic::Operand(double value) const {
  if (!to_tf32_) return value;
  const uint32_t bits = Encode(kTF32, *to_tf32_, value) << kTF32Padding;
  return std::bit_cast<float>(bits);
}

}  // namespace hlod::emulator
