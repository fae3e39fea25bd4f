// Gives each dot to cuBLASLt or to a kernel, and moves into each call the work around it.
// ReLU is never moved: the library's turns NaN into 0, and HLO's `maximum` keeps it.
#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "compiler/kernel/fusible.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/views.h"
#include "compiler/launch/library_call.h"
#include "compiler/launch/library_support.h"
#include "compiler/passes/products/byte_matmul.h"
#include "compiler/passes/products/library_matmul_gelu.h"
#include "compiler/passes/products/operand_source.h"
#include "compiler/passes/products/products.h"
#include "compiler/rewrite/dead_code.h"
#include "compiler/rewrite/reducer.h"
#include "compiler/rewrite/rewrite.h"
#include "compiler/rewrite/users.h"
#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// The elements of a call's result, with variables for the batch, the row and the column.
struct ResultIndex {
  explicit ResultIndex(const launch::Matmul& call) {
    const launch::Matrix& result = call.result();
    flat = indices.NewVariable(call.batch()) * result.batch_stride();
    flat = flat + indices.NewVariable(call.m()) * result.row_stride();
    column = indices.NewVariable(call.n());
    flat = flat + column * result.column_stride();
  }

  IndexPool indices;
  Index column;
  Index flat;
};

class ProductChooser {
 public:
  ProductChooser(const Computation& computation, const ModuleConfig& config, const Target& target)
      : config_(config), target_(target), users_(computation) {
    need_memory_.insert(&SkipReshapes(*computation.root));
    for (const auto& user : computation.instructions) {
      for (const Instruction* operand : OperandsInMemory(*user))
        need_memory_.insert(&SkipReshapes(*operand));
    }
  }

  Instruction* Choose(Instruction& value, Builder& b) {
    std::optional<LibraryMatmul> matmul;
    if (IsDot(value)) {
      if (const std::optional<LibraryMatmul> bytes = ByLibraryInBytes(value)) {
        Instruction* product = CallByteMatmul(b, value, *bytes);
        users_.Inherit(product, &value);
        return product;
      }
      matmul = ByLibrary(value);
      if (!matmul) {
        value.attributes.Set(Attr::kProductKernel, KernelFor(value, target_));
        return nullptr;
      }
      const LibraryMatmul oriented = WithOrientedOperands(value, *matmul, b);
      if (LibrarySupports(oriented.call, target_.sm)) matmul = oriented;
    } else if (value.opcode == Opcode::kTranspose) {
      matmul = WithTransposedResult(value);
    } else if (value.opcode == Opcode::kConvert) {
      matmul = WithNarrowerResult(value);
    } else if (value.opcode == Opcode::kMultiply) {
      matmul = WithScale(value, b);
    }
    if (!matmul && Has(value.opcode, kElementwise) && need_memory_.contains(&value))
      matmul = WithEpilogue(value);
    if (!matmul || !LibrarySupports(matmul->call, target_.sm)) return nullptr;
    Instruction* call = CallMatmul(b, *matmul, value.shape);
    users_.Inherit(call, &value);
    return call;
  }

 private:
  bool MayCall(const Instruction& x) const {
    return config_.libraries && x.opcode == Opcode::kDot && !x.flag(Attr::kProductKernel);
  }
  std::optional<LibraryMatmul> ByLibrary(const Instruction& x) const {
    return MayCall(x) ? AsLibraryMatmul(x, target_) : std::nullopt;
  }
  std::optional<LibraryMatmul> ByLibraryInBytes(const Instruction& x) const {
    return MayCall(x) ? AsByteMatmul(x, config_, target_) : std::nullopt;
  }

  Instructions OperandsInMemory(const Instruction& user) const {
    if (const std::optional<LibraryMatmul> matmul = ByLibrary(user)) return matmul->operands;
    if (user.opcode != Opcode::kAttention)
      return {user.operands.begin(), user.operands.end() - std::ssize(FusedOperands(user))};
    // Attention could compute its operands, but again for every tile, and not as it copies them.
    Instructions viewed = user.operands;
    for (Instruction*& operand : viewed) {
      while (IsView(*operand)) operand = operand->operands[0];
    }
    return viewed;
  }

