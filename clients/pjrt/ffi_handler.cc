// Builds the call frame for each stage.
#include "clients/pjrt/ffi_handler.h"

#include <vector>

#include "clients/pjrt/ffi_registry.h"
#include "compiler/launch/calls.h"
#include "compiler/launch/signature.h"
#include "support/diagnostic.h"

namespace hlod::pjrt {
namespace {

// XLA packs them, and an artifact gives each a byte.
Status RefuseNarrowElements(const google::protobuf::RepeatedPtrField<launch::Array>& values) {
  for (const launch::Array& value : values) {
    const Shape shape = ShapeOf(value);
    if (IsToken(value) || shape.type == Type::kPred || value.packed() || BitWidth(shape.type) >= 8)
      continue;
    return WithHint(Unimplemented("it cannot be given an array of {}", Name(shape.type)),
                    "pack the elements into uint8 with lax.bitcast_convert_type");
  }
  return OkStatus();
}

}  // namespace

StatusOr<FfiHandler> FfiHandler::Instantiate(const launch::Call& call,
                                             const FfiAttributes& attributes, FfiRun& run) {
  const std::optional<XLA_FFI_Handler_Bundle> stages = FindFfiHandler(call.target());
  if (!stages) {
    return WithHint(NotFound("no handler is registered for it"),
                    "call jax.ffi.register_ffi_target with platform=\"CUDA\"");
  }
  if (stages->execute == nullptr || !IsTyped(call)) {
    return WithHint(Unimplemented("it uses XLA's untyped interface, and hlod has only the FFI"),
                    "bind it with xla/ffi/api/ffi.h, or run the program with XLA");
  }
  RETURN_IF_ERROR(RefuseNarrowElements(call.operands()));
  RETURN_IF_ERROR(RefuseNarrowElements(call.results()));
  RETURN_IF_ERROR(CheckFfiVersion(*stages->execute));
  FfiHandler handler(call, attributes, *stages);
  const std::vector<void*> nowhere(call.operands_size() + call.results_size());
  RETURN_IF_ERROR(handler.Invoke(stages->instantiate, XLA_FFI_ExecutionStage_INSTANTIATE, nowhere,
                                 run, handler.instantiated_));
  return handler;
}

Status FfiHandler::Execute(std::span<void* const> addresses, FfiRun& run,
                           std::optional<FfiStates>& states) const {
  const bool is_first = !states.has_value();
  FfiStates& kept = is_first ? states.emplace(instantiated_) : *states;
  if (is_first) {
    RETURN_IF_ERROR(Invoke(stages_.prepare, XLA_FFI_ExecutionStage_PREPARE, addresses, run, kept));
    RETURN_IF_ERROR(
        Invoke(stages_.initialize, XLA_FFI_ExecutionStage_INITIALIZE, addresses, run, kept));
  }
  return Invoke(stages_.execute, XLA_FFI_ExecutionStage_EXECUTE, addresses, run, kept);
}

Status FfiHandler::Invoke(XLA_FFI_Handler* handler, XLA_FFI_ExecutionStage stage,
                          std::span<void* const> addresses, FfiRun& run, FfiStates& states) const {
  if (handler == nullptr) return OkStatus();
  const int operands = call_->operands_size();
  std::vector<XLA_FFI_Buffer> buffers(addresses.size());
  std::vector<void*> pointers;
  for (int i = 0; i < std::ssize(addresses); ++i) {
    const launch::Array& value = i < operands ? call_->operands(i) : call_->results(i - operands);
    // Types are numbered alike in hlod and in XLA.
    buffers[i] = {.struct_size = XLA_FFI_Buffer_STRUCT_SIZE,
                  .dtype = static_cast<XLA_FFI_DataType>(value.type()),
                  .data = addresses[i],
                  .rank = value.dims_size(),
                  .dims = const_cast<int64_t*>(value.dims().data())};
    pointers.push_back(&buffers[i]);
  }
  std::vector operand_kinds(operands, XLA_FFI_ArgType_BUFFER);
  std::vector result_kinds(call_->results_size(), XLA_FFI_RetType_BUFFER);
  return InvokeFfi(*handler,
                   {.stage = stage,
                    .args = {.struct_size = XLA_FFI_Args_STRUCT_SIZE,
                             .size = operands,
                             .types = operand_kinds.data(),
                             .args = pointers.data()},
                    .rets = {.struct_size = XLA_FFI_Rets_STRUCT_SIZE,
                             .size = call_->results_size(),
                             .types = result_kinds.data(),
                             .rets = pointers.data() + operands},
                    .attrs = attributes_->attrs()},
                   run, states);
}

}  // namespace hlod::pjrt
