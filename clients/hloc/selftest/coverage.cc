// Names each schedule and each kind of library call.
#include "clients/hloc/selftest/coverage.h"

#include <variant>

#include "compiler/hlo/type.h"
#include "compiler/kernel/schedule.h"
#include "compiler/kernel/tiles.h"
#include "compiler/launch/library_support.h"
#include "gpu/runtime/loaded_plan.h"

namespace hlod {
namespace {

using launch::LibraryCall;

std::string MatmulKind(std::string_view trait) { return fmt::format("cuBLASLt {}", trait); }

void AddKinds(const LibraryCall& call, Kinds& kinds) {
  if (!call.has_matmul()) {
    kinds.insert(LibraryCallName(call));
    return;
  }
  const launch::Matmul& matmul = call.matmul();
  const auto type = static_cast<Type>(matmul.lhs().type());
  kinds.insert(MatmulKind(type == Type::kF32 && matmul.allow_tf32() ? "tf32" : Name(type)));
  if (matmul.has_bias()) kinds.insert(MatmulKind("bias"));
  if (matmul.activation() == launch::Matmul::GELU) kinds.insert(MatmulKind("gelu"));
}

// Hopper's forms of a schedule, in which the copy engine brings some of the tiles or none.
std::string WarpgroupKind(std::string_view schedule, bool copies_in_bulk) {
  return fmt::format("{} on wgmma{}", schedule, copies_in_bulk ? " with bulk copies" : "");
}

template <typename... Schedules>
Kinds NamesOf(const std::variant<Schedules...>& /*any*/) {
  return {std::string(Schedules::kNames.name)...};
}

}  // namespace

Kinds KindsIn(const launch::Plan& plan) {
  Kinds kinds;
  for (const launch::Kernel& kernel : plan.kernels()) {
    kinds.insert(kernel.schedule());
    if (kernel.has_portable())
      kinds.insert(WarpgroupKind(kernel.schedule(), !kernel.tensor_maps().empty()));
  }
  for (const launch::Step* step : NumberedSteps(plan)) {
    if (step->has_library()) AddKinds(step->library(), kinds);
  }
  return kinds;
}

Kinds EveryKind(int sm) {
  Kinds kinds = NamesOf(Schedule());
  kinds.erase(std::string(PartSchedule::kNames.name));  // It is never a kernel of its own.
  if (sm == Warpgroups::kOnlySm) {
    for (const ScheduleNames& names : {AttentionSchedule::kNames, TensorProductSchedule::kNames}) {
      kinds.insert({WarpgroupKind(names.name, false), WarpgroupKind(names.name, true)});
    }
  }
  for (const char* trait : {"f16", "bf16", "tf32", "f32", "f64", "s8", "bias", "gelu"})
    kinds.insert(MatmulKind(trait));
  if (sm >= 89) kinds.insert(MatmulKind("f8e4m3fn"));
  LibraryCall call;
  for (int kind = 0; launch::Convolution::Kind_IsValid(kind); ++kind) {
    call.mutable_convolution()->set_kind(static_cast<launch::Convolution::Kind>(kind));
    AddKinds(call, kinds);
  }
  for (int kind = 0; launch::Fft::Kind_IsValid(kind); ++kind) {
    call.mutable_fft()->set_kind(static_cast<launch::Fft::Kind>(kind));
    AddKinds(call, kinds);
  }
  for (int routine = 0; launch::Solver::Routine_IsValid(routine); ++routine) {
    call.mutable_solver()->set_routine(static_cast<launch::Solver::Routine>(routine));
    AddKinds(call, kinds);
  }
  return kinds;
}

}  // namespace hlod
