// Maps the code generator's types and operations onto LLVM's.
#include "gpu/codegen/llvm/ir_builder.h"

#include <algorithm>

#include <llvm-c/Core.h>
#include <llvm-c/DebugInfo.h>

#include "support/format.h"

namespace hlod::codegen {
namespace {

constexpr unsigned kPrivateSpace = 0;
constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;

std::vector<LLVMValueRef> Raw(const Values& values) {
  std::vector<LLVMValueRef> raw;
  raw.reserve(values.size());
  for (const Value& value : values) raw.push_back(value.raw);
  return raw;
}

LLVMTypeRef FunctionType(LLVMTypeRef result, const std::vector<LLVMValueRef>& arguments) {
  std::vector<LLVMTypeRef> types(arguments.size());
  std::ranges::transform(arguments, types.begin(), LLVMTypeOf);
  return LLVMFunctionType(result, types.data(), types.size(), false);
}

// The letter for a register of this type in inline assembly.
char Constraint(Type type) {
  if (type == Type::kPred) return 'b';
  if (type == Type::kF32) return 'f';
  if (type == Type::kF64) return 'd';
  return BitWidth(type) <= 16 ? 'h' : BitWidth(type) == 32 ? 'r' : 'l';
}

std::optional<LLVMOpcode> MachineOpcode(Opcode opcode, Type type) {
  const bool is_float = IsFloat(type);
  switch (opcode) {
    case Opcode::kAdd:
      return is_float ? LLVMFAdd : LLVMAdd;
    case Opcode::kSubtract:
      return is_float ? LLVMFSub : LLVMSub;
    case Opcode::kMultiply:
      return is_float ? LLVMFMul : LLVMMul;
    case Opcode::kDivide:
      return is_float ? LLVMFDiv : IsSigned(type) ? LLVMSDiv : LLVMUDiv;
    case Opcode::kRemainder:
      return IsSigned(type) ? LLVMSRem : LLVMURem;
    case Opcode::kAnd:
      return LLVMAnd;
    case Opcode::kOr:
      return LLVMOr;
    case Opcode::kShiftLeft:
      return LLVMShl;
    case Opcode::kShiftRightLogical:
      return LLVMLShr;
    case Opcode::kShiftRightArithmetic:
      return LLVMAShr;
    case Opcode::kXor:
      return LLVMXor;
    default:
      return std::nullopt;
  }
}

unsigned SpaceOf(Pointer pointer) { return LLVMGetPointerAddressSpace(LLVMTypeOf(pointer.raw)); }

unsigned AttributeKind(std::string_view name) {
  return LLVMGetEnumAttributeKindForName(name.data(), name.size());
}

void ForbidUnrolling(LLVMContextRef context, LLVMValueRef back_edge) {
  constexpr std::string_view kLoop = "llvm.loop";
  constexpr std::string_view kDisable = "llvm.loop.unroll.disable";
  LLVMMetadataRef name = LLVMMDStringInContext2(context, kDisable.data(), kDisable.size());
  // A loop's metadata begins with itself.
  LLVMMetadataRef parts[] = {LLVMTemporaryMDNode(context, nullptr, 0),
                             LLVMMDNodeInContext2(context, &name, 1)};
  LLVMMetadataRef loop = LLVMMDNodeInContext2(context, parts, 2);
  LLVMMetadataReplaceAllUsesWith(parts[0], loop);
  LLVMSetMetadata(back_edge, LLVMGetMDKindIDInContext(context, kLoop.data(), kLoop.size()),
                  LLVMMetadataAsValue(context, loop));
}

}  // namespace

IrBuilder::IrBuilder(const Signature& signature, int sm)
    : name_(signature.name),
      sm_(sm),
      first_argument_(signature.as_table ? 1 : signature.pointers),
      first_tensor_map_(first_argument_ + signature.arguments),
      context_(LLVMContextCreate()),
      module_(LLVMModuleCreateWithNameInContext("hlod", context_)),
      builder_(LLVMCreateBuilderInContext(context_)) {
  LLVMContextSetDiscardValueNames(context_, true);
  std::vector<LLVMTypeRef> parameters(signature.pointers,
                                      LLVMPointerTypeInContext(context_, kGlobalSpace));
  if (signature.as_table) parameters = {LLVMPointerTypeInContext(context_, 0)};
  parameters.resize(parameters.size() + signature.arguments, TypeOf(Type::kU32));
  parameters.insert(parameters.end(), signature.tensor_maps, LLVMPointerTypeInContext(context_, 0));
  function_ = LLVMAddFunction(module_, signature.name.c_str(),
                              LLVMFunctionType(LLVMVoidTypeInContext(context_), parameters.data(),
                                               parameters.size(), false));
  LLVMSetFunctionCallConv(function_, 71);  // ptx_kernel, which the C interface has no name for.
  AddAttribute("nvvm.maxntid", std::to_string(signature.threads));
  const auto pass_by_value = [&](unsigned number, int64_t words, unsigned alignment) {
    LLVMTypeRef array = LLVMArrayType2(TypeOf(Type::kU64), words);
    LLVMAddAttributeAtIndex(function_, number + 1,
                            LLVMCreateTypeAttribute(context_, AttributeKind("byval"), array));
    LLVMSetParamAlignment(LLVMGetParam(function_, number), alignment);
  };
  if (signature.as_table) pass_by_value(0, signature.pointers, 8);
  for (int64_t i = 0; i < signature.tensor_maps; ++i) pass_by_value(first_tensor_map_ + i, 16, 64);
  LLVMPositionBuilderAtEnd(builder_, LLVMAppendBasicBlockInContext(context_, function_, ""));
}

IrBuilder::~IrBuilder() {
  LLVMDisposeBuilder(builder_);
  LLVMDisposeModule(module_);
  LLVMContextDispose(context_);
}

void IrBuilder::AddAttribute(std::string_view name, std::string_view value) {
  LLVMAddAttributeAtIndex(
      function_, LLVMAttributeFunctionIndex,
      LLVMCreateStringAttribute(context_, name.data(), name.size(), value.data(), value.size()));
}

StatusOr<LLVMModuleRef> IrBuilder::Finish() {
  RETURN_IF_ERROR(status_);
  LLVMBuildRetVoid(builder_);
  return module_;
}

void IrBuilder::ShareRegistersAmong(int64_t blocks) {
  AddAttribute("nvvm.minctasm", std::to_string(blocks));
}

LLVMTypeRef IrBuilder::TypeOf(Type type) const {
  switch (type) {
    case Type::kF16:
      return LLVMHalfTypeInContext(context_);
    case Type::kBF16:
      return LLVMBFloatTypeInContext(context_);
    case Type::kF32:
      return LLVMFloatTypeInContext(context_);
    case Type::kF64:
      return LLVMDoubleTypeInContext(context_);
    default:
      return LLVMIntTypeInContext(context_, BitWidth(type));
  }
}

LLVMTypeRef IrBuilder::StoredTypeOf(Type type) const {
  return TypeOf(BitWidth(type) < 8 ? Type::kU8 : type);
}

Value IrBuilder::Bits(Type type, uint64_t bits) {
  if (BitWidth(type) < 64) bits &= (uint64_t{1} << BitWidth(type)) - 1;
  LLVMValueRef integer = LLVMConstInt(LLVMIntTypeInContext(context_, BitWidth(type)), bits, false);
  return Make(LLVMConstBitCast(integer, TypeOf(type)), type);
}

Value IrBuilder::Integer(Type type, int64_t value) {
  return IsFloat(type) ? Real(type, static_cast<double>(value)) : Bits(type, value);
}

Value IrBuilder::Real(Type type, double value) { return Bits(type, EncodeFloat(type, value)); }

Value IrBuilder::Binary(Opcode opcode, Value a, Value b) {
  if (opcode == Opcode::kMaximum) {
    return Overloaded(IsFloat(a.type) ? "maximum" : IsSigned(a.type) ? "smax" : "umax", {a, b});
  }
  if (opcode == Opcode::kMinimum) {
    return Overloaded(IsFloat(a.type) ? "minimum" : IsSigned(a.type) ? "smin" : "umin", {a, b});
  }
  const std::optional<LLVMOpcode> machine = MachineOpcode(opcode, a.type);
  if (machine) return Make(LLVMBuildBinOp(builder_, *machine, a.raw, b.raw, ""), a.type);
  status_.Update(Internal("no code is generated for `{}` on {}", Name(opcode), Name(a.type)));
  return a;
}

Value IrBuilder::Negate(Value x) {
  return Make((IsFloat(x.type) ? LLVMBuildFNeg : LLVMBuildNeg)(builder_, x.raw, ""), x.type);
}

Value IrBuilder::Not(Value x) { return Make(LLVMBuildNot(builder_, x.raw, ""), x.type); }

Value IrBuilder::Compare(Direction direction, Value a, Value b) {
  // In the order of Direction.
  constexpr LLVMRealPredicate kReal[] = {LLVMRealOEQ, LLVMRealUNE, LLVMRealOGE,
                                         LLVMRealOGT, LLVMRealOLE, LLVMRealOLT};
  constexpr LLVMIntPredicate kSigned[] = {LLVMIntEQ,  LLVMIntNE,  LLVMIntSGE,
                                          LLVMIntSGT, LLVMIntSLE, LLVMIntSLT};
  constexpr LLVMIntPredicate kUnsigned[] = {LLVMIntEQ,  LLVMIntNE,  LLVMIntUGE,
                                            LLVMIntUGT, LLVMIntULE, LLVMIntULT};
  const auto i = static_cast<size_t>(direction);
  if (IsFloat(a.type))
    return Make(LLVMBuildFCmp(builder_, kReal[i], a.raw, b.raw, ""), Type::kPred);
  const LLVMIntPredicate predicate = IsSigned(a.type) ? kSigned[i] : kUnsigned[i];
  return Make(LLVMBuildICmp(builder_, predicate, a.raw, b.raw, ""), Type::kPred);
}

Value IrBuilder::Select(Value condition, Value if_true, Value if_false) {
  if (LLVMIsAConstantInt(condition.raw) != nullptr) {
    return LLVMIsNull(condition.raw) ? if_false : if_true;
  }
  return Make(LLVMBuildSelect(builder_, condition.raw, if_true.raw, if_false.raw, ""),
              if_true.type);
}

Values Select(Value condition, const Values& if_true, const Values& if_false) {
  Values chosen;
  for (size_t i = 0; i < if_true.size(); ++i) {
    chosen.push_back(Select(condition, if_true[i], if_false[i]));
  }
  return chosen;
}

Value IrBuilder::Cast(Value x, Type type) {
  LLVMTypeRef to = TypeOf(type);
  if (IsFloat(x.type) && IsFloat(type)) return Make(LLVMBuildFPCast(builder_, x.raw, to, ""), type);
  if (IsFloat(x.type)) {
    return Call(fmt::format("llvm.fpto{}i.sat.i{}.f{}", IsSigned(type) ? 's' : 'u', BitWidth(type),
                            BitWidth(x.type)),
                type, {x});
  }
  if (IsFloat(type)) {
    return Make((IsSigned(x.type) ? LLVMBuildSIToFP : LLVMBuildUIToFP)(builder_, x.raw, to, ""),
                type);
  }
  return Make(LLVMBuildIntCast2(builder_, x.raw, to, IsSigned(x.type), ""), type);
}

Value IrBuilder::Bitcast(Value x, Type type) {
  // A pred has one bit here and eight in memory.
  if (x.type == Type::kPred && BitWidth(type) > 1) x = Cast(x, UnsignedOfWidth(BitWidth(type)));
  if (type == Type::kPred && BitWidth(x.type) > 1) return Ne(Bitcast(x, Type::kU8), 0);
  return Make(LLVMBuildBitCast(builder_, x.raw, TypeOf(type), ""), type);
}

LLVMValueRef IrBuilder::CallRaw(std::string_view name, LLVMTypeRef result,
                                std::vector<LLVMValueRef> arguments) {
  LLVMTypeRef type = FunctionType(result, arguments);
  const std::string terminated(name);
  LLVMValueRef function = LLVMGetNamedFunction(module_, terminated.c_str());
  if (function == nullptr) function = LLVMAddFunction(module_, terminated.c_str(), type);
  return LLVMBuildCall2(builder_, type, function, arguments.data(), arguments.size(), "");
}

Value IrBuilder::Call(std::string_view name, Type result, const Values& arguments) {
  return Make(CallRaw(name, TypeOf(result), Raw(arguments)), result);
}

Value IrBuilder::Overloaded(std::string_view name, const Values& arguments) {
  const Type type = arguments[0].type;
  return Call(fmt::format("llvm.{}.{}{}", name, IsFloat(type) ? 'f' : 'i', BitWidth(type)), type,
              arguments);
}

Value IrBuilder::MultiplyHigh(Value a, Value b) {
  const int bits = BitWidth(a.type);
  LLVMTypeRef wide = LLVMIntTypeInContext(context_, 2 * bits);
  LLVMValueRef wide_a = LLVMBuildIntCast2(builder_, a.raw, wide, IsSigned(a.type), "");
  LLVMValueRef wide_b = LLVMBuildIntCast2(builder_, b.raw, wide, IsSigned(a.type), "");
  LLVMValueRef high = LLVMBuildLShr(builder_, LLVMBuildMul(builder_, wide_a, wide_b, ""),
                                    LLVMConstInt(wide, bits, false), "");
  return Make(LLVMBuildTrunc(builder_, high, TypeOf(a.type), ""), a.type);
}

Values IrBuilder::Split(Value x, Type piece) {
  LLVMTypeRef whole = LLVMIntTypeInContext(context_, BitWidth(x.type));
  LLVMValueRef bits = LLVMBuildBitCast(builder_, x.raw, whole, "");
  Values pieces;
  for (int shift = 0; shift < BitWidth(x.type); shift += BitWidth(piece)) {
    LLVMValueRef shifted =
        shift == 0 ? bits : LLVMBuildLShr(builder_, bits, LLVMConstInt(whole, shift, false), "");
    pieces.push_back(Make(LLVMBuildIntCast2(builder_, shifted, TypeOf(piece), false, ""), piece));
  }
  return pieces;
}

Value IrBuilder::Join(const Values& pieces, Type type) {
  LLVMTypeRef whole = LLVMIntTypeInContext(context_, BitWidth(type));
  LLVMValueRef bits = LLVMBuildIntCast2(builder_, pieces[0].raw, whole, false, "");
  for (size_t i = 1; i < pieces.size(); ++i) {
    LLVMValueRef piece = LLVMBuildIntCast2(builder_, pieces[i].raw, whole, false, "");
    LLVMValueRef shift = LLVMConstInt(whole, i * BitWidth(pieces[i].type), false);
    bits = LLVMBuildOr(builder_, bits, LLVMBuildShl(builder_, piece, shift, ""), "");
  }
  return Make(LLVMBuildBitCast(builder_, bits, TypeOf(type), ""), type);
}

Values IrBuilder::Asm(std::string_view text, const std::vector<Type>& results,
                      const Values& arguments) {
  std::string constraints;
  std::vector<LLVMTypeRef> result_types;
  for (const Type type : results) {
    constraints += fmt::format("={},", Constraint(type));
    result_types.push_back(TypeOf(type));
  }
  for (const Value& argument : arguments)
    constraints += fmt::format("{},", Constraint(argument.type));
  constraints += "~{memory}";

  LLVMTypeRef result = results.empty() ? LLVMVoidTypeInContext(context_) : result_types[0];
  if (results.size() > 1) {
    result = LLVMStructTypeInContext(context_, result_types.data(), result_types.size(), false);
  }
  std::vector<LLVMValueRef> raw = Raw(arguments);
  LLVMTypeRef type = FunctionType(result, raw);
  LLVMValueRef code =
      LLVMGetInlineAsm(type, text.data(), text.size(), constraints.data(), constraints.size(), true,
                       false, LLVMInlineAsmDialectATT, false);
  LLVMValueRef call = LLVMBuildCall2(builder_, type, code, raw.data(), raw.size(), "");
  LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
                           LLVMCreateEnumAttribute(context_, AttributeKind("convergent"), 0));
  if (results.size() == 1) return {Make(call, results[0])};
  Values values;
  for (size_t i = 0; i < results.size(); ++i) {
    values.push_back(Make(LLVMBuildExtractValue(builder_, call, i, ""), results[i]));
  }
  return values;
}

