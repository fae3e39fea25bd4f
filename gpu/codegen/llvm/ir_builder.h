// Builds one kernel in LLVM IR. Everything else in the code generator goes through this class, and
// so includes none of LLVM.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "compiler/hlo/attributes.h"
#include "compiler/hlo/opcode.h"
#include "compiler/hlo/type.h"
#include "support/status.h"

struct LLVMOpaqueBasicBlock;
struct LLVMOpaqueBuilder;
struct LLVMOpaqueContext;
struct LLVMOpaqueModule;
struct LLVMOpaqueType;
struct LLVMOpaqueValue;

namespace hlod::codegen {

class IrBuilder;

// A scalar. Complex numbers and floats of fewer than 16 bits are held as integers of their width.
struct Value {
  IrBuilder* builder = nullptr;
  LLVMOpaqueValue* raw = nullptr;
  Type type = Type::kPred;
};
using Values = std::vector<Value>;

// An address in global or shared memory, or in a thread's own.
struct Pointer {
  LLVMOpaqueValue* raw = nullptr;
};

// The assembler unrolls a counted loop whole if it can, whatever that costs in registers and time.
enum class Unrolling : bool { kAllowed, kNever };

enum class Shuffle { kButterfly, kUp, kFromLane };

class IrBuilder {
 public:
  struct Signature {
    std::string name;
    int64_t pointers;
    bool as_table;  // One array of pointers, which a kernel can index, rather than one each.
    int64_t threads;
    int64_t arguments = 0;
    int64_t tensor_maps = 0;
  };

  IrBuilder(const Signature& signature, int sm);
  IrBuilder(const IrBuilder&) = delete;
  IrBuilder& operator=(const IrBuilder&) = delete;
  ~IrBuilder();

  int sm() const { return sm_; }
  // Ends the kernel, or says what could not be built. The module lives as long as this builder.
  StatusOr<LLVMOpaqueModule*> Finish();
  // Holds the kernel to the registers with which this many blocks fit a multiprocessor.
  void ShareRegistersAmong(int64_t blocks);

  Value Bits(Type type, uint64_t bits);
  // Numbers, converted to `type`.
  Value Integer(Type type, int64_t value);
  Value Real(Type type, double value);

  // The machine's operations, signed or not as the type says: add to remainder, minimum, maximum,
  // bitwise operations and shifts. Division by zero and overlong shifts are the caller's business.
  Value Binary(Opcode opcode, Value a, Value b);
  Value Negate(Value x);
  Value Not(Value x);
  Value Compare(Direction direction, Value a, Value b);
  Value Select(Value condition, Value if_true, Value if_false);
  // Among pred, integers, f16, bf16, f32 and f64. Integers are truncated or extended.
  Value Cast(Value x, Type type);
  Value Bitcast(Value x, Type type);
  // A function of libdevice or an intrinsic. `Overloaded` appends the result type to the name.
  Value Call(std::string_view name, Type result, const Values& arguments);
  Value Overloaded(std::string_view name, const Values& arguments);
  Value MultiplyHigh(Value a, Value b);

  // A value's bits as pieces of an unsigned type, lowest first, and back.
  Values Split(Value x, Type piece);
  Value Join(const Values& pieces, Type type);

  // PTX, with $0... for the results and then the arguments. It stays in order with memory accesses.
  Values Asm(std::string_view text, const std::vector<Type>& results, const Values& arguments);

  Value ThreadId();
  Value BlockId();
  Value BlockIdY();
  Value BlocksY();
  void Barrier();
  // Among groups of `width` neighbouring lanes. Every thread of the warp must get here.
  Value ShuffleValue(Shuffle mode, Value x, Value lane, int width = 32);

  Pointer Parameter(int64_t number);
  Value Argument(int64_t number);  // A u32.
  Pointer TableEntry(Value number);
  Pointer Shared(int64_t bytes);
  Pointer DynamicShared();
  // The same memory, aligned for any swizzle. The kernel must have no other shared memory.
  Pointer SwizzledShared();
  Value TensorMapAddress(int64_t number);
  // Memory of the thread's own, which becomes registers unless it is indexed at run time. It has to
  // be asked for outside all loops and conditions.
  Pointer Private(int64_t bytes);
  Pointer Offset(Pointer base, Value count, int64_t bytes_each);
  Pointer Offset(Pointer base, int64_t bytes);
  Value Address(Pointer pointer);  // A u64 in global memory, a u32 in shared memory.

