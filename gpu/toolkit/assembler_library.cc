// nvJitLink, declared here so that building needs no toolkit.
#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "gpu/toolkit/assembler.h"
#include "gpu/toolkit/joined_module.h"
#include "gpu/toolkit/separate_cubin.h"
#include "support/diagnostic.h"
#include "support/shared_library.h"

namespace hlod {
namespace {

using Handle = struct OpaqueLink*;
constexpr int kSuccess = 0;
constexpr int kInputPtx = 2;

// A result that is fetched by asking for its size and then for its bytes.
struct Getter {
  int (*size)(Handle, size_t*) = nullptr;
  int (*bytes)(Handle, void*) = nullptr;

  Status Bind(const SharedLibrary& library, const std::string& name) {
    RETURN_IF_ERROR(library.Bind(name + "Size", size));
    return library.Bind(name, bytes);
  }

  std::string Bytes(Handle link) const {
    size_t count = 0;
    if (size(link, &count) != kSuccess || count == 0) return {};
    std::string result(count, '\0');
    return bytes(link, result.data()) == kSuccess ? result : std::string();
  }

  std::string Text(Handle link) const {
    const std::string text = Bytes(link);
    return text.substr(0, text.find('\0'));
  }
};

class NvJitLink final : public Assembler {
 public:
  Status Load(const std::string& path) {
    ASSIGN_OR_RETURN(const SharedLibrary library, SharedLibrary::Open(path));
    RETURN_IF_ERROR(Within(path, Bind(library)));

    // Linking nothing takes a millisecond and shows that the options are known. The cubin names
    // the patch release, which nvJitLinkVersion leaves out.
    const StatusOr<Linked> empty = Link("", Target{});
    if (!empty.ok()) return Unavailable("{}: {}", path, Message(empty.status()));
    unsigned major = 0;
    unsigned minor = 0;
    get_version_(&major, &minor);
    release_ =
        ReleaseIn(empty->cubin).value_or(Release{static_cast<int>(major), static_cast<int>(minor)});
    return OkStatus();
  }

  std::string_view name() const override { return "nvJitLink"; }
  Release release() const override { return release_; }

  StatusOr<Output> Run(std::span<const std::string_view> modules,
                       const Target& target) const override {
    Output output{.cubins = std::vector<std::string>(modules.size())};
    std::vector<JoinedModule> joined;
    for (size_t i = 0; i < modules.size(); ++i) {
      const std::optional<LoneKernel> kernel = AsLoneKernel(modules[i]);
      if (kernel && CanSeparate(*kernel, target)) {
        if (joined.empty() || !joined.back().Fits(*kernel)) joined.emplace_back();
        joined.back().Add(*kernel, i);
        continue;
      }
      ASSIGN_OR_RETURN(Linked linked, Link(std::string(modules[i]), target));
      output.cubins[i] = std::move(linked.cubin);
      output.report += linked.log;
    }
    for (const JoinedModule& module : joined) {
      RETURN_IF_ERROR(RunJoined(module, modules, target, output));
    }
    return output;
  }

 private:
  struct Linked {
    std::string cubin;
    std::string log;
  };

  // Where a kernel is known to come out the same whatever it is assembled with. Few batches would
  // ask the least of sm_100 before release 13.3, and none with an 8-bit float asks it of any.
  bool CanSeparate(const LoneKernel& kernel, const Target& target) const {
    const auto mentions = [&](std::string_view type) {
      return kernel.definition.find(type) != std::string_view::npos;
    };
    return release_ >= Release{13, target.sm == 100 ? 3 : 0} && release_ < Release{13, 6} &&
           !mentions(".e4m3") && !mentions(".e5m2");
  }

  // The assembler takes some 8 ms to set itself up for each module, which is more than most kernels
  // take. A lone kernel is separated too, so that its bytes are the same in any company.
  Status RunJoined(const JoinedModule& joined, std::span<const std::string_view> modules,
                   const Target& target, Output& output) const {
    ASSIGN_OR_RETURN(const Linked all, Link(joined.ptx(), target));
    output.report += all.log;
    const ElfFile cubin = ElfFile::Read(all.cubin);
    const bool is_separable = AsksTheLeast(cubin, target);
    for (const auto& [name, i] : joined.kernels()) {
      std::optional<std::string> part = is_separable ? SeparateCubin(cubin, name) : std::nullopt;
      if (!part && joined.kernels().size() > 1) {
        ASSIGN_OR_RETURN(Output alone, Run(modules.subspan(i, 1), target));
        part = std::move(alone.cubins.front());
      }
      output.cubins[i] = std::move(part).value_or(all.cubin);
    }
    return OkStatus();
  }

  StatusOr<Linked> Link(const std::string& ptx, const Target& target) const {
    const std::string arch = ArchitectureFlag(ptx, target);
    const char* const options[] = {arch.c_str(), "-no-cache", "-Xptxas=-v"};
    Handle link = nullptr;
    errno = 0;
    int result = create_(&link, std::size(options), options);
    const absl::Cleanup destroyer = [&] {
      if (link != nullptr) destroy_(&link);
    };
    if (result == kSuccess && !ptx.empty()) {
      result = add_data_(link, kInputPtx, ptx.c_str(), ptx.size() + 1, "kernel");
    }
    if (result == kSuccess) result = complete_(link);
    if (result == kSuccess) return Linked{cubin_.Bytes(link), info_log_.Text(link)};
    // Neither its result nor its log tells this from a fault in the PTX.
    if (errno == ENOMEM) return ResourceExhausted("out of memory");
    const std::string log = link != nullptr ? error_log_.Text(link) : "";
    return log.empty() ? Internal("error {}", result) : Internal("{}", log);
  }

  Status Bind(const SharedLibrary& library) {
    Status status = library.Bind("nvJitLinkCreate", create_);
    status.Update(library.Bind("nvJitLinkDestroy", destroy_));
    status.Update(library.Bind("nvJitLinkAddData", add_data_));
    status.Update(library.Bind("nvJitLinkComplete", complete_));
    status.Update(library.Bind("nvJitLinkVersion", get_version_));
    status.Update(cubin_.Bind(library, "nvJitLinkGetLinkedCubin"));
    status.Update(info_log_.Bind(library, "nvJitLinkGetInfoLog"));
    status.Update(error_log_.Bind(library, "nvJitLinkGetErrorLog"));
    return status;
  }

  int (*create_)(Handle*, uint32_t, const char* const*) = nullptr;
  int (*destroy_)(Handle*) = nullptr;
  int (*add_data_)(Handle, int, const void*, size_t, const char*) = nullptr;
  int (*complete_)(Handle) = nullptr;
  int (*get_version_)(unsigned*, unsigned*) = nullptr;
  Getter cubin_;
  Getter info_log_;
  Getter error_log_;
  Release release_;
};

}  // namespace

StatusOr<std::unique_ptr<Assembler>> LoadNvJitLink(const std::string& path) {
  auto assembler = std::make_unique<NvJitLink>();
  RETURN_IF_ERROR(assembler->Load(path));
  return assembler;
}

}  // namespace hlod