Value IrBuilder::ThreadId() { return Call("llvm.nvvm.read.ptx.sreg.tid.x", Type::kS32, {}); }
Value IrBuilder::BlockId() { return Call("llvm.nvvm.read.ptx.sreg.ctaid.x", Type::kS32, {}); }
Value IrBuilder::BlockIdY() { return Call("llvm.nvvm.read.ptx.sreg.ctaid.y", Type::kS32, {}); }
Value IrBuilder::BlocksY() { return Call("llvm.nvvm.read.ptx.sreg.nctaid.y", Type::kS32, {}); }

void IrBuilder::Barrier() {
  CallRaw("llvm.nvvm.barrier.cta.sync.aligned.all", LLVMVoidTypeInContext(context_),
          {Bits(Type::kU32, 0).raw});
}

Value IrBuilder::ShuffleValue(Shuffle mode, Value x, Value lane, int width) {
  constexpr std::string_view kModes[] = {"bfly", "up", "idx"};
  const std::string name =
      fmt::format("llvm.nvvm.shfl.sync.{}.i32", kModes[static_cast<int>(mode)]);
  // PTX packs the group's width and the last lane that may be read into one operand.
  const Value bounds = Bits(Type::kU32, (32 - width) << 8 | (mode == Shuffle::kUp ? 0 : 31));
  Values words = Split(x, Type::kU32);
  for (Value& word : words)
    word = Call(name, Type::kU32, {Bits(Type::kU32, ~0U), word, lane, bounds});
  return Join(words, x.type);
}

