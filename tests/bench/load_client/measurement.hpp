#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>

#include "tests/bench/load_client/connections.hpp"
#include "tests/bench/load_client/workload.hpp"

namespace gyre::bench {

using Clock = std::chrono::steady_clock;

struct Figures {
  double operations_per_second = 0;
  std::uint64_t operations = 0;
  // Of whole pipelines, ascending. A vector would pause the client whenever it grew.
  std::deque<Clock::duration> latencies;
  Clock::duration longest_write{};
};

// Keeps a pipeline in flight on every connection, and times those that start before the end.
//
// The load goes on until the last of them is answered. So a stall at the end still counts, and a
// server that is slow to answer its last few clients, as Valkey is with WAITAOF, loses nothing.
class Measurement {
 public:
  Measurement(Connections& connections, Workload& workload, std::size_t depth,
              std::function<bool(Clock::duration elapsed)> has_ended)
      : connections_(connections),
        workload_(workload),
        depth_(depth),
        has_ended_(std::move(has_ended)),
        flights_(connections.size()) {}

  Figures run() && {
    start_ = Clock::now();
    for (std::size_t number = 0; number < flights_.size(); ++number) begin(number, start_, true);
    connections_.run([this](std::size_t number) { on_answered(number); });
    std::ranges::sort(figures_.latencies);
    return std::move(figures_);
  }

 private:
  struct Flight {
    Pipeline pipeline;
    Clock::time_point started;
    bool timed = false;
  };

  void begin(std::size_t number, Clock::time_point now, bool timed) {
    auto& flight = flights_[number];
    workload_.choose(depth_, flight.pipeline);
    if (flight.pipeline.requests.empty()) return;
    flight.started = now;
    flight.timed = timed;
    timed_flights_ += timed ? 1 : 0;
    connections_.send(number, flight.pipeline.requests);
  }

  void on_answered(std::size_t number) {
    auto& flight = flights_[number];
    if (!flight.pipeline.sequel.empty()) {
      connections_.send(number, flight.pipeline.sequel);
      flight.pipeline.sequel.clear();
      return;
    }
    const auto now = Clock::now();
    figures_.operations += flight.pipeline.requests.size();
    if (flight.timed) record(flight, now);
    const bool timed = !has_ended_(now - start_);
    if (timed || timed_flights_ > 0) begin(number, now, timed);
  }

  void record(const Flight& flight, Clock::time_point now) {
    --timed_flights_;
    const auto latency = now - flight.started;
    figures_.latencies.push_back(latency);
    if (flight.pipeline.writes) figures_.longest_write = std::max(figures_.longest_write, latency);
    figures_.operations_per_second = static_cast<double>(figures_.operations) /
                                     std::chrono::duration<double>(now - start_).count();
  }

  Connections& connections_;
  Workload& workload_;
  std::size_t depth_;
  std::function<bool(Clock::duration)> has_ended_;
  std::vector<Flight> flights_;
  std::size_t timed_flights_ = 0;
  Clock::time_point start_;
  Figures figures_;
};

}  // namespace gyre::bench
