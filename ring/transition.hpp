#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ring/ring.hpp"

// How one ring follows from another: stable, joint, stable. Deterministic.
namespace gyre {

inline constexpr std::uint32_t kDefaultReplicas = 3;
inline constexpr std::uint32_t kDefaultKeyspaces = 16;

struct Candidate {
  NodeId id;
  Profile profile;
};

// Epoch 1. The first founder's datacenter holds the data. Keyspace 0 is named "default", and
// "db1" to "db15" share its placement. The founders must be distinct, with flawless profiles.
Ring found_ring(ClusterId cluster, const std::vector<Candidate>& founders);

struct Reweight {
  NodeId id;
  double weight = 1;
};

struct Change {
  std::vector<Candidate> join;     // Neither members nor removed.
  std::vector<NodeId> leave;       // Members.
  std::vector<Reweight> reweight;  // Members that stay.

  bool empty() const { return join.empty() && leave.empty() && reweight.empty(); }
};

// Why `change` cannot be made to the stable `ring` (it would leave data with no node, or names a
// node wrongly), if so.
std::optional<std::string> find_obstacle(const Ring& ring, const Change& change);

// The joint ring that starts `change`, which must have no obstacle.
Ring begin_transition(const Ring& stable, const Change& change);

// The stable ring that ends the transition: joiners are normal, leavers removed.
Ring commit_transition(const Ring& joint);

}  // namespace gyre
