// Searches back from the operations with steps.
#include "compiler/plan/fusion/deciding_values.h"

#include <algorithm>
#include <utility>

#include "compiler/rewrite/values.h"

namespace hlod::plan {
namespace {

// `x > 0`, as in the gradient of a rectifier. It follows every normalisation in some networks,
// whose sums are not exact anyway, and a quick quotient has the right sign.
bool AsksIfPositive(const Instruction& compare) {
  const Literal* bound = SplatOf(*compare.operands[1]);
  return bound != nullptr && IsFloat(bound->type()) && bound->DoubleAt(0) == 0 &&
         static_cast<Direction>(compare.integer(Attr::kDirection)) == Direction::kGt &&
         !compare.flag(Attr::kTotalOrder);
}

// Whether the last bit of an operand, or the sign of a NaN, can change the result altogether.
bool HasSteps(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kBitcastConvert:
    case Opcode::kCeil:
    case Opcode::kFloor:
    case Opcode::kRemainder:
    case Opcode::kRoundNearestAfz:
    case Opcode::kRoundNearestEven:
    case Opcode::kSign:
    case Opcode::kSort:
    case Opcode::kTopK:
      return true;
    case Opcode::kCompare:
      return !AsksIfPositive(instruction);
    case Opcode::kConvert:
      return !IsFloat(instruction.type());
    case Opcode::kPrefix:
    case Opcode::kReduce:
    case Opcode::kScatter:
      return std::ranges::any_of(instruction.called[0]->instructions,
                                 [](const auto& x) { return HasSteps(*x); });
    default:
      return false;
  }
}

// A search from the operations with steps back to what they are made from.
class DecidingSearch {
 public:
  explicit DecidingSearch(const Module& core) : callers_(core.computations.size()) {
    for (const auto& computation : core.computations)
      decides_.emplace_back(computation->instructions.size());
    for (const auto& computation : core.computations) {
      for (const auto& x : computation->instructions) {
        for (const Computation* callee : x->called)
          callers_[callee->id] = {computation.get(), x.get()};
        if (HasSteps(*x)) MarkOperands({computation.get(), x.get()});
      }
    }
  }

  std::vector<std::vector<bool>> Run() && {
    while (!pending_.empty()) {
      const Place place = pending_.back();
      pending_.pop_back();
      const Opcode opcode = place.value->opcode;
      if (opcode == Opcode::kGetTupleElement) {
        MarkElement({place.computation, place.value->operands[0]},
                    place.value->integer(Attr::kIndex));
      } else if (opcode != Opcode::kDot && opcode != Opcode::kRaggedDot &&
                 opcode != Opcode::kAttention && opcode != Opcode::kLibraryCall) {
        MarkOperands(place);
      }
    }
    return std::move(decides_);
  }

 private:
  struct Place {
    const Computation* computation = nullptr;
    const Instruction* value = nullptr;

    Place Operand(size_t i) const { return {computation, value->operands[i]}; }
  };

  void Mark(Place place) {
    auto decides = decides_[place.computation->id][place.value->id];
    if (!decides) pending_.push_back(place);
    decides = true;
  }

  void MarkOperands(Place user) {
    for (size_t i = 0; i < user.value->operands.size(); ++i) Mark(user.Operand(i));
  }

  void MarkElement(Place tuple, int64_t index) {
    const std::vector<Computation*>& callees = tuple.value->called;
    switch (tuple.value->opcode) {
      case Opcode::kTuple:
        return Mark(tuple.Operand(index));
      case Opcode::kOptBarrier:
        return MarkElement(tuple.Operand(0), index);
      case Opcode::kWhile:
        MarkElement(tuple.Operand(0), index);
        return MarkElement({callees[1], callees[1]->root}, index);
      case Opcode::kConditional:
        for (const Computation* branch : callees) MarkElement({branch, branch->root}, index);
        return;
      case Opcode::kParameter: {
        const Place caller = callers_[tuple.computation->id];
        if (caller.value->opcode == Opcode::kWhile) return MarkElement(caller, index);
        const std::vector<Computation*>& branches = caller.value->called;
        const auto branch = std::ranges::find(branches, tuple.computation);
        return MarkElement(caller.Operand(branch - branches.begin() + 1), index);
      }
      default:
        return Mark(tuple);
    }
  }

  std::vector<Place> callers_;  // By computation id.
  std::vector<std::vector<bool>> decides_;
  std::vector<Place> pending_;
};

}  // namespace

std::vector<std::vector<bool>> DecidingValues(const Module& core) {
  return DecidingSearch(core).Run();
}

}  // namespace hlod::plan
