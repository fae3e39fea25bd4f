// Multiplies an expression out as polynomials around one tanh.
#include "compiler/passes/products/library_matmul_gelu.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include <absl/container/flat_hash_map.h>

#include "compiler/rewrite/values.h"

namespace hlod::passes {
namespace {

// Bounds the search, and with it the depth of the recursion.
constexpr int kMaxVisits = 40;

// In the argument x, from the constant to the coefficient of the cube.
using Polynomial = std::array<double, 4>;

// plain + factor * tanh(inner), where `inner` is one polynomial for the whole expression.
struct Form {
  Polynomial plain = {};
  Polynomial factor = {};

  bool has_tanh() const { return factor != Polynomial{}; }
  bool is_constant() const { return !has_tanh() && plain == Polynomial{plain[0]}; }
};

Form Constant(double value) { return {.plain = {value}}; }

// Terms that cancel would have lost bits, or made a NaN of infinities.
std::optional<Form> Sum(Form a, const Form& b, double sign_of_b) {
  for (size_t i = 0; i < a.plain.size(); ++i) {
    if (a.plain[i] * sign_of_b * b.plain[i] < 0 || a.factor[i] * sign_of_b * b.factor[i] < 0)
      return std::nullopt;
    a.plain[i] += sign_of_b * b.plain[i];
    a.factor[i] += sign_of_b * b.factor[i];
  }
  return a;
}

// Whether the form overflows and vanishes about where GELU's own steps do.
bool IsModerate(const Form& form) {
  const auto is_moderate = [](double c) {
    return c == 0 || (std::abs(c) > 0x1p-6 && std::abs(c) < 64);
  };
  return (form.has_tanh() || form.plain != Polynomial{}) &&
         std::ranges::all_of(form.plain, is_moderate) &&
         std::ranges::all_of(form.factor, is_moderate);
}

std::optional<Form> Times(const Form& a, const Form& b) {
  if (a.has_tanh() && b.has_tanh()) return std::nullopt;
  Form product;
  for (size_t i = 0; i < a.plain.size(); ++i) {
    for (size_t j = 0; j < b.plain.size(); ++j) {
      const double plain = a.plain[i] * b.plain[j];
      const double factor = a.plain[i] * b.factor[j] + a.factor[i] * b.plain[j];
      if (plain == 0 && factor == 0) continue;
      if (i + j >= product.plain.size()) return std::nullopt;
      product.plain[i + j] += plain;
      product.factor[i + j] += factor;
    }
  }
  return product;
}

bool IsNear(const Polynomial& given, const Polynomial& exact, double tolerance) {
  return std::ranges::equal(
      given, exact, [&](double a, double b) { return std::abs(a - b) <= tolerance * std::abs(b); });
}

class GeluMatcher {
 public:
  GeluMatcher(Type type, absl::FunctionRef<bool(const Instruction&)> is_argument)
      : type_(type), is_argument_(is_argument) {}

  std::optional<Gelu> Match(const Instruction& result) && {
    const std::optional<Form> form = FormOf(result);
    if (!form || !inner_) return std::nullopt;
    // Each coefficient is a product of rounded constants, which people also write with six digits.
    const double tolerance = type_ == Type::kBF16 ? 0x1p-7 : type_ == Type::kF16 ? 0x1p-10 : 1e-5;
    constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    constexpr Polynomial kHalfOfX = {0, 0.5};
    if (form->plain != kHalfOfX || form->factor != kHalfOfX ||
        !IsNear(*inner_, {0, kScale, 0, kScale * 0.044715}, tolerance)) {
      return std::nullopt;
    }
    return std::move(gelu_);
  }

 private:
  std::optional<Form> FormOf(const Instruction& value) {
    if (const auto known = forms_.find(&value); known != forms_.end()) return known->second;
    // A narrower type on the way would be a rounding that the program asked for.
    const bool is_wide_enough =
        value.type() == type_ || value.type() == Type::kF32 || value.type() == Type::kF64;
    if (!is_wide_enough || ++visits_ > kMaxVisits) return std::nullopt;
    if (const Literal* constant = SplatOf(value)) return Constant(constant->DoubleAt(0));
    if (gelu_.argument == nullptr && is_argument_(value)) {
      gelu_.argument = &value;
      return forms_[&value] = {.plain = {0, 1}};
    }
    if (!IsElementwise(value) && value.opcode != Opcode::kReshape) return std::nullopt;
    std::vector<Form> operands;
    for (const Instruction* operand : value.operands) {
      const std::optional<Form> form = FormOf(*operand);
      if (!form) return std::nullopt;
      operands.push_back(*form);
    }
    const std::optional<Form> form = Apply(value.opcode, operands.front(), operands.back());
    if (!form || !IsModerate(*form)) return std::nullopt;
    gelu_.steps.push_back(&value);
    return forms_[&value] = *form;
  }

  std::optional<Form> Apply(Opcode opcode, const Form& a, const Form& b) {
    switch (opcode) {
      case Opcode::kConvert:
      case Opcode::kReshape:
        return a;
      case Opcode::kAdd:
        return Sum(a, b, 1);
      case Opcode::kSubtract:
        return Sum(a, b, -1);
      case Opcode::kNegate:
        return Sum({}, a, -1);
      case Opcode::kMultiply:
        return Times(a, b);
      case Opcode::kDivide:
        return b.is_constant() ? Times(a, Constant(1 / b.plain[0])) : std::nullopt;
      case Opcode::kPower: {
        const std::optional<Form> square = Times(a, a);
        return square && b.is_constant() && b.plain[0] == 3 ? Times(*square, a) : std::nullopt;
      }
      case Opcode::kTanh:
        return TakeInner(a) ? std::optional(Form{.factor = {1}}) : std::nullopt;
      default:
        return std::nullopt;
    }
  }

  bool TakeInner(const Form& inner) {
    if (inner_ || inner.has_tanh()) return false;
    inner_ = inner.plain;
    return true;
  }

  const Type type_;
  const absl::FunctionRef<bool(const Instruction&)> is_argument_;
  absl::flat_hash_map<const Instruction*, Form> forms_;
  std::optional<Polynomial> inner_;
  int visits_ = 0;
  Gelu gelu_;
};

}  // namespace

std::optional<Gelu> MatchGelu(const Instruction& result,
                              absl::FunctionRef<bool(const Instruction&)> is_argument) {
  return GeluMatcher(result.type(), is_argument).Match(result);
}

}  // namespace hlod::passes
