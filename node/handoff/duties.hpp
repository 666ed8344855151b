#pragma once

#include <map>
#include <vector>

#include "ring/topology.hpp"
#include "storage/keys.hpp"

// What a ring asks each node to fetch.
namespace gyre {

struct Stretch {
  KeySpan span;
  std::vector<NodeId> sources;  // The old replica set.
};

// Whether `member` must sync the route before the transition commits.
//
// Afterwards a majority of the new set must hold every chosen value. Gaining replicas sync, so only
// staying ones can lack a value, and no more of them than the old set could spare. That is enough
// unless the new set can spare fewer; then the staying replicas sync too.
bool must_sync(const Route& route, MemberNumber member);

std::vector<Stretch> stretches_to_sync(const Topology& topology, MemberNumber member);

// The members that the commit of a joint epoch waits for, and the part of the ring that each syncs.
std::map<NodeId, double> shares_to_sync(const Topology& topology);

// The members that the commit of a joint epoch leaves with the only copy of some range.
std::vector<NodeId> members_left_alone(const Topology& topology);

}  // namespace gyre
