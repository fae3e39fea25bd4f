#include "config/toolkit_places.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include <absl/strings/str_split.h>
#include <unistd.h>

#include "support/files.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::optional<fs::path> NamedToolkit() {
  const std::string named = Variable(kToolkitVariable);
  if (named.empty()) return std::nullopt;
  return ExpandHome(named);
}

std::vector<fs::path> UsualToolkits(const std::string& cuda_path) {
  std::vector<fs::path> places;
  const auto add = [&](const fs::path& place) {
    // A relative path would load code from wherever the daemon happened to start.
    if (place.is_absolute() && std::ranges::count(places, place) == 0) places.push_back(place);
  };
  add(Variable("CUDA_HOME"));
  add(cuda_path.empty() ? Variable(kCudaPathVariable) : cuda_path);
  const std::vector<std::string> folders = absl::StrSplit(Variable("PATH"), ':');
  for (const std::string& folder : folders) {
    for (const char* name : {"/nvcc", "/ptxas"}) {
      const std::string program = folder + name;
      if (!folder.starts_with('/') || access(program.c_str(), F_OK) != 0) continue;
      std::error_code ignored;
      add(fs::canonical(program, ignored).parent_path().parent_path());
    }
  }
  add("/usr/local/cuda");
  return places;
}

}  // namespace hlod
