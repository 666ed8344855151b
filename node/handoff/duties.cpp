#include "node/handoff/duties.hpp"

#include <set>

namespace gyre {
namespace {

std::size_t spare(const ReplicaSet& replicas) {
  return replicas.size() - majority_of(replicas.size());
}

template <typename Wanted>
std::vector<Stretch> joined_stretches(const Topology& topology, Wanted wanted) {
  std::vector<Stretch> stretches;
  for (const auto& keyspace : topology.ring().keyspaces) {
    bool extends = false;
    for (const auto& route : topology.routes(keyspace)) {
      const bool is_wanted = wanted(route);
      if (is_wanted && extends) {
        stretches.back().range.last = route.range.last;
      } else if (is_wanted) {
        stretches.push_back({keyspace.generation, route.range});
      }
      extends = is_wanted;
    }
  }
  return stretches;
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
      if (must_sync(route, member)) {
        stretches.push_back({keyspace.generation, route.range, route.current});
      }
    }
  }
  return stretches;
}

std::vector<Stretch> stretches_gained(const Topology& topology, MemberNumber member) {
  return joined_stretches(topology, [&](const Route& route) { return route.gained_by(member); });
}

std::vector<Stretch> stretches_not_held(const Topology& topology, MemberNumber member) {
  return joined_stretches(topology, [&](const Route& route) { return !route.held_by(member); });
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
