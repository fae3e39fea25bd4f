// Links libdevice's functions, and runs LLVM's passes and its NVPTX back end.
#include "gpu/codegen/llvm/backend.h"

#include <map>
#include <memory>
#include <span>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "gpu/codegen/llvm/copy_propagation.h"
#include "gpu/toolkit/assembler_faults.h"

namespace hlod::codegen {
namespace {

constexpr char kTriple[] = "nvptx64-nvidia-cuda";

// The assembler does the real optimising, so LLVM only inlines libdevice and folds what that
// leaves. Its optimising back end would take two to ten times as long, for cubins about 2% smaller.
constexpr char kLibdevicePasses[] =
    "nvvm-reflect,always-inline,globaldce,function(sroa,early-cse,simplifycfg)";
constexpr char kRegisterPasses[] = "function(sroa,early-cse)";

std::string TakeMessage(char* message) {
  std::string text = message != nullptr ? message : "";
  LLVMDisposeMessage(message);
  return text;
}

std::string TakeBuffer(LLVMMemoryBufferRef buffer) {
  std::string bytes(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
  return bytes;
}

// The oldest PTX that has the target and 32 KiB of parameters, so that old drivers accept it.
const char* PtxVersion(int sm) {
  if (sm <= 90) return "+ptx81";
  if (sm == 100) return "+ptx86";
  return sm == 120 ? "+ptx87" : "+ptx88";
}

LLVMTargetMachineRef MachineFor(Architecture architecture) {
  static LLVMTargetRef target = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return LLVMGetTargetFromName("nvptx64");
  }();
  using Machine = std::unique_ptr<LLVMOpaqueTargetMachine, decltype(&LLVMDisposeTargetMachine)>;
  thread_local std::map<std::string, Machine> machines;
  const auto [sm, is_specific] = architecture;
  const std::string name = fmt::format("sm_{}{}", sm, is_specific ? "a" : "");
  if (!machines.contains(name)) {
    machines.try_emplace(
        name,
        LLVMCreateTargetMachine(target, kTriple, name.c_str(), PtxVersion(sm), LLVMCodeGenLevelNone,
                                LLVMRelocDefault, LLVMCodeModelDefault),
        LLVMDisposeTargetMachine);
  }
  return machines.at(name).get();
}

std::string_view NameOf(LLVMValueRef value) {
  size_t length = 0;
  const char* name = LLVMGetValueName2(value, &length);
  return {name, length};
}

std::vector<LLVMValueRef> FunctionsOf(LLVMModuleRef module) {
  std::vector<LLVMValueRef> functions;
  for (LLVMValueRef f = LLVMGetFirstFunction(module); f != nullptr; f = LLVMGetNextFunction(f)) {
    functions.push_back(f);
  }
  return functions;
}

void MakeAlwaysInline(LLVMValueRef function) {
  const auto kind = [](std::string_view name) {
    return LLVMGetEnumAttributeKindForName(name.data(), name.size());
  };
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
  LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, kind("noinline"));
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                          LLVMCreateEnumAttribute(context, kind("alwaysinline"), 0));
}

// Adds the functions of `bitcode` that the module calls, and reads no others.
Status LinkCalled(LLVMModuleRef module, std::string_view bitcode) {
  LLVMContextRef context = LLVMGetModuleContext(module);
  // Without a handler, LLVM ends the process when it cannot read the file.
  LLVMContextSetDiagnosticHandler(context, [](LLVMDiagnosticInfoRef, void*) {}, nullptr);
  LLVMModuleRef library = nullptr;
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRange(bitcode.data(), bitcode.size(), "libdevice", false);
  if (LLVMGetBitcodeModuleInContext2(context, buffer, &library)) {
    return Unavailable("the CUDA Toolkit's libdevice is not bitcode that LLVM can read");
  }
  LLVMSetTarget(library, kTriple);
  LLVMSetDataLayout(library, LLVMGetDataLayoutStr(module));
  for (LLVMValueRef f : FunctionsOf(library)) {
    if (!LLVMIsDeclaration(f)) LLVMSetLinkage(f, LLVMLinkOnceODRLinkage);
  }
  return LLVMLinkModules2(module, library) ? Internal("cannot link libdevice") : OkStatus();
}

