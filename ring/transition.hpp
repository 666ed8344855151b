#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ring/ring.hpp"

// How one ring follows from another: stable, joint, stable. Deterministic.
namespace gyre {

inline constexpr const char* kDefaultClusterName = "gyre";
inline constexpr std::uint32_t kDefaultReplicas = 3;
inline constexpr std::uint32_t kDefaultKeyspaces = 16;

struct Candidate {
  NodeId id;
  Profile profile;
  NodeId replaces;  // If set, a member of the same datacenter, rack and weight, which leaves.

  bool operator==(const Candidate&) const = default;
};

// Whether a node with `profile` can take the place of `member`.
bool can_replace(const Profile& profile, const Member& member);

// Epoch 1. The first founder's datacenter holds the data. Keyspace 0 is named "default", and
// "db1" to "db15" share its placement. The founders must be distinct, with flawless profiles.
Ring found_ring(ClusterId cluster, const std::vector<Candidate>& founders);

struct Reweight {
  NodeId id;
  double weight = 1;

  bool operator==(const Reweight&) const = default;
};

struct Change {
  std::vector<Candidate> join;     // Neither members nor removed.
  std::vector<NodeId> leave;       // Members.
  std::vector<Reweight> reweight;  // Members that stay.
  std::vector<NodeId> remove;      // Dead members. Every lost one must be here, or replaced.

  bool empty() const { return join.empty() && leave.empty() && reweight.empty() && remove.empty(); }
  bool operator==(const Change&) const = default;
};

// Why `change` cannot be made to the stable `ring` (it would leave data with no node, or names a
// node wrongly), if so.
std::optional<std::string> find_obstacle(const Ring& ring, const Change& change);

// How many copies of each key the layout has on these members: fewer than wanted, if they are few.
// Those in the `ignored` state do not count.
std::size_t count_copies(const Layout& layout, std::span<const Member> members,
                         MemberState ignored);

// The joint ring that starts `change`, which must have no obstacle.
Ring begin_transition(const Ring& stable, const Change& change);

// The stable ring that ends the transition: joiners are normal, leavers removed.
Ring commit_transition(const Ring& joint);

// The stable ring that undoes the transition. Every write in it reached a majority of the old
// replicas, so nothing has to move back. Its joiners may join again.
Ring undo_transition(const Ring& joint);

// The ring itself if it is stable, else undone.
Ring without_transition(const Ring& ring);

// The stable ring after an operator's abort: any transition is undone, and its joiners and the
// `waiting` ones are removed.
Ring abort_changes(const Ring& ring, std::span<const Candidate> waiting);

// The stable ring in which these members have no vote, and no place in any replica set whose
// majority needs them. Any transition is undone. It has a flaw if a layout is left with no member.
Ring declare_lost(const Ring& ring, std::span<const NodeId> lost);

}  // namespace gyre
