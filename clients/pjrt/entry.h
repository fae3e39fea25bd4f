// How a C++ function becomes an entry of PJRT's tables, and how its Status leaves through them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <absl/functional/function_ref.h>
#include <xla/pjrt/c/pjrt_c_api.h>

#include "support/status.h"

namespace hlod::pjrt {

// Null for success. The hint becomes the message's last line.
PJRT_Error* NewError(const Status& status);

// Turns an exception into an error.
Status Caught(absl::FunctionRef<Status()> body) noexcept;

// `Body` captures nothing, takes the arguments by reference, and returns a Status or nothing:
//   Define(api.PJRT_Buffer_Destroy, [](auto& args) { delete args.buffer; });
template <typename Args, typename Body>
void Define(PJRT_Error* (*&entry)(Args*), Body /*body*/) {
  entry = [](Args* args) {
    return NewError(Caught([args] {
      if constexpr (std::is_void_v<decltype(Body()(*args))>) {
        Body()(*args);
        return OkStatus();
      } else {
        return Status(Body()(*args));
      }
    }));
  };
}

// Fills in the two fields that stand for a string or a list, which must outlive their use.
template <typename Range, typename Pointer>
void Expose(Range&& range, Pointer& data, size_t& size) {
  data = std::data(range);
  size = std::size(range);
}

// Fills in the four fields for bytes that the caller frees.
template <typename Handle>
void HandOver(std::string bytes, const char*& data, size_t& size, Handle*& handle,
              void (*&deleter)(Handle*)) {
  auto* const owned = new std::string(std::move(bytes));
  Expose(*owned, data, size);
  handle = reinterpret_cast<Handle*>(owned);
  deleter = [](Handle* given) { delete reinterpret_cast<std::string*>(given); };
}

// Adds a table to the chain of extensions, for the caller to fill.
template <typename Extension>
Extension& AddExtension(PJRT_Api& api, PJRT_Extension_Type type) {
  static Extension extension;
  extension.base = {sizeof extension, type, std::exchange(api.extension_start, &extension.base)};
  return extension;
}

// Whether the caller's version of a structure, which may be older than ours, has this field.
template <typename Args, typename Field>
bool HasField(const Args& args, const Field& field) {
  return reinterpret_cast<const char*>(&field + 1) <=
         reinterpret_cast<const char*>(&args) + args.struct_size;
}

// These point to what they are given.
PJRT_NamedValue Named(std::string_view name, std::string_view value);
PJRT_NamedValue Named(std::string_view name, std::span<const int64_t> value);
PJRT_NamedValue NamedInteger(std::string_view name, int64_t value);
PJRT_NamedValue NamedFloat(std::string_view name, float value);

void DefineErrors(PJRT_Api& api);

}  // namespace hlod::pjrt
