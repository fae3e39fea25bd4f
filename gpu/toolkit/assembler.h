// NVIDIA's assembler, as a library or as a program. Each holds on to the file that it opened, so
// an upgrade of the toolkit under a running process changes neither its version nor its output.
#pragma once

#include <compare>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/target.h"
#include "support/status.h"

namespace hlod {

// Such as 13.0.88.
struct Release {
  int major = 0;
  int minor = 0;
  int patch = 0;
  auto operator<=>(const Release&) const = default;
};

class Assembler {
 public:
  struct Output {
    std::vector<std::string> cubins;  // One for each module.
    std::string report;               // What `ptxas -v` prints.
  };

  virtual ~Assembler() = default;
  virtual std::string_view name() const = 0;
  virtual Release release() const = 0;
  // Such as "nvJitLink 13.0.88".
  std::string version() const;

  // The error holds the assembler's own messages and nothing else. It is ResourceExhausted if
  // memory ran out.
  virtual StatusOr<Output> Run(std::span<const std::string_view> modules,
                               const Target& target) const = 0;
};

StatusOr<std::unique_ptr<Assembler>> LoadNvJitLink(const std::string& path);
StatusOr<std::unique_ptr<Assembler>> OpenPtxas(const std::string& path);

// The flag that names the target, or its variant such as sm_90a if the module asks for that.
std::string ArchitectureFlag(std::string_view ptx, const Target& target);

// Looks in bytes that hold NVIDIA's banner, "... release 13.0, V13.0.88".
std::optional<Release> ReleaseIn(std::string_view bytes);

}  // namespace hlod
