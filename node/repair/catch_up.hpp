#pragma once

#include <deque>
#include <list>
#include <optional>

#include "node/repair/upkeep.hpp"
#include "node/sync/pull.hpp"

namespace gyre {

// Syncs the records that hints name, one hint at a time and in small, paced steps.
class CatchUp {
 public:
  explicit CatchUp(Upkeep& upkeep) : upkeep_(upkeep), sync_(upkeep.sync) {}

  void receive(const Caller& caller, Hint hint);
  void on_ring_adopted();

 private:
  struct Job {
    Caller caller;
    std::vector<std::string> keys;
    std::size_t taken = 0;
  };

  void next_step();
  void run(Pull& pull, const Join& join);
  void end_step(Instant began, std::size_t keys, bool succeeded);

  Upkeep& upkeep_;
  Sync& sync_;
  std::deque<Job> jobs_;
  std::list<Pull> pulls_;  // One for each replica set among the step's keys.
  Duration usual_step_{};
  bool working_ = false;
  Scope scope_;
};

}  // namespace gyre
