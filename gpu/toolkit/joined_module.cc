// Finds a kernel's definition in its PTX, and appends it to others under one header.
#include "gpu/toolkit/joined_module.h"

namespace hlod {
namespace {

// Separating a kernel passes over the symbols of all.
constexpr size_t kMostKernels = 64;

bool HoldsOnlyComments(std::string_view text) {
  while (true) {
    const size_t start = text.find_first_not_of(" \t\n");
    if (start == std::string_view::npos) return true;
    if (!text.substr(start).starts_with("//")) return false;
    const size_t end = text.find('\n', start);
    if (end == std::string_view::npos) return true;
    text.remove_prefix(end);
  }
}

// Cuts off all up to the end of `marker`, or nothing if it is not there.
std::string_view TakeThrough(std::string_view& text, std::string_view marker) {
  const size_t start = text.find(marker);
  const std::string_view first =
      text.substr(0, start == std::string_view::npos ? 0 : start + marker.size());
  text.remove_prefix(first.size());
  return first;
}

}  // namespace

std::optional<LoneKernel> AsLoneKernel(std::string_view ptx) {
  constexpr std::string_view kEntry = ".visible .entry ";
  const std::string_view header = TakeThrough(ptx, ".address_size 64\n");
  const size_t start = ptx.find(kEntry);
  if (header.empty() || start == std::string_view::npos) return std::nullopt;
  const std::string_view before = ptx.substr(0, start);
  ptx.remove_prefix(start);
  const std::string_view definition = TakeThrough(ptx, "\n}\n");
  if (!HoldsOnlyComments(before) || !HoldsOnlyComments(ptx)) return std::nullopt;
  const std::string_view name = definition.substr(0, definition.find('(')).substr(kEntry.size());
  return LoneKernel{.header = header, .name = name, .definition = definition};
}

bool JoinedModule::Fits(const LoneKernel& kernel) const {
  return kernels_.size() < kMostKernels && ptx_.starts_with(kernel.header) &&
         !kernels_.contains(std::string(kernel.name));
}

void JoinedModule::Add(const LoneKernel& kernel, size_t place) {
  if (kernels_.empty()) ptx_ = kernel.header;
  ptx_ += kernel.definition;
  kernels_.emplace(kernel.name, place);
}

}  // namespace hlod