  // Each moves neighbouring elements in one aligned access of at most 16 bytes.
  Values Load(Pointer pointer, Type type, int64_t count);
  Values LoadOrZero(Value condition, Pointer pointer, Type type, int64_t count);
  void Store(Pointer pointer, std::span<const Value> values);
  Value Load(Pointer pointer, Type type) { return Load(pointer, type, 1)[0]; }
  void Store(Pointer pointer, Value value) { Store(pointer, {&value, 1}); }

  void If(Value condition, absl::FunctionRef<void()> body);
  Values IfElse(Value condition, absl::FunctionRef<Values()> if_true,
                absl::FunctionRef<Values()> if_false);
  // Runs `body` at least once. It returns the next state, followed by whether to run again.
  Values DoWhile(const Values& state, absl::FunctionRef<Values(const Values&)> body,
                 Unrolling unrolling = Unrolling::kAllowed);

  // How many loops and conditions surround the code being built.
  int depth() const { return std::ssize(enclosing_blocks_); }
  // Builds straight-line code at a smaller depth, just before the loop or condition opened there.
  void AtDepth(int depth, absl::FunctionRef<void()> body);

 private:
  Value Make(LLVMOpaqueValue* raw, Type type) { return {this, raw, type}; }
  LLVMOpaqueType* TypeOf(Type type) const;
  LLVMOpaqueType* StoredTypeOf(Type type) const;
  LLVMOpaqueValue* CallRaw(std::string_view name, LLVMOpaqueType* result,
                           std::vector<LLVMOpaqueValue*> arguments);
  Values Unpack(LLVMOpaqueValue* bytes, Type type, int64_t count);
  Pointer NewShared(int64_t bytes);
  void AddAttribute(std::string_view name, std::string_view value);

  std::string name_;
  int sm_;
  int64_t first_argument_;
  int64_t first_tensor_map_;
  LLVMOpaqueContext* context_;
  LLVMOpaqueModule* module_;
  LLVMOpaqueBuilder* builder_;
  LLVMOpaqueValue* function_ = nullptr;
  std::vector<LLVMOpaqueBasicBlock*> enclosing_blocks_;
  Status status_;
};

// A number beside a Value takes its type.
#define HLOD_VALUE_OPERATOR(symbol, opcode)                                                  \
  inline Value operator symbol(Value a, Value b) { return a.builder->Binary(opcode, a, b); } \
  inline Value operator symbol(Value a, int64_t b) {                                         \
    return a.builder->Binary(opcode, a, a.builder->Integer(a.type, b));                      \
  }
HLOD_VALUE_OPERATOR(+, Opcode::kAdd)
HLOD_VALUE_OPERATOR(-, Opcode::kSubtract)
HLOD_VALUE_OPERATOR(*, Opcode::kMultiply)
HLOD_VALUE_OPERATOR(/, Opcode::kDivide)
HLOD_VALUE_OPERATOR(%, Opcode::kRemainder)
HLOD_VALUE_OPERATOR(&, Opcode::kAnd)
HLOD_VALUE_OPERATOR(|, Opcode::kOr)
HLOD_VALUE_OPERATOR(^, Opcode::kXor)
HLOD_VALUE_OPERATOR(<<, Opcode::kShiftLeft)
HLOD_VALUE_OPERATOR(>>, Opcode::kShiftRightLogical)
#undef HLOD_VALUE_OPERATOR

#define HLOD_VALUE_COMPARISON(name, direction)                                        \
  inline Value name(Value a, Value b) { return a.builder->Compare(direction, a, b); } \
  inline Value name(Value a, int64_t b) { return name(a, a.builder->Integer(a.type, b)); }
HLOD_VALUE_COMPARISON(Eq, Direction::kEq)
HLOD_VALUE_COMPARISON(Ne, Direction::kNe)
HLOD_VALUE_COMPARISON(Lt, Direction::kLt)
HLOD_VALUE_COMPARISON(Le, Direction::kLe)
HLOD_VALUE_COMPARISON(Gt, Direction::kGt)
HLOD_VALUE_COMPARISON(Ge, Direction::kGe)
#undef HLOD_VALUE_COMPARISON

inline Value Select(Value condition, Value if_true, Value if_false) {
  return condition.builder->Select(condition, if_true, if_false);
}
Values Select(Value condition, const Values& if_true, const Values& if_false);

// Whether LLVM and PTX know the type as a floating-point type.
inline bool IsNativeFloat(Type type) { return IsFloat(type) && BitWidth(type) >= 16; }

}  // namespace hlod::codegen
