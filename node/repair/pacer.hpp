#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "node/sync/sync.hpp"

namespace gyre {

// Makes background work yield to clients. After each step it rests for a multiple of the time that
// the step took, so a loaded node, whose steps are slow, also rests longer.
class Pacer {
 public:
  enum class Urgency : std::uint8_t {
    scrub,     // Reading again what is thought to be well.
    routine,   // Looking for differences.
    needed,    // Fixing them, or freeing space.
    pressing,  // Freeing space where most is garbage.
  };

  explicit Pacer(Sync& sync) : sync_(sync) {}

  void rest(Instant began, Urgency urgency, Task then) {
    Runtime& runtime = sync_.context.runtime;
    const auto pause =
        std::chrono::duration_cast<Duration>((runtime.now() - began) * rest_factor(urgency));
    runtime.after(std::min<Duration>(pause, 2s), std::move(then));
  }

  // From 0 with no clients to 1 when they keep this replica busy.
  double load() {
    const Instant now = sync_.context.runtime.now();
    if (now - sampled_at_ >= 100ms) {
      const auto requests = sync_.shards.requests();
      const auto recent = requests - std::exchange(requests_, requests);
      const std::chrono::duration<double> elapsed = now - sampled_at_;
      load_ = std::min(1.0, static_cast<double>(recent) / elapsed.count() / kBusyPerSecond);
      sampled_at_ = now;
    }
    return load_;
  }

 private:
  static constexpr double kBusyPerSecond = 500;

  double rest_factor(Urgency urgency) {
    switch (urgency) {
      case Urgency::scrub:
        return 50;
      case Urgency::routine:
        return 40 * load();
      case Urgency::needed:
        return 2 * load();
      case Urgency::pressing:
        break;
    }
    return 0;
  }

  Sync& sync_;
  Instant sampled_at_ = sync_.context.runtime.now();
  std::uint64_t requests_ = 0;
  double load_ = 0;
};

}  // namespace gyre
