#pragma once

#include <optional>
#include <set>
#include <vector>

#include "node/membership/wishes.hpp"
#include "ring/topology.hpp"

namespace gyre {

// Why something that is wished for cannot begin.
struct Hindrance {
  enum class Cause : std::uint8_t {
    is_up,      // `node` is to be removed or replaced, but is alive.
    mismatch,   // The replacement for `node` does not fit, or another one is first.
    last_node,  // Nothing would be left to hold the data.
    fewer_copies,
    gainer_down,  // `node` would have to fetch data.
    no_majority,  // Of a range that would move.
  };

  Cause cause = Cause::is_up;
  NodeId node;
};

std::string explain(const Hindrance& hindrance, const Gossiper& gossiper);

std::size_t count_up(const Topology& topology, const ReplicaSet& replicas,
                     const std::set<NodeId>& down);
bool has_majority(const Topology& topology, const ReplicaSet& replicas,
                  const std::set<NodeId>& down);

// Why the transition of `joint` cannot finish while these members are down.
std::optional<Hindrance> find_hindrance(const Topology& joint, const std::set<NodeId>& down);

// What a stable ring does about the wishes: as many as possible go into one change.
struct Agenda {
  struct Hold {
    NodeId subject;
    Hindrance hindrance;
    bool waits = false;  // Else the node that took the request should withdraw it.
  };

  Change change;
  std::vector<Hold> holds;

  bool empty() const { return change.empty() && holds.empty(); }
};

// Leaves out only what no return of a node could make right. Does no planning.
Agenda admit_wishes(const Ring& stable, const Wishes& wishes);

// Also leaves out what could not finish for the members that are down.
Agenda draw_up_agenda(const Ring& stable, const Wishes& wishes);

}  // namespace gyre