  // An operand that has to be stored for this call alone is stored as its source lies.
  LibraryMatmul WithOrientedOperands(const Instruction& dot, LibraryMatmul matmul,
                                     Builder& b) const {
    for (const int side : {0, 1}) {
      Instruction* operand = dot.operands[side];
      launch::Matrix& matrix = side == 0 ? *matmul.call.mutable_lhs() : *matmul.call.mutable_rhs();
      const Instruction& stored = SkipReshapes(*matmul.operands[side]);
      const bool is_own_copy = IsFusible(stored) && users_.Count(&stored) == 1 &&
                               stored.shape.element_count() == operand->shape.element_count();
      const bool is_row_major = matrix.column_stride() == 1;
      if (!is_own_copy || SourceOf(*operand).is_row_major != !is_row_major) continue;
      const Dims& dims = operand->dims();
      matrix.set_offset(0);
      matrix.set_batch_stride(dims[1] * dims[2]);
      matrix.set_row_stride(is_row_major ? 1 : dims[2]);
      matrix.set_column_stride(is_row_major ? dims[1] : 1);
      matmul.operands[side] = is_row_major ? b.Transpose(operand, {0, 2, 1}) : operand;
    }
    return matmul;
  }

  // The call whose result `value` is, if it has no activation yet and nothing else needs it.
  std::optional<LibraryMatmul> SoleProduct(const Instruction& value) {
    const Instruction* source = &value;
    while (source->opcode == Opcode::kReshape && users_.Count(source->operands[0]) == 1)
      source = source->operands[0];
    if (source->opcode != Opcode::kLibraryCall) return std::nullopt;
    const launch::LibraryCall call = LibraryCallOf(*source);
    if (!call.has_matmul() || call.matmul().activation() != launch::Matmul::NONE)
      return std::nullopt;
    return LibraryMatmul{call.matmul(), source->operands};
  }

  std::optional<LibraryMatmul> WithTransposedResult(const Instruction& transpose) {
    const Instruction& product = *transpose.operands[0];
    std::optional<LibraryMatmul> matmul = SoleProduct(product);
    if (!matmul || users_.Count(&product) != 1) return std::nullopt;
    ResultIndex result(matmul->call);
    const Position before = result.indices.Unflatten(result.flat, product.dims());
    Position after;
    for (const int64_t d : transpose.list(Attr::kDimensions)) after.push_back(before[d]);
    const std::optional<launch::Matrix> matrix =
        AsMatrix(transpose.type(), result.indices.Flatten(after, transpose.dims()), result.indices);
    if (!matrix) return std::nullopt;
    *matmul->call.mutable_result() = *matrix;
    return matmul;
  }

  // The library rounds its sums of f32 once, as the conversion would.
  std::optional<LibraryMatmul> WithNarrowerResult(const Instruction& convert) {
    const Instruction& product = *convert.operands[0];
    if (product.type() != Type::kF32 || users_.Count(&product) != 1) return std::nullopt;
    std::optional<LibraryMatmul> matmul = SoleProduct(product);
    if (matmul) matmul->call.mutable_result()->set_type(static_cast<uint32_t>(convert.type()));
    return matmul;
  }

  std::optional<LibraryMatmul> WithScale(const Instruction& multiply, Builder& b) {
    for (const int side : {0, 1}) {
      Instruction* scale = ScalarBehind(*multiply.operands[1 - side]);
      if (scale == nullptr || users_.Count(multiply.operands[side]) != 1) continue;
      std::optional<LibraryMatmul> matmul = SoleProduct(*multiply.operands[side]);
      if (!matmul || !TakesScale(matmul->call)) continue;
      const Literal* so_far = SplatOf(*matmul->operands[2]);
      if (so_far == nullptr || *so_far != IdentityOf(Opcode::kMultiply, Type::kF32)) continue;
      matmul->operands[2] = b.Convert(scale, Type::kF32);
      return matmul;
    }
    return std::nullopt;
  }

