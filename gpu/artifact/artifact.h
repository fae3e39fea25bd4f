// The .hlox format (docs/internals/artifact.md): a launch plan with its code and constants.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/launch/launch_plan.pb.h"
#include "support/pages.h"
#include "support/status.h"

namespace hlod {

struct KernelCode {
  std::string_view ptx;
  std::string_view cubin;         // May be empty.
  std::string_view portable_ptx;  // Of a kernel that has such a form.
};

struct ConstantBytes {
  uint64_t offset = 0;  // In the plan's CONSTANT space.
  std::string_view bytes;
};

// An instruction of the caller's module, as a profile shows it.
struct InstructionName {
  std::string name;
  std::string op_name;
  std::string source_file;
  int64_t source_line = 0;
  std::string text;  // As HLO, abridged.
  int64_t line = 0;  // In the module's file, if that is text.

  bool operator==(const InstructionName&) const = default;
};

// A program for one target. Its views point into the bytes that it was read from.
struct Artifact {
  launch::Plan plan;
  std::vector<KernelCode> kernels;  // One for each of plan.kernels().
  std::string_view constants;       // The whole CONSTANT space.
  // By the numbers in Step.origins. Empty unless names were added.
  std::vector<InstructionName> names;
};

// Equal arguments give equal bytes. A plan that ReadArtifact would refuse is an Internal error.
StatusOr<std::string> WriteArtifact(const launch::Plan& plan, std::span<const KernelCode> kernels,
                                    std::span<const ConstantBytes> constants,
                                    Input constants_are = Input::kKept);

// Appends names, indexed by canonical instruction number, to an artifact that has none.
StatusOr<std::string> AddNames(std::string artifact, std::span<const InstructionName> names);

// One artifact from several of the same module and config, each for another target. Equal sections
// are stored once.
StatusOr<std::string> MergeArtifacts(std::span<const std::string_view> artifacts);

// The targets in an artifact, in ascending order.
StatusOr<std::vector<int>> ArtifactTargets(std::string_view bytes);

// Checks and reads the program for the newest target that a GPU of compute capability `device_sm`
// runs; 0 stands for any GPU. Damage is DataLoss, and a newer format or a GPU older than every
// target is FailedPrecondition.
StatusOr<Artifact> ReadArtifact(std::string_view bytes, int device_sm = 0);

}  // namespace hlod