Pointer IrBuilder::Parameter(int64_t number) { return {LLVMGetParam(function_, number)}; }

Value IrBuilder::Argument(int64_t number) {
  return {this, LLVMGetParam(function_, first_argument_ + number), Type::kU32};
}

Pointer IrBuilder::TableEntry(Value number) {
  const Value address = Load(Offset(Parameter(0), number, 8), Type::kU64);
  return {LLVMBuildIntToPtr(builder_, address.raw, LLVMPointerTypeInContext(context_, kGlobalSpace),
                            "")};
}

Pointer IrBuilder::NewShared(int64_t bytes) {
  LLVMTypeRef type = LLVMArrayType2(TypeOf(Type::kU8), bytes);
  LLVMValueRef array = LLVMAddGlobalInAddressSpace(module_, type, "shared", kSharedSpace);
  LLVMSetAlignment(array, 16);
  return {array};
}

Pointer IrBuilder::Shared(int64_t bytes) {
  const Pointer array = NewShared(bytes);
  LLVMSetLinkage(array.raw, LLVMInternalLinkage);
  LLVMSetInitializer(array.raw, LLVMGetUndef(LLVMGlobalGetValueType(array.raw)));
  return array;
}

Pointer IrBuilder::DynamicShared() { return NewShared(0); }

