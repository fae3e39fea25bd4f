// Comparisons and selection.
#include <cmath>
#include <functional>
#include <utility>

#include "gpu/emulator/instructions/instructions.h"
#include "gpu/emulator/instructions/lanewise.h"
#include "gpu/emulator/instructions/values.h"

namespace hlod::emulator {
namespace {

enum Relation : uint8_t { kEq, kNe, kLt, kLe, kGt, kGe, kNan };

// An unordered comparison is the negation of an ordered one.
struct Comparison {
  Relation relation = kEq;
  bool negated = false;
  bool flushes = false;
};

Comparison TakeComparison(Decoder& d, DataType type) {
  const bool flushes = type.is_float() && d.Take("ftz");
  if (const int i = d.TakeOneOf({"eq", "ne", "lt", "le", "gt", "ge"}); i >= 0) {
    d.RefuseUnless(type.kind != DataType::kBits || i <= kNe, "bits have no order");
    return {static_cast<Relation>(i), false, flushes};
  }
  if (!type.is_float()) {
    d.RefuseUnless(type.kind == DataType::kUnsigned, "the comparison does not suit the type");
    return {static_cast<Relation>(kLt + d.RequireOneOf({"lo", "ls", "hi", "hs"}))};
  }
  if (d.Take("nan")) return {kNan};
  const int opposite = d.RequireOneOf({"neu", "equ", "geu", "gtu", "leu", "ltu", "num"});
  return {static_cast<Relation>(opposite), true, flushes};
}

Reg Relate(Decoder& d, DataType type, Relation relation, Reg a, Reg b) {
  if (relation == kGt || relation == kGe) std::swap(a, b);
  const auto order = [&](auto compare) {
    return type.is_float() ? ApplyFloat(d, compare, a, b) : ApplyInteger(d, type, compare, a, b);
  };
  switch (relation) {
    case kEq:
      return type.is_float() ? ApplyFloat(d, std::equal_to<>(), a, b)
                             : ApplyUnsigned(d, std::equal_to<>(), a, b);
    case kNe:
      return type.is_float() ? ApplyFloat(
                                   d, [](auto x, auto y) { return x < y || x > y; }, a, b)
                             : ApplyUnsigned(d, std::not_equal_to<>(), a, b);
    case kLt:
    case kGt:
      return order(std::less<>());
    case kLe:
    case kGe:
      return order(std::less_equal<>());
    case kNan:
      break;
  }
  return ApplyFloat(d, [](auto x, auto y) { return std::isunordered(x, y); }, a, b);
}

// Compares operands 1 and 2: a predicate for each packed element.
Regs Compare(Decoder& d, DataType type) {
  const Comparison comparison = TakeComparison(d, type);
  d.RefuseUnless(type.bits >= 16 && (type.count == 1 || (type.is_float() && type.bits == 16)));
  const auto operand = [&](int index, int element) {
    Reg value = d.Source(index, type);
    if (!type.is_float()) return Resize(d, value, type, std::max(type.bits, 32));
    if (type.count > 1) value = Extract(d, value, type.bits, element);
    if (comparison.flushes) value = FlushSubnormals(d, value, type.format);
    return WidenFloat(d, value, type.format);
  };
  Regs results;
  for (int element = 0; element < type.count; ++element) {
    const Reg holds =
        Relate(d, type, comparison.relation, operand(1, element), operand(2, element));
    results.push_back(comparison.negated ? Not(d, holds) : holds);
  }
  return results;
}

// Applies .and, .or or .xor with operand 3.
void Combine(Decoder& d, Regs& predicates) {
  constexpr std::array kLogic = {And, Or, Xor};
  const int choice = d.TakeOneOf({"and", "or", "xor"});
  if (choice < 0) return;
  const Reg other = d.Source(3, kPredicate);
  for (Reg& predicate : predicates) predicate = kLogic[choice](d, predicate, other);
}

void DecodeSetPredicate(Decoder& d) {
  Regs results = Compare(d, d.TakeType());
  if (results.size() < d.operand(0).terms.size()) results.push_back(Not(d, results[0]));
  Combine(d, results);
  d.SetAll(0, kPredicate, results);
}

void DecodeSet(Decoder& d) {
  const DataType result_type = d.TakeType();
  Regs results = Compare(d, d.TakeType());
  Combine(d, results);
  const int bits = result_type.total_bits() / results.size();
  if (result_type.wide() || bits < 16) return d.Refuse("it does not give this type");
  const Reg truth = d.Constant(result_type.is_float() ? result_type.format.one() : LowBits(bits));
  for (Reg& result : results) result = Select(d, result, truth, d.Constant(0));
  d.Set(0, result_type, Pack(d, results, bits));
}

void DecodeSelect(Decoder& d) {
  const DataType type = d.TakeType();
  d.Set(0, type, Select(d, d.Source(3, kPredicate), d.Source(1, type), d.Source(2, type)));
}

void DecodeTestProperty(Decoder& d) {
  const DataType type = d.TakeType();
  d.RefuseUnless(type.count == 1 && (type.format == kF32 || type.format == kF64));
  // As bits: zero or normal, subnormal, infinite, NaN. PTX counts zero as normal.
  constexpr uint32_t kClasses[] = {0b0011, 0b0100, 0b0111, 0b1000, 0b0001, 0b0010};
  const int property =
      d.RequireOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const auto classify = [](auto x) -> uint32_t {
    return std::isnan(x) ? 8 : std::isinf(x) ? 4 : std::fpclassify(x) == FP_SUBNORMAL ? 2 : 1;
  };
  const Reg found =
      And(d, ApplyFloat(d, classify, d.Source(1, type)), d.Constant(kClasses[property]));
  d.Set(0, kPredicate, Relate(d, kB32, kNe, found, d.Constant(0)));
}

constexpr InstructionInfo kInstructions[] = {
    {"selp", DecodeSelect},
    {"set", DecodeSet},
    {"setp", DecodeSetPredicate},
    {"testp", DecodeTestProperty},
};

}  // namespace

std::span<const InstructionInfo> ComparisonInstructions() { return kInstructions; }

}  // namespace hlod::emulator
