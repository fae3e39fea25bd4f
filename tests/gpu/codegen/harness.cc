// Compiles a module, runs it on the emulator, and compares the results with the evaluator's.
#include "tests/gpu/codegen/harness.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <random>

#include "compiler/eval/evaluator.h"
#include "compiler/hlo/canonical.h"
#include "gpu/artifact/artifact.h"
#include "gpu/compile/compile.h"
#include "gpu/emulator/emulator.h"
#include "gpu/emulator/parser.h"
#include "gpu/runtime/cuda/cuda_device.h"
#include "gpu/runtime/host_program.h"
#include "tests/gpu/witnesses/forms.h"
#include "tests/random/random_module.h"
#include "tests/util/cubin_judge.h"

namespace hlod {
namespace {

void AppendKinds(const launch::Plan& plan, const launch::Sequence& sequence,
                 std::vector<std::string>& kinds) {
  const auto inside = [&](const launch::Sequence& nested) {
    std::vector<std::string> parts;
    AppendKinds(plan, nested, parts);
    std::string text;
    for (const std::string& part : parts) text += (text.empty() ? "" : " ") + part;
    return "(" + text + ")";
  };
  for (const launch::Step& step : sequence.steps()) {
    std::string kind = step.has_copy() ? "copy" : step.has_library() ? "library" : "runtime";
    if (step.has_kernel()) kind = plan.kernels(step.kernel()).schedule();
    if (step.has_loop()) {
      kind = step.loop().has_trip_count() ? "for" : "while" + inside(step.loop().condition());
      kind += inside(step.loop().body());
    }
    if (step.has_branch()) {
      kind = "branch";
      for (const launch::Sequence& branch : step.branch().branches()) kind += inside(branch);
    }
    kinds.push_back(kind);
  }
}

std::vector<Literal> Arguments(const Module& module, uint64_t seed, bool normal) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> gauss;
  std::vector<Literal> arguments;
  for (const Shape& parameter : module.parameter_shapes) {
    for (const Shape* leaf : Leaves(parameter)) {
      const Type part = RealPart(leaf->type);
      const bool has_sign = IsSigned(part) || IsFloat(part);
      Literal array = Literal::Uninitialized(leaf->type, leaf->dims);
      const std::span<char> bytes = array.mutable_bytes();
      for (size_t at = 0; at < bytes.size(); at += ByteWidth(part)) {
        const int64_t whole = has_sign ? static_cast<int64_t>(engine() % 7) - 3 : engine() % 4;
        const Literal element = normal && IsFloat(part) ? Literal::FromDouble(part, gauss(engine))
                                                        : Literal::FromInteger(part, whole);
        std::memcpy(&bytes[at], element.bytes().data(), ByteWidth(part));
      }
      arguments.push_back(std::move(array));
    }
  }
  return arguments;
}

Literal Assemble(const Shape& shape, std::vector<Literal>::const_iterator& next) {
  if (shape.is_array()) return *next++;
  std::vector<Literal> elements;
  elements.reserve(shape.elements.size());
  for (const Shape& element : shape.elements) elements.push_back(Assemble(element, next));
  return Literal::Tuple(std::move(elements));
}

// Null on a machine without one.
Device* LocalGpu() {
  static Device* const gpu = []() -> Device* {
    StatusOr<std::unique_ptr<CudaDevice>> opened = CudaDevice::Open();
    if (opened.ok()) return opened->release();
    EXPECT_EQ(opened.status().code(), StatusCode::kUnavailable) << opened.status();
    return nullptr;
  }();
  return gpu;
}

testing::AssertionResult Compare(std::string_view device, const StatusOr<std::vector<Literal>>& got,
                                 const std::vector<Literal>& want, double tolerance) {
  if (!got.ok()) return testing::AssertionFailure() << device << " failed: " << got.status();
  if (got->size() != want.size()) return testing::AssertionFailure() << got->size() << " results";
  for (size_t i = 0; i < want.size(); ++i) {
    const std::string difference = Difference((*got)[i], want[i]);
    if (difference.empty() || (tolerance > 0 && RelativeError((*got)[i], want[i]) <= tolerance))
      continue;
    return testing::AssertionFailure() << "result " << i << " on " << device << ": " << difference
                                       << "; relative error " << RelativeError((*got)[i], want[i]);
  }
  return testing::AssertionSuccess();
}

}  // namespace

Target H100() { return *ParseTarget("sm_90"); }

Target TinyGpu() {
  Target target = H100();
  target.multiprocessors = 2;
  target.threads_per_multiprocessor = 128;
  target.max_threads_per_block = 64;
  return target;
}