// The part of libdevice that these declarations of `module` need, as bitcode.
StatusOr<std::string> ExtractCalled(LLVMModuleRef module, std::span<const LLVMValueRef> called,
                                    std::string_view libdevice) {
  // A context of its own, so that nothing in the caller's depends on whether this was needed.
  LLVMContextRef context = LLVMContextCreate();
  const absl::Cleanup dispose = [context] { LLVMContextDispose(context); };
  LLVMModuleRef part = LLVMModuleCreateWithNameInContext("libdevice", context);
  LLVMSetTarget(part, kTriple);
  LLVMSetDataLayout(part, LLVMGetDataLayoutStr(module));
  // The linker puts the true type in place of this one.
  LLVMTypeRef any = LLVMFunctionType(LLVMVoidTypeInContext(context), nullptr, 0, false);
  for (LLVMValueRef f : called) LLVMAddFunction(part, std::string(NameOf(f)).c_str(), any);
  RETURN_IF_ERROR(LinkCalled(part, libdevice));
  return TakeBuffer(LLVMWriteBitcodeToMemoryBuffer(part));
}

// Opening all of libdevice takes longer than compiling a small kernel, so the parts that recent
// kernels needed are kept.
StatusOr<std::string_view> PartFor(LLVMModuleRef module, std::span<const LLVMValueRef> called,
                                   std::string_view libdevice) {
  constexpr size_t kMostParts = 64;
  thread_local std::string whole;
  thread_local std::map<std::string, std::string> parts;
  if (whole != libdevice || parts.size() > kMostParts) {
    whole = libdevice;
    parts.clear();
  }
  std::string names;
  for (LLVMValueRef f : called) names.append(NameOf(f)).push_back(' ');
  std::string& part = parts[names];
  if (part.empty()) {
    ASSIGN_OR_RETURN(part, ExtractCalled(module, called, libdevice));
  }
  return part;
}

Status RunPasses(LLVMModuleRef module, const char* passes, LLVMTargetMachineRef machine) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  const absl::Cleanup dispose = [options] { LLVMDisposePassBuilderOptions(options); };
  if (LLVMErrorRef error = LLVMRunPasses(module, passes, machine, options)) {
    char* message = LLVMGetErrorMessage(error);
    Status status = Internal("LLVM's passes failed: {}", message);
    LLVMDisposeErrorMessage(message);
    return status;
  }
  return OkStatus();
}

// The kernel is the first function, and asks for such memory in its first block.
bool HasPrivateMemory(LLVMModuleRef module) {
  LLVMValueRef x = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(LLVMGetFirstFunction(module)));
  while (x != nullptr && LLVMIsAAllocaInst(x) == nullptr) x = LLVMGetNextInstruction(x);
  return x != nullptr;
}

Status InlineLibdevice(LLVMModuleRef module, std::string_view libdevice,
                       LLVMTargetMachineRef machine) {
  std::vector<LLVMValueRef> called = FunctionsOf(module);
  std::erase_if(called, [](LLVMValueRef f) { return !NameOf(f).starts_with("__nv_"); });
  if (called.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const std::string_view part, PartFor(module, called, libdevice));
  RETURN_IF_ERROR(LinkCalled(module, part));
  for (LLVMValueRef f : FunctionsOf(module)) {
    if (LLVMGetLinkage(f) == LLVMLinkOnceODRLinkage) MakeAlwaysInline(f);
  }
  return RunPasses(module, kLibdevicePasses, machine);
}

}  // namespace

std::string LlvmVersion() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return fmt::format("{}.{}.{}", major, minor, patch);
}

StatusOr<std::string> CompileToPtx(LLVMModuleRef module, Architecture architecture,
                                   std::string_view libdevice, std::string* llvm_ir) {
  LLVMTargetMachineRef machine = MachineFor(architecture);
  LLVMSetTarget(module, kTriple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
  LLVMSetModuleDataLayout(module, layout);
  LLVMDisposeTargetData(layout);
  if (llvm_ir != nullptr) *llvm_ir = TakeMessage(LLVMPrintModuleToString(module));

  char* message = nullptr;
  const bool is_broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
  if (const std::string text = TakeMessage(message); is_broken) {
    return Internal("generated invalid LLVM IR: {}", text);
  }
  if (HasPrivateMemory(module)) RETURN_IF_ERROR(RunPasses(module, kRegisterPasses, machine));
  RETURN_IF_ERROR(InlineLibdevice(module, libdevice, machine));

  LLVMMemoryBufferRef buffer = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMAssemblyFile, &message, &buffer)) {
    return Internal("LLVM could not generate PTX: {}", TakeMessage(message));
  }
  std::string ptx = AvoidAssemblerFaults(PropagateCopies(TakeBuffer(buffer)));
  return ptx;
}

}  // namespace hlod::codegen
