// Turns Boost.Asio's completion handlers into promises.
#include "daemon/async/event_loop.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <map>

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>

namespace hlod {
namespace {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using UnixSocket = asio::basic_stream_socket<asio::local::stream_protocol, Executor>;

// A completion handler that sets a promise. It touches nothing else, so it may outlive its task.
struct Fulfil {
  Promise<> promise;

  void operator()(const auto&... /*outcome*/) const { promise.Set(); }
};

Task<> Wait(UnixSocket& socket, UnixSocket::wait_type event) {
  const Promise<> happened;
  socket.async_wait(event, Fulfil{happened});
  co_await happened;
}

}  // namespace

struct EventLoop::Asio {
  // By Lane. There are enough readers that a few large records leave threads for small ones.
  static constexpr std::array kThreads = {8, 1, 4, 4};

  asio::io_context context{1};
  std::map<Lane, asio::thread_pool> lanes;  // Each starts when it first has work.
};

EventLoop::EventLoop() : asio_(std::make_unique<Asio>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::Run(const Task<>& main) {
  const auto keep_running = asio::make_work_guard(asio_->context);
  for (RunReadyTasks(); main.running(); RunReadyTasks()) asio_->context.run_one();
  for (auto& [lane, threads] : asio_->lanes) threads.join();
}

Task<> EventLoop::Sleep(double seconds) {
  constexpr double kLongest = 1e9;  // Thirty years, which the clock can still add.
  const std::chrono::duration<double> duration(std::min(seconds, kLongest));
  asio::steady_timer::rebind_executor<Executor>::other timer(
      asio_->context, std::chrono::duration_cast<std::chrono::nanoseconds>(duration));
  const Promise<> expired;
  timer.async_wait(Fulfil{expired});
  co_await expired;
}

Promise<> EventLoop::RunOn(Lane lane, std::function<void()> work) {
  Promise<> done;
  asio::thread_pool& threads =
      asio_->lanes.try_emplace(lane, Asio::kThreads[static_cast<int>(lane)]).first->second;
  asio::post(threads, [this, done, work = std::move(work)]() mutable {
    work();
    work = nullptr;
    asio::post(asio_->context, Fulfil{std::move(done)});
  });
  return done;
}

struct Socket::Asio {
  UnixSocket socket;
};

Socket::Socket(EventLoop& loop, Descriptor descriptor)
    : asio_(std::make_unique<Asio>(Asio{UnixSocket(loop.asio_->context)})) {
  // If the kernel refuses, every wait ends at once and every read fails, as on a closed socket.
  boost::system::error_code error;
  if (asio_->socket.assign({}, descriptor.get(), error)) return;
  descriptor.Release();
  error = asio_->socket.non_blocking(true, error);
}

Socket::~Socket() = default;

int Socket::get() const { return asio_->socket.native_handle(); }
Task<> Socket::Readable() { return Wait(asio_->socket, UnixSocket::wait_read); }
Task<> Socket::Writable() { return Wait(asio_->socket, UnixSocket::wait_write); }
Task<> Socket::Hangup() { return Wait(asio_->socket, UnixSocket::wait_error); }

struct Signals::Asio {
  explicit Asio(asio::io_context& context) : set(context) {}

  asio::basic_signal_set<Executor> set;
};

Signals::Signals(EventLoop& loop, std::initializer_list<int> numbers)
    : asio_(std::make_unique<Asio>(loop.asio_->context)) {
  for (const int number : numbers) asio_->set.add(number);
}

Signals::~Signals() = default;

Task<> Signals::Next() {
  const Promise<> caught;
  asio_->set.async_wait(Fulfil{caught});
  co_await caught;
}

}  // namespace hlod