  // The vector that `addend` repeats in every row of the result, or null.
  static Instruction* BiasBehind(Instruction* addend, const launch::Matmul& call) {
    ResultIndex result(call);
    Position position = result.indices.Unflatten(result.flat, addend->dims());
    for (; addend->shape.element_count() != call.n(); addend = addend->operands[0]) {
      if (!IsView(*addend)) return nullptr;
      position = ViewedPosition(*addend, position, result.indices);
    }
    return result.indices.Flatten(position, addend->dims()) == result.column ? addend : nullptr;
  }

  std::optional<LibraryMatmul> WithBias(const Instruction& sum) {
    if (sum.opcode != Opcode::kAdd) return std::nullopt;
    for (const int side : {0, 1}) {
      std::optional<LibraryMatmul> matmul = SoleProduct(*sum.operands[side]);
      if (!matmul || matmul->call.has_bias() || users_.Count(sum.operands[side]) != 1) continue;
      Instruction* bias = BiasBehind(sum.operands[1 - side], matmul->call);
      if (bias == nullptr) continue;
      matmul->call.set_has_bias(true);
      matmul->operands.push_back(bias);
      return matmul;
    }
    return std::nullopt;
  }

  std::optional<LibraryMatmul> WithGelu(const Instruction& result) {
    std::optional<LibraryMatmul> matmul;
    const std::optional<Gelu> gelu = MatchGelu(result, [&](const Instruction& x) {
      matmul = x.opcode == Opcode::kAdd ? WithBias(x) : SoleProduct(x);
      return matmul.has_value();
    });
    if (!gelu || gelu->argument->type() != result.type() || IsNeededElsewhere(*gelu))
      return std::nullopt;
    // The library's tanh may be as coarse as TF32.
    if (result.type() == Type::kF32 && !matmul->call.allow_tf32()) return std::nullopt;
    matmul->call.set_activation(launch::Matmul::GELU);
    return matmul;
  }

  bool IsNeededElsewhere(const Gelu& gelu) {
    absl::flat_hash_map<const Instruction*, int> inner_uses;
    for (const Instruction* step : gelu.steps) {
      for (const Instruction* operand : step->operands) ++inner_uses[operand];
    }
    const auto escapes = [&](const Instruction* x) { return users_.Count(x) != inner_uses[x]; };
    return escapes(gelu.argument) || std::any_of(gelu.steps.begin(), gelu.steps.end() - 1, escapes);
  }

  // An epilogue works on the sum before it is rounded to the result's type.
  std::optional<LibraryMatmul> WithEpilogue(const Instruction& result) {
    if (config_.precision == Precision::kHighest && result.type() != Type::kF32)
      return std::nullopt;
    const std::optional<LibraryMatmul> matmul = WithBias(result);
    return matmul ? matmul : WithGelu(result);
  }

  const ModuleConfig& config_;
  const Target& target_;
  Users users_;
  // The values that one of their users cannot compute as it goes.
  absl::flat_hash_set<const Instruction*> need_memory_;
};

}  // namespace

Status ChooseProducts(Module& core, const ModuleConfig& config, const Target& target) {
  if (!Occurs(core, {Opcode::kDot, Opcode::kRaggedDot})) return OkStatus();
  for (const auto& computation : core.computations) {
    if (!Occurs(*computation, {Opcode::kDot, Opcode::kRaggedDot})) continue;
    ProductChooser chooser(*computation, config, target);
    RETURN_IF_ERROR(Rewrite(core, *computation, [&](Instruction& value, Builder& b) {
      return chooser.Choose(value, b);
    }));
  }
  RemoveDeadCode(core);
  return OkStatus();
}

}  // namespace hlod::passes
