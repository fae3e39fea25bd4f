// Sees what one warp touches in two steps, and multiplies that by the number of such steps.
#include "compiler/timing/accesses.h"

#include <algorithm>
#include <numeric>

namespace hlod::timing {
namespace {

constexpr int64_t kRequestBytes = 16;

// The pieces of `bytes` in which the first `count` points of the sample lie, at every `stride`th.
Dims Pieces(const Dims& values, const std::vector<bool>& holds, Type type, int64_t bytes,
            int64_t count, int64_t stride = 1) {
  Dims pieces;
  for (int64_t i = 0; i < count; i += stride) {
    if (holds[i]) pieces.push_back(FloorDiv(values[i] * ByteWidth(type), bytes));
  }
  return pieces;
}

double Share(const std::vector<bool>& holds, int64_t first, int64_t count) {
  return 1.0 * std::count(holds.begin() + first, holds.begin() + first + count, true) / count;
}

}  // namespace

double AccessCounter::Add(const Access& access) {
  const Dims values = sample_.Values(*access.index);
  const auto [known, is_new] = bundle_numbers_.try_emplace(
      {access.array, *access.index - access.index->constant, access.guard}, bundles_.size());
  if (is_new) bundles_.push_back({access, values, sample_.MayHold(access.guard)});
  Bundle& bundle = bundles_[known->second];
  const double all_over = Share(bundle.holds, Sample::kFirstSpread, Sample::kSpread);
  if (is_new) {
    // A guard may part the lanes of a warp, or hold for all of them in a share of the space.
    const double in_warp = Share(bundle.holds, 0, Sample::kEnds);
    if (in_warp == 0 || in_warp == 1) {
      bundle.share = all_over;
      std::fill_n(bundle.holds.begin(), Sample::kFirstSpread, true);
    }
  }
  // The elements whose guards the code generator finds to be false are the same in every lane.
  const bool is_settled =
      Share(bundle.holds, Sample::kFirstOfVector, sweep_.vector) > 0 && all_over <= 0.5;
  const int64_t run = sample_.RunLength(*access.index);
  for (int64_t i = 0; i < sweep_.vector; ++i) {
    const int64_t point = Sample::kFirstOfVector + i;
    // Runs have nothing to do with each other.
    if (bundle.holds[point] || !is_settled)
      bundle.elements.push_back(values[point] + (i / run << 40));
  }
  if (access.array >= 0) AddToStream(bundle, *access.index, values);
  return all_over;
}

void AccessCounter::AddToStream(const Bundle& bundle, const Index& index, const Dims& values) {
  const IndexPool& indices = graph_.indices();
  const VariableSet variables = indices.VariablesOf(index);
  const Type type = bundle.first.type;
  const int64_t width = ByteWidth(type);
  Stream& stream = streams_[{bundle.first.array, variables}];
  const auto add = [&](Dims& sectors, int64_t count) {
    std::ranges::copy(Pieces(values, bundle.holds, type, kSectorBytes, count),
                      back_inserter(sectors));
  };
  add(stream.first_sectors, Sample::kEnds);
  add(stream.both_sectors, 2 * Sample::kEnds);
  // Between the ends of a vector there may be more sectors.
  const double between =
      std::min<double>(Sample::InVector(values),
                       FloorDiv(std::abs(values[1] - values[0]) * width, kSectorBytes) + 1) /
      2;
  stream.steps = std::max(stream.steps, sweep_.Steps(variables) * std::max(between, 1.0));
  stream.share = std::min(stream.share + bundle.share, 1.0);
  stream.writes |= bundle.first.writes;

  // What stays the same in a launch, such as the start of a slice, widens nothing.
  Index moving = index.constant;
  bool is_random = false;
  for (const Index::Term& term : index.terms) {
    const Atom& atom = indices.atoms()[term.atom];
    if (atom.variables == 0 && !sweep_.is_phase) continue;
    moving.terms.push_back(term);
    is_random |= atom.kind == Atom::kRuntime && atom.variables != 0;
  }
  const Range range = indices.RangeOf(moving);
  const Range reach = {range.low * width, (range.high + 1) * width};
  const Range known = stream.reach.value_or(reach);
  stream.reach = {std::min(known.low, reach.low), std::max(known.high, reach.high)};

  double asked = width;
  for (size_t v = 0; v < extents_.size(); ++v) {
    if ((variables & OnlyVariable(v)) != 0) asked *= extents_[v];
  }
  const double span = reach.high - reach.low;
  stream.asked += std::min(asked, span);
  const std::span spread = std::span(values).subspan(Sample::kFirstSpread, Sample::kSpread);
  const bool goes_on = std::ranges::adjacent_find(spread, std::greater_equal()) == spread.end() ||
                       std::ranges::adjacent_find(spread, std::less_equal()) == spread.end();
  stream.returns |=
      is_random || (!goes_on && asked * bundle.share > 2 * span && sweep_.repeats_late);
}

int64_t AccessCounter::Requests(const Bundle& bundle) const {
  // Only what is aligned in every lane and every row can be merged.
  int64_t alignment = kRequestBytes / ByteWidth(bundle.first.type);
  for (int64_t i = 0; i < 2 * Sample::kEnds; i += 2)
    alignment = std::gcd(alignment, bundle.values[i] - bundle.values[0]);
  for (const Index::Term& term : bundle.first.index->terms) {
    const Atom& atom = graph_.indices().atoms()[term.atom];
    const bool is_row = std::abs(term.coefficient) > kWarpSize && !sweep_.aligns_rows;
    if (is_row || atom.kind == Atom::kRuntime) alignment = std::gcd(alignment, term.coefficient);
  }
  const int64_t run = sample_.RunLength(*bundle.first.index);
  if (run < sweep_.vector) alignment = std::gcd(alignment, run);
  Dims elements = bundle.elements;
  std::ranges::sort(elements);
  elements.erase(std::ranges::unique(elements).begin(), elements.end());
  int64_t requests = 0;
  for (size_t i = 0; i < elements.size(); ++requests) {
    int64_t length = std::gcd(alignment, elements[i]);
    while (i + length > elements.size() || elements[i + length - 1] != elements[i] + length - 1)
      length /= 2;
    i += length;
  }
  return requests;
}

double AccessCounter::CountBundle(const Bundle& bundle, const Rates& rates, Work& work,
                                  ThreadWork& thread) const {
  const Access& access = bundle.first;
  const double steps = sweep_.Steps(graph_.indices().VariablesOf(*access.index));
  const int64_t requests = Requests(bundle);
  thread.instructions += steps * (requests + 1);  // And the address.
  const double warp_requests = sweep_.threads / kWarpSize * steps * requests * bundle.share;
  if (access.array < 0) {
    work.request_cycles +=
        warp_requests * CeilDiv(Distinct(bundle.elements) * ByteWidth(access.type), 4 * requests);
    return 0;
  }
  const auto in_request = [&](int64_t bytes) {
    return Pieces(bundle.values, bundle.holds, access.type, bytes, Sample::kEnds, 2);
  };
  const double sectors = Distinct(in_request(kSectorBytes));
  work.sectors += warp_requests * sectors;
  work.request_cycles += warp_requests * Distinct(in_request(kLineBytes));

  if (access.atomic_operations > 0) {
    // Updates of one element take turns, and so do those of one line of the cache.
    const Dims elements = in_request(ByteWidth(access.type));
    const double turns = 1.0 * elements.size() / std::max<int64_t>(Distinct(elements), 1);
    const Range range = graph_.indices().RangeOf(*access.index);
    const double lines =
        FloorDiv((range.high - range.low) * ByteWidth(access.type), kLineBytes) + 1;
    double atomics = access.atomic_operations * warp_requests * sectors * turns;
    if (access.looks_first) {
      // Both signs have winners only in the first updates of a sector.
      work.cache_bytes += warp_requests * sectors * kSectorBytes;
      atomics += std::min(atomics, 2 * lines * kLineBytes / kSectorBytes);
    }
    work.atomic_cycles += atomics / std::min(lines, kAtomicsPerCycle * rates.multiprocessors);
    work.arrays[access.array].is_updated = true;
  }
  return warp_requests * sectors * kSectorBytes;
}

double AccessCounter::CountStream(const Stream& stream, const Rates& rates,
                                  Traffic& traffic) const {
  const double first = Distinct(stream.first_sectors);
  const double more = sweep_.next.step == 0 ? first : Distinct(stream.both_sectors) - first;
  const double steps = stream.steps * sweep_.warps;
  double bytes = sweep_.threads / kWarpSize / sweep_.warps * stream.share * kSectorBytes *
                 (first * std::min(steps, 1.0) + more * std::max(steps - 1, 0.0));
  const double span = stream.reach->high - stream.reach->low;
  if (!stream.writes && span <= kNearCacheBytes)
    bytes = std::min(bytes, span * rates.multiprocessors);

  const double asked = std::min(stream.asked, span);
  const double once = std::max(std::min(bytes, span), asked);
  traffic.needed += sweep_.is_phase ? once : asked;
  traffic.once += once;
  if (stream.returns) traffic.again += bytes;
  // What every trip of a loop reads stays in the L1 cache.
  return sweep_.is_phase && !stream.writes && span <= kNearCacheBytes ? 0 : bytes;
}

void AccessCounter::Finish(const Rates& rates, Work& work, ThreadWork& thread) {
  double asked = 0;
  for (const Bundle& bundle : bundles_) asked += CountBundle(bundle, rates, work, thread);
  double fetched = 0;
  for (const auto& [key, stream] : streams_)
    fetched += CountStream(stream, rates, work.arrays[key.first]);
  work.cache_bytes += fetched;
  if (asked > 0) thread.missed_share = std::min(fetched / asked, 1.0);
}

}  // namespace hlod::timing
