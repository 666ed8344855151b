#pragma once

#include <utility>  // Asio 1.74 needs this first.
// clang-format off
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
// clang-format on
#include <map>
#include <vector>

#include "node/runtime/runtime.hpp"

namespace gyre {

// The Runtime of a real node, on an io_context that one thread runs.
class EventLoop final : public Runtime {
 public:
  EventLoop(boost::asio::io_context& io, std::uint64_t seed) : io_(io), timer_(io), random_(seed) {}

  Instant now() const override;
  Instant lately() override;
  WallTime wall_time() const override;
  Random& random() override { return random_; }
  void after(Duration delay, Task task) override;
  void defer(Task task) override;
  void log(Severity severity, const std::string& message) override;

 private:
  void arm_timer();
  void run_due();
  void post_deferred();
  void run_deferred();

  boost::asio::io_context& io_;
  boost::asio::steady_timer timer_;
  Random random_;
  std::multimap<Instant, Task> timed_;
  std::vector<Task> deferred_;
  std::vector<Task> running_;
  bool deferred_posted_ = false;
  Instant lately_;
  std::uint64_t lately_uses_ = 0;  // In this turn.
};

}  // namespace gyre
