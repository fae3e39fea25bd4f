// LLVM's quick back end copies every operand of inline assembly into a new register, so that copies
// make up half of a tensor-core kernel. The assembler would remove them too, but only after it has
// spent a tenth of its time on them.
#pragma once

#include <string>
#include <string_view>

namespace hlod::codegen {

// Has instructions read a register instead of its copy from the same block, and drops the copies
// that nothing else mentions, and the comments around inline assembly.
std::string PropagateCopies(std::string_view ptx);

}  // namespace hlod::codegen
