#include "ring/topology.hpp"

#include <algorithm>
#include <iterator>

#include "ring/overlay.hpp"
#include "ring/walk.hpp"

namespace gyre {
namespace {

// A set that lost its majority shrinks to
// its survivors. With none, it is the next node of the walk alone, since several might disagree
// about leftovers there. Any other set keeps its lost members: a majority of what is left need not
// meet every earlier majority.
std::vector<Route> without_lost(std::span<const Route> routes, std::vector<Layout> layouts,
                                std::span<const Member> members) {
  const auto is_lost = [&](MemberNumber number) { return find_member(members, number)->lost; };
  for (Layout& layout : layouts) {
    std::erase_if(layout.tokens, [&](const VirtualNode& token) { return is_lost(token.owner); });
  }
  return overlay(routes, routes_of(layouts, members), [&](Route& route, const ReplicaSet& next) {
    ReplicaSet survivors;
    std::ranges::remove_copy_if(route.current, std::back_inserter(survivors), is_lost);
    if (survivors.size() >= majority_of(route.current.size())) return;
    route.current = survivors.empty() ? ReplicaSet{next.front()} : survivors;
  });
}

}  // namespace

bool contains(const ReplicaSet& replicas, MemberNumber member) {
  return std::ranges::find(replicas, member) != replicas.end();
}

std::vector<Route> difference(std::span<const Route> from, std::span<const Route> to) {
  return overlay(from, to, [](Route& route, const ReplicaSet& next) {
    if (!std::ranges::is_permutation(route.current, next)) route.next = next;
  });
}

std::map<MemberNumber, double> ownership_of(std::span<const Route> routes) {
  std::map<MemberNumber, double> owned;
  for (const Route& route : routes) {
    for (const MemberNumber member : route.current) owned[member] += route.range.fraction();
  }
  return owned;
}

Topology::Topology(Ring ring) : ring_(std::move(ring)) {
  for (std::size_t i = 0; i < ring_.members.size(); ++i) member_index_[ring_.members[i].id] = i;
  for (const Placement& placement : ring_.placements) {
    RouteTable& table = tables_.emplace_back();
    table.routes = routes_of(placement.current, ring_.members);
    if (std::ranges::any_of(ring_.members, &Member::lost)) {
      table.routes = without_lost(table.routes, placement.current, ring_.members);
    }
    if (!placement.next.empty()) {
      table.routes = difference(table.routes, routes_of(placement.next, ring_.members));
    }
    for (const Route& route : table.routes) table.lasts.push_back(route.range.last);
  }
}

const Member* Topology::member(NodeId id) const {
  const auto found = member_index_.find(id);
  return found == member_index_.end() ? nullptr : &ring_.members[found->second];
}

const Member* Topology::member(MemberNumber number) const {
  return find_member(ring_.members, number);
}

const Keyspace* Topology::keyspace(std::uint32_t db) const {
  const auto found = std::ranges::find(ring_.keyspaces, db, &Keyspace::db);
  return found == ring_.keyspaces.end() ? nullptr : &*found;
}

const Keyspace* Topology::keyspace(Generation generation) const {
  const auto found = std::ranges::find(ring_.keyspaces, generation, &Keyspace::generation);
  return found == ring_.keyspaces.end() ? nullptr : &*found;
}

std::span<const Route> Topology::routes(const Keyspace& keyspace) const {
  return tables_[keyspace.placement].routes;
}

std::vector<std::span<const Route>> Topology::routes_by_placement() const {
  std::vector<std::span<const Route>> routes;
  routes.reserve(tables_.size());
  for (const RouteTable& table : tables_) routes.emplace_back(table.routes);
  return routes;
}

const Route& Topology::route(const Keyspace& keyspace, Token token) const {
  const RouteTable& table = tables_[keyspace.placement];
  return table.routes[std::ranges::lower_bound(table.lasts, token) - table.lasts.begin()];
}

std::map<MemberNumber, double> Topology::ownership(const Keyspace& keyspace) const {
  auto owned = ownership_of(routes(keyspace));
  for (const Member& member : ring_.members) owned.try_emplace(member.number, 0);
  return owned;
}

}  // namespace gyre