Pointer IrBuilder::SwizzledShared() {
  const Pointer array = NewShared(0);
  LLVMSetAlignment(array.raw, 1024);
  // `--emit ptx` puts all kernels into one module, where a name has one alignment.
  constexpr std::string_view kName = "swizzled";
  LLVMSetValueName2(array.raw, kName.data(), kName.size());
  return array;
}

// By its name in the PTX, or LLVM would take the address of a copy.
Value IrBuilder::TensorMapAddress(int64_t number) {
  return Asm(fmt::format("mov.b64 $0, {}_param_{};\n\tcvta.param.u64 $0, $0;", name_,
                         first_tensor_map_ + number),
             {Type::kU64}, {})[0];
}

Pointer IrBuilder::Private(int64_t bytes) {
  LLVMValueRef array = LLVMBuildAlloca(builder_, LLVMArrayType2(TypeOf(Type::kU8), bytes), "");
  LLVMSetAlignment(array, 16);
  return {array};
}

Pointer IrBuilder::Offset(Pointer base, Value count, int64_t bytes_each) {
  LLVMTypeRef element = LLVMArrayType2(TypeOf(Type::kU8), bytes_each);
  return {LLVMBuildGEP2(builder_, element, base.raw, &count.raw, 1, "")};
}

Pointer IrBuilder::Offset(Pointer base, int64_t bytes) {
  return bytes == 0 ? base : Offset(base, Integer(Type::kS64, bytes), 1);
}

