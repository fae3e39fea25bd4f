// Takes a module the whole way in one process: plan, PTX, cubin, emulator. The evaluator judges it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "compiler/hlo/module.h"
#include "compiler/launch/launch_plan.pb.h"
#include "config/module_config.h"
#include "config/target.h"
#include "gpu/emulator/machine/options.h"
#include "gpu/toolkit/toolkit.h"
#include "tests/util/assembly.h"

namespace hlod {

Target H100();
// An H100 with two multiprocessors and blocks of 64 threads: arrays of a few thousand elements take
// the schedules that millions take on a real one.
Target TinyGpu();

struct CompileOptions {
  Target target = H100();
  ModuleConfig config;
  bool assemble = true;
};

struct Compiled {
  launch::Plan plan;
  std::string artifact;
  // One for each of the plan's kernels; `resources` only if they were assembled.
  std::vector<std::string> ptx;
  std::vector<KernelResources> resources;
};

StatusOr<Compiled> Compile(const Module& module, const CompileOptions& options = {});

// What each step is, in order: a kernel's schedule, "copy", "library", "loop(...)" and so on.
std::vector<std::string> StepKinds(const launch::Plan& plan);

// One array for each leaf of the parameters: whole numbers from -3 to 3, or from 0 if unsigned, on
// which sums are exact in any order.
std::vector<Literal> SmallArguments(const Module& module, uint64_t seed = 1);
// Likewise, but floats follow the standard normal distribution.
std::vector<Literal> NormalArguments(const Module& module, uint64_t seed = 1);

// The options for each form of its kernels: Hopper's own, and the portable one if there is one.
std::vector<EmulatorOptions> EachForm(const Compiled& compiled);

// Both give the leaves of the result.
StatusOr<std::vector<Literal>> Emulate(const Compiled& compiled,
                                       const std::vector<Literal>& arguments,
                                       EmulatorOptions options = {});
StatusOr<std::vector<Literal>> EvaluateLeaves(const Module& module,
                                              const std::vector<Literal>& arguments);

// The norm of the difference over the norm of `want`; infinite if they differ in what is not
// finite.
double RelativeError(const Literal& got, const Literal& want);

// Whether the compiled module gives what the evaluator gives: the same numbers, or with a tolerance
// a RelativeError within it. It runs on the emulator in each form, and also on the GPU if there is
// one.
testing::AssertionResult Agrees(const Module& module, const Compiled& compiled,
                                const std::vector<Literal>& arguments, double tolerance = 0);

}  // namespace hlod
