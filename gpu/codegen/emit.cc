// Reads a description, hands it to its schedule, and compiles the result.
#include "gpu/codegen/emit.h"

#include "compiler/kernel/kernel.h"
#include "gpu/codegen/llvm/backend.h"
#include "gpu/codegen/schedules/schedules.h"

namespace hlod::codegen {
namespace {

StatusOr<std::string> EmitForm(Kernel& kernel, const std::string& name, const Target& target,
                               std::string_view libdevice, std::string* llvm_ir) {
  IrBuilder ir({.name = name,
                .pointers = kernel.copies * (kernel.inputs + kernel.outputs),
                .as_table = kernel.copies > 1,
                .threads = kernel.threads,
                .arguments = kernel.arguments,
                .tensor_maps = kernel.warpgroups ? std::ssize(kernel.warpgroups->bulk_sources) : 0},
               target.sm);
  Emitter emitter(kernel, ir);
  if (const auto* skinny = std::get_if<SkinnyProductSchedule>(&kernel.schedule))
    PrefetchWideOperand(emitter, *skinny);
  if (StartsEarly(target.sm)) {
    // In this order, no more than one kernel is ever waiting. Beside a long kernel it would only
    // take up room, so there the next starts when the last block ends.
    ir.Asm("griddepcontrol.wait;", {}, {});
    const Value blocks = ir.Call("llvm.nvvm.read.ptx.sreg.nctaid.x", Type::kS32, {});
    const int64_t most = target.resident_threads() / kernel.threads;
    const Value fit = Le(blocks, most);
    ir.Asm("@$0 griddepcontrol.launch_dependents;", {},
           {kernel.copies == 1 ? fit : fit & Le(blocks * ir.BlocksY(), most)});
  }
  emitter.EmitRiders();
  std::visit([&](const auto& schedule) { EmitSchedule(emitter, schedule); }, kernel.schedule);
  ASSIGN_OR_RETURN(LLVMOpaqueModule* const module, ir.Finish());
  return CompileToPtx(module, {target.sm, kernel.warpgroups.has_value()}, libdevice, llvm_ir);
}

}  // namespace

StatusOr<KernelPtx> EmitPtx(std::string_view description, const Target& target,
                            std::string_view libdevice, std::string* llvm_ir) {
  ASSIGN_OR_RETURN(Kernel kernel, ParseKernel(description));
  const std::string name = KernelName(kernel.schedule, description);
  KernelPtx code;
  ASSIGN_OR_RETURN(code.ptx, EmitForm(kernel, name, target, libdevice, llvm_ir));
  for (Kernel& portable : kernel.portable) {
    ASSIGN_OR_RETURN(code.portable, EmitForm(portable, name, target, libdevice, nullptr));
  }
  return code;
}

}  // namespace hlod::codegen
