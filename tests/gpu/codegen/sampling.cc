// Runs a few blocks of each launch, and works out its coalescing and conflicts.
#include "tests/gpu/codegen/sampling.h"

#include <algorithm>
#include <map>

#include "gpu/artifact/artifact.h"
#include "gpu/emulator/emulator.h"
#include "gpu/runtime/host_program.h"

namespace hlod {
namespace {

void AddTraffic(const launch::Sequence& sequence, std::vector<KernelSample>& samples) {
  for (const launch::Step& step : sequence.steps()) {
    if (step.has_kernel()) samples[step.kernel()].bytes_moved += step.bytes_moved();
    if (step.has_loop()) AddTraffic(step.loop().body(), samples);
  }
}

}  // namespace

StatusOr<std::vector<KernelSample>> SampleKernels(const Compiled& compiled) {
  std::map<std::string, emulator::Traffic> counts;
  const std::unique_ptr<Device> device = CreateEmulator({
      .sample_blocks = [](int64_t blocks) { return Iota(std::min<int64_t>(blocks, 2)); },
      .on_launch = [&](const LaunchReport& report) { counts[report.kernel] = report.traffic; },
  });
  ASSIGN_OR_RETURN(const Artifact artifact, ReadArtifact(compiled.artifact));
  ASSIGN_OR_RETURN(HostProgram program, HostProgram::Load(*device, artifact));
  RETURN_IF_ERROR(program.Run());

  std::vector<KernelSample> samples;
  for (const KernelResources& kernel : compiled.resources) {
    KernelSample& sample =
        samples.emplace_back(KernelSample{.name = kernel.name, .spill_bytes = kernel.spill_bytes});
    const emulator::Traffic& traffic = counts[kernel.name];
    if (traffic.global_sectors > 0) {
      sample.coalescing = (traffic.global_bytes_read + traffic.global_bytes_written) /
                          (32.0 * traffic.global_sectors);
    }
    if (traffic.shared_requests > 0)
      sample.conflicts_per_request = 1.0 * traffic.bank_conflicts / traffic.shared_requests;
  }
  AddTraffic(compiled.plan.steps(), samples);
  return samples;
}

}  // namespace hlod