Value IrBuilder::Address(Pointer pointer) {
  const Type type = SpaceOf(pointer) == kSharedSpace ? Type::kU32 : Type::kU64;
  return Make(LLVMBuildPtrToInt(builder_, pointer.raw, TypeOf(type), ""), type);
}

Values IrBuilder::Unpack(LLVMValueRef bytes, Type type, int64_t count) {
  LLVMTypeRef stored = StoredTypeOf(type);
  bytes = LLVMBuildBitCast(builder_, bytes, count > 1 ? LLVMVectorType(stored, count) : stored, "");
  Values values;
  for (int64_t i = 0; i < count; ++i) {
    LLVMValueRef element =
        count > 1 ? LLVMBuildExtractElement(builder_, bytes, Bits(Type::kU32, i).raw, "") : bytes;
    values.push_back(Make(LLVMBuildTruncOrBitCast(builder_, element, TypeOf(type), ""), type));
  }
  return values;
}

Values IrBuilder::Load(Pointer pointer, Type type, int64_t count) {
  if (count > 1 && SpaceOf(pointer) == kPrivateSpace) {
    // Elements that are only ever touched one by one get a register each.
    Values values(count);
    for (int64_t i = 0; i < count; ++i)
      values[i] = Load(Offset(pointer, i * ByteWidth(type)), type);
    return values;
  }
  LLVMTypeRef stored = StoredTypeOf(type);
  LLVMValueRef load =
      LLVMBuildLoad2(builder_, count > 1 ? LLVMVectorType(stored, count) : stored, pointer.raw, "");
  LLVMSetAlignment(load, count * ByteWidth(type));
  return Unpack(load, type, count);
}

