// Puts artifacts together from what workers made, and takes their PTX out again.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "daemon/jobs/kernel_service.h"
#include "daemon/protocol/packet.h"
#include "support/status.h"

namespace hlod {

// The kernel descriptions in the result of a worker's `plan` task.
std::vector<Bytes> KernelDescriptions(const Packet& planned);

struct Assembled {
  Bytes artifact;
  Json summary;  // kernels, launches, bytes_moved, temp_bytes and estimated_us.
};
// Uses up the plan's constants.
StatusOr<Assembled> AssembleArtifact(const Packet& planned, std::span<const BuiltKernel> kernels);

// All the kernels of an artifact as one PTX module, which the assembler accepts.
StatusOr<std::string> PtxOf(std::string_view artifact);

}  // namespace hlod
