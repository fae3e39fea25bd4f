// Spells `mma.sync` and `ldmatrix` as inline assembly.
#include "gpu/codegen/products/matrix_instructions.h"

#include "support/format.h"

namespace hlod::codegen {
namespace {

std::string MmaName(Type type) {
  return fmt::format("mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32", 32 / ByteWidth(type),
                     type == Type::kF32 ? "tf32" : Name(type));
}

void MmaInto(std::string_view name, std::string_view sums, std::span<const Value> left,
             std::span<const Value> right) {
  left[0].builder->Asm(fmt::format("{0} {1}, {{$0, $1, $2, $3}}, {{$4, $5}}, {1};", name, sums), {},
                       {left[0], left[1], left[2], left[3], right[0], right[1]});
}

}  // namespace

Value RoundToTf32(Value x) {
  IrBuilder& ir = *x.builder;
  return ir.Call("llvm.nvvm.f2tf32.rna", Type::kU32, {ir.Bitcast(x, Type::kF32)});
}

Values MultiplyTiles(Type type, const Values& left, const Values& right, const Values& sums) {
  Values arguments = left;
  arguments.insert(arguments.end(), right.begin(), right.end());
  arguments.insert(arguments.end(), sums.begin(), sums.end());
  const std::string text =
      fmt::format("{} {{$0, $1, $2, $3}}, {{$4, $5, $6, $7}}, {{$8, $9}}, {{$10, $11, $12, $13}};",
                  MmaName(type));
  return left[0].builder->Asm(text, std::vector(4, Type::kF32), arguments);
}

void MultiplyTilesInto(std::string_view sums, Type type, std::span<const Value> left,
                       std::span<const Value> right) {
  MmaInto(MmaName(type), sums, left, right);
}

void MultiplyByteTilesInto(std::string_view sums, Type left_type, Type right_type,
                           std::span<const Value> left, std::span<const Value> right) {
  MmaInto(fmt::format("mma.sync.aligned.m16n8k32.row.col.s32.{}.{}.s32", Name(left_type),
                      Name(right_type)),
          sums, left, right);
}

Values LoadTiles(IrBuilder& ir, Pointer line, bool transposed) {
  return ir.Asm(fmt::format("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{$0, $1, $2, $3}}, [$4];",
                            transposed ? ".trans" : ""),
                std::vector(4, Type::kU32), {ir.Address(line)});
}

}  // namespace hlod::codegen
