// Rules for CHLO, the dialect of operations that a front end leaves for the compiler to spell out.
#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "compiler/formats/stablehlo/translation.h"
#include "compiler/hlo/shape_rules.h"
#include "compiler/hlo/special_functions.h"

namespace hlod::formats::stablehlo {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct SpecialFunction {
  std::string_view name;
  Formula (*unary)(Formula) = nullptr;
  Formula (*binary)(Formula, Formula) = nullptr;
  int kinds = kFloats;
  bool is_exact = false;  // Otherwise a narrow float is widened, so as to round once.
};

constexpr SpecialFunction kSpecialFunctions[] = {
    {.name = "bessel_i1e", .unary = BesselI1e},
    {.name = "conj", .unary = Conjugate, .kinds = kNumbers, .is_exact = true},
    {.name = "digamma", .unary = Digamma},
    {.name = "erf_inv", .unary = InverseErf},
    {.name = "erfc", .unary = Erfc},
    {.name = "is_inf", .unary = IsInfinite},
    {.name = "is_neg_inf", .unary = [](Formula x) { return Equal(x, -kInfinity); }},
    {.name = "is_pos_inf", .unary = [](Formula x) { return Equal(x, kInfinity); }},
    {.name = "lgamma", .unary = LogGamma},
    {.name = "next_after", .binary = NextAfter, .is_exact = true},
    {.name = "polygamma", .binary = Polygamma},
    {.name = "square", .unary = Square, .kinds = kPreds | kNumbers, .is_exact = true},
    {.name = "zeta", .binary = Zeta},
};

const SpecialFunction* FindSpecialFunction(std::string_view mnemonic) {
  const auto* found = std::ranges::find(kSpecialFunctions, mnemonic, &SpecialFunction::name);
  return found == std::end(kSpecialFunctions) ? nullptr : found;
}

}  // namespace

bool IsSpecialFunction(std::string_view mnemonic) {
  return FindSpecialFunction(mnemonic) != nullptr;
}

StatusOr<Instructions> TranslateSpecialFunction(std::string_view mnemonic, Translation& op) {
  const SpecialFunction& function = *FindSpecialFunction(mnemonic);
  RETURN_IF_ERROR(op.ExpectArrays(function.unary ? 1 : 2));
  const Shape& shape = op.operands[0]->shape;
  RETURN_IF_ERROR(CheckShape("the second operand", op.operands.back()->shape, shape));
  // No integer type has the six bits of the narrowest floats.
  const bool has_bits =
      function.binary != NextAfter || std::has_single_bit<unsigned>(BitWidth(shape.type));
  REQUIRE((function.kinds & 1 << static_cast<int>(Info(shape.type).kind)) != 0 && has_bits,
          "{} does not take {}", Excerpt(op.source.name), Name(shape.type));

  const Type working = function.is_exact ? shape.type : WorkingType(shape.type);
  const auto operand = [&](size_t i) { return Formula(op.b, op.operands[i]).As(working); };
  const Formula x = operand(0);
  const Formula result = function.unary ? function.unary(x) : function.binary(x, operand(1));
  return Instructions{(result.type() == working ? result.As(shape.type) : result).value()};
}

// As in NumPy, unless `broadcast_dimensions` places the operand of lower rank.
Status BroadcastOperands(Translation& op) {
  RETURN_IF_ERROR(op.ExpectArrays(op.operands.size()));
  const Shape& result = op.types[0];
  const Dims given = op.given.Integers("broadcast_dimensions");
  for (Instruction*& operand : op.operands) {
    const int64_t rank = operand->shape.rank();
    Dims mapping(rank);
    std::iota(mapping.begin(), mapping.end(), result.rank() - rank);
    if (rank < result.rank() && !given.empty()) mapping = given;
    ASSIGN_OR_RETURN(operand, BroadcastInDim(op.b, operand, result, std::move(mapping)));
  }
  return OkStatus();
}

}  // namespace hlod::formats::stablehlo
