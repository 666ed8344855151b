#include "node/handoff/duties.hpp"

#include <set>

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
      Stretch& stretch = stretches.emplace_back(Stretch{span_of(keyspace.generation, route.range)});
      for (const auto source : route.current)
        stretch.sources.push_back(topology.member(source)->id);
    }
  }
  return stretches;
}

std::vector<NodeId> members_that_sync(const Topology& topology) {
  std::set<NodeId> members;
  for (const auto& keyspace : topology.ring().keyspaces) {
    for (const auto& route : topology.routes(keyspace)) {
      for (const auto member : route.next) {
        if (must_sync(route, member)) members.insert(topology.member(member)->id);
      }
    }
  }
  return {members.begin(), members.end()};
}

}  // namespace gyre
