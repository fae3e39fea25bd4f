// Sizes vectors, teams and blocks for elementwise kernels and reductions.
#include "compiler/plan/kernels/tiling.h"

#include <algorithm>
#include <optional>
#include <set>

#include "compiler/plan/kernels/sliding.h"
#include "compiler/plan/kernels/traffic.h"
#include "compiler/timing/kernel_work.h"

namespace hlod::plan {
namespace {

constexpr int64_t kBlockThreads = 256;
constexpr int64_t kMaxVector = 8;
// Bounds the code in a thread's straight line, for the sake of compile time and registers.
constexpr int64_t kMaxUnrolledInstructions = 1200;
// How many loaded elements a thread can hold from one reduction to the next without spilling.
constexpr int64_t kMaxHeldElements = 32;
// A kernel may declare 48 KiB. This leaves room for its small arrays.
constexpr int64_t kStaticSharedBytes = 40 << 10;
// A first choice has to be beaten by more than the model may be wrong.
constexpr double kMargin = 0.9;

// Of one set of the results of all reductions.
int64_t TotalBytes(const Kernel& kernel) {
  int64_t bytes = 0;
  for (const Reduction& reduction : kernel.reductions) {
    for (const NodeId result : reduction.results) bytes += ByteWidth(kernel.graph[result].type);
  }
  return bytes;
}

struct Access {
  const Index* index;
  Type type;
};

// The loads and stores that touch a good share of the iteration space's size in memory.
std::vector<Access> LargeAccesses(const Kernel& kernel, int64_t points) {
  std::vector<Access> accesses;
  const auto add = [&](const Index& index, Type type) {
    const Range range = kernel.graph.indices().RangeOf(index);
    if (range.high - range.low >= points / 8) accesses.push_back({&index, type});
  };
  for (const NodeId id : Loads(kernel)) add(kernel.graph[id].index, kernel.graph[id].type);
  for (const Store& store : kernel.stores) add(store.index, kernel.graph[store.value].type);
  return accesses;
}

int64_t Dividing(int64_t vector, int64_t length) { return std::gcd(vector, length); }

// Into how many parts to cut a vector so that the small arrays beside it, such as f32 gains for
// bf16 rows, take one load for each. Otherwise each of their loads would use only part of every
// sector.
int64_t PartsOfVector(const Kernel& kernel, int64_t vector, int64_t variable) {
  int64_t parts = 1;
  for (const NodeId id : Loads(kernel)) {
    const Node& load = kernel.graph[id];
    if (Stride(kernel.graph, load.index, variable) == 1)
      parts = std::max(parts, vector * ByteWidth(load.type) / 16);
  }
  return parts;
}

// The direction in which a load is contiguous: every `width`th element, for `height` steps.
struct Grain {
  int64_t width;
  int64_t height;

