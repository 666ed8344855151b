#pragma once

#include <string_view>
#include <vector>

#include "ring/topology.hpp"
#include "storage/keys.hpp"

namespace gyre {

std::vector<NodeId> ids_of(const Topology& topology, const ReplicaSet& members);

bool has_same_replicas(const Route& a, const Route& b);

// Adjacent routes of one keyspace that have the same replicas. All of those see the same zone.
struct Zone {
  Generation keyspace{};
  KeySpan span;
  std::vector<NodeId> replicas;  // The current set, in the order of the first route's walk.
  std::vector<NodeId> next;      // Empty unless it is moving.
  bool gained = false;           // The member is only in the next set.

  bool moving() const { return !next.empty(); }
};

// The zones that one member holds or gains in one ring.
class Zones {
 public:
  Zones() = default;
  Zones(const Topology& topology, MemberNumber member);

  const std::vector<Zone>& all() const { return zones_; }  // Ascending.

  // Null if there is none.
  const Zone* at(std::string_view key) const;

  // Null unless the member is a current replica of all of it.
  const Zone* holding(std::string_view key) const;
  const Zone* holding(const KeySpan& span) const;

  // Ascending.
  std::vector<KeySpan> spans_gained() const;
  std::vector<KeySpan> spans_not_held() const;

 private:
  std::vector<Zone> zones_;
};

}  // namespace gyre