StatusOr<Compiled> Compile(const Module& module, const CompileOptions& options) {
  static const StatusOr<std::unique_ptr<Toolkit>> toolkit = Toolkit::Find();
  RETURN_IF_ERROR(toolkit.status());
  Compiled compiled;
  std::map<std::string, KernelResources> resources;
  Backend backend{(*toolkit)->libdevice()};
  if (options.assemble) {
    backend.assemble = [&](std::string_view ptx) -> StatusOr<std::string> {
      ASSIGN_OR_RETURN(Assembly assembly, AssembleAndReport(**toolkit, ptx, options.target));
      RETURN_IF_ERROR(JudgeCubin(assembly.cubin));
      resources[assembly.kernels.at(0).name] = assembly.kernels[0];
      return std::move(assembly.cubin);
    };
  }
  ASSIGN_OR_RETURN(compiled.artifact, CompileToArtifact(Canonicalize(module), options.config,
                                                        options.target, backend));
  ASSIGN_OR_RETURN(const Artifact program, ReadArtifact(compiled.artifact));
  compiled.plan = program.plan;
  for (const launch::Kernel& kernel : program.plan.kernels()) {
    if (options.assemble) compiled.resources.push_back(resources.at(kernel.name()));
  }
  for (const KernelCode& kernel : program.kernels) {
    compiled.ptx.emplace_back(kernel.ptx);
    ASSIGN_OR_RETURN(const emulator::Program parsed, emulator::ParsePtx(kernel.ptx));
    RETURN_IF_ERROR(CheckWitnessed({parsed.mnemonics.begin(), parsed.mnemonics.end()}));
  }
  return compiled;
}

std::vector<std::string> StepKinds(const launch::Plan& plan) {
  std::vector<std::string> kinds;
  AppendKinds(plan, plan.steps(), kinds);
  return kinds;
}

std::vector<Literal> SmallArguments(const Module& module, uint64_t seed) {
  return Arguments(module, seed, false);
}

std::vector<Literal> NormalArguments(const Module& module, uint64_t seed) {
  return Arguments(module, seed, true);
}

std::vector<EmulatorOptions> EachForm(const Compiled& compiled) {
  if (std::ranges::none_of(compiled.plan.kernels(), &launch::Kernel::has_portable)) return {{}};
  return {{.portable_kernels = false}, {.portable_kernels = true}};
}

StatusOr<std::vector<Literal>> Emulate(const Compiled& compiled,
                                       const std::vector<Literal>& arguments,
                                       EmulatorOptions options) {
  // Layouts show only when descriptors have their values.
  std::set<std::string> forms;
  options.forms = &forms;
  ASSIGN_OR_RETURN(std::vector<Literal> results,
                   RunArtifact(*CreateEmulator(std::move(options)), compiled.artifact, arguments));
  RETURN_IF_ERROR(CheckWitnessed(forms));
  return results;
}

StatusOr<std::vector<Literal>> EvaluateLeaves(const Module& module,
                                              const std::vector<Literal>& arguments) {
  auto next = arguments.begin();
  std::vector<Literal> parameters;
  parameters.reserve(module.parameter_shapes.size());
  for (const Shape& shape : module.parameter_shapes) parameters.push_back(Assemble(shape, next));
  ASSIGN_OR_RETURN(const Literal result, eval::Evaluate(module, parameters));
  std::vector<Literal> leaves;
  for (const Literal* leaf : Leaves(result)) leaves.push_back(*leaf);
  return leaves;
}

double RelativeError(const Literal& got, const Literal& want) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (got.dims() != want.dims()) return kInfinity;
  const auto as_reals = [](const Literal& x) {
    return IsComplex(x.type()) ? x.Reinterpret(RealPart(x.type()), {2 * x.element_count()}) : x;
  };
  const Literal a = as_reals(got);
  const Literal b = as_reals(want);
  double error = 0;
  double size = 0;
  for (int64_t i = 0; i < b.element_count(); ++i) {
    const double x = a.DoubleAt(i);
    const double y = b.DoubleAt(i);
    if (std::isfinite(x) && std::isfinite(y)) {
      error += (x - y) * (x - y);
      size += y * y;
    } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
      return kInfinity;
    }
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

testing::AssertionResult Agrees(const Module& module, const Compiled& compiled,
                                const std::vector<Literal>& arguments, double tolerance) {
  const StatusOr<std::vector<Literal>> want = EvaluateLeaves(module, arguments);
  if (!want.ok()) return testing::AssertionFailure() << "the evaluator failed: " << want.status();
  for (const EmulatorOptions& form : EachForm(compiled)) {
    testing::AssertionResult emulated =
        Compare(form.portable_kernels ? "the emulator, in the portable form" : "the emulator",
                Emulate(compiled, arguments, form), *want, tolerance);
    if (!emulated) return emulated;
  }
  Device* const gpu = LocalGpu();
  if (gpu == nullptr || gpu->sm() < compiled.plan.sm()) return testing::AssertionSuccess();
  return Compare("the GPU", RunArtifact(*gpu, compiled.artifact, arguments), *want, tolerance);
}

}  // namespace hlod
