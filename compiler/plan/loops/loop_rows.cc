// Guesses a division into rows, and proves it access by access.
#include "compiler/plan/loops/loop_rows.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace hlod::plan {
namespace {

// These keep the search linear in the size of the loop.
constexpr int kMaxGuesses = 64;
constexpr size_t kMaxDivisions = 4;

// That an array of the state has `count` rows at this stride.
struct Guess {
  int64_t count;
  int64_t stride;
  int64_t array;
};

// Any run of an array's dimensions may number the rows. Arrays of one size are guessed at once.
std::vector<Guess> Guesses(const LoopExcerpt& loop) {
  std::vector<Guess> guesses;
  std::set<std::tuple<int64_t, int64_t, int64_t>> seen;
  for (const auto& [array, source, dims, copy] : loop.state) {
    int64_t stride = loop.arrays[array].width();
    for (size_t end = dims.size(); end > 0; stride *= dims[--end]) {
      int64_t count = 1;
      for (size_t first = end; first-- > 0;) {
        count *= dims[first];
        if (count > 1 && seen.emplace(count, stride, loop.arrays[array].bytes).second)
          guesses.push_back({count, stride, array});
      }
    }
  }
  std::ranges::sort(guesses, {},
                    [](const Guess& g) { return std::tuple(-g.count, -g.stride, g.array); });
  return guesses;
}

Dims FallingDivisors(int64_t n) {
  Dims divisors;
  for (int64_t d = 1; d * d <= n; ++d) {
    if (n % d != 0) continue;
    divisors.push_back(d);
    if (d * d != n) divisors.push_back(n / d);
  }
  std::ranges::sort(divisors, std::greater());
  return divisors;
}

// Apart from what run-time values make of it, since their ranges hold for every row.
bool Mentions(const IndexPool& indices, const Index& index, int64_t variable) {
  std::set<int64_t> seen;
  for (std::vector pending = {&index}; !pending.empty();) {
    const Index& sum = *pending.back();
    pending.pop_back();
    for (const Index::Term& term : sum.terms) {
      const Atom& atom = indices.atoms()[term.atom];
      if (atom.kind == Atom::kVariable && atom.operand == variable) return true;
      if (!atom.dividend.is_constant() && seen.insert(term.atom).second)
        pending.push_back(&atom.dividend);
    }
  }
  return false;
}

int64_t CoefficientOf(const Index& variable, const Index& index) {
  const auto* term = std::ranges::find(index.terms, variable.terms[0].atom, &Index::Term::atom);
  return term == index.terms.end() ? 0 : term->coefficient;
}

// Spreads a guess from array to work to array, and checks every access on the way.
class RowProver {
 public:
  RowProver(const LoopExcerpt& loop, int64_t count)
      : loop_(loop),
        count_(count),
        users_(loop.arrays.size()),
        is_common_(loop.arrays.size()),
        is_common_work_(loop.work.size()),
        strides_(loop.arrays.size()),
        work_(loop.work.size()) {
    for (size_t i = 0; i < loop.work.size(); ++i) {
      for (const int64_t array : WrittenArraysOf(loop.work[i])) users_[array].push_back(i);
    }
  }

  std::optional<LoopRows> Prove(const Guess& guess) && {
    FindCommon();
    if (is_common_[guess.array]) return std::nullopt;
    SetStride(guess.array, guess.stride);
    if (!DividePending()) return std::nullopt;
    // Work that shares nothing with the rows so far starts a guess of its own.
    for (size_t i = 0; i < work_.size(); ++i) {
      pending_.push_back(i);
      if (!DividePending()) return std::nullopt;
    }
    LoopRows rows{count_, std::move(strides_)};
    for (size_t i = 0; i < work_.size(); ++i) {
      const LoopWork& work = loop_.work[i];
      rows.work.push_back(work_[i] ? *std::move(work_[i]) : RowWork(work, 1, work.lines));
    }
    return rows;
  }

 private:
  Dims WrittenArraysOf(const LoopWork& work) const {
    Dims arrays = Concat(work.inputs, work.outputs);
    std::erase_if(arrays, [&](int64_t array) { return !loop_.arrays[array].is_written; });
    return arrays;
  }

  // Work that the rows do not divide is common, with all that it touches and whatever writes that.
  void FindCommon() {
    std::vector<size_t> pending;
    for (size_t i = 0; i < loop_.work.size(); ++i) {
      if (loop_.work[i].lines % count_ != 0) pending.push_back(i);
    }
    while (!pending.empty()) {
      const size_t i = pending.back();
      pending.pop_back();
      is_common_work_[i] = true;
      for (const int64_t array : WrittenArraysOf(loop_.work[i])) {
        if (is_common_[array]) continue;
        is_common_[array] = true;
        std::ranges::copy_if(users_[array], back_inserter(pending), [&](size_t user) {
          return Contains(loop_.work[user].outputs, array);
        });
      }
    }
  }

