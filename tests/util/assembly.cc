// Reads the lines that `ptxas -v` prints.
#include "tests/util/assembly.h"

#include <charconv>
#include <utility>

#include "support/text.h"

namespace hlod {
namespace {

// Sets `number` from a line such as "Used 14 registers", given " registers".
void ReadNumberBefore(std::string_view unit, std::string_view line, int64_t& number) {
  const size_t end = line.find(unit);
  if (end == std::string_view::npos) return;
  line = line.substr(0, end);
  line.remove_prefix(line.find_last_not_of("0123456789") + 1);
  std::from_chars(line.data(), line.data() + line.size(), number);
}

std::vector<KernelResources> ParseReport(std::string_view report) {
  std::vector<KernelResources> kernels;
  bool within_entry = false;  // The functions that a kernel calls have lines of their own.
  for (const std::string_view line : Split(report, '\n')) {
    if (line.find("Compiling entry function '") != std::string_view::npos) {
      kernels.push_back({.name = std::string(Split(line, '\'').at(1))});
    } else if (line.find("Function properties for ") != std::string_view::npos) {
      within_entry = !kernels.empty() && line.ends_with(" " + kernels.back().name);
    } else if (within_entry) {
      ReadNumberBefore(" registers", line, kernels.back().registers);
      ReadNumberBefore(" bytes stack frame", line, kernels.back().stack_bytes);
      ReadNumberBefore(" bytes spill stores", line, kernels.back().spill_bytes);
      ReadNumberBefore(" bytes smem", line, kernels.back().shared_bytes);
    }
  }
  return kernels;
}

}  // namespace

StatusOr<Assembly> AssembleAndReport(const Toolkit& toolkit, std::string_view ptx,
                                     const Target& target) {
  std::string report;
  ASSIGN_OR_RETURN(std::vector<std::string> cubins, toolkit.Assemble({&ptx, 1}, target, &report));
  return Assembly{std::move(cubins.front()), ParseReport(report)};
}

}  // namespace hlod
