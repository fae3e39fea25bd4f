// hlo-run: runs an artifact on a GPU or on the PTX emulator.

#include <cstdio>
#include <new>
#include <string>

#include <CLI/CLI.hpp>

#include "clients/hlo_run/run.h"
#include "config/command_line/generate_flag.h"
#include "gpu/artifact/container.h"
#include "support/diagnostic.h"

namespace hlod {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitUsage = 2;
constexpr int kExitNoDevice = 3;

constexpr char kFooter[] =
    R"(Arrays are in row-major order, whatever the program's layouts. A program with several
replicas has replica0/, replica1/ and so on in each folder.

Exit status:
  0 done, 1 the run or the check failed, 2 wrong usage, 3 no device or library.

Example:
  hloc compile softmax.hlo -o softmax.hlox
  hlo-run softmax.hlox --inputs in/ --outputs out/)";

void AddFlags(CLI::App& app, RunFlags& flags) {
  app.add_option("ARTIFACT", flags.artifact, "A .hlox file from `hloc compile`")->required();
  app.add_option("--device", flags.device, "Default: the GPU if there is one, else the emulator")
      ->check(CLI::IsMember({"gpu", "emulator"}));
  app.add_option("--inputs", flags.inputs, "Holds argN.npy. Default: seeded random arguments")
      ->type_name("DIR");
  app.add_option("--outputs", flags.outputs, "Receives outN.npy. Default: print small results")
      ->type_name("DIR");
  app.add_option("--infeed", flags.infeed,
                 "Holds 0.npy, 1.npy..., or QUEUE/0.npy for a named queue")
      ->type_name("DIR");
  app.add_option("--outfeed", flags.outfeed, "Receives the outfeed queues, laid out likewise")
      ->type_name("DIR");
  app.add_option("--repeat", flags.repeat, "Run N times, and time the runs after the first")
      ->option_text("N")
      ->check(CLI::Range(1, 1'000'000'000));
  app.add_option("--argument-sets", flags.argument_sets,
                 "Take turns among N copies of the arguments, so that addresses change")
      ->option_text("N")
      ->check(CLI::Range(1, 64));
  app.add_flag_callback(
      "--no-graphs", [&] { flags.graphs = false; },
      "Launch every step by itself instead of replaying CUDA graphs");
  app.add_flag("--check", flags.check,
               "Run each step on the GPU and on the emulator, and name the first that differs")
      ->excludes("--repeat");
  app.add_option("--trace", flags.trace, "Write a profile's steps in a form that Perfetto opens")
      ->type_name("FILE");
  app.add_flag("--json", flags.json, "Print the times and the path taken as one line of JSON");
  app.set_version_flag(
      "--version", fmt::format("hlo-run {}\nartifact format {}", HLOD_VERSION, kArtifactVersion));
  AddGenerateFlag(app);
  KeepFooterAsWritten(app);
  app.footer(kFooter);
}

Status Run(const RunFlags& flags) {
  RunReport report;
  Status status;
  try {
    status = RunFromFiles(flags, report);
  } catch (const std::bad_alloc&) {
    status = ResourceExhausted("the program's arrays do not fit in this machine's memory");
  }
  fmt::print(stderr, "{}", report.notes);
  if (std::fputs(report.output.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    status.Update(DataLoss("cannot write to standard output"));
  }
  return status;
}

int Main(int argc, char** argv) {
  CLI::App app("Runs a program that hloc compiled, on a GPU or on the PTX emulator.", "hlo-run");
  RunFlags flags;
  AddFlags(app, flags);
  try {
    app.parse(argc, argv);
    if (flags.check && flags.device == "emulator") {
      throw CLI::ExcludesError("--check", "--device emulator");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  const Status status = Run(flags);
  if (status.ok()) return 0;
  fmt::print(stderr, "{}\n", Render(status, flags.artifact, ""));
  return status.code() == StatusCode::kUnavailable ? kExitNoDevice : kExitFailed;
}

}  // namespace
}  // namespace hlod

int main(int argc, char** argv) { return hlod::Main(argc, argv); }
