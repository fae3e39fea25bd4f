// The examples and notes of each command.
#include "clients/hloc/help.h"

#include <utility>

#include "config/target.h"
#include "daemon/protocol/requests.h"
#include "gpu/artifact/container.h"

namespace hlod {
namespace {

constexpr std::pair<std::string_view, std::string_view> kCommandNotes[] = {
    {"compile", R"(Examples:
  hloc compile model.hlo -o model.hlox
  hloc compile *.hlo --target sm_80,sm_90 -o out/
  hloc compile model.hlo --emit ptx
  hloc compile model.hlo --dump stages/)"},
    {"eval", R"(Examples:
  hloc eval constant.hlo
  hloc eval model.hlo --inputs in/ --outputs out/)"},
    {"check", "It needs no CUDA Toolkit, and exits with 1 if any module has an error."},
    {"batch",
     R"(A job has `file`, `output`, `emit` and compile's other flags in snake_case. Paths start
from the manifest's folder.

Example of a manifest:
  {"defaults": {"target": "sm_90"},
   "jobs": ["warm.hlo", {"file": "train.hlo", "output": "out/", "precision": "highest"}]})"},
    {"inspect", R"(Examples:
  hloc inspect model.hlox
  hloc inspect model.hlox --html --module model.hlo -o model.html)"},
    {"embed", R"(CMake's hlod_add_library and Bazel's hlo_cc_library run this for each module.

Example:
  hloc embed predict.hlox --name model::Predict -o predict
  c++ main.cpp predict.cc -lhlod)"},
    {"explain", R"(Give it the flags of the compile. It generates and stores nothing.

Example:
  hloc explain edited.hlo --target sm_90)"},
    {"warm",
     R"(The families are fills, casts, copies, arithmetic, unary, comparisons, reductions and attention.
An idle daemon makes them by itself for its GPU.

Example:
  hloc warm --target sm_80,sm_90 && hloc export warm.bundle)"},
    {"selftest",
     R"(Stage 1 runs every schedule and every kind of library call, at both precisions. Stage 2 runs
and times each way of launching. It exits with 1 if a result is wrong or a run hangs, and
otherwise with 3 if the GPU or a library is missing.

Examples:
  hloc selftest
  hloc selftest --only attention --keep failed/
  hloc selftest --device emulator --small)"},
    {"export", "`hloc import` on a machine with the same build and toolkit takes the bundle."},
    {"import", "The bundle comes from `hloc export`. Only the daemon's user and root may import."},
};

}  // namespace

std::string_view ProgramNotes() {
  return R"(Examples:
  hloc compile model.hlo --target sm_90 -o model.hlox
  hlo-run model.hlox
  hloc compile --help

A last argument @FILE stands for the lines of that file. With --persistent_worker, hloc
answers Bazel's JSON work requests.

Environment:
  HLOD_SOCKET     the daemon's socket
  HLOD_CACHE_DIR  its cache
  HLOD_CUDA_DIR   its CUDA Toolkit, if that is not found otherwise
  A daemon that a client started with others, or from another build, is replaced when it is idle.

Exit status:
  0 done, 1 a job failed, 2 wrong usage, 3 no daemon or no CUDA Toolkit)";
}

std::string_view CommandNotes(std::string_view command) {
  for (const auto& [name, notes] : kCommandNotes) {
    if (name == command) return notes;
  }
  return "";
}

std::string VersionDetails() {
  return fmt::format("protocol {}, artifact format {}\ntargets {}", kProtocolVersion,
                     kArtifactVersion, Join(KnownTargets(), " ", &Target::name));
}

}  // namespace hlod
