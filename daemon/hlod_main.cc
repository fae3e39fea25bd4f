// hlod: the compile server. docs/daemon.md describes it.

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/source_hash.h"
#include "config/command_line/generate_flag.h"
#include "config/settings/settings.h"
#include "config/toolkit_places.h"
#include "daemon/jobs/log.h"
#include "daemon/protocol/requests.h"
#include "daemon/server/remote_settings.h"
#include "daemon/server/server.h"
#include "daemon/system/places.h"
#include "daemon/system/secrets.h"
#include "daemon/worker/worker.h"
#include "gpu/codegen/llvm/backend.h"
#include "support/diagnostic.h"
#include "support/text.h"

namespace hlod {
namespace {

constexpr int kUsageExit = 2;
constexpr int kNoDaemonExit = 3;

constexpr char kFooter[] =
    R"(hloc starts a daemon when it needs one. Run hlod yourself to choose its settings or to
share it; it stays in the foreground, and finishes its jobs on SIGTERM. `hloc doctor` checks it.

Files:
  ~/.config/hlod/hlod.toml    settings, which flags override
  $XDG_RUNTIME_DIR/hlod.sock  the socket
  ~/.cache/hlod               the cache
  Without XDG_RUNTIME_DIR, the socket and the cache are in ~/.hlod.

Environment:
  HLOD_CUDA_DIR  the CUDA Toolkit; else CUDA_HOME, CUDA_PATH, nvcc's, or /usr/local/cuda
  HLOD_REMOTE, HLOD_REMOTE_PREFIX, HLOD_REMOTE_READ_ONLY  as the flags
  HLOD_REMOTE_PASSWORD, HLOD_REMOTE_TOKEN                 credentials for the remote cache
  HLOD_REMOTE_SECRET                                      signs its entries

Exit status:
  0 stopped, 2 wrong usage or settings, 3 it could not serve

Example:
  hlod --socket /tmp/hlod.sock --workers 8 --max-cache-size 50G)";

// With what decides whether two builds can share a cache, but for the toolkit.
std::string Version() {
  return fmt::format("hlod {}\nprotocol {}, LLVM {}, compiler {}", HLOD_VERSION, kProtocolVersion,
                     codegen::LlvmVersion(), CompilerSourceHash().substr(0, 12));
}

struct Flags {
  std::string socket;
  std::string cache_dir;
  std::string config;
  std::string max_cache_size;
  std::string log;
  RemoteFlags remote;
  int workers = 0;
  bool on_demand = false;
  bool is_private = false;
};

void AddFlags(CLI::App& app, Flags& flags) {
  app.add_option("--socket", flags.socket, "The Unix socket to listen on")
      ->type_name("PATH")
      ->envname("HLOD_SOCKET");
  app.add_option("--cache-dir", flags.cache_dir, "The cache's folder")
      ->type_name("DIR")
      ->envname("HLOD_CACHE_DIR");
  app.add_option("--config", flags.config, "A TOML file of settings")
      ->type_name("FILE")
      ->envname("HLOD_CONFIG");
  app.add_option("--workers", flags.workers, "How many worker processes (default: one a core)")
      ->check(CLI::Range(1, static_cast<int>(kMaxWorkers)));
  app.add_option("--max-cache-size", flags.max_cache_size, "Such as 512M (default: 20G)")
      ->type_name("SIZE");
  AddRemoteFlags(app, flags.remote);
  app.add_option("--log", flags.log, "Log to this file, and keep it small")->type_name("FILE");
  app.add_flag("--on-demand", flags.on_demand, "Exit when idle, or after an upgrade");
  app.add_flag("--private", flags.is_private)->group("");  // For `hloc --no-daemon`.
}

int AvailableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  return CPU_COUNT(&cores);
}

void Report(const Status& error, std::string_view file = "hlod", std::string_view text = "") {
  fmt::print(stderr, "{}\n", Render(error, file, text));
}

std::optional<Settings> ReadSettings(const std::string& path, bool must_exist) {
  if (!must_exist && access(path.c_str(), F_OK) != 0) return Settings();
  const StatusOr<std::string> text = ReadTextFile(path);
  const StatusOr<Settings> settings =
      text.ok() ? ParseSettings(*text, std::filesystem::path(path).parent_path()) : text.status();
  if (settings.ok()) return *settings;
  // A line about the remote cache may hold a password, so such a file is not quoted.
  const bool quote = text.ok() && text->find("remote") == std::string::npos;
  Report(settings.status(), text.ok() ? path : "hlod", quote ? *text : "");
  return std::nullopt;
}

Status ApplyFlags(const Flags& flags, Settings& settings) {
  const auto choose = [](const std::string& flag, const std::string& setting, auto fallback) {
    return AbsolutePath(!flag.empty() ? flag : !setting.empty() ? setting : fallback());
  };
  settings.socket = choose(flags.socket, settings.socket, DefaultSocket);
  settings.cache_dir = choose(flags.cache_dir, settings.cache_dir, DefaultCacheDir);
  if (flags.workers > 0) settings.workers = flags.workers;
  if (settings.workers == 0) settings.workers = AvailableCores();
  if (flags.is_private) settings.log_level = "error";
  if (flags.max_cache_size.empty()) return OkStatus();
  const StatusOr<int64_t> size = ParseSize(flags.max_cache_size);
  if (!size.ok()) return InvalidArgument("--max-cache-size: {}", Message(size.status()));
  settings.max_cache_size = *size;
  return OkStatus();
}

// The daemon outlives the build that started it, and must not pin that build's folder.
void LeaveWorkingFolder() {
  if (const auto toolkit = NamedToolkit()) {
    setenv(kToolkitVariable, AbsolutePath(*toolkit).c_str(), 1);
  }
  std::error_code ignored;
  std::filesystem::current_path("/", ignored);
}

int Main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == kWorkerFlag) return RunWorker();
  const std::vector<std::string> words = TakeArguments(argc, argv);
  CLI::App app("Compiles XLA HLO for NVIDIA GPUs, evaluates it, and caches both.", "hlod");
  app.set_version_flag("--version", Version);
  AddGenerateFlag(app);
  KeepFooterAsWritten(app);
  app.footer(kFooter);
  Flags flags;
  AddFlags(app, flags);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageExit;
  }
  const std::string settings_file =
      AbsolutePath(flags.config.empty() ? DefaultSettingsFile() : flags.config);
  std::optional<Settings> settings = ReadSettings(settings_file, !flags.config.empty());
  if (!settings) return kUsageExit;
  if (const Status applied = ApplyFlags(flags, *settings); !applied.ok()) {
    Report(applied);
    return kUsageExit;
  }
  const OwnSetup setup(*settings, settings_file, flags.remote);
  const StatusOr<std::optional<RemoteOptions>> remote = TakeRemoteOptions(flags.remote, *settings);
  if (!remote.ok()) {
    Report(remote.status());
    return kUsageExit;
  }
  umask(S_IRWXG | S_IRWXO);  // The cache and the log hold what is in users' modules.
  StartLogging(settings->log_level, flags.log.empty() ? "" : AbsolutePath(flags.log));
  if (flags.on_demand) LeaveWorkingFolder();

  const Status status = RunServer(*settings, setup, *remote,
                                  flags.is_private  ? StartedBy::kPrivateClient
                                  : flags.on_demand ? StartedBy::kClient
                                                    : StartedBy::kUser);
  if (status.ok()) return 0;
  Report(status);
  return absl::IsInvalidArgument(status) ? kUsageExit : kNoDaemonExit;
}

}  // namespace
}  // namespace hlod

int main(int argc, char** argv) { return hlod::Main(argc, argv); }
