#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "ring/support/callback.hpp"
#include "ring/support/random.hpp"

namespace gyre {

// The simulation's one thread, one true clock and one source of chance.
class Scheduler {
 public:
  explicit Scheduler(std::uint64_t seed) : random_(seed) {}

  Duration now() const { return now_; }
  Random& random() { return random_; }

  void after(Duration delay, Task task) {
    events_.emplace(std::pair(now_ + delay, ++count_), std::move(task));
  }

  // Returns whether `done` came to hold within `limit`. It is asked after every event.
  template <typename Done>
  bool run_until(Done done, Duration limit) {
    const Duration end = now_ + limit;
    while (!done()) {
      if (events_.empty() || events_.begin()->first.first > end) {
        now_ = end;
        return false;
      }
      auto event = events_.extract(events_.begin());
      now_ = event.key().first;
      event.mapped()();
    }
    return true;
  }

  void run_for(Duration time) {
    run_until([] { return false; }, time);
  }

  // Equal for two runs that did the same.
  std::uint64_t events() const { return count_; }

 private:
  Random random_;
  Duration now_{};
  std::uint64_t count_ = 0;
  std::map<std::pair<Duration, std::uint64_t>, Task> events_;
};

}  // namespace gyre
