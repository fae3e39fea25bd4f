// The parts of the CUDA Toolkit that compiling needs: libdevice and an assembler.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/target.h"
#include "gpu/toolkit/assembler.h"
#include "support/status.h"

namespace hlod {

class Toolkit {
 public:
  // Finds and loads them, or returns Unavailable with the places that it tried and what to install.
  static StatusOr<std::unique_ptr<Toolkit>> Find();

  std::string_view libdevice() const { return libdevice_; }
  // Which assembler lies beside it, and its version.
  std::string assembler_version() const { return assembler_->version(); }
  // The folder in which they were found.
  const std::string& location() const { return location_; }
  // The assembler that `target` gets. Where the toolkit's own is known to give wrong code, that is
  // one from a later place. Unavailable, with what to install, if there is none.
  StatusOr<const Assembler*> AssemblerFor(const Target& target) const;

  // PTX to cubins, in less time than one by one. The same PTX always gives the same bytes.
  // `report` receives what `ptxas -v` prints.
  StatusOr<std::vector<std::string>> Assemble(std::span<const std::string_view> modules,
                                              const Target& target,
                                              std::string* report = nullptr) const;

 private:
  Status Open(const std::string& place);

  std::string location_;
  std::string libdevice_;
  std::unique_ptr<Assembler> assembler_;
  std::unique_ptr<Assembler> fixed_;  // For the targets that `assembler_` gets wrong.
};

}  // namespace hlod
