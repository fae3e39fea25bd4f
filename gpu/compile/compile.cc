// Plans, emits and assembles each kernel in turn, and packs the result.
#include "gpu/compile/compile.h"

#include <utility>
#include <vector>

#include "gpu/artifact/artifact.h"
#include "gpu/codegen/emit.h"
#include "support/ranges.h"

namespace hlod {

StatusOr<std::string> CompileToArtifact(Module canonical, const ModuleConfig& config,
                                        const Target& target, const Backend& backend,
                                        const plan::Checks& checks) {
  ASSIGN_OR_RETURN(const plan::Plan plan,
                   plan::MakePlan(std::move(canonical), config, target, checks));
  const size_t count = plan.kernel_descriptions.size();
  std::vector<codegen::KernelPtx> code(count);
  std::vector<std::string> cubins(count);
  for (size_t i = 0; i < count; ++i) {
    const std::string& name =
        plan.launch.kernels(std::ranges::find(plan.kernel_code, i) - plan.kernel_code.begin())
            .name();
    std::string llvm_ir;
    StatusOr<codegen::KernelPtx> emitted =
        codegen::EmitPtx(plan.kernel_descriptions[i], target, backend.libdevice,
                         backend.after_emit ? &llvm_ir : nullptr);
    if (backend.after_emit) backend.after_emit(name + ".ll", std::move(llvm_ir));
    ASSIGN_OR_RETURN(code[i], std::move(emitted));
    if (backend.after_emit) backend.after_emit(name + ".ptx", code[i].ptx);
    if (backend.assemble) {
      ASSIGN_OR_RETURN(cubins[i], backend.assemble(code[i].ptx));
    }
  }
  const std::vector<KernelCode> kernels = Mapped(plan.kernel_code, [&](int i) {
    return KernelCode{code[i].ptx, cubins[i], code[i].portable};
  });
  std::vector<ConstantBytes> constants;
  constants.reserve(plan.constants.size());
  for (const auto& [offset, value] : plan.constants)
    constants.push_back({static_cast<uint64_t>(offset), value.bytes()});
  return WriteArtifact(plan.launch, kernels, constants);
}

}  // namespace hlod
