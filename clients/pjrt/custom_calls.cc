// Sets up each call once, and serves it outside the run's turn, on the device's memory or on
// copies.
#include "clients/pjrt/custom_calls.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string>
#include <utility>

#include <xla/pjrt/c/pjrt_c_api_ffi_extension.h>

#include "clients/pjrt/callbacks.h"
#include "clients/pjrt/entry.h"
#include "clients/pjrt/ffi_registry.h"
#include "compiler/launch/calls.h"
#include "support/diagnostic.h"

namespace hlod::pjrt {
namespace {

Status InCall(const launch::Call& call, const Status& status) {
  if (status.ok()) return status;
  return WithHint(
      ErrorMaker{status.code()}("in the custom call `{}`: {}", call.target(), Message(status)),
      HintOf(status));
}

// As aligned as the device's. An address is never null.
StatusOr<std::shared_ptr<void>> AllocateOnHost(uint64_t bytes) {
  void* const address =
      std::aligned_alloc(kAllocationAlignment, RoundUp(bytes + 1, kAllocationAlignment));
  if (address == nullptr) return ResourceExhausted("the host has no {} bytes", bytes);
  return std::shared_ptr<void>(address, std::free);
}

}  // namespace

CallSites::CallSites(const launch::Plan& plan) : calls(CallsOf(plan)) {}

CustomCalls::CustomCalls(Backend& backend, CallSites& sites, const PJRT_ExecuteContext* context)
    : backend_(backend), sites_(sites), context_(context) {}

Status CustomCalls::Instantiate() {
  if (sites_.calls.empty()) return OkStatus();
  static std::atomic<int64_t> runs = 0;
  id_ = ++runs;
  const std::scoped_lock lock(sites_.mutex);
  while (sites_.sites.size() < sites_.calls.size()) {
    const launch::Call& call = *sites_.calls[sites_.sites.size()];
    StatusOr<CallSites::Site> site = SetUp(call);
    RETURN_IF_ERROR(InCall(call, site.status()));
    sites_.sites.push_back(*std::move(site));
  }
  return OkStatus();
}

StatusOr<CallSites::Site> CustomCalls::SetUp(const launch::Call& call) {
  CallSites::Site site;
  ASSIGN_OR_RETURN(site.attributes, FfiAttributes::Parse(IsTyped(call) ? call.config() : ""));
  if (std::ranges::count(kCallbackTargets, call.target()) > 0) return site;
  ASSIGN_OR_RETURN(site.handler, FfiHandler::Instantiate(call, *site.attributes, *this));
  return site;
}

void CustomCalls::Begin(Device& device, const launch::Plan& plan) {
  if (sites_.calls.empty()) return;
  device_ = &device;
  const CallSites::Site* site = sites_.sites.data();
  for (const launch::Call* call : CallsOf(plan)) uses_[call].site = site++;
}

// Only a handler on a GPU can reach the device's memory. It expects the GPU's context to be
// current.
Status CustomCalls::Call(const launch::Call& call, std::span<const DeviceSpan> operands,
                         std::span<const DeviceSpan> results) {
  Use& use = uses_.at(&call);
  std::vector<DeviceSpan> spans(operands.begin(), operands.end());
  spans.insert(spans.end(), results.begin(), results.end());
  auto* const gpu = dynamic_cast<CudaDevice*>(device_);
  if (gpu == nullptr || !use.site->handler) return ServeOnHost(call, use, spans);
  std::vector<void*> addresses(spans.size());
  std::ranges::transform(spans, addresses.begin(), [](DeviceSpan span) {
    return reinterpret_cast<void*>(span.address);  // NOLINT(performance-no-int-to-ptr)
  });
  return gpu->InTurn([&] { return Serve(call, use, addresses); });
}

Status CustomCalls::Serve(const launch::Call& call, Use& use, std::span<void* const> addresses) {
  const auto& [attributes, handler] = *use.site;
  return backend_.queue.Aside([&] {
    return handler ? InCall(call, handler->Execute(addresses, *this, use.states))
                   : CallPython(call, *attributes, user_data(), addresses);
  });
}

Status CustomCalls::ServeOnHost(const launch::Call& call, Use& use,
                                std::span<const DeviceSpan> spans) {
  const int operands = call.operands_size();
  std::vector<std::shared_ptr<void>> copies;
  std::vector<void*> addresses;
  for (const DeviceSpan& span : spans) {
    ASSIGN_OR_RETURN(copies.emplace_back(), AllocateOnHost(span.bytes));
    addresses.push_back(copies.back().get());
  }
  for (const launch::Call::Alias& alias : call.aliases()) {
    addresses[operands + alias.result()] = addresses[alias.operand()];
  }
  const auto bytes = [&](int i) {
    return std::span(static_cast<char*>(addresses[i]), spans[i].bytes);
  };
  for (int i = 0; i < operands; ++i) {
    if (spans[i].bytes != 0) RETURN_IF_ERROR(device_->CopyToHost(bytes(i), spans[i]));
  }
  // One without operands must not run ahead of the steps before it either.
  RETURN_IF_ERROR(device_->Synchronize());
  RETURN_IF_ERROR(Serve(call, use, addresses));
  for (int i = operands; i < std::ssize(spans); ++i) {
    if (spans[i].bytes == 0) continue;
    RETURN_IF_ERROR(device_->CopyToDevice(spans[i], {bytes(i).data(), bytes(i).size()}));
  }
  return OkStatus();
}

const UserData& CustomCalls::user_data() const {
  static const UserData kNone;
  return context_ != nullptr ? context_->user_data : kNone;
}

StatusOr<void*> CustomCalls::Allocate(uint64_t bytes) {
  std::shared_ptr<void> memory;
  if (stream() == nullptr) {
    ASSIGN_OR_RETURN(memory, AllocateOnHost(bytes));
  } else {
    RETURN_IF_ERROR(backend_.queue.Use([&](Device& device) -> Status {
      ASSIGN_OR_RETURN(
          const std::shared_ptr<Storage> storage,
          backend_.allocator.Allocate(device, MemoryKind::kDevice, std::max<uint64_t>(bytes, 1)));
      memory = {storage, storage->pointer()};
      return OkStatus();
    }));
  }
  return scratch_.emplace(memory.get(), memory).first->first;
}

void DefineCustomCalls(PJRT_Api& api) {
  Define(api.PJRT_ExecuteContext_Create,
         [](auto& args) { args.context = new PJRT_ExecuteContext; });
  Define(api.PJRT_ExecuteContext_Destroy, [](auto& args) { delete args.context; });
  auto& ffi = AddExtension<PJRT_FFI_Extension>(api, PJRT_Extension_Type_FFI);
  Define(ffi.user_data_add,
         [](auto& args) { args.context->user_data[args.user_data.type_id] = args.user_data.data; });
  Define(ffi.type_register, [](auto& args) {
    RegisterFfiType({args.type_name, args.type_name_size}, args.type_id,
                    args.type_info != nullptr ? args.type_info->deleter : nullptr);
  });
  Define(ffi.register_handler, [](auto& args) {
    RegisterFfiHandler({args.target_name, args.target_name_size},
                       {.execute = reinterpret_cast<XLA_FFI_Handler*>(args.handler)});
  });
}

}  // namespace hlod::pjrt
