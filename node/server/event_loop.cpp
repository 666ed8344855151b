#include "node/server/event_loop.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/post.hpp>

namespace gyre {

Instant EventLoop::now() const {
  return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
}

Instant EventLoop::lately() {
  if (lately_uses_ == 0) post_deferred();
  // A turn can be long.
  constexpr unsigned kMostUses = 64;
  if (lately_uses_++ % kMostUses == 0) lately_ = now();
  return lately_;
}

WallTime EventLoop::wall_time() const {
  return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
}

void EventLoop::after(Duration delay, Task task) {
  const auto added = timed_.emplace(now() + delay, std::move(task));
  if (added == timed_.begin()) arm_timer();
}

void EventLoop::arm_timer() {
  timer_.expires_at(timed_.begin()->first);
  timer_.async_wait([this](const boost::system::error_code& cancelled) {
    if (!cancelled) run_due();
  });
}

void EventLoop::run_due() {
  const Instant until = now();
  while (!timed_.empty() && timed_.begin()->first <= until)
    timed_.extract(timed_.begin()).mapped()();
  if (!timed_.empty()) arm_timer();
}

// A posted handler runs after those of all the events that were ready in this turn.
void EventLoop::defer(Task task) {
  deferred_.push_back(std::move(task));
  post_deferred();
}

void EventLoop::post_deferred() {
  if (!std::exchange(deferred_posted_, true)) boost::asio::post(io_, [this] { run_deferred(); });
}

void EventLoop::run_deferred() {
  // A lone node answers itself through deferred tasks, which must not shut out the sockets.
  constexpr int kMostPasses = 8;
  for (int pass = 0; pass < kMostPasses && !deferred_.empty(); ++pass) {
    running_.swap(deferred_);
    for (auto& task : running_) task();
    running_.clear();
  }
  lately_uses_ = 0;
  deferred_posted_ = false;
  if (!deferred_.empty()) post_deferred();
}

void EventLoop::log(Severity severity, const std::string& message) {
  const auto level = severity == Severity::warning ? spdlog::level::warn
                     : severity == Severity::info  ? spdlog::level::info
                                                   : spdlog::level::debug;
  spdlog::log(level, "{}", message);
}

}  // namespace gyre
