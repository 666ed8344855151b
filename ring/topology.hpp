#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "ring/ring.hpp"

namespace gyre {

using ReplicaSet = boost::container::small_vector<MemberNumber, 6>;

bool contains(const ReplicaSet& replicas, MemberNumber member);

constexpr std::size_t majority_of(std::size_t count) {
  return count / 2 + 1;
}

// Who holds a range of tokens.
struct Route {
  TokenRange range;
  ReplicaSet current;  // In the order of the walk.
  ReplicaSet next;     // Empty unless this epoch changes the set.

  bool moving() const { return !next.empty(); }
  bool held_by(MemberNumber member) const {
    return contains(current, member) || contains(next, member);
  }
  bool gained_by(MemberNumber member) const {
    return contains(next, member) && !contains(current, member);
  }
};

// The routes of `from`, cut where those of `to` differ. `next` is set where the set changes.
std::vector<Route> difference(std::span<const Route> from, std::span<const Route> to);

// The fraction of all keys of which each member in a `current` set holds a copy.
std::map<MemberNumber, double> ownership_of(std::span<const Route> routes);

// A ring and the tables that the walk derives from it, once per epoch. Immutable.
class Topology {
 public:
  explicit Topology(Ring ring);

  const Ring& ring() const { return ring_; }
  Epoch epoch() const { return ring_.epoch; }

  // Null if there is none.
  const Member* member(NodeId id) const;
  const Member* member(MemberNumber number) const;
  const Keyspace* keyspace(std::uint32_t db) const;
  const Keyspace* keyspace(Generation generation) const;

  // Ascending, covering every token that a key can have. In a joint epoch the moving routes are
  // the difference of the two rings. Ranges that can hold no key are left out: each route begins at
  // a key's token and reaches to just before the next route.
  std::span<const Route> routes(const Keyspace& keyspace) const;

  // The routes of each placement, which many keyspaces may share.
  std::vector<std::span<const Route>> routes_by_placement() const;

  // `token` must be a key's token.
  const Route& route(const Keyspace& keyspace, Token token) const;

  // The fraction of the keyspace of which each member holds a copy now. Lists every member.
  std::map<MemberNumber, double> ownership(const Keyspace& keyspace) const;

 private:
  struct RouteTable {
    std::vector<Route> routes;
    std::vector<Token> lasts;  // Of each route, packed so that a search touches few cache lines.
  };

  Ring ring_;
  std::map<NodeId, std::size_t> member_index_;
  std::vector<RouteTable> tables_;  // By placement.
};

}  // namespace gyre
