// A custom call's options, from the dictionary that MLIR prints to the form that a handler reads.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <xla/ffi/api/c_api.h>

#include "compiler/formats/common/scanner.h"
#include "support/status.h"

namespace hlod::pjrt {

class FfiAttributes {
 public:
  // Takes numbers, booleans, strings, arrays of numbers and dictionaries, as XLA does.
  static StatusOr<std::unique_ptr<FfiAttributes>> Parse(std::string_view text);

  FfiAttributes() = default;
  FfiAttributes(const FfiAttributes&) = delete;

  // It points into this.
  const XLA_FFI_Attrs& attrs() const { return attrs_; }
  // The value, if it is one of 64 bits without a sign.
  std::optional<uint64_t> Unsigned(std::string_view name) const;

 private:
  struct Entry {
    std::string name;
    std::string bytes;
    std::unique_ptr<FfiAttributes> dictionary;
    XLA_FFI_ByteSpan name_span{};
    // In the order of XLA_FFI_AttrType.
    std::variant<XLA_FFI_Array, XLA_FFI_Attrs, XLA_FFI_Scalar, XLA_FFI_ByteSpan> value;
  };

  void Read(formats::Scanner& in);
  static void ReadValue(formats::Scanner& in, Entry& entry);

  std::list<Entry> entries_;
  std::vector<XLA_FFI_AttrType> types_;
  std::vector<XLA_FFI_ByteSpan*> names_;
  std::vector<void*> values_;
  XLA_FFI_Attrs attrs_ = {.struct_size = XLA_FFI_Attrs_STRUCT_SIZE};
};

}  // namespace hlod::pjrt