// A predicated instruction, where a branch would cost a basic block for every load.
Values IrBuilder::LoadOrZero(Value condition, Pointer pointer, Type type, int64_t count) {
  if (SpaceOf(pointer) == kPrivateSpace) {
    return IfElse(
        condition, [&] { return Load(pointer, type, count); },
        [&] { return Values(count, Bits(type, 0)); });
  }
  const int64_t bits = 8 * count * ByteWidth(type);
  const int word_bits = ByteWidth(type) >= 8 ? 64 : std::min<int64_t>(bits, 32);
  const int64_t words = bits / word_bits;
  const Type word = UnsignedOfWidth(std::max(word_bits, 16));

  std::string text;
  std::string registers;
  for (int64_t i = 0; i < words; ++i) {
    text += fmt::format("mov.b{} ${}, 0;\n\t", BitWidth(word), i);
    registers += fmt::format("{}${}", i == 0 ? "" : ", ", i);
  }
  text += fmt::format("@${} ld.{}{}.u{} {}, [${}];", words,
                      SpaceOf(pointer) == kSharedSpace ? "shared" : "global",
                      words > 1 ? fmt::format(".v{}", words) : "", word_bits,
                      words > 1 ? "{" + registers + "}" : registers, words + 1);
  const Values loaded = Asm(text, std::vector(words, word), {condition, Address(pointer)});
  if (words == 1) return Unpack(Cast(loaded[0], UnsignedOfWidth(word_bits)).raw, type, count);

  LLVMValueRef vector = LLVMGetPoison(LLVMVectorType(TypeOf(word), words));
  for (int64_t i = 0; i < words; ++i) {
    vector = LLVMBuildInsertElement(builder_, vector, loaded[i].raw, Bits(Type::kU32, i).raw, "");
  }
  return Unpack(vector, type, count);
}

void IrBuilder::Store(Pointer pointer, std::span<const Value> values) {
  const Type type = values[0].type;
  if (values.size() > 1 && SpaceOf(pointer) == kPrivateSpace) {
    for (size_t i = 0; i < values.size(); ++i)
      Store(Offset(pointer, i * ByteWidth(type)), values[i]);
    return;
  }
  LLVMTypeRef stored = StoredTypeOf(type);
  LLVMValueRef bytes = LLVMGetPoison(LLVMVectorType(stored, values.size()));
  for (size_t i = 0; i < values.size(); ++i) {
    LLVMValueRef element = LLVMBuildZExtOrBitCast(builder_, values[i].raw, stored, "");
    bytes = values.size() == 1
                ? element
                : LLVMBuildInsertElement(builder_, bytes, element, Bits(Type::kU32, i).raw, "");
  }
  LLVMSetAlignment(LLVMBuildStore(builder_, bytes, pointer.raw), values.size() * ByteWidth(type));
}

