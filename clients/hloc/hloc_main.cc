// hloc: the command-line client of hlod.

#include <algorithm>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "clients/hloc/bazel_worker.h"
#include "clients/hloc/commands.h"
#include "clients/hloc/help.h"
#include "config/command_line/generate_flag.h"
#include "daemon/system/places.h"
#include "daemon/system/secrets.h"
#include "support/diagnostic.h"
#include "support/files.h"
#include "support/spelling.h"

namespace hlod {
namespace {

// Adds flags to a command.
class Flags {
 public:
  Flags(CLI::App& command, Options& options) : command_(command), options_(options) {}

  void Files(const std::string& name, const std::string& help, bool many) {
    CLI::Option* files = command_.add_option(name, options_.files, help)->required();
    if (!many) files->expected(1)->allow_extra_args(false);
  }
  CLI::Option* Text(const std::string& name, std::string Options::* member,
                    const std::string& help) {
    return command_.add_option(name, options_.*member, help);
  }
  // No shell expands the `~` in --output=~/out, or in a file of flags.
  CLI::Option* Path(const std::string& name, std::string Options::* member,
                    const std::string& help) {
    return Text(name, member, help)->transform(ExpandHome);
  }
  CLI::Option* Switch(const std::string& name, bool Options::* member, const std::string& help) {
    return command_.add_flag(name, options_.*member, help);
  }
  CLI::Option* JsonSwitch() { return Switch("--json", &Options::json, "Print JSON"); }

  // These become parameters of the request, and are checked as such.
  CLI::Option* Param(const std::string& name, const std::string& value, const std::string& help) {
    const auto set = [&param = options_.params, key = Key(name)](const CLI::results_t& given) {
      param[key] = given.size() == 1 ? Json(given.front()) : Json(given);
      return true;
    };
    return command_.add_option(name, set, help)->type_name(value);
  }
  void SwitchParam(const std::string& name, const std::string& help) {
    command_.add_flag_callback(
        name, [&params = options_.params, key = Key(name)] { params[key] = true; }, help);
  }
  void Deadline() {
    const auto set = [&params = options_.params](const CLI::results_t& given) {
      const StatusOr<Json> seconds = ParseJson(given.front());
      params["deadline"] = seconds.value_or(given.front());
      return true;
    };
    command_.add_option("--deadline", set, "Give up after this long (default: 600)")
        ->type_name("SECONDS");
  }

 private:
  static std::string Key(const std::string& flag) {
    std::string key = flag.substr(2);
    std::ranges::replace(key, '-', '_');
    return key;
  }

