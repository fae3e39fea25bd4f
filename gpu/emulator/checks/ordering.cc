// What each thread is known to follow, as barriers, releases and acquires pass it on.
#include "gpu/emulator/checks/ordering.h"

namespace hlod::emulator {
namespace {

bool Includes(const Knowledge::Fact& fact, const Access& access) {
  return fact.block == access.block && access.time < fact.time &&
         (fact.warp == Knowledge::kAllWarps || fact.warp == access.thread() / kWarpSize) &&
         (fact.lanes >> access.thread() % kWarpSize & 1) != 0;
}

}  // namespace

Knowledge::Set Knowledge::Append(const Node& node) {
  nodes_.push_back(node);
  return nodes_.size() - 1;
}

Knowledge::Set Knowledge::Add(Set set, Fact fact) {
  return fact.time == 0 ? set : Append({.fact = fact, .parents = {set}});
}

Knowledge::Set Knowledge::Join(Set a, Set b) {
  if (a == kNothing) return b;
  // A thread that spins keeps learning what it learnt last.
  if (b == kNothing || b == a || b == nodes_[a].parents[1]) return a;
  return Append({.parents = {a, b}});
}

Knowledge::Set Knowledge::WithinBlock(Set set) {
  return set == kNothing ? set : Append({.parents = {set}, .within_block = true});
}

bool Knowledge::Covers(Set set, const Access& access, uint32_t asking_block) {
  if (last_found_.set == set && last_found_.asking_block == asking_block &&
      Includes(last_found_.fact, access)) {
    return true;
  }
  ++searches_;
  std::vector<Set> queue = {set};
  for (size_t next = 0; next < queue.size(); ++next) {
    Node& node = nodes_[queue[next]];
    if (node.last_search == searches_) continue;
    node.last_search = searches_;
    if (node.within_block && access.block != asking_block) continue;
    if (Includes(node.fact, access)) {
      last_found_ = {set, asking_block, node.fact};
      return true;
    }
    queue.insert(queue.end(), node.parents.begin(), node.parents.end());
  }
  return false;
}

void Ordering::Start(uint32_t block, int threads) {
  block_ = block;
  thread_count_ = threads;
  now_ = barrier_time_ = 0;
  warp_barrier_times_ = {};
  threads_.clear();
}

Ordering::Thread& Ordering::State(int thread) {
  threads_.resize(thread_count_);
  return threads_[thread];
}

bool Ordering::Follows(int thread, Access earlier) {
  return PlainlyFollows(thread, earlier) ||
         knowledge_.Covers(State(thread).acquired, earlier, block_);
}

void Ordering::Share(uint32_t warps, LaneMask lanes, Knowledge::Set set) {
  if (threads_.empty() && set == Knowledge::kNothing) return;
  const auto for_each_thread = [&](auto visit) {
    ForEachLane(warps, [&](int warp) {
      ForEachLane(lanes, [&](int lane) {
        if (warp * kWarpSize + lane < thread_count_) visit(State(warp * kWarpSize + lane));
      });
    });
  };
  for_each_thread([&](Thread& thread) { set = knowledge_.Join(set, thread.acquired); });
  for_each_thread([&](Thread& thread) { thread.acquired = set; });
}

void Ordering::SynchronizeBlock() {
  barrier_time_ = ++now_;
  Share(~0u, kAllLanes, Knowledge::kNothing);
}

void Ordering::SynchronizeWarp(int warp) {
  warp_barrier_times_[warp] = ++now_;
  Share(1u << warp, kAllLanes, Knowledge::kNothing);
}

void Ordering::Synchronize(uint32_t warps, LaneMask lanes) {
  ++now_;
  Knowledge::Set set = Knowledge::kNothing;
  ForEachLane(warps, [&](int warp) { set = knowledge_.Add(set, {block_, warp, lanes, now_}); });
  Share(warps, lanes, set);
}

Knowledge::Set Ordering::Release(int thread, bool block_scope) {
  const int warp = thread / kWarpSize;
  Knowledge::Set set = State(thread).acquired;
  set = knowledge_.Add(set, {block_, warp, LaneMask{1} << thread % kWarpSize, ++now_});
  set = knowledge_.Add(set, {block_, warp, kAllLanes, warp_barrier_times_[warp]});
  set = knowledge_.Add(set, {block_, Knowledge::kAllWarps, kAllLanes, barrier_time_});
  return block_scope ? knowledge_.WithinBlock(set) : set;
}

void Ordering::Acquire(Thread& thread, Knowledge::Set set, bool block_scope) {
  thread.acquired =
      knowledge_.Join(thread.acquired, block_scope ? knowledge_.WithinBlock(set) : set);
}

void Ordering::Fence(int thread, const MemoryAccess& fence) {
  Thread& state = State(thread);
  if (fence.acquires) Acquire(state, state.observed, fence.block_scope);
  if (fence.releases) {
    state.released = knowledge_.Join(state.released, Release(thread, fence.block_scope));
  }
}

Knowledge::Set Ordering::Tell(int thread, Knowledge::Set known) {
  return knowledge_.Join(known, Release(thread, true));
}

void Ordering::Learn(int warp, LaneMask lanes, Knowledge::Set known) {
  // Lanes that knew the same go on sharing one set, which keeps searches short.
  Knowledge::Set before = Knowledge::kNothing;
  Knowledge::Set after = known;
  ForEachLane(lanes, [&](int lane) {
    Knowledge::Set& acquired = State(warp * kWarpSize + lane).acquired;
    if (acquired != before) after = knowledge_.Join(before = acquired, known);
    acquired = after;
  });
}

void Ordering::Observe(int thread, const void* location, const MemoryAccess& access) {
  Thread& state = State(thread);
  const Knowledge::Set set = knowledge_.PublishedAt(location);
  state.observed = knowledge_.Join(state.observed, set);
  if (access.acquires) Acquire(state, set, access.block_scope);
}

void Ordering::Publish(int thread, const void* location, const MemoryAccess& access,
                       bool continues) {
  Knowledge::Set set = State(thread).released;
  if (access.releases) set = knowledge_.Join(set, Release(thread, access.block_scope));
  Knowledge::Set& published = knowledge_.PublishedAt(location);
  published = continues ? knowledge_.Join(published, set) : set;
}

}  // namespace hlod::emulator
