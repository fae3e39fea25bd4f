// Follows an element of an operand back through the operations that fuse.
#include "compiler/passes/products/operand_source.h"

#include <algorithm>

#include "compiler/kernel/costs.h"
#include "compiler/kernel/fusible.h"
#include "compiler/kernel/views.h"

namespace hlod::passes {
namespace {

constexpr size_t kMaxVisits = 48;

struct Visit {
  const Instruction* value;
  Position position;  // But for offsets.
  double share;       // Its elements that are read, for each of the operand's.

  bool operator==(const Visit&) const = default;
};

// Neighbours may share a byte.
std::optional<bool> IsRowMajor(const Index& flat, const IndexPool& indices) {
  constexpr int64_t kSteps = 4;
  const int64_t origin = indices.Evaluate(flat, Dims{0, 0, 0});
  for (const bool along_row : {true, false}) {
    const auto moved = [&](int64_t steps) {
      return indices.Evaluate(flat, along_row ? Dims{0, 0, steps} : Dims{0, steps, 0}) - origin;
    };
    if (moved(1) == 1 || (moved(1) == 0 && moved(kSteps) > 0 && moved(kSteps) < kSteps))
      return along_row;
  }
  return std::nullopt;
}

bool GathersWholeRows(const Instruction& gather) {
  const Dims& window = gather.list(Attr::kWindowDims);
  return !window.empty() && window.back() == gather.shape.rank() - 1 &&
         gather.list(Attr::kSliceSizes).back() > 1;
}

}  // namespace

OperandSource SourceOf(const Instruction& operand) {
  IndexPool indices;
  std::vector<Visit> visits = {{&operand, indices.NewPosition(operand.dims()), 1}};
  OperandSource source;
  double most_bytes = 0;
  for (size_t next = 0; next < visits.size(); ++next) {
    if (visits.size() > kMaxVisits) {
      source.is_stored_anyway = true;
      break;
    }
    const auto [value, position, share] = visits[next];
    const auto visit = [&](const Instruction* x, Position at) {
      const double elements = 1.0 * x->shape.element_count() / value->shape.element_count();
      Visit step = {x, std::move(at), share * std::min(elements, 1.0)};
      if (std::ranges::count(visits, step) == 0) visits.push_back(std::move(step));
    };
    const Opcode opcode = value->opcode;
    if (IsView(*value)) {
      visit(value->operands[0], ViewedPosition(*value, position, indices));
    } else if (opcode == Opcode::kDynamicSlice || opcode == Opcode::kPad) {
      visit(value->operands[0], position);
    } else if (IsFusible(*value) && opcode != Opcode::kGather &&
               opcode != Opcode::kDynamicUpdateSlice) {
      source.instructions += opcode == Opcode::kConcatenate
                                 ? 3 * value->operands.size()  // A test, a load and a choice.
                                 : share * OperationCost(opcode, value->type());
      for (const Instruction* x : value->operands) visit(x, position);
    } else {
      const double bytes = share * ByteWidth(value->type());
      source.bytes += bytes;
      source.is_stored_anyway |=
          (opcode == Opcode::kDot && share == 1) ||
          (opcode == Opcode::kReduce &&
           value->operands[0]->shape.element_count() == operand.shape.element_count());
      if (bytes <= most_bytes) continue;
      most_bytes = bytes;
      source.is_row_major = opcode == Opcode::kGather && !GathersWholeRows(*value)
                                ? std::nullopt
                                : IsRowMajor(indices.Flatten(position, value->dims()), indices);
    }
  }
  return source;
}

}  // namespace hlod::passes
