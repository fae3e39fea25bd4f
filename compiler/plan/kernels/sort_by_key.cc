// Chooses among a warp, a network, selection and radix passes, and builds their kernels.
#include "compiler/plan/kernels/sort_by_key.h"

#include <algorithm>
#include <numeric>

#include "compiler/plan/kernels/tiling.h"
#include "compiler/timing/kernel_work.h"

namespace hlod::plan {
namespace {

// A thread of a selection looks at this many bytes of keys at a time, unless they are costly.
constexpr int64_t kSelectBytes = 64;
constexpr int64_t kMaxUnrolledNodes = 640;
// The buffer of candidates is bounded by the shared memory that a kernel may declare.
constexpr int64_t kMinCandidates = 128;
constexpr int64_t kMaxCandidates = 2048;
// Of a warp's sort. Sorting a thread's items takes more for each, the more they are.
constexpr int64_t kMaxRounds = 64;
constexpr int64_t kUsualItems = 8;
// Fewer places for each thread would leave the counters most of a radix sort's work.
constexpr int64_t kMinRadixItems = 8;
constexpr int64_t kMaxScatterItems = 16;

int64_t CounterBytes(int64_t threads) {
  return (threads / kWarpSize + 1) * kRadixDigits * ByteWidth(Type::kS32);
}

// Every kernel here has the row and the place as its first variables.
class KeyedSortPlanner {
 public:
  KeyedSortPlanner(const Scope& scope, KeyedSort sort)
      : scope_(scope), target_(scope.target), sort_(std::move(sort)) {
    Graph graph;
    std::vector<NodeId> parts;
    parts.reserve(sort_.parts.size());
    for (const KeyedSort::Part& part : sort_.parts) parts.push_back(graph.Given(part.type, 0));
    std::vector<NodeId> words;
    for (const SortKey& word : sort_.key(graph, parts)) {
      words.push_back(word.node);
      key_bits_.push_back(word.bits);
    }
    const std::vector<NodeId> behind_key = graph.Reachable(words);
    for (size_t i = 0; i < parts.size(); ++i) {
      is_carried_.push_back(sort_.parts[i].result != kNoBuffer ||
                            std::ranges::binary_search(behind_key, parts[i]));
    }
  }

  DraftSequence Plan() && {
    if (key_bits_.size() > 1) AddRadixPasses();
    while (!is_done_) {
      if (TryAddWarpSort()) break;
      if (length() <= target_.max_threads_per_block / 4) {
        AddNetwork();
      } else if (sort_.kept <= std::min(length() / 4, kMaxCandidates / 2)) {
        AddSelection();
      } else if (!TryAddRadixSort()) {
        AddRadixPasses();
      }
    }
    return std::move(steps_);
  }

 private:
  int64_t rows() const { return sort_.axis.lines(); }
  int64_t length() const { return sort_.axis.along; }
  int64_t Passes(size_t word) const { return CeilDiv(key_bits_[word], kRadixBits); }

  std::vector<NodeId> Read(KernelBuilder& builder, const Index& place) const {
    std::vector<NodeId> parts;
    parts.reserve(sort_.parts.size());
    for (size_t i = 0; i < sort_.parts.size(); ++i) {
      parts.push_back(is_carried_[i] ? sort_.parts[i].read(builder, builder.variable(0), place)
                                     : builder.graph().Zero(sort_.parts[i].type));
    }
    return parts;
  }

  NodeId Key(KernelBuilder& builder, size_t word = 0) const {
    return sort_.key(builder.graph(), Read(builder, builder.variable(1)))[word].node;
  }

  // Stores at `rank` what `move` makes of each part that is needed.
  using Move = absl::FunctionRef<NodeId(size_t part)>;

  void StoreResults(KernelBuilder& builder, const Index& rank, Move move) {
    const Axis axis{sort_.axis.outer, sort_.result_length, sort_.axis.inner};
    const Index index = axis.Element(
        builder.variable(0), sort_.from_end ? axis.along - 1 - rank : rank, builder.indices());
    const NodeId exists = builder.graph().IsBelow(rank, axis.along);
    for (size_t i = 0; i < sort_.parts.size(); ++i) {
      if (sort_.parts[i].result != kNoBuffer)
        builder.AddStore(sort_.parts[i].result, index, move(i)).guard = exists;
    }
    is_done_ = true;
  }

