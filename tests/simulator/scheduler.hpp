#pragma once

#include <cstdint>
#include <queue>
#include <utility>
#include <vector>

#include "ring/support/callback.hpp"
#include "ring/support/random.hpp"

namespace gyre {

// The simulation's one thread, one true clock and one source of chance.
class Scheduler {
 public:
  // The owner of some tasks, which can void them or hold them back.
  struct Process {
    std::uint32_t life = 0;  // Changing it voids the tasks scheduled so far.
    bool frozen = false;
    std::vector<Task> held;  // They came due while it was frozen.
  };

  explicit Scheduler(std::uint64_t seed) : random_(seed) {}

  Duration now() const { return now_; }
  Random& random() { return random_; }

  void after(Duration delay, Task task) { after(delay, world_, std::move(task)); }
  void after(Duration delay, Process& process, Task&& task);

  // Returns whether `done` came to hold within `limit`. It is asked after every event.
  template <typename Done>
  bool run_until(Done done, Duration limit) {
    const Duration end = now_ + limit;
    while (!done()) {
      if (!run_next(end)) return false;
    }
    return true;
  }

  void run_for(Duration time);

  // Equal for two runs that did the same.
  std::uint64_t events() const { return count_; }

 private:
  struct Slot {
    Task task;
    Process* process = nullptr;
    std::uint32_t life = 0;
  };

  // Small, so that the heap is quick to reorder.
  struct Event {
    Duration time;
    std::uint64_t number = 0;
    std::size_t slot = 0;

    bool operator>(const Event& other) const {
      return time != other.time ? time > other.time : number > other.number;
    }
  };

  // If nothing is due by `end`, moves the clock there and returns false.
  bool run_next(Duration end);

  Random random_;
  Duration now_{};
  std::uint64_t count_ = 0;
  Process world_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::vector<Slot> slots_;
  std::vector<std::size_t> free_slots_;
};

}  // namespace gyre
