// Reads and prints an assembler's release.
#include "gpu/toolkit/assembler.h"

#include <algorithm>
#include <charconv>

namespace hlod {

std::string Assembler::version() const {
  const auto [major, minor, patch] = release();
  return fmt::format("{} {}.{}.{}", name(), major, minor, patch);
}

std::string ArchitectureFlag(std::string_view ptx, const Target& target) {
  const std::string_view header = ptx.substr(0, ptx.find(".address_size"));
  const bool is_specific = header.find(".target " + target.name() + "a") != std::string_view::npos;
  return "-arch=" + target.name() + (is_specific ? "a" : "");
}

std::optional<Release> ReleaseIn(std::string_view bytes) {
  constexpr std::string_view kPrefix = ", V";
  const size_t start = bytes.find(kPrefix, bytes.find("compilation tools, release "));
  if (start == std::string_view::npos) return std::nullopt;
  bytes.remove_prefix(start + kPrefix.size());
  Release release;
  for (int* number : {&release.major, &release.minor, &release.patch}) {
    const char* end = std::from_chars(bytes.begin(), bytes.end(), *number).ptr;
    bytes.remove_prefix(std::min<size_t>(end - bytes.begin() + 1, bytes.size()));
  }
  return release;
}

}  // namespace hlod
