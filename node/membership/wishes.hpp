#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "gossip/gossiper.hpp"
#include "ring/transition.hpp"

namespace gyre {

// Whether the ring has neither carried the request out nor cancelled it. A weight stays asked for
// once it is reached, so that a proposer with old gossip cannot bring an earlier one back for good.
// `subject` is null if that is no member.
bool is_open(const ChangeRequest& request, const Ring& ring, const Member* subject);

// Tells which of one node's requests take a subject for dead that has been alive since. A recovery
// falls as a whole, since the majority may be back.
class Refutation {
 public:
  Refutation(std::span<const ChangeRequest> requests, const Gossiper& gossiper);

  // The node whose life refutes `request`; zero if none does.
  NodeId of(const ChangeRequest& request) const;

 private:
  bool has_lived(const ChangeRequest& request) const;

  const Gossiper& gossiper_;
  NodeId not_lost_;
};

// All that gossip asks of a ring.
struct Wishes {
  std::vector<Candidate> joins;  // Of live nodes.
  std::vector<ChangeRequest> requests;
  std::set<NodeId> down;  // Members that are down, lost or never heard of.

  std::vector<NodeId> subjects(ChangeRequest::Kind kind) const;
  bool operator==(const Wishes&) const = default;
};

Wishes gather_wishes(const Ring& ring, const Gossiper& gossiper);

// How messages to the operator name a node: by its address, if that is known.
std::string name_of(NodeId node, const Gossiper& gossiper);

}  // namespace gyre
