// The emulator as a Device: memory, copies, and the loading of kernels and library calls.
#include "gpu/emulator/emulator.h"

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "compiler/launch/library_support.h"
#include "gpu/emulator/libraries/library.h"
#include "gpu/emulator/machine/grid.h"
#include "gpu/emulator/machine/host_memory.h"
#include "gpu/emulator/parser.h"
#include "support/diagnostic.h"

namespace hlod::emulator {
namespace {

// CUDA's limits.
constexpr int64_t kMaxThreads = 1024;
constexpr int64_t kMaxBlocksX = (int64_t{1} << 31) - 1;
constexpr int64_t kMaxBlocksY = 65535;
constexpr uint64_t kMaxStaticSharedBytes = 48 << 10;

uint64_t MaxSharedBytes(int sm) {
  const uint64_t kibibytes = sm < 80                ? 64
                             : sm == 80 || sm == 87 ? 163
                             : sm >= 90 && sm < 120 ? 227
                                                    : 99;
  return kibibytes << 10;
}

Status CheckDimensions(const Program& program, const Dimensions& size, int sm) {
  if (program.only_sm != 0 && program.only_sm != sm) {
    return Internal("it is for sm_{} alone, and not for sm_{}", program.only_sm, sm);
  }
  const uint64_t static_bytes = program.layout(Space::kShared).bytes;
  if (static_bytes > kMaxStaticSharedBytes ||
      static_bytes + size.dynamic_shared_bytes > MaxSharedBytes(sm)) {
    return Internal("{} static and {} dynamic bytes are more shared memory than sm_{} has",
                    static_bytes, size.dynamic_shared_bytes, sm);
  }
  const int64_t max_threads = program.max_threads != 0 ? program.max_threads : kMaxThreads;
  if (size.blocks_x < 1 || size.blocks_x > kMaxBlocksX || size.blocks_y > kMaxBlocksY ||
      size.threads < 1 || size.threads > max_threads ||
      (program.required_threads != 0 && size.threads != program.required_threads)) {
    return Internal("it cannot be launched as {} by {} blocks of {} threads", size.blocks_x,
                    size.blocks_y, size.threads);
  }
  return OkStatus();
}

std::vector<TensorMap> TensorMapsOf(const launch::Kernel& kernel) {
  const auto numbers = [](const auto& field) {
    return std::vector<int64_t>(field.begin(), field.end());
  };
  std::vector<TensorMap> maps;
  for (const launch::TensorMap& map : kernel.tensor_maps()) {
    maps.push_back({static_cast<int>(map.input()), map.offset(),
                    static_cast<int>(map.element_bytes()), numbers(map.extents()),
                    numbers(map.strides()), numbers(map.box()),
                    static_cast<int>(map.swizzle_bytes())});
  }
  return maps;
}

using Step = std::function<Status(const Buffers& buffers)>;

// Finds a step's buffers on the host, and runs it.
class HostOperation final : public DeviceOperation {
 public:
  HostOperation(const HostMemory& memory, Step step) : memory_(memory), step_(std::move(step)) {}

  Status Launch(std::span<const DeviceSpan> inputs, std::span<const DeviceSpan> outputs) override {
    Buffers buffers;
    RETURN_IF_ERROR(Find(inputs, buffers.inputs));
    RETURN_IF_ERROR(Find(outputs, buffers.outputs));
    // The caller's thread may flush subnormal numbers, as those of XLA's CPU back end do.
    std::fenv_t callers;
    std::fegetenv(&callers);
    const absl::Cleanup restore = [&] { std::fesetenv(&callers); };
    std::fesetenv(FE_DFL_ENV);
    return step_(buffers);
  }

 private:
  Status Find(std::span<const DeviceSpan> spans, std::vector<HostSpan>& found) const {
    for (const DeviceSpan& span : spans) {
      ASSIGN_OR_RETURN(found.emplace_back(), memory_.Find(span.address, span.bytes));
    }
    return OkStatus();
  }

  const HostMemory& memory_;
  Step step_;
};

class Emulator final : public Device {
 public:
  explicit Emulator(EmulatorOptions options)
      : options_(std::move(options)), memory_(!options_.sample_blocks), seeds_(options_.seed) {}

  std::string name() const override { return "emulator"; }
  Mechanisms mechanisms() const override { return {.portable_kernels = options_.portable_kernels}; }

  StatusOr<DeviceSpan> Allocate(uint64_t bytes) override {
    ASSIGN_OR_RETURN(const uint64_t address, memory_.Allocate(bytes, kAllocationAlignment));
    return DeviceSpan{address, bytes};
  }