void IrBuilder::If(Value condition, absl::FunctionRef<void()> body) {
  LLVMBasicBlockRef inside = LLVMAppendBasicBlockInContext(context_, function_, "");
  LLVMBasicBlockRef after = LLVMCreateBasicBlockInContext(context_, "");
  enclosing_blocks_.push_back(LLVMGetInsertBlock(builder_));
  LLVMBuildCondBr(builder_, condition.raw, inside, after);
  LLVMPositionBuilderAtEnd(builder_, inside);
  body();
  LLVMBuildBr(builder_, after);
  enclosing_blocks_.pop_back();
  LLVMAppendExistingBasicBlock(function_, after);
  LLVMPositionBuilderAtEnd(builder_, after);
}

Values IrBuilder::IfElse(Value condition, absl::FunctionRef<Values()> if_true,
                         absl::FunctionRef<Values()> if_false) {
  LLVMBasicBlockRef blocks[] = {LLVMAppendBasicBlockInContext(context_, function_, ""),
                                LLVMAppendBasicBlockInContext(context_, function_, "")};
  LLVMBasicBlockRef after = LLVMCreateBasicBlockInContext(context_, "");
  enclosing_blocks_.push_back(LLVMGetInsertBlock(builder_));
  LLVMBuildCondBr(builder_, condition.raw, blocks[0], blocks[1]);
  Values results[2];
  for (int side = 0; side < 2; ++side) {
    LLVMPositionBuilderAtEnd(builder_, blocks[side]);
    results[side] = side == 0 ? if_true() : if_false();
    blocks[side] = LLVMGetInsertBlock(builder_);
    LLVMBuildBr(builder_, after);
  }
  enclosing_blocks_.pop_back();
  LLVMAppendExistingBasicBlock(function_, after);
  LLVMPositionBuilderAtEnd(builder_, after);

  Values merged;
  for (size_t i = 0; i < results[0].size(); ++i) {
    const Type type = results[0][i].type;
    merged.push_back(Make(LLVMBuildPhi(builder_, TypeOf(type), ""), type));
    LLVMValueRef incoming[] = {results[0][i].raw, results[1][i].raw};
    LLVMAddIncoming(merged[i].raw, incoming, blocks, 2);
  }
  return merged;
}

Values IrBuilder::DoWhile(const Values& state, absl::FunctionRef<Values(const Values&)> body,
                          Unrolling unrolling) {
  LLVMBasicBlockRef top = LLVMAppendBasicBlockInContext(context_, function_, "");
  enclosing_blocks_.push_back(LLVMGetInsertBlock(builder_));
  LLVMBuildBr(builder_, top);
  LLVMPositionBuilderAtEnd(builder_, top);
  Values current;
  for (const Value& first : state) {
    current.push_back(Make(LLVMBuildPhi(builder_, TypeOf(first.type), ""), first.type));
  }

  Values next = body(current);
  LLVMBasicBlockRef sources[] = {enclosing_blocks_.back(), LLVMGetInsertBlock(builder_)};
  for (size_t i = 0; i < state.size(); ++i) {
    LLVMValueRef incoming[] = {state[i].raw, next[i].raw};
    LLVMAddIncoming(current[i].raw, incoming, sources, 2);
  }
  LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(context_, function_, "");
  LLVMValueRef branch = LLVMBuildCondBr(builder_, next.back().raw, top, after);
  if (unrolling == Unrolling::kNever) ForbidUnrolling(context_, branch);
  enclosing_blocks_.pop_back();
  LLVMPositionBuilderAtEnd(builder_, after);
  next.pop_back();
  return next;
}

void IrBuilder::AtDepth(int depth, absl::FunctionRef<void()> body) {
  if (depth == this->depth()) return body();
  LLVMBasicBlockRef current = LLVMGetInsertBlock(builder_);
  // The code may branch, as a guarded load from a thread's own memory does, and end in a new block.
  LLVMValueRef way_in = LLVMGetBasicBlockTerminator(enclosing_blocks_[depth]);
  LLVMInstructionRemoveFromParent(way_in);
  LLVMPositionBuilderAtEnd(builder_, enclosing_blocks_[depth]);
  body();
  LLVMInsertIntoBuilder(builder_, way_in);
  enclosing_blocks_[depth] = LLVMGetInsertBlock(builder_);
  LLVMPositionBuilderAtEnd(builder_, current);
}

}  // namespace hlod::codegen
