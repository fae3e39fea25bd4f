// A compiled program, with its parameters and results as PJRT's caller counts them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "clients/pjrt/compiler.h"
#include "clients/pjrt/storage.h"
#include "compiler/hlo/shape.h"
#include "gpu/artifact/artifact.h"

namespace hlod::pjrt {

Status RequireOneDevice(int64_t count);

// A parameter or a result.
struct Port {
  std::shared_ptr<const Shape> shape;
  MemoryKind memory = MemoryKind::kDevice;
  uint64_t bytes = 0;
  // In the plan. A token has none: the one queue already keeps effects in their order.
  int slot = -1;
  // The result that takes over a parameter's memory, and the other way round.
  int partner = -1;
};

// All that is stored of an executable.
struct Saved {
  Compilation compilation;
  Bytes program;  // As it was given.
  std::string format;
  std::string options;  // XLA's, which hlod only hands back.
};

std::string Serialize(const Saved& saved);
StatusOr<Saved> Deserialize(std::string_view bytes);

struct Compiled {
  // Takes the program for a GPU of this compute capability, or for any if that is 0.
  static StatusOr<std::shared_ptr<const Compiled>> From(Saved saved, int sm);

  Saved saved;
  Artifact artifact;
  std::string name;
  std::vector<Port> parameters;
  std::vector<Port> results;
};

}  // namespace hlod::pjrt
