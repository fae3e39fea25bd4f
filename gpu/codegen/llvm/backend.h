// From LLVM IR to PTX.
#pragma once

#include <string>
#include <string_view>

#include "support/status.h"

struct LLVMOpaqueModule;

namespace hlod::codegen {

struct Architecture {
  int sm;
  bool is_specific;  // With instructions that later GPUs lack, as sm_90a is.
};

std::string LlvmVersion();

// Links in what the module uses of libdevice, cleans it up and selects instructions.
StatusOr<std::string> CompileToPtx(LLVMOpaqueModule* module, Architecture architecture,
                                   std::string_view libdevice, std::string* llvm_ir);

}  // namespace hlod::codegen
