// Keeps pages of cells, and asks the ordering whether two accesses to one cell race.
#include "gpu/emulator/checks/access_history.h"

#include <bit>

namespace hlod::emulator {
namespace {

template <typename Cell>
void Split(std::vector<Cell>& cells, int factor_log2) {
  std::vector<Cell> finer(cells.size() << factor_log2);
  for (size_t i = 0; i < finer.size(); ++i) finer[i] = cells[i >> factor_log2];
  cells = std::move(finer);
}

// How wide a barrier must be to order two threads.
int Distance(Access a, Access b) {
  if (a.block != b.block) return 3;
  if (a.thread() / kWarpSize != b.thread() / kWarpSize) return 2;
  return a.thread() != b.thread();
}

}  // namespace

// Takes one thread's access to the cells that it covers. Read and Write return what it races with.
class AccessHistory::Visitor {
 public:
  Visitor(Ordering& ordering, Access access, bool private_to_block)
      : ordering_(ordering), access_(access), private_to_block_(private_to_block) {}

  [[gnu::always_inline]] const Access* Read(Page& page, size_t cell, bool non_coherent) const {
    const Access& write = page.writes[cell];
    if (non_coherent ? write.block != 0 : RacesWith(write)) return &write;
    Remember(access_, page, cell);
    return nullptr;
  }

  [[gnu::always_inline]] const Access* Write(Page& page, size_t cell) const {
    Access& last = page.writes[cell];
    if (RacesWith(last)) return &last;
    if (!page.reads.empty()) {
      for (const Access& read : page.reads[cell]) {
        if (RacesWith(read)) return &read;
      }
      if (!access_.strong()) page.reads[cell] = {};
    }
    // Later atomics need not follow this one, but must still follow the ordinary write before it.
    if (access_.strong() && !last.strong() && !IsGone(last)) Remember(last, page, cell);
    last = access_;
    return nullptr;
  }

 private:
  bool IsGone(Access earlier) const {
    return private_to_block_ ? earlier.block != access_.block : earlier.block == 0;
  }

  [[gnu::always_inline]] bool RacesWith(Access earlier) const {
    if (IsGone(earlier) || ordering_.PlainlyFollows(access_.thread(), earlier)) return false;
    const bool in_scope =
        earlier.block == access_.block || !(earlier.block_scope() || access_.block_scope());
    if (earlier.strong() && access_.strong() && in_scope) return false;
    return !ordering_.Follows(access_.thread(), earlier);
  }

  [[gnu::always_inline]] bool Supersedes(Access read, Access earlier) const {
    return IsGone(earlier) || (ordering_.PlainlyFollows(read.thread(), earlier) &&
                               earlier.time <= read.time && earlier.strong() >= read.strong());
  }

  [[gnu::always_inline]] void Remember(Access read, Page& page, size_t cell) const {
    if (page.reads.empty()) page.reads.resize(page.writes.size());
    auto& [first, second] = page.reads[cell];
    if (Supersedes(read, first)) {
      first = read;
    } else if (Supersedes(read, second) || Distance(read, first) > Distance(second, first)) {
      second = read;
    }
  }

  Ordering& ordering_;
  const Access access_;
  const bool private_to_block_;
};

AccessHistory::Page& AccessHistory::FindPage(uint64_t number, int size_log2) {
  std::unique_ptr<Page>& page = pages_[number];
  if (page == nullptr) {
    page = std::make_unique<Page>();
    page->cell_log2 = size_log2;
    page->writes.resize(1 << (kPageBits - size_log2));
  } else if (size_log2 < page->cell_log2) {
    Split(page->writes, page->cell_log2 - size_log2);
    Split(page->reads, page->cell_log2 - size_log2);
    page->cell_log2 = size_log2;
  }
  return *page;
}

template <bool kWrites>
std::optional<Race> AccessHistory::RecordLanes(Ordering& ordering, const WarpAccess& request,
                                               const PerLane<uint64_t>& offsets) {
  const auto [access, lanes, size_log2, non_coherent, base, by_one_thread] = request;
  uint64_t page_number = ~uint64_t{0};
  Page* page = nullptr;
  for (LaneMask rest = lanes; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    const uint64_t address = base + offsets[lane];
    if (address >> kPageBits != page_number) {
      page_number = address >> kPageBits;
      page = &FindPage(page_number, size_log2);
    }
    const Visitor visitor(ordering, by_one_thread ? access : access.ByLane(lane),
                          private_to_block_);
    const size_t first = address % (1 << kPageBits) >> page->cell_log2;
    const size_t end = first + (size_t{1} << (size_log2 - page->cell_log2));
    for (size_t cell = first; cell < end; ++cell) {
      const Access* earlier =
          kWrites ? visitor.Write(*page, cell) : visitor.Read(*page, cell, non_coherent);
      if (earlier != nullptr) return Race{lane, *earlier};
    }
  }
  return std::nullopt;
}

std::optional<Race> AccessHistory::Record(Ordering& ordering, const WarpAccess& request,
                                          const PerLane<uint64_t>& offsets) {
  return request.access.writes() ? RecordLanes<true>(ordering, request, offsets)
                                 : RecordLanes<false>(ordering, request, offsets);
}

std::optional<Race> SharedHistory::Record(Ordering& ordering, const WarpAccess& request,
                                          const PerLane<uint64_t>& offsets) {
  DeferredRead read{request};
  std::ranges::copy(offsets, read.offsets.begin());
  Range range;
  ForEachLane(request.lanes,
              [&](int lane) { range.Include({read.offsets[lane], read.offsets[lane]}); });
  range.end += 1 << request.size_log2;

  if (request.access.writes()) {
    if (range.Overlaps(deferred_range_)) RecordDeferred(ordering);
    written_.Include(range);
  } else if (!range.Overlaps(written_) && deferred_.size() < kMaxDeferred) {
    deferred_.push_back(read);
    deferred_range_.Include(range);
    return std::nullopt;
  }
  return history_.Record(ordering, request, offsets);
}

// None of them can race: every write to what they read came before the last barrier.
void SharedHistory::RecordDeferred(Ordering& ordering) {
  for (const DeferredRead& read : deferred_) {
    PerLane<uint64_t> offsets;
    std::ranges::copy(read.offsets, offsets.begin());
    history_.Record(ordering, read.request, offsets);
  }
  deferred_.clear();
  deferred_range_ = {};
}

void SharedHistory::StartPhase() {
  deferred_.clear();
  written_ = deferred_range_ = {};
}

}  // namespace hlod::emulator