  // The same into scratch memory, whose rows of `new_length` are then what remains to be sorted.
  void StoreForLater(KernelBuilder& builder, const Index& rank, int64_t new_length, Move move) {
    for (size_t i = 0; i < sort_.parts.size(); ++i) {
      if (!is_carried_[i]) continue;
      const Type type = sort_.parts[i].type;
      const BufferId buffer = scope_.draft.Temp(rows() * new_length * ByteWidth(type));
      builder.AddStore(buffer, builder.variable(0) * new_length + rank, move(i));
      sort_.parts[i].read = [=](KernelBuilder& reader, const Index& row, const Index& place) {
        return reader.Load(buffer, type, row * new_length + place);
      };
    }
    sort_.axis.along = new_length;
  }

  // Adds the parts to the terms of the kernel's reduction, and stores its results at `rank`.
  void Permute(KernelBuilder& builder, const Index& rank, bool is_last, int64_t new_length) {
    const std::vector<NodeId> parts = Read(builder, builder.variable(1));
    Reduction& reduction = builder.kernel().reductions[0];
    const auto move = [&](size_t part) {
      reduction.terms.push_back(parts[part]);
      return reduction.results.emplace_back(
          builder.graph().Given(sort_.parts[part].type, ~VariableSet{0}));
    };
    if (is_last) {
      StoreResults(builder, rank, move);
    } else {
      StoreForLater(builder, rank, new_length, move);
    }
  }

  // Sorts keys with their places, and then fetches the parts from those places.
  void AddNetwork() {
    KernelBuilder builder(scope_, {rows(), length()});
    Graph& graph = builder.graph();
    const std::vector<NodeId> terms = {Key(builder), graph.IndexValue(builder.variable(1))};
    std::vector<NodeId> p;
    for (const int i : {0, 1, 0, 1}) p.push_back(graph.Given(graph[terms[i]].type, 0));
    const NodeId is_tie = graph.Compare(Direction::kEq, p[0], p[2]);
    const NodeId is_earlier = graph.Compare(Direction::kLt, p[1], p[3]);
    const NodeId precedes =
        graph.Select(is_tie, is_earlier, graph.Compare(Direction::kLt, p[0], p[2]));
    const NodeId place =
        builder.AddReduction({{p, {precedes}}, terms}, terms, OnlyVariable(0) | OnlyVariable(1))
            .results[1];
    const std::vector<NodeId> parts = Read(builder, graph.RuntimeIndex(place, length() - 1));
    StoreResults(builder, builder.variable(1), [&](size_t part) { return parts[part]; });
    TileNetwork(builder.kernel(), sort_.axis, target_.max_threads_per_block, false, target_);
    steps_.push_back(std::move(builder).Finish());
  }

  // The vectors that a thread of a selection loads, and how many it can take at one time.
  std::pair<int64_t, int64_t> VectorAndUnroll() const {
    KernelBuilder builder(scope_, {rows(), length()});
    const NodeId key = Key(builder);
    builder.AddReduction({.terms = {key}}, {}, 0);
    const int64_t vector =
        std::gcd(VectorLength(builder.kernel(), rows() * length(), target_), length());
    const int64_t nodes = std::ssize(builder.graph().Reachable({&key, 1}));
    const int64_t elements =
        std::min(kSelectBytes / ByteWidth(builder.graph()[key].type), kMaxUnrolledNodes / nodes);
    return {vector, std::max<int64_t>(elements / vector, 1)};
  }

  // Long rows are better off with a threshold, and few rows with more threads.
  bool TryAddWarpSort() {
    const int64_t kept = sort_.kept;
    const int64_t places = PowerOfTwoAtLeast(length());
    const bool may_play = kept <= std::min(length() / 2, kMaxRounds);
    // Merging takes much code, which a small array does not repay.
    const bool may_merge = length() > 1 && places <= kUsualItems * kWarpSize &&
                           rows() * length() >= target_.resident_threads();
    if (key_bits_[0] > 32 || (!may_play && !may_merge)) return false;
    const auto [widest, max_unroll] = VectorAndUnroll();
    WarpSortSchedule plan{.rows = rows(), .length = length(), .kept = kept};
    plan.team =
        std::clamp<int64_t>(places / kUsualItems, std::min<int64_t>(places / 2, 4), kWarpSize);
    plan.items = std::min(places / plan.team, kept > kUsualItems ? 2 * kUsualItems : kUsualItems);
    plan.vector = std::gcd(widest, plan.items);
    plan.turns = CeilDiv(length(), plan.team * plan.items);
    plan.key_bits = key_bits_[0];
    const bool rows_are_many = rows() * plan.team >= target_.resident_threads() / 16;
    if (plan.turns > (rows_are_many ? target_.max_threads_per_block / 64 : 2) ||
        (plan.turns > 1 && kept > plan.items) || plan.items > widest * max_unroll) {
      return false;
    }

    const Dims extents = {rows(), length(), kept};
    KernelBuilder builder(scope_, extents);
    builder.AddReduction({.terms = {Key(builder)}}, {}, 0);
    Permute(builder, builder.variable(2), true, kept);
    Kernel& kernel = builder.kernel();
    kernel.threads = std::min(BlockThreads(target_), RoundUp(rows() * plan.team, kWarpSize));
    kernel.blocks = CeilDiv(rows() * plan.team, kernel.threads);
    const auto time = [&](bool merges) {
      plan.merges = merges ? 1 : 0;
      kernel.schedule = plan;
      return timing::KernelUs(kernel, extents, target_);
    };
    plan.merges = !may_play || (may_merge && time(true) < time(false)) ? 1 : 0;
    kernel.schedule = plan;
    steps_.push_back(std::move(builder).Finish());
    return true;
  }

