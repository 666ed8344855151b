#pragma once

#include <optional>
#include <vector>

#include "gossip/gossiper.hpp"
#include "node/membership/ring_vote.hpp"
#include "ring/transition.hpp"

namespace gyre {

// The joins and leaves that nodes ask for by gossip, as far as they can be made together.
Change wanted_change(const Topology& topology, const Gossiper& gossiper);

// Moves the ring on: begins a transition when nodes wait to join or leave, and commits it when its
// data has moved. Every member runs one. The first live member acts first, and the others step in
// one after another if nothing happens, so no death stalls a change.
class Driver {
 public:
  static constexpr Duration kInterval = 100ms;

  Driver(const Context& context, const Gossiper& gossiper, RingVote& vote);

  // Call every kInterval, once there is a ring.
  void tick();

 private:
  bool is_due() const;
  Duration wait_before_proposing();

  Context context_;
  const Gossiper& gossiper_;
  RingVote& vote_;
  Epoch epoch_ = 0;
  std::vector<NodeId> must_sync_;
  std::vector<NodeId> left_alone_;
  std::optional<Instant> propose_at_;
  Duration patience_{};
};

}  // namespace gyre