  void SetStride(int64_t array, int64_t stride) {
    strides_[array] = stride;
    std::ranges::copy(users_[array], back_inserter(pending_));
  }

  // How many lines lie between one row and the next, as far as the known strides tell.
  std::optional<int64_t> InnerLines(const LoopWork& work) const {
    const IndexPool& indices = work.kernel->graph.indices();
    const std::vector<MemoryAccess> accesses = AccessesOf(*work.kernel);
    for (const int64_t inner : FallingDivisors(work.lines / count_)) {
      const auto agrees = [&](const MemoryAccess& access) {
        const int64_t stride =
            strides_[(access.is_store ? work.outputs : work.inputs)[access.array]];
        const int64_t step = indices.Evaluate(access.index, Dims{inner, 0}) -
                             indices.Evaluate(access.index, Dims{0, 0});
        return stride == 0 || stride == step * ByteWidth(access.type);
      };
      if (std::ranges::all_of(accesses, agrees)) return inner;
    }
    return std::nullopt;
  }

  bool DividePending() {
    while (!pending_.empty()) {
      const size_t i = pending_.back();
      pending_.pop_back();
      if (!work_[i] && !is_common_work_[i] && !Divide(i)) return false;
    }
    return true;
  }

  bool Divide(size_t i) {
    const std::optional<int64_t> inner = InnerLines(loop_.work[i]);
    if (!inner) return false;
    const RowWork& work = work_[i].emplace(loop_.work[i], count_, *inner);
    return std::ranges::all_of(AccessesOf(work.kernel), [&](const MemoryAccess& access) {
      const LoopArray& array = loop_.arrays[access.array];
      if (!array.is_written || is_common_[access.array]) return true;
      const int64_t step = CoefficientOf(work.variables[RowWork::kRow], access.index);
      if (step <= 0) return false;
      if (strides_[access.array] == 0) SetStride(access.array, step * ByteWidth(access.type));
      return LayerOf(work, access, array.bytes, strides_[access.array]).has_value();
    });
  }

  const LoopExcerpt& loop_;
  const int64_t count_;
  std::vector<std::vector<size_t>> users_;  // The work that touches each written array.
  std::vector<bool> is_common_;
  std::vector<bool> is_common_work_;
  Dims strides_;
  std::vector<std::optional<RowWork>> work_;
  std::vector<size_t> pending_;
};

}  // namespace

RowWork::RowWork(const LoopWork& work, int64_t rows, int64_t inner)
    : extents{work.lines / rows / inner, rows, inner, work.terms} {
  IndexPool& indices = kernel.graph.indices();
  for (const int64_t extent : extents) variables.push_back(indices.NewVariable(extent));
  variables.push_back(indices.NewVariable(rows));
  const Index line = (variables[kOuter] * rows + variables[kRow]) * inner + variables[kInner];
  Transcribe(*work.kernel, kernel, std::array{line, variables[kTerm]}, [&](MemoryAccess& access) {
    access.array = (access.is_store ? work.outputs : work.inputs)[access.array];
  });
}

std::optional<Index> LayerOf(const RowWork& work, const MemoryAccess& access, int64_t bytes,
                             int64_t stride) {
  const Graph& graph = work.kernel.graph;
  const int64_t width = ByteWidth(access.type);
  const int64_t layer_bytes = stride * work.extents[RowWork::kRow];
  if (stride % width != 0 || bytes % layer_bytes != 0) return std::nullopt;
  const Index rest = access.index - work.variables[RowWork::kRow] * (stride / width);
  if (Mentions(graph.indices(), rest, RowWork::kRow)) return std::nullopt;
  // What is inside the array for the first row and for the last is inside the row for all.
  if (bytes == layer_bytes && (graph[access.guard].variables & OnlyVariable(RowWork::kRow)) == 0)
    return 0;

  const int64_t layer_size = layer_bytes / width;
  Index layer;
  for (const auto& [atom, coefficient] : rest.terms) {
    if (coefficient % layer_size == 0) layer.terms.push_back({atom, coefficient / layer_size});
  }
  const Range range = graph.indices().RangeOf(rest - layer * layer_size);
  layer.constant = FloorDiv(range.low, layer_size);
  if (range.high - layer.constant * layer_size >= stride / width) return std::nullopt;
  return layer;
}

std::vector<LoopRows> FindRows(const LoopExcerpt& loop) {
  std::vector<LoopRows> divisions;
  int tried = 0;
  for (const Guess& guess : Guesses(loop)) {
    if (!divisions.empty() && divisions.back().count == guess.count) continue;
    if (++tried > kMaxGuesses || divisions.size() == kMaxDivisions) break;
    if (std::optional<LoopRows> rows = RowProver(loop, guess.count).Prove(guess))
      divisions.push_back(*std::move(rows));
  }
  LoopRows& whole = divisions.emplace_back(LoopRows{1, Dims(loop.arrays.size())});
  for (const LoopWork& work : loop.work) whole.work.emplace_back(work, 1, work.lines);
  return divisions;
}

}  // namespace hlod::plan
