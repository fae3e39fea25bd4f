// A walk from the parameters estimates what computing each value again would cost. A walk back from
// the root then counts how often each would be computed, and stores it where that costs more.
#include "compiler/plan/fusion/storage.h"

#include <algorithm>
#include <cmath>

#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include "compiler/kernel/attention_operands.h"
#include "compiler/kernel/costs.h"
#include "compiler/kernel/fusible.h"
#include "compiler/kernel/product_shapes.h"
#include "compiler/kernel/views.h"
#include "compiler/timing/work.h"

namespace hlod::plan {
namespace {

// Costs count instructions for each element. Fewer than this hide behind any user's own work.
constexpr double kNotableCost = 8;
// Limits on a kernel's size, which keep compiling quick and recursion shallow.
constexpr double kMaxRepeatedCost = 600;
constexpr double kMaxWeight = 500;
constexpr double kInstructionsOfAWeight = kLongKernel / kMaxWeight;
constexpr int kMaxDepth = 250;
constexpr int kMaxRounds = 8;
constexpr size_t kMaxUses = 64;
// Traffic is no reason to store an array of fewer elements.
constexpr int64_t kSmallArray = 1024;

struct Estimate {
  struct Read {
    int32_t id;
    double bytes;
  };
  absl::InlinedVector<Read, 4> reads;  // Only the first few: a value with more is stored if shared.
  double cost = 0;
  // The nodes behind it, each divided among its users. A long function weighs as several.
  double weight = 0;
  int depth = 0;
  int rounds = 0;  // Reductions behind it that wait for one another, since the last stored value.

  double bytes_read() const {
    double bytes = 0;
    for (const Read& read : reads) bytes += read.bytes;
    return bytes;
  }
  void AddRead(Read read) {
    auto* known = std::ranges::find(reads, read.id, &Read::id);
    if (known != reads.end()) {
      known->bytes = std::max(known->bytes, read.bytes);
    } else if (reads.size() < 8) {
      reads.push_back(read);
    }
  }
};

// One place where a value is computed: a kernel, and the way from its index to the value's.
struct Use {
  int32_t kernel;
  uint64_t path;
  double evaluations;
};

double Elements(const Instruction& value) {
  return value.shape.is_array() ? value.shape.element_count() : 1;
}

// How many of the operand's elements the instruction evaluates for each of its own.
double Share(const Instruction& user, size_t operand) {
  const bool takes_part = user.opcode == Opcode::kConcatenate ||
                          (user.opcode == Opcode::kPad && operand == 0) ||
                          (user.opcode == Opcode::kDynamicUpdateSlice && operand == 1);
  return takes_part ? std::min(1.0, Elements(*user.operands[operand]) / Elements(user)) : 1;
}

bool KeepsIndex(const Instruction& user, size_t operand) {
  return Has(user.opcode, kElementwise) || user.opcode == Opcode::kBitcastConvert ||
         user.opcode == Opcode::kReshape ||
         (user.opcode == Opcode::kDynamicUpdateSlice && operand == 0);
}

class StorageChooser {
 public:
  StorageChooser(const Computation& computation, const Target& target)
      : rates_(timing::RatesOf(target)),
        instructions_(computation.instructions),
        stored_(instructions_.size()),
        is_costly_(instructions_.size()),
        users_(instructions_.size()),
        estimates_(instructions_.size()),
        uses_(instructions_.size()) {
    Require(*computation.root);
  }

  std::vector<bool> Choose() && {
    for (size_t i = instructions_.size(); i-- > 0;) CountAndRequire(*instructions_[i]);
    for (const auto& instruction : instructions_) EstimateCost(*instruction);
    for (size_t i = instructions_.size(); i-- > 0;) Decide(*instructions_[i]);
    return std::move(stored_);
  }

 private:
  void Require(const Instruction& value) { stored_[SkipReshapes(value).id] = true; }

  void CountAndRequire(const Instruction& instruction) {
    if (!IsFusible(instruction)) stored_[instruction.id] = true;
    const size_t unfused = instruction.operands.size() - FusedOperands(instruction).size();
    for (size_t i = 0; i < unfused; ++i) Require(*instruction.operands[i]);
    const bool passes_on = IsView(instruction) && !stored_[instruction.id];
    for (const Instruction* operand : FusedOperands(instruction)) {
      users_[operand->id] += passes_on ? std::min(users_[instruction.id], 1 << 10) : 1;
    }
  }

