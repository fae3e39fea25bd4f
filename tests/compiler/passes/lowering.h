// Lowers HLO text, and holds the result against the evaluator.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/hlo/module.h"
#include "compiler/launch/launch_plan.pb.h"
#include "config/module_config.h"
#include "support/status.h"

namespace hlod::passes {

// Combiners that any module given to the functions below may call.
inline constexpr std::string_view kCombiners = R"(
  add { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT r = add(a, b) }
  max { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT r = maximum(a, b) }
  ge { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT r = compare(a, b), direction=GE }
  second { a = s32[] parameter(0)  ROOT b = s32[] parameter(1) }
  horner { a = s32[] parameter(0)  b = s32[] parameter(1)  t = add(a, a)  ROOT r = add(t, b) }
  larger {
    a = s32[] parameter(0)  b = s32[] parameter(1)
    p = compare(a, b), direction=GT  ROOT r = select(p, a, b)
  }
)";

// `hlo` is whole computations, or just the instructions of the entry.
Module ParseWithCombiners(std::string_view hlo);

struct Lowered {
  Module module;
  launch::Plan plan;
};

// Runs the pipeline without libraries, and then VerifyCore.
StatusOr<Lowered> Lower(std::string_view hlo, ModuleConfig config = {});

// A value as one expression without shapes: "add(p0, broadcast(2))".
std::string Sketch(const Instruction& value);
// The sketches of the entry's results, separated by "; ".
std::string Sketch(const Module& module);

// The instructions with an opcode, in all computations.
std::vector<const Instruction*> FindAll(const Module& module, Opcode opcode);

// Expects equal bits from both modules, on seeded arguments with small integer values.
void ExpectSameResults(const Module& before, const Module& after);

// Lowers `hlo`, expects the same results as before, and returns the sketch.
std::string LowerAndCompare(std::string_view hlo, const ModuleConfig& config = {});

// Runs the entry of a core module as `arguments.size()` copies in lockstep, with the collectives of
// the launch plan, and returns each copy's results. `rng_counter` is the state of `rng`.
std::vector<Literal> RunCopies(const Module& module,
                               const std::vector<std::vector<Literal>>& arguments,
                               int64_t rng_counter = 0);

}  // namespace hlod::passes
