// Searches toolkits and Python environments for a library, and names its errors.
#include "gpu/runtime/cuda/shared_library.h"

#include <filesystem>
#include <vector>

#include <dlfcn.h>
#include <glob.h>

#include "config/toolkit_places.h"
#include "support/diagnostic.h"
#include "support/files.h"
#include "support/process.h"

namespace hlod::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kDriverOutOfMemory = 2;
constexpr int kDriverNoDevice = 100;

// Under a toolkit, a conda environment or a Python environment with NVIDIA's wheels.
constexpr std::string_view kFolders[] = {"lib64", "lib", "lib/python3*/*-packages/nvidia/*/lib"};

// Python environments come before a toolkit that is merely installed, as their wheels are chosen.
std::vector<fs::path> Prefixes() {
  std::vector<fs::path> environments = {EnvironmentVariable("VIRTUAL_ENV").value_or(""),
                                        EnvironmentVariable("CONDA_PREFIX").value_or(""),
                                        ExpandHome("~/.local")};
  // One is often used without being activated: it holds this code, or its programs are on the PATH.
  if (Dl_info self{}; dladdr(static_cast<const void*>(kFolders), &self) != 0) {
    const std::string_view path = self.dli_fname;
    if (const size_t end = path.rfind("/lib/python3"); end != std::string::npos) {
      environments.emplace_back(path.substr(0, end));
    }
  }
  for (const fs::path& folder : ProgramFolders()) {
    if (folder.filename() == "bin") environments.push_back(folder.parent_path());
  }
  std::vector<fs::path> prefixes = UsualToolkits(environments, {"/usr/local", "/opt/conda"});
  if (const auto named = NamedToolkit(); named && named->is_absolute()) {
    prefixes.insert(prefixes.begin(), *named);
  }
  return prefixes;
}

std::vector<std::string> PathsToTry(const char* file) {
  std::vector<std::string> paths = {file};  // Wherever the dynamic linker looks.
  for (const fs::path& prefix : Prefixes()) {
    for (const std::string_view folder : kFolders) {
      glob_t found{};
      if (glob((prefix / folder / file).c_str(), 0, nullptr, &found) == 0) {
        paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
      }
      globfree(&found);
    }
  }
  return paths;
}

}  // namespace

StatusOr<NvidiaLibrary> NvidiaLibrary::Open(const LibrarySpec& spec, bool cuda_13) {
  if (SharedLibrary().Find(spec.probe) != nullptr) return NvidiaLibrary(spec, SharedLibrary());
  std::vector<const char*> files = {spec.cuda_12_file};
  if (cuda_13) files.insert(files.begin(), spec.cuda_13_file);
  Status failure;
  for (const char* file : files) {
    for (const std::string& path : PathsToTry(file)) {
      const StatusOr<SharedLibrary> library = SharedLibrary::Open(path);
      if (library.ok()) return NvidiaLibrary(spec, *library);
      // The linker's message begins with the bare name only if it has found no such file.
      const std::string_view reason = Message(library.status());
      const bool absent = reason.starts_with(fmt::format("{}:", file));
      if (failure.ok() || (!absent && absl::IsUnavailable(failure))) {
        failure =
            (absent ? Unavailable : FailedPrecondition)("cannot load {}: {}", spec.title, reason);
      }
    }
  }
  return failure;
}

Status NvidiaLibrary::Missing(std::string_view function) const {
  return WithHint(Unavailable("this version of {} lacks {}", spec_->title, function),
                  "install a newer one");
}

Status NvidiaLibrary::Failure(std::string_view function, int code) const {
  const std::string_view namer = spec_->error_namer != nullptr ? spec_->error_namer : "";
  const bool is_driver = namer == "cuGetErrorName";
  const char* name = nullptr;
  if (is_driver) {
    if (auto* find_name = Find<int(int, const char**)>(spec_->error_namer)) find_name(code, &name);
  } else if (!namer.empty()) {
    if (auto* name_of = Find<const char*(int)>(spec_->error_namer)) name = name_of(code);
  }
  const ErrorMaker error = is_driver && code == kDriverOutOfMemory ? ResourceExhausted
                           : is_driver && code == kDriverNoDevice  ? Unavailable
                                                                   : Internal;
  if (name == nullptr) return error("{} failed with status {}", function, code);
  return error("{} failed with {}", function, name);
}

}  // namespace hlod::cuda
