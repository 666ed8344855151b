#pragma once

#include <optional>

#include "node/membership/course.hpp"
#include "node/membership/ring_vote.hpp"

namespace gyre {

// Moves the ring along its course. Every member runs one. The first live voter acts first, and the
// others step in one after another if nothing happens, so no death stalls a change.
class Driver {
 public:
  static constexpr Duration kInterval = 100ms;

  Driver(const Context& context, const Gossiper& gossiper, RingVote& vote);

  // All only once there is a ring.
  void tick();   // Every kInterval.
  void nudge();  // On news that may make a step due, so that it need not wait for the tick.
  const Course& course();

 private:
  Duration wait_before_proposing(Course::Step step) const;

  Context context_;
  const Gossiper& gossiper_;
  RingVote& vote_;
  std::optional<Course> course_;

  // Of the step that is due.
  Course::Step step_ = Course::Step::none;
  Wishes gathered_;
  bool held_ = false;  // None of those could begin.
  Instant due_since_;
  Instant propose_at_;
  Duration patience_{};
};

}  // namespace gyre
