// Searches the places in order for libdevice and for an assembler that suits each target.
#include "gpu/toolkit/toolkit.h"

#include <filesystem>
#include <utility>

#include <unistd.h>

#include "config/toolkit_places.h"
#include "gpu/toolkit/assembler_faults.h"
#include "support/diagnostic.h"
#include "support/files.h"
#include "support/process.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

// Within a toolkit, as NVIDIA's installer, its wheels, conda and Debian (under /usr) lay it out.
constexpr std::string_view kLibdeviceFolders[] = {"nvvm/libdevice", "lib/cuda/nvvm/libdevice",
                                                  "lib/nvidia-cuda-toolkit/libdevice"};
constexpr std::string_view kLibraryFolders[] = {"lib64", "lib", "lib/x86_64-linux-gnu"};
constexpr std::string_view kLibraryNames[] = {"libnvJitLink.so.13", "libnvJitLink.so.12"};
// Where ./dev unpacks NVIDIA's wheels, under the home folder.
constexpr std::string_view kWheels = ".cache/hlod-dev/cuda/nvidia/cu13";

bool Exists(const fs::path& path) { return access(path.c_str(), R_OK) == 0; }

std::vector<fs::path> PlacesToSearch() {
  if (const std::optional<fs::path> only = NamedToolkit()) return {*only};

  // The wheels come before Debian's own toolkit, which is too old for the newest targets.
  const fs::path homes[] = {ExpandHome("~"), Account::Of().value_or(Account()).home};
  return UsualToolkits({}, {homes[0] / kWheels, homes[1] / kWheels, "/usr"});
}

StatusOr<std::string> ReadLibdevice(const fs::path& place) {
  for (const std::string_view folder : kLibdeviceFolders) {
    if (const fs::path path = place / folder / "libdevice.10.bc"; Exists(path)) {
      return ReadFile(path);
    }
  }
  return Unavailable("{}", Exists(place) ? "no libdevice.10.bc" : "no such folder");
}

StatusOr<std::unique_ptr<Assembler>> FindAssembler(const fs::path& place) {
  StatusOr<std::unique_ptr<Assembler>> found = Unavailable("neither nvJitLink nor ptxas");
  for (const std::string_view name : kLibraryNames) {
    for (const std::string_view folder : kLibraryFolders) {
      if (const fs::path path = place / folder / name; Exists(path)) found = LoadNvJitLink(path);
      if (found.ok()) return found;
    }
  }
  const fs::path program = place / "bin/ptxas";
  return Exists(program) ? OpenPtxas(program) : std::move(found);
}

bool SuitsEveryTarget(const Assembler& assembler) {
  return !MiscompilesDivergence(assembler.release(), KnownTargets().back());
}

std::unique_ptr<Assembler> FindFixedAssembler(std::span<const fs::path> places) {
  for (const fs::path& place : places) {
    StatusOr<std::unique_ptr<Assembler>> assembler = FindAssembler(place);
    if (assembler.ok() && SuitsEveryTarget(**assembler)) return *std::move(assembler);
  }
  return nullptr;
}

}  // namespace

StatusOr<std::unique_ptr<Toolkit>> Toolkit::Find() {
  std::vector<std::string> tried;
  const std::vector<fs::path> places = PlacesToSearch();
  for (const fs::path& place : places) {
    auto toolkit = std::make_unique<Toolkit>();
    const Status status = toolkit->Open(place);
    if (status.ok()) {
      if (!SuitsEveryTarget(*toolkit->assembler_)) toolkit->fixed_ = FindFixedAssembler(places);
      return toolkit;
    }
    tried.push_back(fmt::format("{} ({})", place.string(), Message(status)));
  }
  return WithHint(Unavailable("no CUDA Toolkit in {}", Join(tried, ", ")),
                  "install the CUDA Toolkit, or run `./dev build` to fetch the parts that hlod "
                  "needs; HLOD_CUDA_DIR, if set, is the only place searched");
}

Status Toolkit::Open(const std::string& place) {
  location_ = place;
  ASSIGN_OR_RETURN(libdevice_, ReadLibdevice(place));
  ASSIGN_OR_RETURN(assembler_, FindAssembler(place));
  return OkStatus();
}

StatusOr<const Assembler*> Toolkit::AssemblerFor(const Target& target) const {
  if (!MiscompilesDivergence(assembler_->release(), target)) return assembler_.get();
  if (fixed_ != nullptr) return fixed_.get();
  return WithHint(
      Unavailable("{} in {} is too old for {}: before CUDA 13.2.2, nested branches could get "
                  "wrong code",
                  assembler_version(), location_, target.name()),
      "install a later CUDA Toolkit, or run `pip install --target DIR nvidia-nvjitlink==13.5.79 "
      "nvidia-nvvm` and set HLOD_CUDA_DIR=DIR/nvidia/cu13; then run `hloc stop`");
}

StatusOr<std::vector<std::string>> Toolkit::Assemble(std::span<const std::string_view> modules,
                                                     const Target& target,
                                                     std::string* report) const {
  ASSIGN_OR_RETURN(const Assembler* assembler, AssemblerFor(target));
  StatusOr<Assembler::Output> output = assembler->Run(modules, target);
  if (!output.ok()) {
    const std::string_view log = Message(output.status());
    return ErrorMaker{output.status().code()}("{} failed to assemble for {}: {}",
                                              assembler->version(), target.name(),
                                              log.substr(0, log.find_last_not_of('\n') + 1));
  }
  if (report != nullptr) *report = std::move(output->report);
  return std::move(output->cubins);
}

}  // namespace hlod