  CLI::App& command_;
  Options& options_;
};

constexpr char kModuleHelp[] = "HLO text, a proto or StableHLO; - is standard input";
constexpr char kTargetHelp[] = "The GPUs to compile for (default: the local one)";
constexpr char kSeedHelp[] = "Keys `rng`; any seed but 0 bypasses the cache";

void ConfigFlags(Flags& flags) {
  flags.Param("--target", "sm_NN[,...]", kTargetHelp);
  flags.Param("--seed", "N", kSeedHelp);
  flags.Param("--replicas", "N", "How many copies of the program run together");
  flags.SwitchParam("--profile", "Time each step, and name its instructions");
  flags.SwitchParam("--hybrid-result", "Keep the result's tuple structure on the host");
  flags.Param("--parameter-layout", "N=0,1", "A parameter's layout, minor to major")->take_all();
  flags.Param("--result-layout", "[N=]0,1", "A result's layout, minor to major")->take_all();
  flags.Param("--precision", "default|highest", "Whether TF32 and approximations are allowed");
  flags.SwitchParam("--no-libraries", "Generate every step, and call no NVIDIA library");
  flags.Param("--handler", "TARGET", "A custom call that the program's caller serves")->take_all();
  flags.Deadline();
  flags.JsonSwitch();
  flags.Switch("--timings", &Options::timings, "Show where each job's time went");
}

void OutputFlags(Flags& flags) {
  flags.Path("-o,--output", &Options::output, "A file, or DIR/; without it, only fill the cache");
  flags.Text("--emit", &Options::emit, "What to write")->check(CLI::IsMember({"artifact", "ptx"}));
  ConfigFlags(flags);
}

void CompileFlags(Flags& flags) {
  flags.Files("FILE", kModuleHelp, /*many=*/true);
  OutputFlags(flags);
  flags.Path("--dump", &Options::dump, "Write the HLO after each pass, the LLVM IR and the PTX")
      ->type_name("DIR");
}

void ExplainFlags(Flags& flags) {
  flags.Files("FILE", kModuleHelp, /*many=*/false);
  OutputFlags(flags);
}

void BatchFlags(Flags& flags) {
  flags.Files("MANIFEST", "A JSON list of jobs", /*many=*/false);
  ConfigFlags(flags);
}

void EvalFlags(Flags& flags) {
  flags.Files("FILE", kModuleHelp, /*many=*/false);
  flags.Param("--output-layout", "0,1", "The result's layout, minor to major");
  flags.Path("--inputs", &Options::inputs, "A folder with argN.npy for each parameter");
  flags.Path("--outputs", &Options::outputs, "A folder to receive outN.npy for each result");
  flags.Text("--emit", &Options::emit, "What to print")->check(CLI::IsMember({"text", "proto"}));
  flags.Param("--seed", "N", "Any seed but 0 bypasses the cache");
  flags.Deadline();
  flags.JsonSwitch();
}

void CheckFlags(Flags& flags) {
  flags.Files("FILE", kModuleHelp, /*many=*/true);
  flags.JsonSwitch();
}

void InspectFlags(Flags& flags) {
  flags.Files("ARTIFACT", "A .hlox file", /*many=*/false);
  CLI::Option* html = flags.Switch("--html", &Options::html, "Print one page for a browser");
  CLI::Option* json = flags.JsonSwitch()->excludes(html);
  flags.Switch("--ptx", &Options::ptx, "Print each kernel's PTX")->excludes(html, json);
  flags.Text("--kernel", &Options::kernel, "Print this kernel's PTX")->excludes(html, json);
  flags.Path("--module", &Options::module, "Name the steps after the module that it was made from")
      ->type_name("FILE");
  flags.Path("-o,--output", &Options::output, "Write to a file instead of printing")
      ->type_name("FILE");
}

void EmbedFlags(Flags& flags) {
  flags.Files("ARTIFACT", "A .hlox file, which the source includes by this path", /*many=*/false);
  flags.Text("--name", &Options::name, "The class, with its namespaces")
      ->type_name("NAME")
      ->required();
  flags.Path("-o,--output", &Options::output, "Write BASE.h and BASE.cc")
      ->type_name("BASE")
      ->required();
}

void WarmFlags(Flags& flags) {
  flags.Param("--target", "sm_NN[,...]", kTargetHelp);
  flags.Param("--family", "NAME", "Only this family of operations");
  flags.Deadline();
  flags.JsonSwitch();
}

void StatsFlags(Flags& flags) {
  flags.Switch("--prometheus", &Options::prometheus, "Print Prometheus's text format")
      ->excludes(flags.JsonSwitch());
}

void SelfTestFlags(Flags& flags) {
  flags.Param("--device", "gpu|emulator|none", "Where to run; `none` only compiles (default: gpu)");
  flags.Param("--target", "sm_NN", "The GPU to compile for (default: the local one)");
  flags.Param("--stage", "1|2", "Only the kernels, or only the ways of launching them");
  flags.Param("--only", "PREFIX", "Only the cases whose names start so");
  flags.SwitchParam("--small", "Use small arrays, which suit the emulator");
  flags.Param("--patience", "SECONDS", "When a run counts as hanging (default: 30 on a GPU)");
  flags.Param("--keep", "DIR", "Leave each case's module, artifacts and arguments here");
  flags.JsonSwitch();
}

void BundleFlags(Flags& flags) { flags.Files("FILE", "The bundle", /*many=*/false); }

void NoFlags(Flags& /*flags*/) {}

struct Command {
  const char* name;
  const char* help;
  void (*add_flags)(Flags&);
  ExitCode (*run)(Endpoint&, const Options&);
  bool needs_shared_daemon = false;
};

constexpr Command kCommands[] = {
    {"compile", "Compile modules for a GPU", CompileFlags, Compile},
    {"eval", "Evaluate a module on the host", EvalFlags, Eval},
    {"check", "Read and verify modules", CheckFlags, Check},
    {"batch", "Compile the jobs of a manifest", BatchFlags, Batch},
    {"inspect", "Show an artifact's config, steps, kernels and buffers", InspectFlags, Inspect},
    {"embed", "Write C++ that holds an artifact and calls it", EmbedFlags, Embed},
    {"explain", "Say why a compile would miss the cache", ExplainFlags, Explain},
    {"warm", "Compile the kernels of common operations beforehand", WarmFlags, Warm, true},
    {"stats", "Show the daemon's counters", StatsFlags, Stats, true},
    {"export", "Write the cache to a bundle", BundleFlags, Export, true},
    {"import", "Add a bundle to the cache", BundleFlags, Import, true},
    {"clear", "Empty the cache", NoFlags, Clear, true},
    {"stop", "Stop the daemon once its jobs are done", NoFlags, Stop, true},
    {"doctor", "Check the daemon, socket, toolkit, driver and caches", NoFlags, Doctor},
    {"selftest", "Check the GPU's results against the evaluator's", SelfTestFlags, SelfTest},
    {"setup", "Print what this client expects of a daemon", NoFlags, ShowSetup},
    {"attach", "Find or start the daemon for another program", NoFlags, Attach},
};

Status UnknownCommand(const std::string& word) {
  std::vector<std::string_view> names;
  for (const Command& command : kCommands) names.emplace_back(command.name);
  return WithHint(InvalidArgument("unknown command `{}`", word), SpellingHint(word, names));
}

void DaemonFlags(CLI::App& app, Endpoint::Options& where) {
  CLI::Option* socket =
      app.add_option("--socket", where.socket, "The daemon's socket")->type_name("PATH");
  CLI::Option* no_daemon =
      app.add_flag("--no-daemon", where.no_daemon, "Use a private hlod, and no local cache")
          ->excludes(socket);
  // A shared daemon may be running already, with a remote of its own.
  for (CLI::Option* flag : AddRemoteFlags(app, where.remote)) flag->needs(no_daemon);
  app.require_subcommand(1)->fallthrough();
}

// Throws CLI11's errors.
void Parse(CLI::App& app, const std::vector<std::string>& words, Endpoint::Options& where) {
  app.parse(std::vector(words.rbegin(), words.rend()));
  if (where.socket.empty()) where.socket = EnvironmentVariable("HLOD_SOCKET").value_or("");
}

StatusOr<CompileCommand> ParseWorkRequest(const std::vector<std::string>& words) {
  CLI::App app;
  CompileCommand command;
  DaemonFlags(app, command.where);
  Flags flags(*app.add_subcommand("compile"), command.options);
  CompileFlags(flags);
  try {
    Parse(app, words, command.where);
  } catch (const CLI::ParseError& error) {
    return WithHint(InvalidArgument("{}", error.what()), "a persistent worker runs `hloc compile`");
  }
  return command;
}

ExitCode Main(std::vector<std::string> words) {
  if (std::erase(words, kPersistentWorkerFlag) > 0) return ServeBazel(words, ParseWorkRequest);
  if (const Status status = ExpandFlagFile(words); !status.ok()) return UsageError(status);
  CLI::App app("Compiles and evaluates XLA HLO through hlod, which it starts when needed.", "hloc");
  app.set_version_flag("--version", [] { return "hloc " HLOD_VERSION "\n" + VersionDetails(); });
  AddGenerateFlag(app);
  KeepFooterAsWritten(app);
  Endpoint::Options where;
  DaemonFlags(app, where);

  Options options;
  for (const Command& command : kCommands) {
    CLI::App& subcommand = *app.add_subcommand(command.name, command.help);
    // Declaring every command's flags would take as long as a hit.
    const auto needs_flags = [&](std::string_view word) {
      return word == command.name || word.starts_with(kGenerateFlag);
    };
    if (std::ranges::none_of(words, needs_flags)) continue;
    Flags flags(subcommand, options);
    command.add_flags(flags);
    subcommand.footer(std::string(CommandNotes(command.name)));
  }
  app.footer(std::string(ProgramNotes()));
  try {
    Parse(app, words, where);
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty() && app.remaining_size() > 0) {
      return UsageError(UnknownCommand(app.remaining().front()));
    }
    return app.exit(error) == 0 ? ExitCode::kDone : ExitCode::kUsage;
  }
  const Command& command = *std::ranges::find_if(
      kCommands, [&](const Command& each) { return app.got_subcommand(each.name); });
  if (where.no_daemon && command.needs_shared_daemon) {
    return UsageError(InvalidArgument("`{}` makes no sense with --no-daemon", command.name));
  }
  Endpoint endpoint(where);
  return command.run(endpoint, options);
}

}  // namespace
}  // namespace hlod

int main(int argc, char** argv) {
  return static_cast<int>(hlod::Main(hlod::TakeArguments(argc, argv)));
}
