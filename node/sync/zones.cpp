#include "node/sync/zones.hpp"

#include <algorithm>

namespace gyre {
namespace {

bool same_members(const ReplicaSet& a, const ReplicaSet& b) {
  return std::is_permutation(a.begin(), a.end(), b.begin(), b.end());
}

}  // namespace

bool has_same_replicas(const Route& a, const Route& b) {
  return same_members(a.current, b.current) && same_members(a.next, b.next);
}

std::vector<NodeId> ids_of(const Topology& topology, const ReplicaSet& members) {
  std::vector<NodeId> ids;
  ids.reserve(members.size());
  for (const auto number : members) ids.push_back(topology.member(number)->id);
  return ids;
}

Zones::Zones(const Topology& topology, MemberNumber member) {
  for (const auto& keyspace : topology.ring().keyspaces) {
    const auto routes = topology.routes(keyspace);
    for (auto first = routes.begin(); first != routes.end();) {
      const auto end = std::find_if(first + 1, routes.end(), [&](const Route& route) {
        return !has_same_replicas(route, *first);
      });
      if (first->held_by(member)) {
        zones_.push_back(
            Zone{.keyspace = keyspace.generation,
                 .span = span_of(keyspace.generation, {first->range.first, (end - 1)->range.last}),
                 .replicas = ids_of(topology, first->current),
                 .next = ids_of(topology, first->next),
                 .gained = first->gained_by(member)});
      }
      first = end;
    }
  }
  std::stable_sort(zones_.begin(), zones_.end(),
                   [](const Zone& a, const Zone& b) { return a.keyspace < b.keyspace; });
}

const Zone* Zones::at(std::string_view key) const {
  const auto found = std::partition_point(zones_.begin(), zones_.end(),
                                          [&](const Zone& zone) { return zone.span.end <= key; });
  return found != zones_.end() && found->span.begin <= key ? &*found : nullptr;
}

const Zone* Zones::holding(std::string_view key) const {
  const Zone* zone = at(key);
  return zone != nullptr && !zone->gained ? zone : nullptr;
}

const Zone* Zones::holding(const KeySpan& span) const {
  const Zone* zone = holding(span.begin);
  return zone != nullptr && zone->span.covers(span) ? zone : nullptr;
}

std::vector<KeySpan> Zones::spans_gained() const {
  std::vector<KeySpan> spans;
  for (const auto& zone : zones_) {
    if (zone.gained) spans.push_back(zone.span);
  }
  return spans;
}

std::vector<KeySpan> Zones::spans_not_held() const {
  std::vector<KeySpan> spans;
  KeySpan rest = span_of_all_data();
  for (const auto& zone : zones_) {
    if (rest.begin < zone.span.begin) spans.push_back({rest.begin, zone.span.begin});
    rest.begin = zone.span.end;
  }
  spans.push_back(std::move(rest));
  return spans;
}

}  // namespace gyre
