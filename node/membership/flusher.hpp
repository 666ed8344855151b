#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "node/membership/driver.hpp"
#include "node/runtime/operation.hpp"

namespace gyre {

// Empties keyspaces, by having a ring chosen that gives them fresh generations. No node holds the
// old ones then, so all sweep their records away.
//
// A flush is done once a majority of every replica set has that ring, since no round on the old
// generation can finish without one of those.
class Flusher {
 public:
  Flusher(const Context& context, const Gossiper& gossiper, RingVote& vote, Driver& driver)
      : context_(context), gossiper_(gossiper), vote_(vote), driver_(driver) {}

  // Of all keyspaces, if none is named. The node has a member number. `done` runs later.
  void flush(std::optional<std::uint32_t> db, Callback<Outcome, std::string> done);

  // That node, which may be this one, has adopted the epoch. Cheap enough for every frame.
  void hear(NodeId node, Epoch epoch);

 private:
  struct Order {
    std::optional<std::uint32_t> db;
    Callback<Outcome, std::string> done;
    Instant placed;
    bool proposed = false;  // It is part of the last attempt.

    // The voters had chosen nothing to follow this ring when the order had been placed. So any
    // later generation came after that, and will do, whoever proposed it.
    std::shared_ptr<const Topology> offered_in;

    Epoch chosen_by = 0;
    Instant chosen_at;
  };

  void advance_soon();
  void advance();
  void note_choice(Order& order);
  bool try_end(Order& order);
  bool has_adopted(const Member& member, Epoch epoch) const;
  void propose();
  void spread(bool ask);

  Context context_;
  const Gossiper& gossiper_;
  RingVote& vote_;
  Driver& driver_;
  std::list<Order> orders_;  // At most one for each connection.
  std::map<NodeId, Epoch> adopted_;
  Epoch proposed_in_ = 0;
  Instant propose_again_at_;
  Epoch last_chosen_by_ = 0;
  bool advance_deferred_ = false;
  bool ticking_ = false;
};

}  // namespace gyre