  // Many operands, each within the limit, would add up to a kernel that takes minutes to assemble.
  void StoreHeavyOperands(const Instruction& instruction) {
    const auto weight = [&](const Instruction* x) {
      return stored_[x->id] ? 0 : estimates_[x->id].weight / std::max(users_[x->id], 1);
    };
    double total = 0;
    for (const Instruction* operand : FusedOperands(instruction)) total += weight(operand);
    if (total <= 2 * kMaxWeight) return;
    for (const Instruction* operand : FusedOperands(instruction)) {
      if (!IsView(*operand) && weight(operand) > kMaxWeight / 8) stored_[operand->id] = true;
    }
  }

  void EstimateCost(const Instruction& instruction) {
    StoreHeavyOperands(instruction);
    Estimate& estimate = estimates_[instruction.id];
    for (const Instruction* operand : FusedOperands(instruction)) {
      const bool is_total = operand->opcode == Opcode::kReduce;
      if (is_total || !stored_[operand->id])
        estimate.rounds = std::max(estimate.rounds, estimates_[operand->id].rounds + is_total);
    }
    if (stored_[instruction.id]) return;
    const bool is_free = IsView(instruction) || instruction.opcode == Opcode::kConstant ||
                         instruction.opcode == Opcode::kReal || instruction.opcode == Opcode::kImag;
    const Type type =
        instruction.operands.empty() ? instruction.type() : instruction.operands[0]->type();
    const double instructions = is_free ? 0 : OperationCost(instruction.opcode, type);
    estimate.cost = instructions * rates_.Slowness(type);
    estimate.weight = std::ceil(instructions / kInstructionsOfAWeight);
    for (const Instruction* operand : instruction.operands) {
      const double growth = Elements(instruction) / Elements(*operand);
      const Estimate loaded{{{operand->id, static_cast<double>(operand->shape.byte_size())}}, 1, 1};
      const bool is_loaded = stored_[operand->id] || is_costly_[operand->id];
      const Estimate& part = is_loaded ? loaded : estimates_[operand->id];
      for (const auto& [id, bytes] : part.reads)
        estimate.AddRead({id, bytes * std::min(growth, 1.0)});
      estimate.cost += instruction.opcode == Opcode::kBroadcast ? part.cost / growth : part.cost;
      const Estimate& inlined = stored_[operand->id] ? loaded : estimates_[operand->id];
      estimate.weight +=
          inlined.weight / (stored_[operand->id] ? 1 : std::max(users_[operand->id], 1));
      estimate.depth = std::max(estimate.depth, inlined.depth + 1);
    }
    is_costly_[instruction.id] = !is_free && IsQuickerToLoad(instruction);
    // A cut where a value is stored anyway leaves a repeating chain in step, so its pieces are
    // equal.
    const double room = is_costly_[instruction.id] ? 0.9 : 1;
    if (estimate.weight > room * kMaxWeight || estimate.depth > room * kMaxDepth) {
      const bool is_larger = is_free && Elements(instruction) > Elements(*instruction.operands[0]);
      if (!is_larger) stored_[instruction.id] = true;
    }
    // Otherwise each round of an iteration would repeat all those before it.
    if (estimate.rounds >= kMaxRounds && !is_free && users_[instruction.id] > 1)
      stored_[instruction.id] = true;
  }

  // The first user computes the value either way. The others load what it has stored, or compute it
  // again, which hides behind their own traffic as far as that goes.
  bool IsQuickerToLoad(const Instruction& value) const {
    const Estimate& estimate = estimates_[value.id];
    const bool is_small = Elements(value) < kSmallArray;
    const double pass_us =
        rates_.MemoryUs(is_small ? 4 * Elements(value) : value.shape.byte_size());
    const double again_us =
        std::max(rates_.MemoryUs(is_small ? 0 : estimate.bytes_read()),
                 rates_.InstructionsUs(estimate.cost * Elements(value)) - pass_us);
    const int users = users_[value.id];
    // A tie, whichever way it is rounded, saves the memory.
    return (users - 1) * again_us > 1.01 * users * pass_us;
  }

  // Whether a product's kernel could store it in place of its own result, at no cost.
  bool IsEpilogue(const Instruction& value) const {
    const Estimate& estimate = estimates_[value.id];
    return Has(value.opcode, kElementwise) && estimate.cost >= kNotableCost &&
           std::ranges::any_of(estimate.reads, [&](const Estimate::Read& read) {
             const Instruction& source = *instructions_[read.id];
             return IsDot(source) && users_[read.id] == 1 && Elements(source) == Elements(value);
           });
  }

