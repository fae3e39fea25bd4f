// ptxas, fed through files in memory, so that a full or read-only /tmp does not matter.
#include <cerrno>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/toolkit/assembler.h"
#include "support/files.h"

namespace hlod {
namespace {

Descriptor MemoryFile() { return Descriptor(memfd_create("ptxas", MFD_CLOEXEC)); }

StatusOr<std::string> ContentsOf(const Descriptor& file) {
  return ReadFile(fmt::format("/proc/self/fd/{}", file.get()));
}

class Ptxas final : public Assembler {
 public:
  explicit Ptxas(const std::string& path) : program_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}

  Status AskVersion() {
    ASSIGN_OR_RETURN(const Streams banner, Execute({"--version"}, ""));
    const std::optional<Release> release = ReleaseIn(banner.out);
    if (!release) return Unavailable("it does not say which release it is");
    release_ = *release;
    return OkStatus();
  }

  std::string_view name() const override { return "ptxas"; }
  Release release() const override { return release_; }

  StatusOr<Output> Run(std::span<const std::string_view> modules,
                       const Target& target) const override {
    Output output;
    for (const std::string_view ptx : modules) {
      const std::string arch = ArchitectureFlag(ptx, target);
      ASSIGN_OR_RETURN(
          Streams streams,
          Execute({arch.c_str(), "-v", "-o", "/proc/self/fd/1", "/proc/self/fd/0"}, ptx));
      output.cubins.push_back(std::move(streams.out));
      output.report += streams.log;
    }
    return output;
  }

 private:
  struct Streams {
    std::string out;
    std::string log;
  };

  StatusOr<Streams> Execute(std::vector<const char*> arguments, std::string_view input) const {
    const Descriptor in = MemoryFile();
    const Descriptor out = MemoryFile();
    const Descriptor log = MemoryFile();
    if (write(in.get(), input.data(), input.size()) != std::ssize(input)) {
      return ResourceExhausted("cannot hand over the PTX: {}", std::strerror(errno));
    }
    arguments.insert(arguments.begin(), "ptxas");
    arguments.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int next = 0;
    for (const int fd : {in.get(), out.get(), log.get(), program_.get()}) {
      posix_spawn_file_actions_adddup2(&actions, fd, next++);
    }
    pid_t child = 0;
    const int error = posix_spawn(&child, "/proc/self/fd/3", &actions, nullptr,
                                  const_cast<char**>(arguments.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) return Unavailable("cannot start it: {}", std::strerror(error));

    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    Streams streams;
    ASSIGN_OR_RETURN(streams.log, ContentsOf(log));
    if (status != 0) {
      if (streams.log.find("Memory allocation failure") != std::string::npos) {
        return ResourceExhausted("out of memory");
      }
      return streams.log.empty() ? Internal("it died silently") : Internal("{}", streams.log);
    }
    ASSIGN_OR_RETURN(streams.out, ContentsOf(out));
    return streams;
  }

  Descriptor program_;
  Release release_;
};

}  // namespace

StatusOr<std::unique_ptr<Assembler>> OpenPtxas(const std::string& path) {
  auto assembler = std::make_unique<Ptxas>(path);
  if (const Status status = assembler->AskVersion(); !status.ok()) {
    return Unavailable("{}: {}", path, Message(status));
  }
  return assembler;
}

}  // namespace hlod