  // If the rows cannot fill the GPU, it selects from pieces, whose winners remain to be sorted.
  void AddSelection() {
    const auto [vector, max_unroll] = VectorAndUnroll();
    SelectSchedule select{.length = length(), .kept = sort_.kept, .vector = vector};
    select.capacity =
        std::clamp(PowerOfTwoAtLeast(4 * select.kept), kMinCandidates, kMaxCandidates);
    // Enough for two turns, and for a comparison each in the network that sorts the candidates.
    const int64_t useful =
        std::max(PowerOfTwoAtLeast(length() / (2 * vector * max_unroll)), select.capacity / 2);
    const int64_t threads =
        std::min<int64_t>(useful, std::max(target_.max_threads_per_block / 2, kWarpSize));
    select.unroll = std::min(max_unroll, CeilDiv(length(), threads * vector));
    const int64_t turn = threads * vector * select.unroll;
    const int64_t pieces =
        std::min(2 * target_.multiprocessors / rows(), length() / std::max(turn, 8 * select.kept));
    select.turns = CeilDiv(length(), turn * (pieces < 3 ? 1 : pieces));
    while ((length() - 1) % (select.turns * turn) + 1 < select.kept) ++select.turns;
    select.pieces = CeilDiv(length(), select.turns * turn);

    const int64_t ranks = select.pieces * select.kept;
    KernelBuilder builder(scope_, {rows(), length(), ranks});
    builder.AddReduction({.terms = {Key(builder)}}, {}, 0);
    Permute(builder, builder.variable(2), select.pieces == 1, ranks);
    Kernel& kernel = builder.kernel();
    kernel.schedule = select;
    kernel.threads = threads;
    kernel.blocks = rows() * select.pieces;
    steps_.push_back(std::move(builder).Finish());
  }

  bool TryAddRadixSort() {
    const int64_t threads = std::min<int64_t>(RoundUp(CeilDiv(length(), kMinRadixItems), kWarpSize),
                                              target_.max_threads_per_block);
    const int64_t items = RoundUp(CeilDiv(length(), threads), kRadixUnroll);
    const int64_t shared_bytes =
        CounterBytes(threads) + threads * items * RadixSortSchedule::kBytesPerPlace;
    if (shared_bytes > target_.shared_bytes_per_block) return false;

    KernelBuilder builder(scope_, {rows(), length()});
    builder.AddReduction({.terms = {Key(builder)}}, {}, 0);
    Permute(builder, builder.variable(1), true, length());
    Kernel& kernel = builder.kernel();
    kernel.schedule = RadixSortSchedule{length(), items, Passes(0)};
    kernel.threads = threads;
    kernel.blocks = rows();
    kernel.dynamic_shared_bytes = shared_bytes;
    steps_.push_back(std::move(builder).Finish());
    return true;
  }