  bool operator==(const Grain&) const = default;
};

std::optional<Grain> CrossGrain(const Graph& graph, const Node& load, int64_t elements) {
  constexpr int64_t kMinSide = 12;
  const IndexPool& indices = graph.indices();
  const Range range = indices.RangeOf(load.index);
  if (range.high - range.low < elements / 4 || std::abs(Stride(graph, load.index, 0)) < kMinSide)
    return std::nullopt;
  const auto sole_atom = [&](const Index& index) {
    const bool is_atom =
        index.terms.size() == 1 && index.terms[0].coefficient == 1 && index.constant == 0;
    return is_atom ? &indices.atoms()[index.terms[0].atom] : nullptr;
  };
  for (const auto& [id, coefficient] : load.index.terms) {
    const Atom& digit = indices.atoms()[id];
    const Atom* quotient = digit.kind == Atom::kRemainder ? sole_atom(digit.dividend) : &digit;
    if (std::abs(coefficient) != 1 || quotient == nullptr || quotient->kind != Atom::kQuotient)
      continue;
    const Atom* variable = sole_atom(quotient->dividend);
    const Grain grain{quotient->operand, digit.range.high + 1};
    if (variable != nullptr && variable->kind == Atom::kVariable && grain.width >= kMinSide &&
        grain.height >= kMinSide && elements % (grain.width * grain.height) == 0) {
      return grain;
    }
  }
  return std::nullopt;
}

bool TileTranspose(Kernel& kernel, int64_t elements, int64_t vector) {
  // A tile of 32 by 32 words takes a little over 4 KiB, and a block may declare 48.
  constexpr int64_t kMaxWords = 10;
  std::optional<Grain> grain;
  int64_t words = 0;
  for (const NodeId id : Loads(kernel)) {
    const Node& load = kernel.graph[id];
    const std::optional<Grain> own = CrossGrain(kernel.graph, load, elements);
    const int64_t size = CeilDiv(ByteWidth(load.type), 4);
    if (!own || (grain && own != grain) || words + size > kMaxWords) continue;
    grain = own;
    words += size;
    kernel.transposed.push_back(id);
  }
  if (!grain) return false;
  vector =
      Dividing(Dividing(std::min<int64_t>(vector, 4 * words > kMaxWords ? 4 : 8), grain->width),
               grain->height);
  const int64_t side = vector == 8 ? 64 : 32;
  const int64_t slabs = elements / (grain->width * grain->height);
  kernel.schedule = TransposeSchedule{slabs, grain->height, grain->width, side, vector};
  kernel.threads = std::min(kBlockThreads, side * side / vector / 2);
  kernel.blocks = slabs * CeilDiv(grain->height, side) * CeilDiv(grain->width, side);
  return true;
}

void TileVectors(Kernel& kernel, int64_t elements, int64_t each, int64_t unroll,
                 const Target& target) {
  const int64_t rest = elements % (unroll == 1 ? each : each * BlockThreads(target));
  const int64_t threads = (elements - rest) / each + rest;
  kernel.schedule = ElementwiseSchedule{elements, each / unroll, unroll};
  kernel.threads = std::min(BlockThreads(target), threads);
  kernel.blocks = CeilDiv(threads, kernel.threads);
}

// Where loads are strided or gathered, a shorter vector keeps a warp's closer together. And a
// thread that takes a whole short row knows which part of a stack each of its elements is from.
void ReconsiderVector(Kernel& kernel, int64_t elements, int64_t vector, const Target& target) {
  constexpr int64_t kShortRow = 12;
  const std::vector<Atom>& atoms = kernel.graph.indices().atoms();
  const auto is_odd = [&](const Access& access) {
    return access.index->terms.size() > 1 || Stride(kernel.graph, *access.index, 0) != 1;
  };
  if (atoms.size() == 1 && std::ranges::none_of(LargeAccesses(kernel, elements), is_odd)) return;
  const timing::Time first =
      TimeOf(timing::WorkOf(kernel, {elements}, target), timing::RatesOf(target));
  if (first.limit != launch::Estimate::CACHE && first.limit != launch::Estimate::INSTRUCTIONS)
    return;

  std::set<int64_t> lengths = {1, vector / 2};
  for (const Atom& atom : atoms) {
    if (atom.kind == Atom::kRemainder && atom.operand <= kShortRow &&
        elements % atom.operand == 0 &&
        atom.operand * timing::PointInstructions(kernel) <= kShortRow * kMaxUnrolledInstructions) {
      lengths.insert(atom.operand);
    }
  }
  const ElementwiseSchedule usual = std::get<ElementwiseSchedule>(kernel.schedule);
  std::pair best(vector, usual.unroll);
  double least = kMargin * first.us;
  for (const int64_t length : lengths) {
    TileVectors(kernel, elements, length, 1, target);
    const timing::Work work = timing::WorkOf(kernel, {elements}, target);
    const double us = TimeOf(work, timing::RatesOf(target)).us;
    if (us >= least || work.instructions * length > kMaxUnrolledInstructions * elements) continue;
    least = us;
    best = {length, 1};
  }
  TileVectors(kernel, elements, best.first, best.second, target);
}

int64_t TeamFor(int64_t threads) {
  return threads <= kWarpSize ? PowerOfTwoAtLeast(threads) : RoundUp(threads, kWarpSize);
}

// Holds the whole row in the team's registers, if they suffice.
std::optional<RowSchedule> HoldRow(RowSchedule rows, int64_t max_unroll, int64_t preferred_unroll,
                                   const Target& target) {
  const int64_t vectors = std::max<int64_t>(rows.terms / rows.vector, 1);
  // Ragged edges take a thread for each element. A lone row has no index to guard spare teams with.
  int64_t least_team = rows.terms % rows.vector != 0 ? rows.vector : 1;
  if (rows.band > 0 || rows.results == 1) least_team = kWarpSize;
  std::optional<RowSchedule> best;
  double least_waste = 0;
  for (rows.unroll = 1; rows.unroll <= max_unroll; ++rows.unroll) {
    rows.team = TeamFor(std::max(CeilDiv(vectors, rows.unroll), least_team));
    const double waste =
        1.0 * rows.team * rows.unroll / vectors + 0.1 * std::abs(rows.unroll - preferred_unroll);
    if (rows.team > target.max_threads_per_block || (best && waste >= least_waste)) continue;
    best = rows;
    least_waste = waste;
  }
  return best;
}

// A row that is too long for registers waits in shared memory between passes, as far as it fits.
// Where several rows fit a multiprocessor, it loads one while it works on another.
void HoldInSharedMemory(Kernel& kernel, RowSchedule& rows, const std::vector<NodeId>& loads,
                        const Target& target) {
  constexpr int64_t kForTotals = 4 << 10;
  const std::vector<int> depths = ReductionDepths(kernel);
  const int64_t vectors = rows.terms / rows.vector;
  const auto bytes_for = [&](int64_t element_bytes) {
    return RoundUp(vectors, rows.team * rows.unroll) * rows.vector * element_bytes;
  };
  int64_t element_bytes = 0;
  for (const NodeId id : loads) {
    const int64_t with_it = element_bytes + ByteWidth(kernel.graph[id].type);
    if (depths[id] > 0 || bytes_for(with_it) > target.shared_bytes_per_block - kForTotals) continue;
    kernel.held.push_back(id);
    element_bytes = with_it;
  }
  if (kernel.held.size() == loads.size()) rows.unroll = 1;
  const int64_t sharing =
      target.shared_bytes_per_block / (rows.terms * element_bytes + 2 * kForTotals);
  if (!kernel.held.empty() && rows.results > target.multiprocessors)
    rows.team = std::max(rows.team / std::clamp<int64_t>(PowerOfTwoAtMost(sharing), 1, 4),
                         int64_t{kWarpSize});
  kernel.dynamic_shared_bytes = bytes_for(element_bytes);
}

// If `rows` has a team, that is kept where its registers hold a row.
void TileRows(Kernel& kernel, RowSchedule rows, const Target& target) {
  const int64_t points = rows.results * rows.terms;
  const bool is_small = points < target.resident_threads();
  rows.vector = VectorLength(kernel, points, target);
  const int64_t parts = PartsOfVector(kernel, rows.vector, 1);
  rows.vector /= parts;
  const int64_t whole_vector = rows.vector;
  // Skipping to each row's first aligned element pays only in long rows.
  if (rows.band > 0 || rows.terms < 128 * rows.vector)
    rows.vector = Dividing(rows.vector, rows.terms);
  if (rows.band > 0 && rows.terms > target.max_threads_per_block)
    rows.vector = std::max(rows.vector, Dividing(4, rows.terms));

  std::vector<NodeId> row_loads = Loads(kernel);
  std::erase_if(row_loads, [&](NodeId id) {
    const VariableSet variables = kernel.graph[id].variables;
    return (variables & OnlyVariable(1)) == 0 ||
           (rows.results > 1 && (variables & OnlyVariable(0)) == 0);
  });
  const int64_t loads = std::ssize(row_loads);
  const int64_t by_registers = kMaxHeldElements / rows.vector / std::max<int64_t>(loads, 1);
  const int64_t by_code =
      kMaxUnrolledInstructions / rows.vector / timing::PointInstructions(kernel);
  const int64_t max_unroll = std::clamp<int64_t>(std::min(by_registers, by_code), 1, 8);
  // Two loads in flight for each thread keep the memory busy.
  int64_t preferred_unroll = (is_small || loads > 1 ? 1 : 2) * parts;
  // A row that cuts its vectors short makes up for that with more of them, down to one warp a row.
  if (rows.band == 0 && rows.vector < whole_vector) {
    preferred_unroll = std::clamp(CeilDiv(rows.terms / rows.vector, kWarpSize), preferred_unroll,
                                  preferred_unroll * whole_vector / rows.vector);
  }
  const bool revisits = RevisitsTerms(kernel);
  const bool is_short = rows.terms / rows.vector <= 2 * BlockThreads(target);
  std::optional<RowSchedule> held;
  rows.unroll = rows.team > 0 ? CeilDiv(rows.terms / rows.vector, rows.team) : 0;
  if (rows.team > 0 && rows.unroll <= std::min(by_registers, by_code)) {
    held = rows;
  } else if (revisits || is_short || rows.band > 0) {
    held = HoldRow(rows, max_unroll, preferred_unroll, target);
  }
  if (held) {
    rows = *held;
  } else {
    const bool rows_are_few = revisits || rows.results < 4 * target.multiprocessors;
    rows.team = rows_are_few ? target.max_threads_per_block : BlockThreads(target);
    rows.unroll = std::min(max_unroll, preferred_unroll);
    if (revisits) HoldInSharedMemory(kernel, rows, row_loads, target);
  }

  // Few sizes of block serve the last step of every long reduction.
  if (rows.results == 1 && rows.band == 0 && rows.terms > kWarpSize / 2 && held &&
      rows.unroll == 1) {
    rows.team =
        rows.team <= BlockThreads(target) ? BlockThreads(target) : target.max_threads_per_block;
  }

  int64_t teams =
      std::clamp<int64_t>(BlockThreads(target) / rows.team, 1, PowerOfTwoAtLeast(rows.results));
  if (!kernel.held.empty()) teams = 1;
  if (rows.band > 0) {
    // Teams pool a row of totals in shared memory.
    const bool totals_fit =
        rows.team * rows.unroll * rows.vector * TotalBytes(kernel) <= kStaticSharedBytes;
    teams = totals_fit ? std::gcd(rows.band, PowerOfTwoAtMost(teams)) : 1;
  }
  teams = std::max(teams, kWarpSize / rows.team);
  kernel.schedule = rows;
  kernel.threads = teams * rows.team;
  kernel.blocks = CeilDiv(rows.results, rows.band > 0 ? rows.band : teams);
}

// Results share a team if they are the few coordinates of one thing, or if they all read the same
// terms, as in a sum over pairs. Either way, much of their work is the same.
bool TileRowsTogether(Kernel& kernel, const Axis& axis, const Target& target) {
  constexpr int64_t kMaxTotals = 64;  // In bytes.

  RowSchedule rows{.results = axis.lines(), .terms = axis.along, .vector = 1, .unroll = 1};
  if (!IsLongRow(axis)) return false;
  const auto fits = [&](int64_t together) {
    return rows.results % together == 0 && together * TotalBytes(kernel) <= kMaxTotals &&
           together * timing::PointInstructions(kernel) <= kMaxUnrolledInstructions;
  };
  if (fits(axis.inner)) rows.together = axis.inner;
  if (LargeAccesses(kernel, axis.elements()).empty()) {
    while (rows.together < 4 * axis.inner && fits(2 * rows.together) &&
           rows.results / rows.together >= 16 * target.multiprocessors) {
      rows.together *= 2;
    }
  }
  if (rows.together == 1 && axis.inner == 1) return false;

  const int64_t teams = rows.results / rows.together;
  rows.team = std::clamp<int64_t>(
      PowerOfTwoAtLeast(std::min(target.resident_threads() / 8 / teams, rows.terms / 8)), kWarpSize,
      BlockThreads(target));
  rows.unroll = rows.together > axis.inner ? 1 : 2;
  kernel.schedule = rows;
  const int64_t in_block = std::min(BlockThreads(target) / rows.team, PowerOfTwoAtLeast(teams));
  kernel.threads = in_block * rows.team;
  kernel.blocks = CeilDiv(teams, in_block);
  return true;
}

void TileColumns(Kernel& kernel, int64_t results, int64_t terms, const Target& target) {
  ColumnSchedule columns{results, terms};
  const int64_t total_bytes = TotalBytes(kernel);
  // Results are neighbours only up to the end of a row of the array.
  int64_t run = results;
  for (const Access& access : LargeAccesses(kernel, results * terms)) {
    if (Stride(kernel.graph, *access.index, 0) == 1)
      run = std::gcd(run, Stride(kernel.graph, *access.index, 1));
  }
  columns.vector = Dividing(VectorLength(kernel, results * terms, target), run);
  while (columns.vector > 1 && columns.vector * total_bytes > 128) columns.vector /= 2;

  // Threads share a result's terms until the GPU is full, as long as each has a few.
  const int64_t vectors = results / columns.vector;
  const int64_t wanted = std::min(CeilDiv(target.resident_threads(), vectors), CeilDiv(terms, 4));
  const bool totals_fit = BlockThreads(target) * columns.vector * total_bytes <= kStaticSharedBytes;
  columns.depth =
      totals_fit ? std::min<int64_t>(PowerOfTwoAtLeast(wanted), BlockThreads(target) / 8) : 1;
  columns.lanes = std::min(vectors, BlockThreads(target) / columns.depth);
  const int64_t streams = std::max<int64_t>(std::ssize(LargeAccesses(kernel, results * terms)), 1);
  const int64_t by_code = std::max<int64_t>(
      kMaxUnrolledInstructions / columns.vector / timing::PointInstructions(kernel), 1);
  columns.unroll = std::min({std::max<int64_t>(4 / streams, 1), by_code,
                             PowerOfTwoAtLeast(CeilDiv(terms, columns.depth))});
  kernel.schedule = columns;
  kernel.threads = columns.lanes * columns.depth;
  kernel.blocks = CeilDiv(vectors, columns.lanes);
}

void TileOneWay(Kernel& kernel, int64_t results, int64_t terms, bool as_columns,
                const Target& target) {
  if (as_columns) return TileColumns(kernel, results, terms, target);
  TileRows(kernel, {.results = results, .terms = terms}, target);
}

// Some arrays lie along the results and others along the terms. A thread takes a vector of each,
// and a warp a patch that is whole sectors both ways.
void TileCrosswise(Kernel& kernel, int64_t results, int64_t terms, int64_t vector,
                   const Target& target) {
  constexpr int64_t kLanes = 8;
  ColumnSchedule columns{results, terms, kLanes};
  columns.run = VectorLength(kernel, results * terms, target);
  columns.vector = Dividing(std::min(vector, columns.run), results);
  const int64_t by_code = kMaxUnrolledInstructions / timing::PointInstructions(kernel);
  while (columns.vector > 1 && columns.vector * columns.run > std::min(by_code, kMaxHeldElements))
    columns.vector /= 2;
  columns.unroll = columns.vector == 1 && 2 * columns.run <= by_code ? 2 : 1;
  const int64_t vectors = results / columns.vector;
  const int64_t most_threads = std::min<int64_t>(
      target.max_threads_per_block / 2, kStaticSharedBytes / (columns.vector * TotalBytes(kernel)));
  const int64_t wanted =
      std::min(CeilDiv(target.resident_threads() / 4, vectors), CeilDiv(terms, 2 * columns.run));
  columns.depth = std::min(PowerOfTwoAtLeast(std::max(wanted, kWarpSize / kLanes)),
                           PowerOfTwoAtMost(most_threads / kLanes));
  kernel.schedule = columns;
  kernel.threads = columns.lanes * columns.depth;
  kernel.blocks = CeilDiv(vectors, columns.lanes);
}

// The ways of tiling a reduction that may be better than the first choice.
std::vector<Kernel> Alternatives(const Kernel& kernel, int64_t results, int64_t terms,
                                 bool has_columns, const Target& target) {
  std::vector<Kernel> tilings;
  const int64_t points = results * terms;
  if (results == 1 || points < target.resident_threads()) return tilings;
  const std::vector<Access> large = LargeAccesses(kernel, points);
  const auto lies_only_along = [&](int64_t variable) {
    return std::ranges::any_of(large, [&](const Access& access) {
      return std::abs(Stride(kernel.graph, *access.index, variable)) == 1 &&
             std::abs(Stride(kernel.graph, *access.index, 1 - variable)) > 1;
    });
  };
  if (large.empty()) {
    if (std::optional<Kernel> window = AsSlidingWindow(kernel, results, terms, target))
      tilings.push_back(*std::move(window));
  } else if (lies_only_along(0) == lies_only_along(1)) {
    TileOneWay(tilings.emplace_back(kernel), results, terms, !has_columns, target);
    if (!lies_only_along(0)) return tilings;
    for (const int64_t vector : {kMaxVector, int64_t{1}})
      TileCrosswise(tilings.emplace_back(kernel), results, terms, vector, target);
  } else if (!has_columns && terms % VectorLength(kernel, points, target) != 0 &&
             terms <= kMaxHeldElements * kWarpSize) {
    // Without whole vectors, a small team has more loads in flight for each exchange of totals.
    const int64_t team = std::clamp<int64_t>(
        PowerOfTwoAtLeast(CeilDiv(terms, kMaxHeldElements / 2)), kMaxVector, kWarpSize);
    TileRows(tilings.emplace_back(kernel), {.results = results, .terms = terms, .team = team},
             target);
  }
  return tilings;
}

}  // namespace

int64_t BlockThreads(const Target& target) {
  return std::min<int64_t>(kBlockThreads, target.max_threads_per_block);
}

int64_t ContiguousBytes(const Kernel& kernel, int64_t points, int64_t variable) {
  int64_t bytes = 0;
  for (const auto& [index, type] : LargeAccesses(kernel, points)) {
    if (std::abs(Stride(kernel.graph, *index, variable)) == 1) bytes += ByteWidth(type);
  }
  return bytes;
}

int64_t VectorLength(const Kernel& kernel, int64_t points, const Target& target) {
  int64_t widest = 1;
  for (const Access& access : LargeAccesses(kernel, points)) {
    widest = std::max<int64_t>(widest, ByteWidth(access.type));
  }
  int64_t vector = points < target.resident_threads() ? 1 : std::min(kMaxVector, 16 / widest);
  const int64_t cost = timing::PointInstructions(kernel);
  while (vector > 1 && vector * cost > kMaxUnrolledInstructions) vector /= 2;
  return vector;
}

bool WantsTranspose(const Kernel& kernel, int64_t elements) {
  return std::ranges::any_of(Loads(kernel), [&](NodeId id) {
    return CrossGrain(kernel.graph, kernel.graph[id], elements).has_value();
  });
}

void TileElementwise(Kernel& kernel, int64_t elements, const Target& target) {
  int64_t vector = VectorLength(kernel, elements, target);
  const auto is_scattered = [&](const Store& store) {
    return !store.combiner.results.empty() || std::abs(Stride(kernel.graph, store.index, 0)) > 1;
  };
  if (std::ranges::any_of(kernel.stores, is_scattered)) {
    vector = 1;
  } else if (TileTranspose(kernel, elements, vector)) {
    return;
  }
  TileVectors(kernel, elements, vector, PartsOfVector(kernel, vector, 0), target);
  if (vector > 1) ReconsiderVector(kernel, elements, vector, target);
}

bool CanReduceAcross(int64_t terms, const Target& target) {
  return terms >= kMaxVector * kWarpSize &&
         terms <= target.max_threads_per_block * Dividing(4, terms);
}

void TileReduction(Kernel& kernel, const Axis& axis, int64_t band, const Target& target) {
  const int64_t results = axis.lines();
  const int64_t points = axis.elements();
  if (band > 0)
    return TileRows(kernel, {.results = results, .terms = axis.along, .band = band}, target);
  // Windows overlap, so their array is small beside the terms. One that is contiguous both ways
  // needs only a thread for each result, if there are enough of them.
  const auto slides = [&](const Access& access) {
    const int64_t along_terms = std::abs(Stride(kernel.graph, *access.index, 1));
    return Stride(kernel.graph, *access.index, 0) == 1 &&
           (along_terms > 1 || (along_terms == 1 && results >= target.resident_threads()));
  };
  const bool is_sliding = LargeAccesses(kernel, points).empty() &&
                          std::ranges::any_of(LargeAccesses(kernel, results), slides);
  const bool has_columns = results > 1 && (is_sliding || ContiguousBytes(kernel, points, 0) >
                                                             ContiguousBytes(kernel, points, 1));
  std::vector<Kernel> alternatives = Alternatives(kernel, results, axis.along, has_columns, target);
  if (!TileRowsTogether(kernel, axis, target))
    TileOneWay(kernel, results, axis.along, has_columns, target);
  if (alternatives.empty()) return;

  const auto time = [&](const Kernel& tiled) {
    return timing::KernelUs(tiled, {results, axis.along}, target);
  };
  double least = kMargin * time(kernel);
  for (Kernel& alternative : alternatives) {
    if (const double us = time(alternative); us < least) {
      least = us;
      kernel = std::move(alternative);
    }
  }
}

}  // namespace hlod::plan
