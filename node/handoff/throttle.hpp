#pragma once

#include <cstdint>
#include <deque>

#include "node/runtime/scope.hpp"
#include "node/sync/rate_limit.hpp"
#include "node/wire/context.hpp"

namespace gyre {

// Paces this node's bulk work: at the ceiling while no node has clients, and otherwise at the rate
// at which they bear it.
class Throttle {
 public:
  explicit Throttle(const Context& context) : context_(context) {}

  // Zero for no limit, and no backing off either.
  void set_ceiling(std::uint64_t bytes_per_second);

  // Of a frame's sender.
  void hear(std::uint16_t strain) {
    heard_strain_ += strain;
    ++heard_;
    last_heard_ = context_.runtime.now();
  }

  // Forgets the tasks that wait and the rate that was found, for new work.
  void reset();

  // Runs tasks in turn, perhaps at once. Each is to take a page of about page_bytes(), and charge
  // it.
  void when_free(Task task);
  std::uint32_t page_bytes() const;
  void charge(std::size_t bytes) { limit_.charge(bytes); }
  void settle(std::size_t charged, std::size_t bytes) { limit_.settle(charged, bytes); }

  bool backing_off() const { return rate_ < ceiling_; }

 private:
  void steer();
  void run_waiting();

  Context context_;
  RateLimit limit_{context_.runtime};
  std::uint64_t ceiling_ = 0;
  std::uint64_t rate_ = 0;
  bool has_clients_ = false;

  Instant steered_ = Instant::min();
  std::uint64_t heard_strain_ = 0;  // Summed over the frames since.
  std::uint64_t heard_ = 0;
  Instant last_heard_ = Instant::min();

  std::deque<Task> waiting_;  // One for each worker at most.
  Scope timer_;
};

}  // namespace gyre