  void Free(DeviceSpan allocation) override { memory_.Free(allocation.address); }

  Status CopyToDevice(DeviceSpan to, std::string_view from) override {
    ASSIGN_OR_RETURN(const HostSpan span, Find(to, from.size()));
    std::memcpy(span.data, from.data(), span.bytes);
    span.Mark(ByteState::kDefined);
    return OkStatus();
  }

  Status CopyToHost(std::span<char> to, DeviceSpan from) override {
    ASSIGN_OR_RETURN(const HostSpan span, Find(from, to.size()));
    if (const uint64_t offset = span.FirstUndefined(); offset < span.bytes) {
      return Internal("uninitialised: byte {} of the {} that are copied to the host", offset,
                      span.bytes);
    }
    std::memcpy(to.data(), span.data, span.bytes);
    return OkStatus();
  }

  Status Copy(DeviceSpan to, DeviceSpan from) override {
    ASSIGN_OR_RETURN(const HostSpan source, Find(from, to.bytes));
    ASSIGN_OR_RETURN(const HostSpan destination, Find(to, from.bytes));
    if (to == from) return OkStatus();
    if (source.Overlaps(destination)) return Internal("the two sides of a copy overlap");
    std::memcpy(destination.data, source.data, source.bytes);
    if (source.states != nullptr) std::copy_n(source.states, source.bytes, destination.states);
    return OkStatus();
  }

  Status Fill(DeviceSpan to, uint8_t byte) override {
    ASSIGN_OR_RETURN(const HostSpan span, memory_.Find(to.address, to.bytes));
    span.Fill(byte);
    return OkStatus();
  }

  void Discard(DeviceSpan memory) override {
    const StatusOr<HostSpan> span = memory_.Find(memory.address, memory.bytes);
    if (span.ok()) span->Mark(ByteState::kUndefined);
  }

  StatusOr<std::unique_ptr<DeviceOperation>> LoadKernel(const launch::Kernel& kernel, int sm,
                                                        std::string_view ptx,
                                                        std::string_view /*cubin*/) override {
    const Dimensions dimensions{kernel.blocks(),
                                std::max<int64_t>(kernel.blocks_y(), 1),
                                static_cast<int>(kernel.threads()),
                                kernel.dynamic_shared_bytes(),
                                {kernel.arguments().begin(), kernel.arguments().end()}};
    StatusOr<Program> program = ParsePtx(ptx);
    Status status = program.ok() ? CheckDimensions(*program, dimensions, sm) : program.status();
    if (status.ok() && program->name != kernel.name()) {
      status = Internal("the PTX has the entry point `{}` instead", program->name);
    }
    RETURN_IF_ERROR(Within("kernel " + kernel.name(), status));
    return std::make_unique<HostOperation>(
        memory_, [this, dimensions, maps = TensorMapsOf(kernel),
                  program = *std::move(program)](const Buffers& buffers) {
          ASSIGN_OR_RETURN(const LaunchReport report,
                           Grid(program, dimensions, options_, seeds_()).Run(buffers, maps));
          if (options_.on_launch) options_.on_launch(report);
          return OkStatus();
        });
  }

  StatusOr<std::unique_ptr<DeviceOperation>> PrepareLibraryCall(
      const launch::LibraryCall& call, int sm, uint64_t /*workspace_bytes*/) override {
    if (!LibrarySupports(call, sm)) {
      return Internal("this {} is not in the table of supported calls for sm_{}",
                      LibraryCallName(call), sm);
    }
    return std::make_unique<HostOperation>(memory_, [this, call, sm](const Buffers& buffers) {
      RETURN_IF_ERROR(CheckLibraryBuffers(call, buffers));
      return options_.sample_blocks ? OkStatus()
                                    : RunLibraryCall(call, {sm, options_.worst_case}, buffers);
    });
  }

 private:
  StatusOr<HostSpan> Find(DeviceSpan span, uint64_t other_side_bytes) const {
    if (span.bytes == 0 || span.bytes != other_side_bytes) {
      return Internal("a copy has sides of {} and {} bytes", span.bytes, other_side_bytes);
    }
    return memory_.Find(span.address, span.bytes);
  }

  EmulatorOptions options_;
  HostMemory memory_;
  std::mt19937_64 seeds_;
};

}  // namespace
}  // namespace hlod::emulator

namespace hlod {

std::unique_ptr<Device> CreateEmulator(EmulatorOptions options) {
  return std::make_unique<emulator::Emulator>(std::move(options));
}

}  // namespace hlod
