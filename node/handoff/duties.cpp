#include "node/handoff/duties.hpp"

#include <set>

#include "node/sync/zones.hpp"

namespace gyre {
namespace {

std::size_t spare(const ReplicaSet& replicas) {
  return replicas.size() - majority_of(replicas.size());
}

}  // namespace

bool must_sync(const Route& route, MemberNumber member) {
  return contains(route.next, member) &&
         (!contains(route.current, member) || spare(route.next) < spare(route.current));
}

std::vector<Stretch> stretches_to_sync(const Topology& topology, MemberNumber member) {
  std::vector<Stretch> stretches;
  for (const auto& keyspace : topology.ring().keyspaces) {
    for (const auto& route : topology.routes(keyspace)) {
      if (!must_sync(route, member)) continue;
      stretches.push_back(
          {span_of(keyspace.generation, route.range), ids_of(topology, route.current)});
    }
  }
  return stretches;
}

std::map<NodeId, double> shares_to_sync(const Topology& topology) {
  std::map<NodeId, double> shares;
  for (const auto routes : topology.routes_by_placement()) {
    for (const Route& route : routes) {
      for (const auto member : route.next) {
        if (must_sync(route, member)) shares[topology.member(member)->id] += route.range.fraction();
      }
    }
  }
  return shares;
}

std::vector<NodeId> members_left_alone(const Topology& topology) {
  std::set<NodeId> members;
  for (const auto routes : topology.routes_by_placement()) {
    for (const Route& route : routes) {
      if (route.next.size() == 1) members.insert(topology.member(route.next.front())->id);
    }
  }
  return {members.begin(), members.end()};
}

}  // namespace gyre
