#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>

#include "node/runtime/operation.hpp"
#include "node/wire/context.hpp"

namespace gyre {

// At this strain, the 99th percentile is a quarter above the usual one.
inline constexpr std::uint16_t kBearableStrain = 10;

// Load may change during a long move, so what is usual has to be measured again. For that, nodes
// that are backing off pause together, in lulls that are fixed on the ballot clock. This is how
// much is left of the present one, if any.
Duration rest_of_lull(const Standing& standing);

// Times a sample of a shard's client commands, and sets its Strain: how many take longer
// than the 99th percentile does while no data moves.
class StrainGauge {
 public:
  explicit StrainGauge(const ThreadContext& context) : context_(context) {}

  std::unique_ptr<Operation> watch(std::unique_ptr<Operation> operation) {
    return ++unwatched_ < stride_ ? std::move(operation) : timed(std::move(operation));
  }

  void set_moving(bool moving) { moving_ = moving; }

 private:
  class Timed;

  // Latencies, in buckets that are a sixteenth of a doubling wide.
  class Histogram {
   public:
    void add(Duration latency);
    std::uint32_t size() const { return size_; }
    Duration p99() const;

   private:
    std::array<std::uint32_t, 400> counts_{};
    std::uint32_t size_ = 0;
  };

  struct Window {
    Instant began;
    std::uint32_t samples = 0;
    std::uint32_t judged = 0;
    std::uint32_t slow = 0;
  };

  std::unique_ptr<Operation> timed(std::unique_ptr<Operation> operation);
  void record(Instant submitted);
  void close_window(Instant now);
  void update_usual(Instant now);

  ThreadContext context_;
  std::uint32_t stride_ = 1;
  std::uint32_t unwatched_ = 0;
  bool moving_ = false;
  Histogram undisturbed_;
  Instant undisturbed_since_ = context_.runtime.now();
  std::deque<Duration> recent_p99s_;
  Duration slow_above_ = Duration::max();
  Window window_{context_.runtime.now()};
};

}  // namespace gyre
