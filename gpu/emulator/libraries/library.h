// Library steps, run on the host from the descriptors that the real calls get.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/hlo/type.h"
#include "compiler/launch/library_call.pb.h"
#include "gpu/emulator/instructions/worst_case.h"
#include "gpu/emulator/machine/host_memory.h"
#include "support/status.h"

namespace hlod::emulator {

// The GPU that a call is emulated for.
struct Hardware {
  int sm;
  bool worst_case;
};

// How a product or a convolution of floats treats its operands and its sums.
class ProductArithmetic : public Accumulator {
 public:
  ProductArithmetic(Type operands, bool allow_tf32, Hardware hardware);
  double Operand(double value) const;

 private:
  std::optional<Rounding> to_tf32_;
};

// Their number, sizes and alignment, and that no output overlaps another buffer.
Status CheckLibraryBuffers(const launch::LibraryCall& call, const Buffers& buffers);

// These take a supported call, and buffers that have been checked.
Status RunLibraryCall(const launch::LibraryCall& call, Hardware hardware, const Buffers& buffers);
Status RunMatmul(const launch::Matmul& matmul, Hardware hardware, const Buffers& buffers);
Status RunConvolution(const launch::LibraryCall& call, Hardware hardware, const Buffers& buffers);
Status RunFft(const launch::Fft& fft, const Buffers& buffers);
Status RunSolver(const launch::Solver& solver, const Buffers& buffers);

// An element of a type that a library takes; nullopt if it was never written.
std::optional<double> ReadElement(const HostSpan& buffer, Type type, int64_t index);
void WriteElement(const HostSpan& buffer, Type type, int64_t index, double value);

}  // namespace hlod::emulator
