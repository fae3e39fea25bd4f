// Works out small integer arrays as the instructions that give them are made.
#include "compiler/formats/stablehlo/known_integers.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "compiler/hlo/verifier.h"

namespace hlod::formats::stablehlo {
namespace {

using enum Opcode;

// Two numbers for each dimension of any tensor that a program really has.
constexpr int64_t kMostElements = 256;

bool Compare(Direction direction, int64_t a, int64_t b) {
  const std::array outcomes = {a == b, a != b, a >= b, a > b, a <= b, a < b};
  return outcomes[static_cast<size_t>(direction)];
}

// Before it wraps to the instruction's type.
std::optional<int64_t> Apply(const Instruction& op, const std::array<int64_t, 3>& operands) {
  const auto [a, b, c] = operands;
  switch (op.opcode) {
    case kAdd:
      return static_cast<uint64_t>(a) + b;
    case kSubtract:
      return static_cast<uint64_t>(a) - b;
    case kMultiply:
      return static_cast<uint64_t>(a) * b;
    case kNegate:
      return -static_cast<uint64_t>(a);
    case kDivide:
    case kRemainder:
      if (b == 0 || (b == -1 && a == INT64_MIN)) return std::nullopt;
      return op.opcode == kDivide ? a / b : a % b;
    case kMaximum:
      return std::max(a, b);
    case kMinimum:
      return std::min(a, b);
    case kClamp:
      return std::min(std::max(b, a), c);
    case kSign:
      return std::clamp<int64_t>(a, -1, 1);
    case kAnd:
      return a & b;
    case kOr:
      return a | b;
    case kNot:
      return op.type() == Type::kPred ? a ^ 1 : ~a;
    case kCompare:
      return Compare(op.attributes.as<Direction>(Attr::kDirection), a, b);
    case kSelect:
      return a != 0 ? b : c;
    case kConvert:
      return a;
    default:
      return std::nullopt;
  }
}

std::optional<Dims> ApplyToEach(const Instruction& op, const std::vector<const Dims*>& operands) {
  Dims result(op.shape.element_count());
  for (size_t i = 0; i < result.size(); ++i) {
    std::array<int64_t, 3> elements = {};
    for (size_t k = 0; k < operands.size(); ++k) {
      elements[k] = (*operands[k])[operands[k]->size() == 1 ? 0 : i];
    }
    const std::optional<int64_t> value = Apply(op, elements);
    if (!value) return std::nullopt;
    result[i] = Literal::FromInteger(op.type(), *value).IntegerAt(0);
  }
  return result;
}

std::optional<Dims> Move(const Instruction& op, const std::vector<const Dims*>& operands) {
  const auto count = static_cast<size_t>(op.shape.element_count());
  const Dims& x = *operands[0];
  Dims result;
  if (op.opcode == kReshape) return x;
  if (op.opcode == kBroadcast && x.size() == 1) return Dims(count, x[0]);
  if (op.opcode == kConcatenate && op.list(Attr::kDimensions)[0] == 0) {
    for (const Dims* part : operands) result.insert(result.end(), part->begin(), part->end());
    return result;
  }
  if (op.opcode != kSlice || op.shape.rank() != 1) return std::nullopt;
  for (size_t i = 0; i < count; ++i) {
    result.push_back(x[op.list(Attr::kSliceStarts)[0] + i * op.list(Attr::kSliceStrides)[0]]);
  }
  return result;
}

// The module has not been verified yet.
bool IsWellFormed(const Instruction& op) {
  const StatusOr<Shape> shape = InferShape(op);
  return shape.ok() && Compatible(*shape, op.shape);
}

std::optional<Dims> Compute(const Instruction& op, const std::deque<std::optional<Dims>>& earlier) {
  if ((!IsInteger(op.type()) && op.type() != Type::kPred) || op.shape.is_dynamic() ||
      op.shape.element_count() > kMostElements) {
    return std::nullopt;
  }
  if (op.opcode == kConstant) {
    Dims values(op.shape.element_count());
    for (size_t i = 0; i < values.size(); ++i) values[i] = op.literal->IntegerAt(i);
    return values;
  }
  if (op.opcode == kGetDimensionSize && IsWellFormed(op)) {
    const Shape& array = op.operands[0]->shape;
    const int64_t d = op.list(Attr::kDimensions)[0];
    if (!Contains(array.dynamic_dims, d)) return Dims{array.dims[d]};
  }
  if (!Has(op.opcode, kElementwise) && !Has(op.opcode, kMovesData)) return std::nullopt;
  std::vector<const Dims*> operands;
  for (const Instruction* operand : op.operands) {
    const std::optional<Dims>& known = earlier[operand->id];
    if (!known) return std::nullopt;
    operands.push_back(&*known);
  }
  if (!IsWellFormed(op)) return std::nullopt;
  return Has(op.opcode, kElementwise) ? ApplyToEach(op, operands) : Move(op, operands);
}

}  // namespace

const Dims* KnownIntegers::Find(const Instruction& value) {
  while (std::ssize(values_) <= value.id) {
    const Instruction& op = *computation_.instructions[values_.size()];
    std::optional<Dims>& known = values_.emplace_back(Compute(op, values_));
    // The upper half of u64 would compare and divide as negative numbers do.
    if (known && op.type() == Type::kU64 &&
        std::ranges::any_of(*known, [](int64_t x) { return x < 0; })) {
      known.reset();
    }
  }
  const std::optional<Dims>& known = values_[value.id];
  return known ? &*known : nullptr;
}

Literal LiteralOf(const Shape& shape, const Dims& elements) {
  std::string bytes;
  for (const int64_t element : elements) bytes += Literal::FromInteger(shape.type, element).bytes();
  return Literal::FromBytes(shape.type, shape.dims, bytes);
}

}  // namespace hlod::formats::stablehlo