  bool IsWorthStoring(const Instruction& value) const {
    if (IsView(value) || value.operands.empty()) return false;
    const std::vector<Use>& uses = uses_[value.id];
    const double cost = estimates_[value.id].cost;
    double repeats = -Elements(value);
    for (const Use& use : uses) repeats += use.evaluations;
    // A cheap formula of positions, such as a random generator's counter, hides behind other
    // traffic.
    const auto is_once = [&](const Use& use) { return use.evaluations <= Elements(value); };
    if (estimates_[value.id].reads.empty() && cost <= 2 * kNotableCost && uses.size() < kMaxUses &&
        std::ranges::all_of(uses, is_once)) {
      return false;
    }
    if (cost >= kNotableCost && repeats >= 3 * Elements(value) &&
        rates_.InstructionsUs(repeats * cost) >
            timing::kLaunchUs + rates_.MemoryUs(2.0 * value.shape.byte_size()))
      return true;
    if (repeats > 0 && IsEpilogue(value)) return true;
    if (uses.size() <= 1) return false;
    return (is_costly_[value.id] && repeats > 0) || uses.size() >= kMaxUses ||
           uses.size() * cost > kMaxRepeatedCost;
  }

  // How often the kernel of a stored instruction evaluates an operand.
  static double Evaluations(const Instruction& user, const Instruction& operand) {
    constexpr double kTile = 64;
    if (user.opcode == Opcode::kAttention && IsStreamed(user, operand)) {
      return Elements(operand) * std::max(1.0, user.operands[0]->dims()[1] / (2 * kTile));
    }
    if (!IsDot(user)) return Elements(operand);
    const ProductExtents extents = ExtentsOf(user);
    const int64_t rows =
        extents.ragged == ProductExtents::kM ? extents.m / extents.groups : extents.m;
    const bool is_left = &operand == user.operands[0];
    // Much work on the narrow operand of a skinny product hides behind reading the wide one.
    const bool is_narrow = (is_left ? extents.m : extents.n) <= kTile / 4;
    const double tile = is_narrow ? 4 * kTile : extents.k > kTile ? 2 * kTile : kTile;
    return Elements(operand) * std::max(1.0, (is_left ? extents.n : rows) / tile);
  }

  void AddUse(const Instruction& value, Use use) {
    if (stored_[value.id]) return;
    if (Elements(value) == 1) use.path = 0;
    std::vector<Use>& uses = uses_[value.id];
    const auto is_same = [&](const Use& u) { return u.kernel == use.kernel && u.path == use.path; };
    if (uses.size() < kMaxUses && std::ranges::none_of(uses, is_same)) uses.push_back(use);
  }

  void Decide(const Instruction& instruction) {
    if (!stored_[instruction.id]) stored_[instruction.id] = IsWorthStoring(instruction);
    std::vector<Use> uses = std::move(uses_[instruction.id]);
    if (!IsFusible(instruction)) {
      for (const Instruction* operand : FusedOperands(instruction)) {
        const uint64_t side = IsDot(instruction) ? operand->id : 0;
        AddUse(*operand, {instruction.id, side, Evaluations(instruction, *operand)});
      }
      return;
    }
    if (stored_[instruction.id]) uses = {{instruction.id, 0, Elements(instruction)}};
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      for (Use use : uses) {
        if (!KeepsIndex(instruction, i)) use.path = Extend(use.path, instruction.id, i);
        use.evaluations *= Share(instruction, i);
        AddUse(*instruction.operands[i], use);
      }
    }
  }

  static uint64_t Extend(uint64_t path, uint64_t id, uint64_t operand) {
    return (std::rotl(path, 23) ^ (id << 8 | (operand & 0xFF))) * 0x9E3779B97F4A7C15 + 1;
  }

  const timing::Rates rates_;
  const std::vector<std::unique_ptr<Instruction>>& instructions_;
  std::vector<bool> stored_;
  std::vector<bool> is_costly_;  // To compute more than once.
  std::vector<int> users_;       // Counted through views.
  std::vector<Estimate> estimates_;
  std::vector<std::vector<Use>> uses_;
};

}  // namespace

std::vector<bool> ChooseStored(const Computation& computation, const Target& target) {
  return StorageChooser(computation, target).Choose();
}

void ForEachInvolved(std::span<Instruction* const> values, const std::vector<bool>& stored,
                     absl::FunctionRef<void(const Instruction&)> visit) {
  absl::flat_hash_set<int32_t> seen;
  for (std::vector<const Instruction*> pending(values.begin(), values.end()); !pending.empty();) {
    const Instruction* value = pending.back();
    pending.pop_back();
    if (!seen.insert(value->id).second) continue;
    const bool is_stored = stored[value->id];
    visit(*value);
    if (!is_stored) pending.insert(pending.end(), value->operands.begin(), value->operands.end());
  }
}

}  // namespace hlod::plan
