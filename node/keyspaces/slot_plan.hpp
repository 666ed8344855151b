#pragma once

#include <vector>

#include "ring/topology.hpp"

namespace gyre {

// Adjacent slots, and their replicas in the order in which they should serve them.
struct SlotRun {
  unsigned first = 0;
  unsigned last = 0;
  ReplicaSet servers;
};

// Ascending, and covering every slot of keyspace 0. Members come first for as many slots as their
// weights ask, as far as their replicas allow, in few ranges. Each one's slots fall back evenly on
// their other replicas.
//
// It depends on the ring alone. A node sends a client to the first server that it believes up,
// which is never behind itself, so nodes that differ on who is up send no client in a circle.
std::vector<SlotRun> plan_slots(const Topology& topology);

}  // namespace gyre
