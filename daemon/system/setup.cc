// Reads a setup from the environment, and a build's identity from its ELF notes.
#include "daemon/system/setup.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <vector>

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include "config/toolkit_places.h"
#include "daemon/system/places.h"
#include "support/digest.h"
#include "support/files.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSecretVariables[] = {
    "HLOD_REMOTE", "HLOD_REMOTE_PASSWORD", "HLOD_REMOTE_TOKEN", "HLOD_REMOTE_SECRET", "http_proxy",
    "https_proxy", "HTTPS_PROXY",          "all_proxy",         "ALL_PROXY",          "no_proxy",
    "NO_PROXY"};

template <typename T>
bool ReadAt(const Descriptor& file, uint64_t offset, std::span<T> items) {
  return pread(file.get(), items.data(), items.size_bytes(), offset) == items.size_bytes();
}

// A digest of the program's ELF notes, which hold the linker's build ID and the hash of the
// compiler's sources. Copying or stripping it keeps them. Empty if it has none, as a script.
std::string BuildOf(const std::string& program) {
  constexpr size_t kLongestNotes = 4 << 10;
  const Descriptor file(open(program.c_str(), O_RDONLY | O_CLOEXEC));
  Elf64_Ehdr header{};
  if (!ReadAt(file, 0, std::span(&header, 1)) ||
      !std::ranges::equal(std::span(header.e_ident, SELFMAG), std::string_view(ELFMAG))) {
    return "";
  }
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  if (!ReadAt(file, header.e_phoff, std::span(segments))) return "";
  std::string notes;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    std::string bytes(std::min(segment.p_filesz, kLongestNotes), '\0');
    if (ReadAt(file, segment.p_offset, std::span(bytes))) notes += bytes;
  }
  return Digest::Of(notes).Hex().substr(0, 16);
}

// Those that exist, each once, since a PATH may reach one toolkit in many ways or not at all.
std::string ToolkitsPart(const std::string& cuda_path) {
  std::vector<std::string> places;
  for (const fs::path& place : UsualToolkits({}, {}, cuda_path)) {
    std::error_code missing;
    const std::string real = fs::canonical(place, missing);
    if (!missing && std::ranges::count(places, real) == 0) places.push_back(real);
  }
  return Join(places, ", ");
}

}  // namespace

Setup SetupOfEnvironment(const std::string& program, const std::string& cuda_path) {
  Setup setup;
  if (std::string build = BuildOf(program); !build.empty()) setup[kBuildPart] = std::move(build);

  // The daemon itself watches for changes to the file.
  std::error_code absent;
  const auto named_settings = EnvironmentVariable("HLOD_CONFIG");
  const std::string settings = named_settings.value_or(DefaultSettingsFile());
  if (named_settings ? settings != "/dev/null" : fs::exists(settings, absent)) {
    setup["HLOD_CONFIG"] = PathPart(settings);
  }
  const auto cache = EnvironmentVariable("HLOD_CACHE_DIR");
  setup[cache ? "HLOD_CACHE_DIR" : "default cache"] = PathPart(cache.value_or(DefaultCacheDir()));
  const auto toolkit = NamedToolkit();
  setup[toolkit ? kToolkitVariable : kToolkitPart] =
      toolkit ? PathPart(*toolkit) : ToolkitsPart(cuda_path);

  for (const char* name : {"HLOD_REMOTE_PREFIX", "HLOD_REMOTE_READ_ONLY"}) {
    if (const auto value = EnvironmentVariable(name)) setup[name] = *value;
  }
  for (const char* name : kSecretVariables) {
    if (const char* value = std::getenv(name)) setup[name] = SecretPart(value);
  }
  return setup;
}

std::string PathPart(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(AbsolutePath(path), error);
  if (error) return AbsolutePath(path);
  return real.has_filename() ? real : real.parent_path();
}

std::string SecretPart(std::string_view value) { return Digest::Of(value).Hex().substr(0, 32); }

}  // namespace hlod