  void AddRadixPasses() {
    int64_t bytes = RadixScatterSchedule::kBytesPerPlace;
    for (size_t i = 0; i < sort_.parts.size(); ++i)
      bytes += is_carried_[i] ? ByteWidth(sort_.parts[i].type) : 0;
    const auto shared_bytes = [&](int64_t threads, int64_t items) {
      return CounterBytes(threads) + kRadixDigits * ByteWidth(Type::kS32) + threads * items * bytes;
    };
    const int64_t limit = target_.shared_bytes_per_block;
    int64_t threads = target_.max_threads_per_block;
    while (threads > kWarpSize && shared_bytes(threads, kRadixUnroll) > limit) threads /= 2;

    // Every block reads all of its row's counts, so there are no more than fill the GPU.
    const int64_t wanted = std::max<int64_t>(target_.multiprocessors / rows(), 1);
    int64_t items =
        std::min(RoundUp(CeilDiv(length(), wanted * threads), kRadixUnroll), kMaxScatterItems);
    while (items > kRadixUnroll && shared_bytes(threads, items) > limit) items -= kRadixUnroll;
    const int64_t tiles = CeilDiv(length(), wanted * threads * items);
    const RadixSegments segments{length(), CeilDiv(length(), tiles * threads * items), tiles,
                                 items};
    for (size_t word = key_bits_.size(); word-- > 0;) {
      for (int64_t pass = 0; pass < Passes(word); ++pass)
        AddRadixPass(word, pass, segments, threads, shared_bytes(threads, items));
    }
  }

  void AddRadixPass(size_t word, int64_t pass, const RadixSegments& segments, int64_t threads,
                    int64_t scatter_bytes) {
    const int64_t counters = segments.segments * kRadixDigits;
    const BufferId counts = scope_.draft.Temp(rows() * counters * ByteWidth(Type::kS32));
    // The digit's position comes from memory, so that passes share their kernels.
    Literal position = Literal::Uninitialized(Type::kU32, {});
    position.mutable_data<uint32_t>()[0] = pass * kRadixBits;
    const BufferId shift = scope_.draft.Constant(std::make_shared<Literal>(std::move(position)));

    for (const bool is_count : {true, false}) {
      KernelBuilder builder(scope_, {rows(), length(), counters});
      Graph& graph = builder.graph();
      Kernel& kernel = builder.kernel();
      const NodeId digit = Digit(graph, Key(builder, word), builder.Load(shift, Type::kU32, 0));
      const Index counter = builder.variable(0) * counters + builder.variable(2);
      if (is_count) {
        const Reduction& count = builder.AddReduction({.terms = {digit}}, {&digit, 1}, 0);
        builder.AddStore(counts, counter, count.results[0]);
        kernel.schedule = RadixCountSchedule{segments};
      } else {
        builder.AddReduction(
            {.terms = {digit}, .inits = {builder.Load(counts, Type::kS32, counter)}}, {}, 0);
        Permute(builder, builder.variable(1), word == 0 && pass + 1 == Passes(0), length());
        kernel.schedule = RadixScatterSchedule{segments};
      }
      kernel.threads = threads;
      kernel.blocks = rows() * segments.segments;
      kernel.dynamic_shared_bytes = is_count ? CounterBytes(threads) : scatter_bytes;
      steps_.push_back(std::move(builder).Finish());
    }
  }

  static NodeId Digit(Graph& graph, NodeId key, NodeId shift) {
    key = graph.Binary(Opcode::kShiftRightLogical, key, graph.Convert(shift, graph[key].type));
    key = graph.Convert(key, Type::kS32);
    return graph.And(key, graph.Constant(Type::kS32, kRadixDigits - 1));
  }

  const Scope& scope_;
  const Target& target_;
  KeyedSort sort_;                // What remains to be done.
  std::vector<bool> is_carried_;  // For each part: whether a result or the key needs it.
  Dims key_bits_;                 // For each word of the key.
  bool is_done_ = false;
  DraftSequence steps_;
};

}  // namespace

DraftSequence KeyedSortKernels(const Scope& scope, KeyedSort sort) {
  return KeyedSortPlanner(scope, std::move(sort)).Plan();
}

void TileNetwork(Kernel& kernel, const Axis& axis, int64_t largest_tile, bool merge_only,
                 const Target& target) {
  const int64_t threads = target.max_threads_per_block / 2;
  const int64_t places = PowerOfTwoAtLeast(axis.along);
  const int64_t all = PowerOfTwoAtLeast(std::max<int64_t>(axis.lines() * places, 2));
  const int64_t tile = std::min({largest_tile, all, std::max(places, threads)});
  kernel.schedule = SortSchedule{axis.lines(), axis.along, tile, merge_only ? 1 : 0};
  kernel.threads = std::min(tile / 2, threads);
  kernel.blocks = places <= tile ? CeilDiv(axis.lines(), tile / places)
                                 : axis.lines() * CeilDiv(axis.along, tile);
}

}  // namespace hlod::plan
