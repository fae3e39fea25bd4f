// The one list of places in which compiling and running look for CUDA.
#include "config/toolkit_places.h"

#include <algorithm>
#include <string>

#include "support/files.h"
#include "support/process.h"

namespace hlod {

namespace fs = std::filesystem;

std::optional<fs::path> NamedToolkit() {
  const std::optional<std::string> named = EnvironmentVariable(kToolkitVariable);
  if (!named) return std::nullopt;
  return ExpandHome(*named);
}

std::vector<fs::path> UsualToolkits(const std::vector<fs::path>& preferred,
                                    const std::vector<fs::path>& last,
                                    const std::string& cuda_path) {
  std::vector<fs::path> places;
  const auto add = [&](const fs::path& place) {
    // A relative path would load code from wherever the program happened to start.
    if (place.is_absolute() && std::ranges::count(places, place) == 0) places.push_back(place);
  };
  add(EnvironmentVariable("CUDA_HOME").value_or(""));
  add(cuda_path.empty() ? EnvironmentVariable(kCudaPathVariable).value_or("") : cuda_path);
  std::ranges::for_each(preferred, add);
  for (const fs::path& folder : ProgramFolders()) {
    if (!folder.is_absolute()) continue;
    for (const char* name : {"nvcc", "ptxas"}) {
      std::error_code ignored;
      if (!fs::exists(folder / name, ignored)) continue;
      add(fs::canonical(folder / name, ignored).parent_path().parent_path());
    }
  }
  add("/usr/local/cuda");
  std::ranges::for_each(last, add);
  return places;
}

}  // namespace hlod
