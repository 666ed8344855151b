#include "node/handoff/duties.hpp"

#include <set>

#include "node/sync/zones.hpp"

namespace gyre {
namespace {

std::size_t spare(const ReplicaSet& replicas) {
  return replicas.size() - majority_of(replicas.size());
}

template <typename Matches>
std::vector<NodeId> next_members_that(const Topology& topology, Matches matches) {
  std::set<NodeId> members;
  for (const auto& keyspace : topology.ring().keyspaces) {
    for (const auto& route : topology.routes(keyspace)) {
      for (const auto member : route.next) {
        if (matches(route, member)) members.insert(topology.member(member)->id);
      }
    }
  }
  return {members.begin(), members.end()};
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

std::vector<NodeId> members_that_sync(const Topology& topology) {
  return next_members_that(topology, must_sync);
}

std::vector<NodeId> members_left_alone(const Topology& topology) {
  return next_members_that(topology,
                           [](const Route& route, MemberNumber) { return route.next.size() == 1; });
}

}  // namespace gyre
