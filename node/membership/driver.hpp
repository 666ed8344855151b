#pragma once

#include <optional>

#include "node/membership/course.hpp"
#include "node/membership/ring_vote.hpp"

namespace gyre {

// Moves the ring along its course. Every member runs one. The first live member acts first, and the
// others step in one after another if nothing happens, so no death stalls a change.
class Driver {
 public:
  static constexpr Duration kInterval = 100ms;

  Driver(const Context& context, const Gossiper& gossiper, RingVote& vote);

  // Both only once there is a ring.
  void tick();  // At least every kInterval.
  const Course& course();

 private:
  Duration wait_before_proposing(Course::Step step) const;

  Context context_;
  const Gossiper& gossiper_;
  RingVote& vote_;
  std::optional<Course> course_;

  // Of the step that is due.
  Course::Step step_ = Course::Step::none;
  Change gathered_;
  Instant due_since_;
  Instant propose_at_;
  Duration patience_{};
};

}  // namespace gyre
