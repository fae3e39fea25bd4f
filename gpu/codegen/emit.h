// The code generator's entry: from a kernel's description to PTX.
#pragma once

#include <string>
#include <string_view>

#include "config/target.h"
#include "support/status.h"

namespace hlod::codegen {

struct KernelPtx {
  std::string ptx;
  std::string portable;  // Of the kernel's portable form, if it has one.
};

// Generates the PTX of one of Plan::kernel_descriptions. `libdevice` is NVIDIA's bitcode library.
// The result depends on the arguments alone. `llvm_ir`, if given, receives the IR as it was
// generated, even if that then fails to compile.
StatusOr<KernelPtx> EmitPtx(std::string_view description, const Target& target,
                            std::string_view libdevice, std::string* llvm_ir = nullptr);

}  // namespace hlod::codegen
